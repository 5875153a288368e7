//! What the closing summary, `vibe show` and the artifacts all have to say about a run.

use serde::Serialize;

use crate::config::Config;
use crate::model::{
    CheckOutcome, CheckStatus, Decision, EventKind, Exception, Finding, Judge, Need, Outcome,
    ReviewStatus, RunState, Source, Timestamp,
};
use crate::store::gate_report;
use crate::text::{self, units};
use crate::workflow;

/// One review gate, as `reviews/index.json` has it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JudgeEntry {
    #[serde(rename = "gate")]
    pub judge: Judge,
    pub status: ReviewStatus,
    pub decision: Option<Decision>,
    pub request_id: Option<String>,
    pub input_hash: Option<String>,
    pub requested_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub report: Option<String>,
    /// What makes the gate required if it is on `auto`.
    pub reasons: Vec<String>,
    pub error: Option<String>,
    pub exception: Option<Exception>,
    /// How the verdict came about, or what has changed since.
    pub note: Option<String>,
}

pub fn judge_index(state: &RunState, config: &Config) -> Vec<JudgeEntry> {
    let entry = |judge| {
        let status = workflow::review_status(state, config, judge);
        let round = workflow::speaking_round(state, judge);
        let review = round.and_then(|round| round.review(judge));
        let decision =
            round.zip(review).and_then(|(round, review)| workflow::decision(round, review));
        let is_outdated =
            round.is_some_and(|round| Some(&round.subject) != state.subject(judge).as_ref());
        let note = match review.map(|review| &review.source) {
            _ if decision.is_none() => None,
            _ if is_outdated && judge.reads_plan() => Some("the plan was edited afterwards".into()),
            _ if is_outdated => Some("a final fix followed, which was not reviewed".into()),
            Some(Source::Reused { run }) => Some(format!("verdict reused from run {run}")),
            Some(Source::Imported { by, .. }) => Some(format!("imported by {by}")),
            _ => None,
        };
        let need = review.map_or_else(
            || workflow::need(state, config, judge, true),
            |review| review.need.clone(),
        );
        JudgeEntry {
            judge,
            status,
            decision,
            request_id: review.map(|review| review.request_id.clone()),
            input_hash: review.map(|review| review.input_hash.clone()),
            requested_at: review.map(|review| review.requested_at),
            completed_at: review.and_then(|review| review.completed_at),
            report: decision.map(|_| gate_report::name(judge)),
            reasons: review.map(|review| review.reasons.clone()).unwrap_or_default(),
            error: review.and_then(|review| review.failure.clone()),
            exception: if let Need::Waived(exception) = need { Some(exception) } else { None },
            note,
        }
    };
    Judge::ALL.map(entry).into()
}

impl JudgeEntry {
    /// The gate's standing in a few words.
    pub fn describe(&self) -> String {
        let standing = match (self.status, self.decision, &self.exception) {
            (_, _, Some(Exception { kind, by, reason, .. })) => format!("{kind} by {by}: {reason}"),
            (ReviewStatus::Completed, Some(Decision::Approve), _) => "approved".into(),
            (ReviewStatus::Completed, ..) => "changes requested".into(),
            (ReviewStatus::Disabled, ..) => "off".into(),
            (ReviewStatus::NotRequired, ..) => "not required".into(),
            (ReviewStatus::Failed, ..) => {
                format!("failed: {}", text::headline(self.error.as_deref().unwrap_or("?"), 120))
            }
            (status, ..) => status.to_string(),
        };
        self.note.iter().fold(standing, |standing, note| format!("{standing} ({note})"))
    }
}

pub fn verification_lines(state: &RunState) -> Vec<String> {
    let describe = |CheckOutcome { name, status, command, runs, required, .. }: &CheckOutcome| {
        let command = command.as_deref().map(text::markdown::code).unwrap_or_default();
        match status {
            CheckStatus::Passed => {
                format!("{name}: passed {} of {command}", units::count(*runs as usize, "run"))
            }
            CheckStatus::Failed => format!("{name}: failed {command}"),
            CheckStatus::Disabled => format!("{name}: not run, because verification is off"),
            CheckStatus::Unavailable if *required => {
                format!("{name}: not run for want of a command, and required (exit 7)")
            }
            CheckStatus::Unavailable => {
                format!("{name}: not run for want of a command, and optional")
            }
        }
    };
    state.verification.outcomes.iter().map(describe).collect()
}

/// Every way in which the result is less checked than a clean run's.
pub fn caveats(state: &RunState) -> Vec<String> {
    let mut caveats = Vec::new();
    let mut add = |what: &str, items: Vec<String>| {
        if !items.is_empty() {
            caveats.push(format!("{what}: {}", text::some_of(&items)));
        }
    };
    let ids =
        |findings: Vec<Finding>| findings.into_iter().map(|finding| finding.id).collect::<Vec<_>>();
    let critique = state
        .plan
        .critiques()
        .next_back()
        .filter(|round| round.outcome == Some(Outcome::Tolerated));
    add(
        "P1 carried from the plan",
        ids(critique.map(|round| round.blockers()).unwrap_or_default()),
    );
    add(
        "P1 given a final fix that was not reviewed (OUTSTANDING.md)",
        ids(carried_from_review(state)),
    );
    add(
        "Tests changed after the last review",
        state.final_fix.iter().flat_map(|late| late.tests.clone()).collect(),
    );

    let rounds = state.plan.critiques().chain(&state.rounds);
    let downgraded: Vec<_> = rounds
        .flat_map(|round| round.record().findings)
        .filter(|f| f.downgraded.is_some())
        .collect();
    add(
        &format!("{} downgraded to P2", units::count(downgraded.len(), "finding")),
        ids(downgraded),
    );
    add(
        "Too large to be reviewed whole",
        state.rounds.last().map(|round| round.truncated.clone()).unwrap_or_default(),
    );

    let mut flaky: Vec<String> = (state.events.iter())
        .filter_map(|event| match &event.kind {
            EventKind::VerifyFlaky { gate, .. } => Some(gate.clone()),
            _ => None,
        })
        .collect();
    flaky.dedup();
    add("Flaky during the run", flaky);
    let others = state.work.as_ref().map(|work| work.others.clone()).unwrap_or_default();
    let rewritten = others.rewritten.0.intersection(&others.left_out.0).cloned();
    add("Changed during the run and left uncommitted", rewritten.collect());
    add(
        "Committed during the implementer's turn and taken out again, so a push would publish them",
        others.exposed.names(),
    );

    let unpriced = state.events.iter().filter_map(|event| match &event.kind {
        EventKind::InterruptedTurn { label, .. } | EventKind::ForcedRelease { label, .. } => {
            Some(label.clone())
        }
        _ => None,
    });
    add("Interrupted, with spend that is not counted", unpriced.collect());
    let recovered = state.events.iter().filter_map(|event| match &event.kind {
        EventKind::RecoveredSpend { label, tokens, .. } => {
            Some(format!("{label} ({} tokens)", units::tokens(*tokens)))
        }
        _ => None,
    });
    add("Spend recovered after a kill", recovered.collect());
    caveats
}

pub(super) fn carried_from_review(state: &RunState) -> Vec<Finding> {
    let round = state.rounds.last().filter(|_| state.final_fix.is_some());
    round.map(|round| round.blockers()).unwrap_or_default()
}

/// The findings that stand in the run's way.
pub fn open_blockers(state: &RunState) -> Vec<Finding> {
    let round =
        state.current_round().or(state.plan.latest().and_then(|version| version.critique.as_ref()));
    round
        .filter(|round| round.outcome == Some(Outcome::Blocked))
        .map(|round| round.blockers())
        .unwrap_or_default()
}

pub fn resume_command(state: &RunState) -> String {
    let flags = state.stop.as_ref().and_then(|stop| stop.flags.as_deref()).unwrap_or_default();
    format!("vibe resume {} {flags}", state.id).trim_end().to_owned()
}
