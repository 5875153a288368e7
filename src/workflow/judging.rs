//! From what judges say to whether a round passes. Only severities count, never prose.

use crate::config::{Config, JudgeMode};
use crate::model::{
    Activity, Decision, Downgrade, EventKind, Evidence, EvidenceKind, ExceptionKind, Finding, Goal,
    Judge, Judgement, Need, Outcome, Review, ReviewStatus, Round, RunState, Severity, Source, Turn,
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
        || blockers.len() as u64 > tolerance(state, config)
    {
        Outcome::Blocked
    } else if blockers.is_empty() {
        Outcome::Approved
    } else {
        Outcome::Tolerated
    }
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
    // An approval outlives its subject in two recorded cases: the final fix, and the user's own
    // edits to an approved plan.
    let outlives_subject =
        if judge.reads_plan() { state.plan.is_approved() } else { state.final_fix.is_some() };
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

/// A judge of the code has to read beyond its prompt, so its verdict is void if it was not let.
/// The critic has the whole plan in its prompt.
pub fn could_not_look(turn: Turn, activity: &Activity) -> bool {
    matches!(turn, Turn::Judge { judge, .. } if !judge.reads_plan())
        && activity.was_denied_everything()
}

/// The review in which `judge` last spoke, before the latest of `rounds`.
pub fn last_judged<'a>(
    rounds: impl DoubleEndedIterator<Item = &'a Round>,
    judge: Judge,
) -> Option<&'a Review> {
    rounds.rev().filter_map(|round| round.review(judge)).skip(1).find(|review| review.is_judged())
}

/// Makes the ids unique, and downgrades each blocker that rests on nothing that could be checked.
pub fn vet(state: &RunState, judgement: &mut Judgement, judge: Judge, activity: &Activity) {
    let did_not_look = !judge.reads_plan() && activity.used_no_tool();
    // A blocker that the judge raised last time needs no tool: the diff shows whether it was fixed.
    let last = last_judged(state.rounds.iter(), judge).map(Review::judgement).unwrap_or_default();
    let was_checked = |id: &str| last.findings.iter().any(|old| old.id == id && old.is_blocker());
    make_ids_unique(&mut judgement.findings);
    for finding in judgement.findings.iter_mut().filter(|finding| finding.is_blocker()) {
        finding.defer = false;
        let reason = if !finding.evidence.iter().any(|evidence| evidence.resolves) {
            "none of its evidence could be found"
        } else if did_not_look && !was_checked(&finding.id) {
            "the judge used no tool to check it"
        } else {
            continue;
        };
        finding.downgraded = Some(Downgrade { from: finding.severity, reason: reason.to_owned() });
        finding.severity = Severity::P2;
    }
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
