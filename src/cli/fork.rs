//! `vibe fork`.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::flags::Flags;
use super::{Global, invocation, resume};
use crate::config;
use crate::model::{Exit, Goal, RunState, Timestamp};
use crate::repo::Repo;
use crate::store::records::Publisher;
use crate::store::{Liveness, StoreError};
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
    // A damaged state is one of the reasons to fork.
    let latest = match parent.load() {
        Err(StoreError::Damaged { .. }) => None,
        loaded => Some(loaded?),
    };
    let Some(n) = args.at.filter(|n| parent.has_checkpoint(*n)) else {
        list::checkpoints(&parent.id, &parent.checkpoints()).print();
        return args
            .at
            .map_or(Ok(Exit::Done), |n| bail!("run {} has no checkpoint {n}", parent.id));
    };
    let liveness = parent.liveness();
    let is_at_rest = matches!(liveness, Liveness::NotRunning | Liveness::Interrupted);
    ensure!(
        is_at_rest || args.force,
        "run {} is locked ({liveness}). Wait for it, or pass --force",
        parent.id
    );

    let mut state = parent.load_checkpoint(n)?;
    let checkpoint = state
        .checkpoint
        .clone()
        .with_context(|| format!("checkpoint-{n}.json is not a checkpoint"))?;
    // The checkout may hold what the parent's agents did to the config after that point.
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
    state.checkout.head_sha =
        carrier.and_then(|parent| parent.checkout.base_sha).or(state.checkout.head_sha);
    if let Some(repo) = &workspace.repo
        && state.checkout.target.is_some()
        && !(config.git.use_branch || config.git.worktree)
    {
        ensure!(
            repo.head_commit()? == state.checkout.head_sha || args.flags.has_no_branch(),
            "going back to checkpoint {n} takes a branch, and git.useBranch is off. Add --set \
             git.useBranch=true, or --no-branch to go on from the checkout as it is"
        );
    }
    let repo = workspace.repo.as_ref().filter(|_| {
        state.checkout.target.is_some() && (config.git.use_branch || config.git.worktree)
    });
    if let Some(repo) = repo.filter(|_| checkpoint.commit.is_none()) {
        commit_loose_work(repo, &mut state).await?;
    }
    if let (Some(repo), Some(commit)) = (repo, &state.checkout.head_sha) {
        ensure!(
            repo.commit_named(commit.as_str())?.is_some(),
            "checkpoint {n} is at commit {commit}, which this repository no longer has"
        );
    }
    let now = Timestamp::now();
    let run = workspace.archive.create_run(&state.task, now)?;
    let mut state = workflow::fork(state, &checkpoint, run.id.clone(), now);
    state.checkout.branch = repo.map(|_| format!("{}{}", *config.git.branch_prefix, run.id));
    if let (Some(repo), Some(branch), Some(commit)) =
        (repo, &state.checkout.branch, &state.checkout.head_sha)
    {
        repo.create_branch(branch, commit).await?;
    }
    Publisher::default().publish(&run, &state, config)?;
    run.save(&state)?;

    let branch = state
        .checkout
        .branch
        .as_ref()
        .map(|branch| format!(", on branch {branch}"))
        .unwrap_or_default();
    resolved
        .warnings
        .iter()
        .chain(&config_warning)
        .for_each(|warning| Screen::say(format!("  ! {warning}")));
    Screen::say(format!(
        "Forked {} at checkpoint {n} ({}){branch}.",
        parent.id, checkpoint.boundary
    ));
    let flag =
        if state.goal == Goal::Plan && state.plan.is_approved() { " --implement" } else { "" };
    Screen::say(format!(
        "Your checkout is as it was. To start the fork: vibe resume {}{flag}",
        run.id
    ));
    Ok(Exit::Done)
}

/// With `git.commitEachRound` off, the work of a checkpoint is a tree that no commit holds.
async fn commit_loose_work(repo: &Repo, state: &mut RunState) -> Result<()> {
    if let Some(work) = &state.work {
        let message = format!("vibe: the work of run {} so far", state.id);
        state.checkout.head_sha =
            Some(repo.loose_commit(&work.tree, state.checkout.head_sha.as_ref(), &message).await?);
    }
    Ok(())
}
