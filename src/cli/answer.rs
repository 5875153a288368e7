//! `vibe answer`.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::resume::{self, ResumeArgs};
use super::{Global, ask};
use crate::model::{Asked, Exit, Question};
use crate::store::needs_input;
use crate::text::{self, units};
use crate::view::{Screen, question};

#[derive(Args)]
pub struct AnswerArgs {
    /// The run's id, or any unique part of it [default: the latest run with questions]
    run: Option<String>,
    /// Answer question N, with an option's number or your own words, and ask nothing. Repeatable
    #[arg(long = "answer", value_name = "N=TEXT", value_parser = numbered)]
    given: Vec<(usize, String)>,
}

pub async fn answer(global: &Global, args: AnswerArgs) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    let has_questions = |id: &str| {
        let state = archive.find(id).and_then(|run| run.load());
        state.is_ok_and(|state| !state.open_questions().is_empty())
    };
    let run = match &args.run {
        Some(wanted) => archive.find(wanted)?,
        None => archive
            .latest(|run| run.status == "needs-input" && has_questions(&run.id))?
            .context("no run has questions for you")?,
    };
    let (lock, state) = resume::lock_and_load(&run, false)?;
    let asked = state.open_questions();
    let commands = global.commands(&run);
    ensure!(!asked.is_empty(), "the run has no questions for you. See `{}`", commands.to("show"));
    let go_on =
        format!("Your answers are in {}. To go on: {}", needs_input::NAME, commands.resume(""));

    let mut answers = run.user_answers(&state)?.unwrap_or(vec![None; asked.len()]);
    if !args.given.is_empty() {
        fill_in(&mut answers, &asked, args.given)?;
        run.ask_user(&state, &answers)?;
        for (answer, number) in answers.iter().zip(1..) {
            let answer =
                answer.as_deref().unwrap_or("(blank, so the planner's recommendation holds)");
            Screen::say(format!("  {number}. {}", text::headline(answer, 100)));
        }
        Screen::say(go_on);
        return Ok(Exit::Done);
    }
    for (index, asked_one) in asked.iter().enumerate() {
        let default = answers[index].clone().unwrap_or(asked_one.question.recommended.clone());
        question::render(asked_one, index + 1, asked.len()).print();
        let shown = text::headline(&default, 40);
        let prompt = format!("A number, your own words, or Enter for \"{shown}\": ");
        let Some(typed) = ask(&prompt)? else { break };
        answers[index] = Some(interpret(&asked_one.question, typed).unwrap_or(default));
        // Each answer is kept as it is given, so that Ctrl-C loses none.
        run.ask_user(&state, &answers)?;
    }
    drop(lock);
    if answers.iter().all(Option::is_none) {
        Screen::say("\nNothing was answered.");
        return Ok(Exit::NeedsInput);
    }
    let typed = ask("\nResume the run now? [Y/n] ")?.map(|typed| typed.to_lowercase());
    if matches!(typed.as_deref(), Some("" | "y" | "yes")) {
        return resume::resume(global, ResumeArgs::for_run(&run)).await;
    }
    Screen::say(format!("\n{go_on}"));
    Ok(Exit::Done)
}

/// Reads the value of `--answer`.
fn numbered(value: &str) -> Result<(usize, String), String> {
    let parts = value.split_once('=').map(|(number, text)| (number.trim().parse(), text.trim()));
    match parts {
        Some((Ok(_), "")) => Err("the answer is blank. Leave the question out instead".into()),
        Some((Ok(number), text)) => Ok((number, text.to_owned())),
        _ => Err("give the question's number and the answer, such as 1=yes".into()),
    }
}

/// Takes all of `given` into `answers`, or fails.
fn fill_in(
    answers: &mut [Option<String>],
    asked: &[&Asked],
    given: Vec<(usize, String)>,
) -> Result<()> {
    let mut seen = HashSet::new();
    for (number, text) in given {
        let index = number.wrapping_sub(1);
        let (Some(answer), Some(asked_one)) = (answers.get_mut(index), asked.get(index)) else {
            bail!(
                "there is no question {number}: the run has {}",
                units::count(asked.len(), "question")
            )
        };
        ensure!(seen.insert(number), "question {number} is answered twice. Give one answer to it");
        *answer = interpret(&asked_one.question, text);
    }
    Ok(())
}

/// Turns an option's number into that option. Options may themselves be numbers, so text that is
/// the same as an option is taken as it is.
fn interpret(question: &Question, typed: String) -> Option<String> {
    let index = typed.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    match index.and_then(|index| question.options.get(index)) {
        Some(option) if !question.options.contains(&typed) => Some(option.clone()),
        _ => (!typed.is_empty()).then_some(typed),
    }
}
