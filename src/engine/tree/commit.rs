//! Commits the run's tree.

use super::differences::{Hazards, ignored_at_start};
use super::merge;
use crate::engine::guards;
use crate::engine::job::Job;
use crate::model::{Change, Exit, Merge, PendingCommit, Stop};
use crate::repo::{CommitOutcome, Entry};
use crate::text;
use crate::workflow::StepResult;

pub async fn commit(job: &Job<'_>) -> Result<StepResult, Stop> {
    let Some(work) = &job.state.work else { return Ok(StepResult::Cancelled) };
    let Some(pending) = work.pending_commit() else { return Ok(StepResult::Cancelled) };
    let (repo, config, message) = (job.repo()?, job.config(), message(job, pending));
    guards::require_target(&job.state.checkout, &repo)?;
    let head = repo.head_commit()?;
    let is_owed =
        |merge: &&Merge| !head.as_ref().is_some_and(|it| repo.contains(it, &merge.commit));
    let merge = merge::to_conclude(work).filter(is_owed);
    if let Some(merge) = merge
        && merge::is_undone(&repo, work, merge).await?
    {
        return Ok(StepResult::MergeUndone);
    }
    let unresolved = merge.map(|merge| merge::unresolved(&repo, work, merge)).unwrap_or_default();
    if !unresolved.is_empty() {
        return Ok(StepResult::Unresolved(unresolved));
    }
    let (mut tree, mut subject) = (work.tree.clone(), None);
    if !config.git.commit_each_round {
        // Without a ref, git would collect the tree before a late resume or fork.
        let keeper = repo.loose_commit(&tree, head.as_ref(), &message).await?;
        repo.set_ref(&job.own_ref("work"), &keeper)?;
    } else if repo.head_tree()? == tree && merge.is_none() {
        // An agent has made the commit, or we did just before a kill.
        repo.stage(&tree).await?;
    } else {
        let mut kept_out = repo.changes(&tree, &work.seen)?;
        kept_out.retain(|entry| entry.is_added() || pending.contested.contains_key(&entry.name()));
        // A hook that names a generated file in `git add` would fail if git ignored that file.
        let is_generated = |entry: &&Entry| work.others.byproducts.covers(&entry.name());
        let hidden: Vec<&Entry> = kept_out.iter().filter(|entry| !is_generated(entry)).collect();
        let hazards = Hazards::new(&repo, &tree, &tree, ignored_at_start(job).unwrap_or_default())?;
        let stays_out =
            |entry: &Entry| entry.find_in(&kept_out).is_some() || hazards.of(entry).is_some();
        let timeout = config.verify.timeout_ms.duration();
        let mask = |said: &str| text::clip(job.context.secrets.mask(said).trim(), 1000);
        merge.map(|merge| repo.begin_merge_commit(&merge.commit)).transpose()?;
        let outcome = repo.commit(&tree, stays_out, &hidden, &message, timeout).await;
        merge.inspect(|merge| repo.end_merge_commit(&merge.commit));
        match outcome? {
            CommitOutcome::Made => subject = Some(text::headline(&message, 200)),
            CommitOutcome::ContentRefused { ending, output }
                if pending.change != Change::Carried =>
            {
                return Ok(StepResult::ContentRefused(job.checks().refusal(ending, &output)?));
            }
            CommitOutcome::MessageRefused(said) => {
                return Ok(StepResult::MessageRefused(mask(&said)));
            }
            CommitOutcome::ContentRefused { output: said, .. } | CommitOutcome::Failed(said) => {
                return Err(Exit::Precondition.because(format!(
                    "git refused the commit, and no agent can mend that: {}\nThe work is kept, and \
                     staged. If the commit has to be signed, unlock the key.",
                    mask(&said)
                )));
            }
        }
        // If a hook has reformatted something, that is what will be verified and reviewed.
        tree = repo.head_tree()?;
    }
    Ok(StepResult::Committed { head: repo.head_commit()?, tree, subject })
}

pub fn message(job: &Job<'_>, commit: &PendingCommit) -> String {
    if let Some(Merge { branch, .. }) = job.state.work.as_ref().and_then(merge::to_conclude) {
        // Hooks that check messages know git's own wording for a merge.
        return format!("Merge branch '{branch}'");
    }
    // The subject and the task go in last and apart, so that nothing in them is filled in.
    let template = (job.config().git.commit_message)
        .replace("{summary}", &commit.change.summary())
        .replace("{label}", &commit.change.label())
        .replace("{runId}", job.state.id.as_str());
    let task = text::headline(&job.state.task, 60);
    let pieces = template.split("{subject}").map(|piece| piece.replace("{task}", &task));
    pieces.collect::<Vec<_>>().join(&commit.subject())
}
