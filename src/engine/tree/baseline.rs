//! Fixes what a run starts from.

use super::after_write::nested_work;
use super::differences::{Hazards, record_ignored, shorten};
use crate::engine::guards;
use crate::engine::job::Job;
use crate::model::{Change, Exit, ObjectId, PathSet, Revision, Stop, Work};
use crate::process;
use crate::repo::{Entry, Repo, RepoError};
use crate::workflow::ownership::Ruling;
use crate::workflow::{Baseline, StepResult};

/// The auditor of a stand-alone review sees this many commits one by one, and the earlier ones as one.
const COMMITS_IN_HISTORY: usize = 30;

pub async fn baseline(job: &Job<'_>) -> Result<StepResult, Stop> {
    let (state, checkout, repo) = (&job.state, &job.state.checkout, job.repo()?);
    guards::require_target(checkout, &repo)?;
    let (commit, head, now) = (repo.head_commit()?, repo.head_tree()?, repo.snapshot().await?);
    let tracked = match &state.work {
        Some(work) => work.tree.clone(),
        // In a worktree, any changes are those of git.worktreeCommand, and stay out as a check's do.
        None if now.dirty.is_empty() || checkout.in_worktree => head.clone(),
        None if checkout.allow_dirty => {
            let mut changes = repo.changes(&head, &now.tree)?;
            let hazards = Hazards::new(&repo, &head, &now.tree, PathSet::default())?;
            changes.retain(|entry| !now.is_untracked(entry) && hazards.of(entry).is_none());
            repo.amend_tree(&head, &changes).await?
        }
        None => return Err(Exit::Precondition.because(guards::dirty_tree(&now.dirty))),
    };
    let keep = async |name: &str, tree: &ObjectId, what: &str| {
        let message = format!("vibe: the {what} before run {}", state.id);
        repo.set_ref(name, &repo.loose_commit(tree, commit.as_ref(), &message).await?)
    };
    keep(&job.own_ref("start"), &now.tree, "working tree").await?;
    // The first commit replaces the index, which may hold the only copy of something.
    if !now.dirty.is_empty()
        && let Some(staged) = repo.staged_tree().await?
        && ![&head, &tracked].contains(&&staged)
    {
        let name = job.own_ref("staged");
        keep(&name, &staged, "index").await?;
        job.warn(format!("What you had staged is not all being committed, and is kept at {name}."));
    }
    record_ignored(job, &now)?;
    let nested = nested_work(&repo, &now).await?;
    let byproducts = if checkout.in_worktree { now.dirty } else { Vec::new() };
    Ok(StepResult::Baselined(Baseline {
        commit,
        head,
        tracked,
        seen: now.tree,
        byproducts,
        nested,
    }))
}

/// The work that a stand-alone review judges: all from `base` to the working tree. A staged file
/// that vibe would not commit is still worth a review, unless `will_commit`.
pub async fn collect(
    repo: &Repo,
    base: Option<&ObjectId>,
    will_commit: bool,
) -> Result<Work, RepoError> {
    let (head, now) = (repo.head_tree()?, repo.snapshot().await?);
    let (mut included, mut left_out) = (Vec::new(), Vec::new());
    let hazards = Hazards::new(repo, &head, &now.tree, PathSet::default())?;
    let mut logs = PathSet::default();
    for entry in repo.changes(&head, &now.tree)? {
        let is_untracked = now.is_untracked(&entry);
        let is_log = |entry: &Entry| process::may_take_our_output(&repo.root.join(entry.name()));
        match hazards.of(&entry) {
            Some((name, _)) if is_untracked || will_commit => left_out.push((name, Ruling::Leave)),
            _ if is_untracked && is_log(&entry) => drop(logs.0.insert(entry.name())),
            _ => included.push(entry),
        }
    }
    left_out.extend(logs.names().into_iter().map(|log| (log, Ruling::Leave)));
    let tree = if left_out.is_empty() {
        now.tree.clone()
    } else {
        repo.amend_tree(&head, &included).await?
    };

    let base_tree = match base {
        Some(base) => repo.fetched_tree(base).await?,
        None => repo.tree_of(None)?,
    };
    let mut work = Work::new(base_tree.clone(), base_tree, now.tree, Vec::new());
    for commit in repo.commits_since(base, COMMITS_IN_HISTORY)? {
        let (label, to) = (format!("commit {}", commit.short()), repo.fetched_tree(&commit).await?);
        let from = std::mem::replace(&mut work.tree, to.clone());
        work.history.push(Revision { label, from, to });
    }
    work.others.left_out =
        shorten(repo, &tree, left_out).into_iter().map(|(name, _)| name).collect();
    work.others.byproducts = logs;
    work.advance(Change::Carried, tree);
    work.history.retain(|revision| revision.from != revision.to);
    Ok(Work { head: Some(head), ..work })
}
