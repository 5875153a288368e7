//! `vibe run` and `vibe plan`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::invocation::{Invocation, InvocationArgs};
use super::{Global, unmet};
use crate::engine::guards::NOT_A_REPOSITORY;
use crate::model::{Exit, Goal};
use crate::text::{file, units};

/// At these sizes the task and the context still fit into one Codex prompt with a plan and a diff.
const TASK_LIMIT: u64 = 128 << 10;
const CONTEXT_LIMIT: u64 = 256 << 10;

#[derive(Args)]
pub struct RunArgs {
    /// What to do, or - to read that from stdin
    #[arg(required_unless_present = "file")]
    task: Vec<String>,
    /// Read the task from this file
    #[arg(long, conflicts_with = "task")]
    file: Option<PathBuf>,
    /// A file of background for the agents
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Carry uncommitted changes along, as a commit of their own
    #[arg(long)]
    allow_dirty: bool,
    #[command(flatten)]
    pub invocation: InvocationArgs,
}

pub async fn run(global: &Global, args: RunArgs, goal: Goal) -> Result<Exit> {
    let task = match (&args.file, &args.task[..]) {
        (Some(path), _) if path.as_os_str() != "-" => file::read(path, TASK_LIMIT)?,
        (None, words) if words != ["-"] => words.join(" "),
        _ => file::read_from(std::io::stdin(), "the task on stdin".into(), TASK_LIMIT)?,
    };
    let task = task.trim().to_owned();
    ensure!(!task.is_empty(), "the task is empty. Say what to do: vibe run \"Add a --json flag\"");
    if task.len() as u64 > TASK_LIMIT {
        bail!("the task is larger than the limit of {}; shorten it", units::bytes(TASK_LIMIT));
    }
    let context = args.context.map(|path| file::read(&path, CONTEXT_LIMIT)).transpose()?;

    let workspace = global.checkout()?;
    if goal.has_code() && workspace.repo.is_none() {
        return Err(unmet(NOT_A_REPOSITORY));
    }
    let invocation = Invocation::create(workspace, task, goal, &args.invocation, |state| {
        state.extra_context = context;
        state.checkout.allow_dirty = args.allow_dirty;
    });
    invocation.await?.drive(global, &args.invocation).await
}
