//! From what judges say to whether a round passes. Only severities count, never prose.

use crate::config::{Config, JudgeMode};
use crate::model::{
    Decision, Downgrade, EventKind, Evidence, EvidenceKind, ExceptionKind, Finding, Goal, Judge,
    Judgement, Need, Outcome, Review, ReviewStatus, Round, RunState, Severity, Source, Turn,
};
use crate::text::{self, similarity};

pub fn awaited_turns(round: &Round) -> impl Iterator<Item = Turn> {
    round.reviews.iter().filter(|review| review.is_awaited()).flat_map(|review| {
        let awaited = review.parts.iter().zip(1..).filter(|(part, _)| part.judgement.is_none());
        awaited.map(|(_, number)| Turn::Judge {
            judge: review.judge,
            round: round.number,
            part: (review.parts.len() > 1).then_some(number),
        })
    })
}

/// How many P1s a round may have and pass. A stand-alone review has no final fix to leave one to.
pub fn tolerance(state: &RunState, config: &Config) -> u64 {
    if state.goal == Goal::Review { 0 } else { *config.rounds.p1_tolerance }
}

/// The outcome on the findings so far. More findings can only make it worse.
pub fn outcome(state: &RunState, config: &Config, round: &Round) -> Outcome {
    let blockers = round.blockers();
    if round.required().any(Review::is_rejected_by_import)
        || blockers.iter().any(|finding| finding.severity == Severity::P0)
        || (blockers.len() as u64 > tolerance(state, config) && !round.judges_final_fix)
    {
        Outcome::Blocked
    } else if blockers.is_empty() {
        Outcome::Approved
    } else {
        Outcome::Tolerated
    }
}

/// Whether `outcome` leaves the writer nothing more to do about `round`.
pub fn lets_through(round: &Round, outcome: Outcome) -> bool {
    outcome == Outcome::Approved || (outcome == Outcome::Tolerated && round.is_final())
}

/// One judge's share in its round's outcome; `None` until it has judged.
pub fn decision(round: &Round, review: &Review) -> Option<Decision> {
    let findings = review.judgement().findings;
    let worst = findings.iter().chain(&round.own_findings).map(|finding| finding.severity).min();
    let is_tolerated = review.need == Need::Required && round.outcome == Some(Outcome::Tolerated);
    let objects = review.is_rejected_by_import()
        || worst == Some(Severity::P0)
        || (worst == Some(Severity::P1) && !is_tolerated);
    review.is_judged().then_some(if objects { Decision::RequestChanges } else { Decision::Approve })
}

/// The round whose verdict from `judge` holds now.
pub fn speaking_round(state: &RunState, judge: Judge) -> Option<&Round> {
    // An approval outlives the user's own edits to the plan. The last review of a finished run is
    // of its last tree, unless an earlier release ended that run with a fix that nobody judged.
    let outlives_subject =
        if judge.reads_plan() { state.plan.is_approved() } else { state.is_finished() };
    let is_current =
        |round: &Round| !round.lapsed && Some(&round.subject) == state.subject(judge).as_ref();
    state.latest_round(judge).filter(|round| outlives_subject || is_current(round))
}

pub fn review_status(state: &RunState, config: &Config, judge: Judge) -> ReviewStatus {
    let review = speaking_round(state, judge).and_then(|round| round.review(judge));
    let is_its_turn = |turn| matches!(turn, Turn::Judge { judge: other, .. } if other == judge);
    let is_running = state.agents.in_flight.iter().any(|flight| is_its_turn(flight.turn));
    match (review.map_or_else(|| need(state, config, judge, true), |r| r.need.clone()), review) {
        _ if !judge.applies_to(state.goal) => ReviewStatus::NotRequired,
        (Need::Disabled, _) => ReviewStatus::Disabled,
        (Need::NotRequired, _) => ReviewStatus::NotRequired,
        (Need::Waived(exception), _) => match exception.kind {
            ExceptionKind::Skipped => ReviewStatus::Skipped,
            ExceptionKind::Overridden => ReviewStatus::Overridden,
        },
        (_, Some(review)) if review.is_judged() => ReviewStatus::Completed,
        _ if is_running => ReviewStatus::Running,
        (_, Some(review)) if review.failure.is_some() => ReviewStatus::Failed,
        _ => ReviewStatus::Pending,
    }
}

pub fn need(state: &RunState, config: &Config, judge: Judge, has_reasons: bool) -> Need {
    let subject = state.subject(judge);
    let exception =
        state.exceptions.iter().rfind(|e| e.judge == judge && Some(&e.subject) == subject.as_ref());
    match (exception, config.judge_mode(judge)) {
        (Some(exception), _) => Need::Waived(exception.clone()),
        (None, JudgeMode::Off) => Need::Disabled,
        (None, JudgeMode::Auto) if !has_reasons => Need::NotRequired,
        (None, _) => Need::Required,
    }
}

/// What is worth telling about a round that has just been opened.
pub fn opening_events(config: &Config, round: &Round) -> Vec<EventKind> {
    let mut events = Vec::new();
    for review in round.required() {
        let judge = review.judge;
        if config.judge_mode(judge) == JudgeMode::Auto {
            events.push(EventKind::GateRequired { gate: judge, reasons: review.reasons.clone() });
        }
        if let Source::Reused { run } = &review.source {
            events.push(EventKind::VerdictReused { gate: judge, run: run.clone() });
            let turn = Turn::Judge { judge, round: round.number, part: None };
            events.extend(finding_events(turn, &review.judgement()));
        } else if review.parts.len() > 1 {
            events.push(EventKind::ReviewChunked {
                chunks: review.parts.len(),
                files: review.files().len(),
            });
        }
    }
    events.extend(
        round.truncated.iter().map(|file| EventKind::ReviewFileTruncated { file: file.clone() }),
    );
    events
}

/// The round in which `judge` last spoke, before the latest of `rounds`, and its review there.
pub fn last_judged<'a>(
    rounds: impl DoubleEndedIterator<Item = &'a Round>,
    judge: Judge,
) -> Option<(&'a Round, &'a Review)> {
    let reviews = rounds.rev().filter_map(|round| Some((round, round.review(judge)?)));
    reviews.skip(1).find(|(_, review)| review.is_judged())
}

/// Findings are merged by id, so two that share one within a single answer would lose one.
pub fn make_ids_unique(findings: &mut [Finding]) {
    for index in 0..findings.len() {
        let (earlier, rest) = findings.split_at_mut(index);
        let finding = &mut rest[0];
        let stem = match text::headline(&finding.id, 80) {
            id if id.is_empty() => text::slug(&finding.title, 48, "unnamed-finding"),
            id => id,
        };
        finding.id = stem.clone();
        for suffix in 2.. {
            if !earlier.iter().any(|other| other.id == finding.id) {
                break;
            }
            finding.id = format!("{stem}-{suffix}");
        }
    }
}

pub fn finding_events(turn: Turn, judgement: &Judgement) -> Vec<EventKind> {
    let mut events = Vec::new();
    for finding in &judgement.findings {
        let Finding { id, severity, title, .. } = finding.clone();
        if let Some(Downgrade { from, reason }) = finding.downgraded.clone() {
            let kinds = finding.evidence.iter().map(|evidence| evidence.kind.to_string()).collect();
            events.push(EventKind::FindingDowngraded { id: id.clone(), from, reason, kinds });
        }
        let (label, location) = (turn.to_string(), finding.location());
        events.push(EventKind::Finding { label, id, severity, title, location });
    }
    events
}

/// A P0 for a plan that only points at a plan, such as "See above".
pub fn placeholder_finding(plan: &str) -> Option<Finding> {
    const POINTER_WORDS: &str = "a above as attached be before below described determined details \
        earlier file follows for full here in is message n none placeholder plan previous same see \
        summary tbd the to todo unchanged";
    let is_pointer = |word: &String| POINTER_WORDS.split(' ').any(|pointer| pointer == word);
    let says_nothing = similarity::words(plan).iter().all(is_pointer);
    says_nothing.then(|| Finding {
        id: "plan-body-is-a-placeholder".into(),
        severity: Severity::P0,
        title: "The plan is a placeholder".into(),
        detail:
            "plan_md points elsewhere instead of holding the plan, and nobody sees anything else."
                .into(),
        suggested_fix: "Write the whole plan in plan_md.".into(),
        defer: false,
        evidence: vec![Evidence::at(EvidenceKind::Artifact, "PLAN.md")],
        downgraded: None,
    })
}
