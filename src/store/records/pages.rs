//! The pages that say what a run left undone or assumed. Each is `None` when it would be empty.

use super::digest;
use super::fates::{self, FindingFate, FindingRecord};
use crate::model::{Asked, Downgrade, Fate, Finding, RunState};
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
    let fix = if fix.is_empty() { fix } else { format!("\n*Suggested fix:* {fix}\n") };
    format!("\n{level} {title}\n\n{facts}\n\n{detail}\n{fix}")
}

pub fn follow_ups(state: &RunState) -> Option<String> {
    let exclusions = state.plan.latest().into_iter().flat_map(|version| &version.plan.out_of_scope);
    let exclusions =
        exclusions.map(|item| format!("\n### {}\n\n{}\n", inline(&item.item), block(&item.why)));
    let records = fates::findings(state);
    let list = |is_wanted: fn(&FindingRecord) -> bool| {
        let entry = |FindingRecord { finding, fate, .. }: &FindingRecord| {
            let reason = fate
                .reason()
                .map(|reason| format!("\n*The implementer says:* {}\n", inline(&reason)));
            finding_section("###", finding) + &reason.unwrap_or_default()
        };
        records.iter().filter(|record| is_wanted(record)).map(entry).collect()
    };
    let deferred = list(|record| matches!(record.fate, FindingFate::Deferred(_)));
    // The plan's minor findings are not listed, since the implementer is given those.
    let minor = list(|FindingRecord { fate, finding, is_of_plan, .. }| {
        let is_left =
            matches!(fate, FindingFate::FollowUp | FindingFate::Downgraded | FindingFate::Waived);
        is_left && !is_of_plan && !finding.is_blocker()
    });
    let body = section("Declared out of scope by the plan", exclusions.collect())
        + &section("Deferred by review", deferred)
        + &section("Raised by review, and not blocking", minor);
    page(state, "Follow-ups", body)
}

pub fn outstanding(state: &RunState) -> Option<String> {
    let round = state.rounds.last()?;
    let standing = Some(digest::outstanding(state)).filter(|findings| !findings.is_empty())?;
    let findings: String = standing.iter().map(|finding| finding_section("##", finding)).collect();
    let history = match () {
        _ if round.judges_final_fix => "still stand after the final fix",
        _ if state.current_round().is_some() => "were given a final fix, which changed nothing",
        // Only a run that an earlier release finished can end like this.
        _ => "were given a final fix, which no judge has seen",
    };
    let preface = format!(
        "\n<!-- vibe:outstanding -->\n\nThese P1 findings of review {} {history}.\n",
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
