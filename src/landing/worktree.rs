//! Says whether a run's worktree can be removed without losing anything.

use super::{Result, refuse};
use crate::model::{Head, PathSet, Work};
use crate::repo::Repo;
use crate::text;

/// Refuses with the reason, as a clause, unless all that is uncommitted is the `discarded` work.
pub async fn require_removable(worktree: &Repo, discarded: Option<&Work>) -> Result<()> {
    let mut uncommitted = worktree.uncommitted_paths().await?;
    if let Some(work) = discarded.filter(|_| !uncommitted.is_empty()) {
        uncommitted = beyond_the_run(worktree, work, uncommitted).await?;
    }
    if !uncommitted.is_empty() {
        refuse(format!("it has uncommitted work: {}", text::some_of(&uncommitted)))
    } else if worktree.root.join(".vibe/runs").exists() {
        refuse("runs were started in it, and their records are there")
    } else if worktree.head()? == Head::Detached {
        refuse("its HEAD is on no branch")
    } else if worktree.has_unpushed_submodule_work().await? {
        refuse("a submodule has commits that exist nowhere else")
    } else if worktree.is_locked_by_user() {
        refuse("it is locked with `git worktree lock`")
    } else {
        Ok(())
    }
}

/// What is uncommitted, less the run's own work and what its checks have written.
async fn beyond_the_run(worktree: &Repo, work: &Work, listed: Vec<String>) -> Result<Vec<String>> {
    let (head, now) = (worktree.head_tree()?, worktree.snapshot().await?);
    let changes = worktree.changes(&head, &now.tree)?;
    let mut others = now.nested_repositories;
    for entry in &changes {
        let is_runs = match entry.is_deleted() {
            true => !worktree.has_path(&work.tree, &entry.name()),
            false => worktree.holds(&work.tree, entry) && !entry.is_submodule(),
        };
        let is_byproduct =
            work.others.byproducts.covers(&entry.name()) && worktree.holds(&work.seen, entry);
        others.extend((!is_runs && !is_byproduct).then(|| entry.name()));
    }
    // No snapshot shows what is only staged, or inside a submodule.
    if let Some(staged) = worktree.staged_tree().await? {
        let staged = worktree.changes(&head, &staged)?.into_iter().filter(|it| !it.is_deleted());
        others.extend(staged.filter(|it| !worktree.holds(&work.tree, it)).map(|it| it.name()));
    }
    let seen = PathSet::from_iter(changes.iter().map(|entry| entry.name()));
    let is_seen = |path: &str| seen.0.contains(path) || seen.has_any_in(path);
    others.extend(listed.into_iter().filter(|path| !is_seen(path.trim_end_matches('/'))));
    Ok(PathSet::from_iter(others).names())
}
