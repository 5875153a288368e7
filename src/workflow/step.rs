//! What the workflow asks the engine to do, and what the engine answers.

use super::ownership::Ruling;
use crate::model::{
    Actor, CheckFailure, Conflicts, Footprint, Head, LimitWindow, ObjectId, PathSet, Provider,
    Round, Service, Stop, Suite, Trial, TrialOutcome, Turn, TurnResult, Wait,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Steps(Vec<Step>),
    Stop(Stop),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Get onto the branch, or into the worktree, that the run commits to.
    Checkout,
    /// Fix the base and keep the tree as it stands before the first writing turn.
    Baseline,
    /// Copy the code as it was at the start, for the plan's judges to read beside a draft.
    Copy,
    /// Find out what this actor did to the working tree.
    Scan(Actor),
    /// Put what a merge would give into the working tree.
    Merge,
    Commit,
    /// Find out what kinds of file the change touches.
    Survey,
    /// Run these checks on a variant of the change, until one fails.
    Trial(Trial, Vec<String>),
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
    ReadLimits(Provider),
    Wait(Service, Wait),
}

#[derive(Debug)]
pub enum StepResult {
    CheckedOut {
        target: Head,
        branch: Option<String>,
        head: Option<ObjectId>,
        /// The test suites of a worktree, whose files may differ from the user's.
        suites: Vec<Suite>,
    },
    Baselined(Baseline),
    Copied,
    Scanned(Box<Scan>),
    Merged(Box<Merged>),
    /// No commit was made, because these files still have their conflicts.
    Unresolved(Vec<String>),
    /// No commit was made, because the merged files are no longer in the tree.
    MergeUndone,
    /// A hook may have changed `tree`. `subject` is `None` if no commit was made.
    Committed {
        head: Option<ObjectId>,
        tree: ObjectId,
        subject: Option<String>,
    },
    /// The pre-commit hook objects to what is in the commit.
    ContentRefused(CheckFailure),
    /// The commit-msg hook said this.
    MessageRefused(String),
    /// The footprint, and all the suites that are now known.
    Surveyed(Footprint, Vec<Suite>),
    CheckRan(Attempt),
    Tried(TrialRun),
    Opened(Round),
    Turn(Box<TurnResult>),
    Limits(Result<LimitWindow, String>),
    Waited,
    Cancelled,
    /// The step cannot be done.
    Stopped(Stop),
}

#[derive(Debug, Default)]
pub struct Attempt {
    pub duration_ms: u64,
    pub failure: Option<CheckFailure>,
    pub has_no_tests: bool,
}

#[derive(Debug, Default)]
pub struct TrialRun {
    /// `None` if the trial was cancelled.
    pub outcome: Option<TrialOutcome>,
    /// How many of its checks were started.
    pub started: usize,
    pub duration_ms: u64,
    /// For a baseline beside the planner: the tree that it ran on, and the files that it wrote.
    pub start: Option<(ObjectId, Vec<String>)>,
}

#[derive(Debug)]
pub struct Baseline {
    /// HEAD, and its tree.
    pub commit: Option<ObjectId>,
    pub head: ObjectId,
    /// The tree that the run starts from: HEAD's, and any changes that it carries.
    pub tracked: ObjectId,
    pub seen: ObjectId,
    /// The files that setting up a worktree, or running the baseline, has changed.
    pub byproducts: Vec<String>,
    pub nested: PathSet,
}

#[derive(Debug)]
pub struct Merged {
    /// HEAD, and its tree.
    pub commit: ObjectId,
    pub head: ObjectId,
    pub tree: ObjectId,
    /// The commit and the tree that the change now rests on.
    pub base: (ObjectId, ObjectId),
    pub conflicts: Conflicts,
}

#[derive(Debug)]
pub struct Scan {
    pub seen: ObjectId,
    /// The run's tree with the changes that count as its own.
    pub tree: ObjectId,
    /// HEAD, and its tree.
    pub commit: Option<ObjectId>,
    pub head: ObjectId,
    /// The commit and the tree that the change rests on after a rebase or a merge.
    pub moved_base: Option<(ObjectId, ObjectId)>,
    /// Each file or folder that is not in `tree`, and why.
    pub rulings: Vec<(String, Ruling)>,
    /// New files that are not in `tree`, though a writer has committed them.
    pub exposed: Vec<String>,
    pub uncommitted_code: Vec<String>,
    pub nested: PathSet,
    /// `vibe.config.json`, if the actor may have changed it.
    pub project_config: Option<serde_json::Value>,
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
