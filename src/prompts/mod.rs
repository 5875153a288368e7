//! What agents are asked, and the form in which they must answer.

mod change;
mod schema;

#[cfg(test)]
mod tests;

pub use change::{ChangeView, Packing};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
pub use schema::{answer_schema, expect_answer, parse_answer};
use serde_json::{Value, json};

use crate::config::{Check, Config};
use crate::model::{
    Attempts, CheckFailure, Fate, Finding, Goal, Judge, Outcome, Outsider, Part, Round, RunState,
    Source, Turn, Write,
};
use crate::{text, workflow};

const REPORT_LIMIT: usize = 30_000;
const LISTED_FILES: usize = 100;

macro_rules! templates {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("templates/", $name)))),+] };
}

const TEMPLATES: [(&str, &str); 13] = templates![
    "answers.md",
    "audit.md",
    "change.md",
    "critique.md",
    "handoff.md",
    "judging.md",
    "parts.md",
    "plan.md",
    "plan_of_record.md",
    "review.md",
    "task.md",
    "turn.md",
    "write.md"
];

/// What a prompt needs that is not in the state.
#[derive(Default)]
pub struct Material {
    /// As the agent can reach them from where it works.
    pub runs_dir: String,
    pub past_runs: Vec<String>,
    /// `REVIEW.md`.
    pub house_rules: Option<String>,
    pub change: Option<ChangeView>,
}

pub fn render(
    state: &RunState,
    config: &Config,
    turn: Turn,
    material: &Material,
) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_loader(|name| {
        Ok(TEMPLATES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, source)| (*source).to_owned()))
    });
    let mut values = common(state, config, turn, material);
    if let (Some(values), Value::Object(own)) =
        (values.as_object_mut(), particular(state, config, turn))
    {
        values.extend(own);
    }
    let body = environment.get_template("turn.md")?.render(Serde(&values))?;
    // Only the first line may say whose turn it is.
    let body = body.replace("\n[vibe] ", "\n [vibe] ");
    Ok(format!("[vibe] role={} turn={turn}\n\n{}\n", turn.role_name(), body.trim_end()))
}

fn common(state: &RunState, config: &Config, turn: Turn, material: &Material) -> Value {
    let conversation = workflow::conversation(state, config, turn);
    // A second author in the same conversation has already seen the notes, and the long context.
    let is_first = conversation.briefed.is_empty();
    let handoff =
        conversation.handoff.and_then(|number| state.handoffs.get(number.checked_sub(1)?));
    let checks = config
        .checks(state.detected_command.as_deref())
        .into_iter()
        .filter(|_| config.verify.enabled);
    let answers = workflow::answers_shown(state, turn.role()).filter_map(|asked| {
        let by = if matches!(asked.fate, Fate::AnsweredByUser { .. }) {
            "The user"
        } else {
            "From the code"
        };
        Some(json!({ "question": asked.question.question, "answer": asked.answer()?, "by": by }))
    });
    let report = state.reports.last().map(|report| text::clip(report.text.trim(), REPORT_LIMIT));
    json!({
        "briefed": conversation.briefed.contains(&turn.role()),
        "task": state.goal.has_plan().then_some(&state.task),
        "context": state.extra_context.as_deref().filter(|_| is_first).map(str::trim),
        "handoff": handoff.filter(|_| is_first),
        "plan": state.draft().map(|draft| draft.document().trim_end().to_owned()),
        "answers": answers.collect::<Vec<_>>(),
        "gates": checks.filter_map(|check| Some(format!("`{}`", check.command?))).collect::<Vec<_>>(),
        "report": report,
        "tolerance": if state.goal == Goal::Review { 0 } else { *config.rounds.p1_tolerance },
        "note": state.note.as_ref().filter(|_| !matches!(turn, Turn::Handoff { .. })),
        "complaint": state.invocation.retries.get(&turn.to_string()).and_then(|retry| retry.complaint.as_ref()),
        "runs_dir": material.runs_dir,
        "run_dir": format!("{}/{}", material.runs_dir, state.id),
        "past_runs": material.past_runs,
        "house_rules": material.house_rules,
        "change": material.change,
    })
}

fn particular(state: &RunState, config: &Config, turn: Turn) -> Value {
    let critique = state.draft().and_then(|draft| draft.critique.as_ref());
    let of_this_draft =
        || state.questions.iter().filter(|asked| asked.plan_round == state.plan_round);
    match turn {
        Turn::Plan { .. } => json!({
            "body": "plan.md",
            "findings": to_act_on(critique),
            "imported_summary": imported_summary(critique),
            "unanswered": of_this_draft()
                .filter(|asked| matches!(asked.fate, Fate::LeftBlank | Fate::Declined { .. }))
                .map(|asked| &asked.question.question)
                .collect::<Vec<_>>(),
        }),
        Turn::Answers { .. } => {
            let asked = workflow::questions_for_answerer(state, config);
            let questions: Vec<_> =
                asked.iter().map(|&index| &state.questions[index].question).collect();
            json!({ "body": "answers.md", "questions": questions })
        }
        Turn::Judge { judge: judge @ Judge::ArchitecturePlan, round, part } => json!({
            "body": "critique.md",
            "findings": to_recheck(state.critiques(), judge, round, part),
            "questions": of_this_draft().map(|asked| &asked.question).collect::<Vec<_>>(),
            "unresearched": state.draft().is_some_and(|draft| draft.unresearched),
        }),
        Turn::Judge { judge, round, part } => json!({
            "body": if judge == Judge::FinalDiff { "review.md" } else { "audit.md" },
            "findings": to_recheck(state.rounds.iter(), judge, round, part),
            "verification": verification(state, config),
            "reasons": state.rounds.last().and_then(|round| Some(&round.review(judge)?.reasons)),
        }),
        Turn::Write(write) => writing(state, write, critique),
        Turn::Handoff { .. } => json!({ "body": "handoff.md" }),
    }
}

fn writing(state: &RunState, write: Write, critique: Option<&Round>) -> Value {
    let (kind, round) = match write {
        Write::Implement => ("implement", critique),
        Write::VerifyFix(_) => (
            "verify-fix",
            state.current_round().filter(|round| round.outcome == Some(Outcome::Approved)),
        ),
        Write::Fix(_) => ("fix", state.rounds.last()),
        Write::FinalFix(_) => ("final-fix", state.rounds.last()),
    };
    let work = state.work.as_ref();
    let describe = |failure: &CheckFailure, check: Option<&Attempts>| {
        json!({
            "gate": check.map(|check| &check.name),
            "command": check.map(|check| &check.command),
            "failures": check.map(|check| check.failures),
            "attempts": check.map(Attempts::attempts),
            "flaky": check.is_some_and(Attempts::is_flaky),
            "excerpt": failure.excerpt.trim_end(),
            "log": failure.log,
            "artifacts": failure.artifacts.as_ref().map(|kept| &kept.dir),
        })
    };
    let outsiders = |is_wanted: fn(&Outsider) -> bool| {
        let all = work.iter().flat_map(|work| &work.outsiders);
        text::first_of(
            LISTED_FILES,
            &Vec::from_iter(all.filter(|one| is_wanted(one.1)).map(|one| one.0)),
        )
    };
    let refusal = work.and_then(|work| Some(describe(work.refusal.as_ref()?, None)));
    let failed_check = workflow::failed_check(state)
        .and_then(|check| Some(describe(check.failure.as_ref()?, Some(check))));
    json!({
        "body": "write.md",
        "kind": kind,
        "findings": to_act_on(round),
        "imported_summary": imported_summary(round),
        "failure": refusal.or(failed_check),
        "interrupted": work.is_some_and(|work| work.unfinished.is_some()),
        "disputed": outsiders(|outsider| matches!(outsider, Outsider::Disputed(_))),
        "byproducts": outsiders(|outsider| *outsider == Outsider::Byproduct),
        "base": work.map(|work| &work.base),
        "tree": work.map(|work| &work.tree),
    })
}

/// A round's findings for the author, worst first and without those that were deferred.
fn to_act_on(round: Option<&Round>) -> Vec<Value> {
    let mut findings = round.map(Round::findings).unwrap_or_default();
    findings.sort_by_key(|finding| finding.severity);
    findings.iter().filter(|finding| !finding.defer).map(finding).collect()
}

/// The blockers that this gate last raised. Each part gets its own, and part 1 any that have no
/// part any more.
fn to_recheck<'a>(
    rounds: impl DoubleEndedIterator<Item = &'a Round> + Clone,
    judge: Judge,
    number: u32,
    part: Option<u32>,
) -> Vec<Value> {
    let Some(last) = workflow::last_judged(rounds.clone(), judge) else { return Vec::new() };
    let latest = rounds.rev().find_map(|round| Some((round.number, round.review(judge)?)));
    let parts_now =
        latest.filter(|(latest, _)| *latest == number).map_or(1, |(_, now)| now.parts.len());
    let index = part.map_or(0, |part| part as usize - 1);
    let raised_by = |id: &str| {
        let has_it = |part: &Part| {
            part.judgement.iter().flat_map(|j| &j.findings).any(|f| f.id == id && f.is_blocker())
        };
        last.parts.iter().position(has_it).filter(|old| *old < parts_now).unwrap_or(0)
    };
    let findings = last.judgement().findings;
    findings
        .iter()
        .filter(|old| old.is_blocker() && raised_by(&old.id) == index)
        .map(finding)
        .collect()
}

fn finding(finding: &Finding) -> Value {
    let Finding { id, severity, title, detail, suggested_fix, .. } = finding;
    json!({
        "id": id,
        "severity": severity,
        "title": title,
        "detail": detail,
        "suggested_fix": suggested_fix,
        "location": finding.location(),
    })
}

/// A person's rejection may say all that it has to say in its summary.
fn imported_summary(round: Option<&Round>) -> Option<&str> {
    round?.required().find_map(|review| match &review.source {
        Source::Imported { judgement, .. } if review.is_rejected_by_import() => {
            Some(judgement.summary.as_str())
        }
        _ => None,
    })
}

fn verification(state: &RunState, config: &Config) -> Vec<String> {
    let checks = config.checks(state.detected_command.as_deref());
    let describe = |check: Check| match check.command.filter(|_| config.verify.enabled) {
        Some(command) => format!("{}: `{command}` passed on this code.", check.name),
        None => format!("{}: not run.", check.name),
    };
    checks.into_iter().map(describe).collect()
}
