//! `PR.md`: a pull request's description, from the record alone.

use std::collections::BTreeSet;

use super::digest::{caveats, judge_index, verification_lines};
use crate::config::Config;
use crate::model::{Asked, Fate, Judge, Need, RunState, Status};
use crate::text::markdown::{block, code, inline};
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
    // From the plan of record, which the user may have edited.
    let of_plan =
        |title| state.plan.latest().map(|version| version.items_under(title)).unwrap_or_default();
    let judges =
        judge_index(state, config).into_iter().filter(|entry| entry.judge.applies_to(state.goal));
    let exceptions = state.exceptions.iter().map(|e| {
        inline(&format!("{} was {} by {} at {}: {}", e.judge, e.kind, e.by, e.at, e.reason))
    });
    let counts = round.into_iter().flat_map(|round| &round.reviews);
    let open = counts.flat_map(|review| {
        let is_waived = matches!(review.need, Need::Waived(_));
        review
            .judgement()
            .findings
            .into_iter()
            .filter(move |finding| is_waived || !finding.is_blocker())
    });
    let open = open.map(|finding| {
        format!("{} {}: {}", finding.severity, code(&finding.id), inline(&finding.title))
    });

    let sections: [(String, Vec<String>); 8] = [
        (
            format!("Change ({})", units::count(files.len(), "file")),
            files.iter().map(|file| code(file)).collect(),
        ),
        ("Acceptance criteria".into(), of_plan("Acceptance criteria")),
        ("Verification".into(), verification_lines(state)),
        (
            "Review gates".into(),
            judges.map(|entry| format!("{}: {}", entry.judge, inline(&entry.describe()))).collect(),
        ),
        ("Exceptions".into(), exceptions.collect()),
        ("Decisions".into(), state.plan.questions.iter().filter_map(decision).collect()),
        ("Assumptions".into(), of_plan("Assumptions")),
        (
            "Open risks".into(),
            caveats(state).iter().map(|caveat| inline(caveat)).chain(open).collect(),
        ),
    ];
    let mut page = format!("## Task\n\n{}\n", block(&text::clip(&state.task, TASK_LIMIT)));
    for (title, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        page.push_str(&format!("\n## {title}\n\n"));
        page.extend(items.iter().take(LIST_LIMIT).map(|item| format!("- {item}\n")));
        if items.len() > LIST_LIMIT {
            page.push_str(&format!("- and {} more\n", items.len() - LIST_LIMIT));
        }
    }
    Some(format!("{page}\nFrom the record of vibe run `{}`.\n", state.id))
}

fn decision(asked: &Asked) -> Option<String> {
    let (answer, source) = match &asked.fate {
        Fate::AnsweredByUser { answer } => (answer, "the user"),
        Fate::Answered { answer, .. } => (answer, "from the code"),
        Fate::Open | Fate::Declined { .. } | Fate::LeftBlank => {
            (&asked.question.recommended, "assumed")
        }
        Fate::Rephrased { .. } => return None,
    };
    let [question, answer] = [&asked.question.question, answer].map(|text| text::clip(text, 200));
    Some(inline(&format!("{question} {answer} ({source})")))
}
