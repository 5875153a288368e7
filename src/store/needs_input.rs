//! `NEEDS-INPUT.md`: why a run stopped, and the place to answer its questions.

use std::fmt::Write;

use super::records::{finding_section, open_blockers, resume_command};
use super::{Durability, LineError, RunDir, StoreError};
use crate::model::{Asked, Fate, RunState, Status, Stop};
use crate::text::markdown::{self, block, inline};
use crate::text::{self, similarity};

pub const NAME: &str = "NEEDS-INPUT.md";
const MARKER: &str = "**Your answer:**";

/// The questions of the run's stop, in the order in which the file numbers them.
pub fn questions(state: &RunState) -> Vec<&Asked> {
    state
        .stop
        .iter()
        .flat_map(Stop::questions)
        .filter_map(|&index| state.plan.questions.get(index))
        .collect()
}

impl RunDir {
    /// Writes the file for the run's stop, if that is one that a person has to deal with.
    pub fn ask_user(&self, state: &RunState, answers: &[Option<String>]) -> Result<(), StoreError> {
        match (&state.stop, state.status()) {
            (Some(stop), Status::NeedsInput | Status::Stalled) if !stop.exit.is_signal() => {
                self.write(NAME, render(state, stop, answers).as_bytes(), Durability::Synced)
            }
            _ => Ok(()),
        }
    }

    /// One entry for each question, or `None` if not one has been answered.
    pub fn user_answers(
        &self,
        state: &RunState,
    ) -> Result<Option<Vec<Option<String>>>, StoreError> {
        let asked: Vec<&str> =
            questions(state).iter().map(|asked| asked.question.question.as_str()).collect();
        if asked.is_empty() {
            return Ok(None);
        }
        let Some(text) = self.read_text(NAME)? else { return Ok(None) };
        let answers =
            parse(&text, &asked).map_err(|error| error.in_file(&self.path().join(NAME)))?;
        Ok(answers.iter().any(Option::is_some).then_some(answers))
    }

    /// Files the page away under `stem` and the plan round, once the run has moved on.
    pub fn retire_needs_input(&self, stem: &str, plan_round: u32) -> Result<(), StoreError> {
        match self.path().join(NAME).is_file() {
            true => self.rename(NAME, &self.unused_name(&format!("{stem}-{plan_round}"), ".md")),
            false => Ok(()),
        }
    }
}

fn render(state: &RunState, stop: &Stop, answers: &[Option<String>]) -> String {
    let mut page = format!(
        "# Needs your input\n\n**Run:** `{}`\n\n**Task:** {}\n\n## Why the run stopped\n\n{}\n\n",
        state.id,
        inline(&text::clip(&state.task, 2000)),
        block(&stop.message),
    );
    let asked = questions(state);
    if asked.is_empty() {
        let _ = writeln!(page, "To go on:\n\n{}", markdown::fenced(&resume_command(state)));
        let blockers = open_blockers(state);
        if !blockers.is_empty() {
            page.push_str("\n## Outstanding P1 findings\n");
            page.extend(blockers.iter().map(|finding| finding_section("###", finding)));
        }
        return page;
    }
    let command = markdown::fenced(&format!("vibe resume {}", state.id));
    let _ = writeln!(
        page,
        "## Questions\n\nWrite below each question, or use `vibe answer`. Then:\n\n{command}"
    );
    for (index, Asked { question, fate, .. }) in asked.into_iter().enumerate() {
        let _ = write!(
            page,
            "\n### {}. {}\n\n*Kind:* {}\n\n",
            index + 1,
            inline(&question.question),
            question.kind
        );
        if !question.options.is_empty() {
            let _ = write!(page, "*Options:* {}\n\n", inline(&question.options.join(" | ")));
        }
        let _ = write!(page, "*The planner recommends:* {}\n\n", inline(&question.recommended));
        if let Fate::Declined { reason } = fate {
            let _ = write!(page, "*Why it comes to you:* {}\n\n", inline(reason));
        }
        let answer = answers.get(index).cloned().flatten().unwrap_or_default();
        let _ = writeln!(page, "{MARKER}\n\n> {}", answer.replace('\n', "\n> "));
    }
    page
}

/// Agent text cannot pass for a heading or a marker here: `render` keeps it inside lines of ours.
fn parse(text: &str, questions: &[&str]) -> Result<Vec<Option<String>>, LineError> {
    let mut answers: Vec<Option<Vec<&str>>> = vec![None; questions.len()];
    let mut headings: Vec<(usize, usize)> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let error = |problem: &str| Err(LineError { line: number, problem: problem.to_owned() });
        let is_new = |index: &usize| !headings.iter().any(|(seen, _)| seen == index);
        if let Some(index) = heading(line, questions).filter(is_new) {
            headings.push((index, number));
            continue;
        }
        match (headings.last().map(|(index, _)| &mut answers[*index]), after_marker(line)) {
            (Some(answer @ None), Some(rest)) => *answer = Some(vec![rest]),
            (_, Some(_)) => {
                return error("this answer follows no question. Put its `### n.` heading back");
            }
            (Some(Some(lines)), None) => lines.push(line),
            (_, None) => {}
        }
    }
    if headings.is_empty() {
        let problem = "the questions are gone from this page. Move it away, and `vibe resume` writes a new one".into();
        return Err(LineError { line: 1, problem });
    } else if let Some((_, line)) = headings.iter().find(|(index, _)| answers[*index].is_none()) {
        let problem =
            format!("this question has lost its {MARKER} line. Put that back above your answer");
        return Err(LineError { line: *line, problem });
    }
    let unquote = |line: &str| match line.trim_start().strip_prefix('>') {
        Some(quoted) => quoted.strip_prefix(' ').unwrap_or(quoted).trim_end().to_owned(),
        None => line.trim_end().to_owned(),
    };
    let join = |lines: Vec<&str>| {
        lines.into_iter().map(unquote).collect::<Vec<_>>().join("\n").trim().to_owned()
    };
    Ok(answers
        .into_iter()
        .map(|lines| lines.map(join).filter(|answer| !answer.is_empty()))
        .collect())
}

/// The index of the question that `line` is the heading of. An answer may have headings too.
fn heading(line: &str, questions: &[&str]) -> Option<usize> {
    let (number, title) =
        line.trim_start().strip_prefix('#')?.trim_start_matches('#').split_once('.')?;
    let index = number.trim().trim_end_matches('\\').parse::<usize>().ok()?.checked_sub(1)?;
    let expected = inline(questions.get(index)?);
    (title.trim() == expected || similarity::alike(title, &expected)).then_some(index)
}

/// Markdown formatters may rewrite the marker's emphasis.
fn after_marker(line: &str) -> Option<&str> {
    let forms = [MARKER, "__Your answer:__", "**Your answer**:"];
    forms.iter().find_map(|form| line.trim_start().strip_prefix(form))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Exit, Hold, Question, QuestionKind};

    fn page(questions: &[&str], filler: &str, answers: &[Option<String>]) -> String {
        let ask = |text: &&str| Asked {
            plan_round: 0,
            question: Question {
                question: text.to_string(),
                options: vec![filler.into()],
                recommended: filler.into(),
                kind: QuestionKind::Product,
                blocking: true,
            },
            fate: Fate::Declined { reason: filler.into() },
        };
        let stop = Exit::NeedsInput
            .because(filler)
            .holding(Hold::Questions((0..questions.len()).collect()));
        let questions = questions.iter().map(ask).collect();
        let mut state =
            RunState { task: filler.into(), stop: Some(stop.clone()), ..RunState::default() };
        state.plan.questions = questions;
        render(&state, &stop, answers)
    }

    #[test]
    fn an_answer_counts_however_it_is_typed() {
        let questions = ["Strings too?", "Which port?"];
        let blank = page(&questions, "x", &[]);
        for (typed, expected) in [
            ("**Your answer:**\n\n> No\n", "No"),
            ("**Your answer:**\n\n>No\n", "No"),
            ("**Your answer:** No\n\n> \n", "No"),
            ("**Your answer:**\nNo\n\n> \n", "No"),
            (
                "**Your answer:**\n\n> No,\nnever.\n\n### 2. A heading of mine\n",
                "No,\nnever.\n\n### 2. A heading of mine",
            ),
        ] {
            let filled = blank.replacen("**Your answer:**\n\n> \n", typed, 1);
            assert_eq!(
                parse(&filled, &questions),
                Ok(vec![Some(expected.to_owned()), None]),
                "{typed}"
            );
        }
    }

    #[test]
    fn a_page_that_has_lost_its_shape_is_refused_by_line() {
        let questions = ["Strings too?", "Which port?"];
        let blank = page(&questions, "x", &[]);
        for (gone, complaint) in [
            (&*blank, "are gone"),
            (MARKER, "has lost its"),
            ("### 2. Which port?", "follows no question"),
        ] {
            let error = parse(&blank.replacen(gone, "", 1), &questions).unwrap_err();
            assert!(error.problem.contains(complaint), "{error:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn answers_come_back_whatever_the_agents_wrote(
            filler in hostile_text(),
            pairs in prop::collection::vec((hostile_text(), prop::option::of(hostile_text())), 1..4),
        ) {
            let tidy = |text: &String| text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim().to_owned();
            let questions: Vec<&str> = pairs.iter().map(|(question, _)| question.as_str()).collect();
            let answers: Vec<_> =
                pairs.iter().map(|(_, answer)| answer.as_ref().map(tidy).filter(|text| !text.is_empty())).collect();
            prop_assert_eq!(parse(&page(&questions, &filler, &answers), &questions), Ok(answers));
        }
    }

    fn hostile_text() -> impl Strategy<Value = String> {
        "(\\*\\*Your answer:\\*\\*|__Your answer:__|### [12]\\. |> |\n|\n|```|`|yes|é|字| |\\\\){0,12}"
    }
}
