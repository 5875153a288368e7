//! `vibe diff`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;

use super::{Global, landing, unmet};
use crate::landing::route::{self, Obstacle};
use crate::model::{Exit, Goal};
use crate::process::os::Interrupts;
use crate::store::Listing;
use crate::view::Screen;

/// The short options of `git diff` whose value may be the next word.
const TAKE_A_VALUE: [&str; 5] = ["-G", "-I", "-O", "-S", "-l"];

#[derive(Args)]
pub struct DiffArgs {
    /// The run's id, or any unique part of it [default: the latest run with a change]
    run: Option<String>,
    /// Options and paths for `git diff`, such as --stat
    #[arg(last = true, value_name = "GIT ARGS")]
    rest: Vec<OsString>,
}

pub async fn diff(global: &Global, args: DiffArgs) -> Result<Exit> {
    let workspace = global.workspace()?;
    let has_draft = |run: &Listing| {
        let state = workspace.archive.find(&run.id).and_then(|run| run.load());
        state.is_ok_and(|state| state.has_begun_writing())
    };
    let run = landing::choose_run(global, &workspace.archive, args.run.as_deref(), |run| {
        run.goal.is_some_and(Goal::has_code)
            && (run.phase.as_deref() != Some("planning") || has_draft(run))
    })?;
    let state = run.load()?;
    let (Some(repo), Some(work)) = (&workspace.repo, &state.work) else {
        let show = global.commands(&run).to("show");
        return Err(unmet(format!("The run has changed nothing yet. See `{show}`.")));
    };
    for tree in [&work.base, &work.tree] {
        let problem = "This repository does not have the run's change. Fetch its branch.";
        repo.fetched_tree(tree).await.map_err(|_| unmet(problem))?;
    }
    if let (Some(_), Err(Obstacle::Amended(branch))) =
        (&state.checkout.branch, route::source(repo, &state)?)
    {
        Screen::warn(format!("{branch} has changed since the run finished. That is not shown."));
    }
    let (options, paths) = options_and_paths(args.rest);
    let trees = [work.base.as_str(), work.tree.as_str(), "--"].map(OsString::from);
    // Listening keeps Ctrl-C from ending vibe while the pager still has the terminal.
    let _ignored = Interrupts::listen()?;
    let status = repo.show_diff(global.dir(), &[options, trees.into(), paths].concat()).await?;
    // git dies of a signal if the reader of its output leaves early, which is no failure.
    Ok(if matches!(status.code(), None | Some(0 | 141)) { Exit::Done } else { Exit::Error })
}

/// git tells a path from a revision by looking for it on disk, where a run's new file may not be.
fn options_and_paths(mut words: Vec<OsString>) -> (Vec<OsString>, Vec<OsString>) {
    if let Some(separator) = words.iter().position(|word| word == "--") {
        let paths = words.split_off(separator + 1);
        words.pop();
        return (words, paths);
    }
    let mut is_value = false;
    words.into_iter().partition(|word| {
        let is_option = is_value || word.as_encoded_bytes().starts_with(b"-");
        is_value = !is_value && TAKE_A_VALUE.iter().any(|option| word == option);
        is_option
    })
}
