//! `state.json`: everything that is known about a run.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Asked, Attempts, CheckOutcome, Conversation, Criterion, Event, EventKind, Exception, Head,
    InFlight, Judge, LimitWindow, ObjectId, PlanVersion, Provider, Report, Round, RunId, Spend,
    Stop, Timestamp, Work,
};

/// Raise this, and migrate in `store::state_file`, when a stored run would no longer load whole.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunState {
    pub format_version: u32,
    pub id: RunId,
    pub task: String,
    pub goal: Goal,
    pub status: Status,
    pub phase: Phase,
    pub created_at: Timestamp,
    pub forked_from: Option<ForkOrigin>,
    pub stop: Option<Stop>,

    pub cost_usd: f64,
    pub tokens_used: u64,
    pub codex_tokens: u64,
    pub codex_rate_limit: Option<LimitWindow>,

    pub plan_round: u32,
    pub question_round: u32,
    pub verify_round: u32,
    pub review_round: u32,

    pub turn_started_at: Option<Timestamp>,
    pub last_activity_at: Option<Timestamp>,
    pub last_output_at: Option<Timestamp>,
    pub in_flight: Vec<InFlight>,
    pub turns_started: u32,
    pub conversations: BTreeMap<String, Conversation>,
    pub handoffs: Vec<String>,

    /// The settings in effect, for people and scripts. A resume works them out afresh.
    pub config: Value,
    pub flags: Vec<Setting>,
    pub project_config: ProjectConfig,
    pub extra_context: Option<String>,
    /// The user's steer for the next turn.
    pub note: Option<String>,

    /// The branch that vibe made for the run.
    pub branch: Option<String>,
    /// Where the run's commits go.
    pub target: Option<Head>,
    pub in_worktree: bool,
    pub allow_dirty: bool,
    pub base_sha: Option<ObjectId>,
    /// The last commit that the run saw at `target`.
    pub head_sha: Option<ObjectId>,
    /// `refs/vibe/<id>/start` has been written, so writing turns may begin.
    pub start_kept: bool,
    pub work: Option<Work>,

    pub drafts: Vec<PlanVersion>,
    pub questions: Vec<Asked>,
    /// Set when the plan is approved.
    pub acceptance_criteria: Option<Vec<Criterion>>,
    pub reports: Vec<Report>,

    pub detected_command: Option<String>,
    pub checks: Vec<Attempts>,
    /// The tree that `checks` are about.
    pub checked_tree: Option<ObjectId>,
    /// Fingerprints of the gate failures since the gates last passed.
    pub failure_streak: Vec<String>,
    pub gate_outcomes: Vec<CheckOutcome>,

    pub rounds: Vec<Round>,
    pub review_coverage: Option<Coverage>,
    pub exceptions: Vec<Exception>,
    /// Gates that must be judged anew, even if their input has been judged before.
    pub rejudge: Vec<Judge>,
    /// The tolerated findings have had their fix, which is not reviewed.
    pub final_fix_done: bool,
    pub after_review: LateChanges,

    /// The user resumed past a brake, which holds off all brakes for one author turn.
    pub brake_released: bool,
    pub pause: Option<Boundary>,
    /// The latest boundary passed.
    pub checkpoint: Option<Checkpoint>,
    pub events: Vec<Event>,

    #[serde(skip)]
    pub invocation: Invocation,
}

/// What holds only until this process ends: a resume starts with a clean slate.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// A stop that waits for the turns in flight.
    pub halt: Option<Stop>,
    pub checked_out: bool,
    pub scan_failed: bool,
    /// Failed attempts by turn label.
    pub retries: BTreeMap<String, Retry>,
    pub waits: BTreeMap<Provider, Wait>,
    /// Time spent on rate limits.
    pub waited: Duration,
    pub limit_hits: u32,
    pub limits: LimitReading,
}

#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub attempts: u32,
    /// What was wrong with the last answer.
    pub complaint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub until: Timestamp,
    pub for_limit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LimitReading {
    #[default]
    Unread,
    ReadAt(Timestamp),
    Unavailable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    #[default]
    Change,
    Plan,
    /// Judge work that already exists.
    Review,
    ReviewAndFix,
}

impl Goal {
    pub fn has_plan(self) -> bool {
        matches!(self, Self::Change | Self::Plan)
    }

    pub fn has_code(self) -> bool {
        self != Self::Plan
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Change | Self::ReviewAndFix)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Planning,
    Implementing,
    Reviewing,
    Planned,
    Done,
    NeedsInput,
    Stalled,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Planning,
    Implementing,
    Reviewing,
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Boundary {
    PlanRound,
    PlanApproved,
    Implemented,
    VerifyRound,
    ReviewRound,
    FinalFix,
    Complete,
}

super::display_as_serialized!(Status, Phase, Boundary);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub n: u32,
    pub at: Timestamp,
    pub boundary: Boundary,
    pub phase: Phase,
    pub plan_round: u32,
    pub review_round: u32,
    pub verify_round: u32,
    pub commit: Option<ObjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForkOrigin {
    pub run_id: RunId,
    pub checkpoint: u32,
    pub checkpoint_at: Timestamp,
    pub boundary: Boundary,
    pub forked_at: Timestamp,
    pub inherited_tokens: u64,
    pub inherited_cost_usd: f64,
    pub inherited_codex_tokens: u64,
    pub branch_from: Option<ObjectId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Coverage {
    /// From 1.
    pub round: u32,
    pub chunks: usize,
    pub files: Vec<String>,
    pub truncated: Vec<String>,
}

/// What the final fix, and any fix of a gate after it, changed unseen by a judge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LateChanges {
    pub files: Vec<String>,
    /// Those of `files` that are tests, or say how tests run.
    pub tests: Vec<String>,
}

/// One value from the command line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub flag: String,
    /// A dotted config key.
    pub key: String,
    pub value: Value,
}

/// `vibe.config.json` as the run obeys it, which leaves out what its own agents did to the file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProjectConfig {
    pub in_effect: Value,
    /// The file as last seen. Only what differs from this is the user's doing.
    pub last_seen: Value,
}

impl RunState {
    pub fn new(id: RunId, task: String, goal: Goal, now: Timestamp) -> Self {
        Self { format_version: FORMAT_VERSION, id, task, goal, created_at: now, ..Self::default() }
    }

    pub fn record(&mut self, at: Timestamp, kind: EventKind) {
        self.events.push(Event { at, kind });
    }

    pub fn record_all(&mut self, at: Timestamp, kinds: impl IntoIterator<Item = EventKind>) {
        self.events.extend(kinds.into_iter().map(|kind| Event { at, kind }));
    }

    pub fn draft(&self) -> Option<&PlanVersion> {
        self.drafts.last()
    }

    pub fn plan_is_approved(&self) -> bool {
        self.acceptance_criteria.is_some()
    }

    pub fn critiques(&self) -> impl DoubleEndedIterator<Item = &Round> + Clone {
        self.drafts.iter().filter_map(|draft| draft.critique.as_ref())
    }

    /// The code round that speaks for the tree as it is now.
    pub fn current_round(&self) -> Option<&Round> {
        let tree = &self.work.as_ref()?.tree;
        self.rounds.last().filter(|round| !round.lapsed && round.subject == tree.as_str())
    }

    /// A round has the number of the fix before it, unless the user's edits called for it.
    /// One that stayed blank gives its number to the next.
    pub fn next_round_number(&self) -> u32 {
        let after = |last: &Round| last.number + u32::from(!last.is_blank());
        self.rounds.last().map_or(0, after).max(self.review_round)
    }

    /// The last round that `gate` belongs to, current or not.
    pub fn latest_round(&self, judge: Judge) -> Option<&Round> {
        match judge {
            Judge::ArchitecturePlan => self.critiques().next_back(),
            _ => self.rounds.last(),
        }
    }

    pub fn latest_round_mut(&mut self, judge: Judge) -> Option<&mut Round> {
        match judge {
            Judge::ArchitecturePlan => {
                self.drafts.iter_mut().rev().find_map(|draft| draft.critique.as_mut())
            }
            _ => self.rounds.last_mut(),
        }
    }

    /// What `gate` would judge now.
    pub fn subject(&self, judge: Judge) -> Option<String> {
        match judge {
            Judge::ArchitecturePlan => {
                Some(crate::text::digest([self.draft()?.document().as_str()]))
            }
            _ => Some(self.work.as_ref()?.tree.to_string()),
        }
    }

    pub fn spent(&self) -> Spend {
        let claude_was_charged = self.cost_usd > 0.0;
        Spend { tokens: self.tokens_used, cost_usd: claude_was_charged.then_some(self.cost_usd) }
    }
}
