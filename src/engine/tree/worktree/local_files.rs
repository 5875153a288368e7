//! Copies ignored files of the main checkout into a worktree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::engine::job::Job;
use crate::model::{Exit, Stop};
use crate::process::{is_venv, os};
use crate::repo::{Repo, RepoError};
use crate::text::{self, units};

const INCLUDE_FILE: &str = ".worktreeinclude";

/// Copies what `.worktreeinclude` lists.
pub async fn copy_included(job: &Job<'_>, home: &Repo, worktree: &Repo) -> Result<(), Stop> {
    let patterns = home.root.join(INCLUDE_FILE);
    if !patterns.is_file() {
        return Ok(());
    }
    let mut files = home.ignored_matching(&patterns).await?;
    // The scripts and editable installs in a copied environment would lead to the main checkout.
    files.retain(|file| !file.ancestors().any(|folder| is_venv(&home.root.join(folder))));
    if let copied @ 1.. = copy_ignored(job, home, worktree, files).await? {
        job.note(format!("Copied {} that {INCLUDE_FILE} lists.", units::count(copied, "file")));
    }
    Ok(())
}

/// Copies the hooks under a relative `core.hooksPath` that git ignores, as it does husky's. Without
/// them, git would run no hook in the worktree and not say so.
pub async fn copy_hooks(job: &Job<'_>, home: &Repo, worktree: &Repo) -> Result<(), Stop> {
    let Some(hooks) = home.relative_hooks_path().filter(|it| home.root.join(it).is_dir()) else {
        return Ok(());
    };
    copy_ignored(job, home, worktree, home.ignored_in(&hooks).await?).await?;
    if !worktree.root.join(&hooks).is_dir() {
        job.warn(format!(
            "The hooks in {} will not run, because the worktree has no such folder. Commit them, \
             or make core.hooksPath absolute.",
            hooks.display()
        ));
    }
    Ok(())
}

/// Copies those of `files` that the worktree ignores too, so that no copy can get into a commit or
/// replace a tracked file. Returns their number.
async fn copy_ignored(
    job: &Job<'_>,
    home: &Repo,
    worktree: &Repo,
    mut files: Vec<PathBuf>,
) -> Result<usize, Stop> {
    // A folder may ignore itself, and then its rules have to be there first.
    let is_new_rule = |file: &&PathBuf| {
        file.ends_with(".gitignore") && worktree.root.join(file).symlink_metadata().is_err()
    };
    copy(job, home, files.iter().filter(is_new_rule).cloned().collect()).await?;
    let ignored: HashSet<PathBuf> = worktree.ignored_among(&files).await?.into_iter().collect();
    let refused = files.extract_if(.., |file| !ignored.contains(file));
    let refused: Vec<String> = refused.map(|file| file.display().to_string()).collect();
    if !refused.is_empty() {
        job.warn(format!(
            "Not copied into the worktree, because the run's branch does not ignore them: {}. \
             Commit the rules that ignore them.",
            text::some_of(&refused)
        ));
    }
    copy(job, home, files).await.map(|()| ignored.len())
}

/// The files may be large, so another thread copies them and Ctrl-C still works.
async fn copy(job: &Job<'_>, home: &Repo, files: Vec<PathBuf>) -> Result<(), Stop> {
    let (from, to, cancel) = (home.root.clone(), job.dir.clone(), job.launcher.cancel.clone());
    let copying = tokio::task::spawn_blocking(move || {
        files.iter().take_while(|_| !cancel.is_cancelled()).try_for_each(|file| {
            copy_file(&from, &to, file).map_err(|cause| {
                Exit::Precondition.because(format!(
                    "{} cannot be copied into the worktree: {cause}. Mend that, or leave it out of \
                     {INCLUDE_FILE}, then resume.",
                    file.display()
                ))
            })
        })
    });
    match job.launcher.cancel.run_until_cancelled(copying).await {
        Some(Ok(result)) if !job.launcher.cancel.is_cancelled() => result,
        _ => Err(RepoError::Cancelled.into()),
    }
}

fn copy_file(from: &Path, to: &Path, file: &Path) -> io::Result<()> {
    let (source, copy) = (from.join(file), to.join(file));
    copy.parent().map_or(Ok(()), fs::create_dir_all)?;
    // An earlier attempt may have left a link or a read-only file, which cannot be written over.
    let _ = fs::remove_file(&copy);
    let Ok(link) = source.read_link() else { return fs::copy(&source, &copy).map(drop) };
    // A link to something in the project leads to the worktree's own. Any other keeps its target.
    let target = dunce::canonicalize(&source).unwrap_or_else(|_| link.clone());
    match target.strip_prefix(from) {
        Ok(_) if link.is_relative() => os::symlink(&link, &copy),
        Ok(inside) => os::symlink(&to.join(inside), &copy),
        Err(_) => os::symlink(&target, &copy),
    }
}
