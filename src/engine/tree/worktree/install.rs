//! Installs a worktree's dependencies.

use std::fs;
use std::path::Path;

use super::lock_files::{self, Ecosystem, Install};
use super::python;
use crate::engine::job::Job;
use crate::model::{Exit, Stop};
use crate::process::{Command, Ending};
use crate::repo::{Repo, RepoError};
use crate::text;

/// An installer says what went wrong at the end of its output.
const LINES_OF_COMPLAINT: usize = 15;

/// What a command said about its failure, with secrets masked.
pub struct Complaint(pub String);

/// Runs `git.worktreeCommand`.
pub async fn with_command(job: &Job<'_>, command: &str, branch: &str) -> Result<(), Stop> {
    let shell = (job.launcher.shell(command).dir(&job.dir))
        .env("VIBE_REPO", &job.context.workspace.root)
        .env("VIBE_WORKTREE", &job.dir)
        .env("VIBE_BRANCH", branch);
    let Some(Complaint(said)) = run(job, shell).await? else { return Ok(()) };
    let hint = match command.contains("../../..") {
        true => "\nThe worktree is outside the project. Write \"$VIBE_REPO\" for `../../..`.",
        false => "",
    };
    Err(Exit::Precondition.because(format!("git.worktreeCommand failed: {said}{hint}")))
}

/// Installs what the lock files say. Without one the install is a guess, and may fail with a warning.
pub async fn by_default(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    let installs = lock_files::installs(&job.dir, &repo.tracked_named(&lock_files::names()).await?);
    for Install { folder, command, .. } in &installs {
        let place = match folder.as_os_str().is_empty() {
            true => String::new(),
            false => format!(" in {}", folder.display()),
        };
        job.note(format!("Installing dependencies{place}: {command}"));
        // Poetry and others would install into an active environment, which is the user's.
        let shell = job.launcher.shell(command).dir(&job.dir.join(folder));
        let shell = shell.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX");
        if let Some(Complaint(said)) = run(job, shell).await? {
            return Err(Exit::Precondition.because(format!(
                "The worktree cannot be set up, because `{command}` failed{place}: {said}\n\
                 Mend that, or set git.worktreeCommand, which replaces this install. Then resume."
            )));
        }
    }
    let is_locked = |ecosystem| {
        installs.iter().any(|it| it.ecosystem == ecosystem && it.folder == Path::new(""))
    };
    if !is_locked(Ecosystem::Node)
        && let Some(command) = lock_files::unlocked_node_install(&job.dir)
    {
        attempt(job, command, job.launcher.shell(command)).await?;
    }
    if !is_locked(Ecosystem::Python) {
        python::make_venv(job).await?;
    }
    ignore_installed(repo).await
}

/// Runs an install that no lock file backs, and returns whether it worked.
pub async fn attempt(job: &Job<'_>, shown: &str, command: Command) -> Result<bool, Stop> {
    job.note(format!("Installing dependencies, with no lock file to go by: {shown}"));
    let Some(Complaint(said)) = run(job, command.dir(&job.dir)).await? else { return Ok(true) };
    job.warn(format!(
        "`{shown}` failed, so the gates may lack what they need: {said}\n\
         git.worktreeCommand replaces this install."
    ));
    Ok(false)
}

/// Returns `None` if the command succeeded.
async fn run(job: &Job<'_>, command: Command) -> Result<Option<Complaint>, Stop> {
    let output = command.timeout(job.config().verify.timeout_ms.duration()).output().await?;
    let said = job.context.secrets.mask(&output.text());
    let lines: Vec<String> = said.lines().map(|line| text::clip(line, 300)).collect();
    let last_lines = lines[lines.len().saturating_sub(LINES_OF_COMPLAINT)..].join("\n");
    Ok(match output.ending {
        Ending::Cancelled => return Err(RepoError::Cancelled.into()),
        ending if ending.is_success() => None,
        Ending::Exited(_) if !said.is_empty() => Some(Complaint(last_lines)),
        Ending::Exited(status) => Some(Complaint(status.to_string())),
        late @ Ending::TimedOut(_) => Some(Complaint(format!("{late} (verify.timeoutMs)"))),
    })
}

/// Makes the installed folders ignore themselves, where the project has no rule for them. Otherwise
/// every snapshot would read them, and `vibe clean` would take them for uncommitted work.
async fn ignore_installed(repo: &Repo) -> Result<(), Stop> {
    let is_installed = |folder: &&String| {
        text::file::is_dependency_folder(folder)
            || folder.ends_with(".egg-info")
            || ["vendor", "deps"].iter().any(|name| Path::new(folder).ends_with(name))
    };
    for folder in repo.untracked_folders().await?.iter().filter(is_installed) {
        let path = repo.root.join(folder).join(".gitignore");
        fs::write(&path, "*\n").map_err(|cause| RepoError::Io { path, cause })?;
    }
    Ok(())
}
