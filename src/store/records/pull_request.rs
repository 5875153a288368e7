//! `PR.md`: a description for a pull request, made from the run's state without asking an agent.

use std::collections::BTreeSet;

use super::digest::{caveats, judge_index, verification_lines};
use crate::config::Config;
use crate::model::{Account, Asked, Exception, Fate, Judge, Need, RunState, Status};
use crate::text::markdown::{block, code, inline, list_section};
use crate::text::{self, units};

/// GitHub refuses a description of more than 65,536 characters.
const TASK_LIMIT: usize = 10_000;
const LIST_LIMIT: usize = 50;

pub fn render(state: &RunState, config: &Config) -> Option<String> {
    if state.status() != Status::Done {
        return None;
    }
    let round = state.rounds.last();
    let review = round.and_then(|round| round.review(Judge::FinalDiff));
    let reviewed = review.map(|review| review.files()).unwrap_or_default();
    let files: BTreeSet<&String> =
        reviewed.iter().chain(state.final_fix.iter().flat_map(|late| &late.files)).collect();
    // Read the plan's text and not its fields, since the user may have edited the text.
    let of_plan = |title| state.plan.latest().map_or(Vec::new(), |plan| plan.items_under(title));
    let mut judges = judge_index(state, config);
    judges.retain(|entry| entry.judge.applies_to(state.goal));
    let judges =
        judges.iter().map(|entry| format!("{}: {}", entry.judge, inline(&entry.describe())));
    let exceptions =
        state.exceptions.iter().map(|Exception { judge, kind, by, at, reason, .. }| {
            inline(&format!("{judge} was {kind} by {by} at {at}: {reason}"))
        });
    let mut risks = Vec::from_iter(caveats(state).iter().map(|caveat| inline(caveat)));
    for review in round.iter().flat_map(|round| &round.reviews) {
        let is_waived = matches!(review.need, Need::Waived(_));
        for open in review.judgement().findings.iter().filter(|f| is_waived || !f.is_blocker()) {
            risks.push(format!("{} {}: {}", open.severity, code(&open.id), inline(&open.title)));
        }
    }

    let change = format!("Change ({})", units::count(files.len(), "file"));
    let mut page = format!("## Task\n\n{}\n", block(&text::clip(&state.task, TASK_LIMIT)));
    let Account { summary, unverified, for_user, .. } = state.account();
    if !summary.is_empty() {
        page += &format!("\n## What changed\n\n{}\n", block(&text::clip(&summary, TASK_LIMIT)));
    }
    let sentences = |all: Vec<String>| all.iter().map(|it| inline(&text::clip(it, 300))).collect();
    for (title, mut items) in [
        ("To do by hand", sentences(for_user)),
        (change.as_str(), files.iter().map(|file| code(file)).collect()),
        ("Acceptance criteria", of_plan("Acceptance criteria")),
        ("Verification", verification_lines(state)),
        ("Not verified", sentences(unverified)),
        ("Review gates", judges.collect()),
        ("Exceptions", exceptions.collect()),
        ("Decisions", state.plan.questions.iter().filter_map(decision).collect()),
        ("Assumptions", of_plan("Assumptions")),
        ("Open risks", risks),
    ] {
        if items.len() > LIST_LIMIT {
            let rest = items.split_off(LIST_LIMIT);
            items.push(format!("and {} more", rest.len()));
        }
        page += &list_section(title, items);
    }
    Some(format!("{page}\nFrom the record of vibe run `{}`.\n", state.id))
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
