//! What the closing summary, `vibe show` and the artifacts all have to say about a run.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::Config;
use crate::model::{
    Decision, EventKind, Exception, Finding, Footprint, Judge, Need, Outcome, Provider, Review,
    ReviewStatus, Role, Round, RunState, Source, Timestamp, TurnRecord,
};
use crate::store::gate_report;
use crate::text::{self, units};
use crate::workflow;

/// The status of one judge, as `reviews/index.json` has it.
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
    /// The provider, model and effort that gave the verdict.
    pub judged_by: Option<String>,
    /// Why the judge is required, if it is set to `auto`.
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
        let decision = round.and_then(|round| workflow::decision(round, review?));
        let subject = state.subject(judge);
        let is_outdated = round.is_some_and(|round| Some(&round.subject) != subject.as_ref());
        let note = match review.map(|review| &review.source) {
            _ if decision.is_none() => None,
            _ if is_outdated && judge.reads_plan() => Some("the plan was edited afterwards".into()),
            _ if is_outdated => Some("a final fix followed, which was not reviewed".into()),
            Some(Source::Reused { run }) => Some(format!("verdict reused from run {run}")),
            Some(Source::Imported { by, .. }) => Some(format!("imported by {by}")),
            _ => None,
        };
        let need = review.map(|review| review.need.clone());
        let need = need.unwrap_or_else(|| workflow::need(state, config, judge, true));
        JudgeEntry {
            judge,
            status,
            decision,
            request_id: review.map(|review| review.request_id.clone()),
            input_hash: review.map(|review| review.input_hash.clone()),
            requested_at: review.map(|review| review.requested_at),
            completed_at: review.and_then(|review| review.completed_at),
            report: decision.map(|_| gate_report::name(judge)),
            judged_by: review
                .filter(|review| !matches!(review.source, Source::Imported { .. }))
                .map(Review::judged_by)
                .filter(|agent| decision.is_some() && !agent.is_empty()),
            reasons: review.map(|review| review.reasons.clone()).unwrap_or_default(),
            error: review.and_then(|review| review.failure.clone()),
            exception: if let Need::Waived(exception) = need { Some(exception) } else { None },
            note,
        }
    };
    Judge::ALL.map(entry).into()
}

impl JudgeEntry {
    pub fn requests_changes(&self) -> bool {
        self.status == ReviewStatus::Completed && self.decision == Some(Decision::RequestChanges)
    }

    /// The judge's status in a few words.
    pub fn describe(&self) -> String {
        let error = self.error.as_deref().unwrap_or("?");
        let standing = match (self.status, self.decision, &self.exception) {
            (_, _, Some(Exception { kind, by, reason, .. })) => format!("{kind} by {by}: {reason}"),
            (ReviewStatus::Completed, Some(Decision::Approve), _) => "approved".into(),
            (ReviewStatus::Completed, ..) => "changes requested".into(),
            (ReviewStatus::Disabled, ..) => "off".into(),
            (ReviewStatus::NotRequired, ..) => "not required".into(),
            (ReviewStatus::Failed, ..) => format!("failed: {}", text::headline(error, 120)),
            (status, ..) => status.to_string(),
        };
        self.note.iter().fold(standing, |standing, note| format!("{standing} ({note})"))
    }
}

/// Every way in which the result is less checked than a clean run's.
pub fn caveats(state: &RunState, config: &Config) -> Vec<String> {
    let mut caveats = Vec::new();
    let mut add = |what: &str, items: Vec<String>| {
        if !items.is_empty() {
            caveats.push(format!("{what}: {}", text::some_of(&items)));
        }
    };
    let ids = |findings: Vec<Finding>| findings.into_iter().map(|finding| finding.id).collect();
    let has_joined_review = state.rounds.iter().any(|round| !round.own_findings.is_empty());
    let critique = state.plan.critiques().next_back().filter(|_| !has_joined_review);
    add("P1 carried from the plan", ids(blockers_if(critique, Outcome::Tolerated)));
    add("P1 that still stands (OUTSTANDING.md)", ids(outstanding(state)));
    if let Some(Footprint { sources, .. }) = &state.verification.footprint {
        let unreached = workflow::proof::unreached(state, config);
        let files = unreached.iter().filter_map(|group| sources.get(*group)).flatten();
        add("No check runs", files.filter(|_| unreached.len() < sources.len()).cloned().collect());
    }
    // A later approval rests on the first, since the judge is then shown only what has changed.
    let unread = state.rounds.iter().flat_map(|round| &round.reviews);
    let unread = unread.filter(|review| review.parts.iter().any(|part| part.is_unread));
    let unread = BTreeSet::from_iter(unread.map(|review| review.judge.to_string()));
    add("Approved without a look at the code", unread.into_iter().collect());

    add("After a failover, judged by the author's own vendor", judged_by_author_s_vendor(state));

    let rounds = state.plan.critiques().chain(&state.rounds);
    let mut downgraded = Vec::from_iter(rounds.flat_map(|round| round.record().findings));
    downgraded.retain(|finding| finding.downgraded.is_some());
    let count = units::count(downgraded.len(), "finding");
    add(&format!("{count} downgraded to P2"), ids(downgraded));
    let truncated = state.rounds.last().map(|round| round.truncated.clone());
    add("Too large to be reviewed whole", truncated.unwrap_or_default());

    let (mut flaky, mut unpriced, mut recovered) = (Vec::new(), Vec::new(), Vec::new());
    for event in &state.events {
        match &event.kind {
            EventKind::VerifyFlaky { gate, .. } => flaky.push(gate.clone()),
            EventKind::InterruptedTurn { label, .. } => unpriced.push(label.clone()),
            EventKind::ForcedRelease { label, .. } => unpriced.push(label.clone()),
            EventKind::RecoveredSpend { label, tokens, .. } => {
                recovered.push(format!("{label} ({} tokens)", units::tokens(*tokens)))
            }
            _ => {}
        }
    }
    flaky.dedup();
    add("Flaky during the run", flaky);
    let others = state.work.as_ref().map(|work| work.others.clone()).unwrap_or_default();
    let rewritten = others.rewritten.0.intersection(&others.left_out.0).cloned();
    add("Changed during the run and left uncommitted", rewritten.collect());
    add(
        "Committed during the implementer's turn and taken out again, so a push would publish them",
        others.exposed.names(),
    );
    add("Interrupted, with spend that is not counted", unpriced);
    add("Spend recovered after a kill", recovered);
    caveats
}

/// The judges that have shared a vendor with the author of what they judged, since one of them moved.
fn judged_by_author_s_vendor(state: &RunState) -> Vec<String> {
    let events = || state.events.iter().map(|event| &event.kind);
    let vendors = |role: Role| -> BTreeSet<Provider> {
        let has_worked =
            |turn: &&TurnRecord| turn.role == role.to_string() && turn.tokens > Some(0);
        let answered =
            |kind: &&EventKind| role.is_author() || !matches!(kind, EventKind::TurnFailed { .. });
        let turns = events().filter(answered).filter_map(EventKind::turn).filter(has_worked);
        turns.map(|turn| turn.provider).collect()
    };
    let has_moved = |wanted| {
        events().any(|it| matches!(it, EventKind::Failover { role, .. } if *role == wanted))
    };
    let describe = |judge: Judge| {
        let role = judge.row().role;
        let author = if judge.reads_plan() { Role::Planner } else { Role::Implementer };
        let shared = vendors(role).intersection(&vendors(author)).next().copied()?;
        (has_moved(role) || has_moved(author)).then(|| format!("{judge} ({shared})"))
    };
    Judge::ALL.into_iter().filter_map(describe).collect()
}

/// The P1s that have had their final fix, and that no judge has withdrawn.
pub(super) fn outstanding(state: &RunState) -> Vec<Finding> {
    let round = state.rounds.last().filter(|round| round.is_final());
    let is_settled = state.is_finished() || state.current_round().is_some();
    blockers_if(round.filter(|_| is_settled), Outcome::Tolerated)
}

/// The findings that block the run now.
pub fn open_blockers(state: &RunState) -> Vec<Finding> {
    let critique = state.plan.latest().and_then(|version| version.critique.as_ref());
    blockers_if(state.current_round().or(critique), Outcome::Blocked)
}

fn blockers_if(round: Option<&Round>, outcome: Outcome) -> Vec<Finding> {
    round.filter(|round| round.outcome == Some(outcome)).map(Round::blockers).unwrap_or_default()
}
