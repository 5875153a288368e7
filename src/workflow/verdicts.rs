//! Takes in a judge's answer. One that cannot be taken at its word goes back to the judge first.

use super::judging;
use crate::model::{
    Activity, Criterion, CriterionStatus, Doubt, DoubtedAnswer, Downgrade, EventKind, Evidence,
    EvidenceKind, Failure, FailureKind, Finding, Judge, Judgement, Part, RunState, Severity,
    Subject, Timestamp, Turn, Verdict,
};
use crate::text;

/// The failure that an answer amounts to, if it cannot count as a verdict at all.
pub fn refusal(
    state: &RunState,
    turn: Turn,
    judgement: &Judgement,
    activity: &Activity,
) -> Option<Failure> {
    let Turn::Judge { judge, .. } = turn else { return None };
    // A judge of the code has to read beyond its prompt. The critic has the whole plan in it.
    if !judge.reads_plan() && activity.was_denied_everything() {
        let complaint =
            "every tool call was denied; Read, Grep and Glob are there to read the code";
        return Some(FailureKind::ToolsDenied.because(complaint));
    }
    let is_empty =
        is_empty_rejection(judgement) && unmet_criteria(state, judge, judgement).is_empty();
    (is_empty && was_asked(state.part_of(turn)?, Doubt::EmptyRejection)).then(|| {
        let summary = text::headline(&judgement.summary, 300);
        FailureKind::EmptyRejection
            .because(format!("it says REVISE with no finding (\"{summary}\")"))
    })
}

/// `by` is the provider, model and effort that gave the answer.
pub fn accept(
    state: &mut RunState,
    now: Timestamp,
    turn: Turn,
    (mut judgement, by): (Judgement, String),
    activity: &Activity,
) {
    let (Turn::Judge { judge, part: number, .. }, Some(mut part)) =
        (turn, state.part_of(turn).cloned())
    else {
        return;
    };
    let used_no_tool = activity.used_no_tool() && part.doubted.iter().all(|it| it.used_no_tool);
    let did_not_look = used_no_tool && !judge.reads_plan();
    let last =
        judging::last_judged(state.rounds.iter(), judge).map(|(_, review)| review.judgement());
    downgrade_unfounded(&mut judgement, last.as_ref(), did_not_look);
    let earlier = part.doubted.iter().flat_map(|answer| &answer.judgement.findings);
    // The judge was not asked about its sound blockers, so leaving one out does not withdraw it.
    let sound = earlier.filter(|finding| finding.is_blocker()).cloned();
    for finding in sound.chain(unmet_criteria(state, judge, &judgement)) {
        match judgement.findings.iter_mut().find(|kept| kept.id == finding.id) {
            Some(kept) if kept.severity <= finding.severity => {}
            Some(milder) => *milder = finding,
            None => judgement.findings.push(finding),
        }
    }

    let has = |test: fn(&Finding) -> bool| judgement.findings.iter().any(test);
    let is_downgraded = has(|finding| finding.downgraded.is_some());
    let is_unread = did_not_look && last.is_none() && !has(Finding::is_blocker);
    let doubt = match () {
        _ if is_empty_rejection(&judgement) => Some(Doubt::EmptyRejection),
        _ if is_downgraded => Some(Doubt::Unfounded),
        _ => is_unread.then_some(Doubt::Unread),
    };
    if let Some(doubt) = doubt.filter(|doubt| !was_asked(&part, *doubt)) {
        state.record(now, EventKind::note(format!("{turn} is asked again, {}.", because(doubt))));
        part.doubted.push(DoubtedAnswer { doubt, judgement, used_no_tool });
    } else {
        state.record_all(now, judging::finding_events(turn, &judgement));
        part = Part { judgement: Some(judgement), judged_by: Some(by), is_unread, ..part };
        part.doubted.clear();
    }

    let Some(review) = state.latest_round_mut(judge).and_then(|it| it.review_mut(judge)) else {
        return;
    };
    review.parts[number.map_or(0, |number| number as usize - 1)] = part;
    if review.is_judged() {
        (review.failure, review.completed_at) = (None, Some(now));
    }
}

fn because(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Unfounded => "since a blocking finding rests on nothing that could be checked",
        Doubt::EmptyRejection => "since it asks for changes and names none",
        Doubt::Unread => "since it approved without looking at the code",
    }
}

fn was_asked(part: &Part, doubt: Doubt) -> bool {
    part.doubted.iter().any(|answer| answer.doubt == doubt)
}

fn is_empty_rejection(judgement: &Judgement) -> bool {
    judgement.verdict == Verdict::Revise && judgement.findings.is_empty()
}

/// Makes the ids unique, and downgrades each blocker that rests on nothing that could be checked.
fn downgrade_unfounded(judgement: &mut Judgement, last: Option<&Judgement>, did_not_look: bool) {
    // A blocker that the judge raised last time needs no tool: the diff shows whether it was fixed.
    let was_checked = |id: &str| {
        last.iter().flat_map(|last| &last.findings).any(|old| old.id == id && old.is_blocker())
    };
    judging::make_ids_unique(&mut judgement.findings);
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

/// A P0 for each criterion that the reviewer rules is not met. An unknown id is ignored.
fn unmet_criteria(state: &RunState, judge: Judge, judgement: &Judgement) -> Vec<Finding> {
    let as_finding = |Criterion { id, criterion, .. }: &Criterion| {
        let ruling = judgement.ruling_on(id).filter(|it| it.status == CriterionStatus::NotMet)?;
        Some(Finding {
            id: format!("{}-is-not-met", text::headline(id, 60)),
            severity: Severity::P0,
            title: format!("An acceptance criterion is not met: {}", text::one_line(criterion)),
            detail: ruling.reason.clone(),
            suggested_fix: String::new(),
            defer: false,
            evidence: vec![Evidence::at(EvidenceKind::Artifact, "PLAN.md")],
            downgraded: None,
        })
    };
    let criteria = state.plan.criteria().iter().filter(|_| judge.row().subject == Subject::Diff);
    criteria.filter_map(as_finding).collect()
}
