//! `vibe fork`.

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::flags::Flags;
use super::{Global, invocation, resume};
use crate::config;
use crate::model::{Exit, Goal, Timestamp};
use crate::store::StoreError;
use crate::store::records::Publisher;
use crate::view::{Screen, list};
use crate::workflow;

#[derive(Args)]
pub struct ForkArgs {
    /// The run's id, or any unique part of it
    run: String,
    /// The checkpoint to start from. Without it, they are listed
    #[arg(long, value_name = "N")]
    at: Option<u32>,
    /// Fork even though the run may be running
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: Flags,
}

pub async fn fork(global: &Global, args: ForkArgs) -> Result<Exit> {
    let workspace = global.workspace()?;
    let parent = workspace.archive.find(&args.run)?;
    // A damaged state is not an error here, since forking is the way to recover from it.
    let latest = match parent.load() {
        Err(StoreError::Damaged { .. }) => None,
        loaded => Some(loaded?),
    };
    let id = &parent.id;
    let Some(n) = args.at.filter(|n| parent.has_checkpoint(*n)) else {
        list::checkpoints(id, &parent.checkpoints(), &global.commands(&parent)).print();
        return args.at.map_or(Ok(Exit::Done), |n| bail!("run {id} has no checkpoint {n}"));
    };
    let liveness = parent.liveness();
    if !liveness.is_at_rest() && !args.force {
        bail!("run {id} is locked ({liveness}). Wait for it, or pass --force");
    }

    let mut state = parent.load_checkpoint(n)?;
    workflow::leave_draft_behind(&mut state);
    let Some(checkpoint) = state.checkpoint.clone() else {
        bail!("checkpoint-{n}.json is not a checkpoint")
    };
    // The parent's agents may have edited the config after the checkpoint. Only its latest state
    // can tell those edits from the user's.
    let config_warning;
    (state.project_config, config_warning) =
        resume::project_config(&workspace, latest.as_ref().unwrap_or(&state))?;
    state.flags = config::merge_flags(&state.flags, &args.flags.0);
    let resolved = invocation::resolve(&state.project_config.in_effect, &state.flags)?;
    let config = &resolved.config;
    state.config = serde_json::to_value(config)?;

    // If the parent carried uncommitted changes after this checkpoint, its plan was made with them
    // in place, so the fork starts from the commit that holds them.
    let carrier = latest.filter(|parent| parent.checkout.allow_dirty && state.work.is_none());
    let head = &mut state.checkout.head_sha;
    *head = carrier.and_then(|parent| parent.checkout.base_sha).or(head.take());
    let repo = workspace.repo.as_ref().filter(|_| state.checkout.target.is_some());
    let uses_branch = config.git.use_branch || config.git.worktree;
    if let Some(repo) = repo.filter(|_| !uses_branch) {
        ensure!(
            repo.head_commit()? == *head || args.flags.has_no_branch(),
            "going back to checkpoint {n} takes a branch, and git.useBranch is off. Add --set \
             git.useBranch=true, or --no-branch to go on from the checkout as it is"
        );
    }
    let repo = repo.filter(|_| uses_branch);
    // With `git.commitEachRound` off, no commit holds the checkpoint's work yet.
    if let (Some(repo), Some(work), None) = (repo, &state.work, &checkpoint.commit) {
        let message = format!("vibe: the work of run {} so far", state.id);
        *head = Some(repo.loose_commit(&work.tree, head.as_ref(), &message).await?);
    }
    if let (Some(repo), Some(commit)) = (repo, head)
        && repo.commit_named(commit.as_str())?.is_none()
    {
        bail!("checkpoint {n} is at commit {commit}, which this repository no longer has");
    }
    let now = Timestamp::now();
    let run = workspace.archive.create_run(&state.task, now)?;
    let mut state = workflow::fork(state, &checkpoint, run.id.clone(), now);
    let branch = format!("{}{}", *config.git.branch_prefix, run.id);
    state.checkout.branch = repo.map(|_| branch.clone());
    if let (Some(repo), Some(commit)) = (repo, &state.checkout.head_sha) {
        repo.create_branch(&branch, commit).await?;
    }
    Publisher::default().publish(&run, &state, config)?;
    run.save(&state)?;

    for warning in resolved.warnings.iter().chain(&config_warning) {
        Screen::say(format!("  ! {warning}"));
    }
    let on_branch = repo.map(|_| format!(", on branch {branch}")).unwrap_or_default();
    Screen::say(format!("Forked {id} at checkpoint {n} ({}){on_branch}.", checkpoint.boundary));
    let is_planned = state.goal == Goal::Plan && state.plan.is_approved();
    let command = global.commands(&run).resume(if is_planned { "--implement" } else { "" });
    Screen::say(format!("Your checkout is as it was. To start the fork: {command}"));
    Ok(Exit::Done)
}
