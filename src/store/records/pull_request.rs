//! `PR.md`: a description for a pull request, made from the run's state without asking an agent.

use super::digest::{caveats, judge_index};
use super::evidence::{EvidenceRow, evidence};
use super::fates::{FindingFate, FindingRecord, findings};
use crate::config::Config;
use crate::model::{Account, Asked, Exception, Exit, Fate, Report, RunState, Status, Write};
use crate::text;
use crate::text::markdown::{block, code, inline, list_section, table_cell};

/// GitHub refuses a description of more than 65,536 characters.
const TEXT_LIMIT: usize = 8_000;
const LIST_LIMIT: usize = 30;

/// What a reviewer needs first comes first: what changed, what is left to do, and what shows that
/// it works.
pub fn render(state: &RunState, config: &Config) -> Option<String> {
    if state.status() != Status::Done {
        return None;
    }
    let mut page = opening(state);
    let Account { unverified, for_user, .. } = state.account();
    let sentences = |all: Vec<String>| all.iter().map(|it| inline(&text::clip(it, 300))).collect();
    page += &section("To do by hand", sentences(for_user));
    page += &table(&evidence(state, config));

    let mut judges = judge_index(state, config);
    judges.retain(|entry| entry.judge.applies_to(state.goal));
    let judges = judges.iter().map(|entry| {
        let by = entry.judged_by.as_ref().map(|agent| format!(", by {}", code(agent)));
        format!("{}: {}{}", entry.judge, inline(&entry.describe()), by.unwrap_or_default())
    });
    let exceptions =
        state.exceptions.iter().map(|Exception { judge, kind, by, at, reason, .. }| {
            inline(&format!("{judge} was {kind} by {by} at {at}: {reason}"))
        });
    let mut findings = findings(state);
    findings.retain(|record| !record.is_of_plan || record.fate.reason().is_some());
    // Read the plan's text and not its fields, since the user may have edited the text.
    let assumptions =
        state.plan.latest().map_or(Vec::new(), |plan| plan.items_under("Assumptions"));
    for (title, items) in [
        ("Not verified", sentences([unverified, caveats(state, config)].concat())),
        ("Reviews", judges.collect()),
        ("Exceptions", exceptions.collect()),
        ("Findings", findings.iter().map(finding).collect()),
        ("Decisions", state.plan.questions.iter().filter_map(decision).collect()),
        ("Assumptions", sentences(assumptions)),
    ] {
        page += &section(title, items);
    }
    Some(format!("{page}\nFrom the record of vibe run `{}`.\n", state.id))
}

/// The implementer's account of the change leads. What it said of each fix is mostly about findings,
/// which have their own list, so that is set apart.
fn opening(state: &RunState) -> String {
    let mut page = String::new();
    if let Some(stop) = state.stop.as_ref().filter(|stop| stop.exit == Exit::Unverified) {
        page += &format!("**This change is not verified.** {}\n\n", inline(&stop.message));
    }
    let mut written = Account::default();
    state.descriptions().for_each(|report| written.extend(report.account.clone()));
    let is_fix =
        |it: &&Report| !matches!(it.write, Write::Implement | Write::Align | Write::FollowUp(_));
    let fixes = Vec::from_iter(state.reports.iter().filter(is_fix));
    if !written.summary.is_empty() {
        page += &format!("{}\n\n", block(&text::clip(&written.summary, TEXT_LIMIT)));
    }
    page += &format!(
        "## Task\n\n{}\n",
        block(&text::clip(state.intent.as_ref().unwrap_or(&state.task), TEXT_LIMIT))
    );
    let room = TEXT_LIMIT / state.follow_ups.len().max(1);
    for request in &state.follow_ups {
        page += &format!("\n**Asked for later:**\n\n{}\n", block(&text::clip(request, room)));
    }
    let fixes = fixes.iter().map(|report| inline(&text::clip(&report.account.summary, 500)));
    let mut fixes =
        Vec::from_iter(fixes.filter(|fix| !fix.is_empty() && *fix != inline(&written.summary)));
    fixes.dedup();
    page + &section("Fixed along the way", fixes)
}

fn section(title: &str, mut items: Vec<String>) -> String {
    if items.len() > LIST_LIMIT {
        let rest = items.split_off(LIST_LIMIT);
        items.push(format!("and {} more", rest.len()));
    }
    list_section(title, items)
}

fn table(rows: &[EvidenceRow]) -> String {
    let line = |EvidenceRow { basis, holds, text }: &EvidenceRow| {
        format!("| {} | {basis} | {} |\n", if *holds { "✓" } else { "**!**" }, table_cell(text))
    };
    match rows {
        [] => String::new(),
        _ => format!(
            "\n## Evidence\n\n| | How | What |\n|---|---|---|\n{}",
            String::from_iter(rows.iter().map(line))
        ),
    }
}

fn finding(FindingRecord { finding, fate, .. }: &FindingRecord) -> String {
    let title = inline(text::clip(&finding.title, 200).trim_end_matches('.'));
    let place = finding.location().map(|place| format!(" ({})", code(&place))).unwrap_or_default();
    let is_settled = matches!(fate, FindingFate::Fixed | FindingFate::Cleared);
    let standing = if is_settled { fate.to_string() } else { format!("**{fate}**") };
    let reason = fate.reason().map(|reason| format!(". {}", inline(&reason))).unwrap_or_default();
    format!("{} {title}{place}: {standing}{reason}", finding.severity)
}

fn decision(asked: &Asked) -> Option<String> {
    let Asked { question, fate, .. } = asked;
    let (answer, source) = match fate {
        Fate::AnsweredByUser { answer } => (answer, "the user"),
        Fate::Answered { answer, .. } => (answer, "from the code"),
        Fate::Open | Fate::Declined { .. } | Fate::LeftBlank => (&question.recommended, "assumed"),
        Fate::Rephrased { .. } => return None,
    };
    let [question, answer] = [&question.question, answer].map(|text| text::clip(text, 200));
    Some(inline(&format!("{question} {answer} ({source})")))
}
