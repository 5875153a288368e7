//! `vibe clean`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::Global;
use crate::model::{Exit, Head};
use crate::repo::Repo;
use crate::store::RunDir;
use crate::text;
use crate::view::Screen;

pub async fn clean(global: &Global) -> Result<Exit> {
    let workspace = global.workspace()?;
    let (archive, ids) = (&workspace.archive, workspace.archive.worktrees.ids()?);
    let dirs: Vec<_> = ids.iter().map(|id| archive.worktree(id)).collect();
    let Some(repo) = workspace.repo.as_ref().filter(|_| !ids.is_empty()) else {
        archive.worktrees.remove_empty_folders(&dirs);
        Screen::say("No run has a worktree.");
        return Ok(Exit::Done);
    };
    for (id, dir) in ids.iter().zip(&dirs) {
        let result = remove(repo, dir, &archive.run(id.clone())?).await;
        Screen::say(match result {
            Ok(()) => format!("Removed the worktree of {id}. Its branch and records stay."),
            Err(reason) => format!("Kept the worktree of {id}: {reason:#}."),
        });
    }
    archive.worktrees.remove_empty_folders(&dirs);
    Ok(Exit::Done)
}

async fn remove(repo: &Repo, dir: &Path, run: &RunDir) -> Result<()> {
    let Some(Ok(_lock)) = run.archive.lock_checkout(Some(&run.id))? else {
        bail!("a run is writing in it")
    };
    let Some(worktree) = &repo.reconnect_worktree(dir, &run.id).await? else {
        bail!("git does not know it as a worktree")
    };
    // A run whose records have been deleted counts as finished.
    ensure!(!run.path().exists() || run.load()?.is_finished(), "the run is not finished");
    let uncommitted = worktree.uncommitted_paths().await?;
    ensure!(uncommitted.is_empty(), "it has uncommitted work: {}", text::some_of(&uncommitted));
    let has_runs = worktree.root.join(".vibe/runs").exists();
    ensure!(!has_runs, "runs were started in it, and their records are there");
    ensure!(worktree.head()? != Head::Detached, "its HEAD is on no branch");
    let has_unpushed_work = worktree.has_unpushed_submodule_work().await?;
    ensure!(!has_unpushed_work, "a submodule has commits that exist nowhere else");
    Ok(repo.remove_worktree(worktree).await?)
}
