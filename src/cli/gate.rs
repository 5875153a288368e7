//! `vibe gate`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};

use super::{Global, invocation, resume};
use crate::agents::{Agents, Billing};
use crate::config::Config;
use crate::engine::Workspace;
use crate::model::{Decision, ExceptionKind, Exit, Judge, ReviewStatus, RunState, Timestamp, Turn};
use crate::process::Launcher;
use crate::process::os::Interrupts;
use crate::store::gate_report;
use crate::store::records::{self, Publisher};
use crate::text::file;
use crate::view::{Screen, list, print_json};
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
            let mut gates = records::judge_index(&state, &Config::of_run(&state)?);
            gates.retain(|entry| gate.is_none_or(|gate| gate == entry.judge));
            if json {
                print_json(&serde_json::json!({ "gates": gates }))
            } else {
                list::gates(&gates).print()
            }
        }
        GateCommand::Report(Target { run, gate }) => {
            let state = workspace.archive.find(&run)?.load()?;
            let wanted =
                Judge::ALL.into_iter().filter(|each| gate.is_none_or(|gate| gate == *each));
            let reports: Vec<String> =
                wanted.filter_map(|gate| gate_report::latest(&state, gate)).collect();
            ensure!(
                !reports.is_empty(),
                "there is no verdict to report yet. See `vibe gate list {}`",
                state.id
            );
            Screen::say(reports.join("\n---\n\n").trim_end());
        }
        GateCommand::Retry(target) => {
            change(&workspace, target, "will be judged again", workflow::retry)?
        }
        GateCommand::Skip(waiver) => waive(&workspace, waiver, ExceptionKind::Skipped).await?,
        GateCommand::Override(waiver) => {
            waive(&workspace, waiver, ExceptionKind::Overridden).await?
        }
        GateCommand::Import { run, gate, file } => {
            let report = gate_report::parse(&file::read(&file, REPORT_LIMIT)?, gate)
                .map_err(|error| error.in_file(&file))?;
            let by = identity(&workspace).await?;
            let done = format!("has the imported decision {}", report.decision);
            change(
                &workspace,
                Target { run, gate: Some(gate) },
                &done,
                |state, config, now, gate| {
                    workflow::import(
                        state,
                        config,
                        now,
                        (gate, &report.request),
                        (report.decision, report.judgement),
                        by,
                    )
                },
            )?;
        }
        GateCommand::Discuss(target) => discuss(&workspace, target).await?,
    }
    Ok(Exit::Done)
}

async fn waive(
    workspace: &Workspace,
    Waiver { target, reason }: Waiver,
    kind: ExceptionKind,
) -> Result<()> {
    ensure!(!reason.trim().is_empty(), "--reason is blank. Say why the gate may be passed");
    let by = identity(workspace).await?;
    change(
        workspace,
        target,
        &format!("is {kind} for the input as it is now"),
        |state, config, now, gate| workflow::waive(state, config, now, (gate, kind), reason, by),
    )
}

/// Makes one change to a stopped run's gate, and records it.
fn change(
    workspace: &Workspace,
    target: Target,
    done: &str,
    edit: impl FnOnce(&mut RunState, &Config, Timestamp, Judge) -> Result<(), JudgeError>,
) -> Result<()> {
    let run = workspace.archive.find(&target.run)?;
    let _lock = resume::lock_run(&run, &run.load()?, false)?;
    let mut state = run.load()?;
    let config = Config::of_run(&state)?;
    let gate = target.gate.map_or_else(|| gate_in_the_way(&state, &config), Ok)?;
    edit(&mut state, &config, Timestamp::now(), gate)?;
    run.save(&state)?;
    run.save_checkpoint(&state)?;
    Publisher::sparing_plan().publish(&run, &state, &config)?;
    Screen::say(format!("{gate} {done}. To go on: vibe resume {}", run.id));
    let still_blocks = |entry: &records::JudgeEntry| {
        entry.status == ReviewStatus::Completed && entry.decision == Some(Decision::RequestChanges)
    };
    for entry in records::judge_index(&state, &config).into_iter().filter(still_blocks) {
        Screen::say(format!("  ! {} stands at changes requested.", entry.judge));
    }
    if let Some(check) = state.verification.failed_check() {
        Screen::say(format!("  ! The {} gate still fails, and nothing waives that.", check.name));
    }
    Ok(())
}

fn gate_in_the_way(state: &RunState, config: &Config) -> Result<Judge> {
    let mut gates = records::judge_index(state, config);
    gates.retain(|entry| match entry.status {
        ReviewStatus::Completed => entry.decision == Some(Decision::RequestChanges),
        status => status == ReviewStatus::Failed,
    });
    match &gates[..] {
        [only] => Ok(only.judge),
        _ => Err(anyhow!(
            "name the gate: architecture-plan, validation-adequacy or final-diff. See `vibe gate list {}`",
            state.id
        )),
    }
}

/// Outside a repository git still knows who the user is.
async fn identity(workspace: &Workspace) -> Result<String> {
    let identity = crate::repo::identity(&Launcher::default(), &workspace.root).await;
    identity.context("this is recorded under your git identity. Set user.name and user.email")
}

async fn discuss(workspace: &Workspace, target: Target) -> Result<()> {
    let state = workspace.archive.find(&target.run)?.load()?;
    let config = invocation::resolve(&state.project_config.in_effect, &state.flags)?.config;
    let gate = target.gate.map_or_else(|| gate_in_the_way(&state, &config), Ok)?;
    let seat = config.seat(gate.row().role);
    let key = workflow::conversation_key(&state, Turn::Judge { judge: gate, round: 0, part: None });
    let conversation = state
        .agents
        .conversations
        .get(&key)
        .filter(|conversation| conversation.provider == seat.provider);
    let id = conversation.and_then(|conversation| conversation.id.as_deref());
    let id = id.with_context(|| {
        format!("the {} has had no conversation on {} in this run", seat.role, seat.provider)
    })?;

    let worktree = workspace.archive.worktree(&state.id);
    let (launcher, dir) =
        (Launcher::default(), if worktree.is_dir() { &worktree } else { &workspace.root });
    let agents = Agents {
        launcher: &launcher,
        config: &config,
        dir,
        billing: Billing::decide(&launcher, &config, dir).await,
    };
    let (command, _files) =
        agents.discussion(&seat, id).await.map_err(|failure| anyhow!(failure.message))?;
    // Ctrl-C is the CLI's to handle now.
    let _ignored = Interrupts::listen()?;
    let status = command.interactive().await?;
    ensure!(status.success(), "{} ended with {status}", seat.provider);
    Ok(())
}
