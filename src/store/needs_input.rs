//! `NEEDS-INPUT.md`: why a run stopped, and the place to answer its questions.

use super::records::{finding_section, open_blockers};
use super::{Commands, Durability, LineError, Result, RunDir};
use crate::model::{Fate, Question, RunState, Status, Stop};
use crate::text::markdown::{self, block, inline};
use crate::text::{self, similarity};

pub const NAME: &str = "NEEDS-INPUT.md";
const MARKER: &str = "**Your answer:**";

/// One entry for each question, which is `None` if it was left blank.
type Answers = Vec<Option<String>>;

impl RunDir {
    /// Writes the file for the run's stop, if that is one that a person has to deal with.
    pub fn ask_user(&self, state: &RunState, answers: &[Option<String>]) -> Result<()> {
        match (&state.stop, state.status()) {
            (Some(stop), Status::NeedsInput | Status::Stalled) if !stop.exit.is_signal() => {
                let page = render(state, stop, answers, &self.commands());
                self.write(NAME, page.as_bytes(), Durability::Synced)
            }
            _ => Ok(()),
        }
    }

    /// Reads the answers from the file. Returns `None` if no question has been answered.
    pub fn user_answers(&self, state: &RunState) -> Result<Option<Answers>> {
        let asked =
            Vec::from_iter(state.open_questions().iter().map(|asked| &*asked.question.question));
        if asked.is_empty() {
            return Ok(None);
        }
        let Some(text) = self.read_text(NAME)? else { return Ok(None) };
        let path = self.path().join(NAME);
        let answers = parse(&text, &asked).map_err(|error| error.in_file(&path))?;
        Ok(answers.iter().any(Option::is_some).then_some(answers))
    }

    /// Renames the file to `<stem>-<plan_round>.md`, once the run no longer waits for it.
    pub fn retire_needs_input(&self, stem: &str, plan_round: u32) -> Result<()> {
        match self.path().join(NAME).is_file() {
            true => self.rename(NAME, &self.unused_name(&format!("{stem}-{plan_round}"), ".md")),
            false => Ok(()),
        }
    }
}

fn render(
    state: &RunState,
    stop: &Stop,
    answers: &[Option<String>],
    commands: &Commands,
) -> String {
    let (id, task) = (&state.id, inline(&text::clip(&state.task, 2000)));
    let mut page = format!("# Needs your input\n\n**Run:** `{id}`\n\n**Task:** {task}\n\n");
    page += &format!("## Why the run stopped\n\n{}\n\n", block(&stop.message));
    let asked = state.open_questions();
    if asked.is_empty() {
        page += &format!("To go on:\n\n{}\n", markdown::fenced(&commands.go_on(state)));
        let blockers = open_blockers(state);
        if !blockers.is_empty() {
            page += "\n## Outstanding P1 findings\n";
            page.extend(blockers.iter().map(|finding| finding_section("###", finding)));
        }
        return page;
    }
    let answer = commands.to("answer");
    page += &format!("## Questions\n\nWrite below each question, or use `{answer}`. Then:\n\n");
    page += &format!("{}\n", markdown::fenced(&commands.resume("")));
    for (index, asked) in asked.into_iter().enumerate() {
        let Question { question, options, recommended, kind, .. } = &asked.question;
        page += &format!("\n### {}. {}\n\n*Kind:* {kind}\n\n", index + 1, inline(question));
        if !options.is_empty() {
            page += &format!("*Options:* {}\n\n", inline(&options.join(" | ")));
        }
        page += &format!("*The planner recommends:* {}\n\n", inline(recommended));
        if let Fate::Declined { reason } = &asked.fate {
            page += &format!("*Why it comes to you:* {}\n\n", inline(reason));
        }
        let answer = answers.get(index).cloned().flatten().unwrap_or_default();
        page += &format!("{MARKER}\n\n> {}\n", answer.replace('\n', "\n> "));
    }
    page
}

/// An agent's text cannot be mistaken for a heading or a marker here, because `render` never lets
/// it start a line unescaped.
fn parse(text: &str, questions: &[&str]) -> Result<Answers, LineError> {
    let mut answers: Vec<Option<Vec<&str>>> = vec![None; questions.len()];
    // The index of each question that has been found, and the number of its line.
    let mut headings: Vec<(usize, usize)> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let is_new = |index: &usize| !headings.iter().any(|(seen, _)| seen == index);
        if let Some(index) = heading(line, questions).filter(is_new) {
            headings.push((index, number));
            continue;
        }
        match (headings.last().map(|(index, _)| &mut answers[*index]), after_marker(line)) {
            (Some(answer @ None), Some(rest)) => *answer = Some(vec![rest]),
            (_, Some(_)) => {
                let problem = "this answer follows no question. Put its `### n.` heading back";
                return Err(LineError::new(number, problem));
            }
            (Some(Some(lines)), None) => lines.push(line),
            (_, None) => {}
        }
    }
    if headings.is_empty() {
        let problem = "the questions are gone from this page. Move it away, and `vibe resume` \
            writes a new one";
        return Err(LineError::new(1, problem));
    } else if let Some((_, line)) = headings.iter().find(|(index, _)| answers[*index].is_none()) {
        let problem =
            format!("this question has lost its {MARKER} line. Put that back above your answer");
        return Err(LineError::new(*line, problem));
    }
    Ok(answers.iter().map(|lines| unquote(lines.as_ref()?)).collect())
}

/// Joins the lines of an answer without their quote marks. Returns `None` if they are blank.
fn unquote(lines: &[&str]) -> Option<String> {
    let lines = lines.iter().map(|line| match line.trim_start().strip_prefix('>') {
        Some(quoted) => quoted.strip_prefix(' ').unwrap_or(quoted).trim_end(),
        None => line.trim_end(),
    });
    Some(Vec::from_iter(lines).join("\n").trim().to_owned()).filter(|answer| !answer.is_empty())
}

/// The index of the question that `line` is the heading of. The title has to match as well as the
/// number, because an answer may have numbered headings of its own.
fn heading(line: &str, questions: &[&str]) -> Option<usize> {
    let heading = line.trim_start().strip_prefix('#')?.trim_start_matches('#');
    let (number, title) = heading.split_once('.')?;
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
    use crate::model::{Asked, Exit, Hold, QuestionKind};
    use crate::store::Archive;

    const QUESTIONS: [&str; 2] = ["Strings too?", "Which port?"];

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
        let hold = Hold::Questions((0..questions.len()).collect());
        let stop = Exit::NeedsInput.because(filler).holding(hold);
        let mut state = RunState::default();
        (state.task, state.stop) = (filler.into(), Some(stop.clone()));
        state.plan.questions = questions.iter().map(ask).collect();
        let archive = Archive::open("absent".as_ref(), None).unwrap();
        render(&state, &stop, answers, &RunDir::new(archive, state.id.clone()).commands())
    }

    #[test]
    fn an_answer_counts_however_it_is_typed() {
        let blank = page(&QUESTIONS, "x", &[]);
        let long = "No,\nnever.\n\n### 2. A heading of mine";
        for (typed, expected) in [
            ("**Your answer:**\n\n> No\n", "No"),
            ("**Your answer:**\n\n>No\n", "No"),
            ("**Your answer:** No\n\n> \n", "No"),
            ("**Your answer:**\nNo\n\n> \n", "No"),
            (&format!("**Your answer:**\n\n> {long}\n"), long),
        ] {
            let filled = blank.replacen("**Your answer:**\n\n> \n", typed, 1);
            assert_eq!(
                parse(&filled, &QUESTIONS),
                Ok(vec![Some(expected.into()), None]),
                "{typed}"
            );
        }
    }

    #[test]
    fn a_page_that_has_lost_its_shape_is_refused_by_line() {
        let blank = page(&QUESTIONS, "x", &[]);
        let without = |gone: &str| parse(&blank.replacen(gone, "", 1), &QUESTIONS).unwrap_err();
        assert!(without(&blank).problem.contains("are gone"));
        assert!(without(MARKER).problem.contains("has lost its"));
        assert!(without("### 2. Which port?").problem.contains("follows no question"));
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
