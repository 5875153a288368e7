//! Everything that is known about a run. `store::state_file` adds the fields that scripts read.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Account, Checkout, Crew, Event, EventKind, Exception, Exit, Failure, Hold, Judge, ObjectId,
    Part, PlanStage, Planning, Provider, Report, Round, RunId, Service, Spend, Stop, Subject,
    Timestamp, Turn, Verification, Work, Write,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunState {
    pub id: RunId,
    pub task: String,
    /// What the user has asked for since the run first finished.
    pub follow_ups: Vec<String>,
    /// Caps and budgets start afresh when a finished run is reopened, so this much does not count.
    #[serde(default)]
    pub used_before: Used,
    /// Writing turns that are due whatever the checks and the judges say.
    #[serde(default)]
    pub owed: Vec<Write>,
    pub goal: Goal,
    pub created_at: Timestamp,
    pub last_activity_at: Option<Timestamp>,
    pub forked_from: Option<ForkOrigin>,
    pub stop: Option<Stop>,

    /// The settings in effect, for people and scripts. A resume works them out afresh.
    pub config: Value,
    pub flags: Vec<Setting>,
    pub project_config: ProjectConfig,
    pub extra_context: Option<String>,
    /// The file that a review read it from, for a command that repeats the review.
    #[serde(default)]
    pub context_file: Option<String>,
    /// What the work of a stand-alone review is for, as the user and its commits say.
    #[serde(default)]
    pub intent: Option<String>,
    #[serde(default)]
    pub commit_messages: Vec<String>,
    /// What the user has asked of the next author. Any judge before that is shown it too.
    pub note: Option<String>,

    pub agents: Crew,
    pub checkout: Checkout,
    pub plan: Planning,
    /// The change and where it stands. There is none until the run has a base to compare with.
    pub work: Option<Work>,
    pub reports: Vec<Report>,
    pub verification: Verification,

    /// The reviews of the code. Those of the plan are kept with its versions.
    pub rounds: Vec<Round>,
    pub exceptions: Vec<Exception>,
    /// Judges that must be asked anew, even if their input has been judged before.
    pub rejudge: Vec<Judge>,

    /// The user resumed past a brake, which holds off all brakes for one author turn.
    pub brake_released: bool,
    pub pause: Option<Boundary>,
    /// The latest boundary passed.
    pub checkpoint: Option<Checkpoint>,
    pub events: Vec<Event>,

    #[serde(skip)]
    pub invocation: Invocation,
}

/// What counts towards the caps and budgets.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Used {
    pub rounds: usize,
    pub verify_fixes: u32,
    pub tokens: u64,
    pub cost_usd: f64,
}

/// What holds only until this process ends: a resume starts with a clean slate.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// A stop that waits for the turns in flight.
    pub halt: Option<Stop>,
    pub checked_out: bool,
    /// The copy of the code that the plan's judges read beside a draft has been made.
    pub has_copy: bool,
    /// Since when a draft has been worked on without that time being counted.
    pub drafting_since: Option<Timestamp>,
    /// A scan, or a check, could not be carried out. It is not tried again on the way to the stop.
    pub scan_failed: bool,
    pub check_failed: bool,
    /// The failed attempts at each turn, by its label.
    pub failures: BTreeMap<String, Vec<Failure>>,
    pub troubles: BTreeMap<Service, Trouble>,
    /// Time spent on rate limits and outages.
    pub waited: Duration,
    pub limits: BTreeMap<Provider, LimitReading>,
    /// Preflight has found that these cannot take over the other's roles.
    pub unfit_to_stand_in: Vec<Provider>,
}

impl Invocation {
    pub fn failures_of(&self, turn: Turn) -> &[Failure] {
        self.failures.get(&turn.to_string()).map_or(&[], Vec::as_slice)
    }
}

/// What has gone wrong with a service since it last answered.
#[derive(Clone, Debug, Default)]
pub struct Trouble {
    /// No turn is tried on the service until this is over.
    pub wait: Option<Wait>,
    pub waiting_since: Option<Timestamp>,
    /// How often it has been found limited or away.
    pub streak: u32,
    pub waited_in_outage: Duration,
    /// What its last failure said.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub until: Timestamp,
    pub cause: WaitCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitCause {
    RateLimit {
        resets_at: Option<Timestamp>,
    },
    Outage,
    /// A short pause before a CLI that has crashed is tried again.
    Crash,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitReading {
    ReadAt(Timestamp),
    Unavailable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    #[default]
    Change,
    ChangeWithoutPlan,
    Plan,
    /// Judge work that already exists.
    Review,
    ReviewAndFix,
}

impl Goal {
    pub fn has_plan(self) -> bool {
        matches!(self, Self::Change | Self::Plan)
    }

    /// Whether the run makes a change from nothing but its task.
    pub fn implements(self) -> bool {
        matches!(self, Self::Change | Self::ChangeWithoutPlan)
    }

    pub fn is_review(self) -> bool {
        matches!(self, Self::Review | Self::ReviewAndFix)
    }

    pub fn has_code(self) -> bool {
        self != Self::Plan
    }

    pub fn writes(self) -> bool {
        self.implements() || self == Self::ReviewAndFix
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Planning,
    Implementing,
    Reviewing,
    Planned,
    Done,
    NeedsInput,
    Stalled,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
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
    pub fn new(task: String, goal: Goal, now: Timestamp) -> Self {
        let stage = if goal.has_plan() { PlanStage::Unwritten } else { PlanStage::Skipped };
        let plan = Planning { stage, ..Planning::default() };
        Self { task, goal, plan, created_at: now, ..Self::default() }
    }

    pub fn record(&mut self, at: Timestamp, kind: EventKind) {
        self.events.push(Event { at, kind });
    }

    pub fn record_all(&mut self, at: Timestamp, kinds: impl IntoIterator<Item = EventKind>) {
        self.events.extend(kinds.into_iter().map(|kind| Event { at, kind }));
    }

    pub fn exit(&self) -> Option<Exit> {
        self.stop.as_ref().map(|stop| stop.exit)
    }

    pub fn is_finished(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_finish)
    }

    pub fn has_begun_writing(&self) -> bool {
        !self.reports.is_empty() || self.work.as_ref().is_some_and(|work| work.writing().is_some())
    }

    pub fn phase(&self) -> Phase {
        match self.goal {
            _ if self.is_finished() => Phase::Complete,
            Goal::Plan => Phase::Planning,
            Goal::Change if self.plan.is_pending() => Phase::Planning,
            goal if goal.implements() && self.reports.is_empty() => Phase::Implementing,
            _ => Phase::Reviewing,
        }
    }

    pub fn status(&self) -> Status {
        let stop = self.stop.as_ref().filter(|stop| stop.hold != Some(Hold::Fork));
        match (self.phase(), stop.map(|stop| (stop.exit, &stop.hold))) {
            (Phase::Complete, _) if self.goal == Goal::Plan => Status::Planned,
            (Phase::Complete, _) => Status::Done,
            (_, Some((Exit::Error, _) | (_, Some(Hold::Preflight)))) => Status::Error,
            (_, Some((Exit::NeedsInput, _))) => Status::NeedsInput,
            (_, Some(_)) => Status::Stalled,
            (Phase::Planning, None) => Status::Planning,
            (Phase::Implementing, None) => Status::Implementing,
            (Phase::Reviewing, None) => Status::Reviewing,
        }
    }

    /// How many turns have been taken to fix a failing check.
    pub fn verify_round(&self) -> u32 {
        let number = |report: &Report| match report.write {
            Write::VerifyFix(number) => Some(number),
            _ => None,
        };
        self.reports.iter().rev().find_map(number).unwrap_or(0)
    }

    /// The number of the latest review of the code, or of the fix that leads to the next one.
    pub fn review_round(&self) -> u32 {
        let fixes = self.reports.iter().filter_map(|report| match report.write {
            Write::Fix(number) | Write::FinalFix(number) => Some(number),
            _ => None,
        });
        fixes.chain(self.rounds.last().map(|round| round.number)).max().unwrap_or(0)
    }

    /// What has been used since the run began, or was last reopened.
    pub fn used(&self) -> Used {
        let (total, before) = (self.used_in_all(), self.used_before);
        Used {
            rounds: total.rounds.saturating_sub(before.rounds),
            verify_fixes: total.verify_fixes.saturating_sub(before.verify_fixes),
            tokens: total.tokens.saturating_sub(before.tokens),
            cost_usd: total.cost_usd - before.cost_usd,
        }
    }

    pub fn used_in_all(&self) -> Used {
        let Spend { tokens, cost_usd } = self.agents.spent();
        let (rounds, verify_fixes) = (self.rounds.len(), self.verify_round());
        Used { rounds, verify_fixes, tokens, cost_usd: cost_usd.unwrap_or(0.0) }
    }

    /// The reports that describe the change, as opposed to a fix. A draft's is replaced by its rework's.
    pub fn descriptions(&self) -> impl Iterator<Item = &Report> {
        let start =
            self.reports.iter().rposition(|report| report.write == Write::Align).unwrap_or(0);
        let describes =
            |it: &&Report| matches!(it.write, Write::Implement | Write::Align | Write::FollowUp(_));
        self.reports[start..].iter().filter(describes)
    }

    /// What the writer has said in all its turns, as one report.
    pub fn account(&self) -> Account {
        let mut whole = Account::default();
        self.reports.iter().for_each(|report| whole.extend(report.account.clone()));
        whole
    }

    /// The latest review of the code, unless the code or the plan has changed since, or a rebuttal
    /// has to go back to its judge.
    pub fn current_round(&self) -> Option<&Round> {
        let tree = &self.work.as_ref()?.tree;
        let is_of_tree = |round: &&Round| !round.lapsed && round.subject == tree.as_str();
        self.rounds.last().filter(is_of_tree).filter(|round| !round.is_rebutted())
    }

    /// A review has the number of the fix before it, or one more if the user's edits called for it.
    /// If no judge said anything in the last round, its number is used again.
    pub fn next_round_number(&self) -> u32 {
        let after = |last: &Round| last.number + u32::from(!last.is_blank());
        self.rounds.last().map_or(0, after).max(self.review_round())
    }

    /// The last round that `judge` belongs to, current or not.
    pub fn latest_round(&self, judge: Judge) -> Option<&Round> {
        if judge.reads_plan() { self.plan.critiques().next_back() } else { self.rounds.last() }
    }

    pub fn latest_round_mut(&mut self, judge: Judge) -> Option<&mut Round> {
        match judge.reads_plan() {
            true => self.plan.versions.iter_mut().rev().find_map(|plan| plan.critique.as_mut()),
            false => self.rounds.last_mut(),
        }
    }

    /// The part of the latest round that a judge's turn is for.
    pub fn part_of(&self, turn: Turn) -> Option<&Part> {
        let Turn::Judge { judge, round, part } = turn else { return None };
        let review = self.latest_round(judge).filter(|it| it.number == round)?.review(judge)?;
        review.parts.get(part.unwrap_or(1).checked_sub(1)? as usize)
    }

    /// What `judge` would judge now: a digest of the plan, or the id of the tree.
    pub fn subject(&self, judge: Judge) -> Option<String> {
        Some(match judge.row().subject {
            Subject::Plan => crate::text::digest([self.plan.latest()?.document().as_str()]),
            Subject::Diff | Subject::Tests => self.work.as_ref()?.tree.to_string(),
        })
    }
}
