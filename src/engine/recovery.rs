//! Clears up after a vibe that was killed.

use std::time::Duration;

use super::{RunContext, turn};
use crate::agents;
use crate::model::{EventKind, FailureKind, InFlight, RunState, Timestamp, TurnResult};
use crate::process::Mark;
use crate::store::{Holder, Liveness, Lock, RunDir};
use crate::text::units;
use crate::workflow;

const GRACE: Duration = Duration::from_secs(2);

/// Ends what the last holder of `lock` left running, if that holder is known to be dead.
pub async fn clear_up_after(lock: &Lock) -> Option<EventKind> {
    let (Liveness::Interrupted, Some(Holder { pid, id, token, .. })) = &lock.found else {
        return None;
    };
    let strays = match Mark::from(*token).end_bearers(GRACE).await {
        0 => String::new(),
        count => format!(" Ended {} that it left running.", units::count(count, "child process")),
    };
    Some(EventKind::warning(format!(
        "Run {id} was interrupted: process {pid} did not finish.{strays}"
    )))
}

/// Notes when each turn in flight was last heard from. Do it before ending them: they protest.
pub fn note_last_output(run: &RunDir, state: &mut RunState) {
    for flight in &mut state.in_flight {
        flight.last_output_at = last_output(run, flight);
    }
}

/// Reads the output of the turns that were in flight. One that had finished is not taken again.
pub fn recover_turns(context: &RunContext, state: &mut RunState, charge: bool) {
    for mut flight in state.in_flight.clone() {
        let result = match context.run.open(&turn::output_name(&flight)) {
            Ok(output) => agents::replay(flight.provider, flight.started_at, output),
            Err(_) => TurnResult::failed(FailureKind::Cancelled.because("it left no output")),
        };
        if result.answer.is_ok() {
            // It may have finished only just now.
            flight.last_output_at = last_output(&context.run, &flight);
        }
        let result = turn::check(context, state, flight.turn, result);
        workflow::recover(state, &context.config, Timestamp::now(), &flight, result, charge);
    }
}

fn last_output(run: &RunDir, flight: &InFlight) -> Option<Timestamp> {
    let output = run.open(&turn::output_name(flight)).ok()?;
    output.metadata().and_then(|file| file.modified()).ok().map(Timestamp::from)
}
