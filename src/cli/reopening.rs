//! What `vibe resume` finds out from the repository before it gives a run more to do.

use anyhow::{Context, Result, bail};

use super::{invocation, unmet};
use crate::config::Config;
use crate::engine::Workspace;
use crate::model::{Checkout, EventKind, Head, ObjectId, RunState};
use crate::text;

/// The branch that vibe made for the run, if the run still commits to it.
fn own_branch(Checkout { branch, target, .. }: &Checkout) -> Option<&String> {
    branch.as_ref().filter(|branch| *target == Some(Head::Branch((*branch).clone())))
}

/// Whether the run's branch holds something that the run has not verified.
pub fn has_new_commits(workspace: &Workspace, state: &RunState) -> bool {
    let tip = || workspace.repo.as_ref()?.branch_tip(own_branch(&state.checkout)?).ok()?;
    state.work.is_some() && tip().is_some_and(|tip| Some(tip) != state.checkout.head_sha)
}

/// The branch to merge and its commit, or `None` if the run has all of it.
pub async fn update(
    workspace: &Workspace,
    state: &RunState,
    note: Option<&str>,
    remarks: &mut Vec<EventKind>,
) -> Result<Option<(String, ObjectId)>> {
    let (id, checkout) = (&state.id, &state.checkout);
    let work = state.work.as_ref().filter(|_| state.has_begun_writing() || state.goal.is_review());
    let (Some(repo), Some(work), Some(Head::Branch(branch))) =
        (&workspace.repo, work, &checkout.target)
    else {
        bail!("run {id} has no change on a branch to update. Resume it without --update")
    };
    if work.merge.is_some() {
        return Ok(None);
    }
    if !Config::of_run(state)?.git.commit_each_round {
        return Err(unmet(
            "git.commitEachRound is off, so no commit holds the run's work. Commit it, merge by hand, and resume.",
        ));
    }
    let origin = checkout.origin.clone();
    let origin = origin.with_context(|| {
        format!("run {id} did not start from a branch. Merge by hand, then resume")
    })?;
    let theirs = repo.branch_tip(&origin)?;
    let theirs = theirs.with_context(|| {
        format!("{origin}, which run {id} started from, is gone. Merge by hand, then resume")
    })?;
    let Some(ours) = repo.branch_tip(branch)?.or(checkout.head_sha.clone()) else {
        return Ok(None);
    };
    if repo.contains(&ours, &theirs) {
        remarks.push(EventKind::note(format!("The run has all of {origin} already.")));
        return Ok(None);
    }
    // After a squash or a rebase the commits differ, but a merge would add nothing.
    if note.is_none()
        && repo.merge_without_conflict(&ours, &theirs).await?
            == Some(repo.fetched_tree(&theirs).await?)
        && (work.tree != work.base || repo.contains(&theirs, &ours))
    {
        bail!(
            "{origin} has all of run {id} already, so there is nothing to update. Add a --note, or start a new run"
        )
    }
    let worktree = checkout.in_worktree.then(|| repo.worktree_at(&workspace.archive.worktree(id)));
    if let Some(repo) = worktree.unwrap_or(Some(repo.clone())) {
        let mut dirty = repo.dirty_paths().await?;
        dirty.retain(|path| !work.others.byproducts.covers(path));
        if !dirty.is_empty() {
            let (paths, place) = (text::some_of(&dirty), repo.root.display());
            return Err(unmet(format!(
                "Uncommitted changes in {place} are in the way of the update: {paths}. Commit or stash \
                 them or, if they are the run's, resume it without --update first."
            )));
        }
    }
    Ok(Some((origin, theirs)))
}

/// The user has usually left the branch of a run that has finished. This goes back to it, unless
/// uncommitted changes would come along.
pub async fn return_to_branch(
    workspace: &Workspace,
    state: &RunState,
) -> Result<Option<EventKind>> {
    let branch = own_branch(&state.checkout).filter(|_| !state.checkout.in_worktree);
    let (Some(repo), Some(branch)) = (&workspace.repo, branch) else { return Ok(None) };
    let here = repo.head()?;
    if here == Head::Branch(branch.clone())
        || here == Head::Detached
        || repo.branch_tip(branch)?.is_none()
    {
        return Ok(None);
    }
    let _lock = invocation::lock_checkout(&workspace.archive, state.goal, None)?;
    let dirty = repo.dirty_paths().await?;
    if !dirty.is_empty() {
        let paths = text::some_of(&dirty);
        return Err(unmet(format!(
            "The run goes on in {branch}, and {here} has uncommitted changes: {paths}. Commit or stash them first."
        )));
    }
    repo.switch(branch).await?;
    Ok(Some(EventKind::note(format!("Switched from {here} to the run's branch."))))
}
