//! Every decision of the loop. Nothing here reads a clock, a file or a process.
//!
//! The engine asks [`next`] which steps are due, tells [`begin`] of each that it starts, and hands
//! each result to [`apply`]. A step stays due for as long as it should keep running.

mod admission;
mod brakes;
mod conversations;
mod due;
mod exceptions;
mod fold;
mod judging;
mod questions;
mod recompute;
mod reentry;
mod retry;
mod turns;
mod verification;

#[cfg(test)]
mod tests;

pub use conversations::{conversation, conversation_key};
pub use due::is_fix_coming;
pub use exceptions::{JudgeError, import, retry, waive};
pub use fold::{apply, begin};
pub use judging::{decision, last_judged, need, review_status, speaking_round};
pub use questions::{answers_shown, for_answerer as questions_for_answerer};
pub use recompute::{conclude, recompute};
pub use reentry::{Reentry, fork, recover, reenter};
pub use verification::failed_check;

use std::collections::BTreeMap;

use crate::config::Config;
use crate::model::{
    Actor, Change, CheckFailure, Head, LateChanges, LimitWindow, ObjectId, Outsider, Provider,
    Round, RunState, Stop, Timestamp, Turn, TurnResult, Wait,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Get onto the branch, or into the worktree, that the run commits to.
    Checkout,
    /// Fix the base and keep the tree as it stands before the first writing turn.
    Baseline,
    /// Find out what this actor did to the working tree.
    Scan(Actor),
    Commit(Change),
    /// `repeat` marks the attempts that run beside the review.
    Check {
        name: String,
        attempt: u32,
        repeat: bool,
    },
    /// Work out what the judges of the plan will be shown.
    OpenCritique,
    /// Work out what the judges of the code will be shown.
    OpenReview,
    Turn(Turn),
    ReadLimits,
    Wait(Provider, Wait),
}

impl Step {
    /// A resume has to know that this step began: to find a turn's output, or to tell a gate's
    /// changes from the user's. The others are safe to do again, and start beside the save.
    pub fn waits_for_save(&self) -> bool {
        matches!(self, Self::Turn(_) | Self::Check { repeat: false, .. })
    }

    /// Its result costs nothing to get again, so it is saved with the next one that does.
    pub fn is_free_to_repeat(&self) -> bool {
        matches!(self, Self::Checkout | Self::OpenCritique | Self::OpenReview | Self::ReadLimits)
    }
}

#[derive(Debug)]
pub enum StepResult {
    CheckedOut {
        target: Head,
        branch: Option<String>,
        head: Option<ObjectId>,
        /// The test command of a worktree, whose files may differ from the user's.
        detected_command: Option<String>,
    },
    /// `tracked` is the working tree without the untracked files.
    Baselined {
        head: Option<ObjectId>,
        tracked: ObjectId,
        seen: ObjectId,
        dirty: bool,
        byproducts: Vec<String>,
        outsiders: BTreeMap<String, Outsider>,
    },
    Scanned(Scan),
    /// A writer has left the working tree as `seen`, and the user has to put something right.
    Unsurveyable {
        seen: ObjectId,
        stop: Stop,
    },
    /// A hook may have changed `tree`. `subject` is `None` if no commit was made.
    Committed {
        head: Option<ObjectId>,
        tree: ObjectId,
        seen: ObjectId,
        subject: Option<String>,
    },
    CommitRefused(CheckFailure),
    CheckRan {
        duration_ms: u64,
        failure: Option<CheckFailure>,
    },
    Opened(Round),
    Turn(Box<TurnResult>),
    Limits(Result<LimitWindow, String>),
    Waited,
    Cancelled,
    /// The step cannot be done.
    Stopped(Stop),
}

#[derive(Debug)]
pub struct Scan {
    pub seen: ObjectId,
    /// The run's tree with the changes that count as its own.
    pub tree: ObjectId,
    /// The known by-products that are still there.
    pub byproducts: Vec<String>,
    /// Changes that do not count, though they look like the run's.
    pub strays: Vec<String>,
    /// Files that could be a killed writer's, and have been taken for the user's.
    pub doubtful: Vec<String>,
    /// Files that do not count, and that a writer has committed.
    pub exposed: Vec<String>,
    pub outsiders: BTreeMap<String, Outsider>,
    /// HEAD's tree.
    pub head: ObjectId,
    pub detected_command: Option<String>,
    pub after_review: LateChanges,
    /// `vibe.config.json`, if the actor may have changed it.
    pub project_config: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Steps(Vec<Step>),
    Stop(Stop),
}

/// The steps that should be running now, or why the run stops.
pub fn next(state: &RunState, config: &Config, now: Timestamp) -> Next {
    admission::admit(state, config, now, due::wanted(state, config))
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        Self::Steps(vec![step])
    }
}

impl From<Stop> for Next {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}
