//! The steps that run the project's checks: on the change itself, and on its variants.

use super::context::RunContext;
use super::guards;
use super::job::Job;
use super::tree::start_tree;
use crate::config::Check;
use crate::model::{EventKind, Exit, RunState, Stop, Timestamp, Trial, TrialOutcome, Work};
use crate::repo::{Repo, RepoError};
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
    let changes = changes(job, &repo, work)?;
    let run = match repo.put_variant(changes.variant(trial)).await {
        Ok(true) => until_one_fails(job, trial, names).await,
        Ok(false) => {
            Ok(TrialRun { outcome: Some(TrialOutcome::Impossible), ..TrialRun::default() })
        }
        Err(error) => Err(error.into()),
    };
    let left = repo.put_back().await?;
    if !left.is_empty() {
        let ways_on = "A resume commits them as they are then. If it is a gate that rewrites them, \
            add --set verify.trials=false.";
        let problem = changed_on_trial(&left, work.tree.short());
        return Err(Exit::Precondition.because(format!("{problem} {ways_on}")));
    }
    Ok(StepResult::Tried(run?))
}

/// Puts back the files of a trial that was killed, whichever run it belonged to.
pub async fn end_abandoned_trial(
    context: &RunContext,
    state: &RunState,
) -> Result<Option<EventKind>, RepoError> {
    let repo =
        context.workspace.repo.as_ref().and_then(|home| home.worktree_at(&context.work_dir(state)));
    let Some(repo) = repo.filter(Repo::holds_variant) else { return Ok(None) };
    Ok(Some(match &repo.put_back().await?[..] {
        [] => EventKind::note("A trial was cut short. The files that it had changed are back."),
        left => EventKind::warning(changed_on_trial(left, "HEAD")),
    }))
}

fn changed_on_trial(files: &[String], source: &str) -> String {
    format!(
        "These were edited while a trial had put another version in their place, and have been \
         left as they are: {}. To get the run's version: `git restore --source {source} -- <path>`.",
        text::some_of(files)
    )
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
    let run = until_one_fails(job, &Trial::Baseline, names).await?;
    let [now_dirty, now_untracked] = repo.dirty_and_untracked().await?;
    let rewritten = Vec::from_iter(now_dirty.0.difference(&dirty.0).cloned());
    if !rewritten.is_empty() {
        let names = text::some_of(&rewritten);
        job.warn(format!("These changed while a gate ran, so they stay uncommitted: {names}."));
    }
    let wrote = now_untracked.0.difference(&untracked.0).cloned().chain(rewritten).collect();
    Ok(StepResult::Tried(TrialRun { start: Some((tree, wrote)), ..run }))
}

async fn until_one_fails(job: &Job<'_>, trial: &Trial, names: &[String]) -> Result<TrialRun, Stop> {
    let began = Timestamp::now();
    let mut run = TrialRun { outcome: Some(TrialOutcome::Passed), ..TrialRun::default() };
    for check in names.iter().filter_map(|name| find(job, name)) {
        run.started += 1;
        run.outcome = match job.checks().on_trial(&check, trial).await {
            Ok(None) => continue,
            Ok(Some(failure)) => Some(TrialOutcome::Failed(Box::new(failure))),
            Err(CheckError::Cancelled) => None,
            Err(error) => return Err(error.into()),
        };
        break;
    }
    Ok(TrialRun { duration_ms: Timestamp::now().millis_since(began), ..run })
}

fn changes<'a>(job: &Job<'_>, repo: &Repo, work: &'a Work) -> Result<Changes<'a>, Stop> {
    Ok(Changes::of(repo, work, FileKinds::of_run(job.config(), &job.state))?)
}

fn find(job: &Job<'_>, name: &str) -> Option<Check> {
    job.config().runnable_checks(&job.state).find(|check| check.name == name)
}
