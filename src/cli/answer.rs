//! `vibe answer`.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Global;
use super::resume::{self, ResumeArgs};
use crate::model::{Exit, Question};
use crate::store::needs_input;
use crate::text;
use crate::view::{Screen, question};

#[derive(Args)]
pub struct AnswerArgs {
    /// The run's id, or any unique part of it [default: the latest run with questions]
    run: Option<String>,
}

pub async fn answer(global: &Global, args: AnswerArgs) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    let has_questions = |id: &str| {
        archive
            .find(id)
            .and_then(|run| run.load())
            .is_ok_and(|state| !needs_input::questions(&state).is_empty())
    };
    let run = match &args.run {
        Some(wanted) => archive.find(wanted)?,
        None => archive
            .latest(|run| run.status == "needs-input" && has_questions(&run.id))?
            .context("no run has questions for you")?,
    };
    let lock = resume::lock_run(&run, &run.load()?, false)?;
    let state = run.load()?;
    let asked = needs_input::questions(&state);
    ensure!(!asked.is_empty(), "run {} has no questions for you. See `vibe show {0}`", run.id);

    let mut answers = run.user_answers(&state)?.unwrap_or(vec![None; asked.len()]);
    for (index, asked_one) in asked.iter().enumerate() {
        let default = answers[index].clone().unwrap_or(asked_one.question.recommended.clone());
        question::render(asked_one, index + 1, asked.len()).print();
        let Some(typed) = ask(&format!(
            "A number, your own words, or Enter for \"{}\": ",
            text::headline(&default, 40)
        ))?
        else {
            break;
        };
        answers[index] = Some(interpret(&asked_one.question, typed).unwrap_or(default));
        // Each answer is kept as it is given, so that Ctrl-C loses none.
        run.ask_user(&state, &answers)?;
    }
    drop(lock);
    if answers.iter().all(Option::is_none) {
        Screen::say("\nNothing was answered.");
        return Ok(Exit::NeedsInput);
    }
    match ask("\nResume the run now? [Y/n] ")?.map(|typed| typed.to_lowercase()).as_deref() {
        Some("" | "y" | "yes") => resume::resume(global, ResumeArgs::for_run(&run)).await,
        _ => {
            Screen::say(format!(
                "\nYour answers are in {}. To go on: vibe resume {}",
                needs_input::NAME,
                run.id
            ));
            Ok(Exit::Done)
        }
    }
}

/// `None` at the end of input.
fn ask(prompt: &str) -> Result<Option<String>> {
    Screen::prompt(prompt);
    let line =
        std::io::stdin().lock().lines().next().transpose().context("cannot read your answer")?;
    Ok(line.map(|line| line.trim().to_owned()))
}

/// An option typed out wins over an option's number, since options may be numbers themselves.
fn interpret(question: &Question, typed: String) -> Option<String> {
    let numbered =
        typed.parse::<usize>().ok().and_then(|number| question.options.get(number.checked_sub(1)?));
    match numbered {
        Some(option) if !question.options.contains(&typed) => Some(option.clone()),
        _ => (!typed.is_empty()).then_some(typed),
    }
}
