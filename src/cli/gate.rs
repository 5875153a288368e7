//! `vibe gate`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};

use super::{Global, invocation, print, resume};
use crate::agents::{Agents, Setup};
use crate::config::Config;
use crate::engine::Workspace;
use crate::model::{ExceptionKind, Exit, Judge, ReviewStatus, RunState, Timestamp, Turn};
use crate::process::Launcher;
use crate::process::os::Interrupts;
use crate::store::Commands;
use crate::store::gate_report::{self, Imported};
use crate::store::records::{self, Publisher};
use crate::text::file;
use crate::view::{Screen, list};
use crate::workflow::{self, JudgeError};

const REPORT_LIMIT: u64 = 256 << 10;

#[derive(Subcommand)]
pub enum GateCommand {
    /// Show each gate's status
    List {
        /// The run's id, or any unique part of it
        run: String,
        /// [default: all three]
        gate: Option<Judge>,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Print a gate's report, or all of them
    Report(Target),
    /// Have the next resume ask the judge again
    Retry(Target),
    /// Go on without this gate's verdict
    Skip(Waiver),
    /// Go on in spite of this gate's verdict
    Override(Waiver),
    /// Take a report that a person or another tool wrote as this gate's verdict
    Import {
        /// The run's id, or any unique part of it
        run: String,
        gate: Judge,
        /// The report, in the format of `vibe gate report`
        file: PathBuf,
    },
    /// Talk to a read-only copy of this gate's judge
    Discuss(Target),
}

#[derive(Args)]
pub struct Target {
    /// The run's id, or any unique part of it
    run: String,
    /// [default: the one gate that is in the run's way]
    gate: Option<Judge>,
}

#[derive(Args)]
pub struct Waiver {
    #[command(flatten)]
    target: Target,
    /// Why. It is recorded with your git identity, and shown with the result
    #[arg(long)]
    reason: String,
}

pub async fn gate(global: &Global, command: GateCommand) -> Result<Exit> {
    let workspace = global.workspace()?;
    match command {
        GateCommand::List { run, gate, json } => {
            let state = workspace.archive.find(&run)?.load()?;
            let mut judges = records::judge_index(&state, &Config::of_run(&state)?);
            judges.retain(|entry| gate.is_none_or(|wanted| wanted == entry.judge));
            print(json, &serde_json::json!({ "gates": judges }), |_| list::gates(&judges));
        }
        GateCommand::Report(Target { run, gate }) => {
            let run = workspace.archive.find(&run)?;
            let state = run.load()?;
            let judges = gate.as_ref().map_or(&Judge::ALL[..], std::slice::from_ref);
            let reports = judges.iter().filter_map(|judge| gate_report::latest(&state, *judge));
            let text = Vec::from_iter(reports).join("\n---\n\n");
            ensure!(
                !text.is_empty(),
                "there is no verdict to report yet. See `{}`",
                global.commands(&run).to("gate list")
            );
            Screen::say(text.trim_end());
        }
        GateCommand::Retry(target) => {
            change(global, &workspace, target, "will be judged again", workflow::retry)?
        }
        GateCommand::Skip(args) => waive(global, &workspace, args, ExceptionKind::Skipped).await?,
        GateCommand::Override(args) => {
            waive(global, &workspace, args, ExceptionKind::Overridden).await?
        }
        GateCommand::Import { run, gate, file } => {
            let report = gate_report::parse(&file::read(&file, REPORT_LIMIT)?, gate);
            let Imported { request, decision, judgement } = report.map_err(|e| e.in_file(&file))?;
            let by = identity(&workspace).await?;
            let done = format!("has the imported decision {decision}");
            let target = Target { run, gate: Some(gate) };
            change(global, &workspace, target, &done, |state, config, now, judge| {
                workflow::import(state, config, now, (judge, &request), (decision, judgement), by)
            })?;
        }
        GateCommand::Discuss(target) => discuss(global, &workspace, target).await?,
    }
    Ok(Exit::Done)
}

async fn waive(
    global: &Global,
    workspace: &Workspace,
    waiver: Waiver,
    kind: ExceptionKind,
) -> Result<()> {
    let Waiver { target, reason } = waiver;
    ensure!(!reason.trim().is_empty(), "--reason is blank. Say why the gate may be passed");
    let by = identity(workspace).await?;
    let done = format!("is {kind} for the input as it is now");
    change(global, workspace, target, &done, |state, config, now, judge| {
        workflow::waive(state, config, now, (judge, kind), reason, by)
    })
}

/// Applies `edit` to one judge of a stopped run, saves the run, and tells the user what was `done`.
fn change(
    global: &Global,
    workspace: &Workspace,
    target: Target,
    done: &str,
    edit: impl FnOnce(&mut RunState, &Config, Timestamp, Judge) -> Result<(), JudgeError>,
) -> Result<()> {
    let run = workspace.archive.find(&target.run)?;
    let (_lock, mut state) = resume::lock_and_load(&run, false)?;
    let config = Config::of_run(&state)?;
    let commands = global.commands(&run);
    let judge = target.judge(&state, &config, &commands)?;
    edit(&mut state, &config, Timestamp::now(), judge)?;
    run.save(&state)?;
    run.save_checkpoint(&state)?;
    Publisher::sparing_plan().publish(&run, &state, &config)?;
    Screen::say(format!("{judge} {done}. To go on: {}", commands.resume("")));
    for entry in records::judge_index(&state, &config).iter().filter(|e| e.requests_changes()) {
        Screen::say(format!("  ! {} stands at changes requested.", entry.judge));
    }
    if let Some(check) = state.verification.failed_check() {
        Screen::say(format!("  ! The {} gate still fails, and nothing waives that.", check.name));
    }
    Ok(())
}

impl Target {
    /// The judge that the user named, or else the only one that blocks the run.
    fn judge(&self, state: &RunState, config: &Config, commands: &Commands) -> Result<Judge> {
        let mut blocking = records::judge_index(state, config);
        blocking.retain(|entry| entry.requests_changes() || entry.status == ReviewStatus::Failed);
        let names = "architecture-plan, validation-adequacy or final-diff";
        match (self.gate, &blocking[..]) {
            (Some(named), _) => Ok(named),
            (None, [only]) => Ok(only.judge),
            _ => bail!("name the gate: {names}. See `{}`", commands.to("gate list")),
        }
    }
}

/// The user's git identity. This also works outside a repository, from git's global config.
async fn identity(workspace: &Workspace) -> Result<String> {
    let identity = crate::repo::identity(&Launcher::default(), &workspace.root).await;
    identity.context("this is recorded under your git identity. Set user.name and user.email")
}

async fn discuss(global: &Global, workspace: &Workspace, target: Target) -> Result<()> {
    let run = workspace.archive.find(&target.run)?;
    let state = run.load()?;
    let config = invocation::resolve(&state.project_config.in_effect, &state.flags)?.config;
    let judge = target.judge(&state, &config, &global.commands(&run))?;
    let seat = config.seat(judge.row().role);
    let key = workflow::conversation_key(&state, Turn::Judge { judge, round: 0, part: None });
    let conversation = state.agents.conversations.get(&key).filter(|c| c.provider == seat.provider);
    let Some(id) = conversation.and_then(|conversation| conversation.id.as_deref()) else {
        bail!("the {} has had no conversation on {} in this run", seat.role, seat.provider)
    };

    let worktree = workspace.archive.worktree(&state.id);
    let dir = if worktree.is_dir() { &worktree } else { &workspace.root };
    let launcher = &Launcher::default();
    let agents = Agents { launcher, config: &config, dir, setup: &Setup::default() };
    let agents = Agents { setup: &agents.plain_setup().await, ..agents };
    let discussion = agents.discussion(&seat, id).await;
    let (command, _files) = discussion.map_err(|failure| anyhow!(failure.message))?;
    // Listening keeps Ctrl-C from ending vibe, so that the agent's CLI can handle it.
    let _ignored = Interrupts::listen()?;
    let status = command.interactive().await?;
    ensure!(status.success(), "{} ended with {status}", seat.provider);
    Ok(())
}
