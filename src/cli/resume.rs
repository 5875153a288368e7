//! `vibe resume`.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::invocation::{self, Invocation, InvocationArgs};
use super::{Global, unmet};
use crate::config::{self, Config};
use crate::engine::{self, Workspace, guards};
use crate::model::{Actor, Event, EventKind, Exit, Goal, Head, ProjectConfig, RunState, Timestamp};
use crate::process::Mark;
use crate::store::records::{PLAN, Publisher};
use crate::store::{Archive, Holder, Listing, Liveness, Lock, RUN_LOCK, RunDir};
use crate::text::units;
use crate::view::{Console, Mode};
use crate::workflow::{self, Reentry};

#[derive(Args, Default)]
pub struct ResumeArgs {
    /// The run's id, or any unique part of it [default: the latest unfinished run]
    pub run: Option<String>,
    /// Go on from a plan to its implementation
    #[arg(long)]
    implement: bool,
    /// A steer for the next turn
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Carry uncommitted changes along, as a commit of their own
    #[arg(long)]
    allow_dirty: bool,
    /// Take over a lock whose holder cannot be checked, such as one from another machine
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub invocation: InvocationArgs,
}

impl ResumeArgs {
    pub fn for_run(run: &RunDir) -> Self {
        Self { run: Some(run.id.to_string()), ..Self::default() }
    }
}

pub async fn resume(global: &Global, args: ResumeArgs) -> Result<Exit> {
    let workspace = global.workspace()?;
    let run = match &args.run {
        Some(wanted) => workspace.archive.find(wanted)?,
        None => latest_that_fits(&workspace.archive, args.implement)?,
    };
    // Loaded once before the lock too, so that a run which cannot be opened is left untouched.
    let lock = lock_run(&run, &run.load()?, args.force)?;
    let mut state = run.load()?;
    let implements = args.implement && state.goal == Goal::Plan;
    let was_complete = state.is_finished();

    let new_flags = &args.invocation.flags.0;
    state.flags = config::merge_flags(&state.flags, new_flags);
    let config_warning;
    (state.project_config, config_warning) = project_config(&workspace, &state)?;
    let resolved = invocation::resolve(&state.project_config.in_effect, &state.flags)?;
    if was_complete && !implements && !can_now_verify(&state, &resolved.config) {
        return repeat_summary(global.mode(args.invocation.json), &state, &run, lock);
    }
    if state.checkout.target.is_none() && state.goal.has_plan() {
        state.checkout.in_worktree = resolved.config.git.worktree;
    } else if new_flags
        .iter()
        .any(|flag| flag.key == "git.worktree" && flag.value != state.checkout.in_worktree)
    {
        bail!(
            "run {0} cannot move into or out of a worktree now. A fork can: see `vibe fork {0}`",
            run.id
        );
    }
    if args.invocation.flags.has_no_branch() && !state.checkout.in_worktree {
        require_work_here(&workspace, &state)?;
        state.checkout.target = None;
    }
    require_own_branch(&workspace, &state)?;
    if implements && workspace.repo.is_none() {
        return Err(unmet(guards::NOT_A_REPOSITORY));
    }
    state.checkout.allow_dirty |= args.allow_dirty;

    let answers = run.user_answers(&state)?;
    let unanswered = state
        .stop
        .iter()
        .flat_map(|stop| stop.questions().to_vec())
        .filter(|_| answers.is_none())
        .collect();
    let has_answers = answers.is_some();
    let reentry = Reentry {
        answers,
        edited_plan: edited_plan(&run, &state)?,
        note: args.note,
        implement: implements,
    };
    let goal = if implements { Goal::Change } else { state.goal };
    let checkout =
        invocation::lock_checkout(&workspace, goal, state.checkout.in_worktree.then_some(&run.id))?;
    let is_forced = matches!(lock.found.0, Liveness::Unknown | Liveness::Running);

    let mut invocation =
        Invocation::take_over(workspace, run, resolved, state, (lock, checkout)).await?;
    let Invocation { context, state, start, .. } = &mut invocation;
    (start.resumed, start.skip_probe, start.unanswered) =
        (true, args.invocation.skip_probe, unanswered);
    start.remarks.extend(config_warning.map(EventKind::warning));
    // A kill may have come between a state and its checkpoint.
    context.run.save_checkpoint(state)?;
    engine::recover_turns(context, state, !is_forced);
    workflow::reenter(state, &context.config, Timestamp::now(), reentry);
    if has_answers {
        // The answers are in the state before their page is filed away.
        context.run.save(state)?;
        context.run.retire_needs_input("answered", state.plan.round())?;
    }
    invocation.drive(global, args.invocation.json).await
}

fn latest_that_fits(archive: &Archive, implement: bool) -> Result<RunDir> {
    if implement {
        return archive
            .latest(|run| run.status == "planned")?
            .context("no finished plan is waiting. See `vibe list`");
    }
    let is_waiting = |run: &Listing| {
        run.phase.as_deref() != Some("complete") && run.liveness != Liveness::Running
    };
    // A stand-alone review that ended by asking for changes is rarely the run that the user means.
    let is_ended_review =
        |run: &Listing| run.goal.as_deref() == Some("review") && run.status == "stalled";
    let is_ours = |run: &Listing| run.format_version.is_some() || run.status == "unreadable";
    let choices: [&dyn Fn(&Listing) -> bool; 3] =
        [&|run| is_waiting(run) && !is_ended_review(run), &is_waiting, &|run| {
            run.standing() == "unverified"
        }];
    for fits in choices {
        if let Some(run) = archive.latest(|run| is_ours(run) && fits(run))? {
            return Ok(run);
        }
    }
    bail!("no run is waiting to be resumed. See `vibe list`")
}

/// The lock of a run that nobody else is working on.
pub fn lock_run(run: &RunDir, state: &RunState, force: bool) -> Result<Lock> {
    let describe = |holder: Option<&Holder>| {
        let who = holder.map(|holder| {
            format!(
                " by pid {} on {}, since {}",
                holder.pid,
                holder.host,
                holder.started_at.local()
            )
        });
        let seen = state.last_activity_at.map(|time| {
            format!("; last active {} ago", units::duration(Timestamp::now().since(time)))
        });
        format!("run {} is locked{}{}", run.id, who.unwrap_or_default(), seen.unwrap_or_default())
    };
    let lock = match run.lock() {
        Err(_) if run.liveness() == Liveness::Unknown => {
            ensure!(
                force,
                "the lock of run {} cannot be read. If it is not running, use `vibe resume --force`",
                run.id
            );
            run.remove(RUN_LOCK);
            run.lock()?
        }
        lock => lock?,
    };
    match lock {
        Err(holder) => {
            bail!("{}. It is running: wait for it, or end that process", describe(holder.as_ref()))
        }
        Ok(lock)
            if force || matches!(lock.found.0, Liveness::NotRunning | Liveness::Interrupted) =>
        {
            Ok(lock)
        }
        Ok(lock) => bail!(
            "{}. vibe cannot rule out that it is still running. If you can, use `vibe resume --force`",
            describe(lock.found.1.as_ref())
        ),
    }
}

/// The project's file with the user's edits since the run last ran, and without any agent's. With it
/// comes a warning if there is an edit that could be either's.
pub fn project_config(
    workspace: &Workspace,
    state: &RunState,
) -> Result<(ProjectConfig, Option<String>)> {
    let known = &state.project_config;
    let is_unscanned = state
        .work
        .as_ref()
        .is_some_and(|work| !matches!(work.unscanned, None | Some(Actor::Judges | Actor::User)));
    let agent_had_it_last = !state.checkout.in_worktree
        && (is_unscanned || state.agents.in_flight.iter().any(|flight| flight.turn.writes()));
    Ok(match config::read_project_file(&workspace.root) {
        file if agent_had_it_last => {
            let last_seen = file.unwrap_or_default();
            let warning = (![&known.last_seen, &known.in_effect].contains(&&last_seen)).then(|| {
                format!(
                    "{} has changed since the run was killed or just before, and an agent may have \
                     done it. This run will not obey the change. If it is yours, resume with \
                     --set <key>=<value>.",
                    config::PROJECT_FILE
                )
            });
            (ProjectConfig { last_seen, ..known.clone() }, warning)
        }
        Err(_) if known.last_seen.is_null() => (known.clone(), None),
        file => (config::follow_user_edits(known, file?), None),
    })
}

/// This has to come before anything is saved. Otherwise another branch's config would be taken for
/// the user's edits.
fn require_own_branch(workspace: &Workspace, state: &RunState) -> Result<()> {
    let Some(repo) = workspace.repo.as_ref().filter(|_| !state.checkout.in_worktree) else {
        return Ok(());
    };
    let will_be_remade = match (&state.checkout.target, &state.checkout.branch) {
        (Some(Head::Branch(target)), Some(own)) => target == own && repo.branch_tip(own)?.is_none(),
        _ => false,
    };
    match guards::wrong_branch(&state.checkout, repo)? {
        Some(problem) if !will_be_remade => {
            bail!("{problem} To commit where you are instead, pass --no-branch.")
        }
        _ => Ok(()),
    }
}

/// Refuses to go on in a checkout that lacks the run's commits, where it would seem that the user
/// had undone them.
fn require_work_here(workspace: &Workspace, state: &RunState) -> Result<()> {
    let (Some(repo), Some(work), Some(tip)) =
        (&workspace.repo, &state.work, &state.checkout.head_sha)
    else {
        return Ok(());
    };
    let has_it = state.checkout.head_sha == state.checkout.base_sha
        || state.checkout.target == Some(repo.head()?)
        || repo.head_tree()? == work.tree
        || repo.head_commit()?.is_some_and(|head| repo.contains(&head, tip));
    ensure!(
        has_it,
        "the run's commits are not on {}. Run `git merge {}` first",
        repo.head()?,
        tip.short()
    );
    Ok(())
}

/// After a kill the file may be stale or an agent's doing, so only a clean stop makes it the user's.
fn edited_plan(run: &RunDir, state: &RunState) -> Result<Option<String>> {
    let Some(version) = state.plan.latest().filter(|_| state.stop.is_some()) else {
        return Ok(None);
    };
    let differs = |text: &String| {
        !text.trim().is_empty()
            && !text.split_whitespace().eq(version.document().split_whitespace())
    };
    Ok(run.read_text(PLAN)?.filter(differs))
}

/// A run that ended unverified is worth reopening once its checks have changed.
fn can_now_verify(state: &RunState, config: &Config) -> bool {
    state.exit() == Some(Exit::Unverified)
        && !Config::of_run(state).is_ok_and(|before| before.checks(None) == config.checks(None))
}

fn repeat_summary(mode: Mode, state: &RunState, run: &RunDir, mut lock: Lock) -> Result<Exit> {
    // A kill may have come between the last state and what is made from it.
    let config = Config::of_run(state)?;
    lock.sign(&run.id, Mark::default().token)?;
    run.save_checkpoint(state)?;
    Publisher::sparing_plan().publish(run, state, &config)?;

    let mut console = Console::new(mode, false);
    for kind in [
        EventKind::note(format!("Run {} has already finished.", state.id)),
        EventKind::ended(state),
    ] {
        console.show(&Event { at: Timestamp::now(), kind });
    }
    Ok(invocation::sum_up(console, state, &config, run))
}
