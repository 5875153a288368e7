//! Brings the run's change onto what its base has become.

use crate::engine::guards;
use crate::engine::job::Job;
use crate::model::{Exit, Merge, ObjectId, Stop, Work};
use crate::repo::{Entry, Repo};
use crate::text;
use crate::workflow::{Merged, StepResult};

pub async fn merge(job: &Job<'_>) -> Result<StepResult, Stop> {
    let repo = job.repo()?;
    guards::require_target(&job.state.checkout, &repo)?;
    let (Some(Work { merge: Some(merge), .. }), Some(commit)) =
        (&job.state.work, repo.head_commit()?)
    else {
        return Err(Exit::Precondition.because("The run's branch has no commit to merge into."));
    };
    let (tree, conflicts) = repo.merge_trees(&commit, &merge.commit).await?;
    let base = new_base(job, &repo, &merge.commit).await?;
    // This is not cancelled half-way, since a signal should leave the files in one piece.
    let in_the_way = repo.launched_by(&job.context.launcher_in(&job.dir)).advance_to(&tree).await?;
    if !in_the_way.is_empty() {
        return Err(Exit::Precondition.because(format!(
            "Merging {} would overwrite what is not committed: {}. Commit, restore or move that, then \
             resume.",
            merge.branch,
            text::some_of(&in_the_way)
        )));
    }
    let head = repo.head_tree()?;
    Ok(StepResult::Merged(Box::new(Merged { commit, head, tree, base, conflicts })))
}

/// The commit and the tree that the change rests on once it has taken in `upstream`.
pub async fn new_base(
    job: &Job<'_>,
    repo: &Repo,
    upstream: &ObjectId,
) -> Result<(ObjectId, ObjectId), Stop> {
    // The old base may hold work of the user's that upstream lacks, and that is no part of the change.
    let old = job.state.checkout.base_sha.as_ref().unwrap_or(upstream);
    let tree = match repo.merge_without_conflict(old, upstream).await? {
        Some(tree) => tree,
        None => repo.fetched_tree(upstream).await?,
    };
    let base = repo.loose_commit(&tree, Some(upstream), "vibe: the base of a run").await?;
    repo.set_ref(&job.own_ref("base"), &base)?;
    Ok((base, tree))
}

/// The merge that the run's next commit concludes.
pub fn to_conclude(work: &Work) -> Option<&Merge> {
    work.merge.as_ref().filter(|merge| merge.conflicts.is_some())
}

/// Whether the merged files have been put back, as `git reset --hard` does. A merge commit of that
/// tree would erase the other branch's work.
pub async fn is_undone(repo: &Repo, work: &Work, merge: &Merge) -> Result<bool, Stop> {
    let Some(onto) = &merge.onto else { return Ok(false) };
    let before = repo.tree_of(Some(onto))?;
    let (merged, conflicts) = repo.merge_trees(onto, &merge.commit).await?;
    let (brought, changed) = (repo.changes(&before, &merged)?, repo.changes(&before, &work.tree)?);
    let (in_conflict, clean): (Vec<&Entry>, Vec<&Entry>) =
        brought.iter().partition(|entry| conflicts.paths.contains(&entry.name()));
    let is_put_back = |entry: &&Entry| entry.find_in(&changed).is_none();
    let is_kept = |entry: &&Entry| entry.find_in(&changed).is_some_and(|it| it.agrees_with(entry));
    // Keeping our side of a conflict is a way to resolve it, so only the other files can tell.
    if !clean.is_empty() {
        return Ok(clean.iter().any(is_put_back) && !clean.iter().any(is_kept));
    }
    let is_by_writer = work.pending_commit().is_some_and(|it| it.change.is_written());
    if is_by_writer || in_conflict.is_empty() || !in_conflict.iter().all(is_put_back) {
        return Ok(false);
    }
    let (branch, commit) = (&merge.branch, merge.commit.short());
    Err(Exit::Precondition.because(format!(
        "Nothing is left of what {branch} changed in {}. If you mean to keep only the run's side, \
         say so with `git reset && git merge -s ours {commit}`. If not, merge by hand with \
         `git merge {commit}`. Then resume.",
        text::some_of(&conflicts.paths)
    )))
}

/// Some conflicts leave no markers, so all count as unresolved until the writer has seen them.
pub fn unresolved(repo: &Repo, work: &Work, merge: &Merge) -> Vec<String> {
    let paths = merge.conflicts.iter().flat_map(|conflicts| &conflicts.paths);
    paths
        .filter(|path| merge.turns == 0 || repo.has_conflict_markers(&work.tree, path))
        .cloned()
        .collect()
}
