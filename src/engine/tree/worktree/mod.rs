//! Makes a run's worktree, and sets it up so that the gates work there and test its code.

mod install;
mod local_files;
mod lock_files;
mod python;

use crate::engine::job::Job;
use crate::model::{Exit, Stop, Work};
use crate::repo::Repo;

/// Finds the run's worktree, or makes it on `branch`.
pub async fn open(job: &Job<'_>, home: &Repo, branch: &str) -> Result<Repo, Stop> {
    let (worktrees, id) = (&job.context.workspace.archive.worktrees, &job.state.id);
    worktrees.make_room(&job.dir).map_err(|error| {
        let advice = "Set XDG_STATE_HOME to a directory that you can write to, then resume.";
        Exit::Precondition.because(format!("The worktree cannot be made: {error}. {advice}"))
    })?;
    let repo = home.ensure_worktree(&job.dir, id, branch).await?;
    worktrees.claim(id)?;
    Ok(repo)
}

/// Gives a new worktree all that git does not check out. The worktree is marked as ready last, so
/// after a kill or a failure all of this is done again.
pub async fn set_up(job: &Job<'_>, repo: &Repo, branch: &str) -> Result<(), Stop> {
    let home = job.home_repo()?;
    if repo.is_ready() {
        // An earlier release set up worktrees without their hooks, and `git clean` removes them.
        let lacks_hooks = home.relative_hooks_path().is_some_and(|it| !job.dir.join(it).exists());
        return if lacks_hooks { local_files::copy_hooks(job, &home, repo).await } else { Ok(()) };
    }
    restore_work(job, repo).await?;
    repo.update_submodules().await?;
    local_files::copy_included(job, &home, repo).await?;
    local_files::copy_hooks(job, &home, repo).await?;
    match &job.config().git.worktree_command {
        Some(command) => install::with_command(job, command, branch).await?,
        None => install::by_default(job, repo).await?,
    }
    Ok(repo.mark_ready()?)
}

/// Puts back the run's uncommitted work.
async fn restore_work(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    let found = repo.head_tree()?;
    if let Some(Work { head: Some(head), tree, .. }) = &job.state.work
        && ![head, &found].contains(&tree)
        && repo.has_tree(tree)
    {
        match found == *head {
            true => repo.replay(head, tree).await?,
            false => job.warn(format!(
                "The branch has moved on, so the run's uncommitted work has not been put back. \
                 `git diff HEAD {tree}` shows the difference."
            )),
        }
    }
    Ok(())
}
