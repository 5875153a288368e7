//! `vibe clean`.

use anyhow::{Result, bail, ensure};

use super::Global;
use crate::model::{Exit, Head, Phase};
use crate::repo::Repo;
use crate::store::RunDir;
use crate::text;
use crate::view::Screen;

pub async fn clean(global: &Global) -> Result<Exit> {
    let workspace = global.workspace()?;
    let (archive, mut found_any) = (&workspace.archive, false);
    for id in archive.ids()? {
        let dir = archive.worktrees_dir().join(id.as_str());
        let Some(repo) = workspace.repo.as_ref().filter(|_| dir.is_dir()) else { continue };
        found_any = true;
        let result = match repo.worktree_at(&dir) {
            Some(worktree) => remove(repo, &worktree, &archive.run(id.clone())?).await,
            None => Err(anyhow::anyhow!("git does not know it as a worktree")),
        };
        Screen::say(match result {
            Ok(()) => format!("Removed the worktree of {id}. Its branch and records stay."),
            Err(reason) => format!("Kept the worktree of {id}: {reason:#}."),
        });
    }
    if !found_any {
        Screen::say("No run has a worktree.");
    }
    Ok(Exit::Done)
}

async fn remove(repo: &Repo, worktree: &Repo, run: &RunDir) -> Result<()> {
    let Ok(_lock) = run.lock()? else { bail!("the run is running") };
    ensure!(run.load()?.phase == Phase::Complete, "the run is not finished");
    let uncommitted = worktree.uncommitted_paths().await?;
    ensure!(uncommitted.is_empty(), "it has uncommitted work: {}", text::some_of(&uncommitted));
    ensure!(
        !worktree.root.join(".vibe/runs").exists(),
        "runs were started in it, and their records are there"
    );
    ensure!(worktree.head()? != Head::Detached, "its HEAD is on no branch");
    ensure!(
        !worktree.has_unpushed_submodule_work().await?,
        "a submodule has commits that exist nowhere else"
    );
    Ok(repo.remove_worktree(worktree).await?)
}
