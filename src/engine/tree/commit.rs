//! Fixes what the run starts from, and commits what it adds.

use super::require_target;
use crate::engine::context::Job;
use crate::engine::preflight;
use crate::model::{Change, Exit, ObjectId, Outsider, Revision, Stop, Timestamp, Work};
use crate::repo::{CommitOutcome, Entry, Repo, RepoError};
use crate::text;
use crate::workflow::StepResult;

/// The auditor of a stand-alone review sees this many commits one by one, and the earlier ones as one.
const COMMITS_IN_HISTORY: usize = 30;

pub async fn baseline(job: &Job<'_>) -> Result<StepResult, Stop> {
    let (state, repo) = (&job.state, job.repo()?);
    require_target(job, &repo)?;
    let (head, head_tree, now) = (repo.head_commit()?, repo.head_tree()?, repo.snapshot().await?);
    let tracked = match &state.work {
        Some(work) => work.tree.clone(),
        None if now.dirty.is_empty() => head_tree.clone(),
        // In a worktree such changes are those of git.worktreeCommand, and stay out as a gate's would.
        None if state.in_worktree => head_tree.clone(),
        None if !state.allow_dirty => {
            return Err(Exit::Precondition.because(preflight::dirty_tree(&now.dirty)));
        }
        None => {
            let mut changes = repo.changes(&head_tree, &now.tree)?;
            changes.retain(|entry| !(entry.is_added() && now.untracked.contains(&entry.path)));
            repo.amend_tree(&head_tree, &changes).await?
        }
    };
    let start = repo
        .loose_commit(
            &now.tree,
            head.as_ref(),
            &format!("vibe: the working tree before run {}", state.id),
        )
        .await?;
    repo.set_ref(&job.start_ref(), &start)?;
    // The first commit replaces the index, which may hold the only copy of something.
    if !now.dirty.is_empty()
        && let Some(staged) = repo.staged_tree().await?
        && ![&head_tree, &tracked].contains(&&staged)
    {
        let name = format!("refs/vibe/{}/staged", state.id);
        let message = format!("vibe: the index before run {}", state.id);
        repo.set_ref(&name, &repo.loose_commit(&staged, head.as_ref(), &message).await?)?;
        job.warn(format!("What you had staged differs from your files, and is kept at {name}."));
    }
    let classify = |entry: &Entry| match () {
        // In a worktree, what is new is git.worktreeCommand's.
        _ if state.in_worktree || repo.changed_at(entry) <= Some(job.context.started_at) => None,
        _ if repo.takes_our_output(entry, &state.id) => Some((entry.name(), Outsider::Log)),
        _ => Some((entry.name(), Outsider::Byproduct)),
    };
    let outsiders = repo.changes(&tracked, &now.tree)?.iter().filter_map(classify).collect();
    let byproducts = if state.in_worktree { now.dirty } else { Vec::new() };
    Ok(StepResult::Baselined {
        head,
        dirty: tracked != head_tree,
        tracked,
        seen: now.tree,
        byproducts,
        outsiders,
    })
}

/// The work that a stand-alone review judges: all from `base` to the working tree.
pub async fn collect(repo: &Repo, base: Option<&ObjectId>) -> Result<Work, RepoError> {
    let (base_tree, head_tree, seen) =
        (repo.tree_of(base)?, repo.head_tree()?, repo.snapshot().await?);
    let is_log = |entry: &Entry| seen.untracked.contains(&entry.path) && repo.awaits_output(entry);
    let (logs, changes): (Vec<_>, Vec<_>) =
        repo.changes(&head_tree, &seen.tree)?.into_iter().partition(is_log);
    let now = match logs.is_empty() {
        true => seen.tree.clone(),
        false => repo.amend_tree(&head_tree, &changes).await?,
    };
    let mut history: Vec<Revision> = Vec::new();
    let commits = repo.commits_since(base, COMMITS_IN_HISTORY)?;
    let stages = commits
        .iter()
        .map(|commit| Ok((format!("commit {}", commit.short()), repo.tree_of(Some(commit))?)));
    for stage in stages.chain([Ok::<_, RepoError>((Change::Carried.label(), now.clone()))]) {
        let ((label, to), from) =
            (stage?, history.last().map_or(&base_tree, |last| &last.to).clone());
        history.extend((from != to).then_some(Revision { label, from, to }));
    }
    Ok(Work {
        outsiders: logs.iter().map(|log| (log.name(), Outsider::Byproduct)).collect(),
        gates_idle_since: Some(Timestamp::now()),
        ..Work::new(base_tree, now, seen.tree, history)
    })
}

pub async fn commit(job: &Job<'_>, change: Change) -> Result<StepResult, Stop> {
    let Some(work) = &job.state.work else { return Ok(StepResult::Cancelled) };
    let (repo, config) = (job.repo()?, job.config());
    require_target(job, &repo)?;
    let (mut tree, mut seen, mut subject) = (work.tree.clone(), work.seen.clone(), None);
    if !config.git.commit_each_round {
        // Otherwise git would collect the tree before a late resume or fork.
        let keeper =
            repo.loose_commit(&tree, repo.head_commit()?.as_ref(), &message(job, change)).await?;
        repo.set_ref(&format!("refs/vibe/{}/work", job.state.id), &keeper)?;
    } else if repo.head_tree()? == tree {
        // An agent has made the commit, or we did just before a kill.
        repo.stage(&tree).await?;
    } else {
        let message = message(job, change);
        let mut untracked = repo.changes(&tree, &seen)?;
        untracked.retain(Entry::is_added);
        // A hook that names a generated file in `git add` would fail if git ignored that file.
        let is_generated =
            |entry: &Entry| work.outsiders.get(&entry.name()) == Some(&Outsider::Byproduct);
        let hidden: Vec<Entry> = untracked.iter().filter(|e| !is_generated(e)).cloned().collect();
        let timeout = config.verify.timeout_ms.duration();
        match repo.commit(&tree, &untracked, &hidden, &message, timeout).await? {
            CommitOutcome::Made => subject = Some(text::headline(&message, 200)),
            CommitOutcome::HookRefused { ending, output } if change != Change::Carried => {
                return Ok(StepResult::CommitRefused(job.checks().refusal(ending, &output)?));
            }
            CommitOutcome::HookRefused { output: complaint, .. }
            | CommitOutcome::Failed(complaint) => {
                return Err(Exit::Precondition.because(format!(
                    "git refused the commit, and no agent can mend that: {}\nThe work is kept, and staged. \
                     For a message convention set git.commitMessage; for a signature, unlock the key.",
                    text::clip(job.context.secrets.mask(&complaint).trim(), 1000)
                )));
            }
        }
        if repo.head_tree()? != tree {
            // A hook has reformatted something, and that is what will be verified and reviewed.
            (tree, seen) = (repo.head_tree()?, repo.snapshot().await?.tree);
        }
    }
    Ok(StepResult::Committed { head: repo.head_commit()?, tree, seen, subject })
}

/// The task goes in last, so that nothing in it is taken for a placeholder.
pub fn message(job: &Job<'_>, change: Change) -> String {
    (job.config().git.commit_message)
        .replace("{summary}", &change.summary())
        .replace("{label}", &change.label())
        .replace("{runId}", job.state.id.as_str())
        .replace("{task}", &text::headline(&job.state.task, 60))
}
