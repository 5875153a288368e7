//! The pages that say what a run left undone or took for granted. Each is `None` when it would be empty.

use super::digest::carried_from_review;
use crate::model::{Asked, CheckStatus, Fate, Finding, Outcome, Phase, RunState};
use crate::text::markdown::{block, code, inline};
use crate::text::similarity::{THRESHOLD, score};

pub fn finding_section(level: &str, finding: &Finding) -> String {
    let mut facts = vec![finding.severity.to_string(), code(&finding.id)];
    facts.extend(finding.location().map(|place| code(&place)));
    facts.extend(
        finding
            .downgraded
            .iter()
            .map(|d| format!("downgraded from {}, because {}", d.from, d.reason)),
    );
    let (title, detail, fix) =
        (inline(&finding.title), block(&finding.detail), inline(&finding.suggested_fix));
    format!("\n{level} {title}\n\n{}\n\n{detail}\n\n*Suggested fix:* {fix}\n", facts.join(" · "))
}

pub fn follow_ups(state: &RunState) -> Option<String> {
    let exclusions = state.plan.latest().into_iter().flat_map(|version| &version.plan.out_of_scope);
    let exclusions =
        exclusions.map(|item| format!("\n### {}\n\n{}\n", inline(&item.item), block(&item.why)));
    // The plan's other minor findings go to the implementer.
    let of_plan = state
        .plan
        .critiques()
        .flat_map(|round| round.record().findings)
        .filter(|finding| finding.defer);
    let of_code = state.rounds.iter().flat_map(|round| round.record().findings);
    let mut latest: Vec<Finding> = Vec::new();
    for finding in of_plan.chain(of_code) {
        latest.retain(|earlier| !earlier.is_same_as(&finding));
        latest.push(finding);
    }
    let minor = |deferred: bool| {
        let findings =
            latest.iter().filter(|finding| !finding.is_blocker() && finding.defer == deferred);
        findings.map(|finding| finding_section("###", finding)).collect()
    };
    page(
        state,
        "Follow-ups",
        [
            section("Declared out of scope by the plan", exclusions.collect()),
            section("Deferred by review", minor(true)),
            section("Raised by review, and not blocking", minor(false)),
        ],
    )
}

pub fn outstanding(state: &RunState) -> Option<String> {
    let round = state.rounds.last().filter(|round| round.outcome == Some(Outcome::Tolerated))?;
    let findings: String =
        carried_from_review(state).iter().map(|finding| finding_section("##", finding)).collect();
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
    page(state, "Carried findings", [(!findings.is_empty()).then(|| preface + &findings)])
}

pub fn assumed(state: &RunState) -> Option<String> {
    let reason = |asked: &Asked| match &asked.fate {
        Fate::Open => Some("It is advisory, and was not put to anyone.".to_owned()),
        Fate::Declined { reason } => Some(reason.clone()),
        Fate::LeftBlank => Some("You left it blank.".to_owned()),
        _ => None,
    };
    let guesses = state.plan.questions.iter().filter(|asked| later_answer(state, asked).is_none());
    let entries = guesses.filter_map(|asked| Some((&asked.question, reason(asked)?))).zip(1..).map(|((question, why), n)| {
        let (text, guess, why) = (inline(&question.question), inline(&question.recommended), inline(&why));
        format!("\n### {n}. {text}\n\n- Kind: {}\n- Proceeded with: {guess}\n- Why it was not answered: {why}\n", question.kind)
    });
    let entries = Some(entries.collect::<String>())
        .filter(|text| !text.is_empty() && state.phase() == Phase::Complete);
    page(state, "Questions answered by assumption", [entries])
}

pub fn rephrased(state: &RunState) -> Option<String> {
    let entry = |asked: &Asked, matched: &str, score: f64| {
        format!(
            "\n### {}\n\n- Matched: {}\n- Score: {score:.2}\n",
            inline(&asked.question.question),
            inline(matched)
        )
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
    page(
        state,
        "Questions treated as ones already asked",
        [
            section("Re-asks suppressed", suppressed.collect()),
            section("Deferred questions your answer disposed of", disposed_of.collect()),
        ],
    )
}

/// The answered question of a later round that settles an unanswered one, and how alike they are.
fn later_answer<'a>(state: &'a RunState, asked: &Asked) -> Option<(&'a Asked, f64)> {
    let is_guess = matches!(asked.fate, Fate::Open | Fate::Declined { .. } | Fate::LeftBlank);
    (state.plan.questions.iter())
        .filter(|later| is_guess && later.plan_round > asked.plan_round && later.answer().is_some())
        .map(|later| (later, score(&later.question.question, &asked.question.question)))
        .find(|(_, score)| *score >= THRESHOLD)
}

fn section(title: &str, body: String) -> Option<String> {
    (!body.is_empty()).then(|| format!("\n## {title}\n{body}"))
}

fn page(
    state: &RunState,
    title: &str,
    parts: impl IntoIterator<Item = Option<String>>,
) -> Option<String> {
    let body: String = parts.into_iter().flatten().collect();
    (!body.is_empty()).then(|| format!("# {title}\n\n**Run:** `{}`\n{body}", state.id))
}
