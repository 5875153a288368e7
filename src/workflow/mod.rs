//! Every decision of the loop. Nothing here reads a clock, a file or a process.
//!
//! The engine asks [`next`] which steps are due, tells [`begin`] of each that it starts, and hands
//! each result to [`apply`]. A step stays due for as long as it should keep running.

mod admission;
mod brakes;
mod conversations;
mod drafts;
mod due;
mod exceptions;
mod fold;
mod follow_ups;
mod judging;
mod merging;
pub mod ownership;
pub mod proof;
mod questions;
mod recompute;
mod reentry;
mod retry;
mod scans;
mod step;
pub mod trials;
mod turns;
mod verdicts;
mod verification;
mod waits;
mod writing;

#[cfg(test)]
mod tests;

pub use conversations::{conversation, conversation_key};
pub use drafts::leave_behind as leave_draft_behind;
pub use exceptions::{JudgeError, import, retry, waive};
pub use fold::{apply, begin};
pub use judging::{decision, last_judged, need, review_status, speaking_round, tolerance};
pub use questions::{answers_shown, for_answerer as questions_for_answerer};
pub use recompute::{conclude, recompute};
pub use reentry::{Reentry, fork, recover, reenter};
pub use retry::max_quiet;
pub use step::{Attempt, Baseline, Merged, Next, Scan, Step, StepResult, TrialRun};

use crate::config::Config;
use crate::model::{RunState, Timestamp};

/// The steps that should be running now, or why the run stops.
pub fn next(state: &RunState, config: &Config, now: Timestamp) -> Next {
    admission::admit(state, config, now, due::wanted(state, config))
}
