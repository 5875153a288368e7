//! Carries out one step.

use std::time::Duration;

use super::job::Job;
use super::{opening, tree, turn};
use crate::agents::Agents;
use crate::model::{Stop, Timestamp, Wait};
use crate::workflow::{Step, StepResult};

pub async fn perform(job: &Job<'_>, step: &Step) -> StepResult {
    let result = match step {
        // It stopped being due while it waited for the state to be saved.
        _ if job.launcher.cancel.is_cancelled() => return StepResult::Cancelled,
        Step::Checkout => tree::checkout(job).await,
        Step::Baseline => tree::baseline(job).await,
        Step::Scan(actor) => tree::scan(job, *actor).await,
        Step::Commit => tree::commit(job).await,
        Step::Check { name, attempt, .. } => run_check(job, name, *attempt).await,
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
        Err(_) | Ok(StepResult::Limits(Err(_))) if job.launcher.cancel.is_cancelled() => {
            StepResult::Cancelled
        }
        Err(stop) => StepResult::Stopped(stop),
        Ok(result) => result,
    }
}

async fn run_check(job: &Job<'_>, name: &str, attempt: u32) -> Result<StepResult, Stop> {
    let Some(check) = job.config().runnable_checks(&job.state).find(|check| check.name == name)
    else {
        return Ok(StepResult::Cancelled);
    };
    job.context.protect_records().await;
    let started = Timestamp::now();
    let failure = job.checks().attempt(&check, attempt).await?;
    Ok(StepResult::CheckRan { duration_ms: Timestamp::now().millis_since(started), failure })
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
