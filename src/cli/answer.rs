//! `vibe answer`.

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
        let state = archive.find(id).and_then(|run| run.load());
        state.is_ok_and(|state| !needs_input::questions(&state).is_empty())
    };
    let run = match &args.run {
        Some(wanted) => archive.find(wanted)?,
        None => archive
            .latest(|run| run.status == "needs-input" && has_questions(&run.id))?
            .context("no run has questions for you")?,
    };
    let (lock, state) = resume::lock_and_load(&run, false)?;
    let asked = needs_input::questions(&state);
    ensure!(!asked.is_empty(), "run {} has no questions for you. See `vibe show {0}`", run.id);

    let mut answers = run.user_answers(&state)?.unwrap_or(vec![None; asked.len()]);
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
    let (file, id) = (needs_input::NAME, &run.id);
    Screen::say(format!("\nYour answers are in {file}. To go on: vibe resume {id}"));
    Ok(Exit::Done)
}

/// Reads one line from the user. Returns `None` at the end of the input.
fn ask(prompt: &str) -> Result<Option<String>> {
    Screen::prompt(prompt);
    let line = std::io::stdin().lines().next().transpose().context("cannot read your answer")?;
    Ok(line.map(|line| line.trim().to_owned()))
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
