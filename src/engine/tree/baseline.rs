//! Fixes what a run starts from.

use super::after_write::nested_work;
use super::differences::{Hazards, record_ignored, shorten};
use crate::engine::guards;
use crate::engine::job::Job;
use crate::model::{Change, Exit, ObjectId, PathSet, Revision, Stop, Work};
use crate::process;
use crate::repo::{Entry, Repo, RepoError, Snapshot};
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
        None => start_tree(job, &repo, &now).await?,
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
    let mut byproducts = state.verification.baseline_wrote.names();
    byproducts.extend(now.dirty.into_iter().filter(|path| is_byproduct(job, path)));
    Ok(StepResult::Baselined(Baseline {
        commit,
        head,
        tracked,
        seen: now.tree,
        byproducts,
        nested,
    }))
}

/// The tree that a change starts from: HEAD's, with any changes of the user's that the run carries.
pub async fn start_tree(job: &Job<'_>, repo: &Repo, now: &Snapshot) -> Result<ObjectId, Stop> {
    let head = repo.head_tree()?;
    let dirty = Vec::from_iter(now.dirty.iter().filter(|path| !is_byproduct(job, path)).cloned());
    if dirty.is_empty() {
        return Ok(head);
    } else if !job.state.checkout.allow_dirty {
        return Err(Exit::Precondition.because(guards::dirty_tree(&dirty)));
    }
    let mut changes = repo.changes(&head, &now.tree)?;
    let hazards = Hazards::new(repo, &head, &now.tree, PathSet::default())?;
    changes.retain(|entry| !now.is_untracked(entry) && !is_byproduct(job, &entry.name()));
    changes.retain(|entry| hazards.of(entry).is_none());
    Ok(repo.amend_tree(&head, &changes).await?)
}

/// Whether a tracked file that differs before the first writing turn is a command's doing. In a
/// worktree they all are, since nobody else works there.
fn is_byproduct(job: &Job<'_>, path: &str) -> bool {
    job.state.checkout.in_worktree || job.state.verification.baseline_wrote.covers(path)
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
