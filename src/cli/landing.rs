//! `vibe merge`, `vibe pr` and `vibe discard`.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{Global, ask, resume, unmet};
use crate::engine::Workspace;
use crate::landing::{Outcome, StoppedRun, discard, merge, pull_request};
use crate::model::{Exit, Goal};
use crate::store::{Archive, Listing, RunDir, StoreError};
use crate::view::{self, Screen};

#[derive(Args)]
pub struct MergeArgs {
    /// The run's id, or any unique part of it [default: the latest run that writes code]
    run: Option<String>,
    /// Land the change as one commit
    #[arg(long)]
    squash: bool,
    /// The message of that commit. Without --squash, make a merge commit with it
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// Land on this branch instead of the one that the run started from
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Land a run that ended unverified (exit 7)
    #[arg(long)]
    unverified: bool,
}

#[derive(Args)]
pub struct PrArgs {
    /// The run's id, or any unique part of it [default: the latest run that writes code]
    run: Option<String>,
}

#[derive(Args)]
pub struct DiscardArgs {
    /// The run's id, or any unique part of it
    run: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn merge(global: &Global, args: MergeArgs) -> Result<Exit> {
    let MergeArgs { run, squash, message, into, unverified } = args;
    let is_blank = message.as_ref().is_some_and(|message| message.trim().is_empty());
    ensure!(!is_blank, "--message is blank. Say what the change does, or leave the flag out");
    let mut stopped = take_writing_run(global, run.as_deref()).await?;
    let options = merge::Options { squash, message, into, takes_unverified: unverified };
    report(&merge::merge(&mut stopped, &options).await?)
}

pub async fn pr(global: &Global, args: PrArgs) -> Result<Exit> {
    let mut stopped = take_writing_run(global, args.run.as_deref()).await?;
    report(&pull_request::propose(&mut stopped).await?)
}

pub async fn discard(global: &Global, args: DiscardArgs) -> Result<Exit> {
    let workspace = global.workspace()?;
    let run = match workspace.archive.find(&args.run) {
        Err(StoreError::Deleted(id)) => {
            workspace.archive.empty_trash();
            Screen::say(format!("Run {id} is already gone."));
            return Ok(Exit::Done);
        }
        found => found?,
    };
    let mut stopped = take(global, workspace, run).await?;
    let plan = discard::plan(&mut stopped).await?;
    view::landing::discard_plan(&stopped.state, &plan).print();
    if !args.yes {
        let typed = ask("Discard it? [y/N] ")?.map(|typed| typed.to_lowercase());
        if !matches!(typed.as_deref(), Some("y" | "yes")) {
            let is_script = typed.is_none() && !std::io::stdin().is_terminal();
            let advice = if is_script { " Without a terminal, pass --yes." } else { "" };
            Screen::say(format!("\nNothing was discarded.{advice}"));
            return Ok(Exit::NeedsInput);
        }
        // The question may have waited for a long time.
        if discard::plan(&mut stopped).await? != plan {
            return Err(unmet("Nothing was discarded, because things have changed. Try again."));
        }
    }
    report(&discard::carry_out(&mut stopped, &plan).await?)
}

/// The run that the user named, or the one whose worktree they are in, or the latest that `fits`.
/// A run that cannot be read is not passed over, since an older one would be taken in its place.
pub fn choose_run(
    global: &Global,
    archive: &Archive,
    wanted: Option<&str>,
    fits: impl Fn(&Listing) -> bool,
) -> Result<RunDir> {
    if let Some(wanted) = wanted {
        return Ok(archive.find(wanted)?);
    }
    let here = global.checkout()?.archive;
    if let Some(id) = here.worktrees.own_run().filter(|_| here.root != archive.root) {
        return Ok(archive.find(id.as_str())?);
    }
    let latest = archive
        .latest(|run| run.status == "unreadable" || (run.format_version.is_some() && fits(run)))?;
    latest.context("no run has changed any code yet. Start one with `vibe run`")
}

async fn take_writing_run(global: &Global, wanted: Option<&str>) -> Result<StoppedRun> {
    let workspace = global.workspace()?;
    let writes = |run: &Listing| run.goal.is_some_and(Goal::writes);
    let run = choose_run(global, &workspace.archive, wanted, writes)?;
    take(global, workspace, run).await
}

async fn take(global: &Global, workspace: Workspace, run: RunDir) -> Result<StoppedRun> {
    let (locked, commands) = (resume::lock_and_load(&run, false)?, global.commands(&run));
    Ok(StoppedRun::take_over(workspace, run, locked, commands).await?)
}

fn report(outcome: &Outcome) -> Result<Exit> {
    view::landing::outcome(outcome).print();
    Ok(Exit::Done)
}
