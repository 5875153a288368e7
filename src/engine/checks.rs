//! The steps that run the project's checks: on the change itself, and on its variants.

use super::context::RunContext;
use super::guards;
use super::job::Job;
use super::tree::start_tree;
use crate::config::Check;
use crate::model::{
    Change, EventKind, Exit, Revision, RunState, Stop, Timestamp, Trial, TrialOutcome, Work,
};
use crate::repo::{PutBack, Repo, RepoError};
use crate::text;
use crate::verify::{Changes, CheckError, FileKinds};
use crate::workflow::{StepResult, TrialRun};

pub fn survey(job: &Job<'_>) -> Result<StepResult, Stop> {
    let Some(work) = &job.state.work else { return Ok(StepResult::Cancelled) };
    let suites = job.suites();
    Ok(StepResult::Surveyed(changes(job, &job.repo()?, work)?.footprint(&suites), suites))
}

pub async fn attempt(job: &Job<'_>, name: &str, attempt: u32) -> Result<StepResult, Stop> {
    let Some(check) = find(job, name) else { return Ok(StepResult::Cancelled) };
    job.context.protect_records().await;
    Ok(StepResult::CheckRan(job.checks().attempt(&check, attempt).await?))
}

pub async fn trial(job: &Job<'_>, trial: &Trial, names: &[String]) -> Result<StepResult, Stop> {
    let repo = job.repo()?;
    job.context.protect_records().await;
    let Some(work) = &job.state.work else { return before_any_change(job, &repo, names).await };
    guards::require_target(&job.state.checkout, &repo)?;
    let edits = changes(job, &repo, work)?.variant(&repo, trial)?;
    let paths = Vec::from_iter(edits.iter().map(|(entry, _)| entry.name()));
    let run = match repo.put_variant(edits).await {
        Ok(true) => until_one_fails(job, trial, names, &paths).await,
        Ok(false) => {
            Ok(TrialRun { outcome: Some(TrialOutcome::Impossible), ..TrialRun::default() })
        }
        Err(error) => Err(error.into()),
    };
    let back = repo.put_back(|path| is_rewritten_by_checks(work, path)).await?;
    if let Some(problem) = describe_leftovers(&back) {
        if !back.left.is_empty() {
            let ways_on = "A resume commits the files as they are then. If it is a gate that edits \
                them, copy those back first, and add --set verify.trials=false.";
            return Err(Exit::Precondition.because(format!("{problem} {ways_on}")));
        }
        job.note(problem);
    }
    let mut run = run?;
    if back.was_undone
        && matches!(run.outcome, Some(TrialOutcome::Passed))
        && *trial != Trial::CommitAlone
    {
        run.outcome = Some(TrialOutcome::Undone);
    }
    Ok(StepResult::Tried(run))
}

/// A formatter that has touched one file of the change may touch any.
fn is_rewritten_by_checks(work: &Work, path: &str) -> bool {
    let is_tidying = |revision: &Revision| revision.label == Change::Tidied.label();
    work.others.byproducts.covers(path) || work.history.iter().any(is_tidying)
}

/// Puts back the files of a trial that was killed, whichever run it belonged to.
pub async fn end_abandoned_trial(
    context: &RunContext,
    state: &RunState,
) -> Result<Option<EventKind>, RepoError> {
    let repo =
        context.workspace.repo.as_ref().and_then(|home| home.worktree_at(&context.work_dir(state)));
    let Some(repo) = repo.filter(Repo::holds_variant) else { return Ok(None) };
    Ok(Some(match describe_leftovers(&repo.put_back(|_| false).await?) {
        None => EventKind::note("A trial was cut short. The files that it had changed are back."),
        Some(problem) => EventKind::warning(problem),
    }))
}

fn describe_leftovers(PutBack { left, set_aside, copies, .. }: &PutBack) -> Option<String> {
    let (cause, copies) =
        ("These changed while a trial had other versions in their place", copies.display());
    match (text::some_of(left), text::some_of(set_aside)) {
        (left, _) if !left.is_empty() => Some(format!(
            "{cause}, and have been left as they are: {left}. The run's own versions are in {copies}/real."
        )),
        (_, names) if !names.is_empty() => Some(format!(
            "{cause}, and a gate is known to rewrite files: {names}. They are back as they were, and \
             what they held is in {copies}/edited."
        )),
        _ => None,
    }
}

/// The working tree is still as the run found it, so it is its own baseline.
async fn before_any_change(
    job: &Job<'_>,
    repo: &Repo,
    names: &[String],
) -> Result<StepResult, Stop> {
    // What the gate has written has to be known even if it is cancelled.
    let repo = repo.launched_by(&job.context.launcher);
    let [dirty, untracked] = repo.dirty_and_untracked().await?;
    let tree = match dirty.0.is_empty() || !job.state.checkout.allow_dirty {
        true => repo.head_tree()?,
        false => start_tree(job, &repo, &repo.snapshot().await?).await?,
    };
    let run = until_one_fails(job, &Trial::Baseline, names, &[]).await?;
    let [now_dirty, now_untracked] = repo.dirty_and_untracked().await?;
    let rewritten = Vec::from_iter(now_dirty.0.difference(&dirty.0).cloned());
    if !rewritten.is_empty() {
        let names = text::some_of(&rewritten);
        job.warn(format!("These changed while a gate ran, so they stay uncommitted: {names}."));
    }
    let wrote = now_untracked.0.difference(&untracked.0).cloned().chain(rewritten).collect();
    Ok(StepResult::Tried(TrialRun { start: Some((tree, wrote)), ..run }))
}

/// `paths` are the files of the variant.
async fn until_one_fails(
    job: &Job<'_>,
    trial: &Trial,
    names: &[String],
    paths: &[String],
) -> Result<TrialRun, Stop> {
    let began = Timestamp::now();
    let mut run = TrialRun { outcome: Some(TrialOutcome::Passed), ..TrialRun::default() };
    for check in names.iter().filter_map(|name| find(job, name)) {
        run.started += 1;
        run.outcome = match job.checks().on_trial(&check, trial).await {
            Ok(None) => continue,
            // A gate that ends in `git diff --exit-code` objects to any variant, whatever is in it.
            Ok(Some(failure))
                if paths
                    .iter()
                    .any(|it| failure.excerpt.contains(&format!("diff --git a/{it} "))) =>
            {
                continue;
            }
            Ok(Some(failure)) => Some(TrialOutcome::Failed(Box::new(failure))),
            Err(CheckError::Cancelled) => None,
            Err(error) => return Err(error.into()),
        };
        break;
    }
    Ok(TrialRun { duration_ms: Timestamp::now().millis_since(began), ..run })
}

fn changes<'a>(job: &Job<'_>, repo: &Repo, work: &'a Work) -> Result<Changes<'a>, Stop> {
    let config = job.config();
    Ok(Changes::of(repo, work, FileKinds::of_run(config, &job.state), config.gate_folder())?)
}

fn find(job: &Job<'_>, name: &str) -> Option<Check> {
    job.config().runnable_checks(&job.state).find(|check| check.name == name)
}
