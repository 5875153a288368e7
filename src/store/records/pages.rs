//! The pages that say what a run left undone or assumed. Each is `None` when it would be empty.

use super::digest::carried_from_review;
use crate::model::{Asked, CheckStatus, Downgrade, Fate, Finding, Outcome, Phase, RunState};
use crate::text::markdown::{block, code, inline};
use crate::text::similarity::{THRESHOLD, score};

pub fn finding_section(level: &str, finding: &Finding) -> String {
    let mut facts = vec![finding.severity.to_string(), code(&finding.id)];
    facts.extend(finding.location().map(|place| code(&place)));
    if let Some(Downgrade { from, reason }) = &finding.downgraded {
        facts.push(format!("downgraded from {from}, because {reason}"));
    }
    let (title, detail) = (inline(&finding.title), block(&finding.detail));
    let (facts, fix) = (facts.join(" · "), inline(&finding.suggested_fix));
    format!("\n{level} {title}\n\n{facts}\n\n{detail}\n\n*Suggested fix:* {fix}\n")
}

pub fn follow_ups(state: &RunState) -> Option<String> {
    let exclusions = state.plan.latest().into_iter().flat_map(|version| &version.plan.out_of_scope);
    let exclusions =
        exclusions.map(|item| format!("\n### {}\n\n{}\n", inline(&item.item), block(&item.why)));
    // Only the plan's deferred findings are listed, since the implementer is given the others.
    let of_plan = state.plan.critiques().flat_map(|round| round.record().findings);
    let of_code = state.rounds.iter().flat_map(|round| round.record().findings);
    let mut latest: Vec<Finding> = Vec::new();
    for finding in of_plan.filter(|finding| finding.defer).chain(of_code) {
        latest.retain(|earlier| !earlier.is_same_as(&finding));
        latest.push(finding);
    }
    latest.retain(|finding| !finding.is_blocker());
    let minor = |deferred: bool| {
        let findings = latest.iter().filter(|finding| finding.defer == deferred);
        findings.map(|finding| finding_section("###", finding)).collect()
    };
    let body = section("Declared out of scope by the plan", exclusions.collect())
        + &section("Deferred by review", minor(true))
        + &section("Raised by review, and not blocking", minor(false));
    page(state, "Follow-ups", body)
}

pub fn outstanding(state: &RunState) -> Option<String> {
    let round = state.rounds.last().filter(|round| round.outcome == Some(Outcome::Tolerated))?;
    let carried = Some(carried_from_review(state)).filter(|findings| !findings.is_empty())?;
    let findings: String = carried.iter().map(|finding| finding_section("##", finding)).collect();
    let passed = |status| state.verification.outcomes.iter().any(|check| check.status == status);
    let standing = match state.phase() {
        _ if state.current_round().is_some() => "That fix changed nothing.",
        Phase::Complete if passed(CheckStatus::Passed) => "The gates passed afterwards.",
        Phase::Complete => "No gate ran afterwards.",
        _ => "The gates have yet to pass.",
    };
    let preface = format!(
        "\n<!-- vibe:outstanding -->\n\nThese P1 findings of review {} were within the tolerance. They \
         were given one final fix, which no judge has seen. {standing}\n",
        round.number
    );
    page(state, "Carried findings", preface + &findings)
}

pub fn assumed(state: &RunState) -> Option<String> {
    let guesses = state.plan.questions.iter().filter(|asked| later_answer(state, asked).is_none());
    let guesses = guesses.filter_map(|asked| Some((&asked.question, why_unanswered(asked)?)));
    let mut body = String::new();
    for ((question, why), n) in guesses.zip(1..) {
        body +=
            &format!("\n### {n}. {}\n\n- Kind: {}\n", inline(&question.question), question.kind);
        body += &format!("- Proceeded with: {}\n", inline(&question.recommended));
        body += &format!("- Why it was not answered: {}\n", inline(why));
    }
    page(state, "Questions answered by assumption", body).filter(|_| state.is_finished())
}

fn why_unanswered(asked: &Asked) -> Option<&str> {
    match &asked.fate {
        Fate::Open => Some("It is advisory, and was not put to anyone."),
        Fate::Declined { reason } => Some(reason),
        Fate::LeftBlank => Some("You left it blank."),
        _ => None,
    }
}

pub fn rephrased(state: &RunState) -> Option<String> {
    let entry = |asked: &Asked, matched: &str, score: f64| {
        let (question, matched) = (inline(&asked.question.question), inline(matched));
        format!("\n### {question}\n\n- Matched: {matched}\n- Score: {score:.2}\n")
    };
    let suppressed = state.plan.questions.iter().filter_map(|asked| match &asked.fate {
        Fate::Rephrased { matched, score } => Some(entry(asked, matched, *score)),
        _ => None,
    });
    let disposed_of = state.plan.questions.iter().filter_map(|asked| {
        let (later, score) = later_answer(state, asked)?;
        matches!(later.fate, Fate::AnsweredByUser { .. })
            .then(|| entry(asked, &later.question.question, score))
    });
    let body = section("Re-asks suppressed", suppressed.collect())
        + &section("Deferred questions your answer disposed of", disposed_of.collect());
    page(state, "Questions treated as ones already asked", body)
}

/// If `asked` went unanswered, finds a similar question that was answered in a later round, and
/// returns it with the similarity score.
fn later_answer<'a>(state: &'a RunState, asked: &Asked) -> Option<(&'a Asked, f64)> {
    let is_guess = why_unanswered(asked).is_some();
    (state.plan.questions.iter())
        .filter(|later| is_guess && later.plan_round > asked.plan_round && later.answer().is_some())
        .map(|later| (later, score(&later.question.question, &asked.question.question)))
        .find(|(_, score)| *score >= THRESHOLD)
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("\n## {title}\n{body}") }
}

fn page(state: &RunState, title: &str, body: String) -> Option<String> {
    (!body.is_empty()).then(|| format!("# {title}\n\n**Run:** `{}`\n{body}", state.id))
}
