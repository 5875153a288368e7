//! `vibe clean`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::Global;
use crate::landing::{discard, worktree};
use crate::model::Exit;
use crate::repo::Repo;
use crate::store::{Archive, RunDir};
use crate::text::{self, units};
use crate::view::Screen;

pub async fn clean(global: &Global) -> Result<Exit> {
    let workspace = global.workspace()?;
    let (archive, ids) = (&workspace.archive, workspace.archive.worktrees.ids()?);
    let dirs: Vec<_> = ids.iter().map(|id| archive.worktree(id)).collect();
    if ids.is_empty() || workspace.repo.is_none() {
        Screen::say("No run has a worktree.");
    }
    if let Some(repo) = &workspace.repo {
        for (id, dir) in ids.iter().zip(&dirs) {
            let result = remove(repo, dir, &archive.run(id.clone())?).await;
            Screen::say(match result {
                Ok(()) => format!("Removed the worktree of {id}. Its branch and records stay."),
                Err(reason) => format!("Kept the worktree of {id}: {reason:#}."),
            });
        }
        drop_refs_of_deleted_runs(repo, archive).await?;
    }
    archive.worktrees.remove_empty_folders(&dirs);
    archive.empty_trash();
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
    worktree::require_removable(worktree, None).await?;
    Ok(repo.remove_worktree(worktree).await?)
}

async fn drop_refs_of_deleted_runs(repo: &Repo, archive: &Archive) -> Result<()> {
    // The refs are listed before the runs, so that a run which starts meanwhile keeps its own.
    let mut refs = repo.refs_of_runs(None)?;
    let roots = Vec::from_iter(repo.checkouts()?.into_iter().skip(1).map(|other| other.root));
    let deleted = archive.deleted_among(refs.keys().cloned().collect(), &roots)?;
    let (mut names, mut snapshots) = (Vec::new(), Vec::new());
    for id in &deleted {
        if let Some(start) = repo.commit_named(&id.git_ref("start"))?
            && discard::is_snapshot(repo, &start)?
        {
            snapshots.push(start.short().to_owned());
        }
        archive.forget(id)?;
        names.extend(refs.remove(id).unwrap_or_default());
    }
    repo.delete_refs(&names).await?;
    if !deleted.is_empty() {
        Screen::say(format!("Dropped the refs of {}.", units::count(deleted.len(), "deleted run")));
    }
    if !snapshots.is_empty() {
        Screen::say(format!(
            "Until git collects them, these commits have your uncommitted files from before such \
             a run: {}.",
            text::some_of(&snapshots)
        ));
    }
    Ok(())
}
