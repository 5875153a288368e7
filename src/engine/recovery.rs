//! Clears up after a vibe that was killed.

use std::time::Duration;

use super::context::RunContext;
use super::turn;
use super::workspace::Workspace;
use crate::agents;
use crate::model::{EventKind, FailureKind, RunState, Timestamp, TurnResult};
use crate::store::{Holder, TurnFile};
use crate::text::units;
use crate::workflow;

const GRACE: Duration = Duration::from_secs(2);

/// Ends what a dead holder of a lock left running, and removes the locks that its git left behind.
pub async fn clear_up_after(workspace: &Workspace, holder: &Holder) -> EventKind {
    let Holder { pid, id, started_at, .. } = holder;
    let mut message = format!("Run {id} was interrupted: process {pid} did not finish.");
    if let strays @ 1.. = workspace.archive.mark_of(holder).end_bearers(GRACE).await {
        let strays = units::count(strays, "child process");
        message += &format!(" Ended {strays} that it left running.");
    }
    if let (Some(home), Ok(id)) = (&workspace.repo, id.clone().try_into()) {
        let repo = home.worktree_at(&workspace.archive.worktree(&id)).unwrap_or(home.clone());
        for lock in repo.clear_abandoned_locks(*started_at).await {
            message += &format!(" Removed {}, which its git left behind.", lock.display());
        }
    }
    EventKind::warning(message)
}

/// Reads the output of the turns that were in flight. One that had finished is not taken again.
pub fn recover_turns(context: &RunContext, state: &mut RunState, charge: bool) {
    for mut flight in state.agents.in_flight.clone() {
        let result = match context.run.open(&TurnFile::Output.name(&flight)) {
            Ok(output) => {
                let written = output.metadata().and_then(|file| file.modified());
                flight.last_output_at = written.ok().map(Timestamp::from);
                agents::replay(flight.provider, flight.started_at, output)
            }
            Err(_) => TurnResult::failed(FailureKind::Cancelled.because("it left no output")),
        };
        let result = turn::check(context, state, flight.turn, result);
        workflow::recover(state, &context.config, Timestamp::now(), &flight, result, charge);
    }
}
