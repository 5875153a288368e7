//! Carries out one step.

use std::time::Duration;

use super::job::Job;
use super::{checks, opening, tree, turn};
use crate::agents::Agents;
use crate::model::{Timestamp, Wait};
use crate::workflow::{Step, StepResult};

pub async fn perform(job: &Job<'_>, step: &Step) -> StepResult {
    let result = match step {
        // It stopped being due while it waited for the state to be saved.
        _ if job.launcher.cancel.is_cancelled() => return StepResult::Cancelled,
        Step::Checkout => tree::checkout(job).await,
        Step::Baseline => tree::baseline(job).await,
        Step::Copy => tree::copy(job).await,
        Step::Scan(actor) => tree::scan(job, *actor).await,
        Step::Merge => tree::merge(job).await,
        Step::Commit => tree::commit(job).await,
        Step::Check { name, attempt, .. } => checks::attempt(job, name, *attempt).await,
        Step::Survey => checks::survey(job),
        Step::Trial(trial, names) => checks::trial(job, trial, names).await,
        Step::OpenCritique => opening::critique(job).await,
        Step::OpenReview => opening::review(job).await,
        Step::Turn(turn) => turn::take(job, *turn).await,
        Step::ReadLimits(provider) => {
            // A worktree may not have been made yet.
            let agents = Agents { dir: &job.context.workspace.root, ..job.agents() };
            Ok(StepResult::Limits(agents.read_limits(*provider).await))
        }
        Step::Wait(_, until) => Ok(wait(job, until).await),
    };
    match result {
        // The user has to hear of a file that a trial could not put back.
        Err(stop) if matches!(step, Step::Trial(..)) && job.launcher.cancel.is_cancelled() => {
            job.warn(stop.message);
            StepResult::Cancelled
        }
        Err(_) | Ok(StepResult::Limits(Err(_))) if job.launcher.cancel.is_cancelled() => {
            StepResult::Cancelled
        }
        Err(stop) => StepResult::Stopped(stop),
        Ok(result) => result,
    }
}

/// Waits by the wall clock, which unlike tokio's goes on while a laptop sleeps.
async fn wait(job: &Job<'_>, wait: &Wait) -> StepResult {
    const LONGEST_NAP: Duration = Duration::from_secs(30);
    while Timestamp::now() < wait.until {
        let nap = tokio::time::sleep(wait.until.since(Timestamp::now()).min(LONGEST_NAP));
        if job.launcher.cancel.run_until_cancelled(nap).await.is_none() {
            return StepResult::Cancelled;
        }
    }
    StepResult::Waited
}
