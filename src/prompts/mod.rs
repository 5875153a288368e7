//! What agents are asked, and the form in which they must answer.

mod change;
mod schema;

#[cfg(test)]
mod tests;

pub use change::{ChangeView, Packing};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
pub use schema::{answer_schema, parse_answer};
use serde_json::{Value, json};

use crate::config::{Check, Config};
use crate::model::{
    Account, Attempts, CheckFailure, CheckKind, Criterion, DoubtedAnswer, DraftFate, FailureKind,
    Fate, Finding, Judge, Judgement, Outcome, Part, Round, RunState, Source, Trial, Turn, Work,
    Write, Writing, WritingStep,
};
use crate::text;
use crate::workflow::{self, trials};

const REPORT_LIMIT: usize = 30_000;
const LISTED_FILES: usize = 100;
const ASKED_FILES: usize = 300;

macro_rules! templates {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("templates/", $name)))),+] };
}

const TEMPLATES: [(&str, &str); 19] = templates![
    "again.md",
    "amend.md",
    "files.md",
    "reach.md",
    "recap.md",
    "answers.md",
    "audit.md",
    "change.md",
    "critique.md",
    "handoff.md",
    "judging.md",
    "parts.md",
    "plan.md",
    "plan_of_record.md",
    "requests.md",
    "review.md",
    "task.md",
    "turn.md",
    "write.md"
];

/// What a prompt needs that is not in the state.
#[derive(Default)]
pub struct Material {
    /// The directory of the runs, as a path that works from the agent's working directory.
    pub runs_dir: String,
    /// A role that reads has a sandbox, and so may run any command.
    pub can_experiment: bool,
    /// The checkout, if the agent works in a copy of it.
    pub copy_of: Option<String>,
    pub past_runs: Vec<String>,
    pub recent_subjects: Vec<String>,
    /// The contents of the project's `REVIEW.md`.
    pub house_rules: Option<String>,
    pub change: Option<ChangeView>,
}

pub fn render(
    state: &RunState,
    config: &Config,
    turn: Turn,
    material: Material,
) -> Result<String, minijinja::Error> {
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?;
    let mut environment = Environment::new();
    environment.set_syntax(syntax);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    let source = |name: &str| TEMPLATES.into_iter().find(|(known, _)| *known == name);
    environment.set_loader(move |name| Ok(source(name).map(|(_, text)| text.to_owned())));
    let mut values = common(state, config, turn, &material);
    if let (Value::Object(all), Value::Object(own)) = (&mut values, particular(state, config, turn))
    {
        all.extend(own);
    }
    values["doubt"] = Value::Null;
    if let Some(answer) = state.part_of(turn).and_then(|part| part.doubted.last()) {
        ask_again(&mut values, state, turn, answer);
    }
    let body = environment.get_template("turn.md")?.render(Serde(&values))?;
    // The `[vibe]` line says whose turn it is, so quoted text that looks like one is indented.
    let body = body.replace("\n[vibe] ", "\n [vibe] ");
    Ok(format!("[vibe] role={} turn={turn}\n\n{}\n", turn.role_name(), body.trim_end()))
}

/// A judge that remembers its answer is told only what is wrong with it.
fn ask_again(values: &mut Value, state: &RunState, turn: Turn, answer: &DoubtedAnswer) {
    let Judgement { summary, findings, .. } = &answer.judgement;
    let doubted = findings.iter().filter(|finding| finding.downgraded.is_some());
    (values["doubt"], values["summary"]) = (json!(answer.doubt), json!(summary));
    values["doubted"] = doubted.map(finding).collect();
    let conversation = workflow::conversation(state, turn);
    if conversation.id.is_some() && conversation.briefed.contains(&turn.role()) {
        values["body"] = Value::Null;
    }
}

fn common(state: &RunState, config: &Config, turn: Turn, material: &Material) -> Value {
    let conversation = workflow::conversation(state, turn);
    // The handoff notes and the extra context are long, so each conversation gets them only once,
    // even if several roles share it.
    let is_first = conversation.briefed.is_empty();
    let is_briefed = conversation.briefed.contains(&turn.role());
    let seen_follow_ups = if is_briefed { conversation.follow_ups_seen } else { 0 };
    let handoff = conversation.handoff.and_then(|n| state.agents.handoffs.get(n.checked_sub(1)?));
    let answers = workflow::answers_shown(state, turn.role()).filter_map(|asked| {
        let is_from_user = matches!(asked.fate, Fate::AnsweredByUser { .. });
        let by = if is_from_user { "The user" } else { "From the code" };
        Some(json!({ "question": asked.question.question, "answer": asked.answer()?, "by": by }))
    });
    // What an earlier turn could not check, or left to the user, still holds.
    let Account { unverified, for_user, .. } = state.account();
    let latest = state.reports.last().map(|report| report.account.clone());
    let report = latest.map(|latest| Account { unverified, for_user, ..latest }.document());
    let failures = state.invocation.failures_of(turn);
    let last = |kinds: &[FailureKind]| failures.last().filter(|it| kinds.contains(&it.kind));
    // A server of the user's own may ignore the schema in a request, as llama.cpp does.
    let may_lack_schema = state.agents.seat(turn.role()).endpoint.is_some()
        || failures.iter().any(|failure| failure.kind == FailureKind::Malformed)
        || state.work.as_ref().and_then(Work::writing).is_some_and(Writing::lacks_report);
    json!({
        "briefed": is_briefed,
        "task": (!state.goal.is_review()).then_some(&state.task),
        "intent": state.intent,
        "commit_messages": state.commit_messages,
        "folder": state.checkout.folder,
        "requests": state.follow_ups.get(seen_follow_ups..),
        "context": state.extra_context.as_deref().filter(|_| is_first).map(str::trim),
        "handoff": handoff.filter(|_| is_first),
        "plan": state.plan.latest().map(|version| version.document().trim_end().to_owned()),
        "answers": answers.collect::<Vec<_>>(),
        "gates": Vec::from_iter(config.runnable_gates(state).map(|gate| gate.describe())),
        "report": report.map(|report| text::clip(report.trim(), REPORT_LIMIT)),
        "may_skip_gates": state.verification.suites.len() > 1 && state.verification.footprint.is_none(),
        "tolerance": workflow::tolerance(state, config),
        "note": state.note.as_ref().filter(|_| turn.is_shown_the_note()),
        "complaint": last(&[FailureKind::Malformed, FailureKind::ToolsDenied]).map(|it| &it.message),
        "was_too_long": failures.iter().any(|failure| failure.kind == FailureKind::AnswerTooLong),
        "schema": answer_schema(turn).filter(|_| may_lack_schema).map(Value::to_string),
        "can_experiment": material.can_experiment,
        "copy_of": material.copy_of,
        "runs_dir": material.runs_dir,
        "run_dir": format!("{}/{}", material.runs_dir, state.id),
        "recent_subjects": material.recent_subjects,
        "past_runs": material.past_runs,
        "house_rules": material.house_rules,
        "change": material.change,
    })
}

fn particular(state: &RunState, config: &Config, turn: Turn) -> Value {
    let critique = state.plan.latest().and_then(|version| version.critique.as_ref());
    let plan = &state.plan;
    let of_this_version = plan.questions.iter().filter(|asked| asked.plan_round == plan.round());
    match turn {
        Turn::Plan { .. } => json!({
            "body": "plan.md",
            "findings": to_act_on(critique),
            "draft_base": state.work.as_ref().filter(|_| plan.is_drafted()).map(|work| &work.base),
            "is_the_user_s": plan.round() == 0 && plan.latest().is_some_and(|it| it.edited.as_ref() == Some(&it.plan.plan_md)),
            "imported_summary": imported_summary(critique),
            "unanswered": of_this_version
                .filter(|asked| matches!(asked.fate, Fate::LeftBlank | Fate::Declined { .. }))
                .map(|asked| &asked.question.question)
                .collect::<Vec<_>>(),
        }),
        Turn::Answers { .. } => {
            let asked = workflow::questions_for_answerer(state, config);
            let questions = asked.iter().map(|&index| &plan.questions[index].question);
            json!({ "body": "answers.md", "questions": Vec::from_iter(questions) })
        }
        Turn::Judge { judge, round, part } if judge.reads_plan() => json!({
            "body": format!("{}.md", judge.row().label),
            "findings": to_recheck(state.plan.critiques(), judge, round, part),
            "questions": of_this_version.map(|asked| &asked.question).collect::<Vec<_>>(),
            "is_final": false,
            "unresearched": state.plan.latest().is_some_and(|version| version.unresearched),
        }),
        Turn::Judge { judge, round, part } => json!({
            "body": format!("{}.md", judge.row().label),
            "findings": to_recheck(state.rounds.iter(), judge, round, part),
            "left_out": state.work.as_ref().map(|work| text::first_of(LISTED_FILES, &work.others.left_out.names())),
            "verification": verification(state, config),
            "old_tests": old_tests_output(state, config),
            "criteria": criteria_to_rule_on(state, config),
            "is_final": state.rounds.last().is_some_and(|round| round.judges_final_fix),
            "follows_a_fix": state.rounds.iter().rev().nth(1).is_some_and(|round| round.fixes > 0),
            "reasons": state.rounds.last().and_then(|round| Some(&round.review(judge)?.reasons)),
        }),
        Turn::Write(write) => writing(state, config, write, critique),
        Turn::Files(_) | Turn::Amend(_) => about_the_commit(state),
        Turn::Handoff { .. } => json!({ "body": "handoff.md" }),
    }
}

fn writing(state: &RunState, config: &Config, write: Write, critique: Option<&Round>) -> Value {
    let approved = state.current_round().filter(|round| round.outcome == Some(Outcome::Approved));
    let (kind, round) = match write {
        Write::Implement => ("implement", critique),
        Write::Align => ("align", critique),
        Write::FollowUp(_) => ("follow-up", None),
        Write::Resolve(_) => ("resolve", None),
        Write::VerifyFix(_) => ("verify-fix", approved),
        Write::Fix(_) => ("fix", state.rounds.last()),
        Write::FinalFix(_) => ("final-fix", state.rounds.last()),
    };
    let work = state.work.as_ref();
    let describe = |failure: &CheckFailure, check: Option<&Attempts>| {
        json!({
            "title": check.map(Attempts::title),
            "is_criterion": check.is_some_and(|check| check.kind == CheckKind::Criterion),
            "before": check.and_then(|check| trials::baseline(state, &check.command)?.failure()),
            "command": check.map(|check| &check.command),
            "failures": check.map(|check| check.failures),
            "attempts": check.map(Attempts::attempts),
            "flaky": check.is_some_and(Attempts::is_flaky),
            "excerpt": failure.excerpt.trim_end(),
            "log": failure.log,
            "artifacts": failure.artifacts.as_ref().map(|kept| &kept.dir),
        })
    };
    let writing = work.and_then(Work::writing);
    let refusal = writing.and_then(|writing| Some(describe(writing.refusal.as_ref()?, None)));
    let failed = state.verification.failed_checks();
    let failed = failed.filter_map(|check| Some(describe(check.failure.as_ref()?, Some(check))));
    let is_described =
        |gate: &Check| state.verification.failed_checks().any(|it| it.name == gate.name);
    let was_red = |gate: Check| {
        let (command, is_described) = (gate.command.clone()?, is_described(&gate));
        let log = &trials::baseline(state, &command)?.failure()?.log;
        let passes = state.verification.attempts_of(&gate.name).is_some_and(|it| it.passes > 0);
        (!is_described && !passes).then(|| json!({ "command": command, "log": log }))
    };
    json!({
        "body": "write.md",
        "kind": kind,
        "findings": to_act_on(round),
        "imported_summary": imported_summary(round),
        "failures": refusal.map_or_else(|| failed.collect(), |refusal| vec![refusal]),
        "red_before": Vec::from_iter(config.runnable_gates(state).filter_map(was_red)),
        "has_commands": config.runnable_checks(state).any(|check| check.kind == CheckKind::Criterion),
        "interrupted": writing.is_some_and(|w| w.step == WritingStep::Work { was_cut_short: true }),
        "plan_changes": plan_changes(state).filter(|_| matches!(write, Write::Implement | Write::Align)),
        "merge": work.and_then(|work| work.merge.as_ref()),
        "base": work.map(|work| &work.base),
        "tree": work.map(|work| &work.tree),
    })
}

/// How the plan that has passed differs from the one that a draft was written for.
fn plan_changes(state: &RunState) -> Option<String> {
    let draft = state.plan.draft.as_ref().filter(|draft| draft.fate == DraftFate::Reworked)?;
    text::line_diff(&draft.plan, &state.plan.latest()?.document())
}

/// The values for the turns that ask a writer to correct its list of files or its commit message.
fn about_the_commit(state: &RunState) -> Value {
    let Some(Writing { step, commit, .. }) = state.work.as_ref().and_then(Work::writing) else {
        return Value::Null;
    };
    // Paths are shown as JSON strings, so that the writer can repeat even odd ones exactly.
    let quoted = |path: &String| json!(path).to_string();
    match step {
        WritingStep::Ask { unlisted, lacks_report } => {
            let mut paths = Vec::from_iter(unlisted.0.iter().take(ASKED_FILES).map(quoted));
            let more = unlisted.0.len() - paths.len();
            paths.extend((more > 0).then(|| format!("and {more} more: see `git status`")));
            json!({ "body": "files.md", "unlisted": paths, "lacks_report": lacks_report })
        }
        WritingStep::AmendFiles(refused) => {
            let refused =
                refused.iter().take(ASKED_FILES).map(|(path, why)| (quoted(path), why.reason()));
            json!({ "body": "amend.md", "hook_said": null, "refused": Vec::from_iter(refused) })
        }
        WritingStep::AmendMessage(said) => {
            json!({ "body": "amend.md", "hook_said": said, "subject": commit.subject() })
        }
        WritingStep::Work { .. } | WritingStep::Scan(_) => Value::Null,
    }
}

/// A round's findings for the author, worst first and without those that were deferred.
fn to_act_on(round: Option<&Round>) -> Vec<Value> {
    let mut findings = round.map(Round::findings).unwrap_or_default();
    findings.sort_by_key(|finding| finding.severity);
    findings.iter().filter(|finding| !finding.defer).map(finding).collect()
}

/// The blockers that this judge last raised. A large diff is reviewed in parts, and each part gets
/// the blockers that were raised in it. Those of a part that no longer exists go to the first one.
fn to_recheck<'a>(
    rounds: impl DoubleEndedIterator<Item = &'a Round> + Clone,
    judge: Judge,
    number: u32,
    part: Option<u32>,
) -> Vec<Value> {
    // If a fix has not answered a late critique yet, its findings are still in the latest round.
    let fixed = rounds.clone().rev().nth(1).filter(|round| round.fixes > 0);
    let fixed = fixed.filter(|round| !round.inherited_by(judge).is_empty());
    let fixed = fixed.and_then(|round| Some((round, round.review(judge)?)));
    let last = fixed.or_else(|| workflow::last_judged(rounds.clone(), judge));
    let Some((round, last)) = last else { return Vec::new() };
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
    let is_due = |old: &&Finding| old.is_blocker() && raised_by(&old.id) == index;
    let with_rebuttal = |old: &Finding| {
        let mut fields = finding(old);
        fields["rebuttal"] = json!(round.rebuttal(&old.id));
        fields
    };
    let added = round.inherited_by(judge).iter().filter(|_| fixed.is_some());
    last.judgement().findings.iter().chain(added).filter(is_due).map(with_rebuttal).collect()
}

fn finding(finding: &Finding) -> Value {
    let mut fields = json!(finding);
    (fields["location"], fields["rebuttal"]) = (finding.location().into(), Value::Null);
    fields
}

/// The summary of an imported rejection, which may give its reasons there and list no findings.
fn imported_summary(round: Option<&Round>) -> Option<&str> {
    match &round?.required().find(|review| review.is_rejected_by_import())?.source {
        Source::Imported { judgement, .. } => Some(&judgement.summary),
        _ => None,
    }
}

/// What vibe has run on this code, with the results.
fn verification(state: &RunState, config: &Config) -> Vec<String> {
    let describe = |check: Check| {
        let (name, made) = (&check.name, state.verification.attempts_of(&check.name));
        let Some(Attempts { command, failure, .. }) = made else {
            return format!("{name}: not run.");
        };
        let before = trials::baseline(state, command).and_then(|tried| tried.failure());
        // A repeat that fails goes to the fixer, whether or not it has ended by now.
        match (failure.as_ref().filter(|failure| failure.attempt == 1), before) {
            (None, None) => format!("{name}: `{command}` passed on this code."),
            (None, Some(_)) => {
                format!("{name}: `{command}` passed on this code, and failed before it.")
            }
            (Some(now), Some(before)) => format!(
                "{name}: `{command}` fails, and failed before the change too. Compare {} with {} in \
                 the run's records: any new failure is a P0.",
                now.log, before.log
            ),
            (Some(now), None) => format!(
                "{name}: `{command}` fails ({} in the run's records). The implementer holds that the \
                 command is wrong.",
                now.log
            ),
        }
    };
    let criteria = state.plan.criteria().iter().filter_map(|it| config.criterion_check(it));
    let checks = config.checks_of(state).into_iter().chain(criteria).map(describe);
    checks.chain(trials::current(state, config).iter().map(|it| it.describe() + ".")).collect()
}

fn old_tests_output<'a>(state: &'a RunState, config: &Config) -> Option<&'a str> {
    let tried =
        trials::current(state, config).into_iter().find(|it| it.trial == Trial::OldTests)?;
    Some(tried.failure()?.excerpt.trim_end())
}

/// The criteria that no command has shown to hold.
fn criteria_to_rule_on<'a>(state: &'a RunState, config: &Config) -> Vec<&'a Criterion> {
    let has_passed =
        |check: Check| state.verification.attempts_of(&check.name).is_some_and(|it| it.passes > 0);
    let criteria = state.plan.criteria().iter();
    criteria
        .filter(|criterion| !config.criterion_check(criterion).is_some_and(has_passed))
        .collect()
}
