//! `vibe resume`.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::invocation::{self, Invocation, InvocationArgs};
use super::{Global, input, reopening, unmet};
use crate::config::{self, Config, PROJECT_FILE};
use crate::engine::{self, Workspace, guards};
use crate::model::{
    Actor, CheckOutcome, Event, EventKind, Exit, Goal, Head, ProjectConfig, RunState, Setting,
    Timestamp,
};
use crate::process::Mark;
use crate::store::records::{PLAN, Publisher};
use crate::store::{Holder, Listing, Liveness, Lock, RUN_LOCK, RunDir};
use crate::text::{self, units};
use crate::view::Console;
use crate::workflow::{self, Reentry};

#[derive(Args, Default)]
pub struct ResumeArgs {
    /// The run's id, or any unique part of it [default: the latest that has more to do]
    pub run: Option<String>,
    /// Go on from a plan to its implementation
    #[arg(long)]
    implement: bool,
    /// A steer for the next turn or, for a finished run, a further request. - reads it from stdin
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Merge the branch that the run started from, then verify and review the result
    #[arg(long, conflicts_with = "implement")]
    update: bool,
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
    let note = args.note.as_deref().map(|typed| input::request("note", typed)).transpose()?;
    let workspace = global.workspace()?;
    let run = match &args.run {
        Some(wanted) => workspace.archive.find(wanted)?,
        None => latest_that_fits(&workspace, &args)?,
    };
    let (lock, mut state) = lock_and_load(&run, args.force)?;
    let implements = args.implement && state.goal == Goal::Plan;
    let mut remarks = Vec::new();
    if args.implement && !implements {
        remarks.push(EventKind::warning(
            "--implement changes nothing, since this is not a plan alone.",
        ));
    }
    let update = match args.update {
        true => reopening::update(&workspace, &state, note.as_deref(), &mut remarks).await?,
        false => None,
    };
    ensure!(
        note.is_none() || !state.is_finished() || state.goal != Goal::Review,
        "a finished review takes no note. Review again with it: vibe review \"<what the change is for>\""
    );
    let has_more_to_do = implements
        || note.is_some()
        || update.is_some()
        || reopening::has_new_commits(&workspace, &state);
    let new_flags = &args.invocation.flags.0;
    let edited_plan = edited_plan(&run, &state)?;
    state.flags = config::merge_flags(&state.flags, new_flags);
    if state.is_finished() {
        if !has_more_to_do && !can_now_verify(&workspace, &state, new_flags)? {
            // The edits to a plan alone are kept for its implementation.
            remarks.extend(unused(&args, edited_plan.is_some() && state.goal.has_code()));
            return repeat_summary(global, &args.invocation, &state, (&run, lock), remarks);
        }
        if !args.invocation.flags.has_no_branch() {
            remarks.extend(reopening::return_to_branch(&workspace, &state).await?);
        }
    }

    let config_warning;
    (state.project_config, config_warning) = project_config(&workspace, &state)?;
    let resolved = invocation::resolve(&state.project_config.in_effect, &state.flags)?;
    let mut worktree_flags = new_flags.iter().filter(|flag| flag.key == "git.worktree");
    if state.checkout.target.is_none() && !state.goal.is_review() {
        state.checkout.in_worktree = resolved.config.git.worktree;
    } else if worktree_flags.any(|flag| flag.value != state.checkout.in_worktree) {
        let id = &run.id;
        bail!(
            "run {id} cannot move into or out of a worktree now. A fork can: see `vibe fork {id}`"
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
    let has_answers = answers.is_some();
    let reentry = Reentry { answers, edited_plan, note, implement: implements, update };
    let goal = if implements { Goal::Change } else { state.goal };
    let worktree = state.checkout.in_worktree.then_some(&run.id);
    let is_forced = !lock.found.0.is_at_rest();
    let locks = (lock, invocation::lock_checkout(&workspace.archive, goal, worktree)?);

    let mut invocation = Invocation::take_over(workspace, run, resolved, state, locks).await?;
    let Invocation { context, state, start, .. } = &mut invocation;
    start.resumed = true;
    start.remarks.extend(remarks);
    if let Some(stop) = state.stop.as_ref().filter(|_| !has_answers) {
        start.unanswered = stop.questions().to_vec();
    }
    start.remarks.extend(config_warning.map(EventKind::warning));
    // The last invocation may have been killed after saving the state but before its checkpoint.
    context.run.save_checkpoint(state)?;
    engine::recover_turns(context, state, !is_forced);
    workflow::reenter(state, &context.config, Timestamp::now(), reentry);
    if has_answers {
        // Save the answers before their file is renamed, so that a kill cannot lose them.
        context.run.save(state)?;
        context.run.retire_needs_input("answered", state.plan.round())?;
    }
    invocation.drive(global, &args.invocation).await
}

fn latest_that_fits(workspace: &Workspace, args: &ResumeArgs) -> Result<RunDir> {
    let archive = &workspace.archive;
    if args.implement {
        let planned =
            archive.latest(|run| run.status == "planned" && run.format_version.is_some())?;
        return planned.context("no finished plan is waiting. See `vibe list`");
    }
    let is_waiting = |run: &Listing| {
        run.phase.as_deref() != Some("complete") && run.liveness != Liveness::Running
    };
    // A stand-alone review that ended by asking for changes is rarely the run that the user means.
    let is_ended_review = |run: &Listing| run.goal == Some(Goal::Review) && run.status == "stalled";
    let is_ours = |run: &Listing| run.format_version.is_some() || run.status == "unreadable";
    let is_unfinished = |run: &Listing| is_waiting(run) && !is_ended_review(run);
    // What is asked of a run is meant for the one that the user saw last, finished or not.
    let can_write = |run: &Listing| is_ours(run) && run.goal != Some(Goal::Review);
    if args.note.is_some() || args.update {
        return archive
            .latest(can_write)?
            .context("there is no run to go on with. See `vibe list`");
    }
    let has_new_commits = |run: &RunDir| {
        run.load()
            .is_ok_and(|state| state.is_finished() && reopening::has_new_commits(workspace, &state))
    };
    if let Some(latest) = archive.latest(can_write)?.filter(has_new_commits) {
        return Ok(latest);
    }
    let is_unverified = |run: &Listing| run.standing() == "unverified";
    let choices: [&dyn Fn(&Listing) -> bool; 3] = [&is_unfinished, &is_waiting, &is_unverified];
    for fits in choices {
        if let Some(run) = archive.latest(|run| is_ours(run) && fits(run))? {
            return Ok(run);
        }
    }
    bail!("no run is waiting to be resumed. See `vibe list`")
}

/// Locks and loads a run that no other process is working on.
pub fn lock_and_load(run: &RunDir, force: bool) -> Result<(Lock, RunState)> {
    // The run is loaded before locking too, so that one which cannot be opened is left untouched.
    let (id, last_active) = (&run.id, run.load()?.last_activity_at);
    let lock = match run.lock() {
        Err(_) if run.liveness() == Liveness::Unknown => {
            let advice = "If it is not running, use `vibe resume --force`";
            ensure!(force, "the lock of run {id} cannot be read. {advice}");
            run.remove(RUN_LOCK);
            // Removing the file has not shown that its holder is gone.
            run.lock()?.map(|mut lock| {
                lock.found.0 = Liveness::Unknown;
                lock
            })
        }
        lock => lock?,
    };
    let (holder, advice) = match lock {
        Ok(lock) if force || lock.found.0.is_at_rest() => return Ok((lock, run.load()?)),
        Ok(lock) => (
            lock.found.1.clone(),
            "vibe cannot rule out that it is still running. If you can, use `vibe resume --force`",
        ),
        Err(holder) => (holder, "It is running: wait for it, or end that process"),
    };
    let mut problem = format!("run {id} is locked");
    if let Some(Holder { pid, host, started_at, .. }) = holder {
        problem += &format!(" by pid {pid} on {host}, since {}", started_at.local());
    }
    if let Some(time) = last_active {
        problem += &format!("; last active {} ago", units::duration(Timestamp::now().since(time)));
    }
    bail!("{problem}. {advice}")
}

/// Returns the project's config with the edits that the user has made since the last invocation,
/// but without any that an agent made. It comes with a warning if an edit could have been made by
/// either.
pub fn project_config(
    workspace: &Workspace,
    state: &RunState,
) -> Result<(ProjectConfig, Option<String>)> {
    let known = &state.project_config;
    let unscanned = state.work.as_ref().and_then(|work| work.unscanned);
    let is_unscanned = !matches!(unscanned, None | Some(Actor::Judges | Actor::User));
    let agent_had_it_last = !state.checkout.in_worktree
        && (is_unscanned || state.agents.in_flight.iter().any(|flight| flight.turn.writes()));
    Ok(match config::read_project_files(&workspace.root, &state.checkout.folder) {
        file if agent_had_it_last => {
            let last_seen = file.unwrap_or_default();
            let is_edited = last_seen != known.last_seen && last_seen != known.in_effect;
            let warning = format!(
                "{PROJECT_FILE} has changed since the run was killed or just before, and an agent \
                 may have done it. This run will not obey the change. If it is yours, resume with \
                 --set <key>=<value>."
            );
            (ProjectConfig { last_seen, ..known.clone() }, is_edited.then_some(warning))
        }
        Err(_) if known.last_seen.is_null() => (known.clone(), None),
        file => (config::follow_user_edits(known, file?), None),
    })
}

/// Refuses to resume on another branch than the run's. This has to come before anything is saved,
/// or that branch's config file would be taken for the user's edits.
fn require_own_branch(workspace: &Workspace, state: &RunState) -> Result<()> {
    let checkout = &state.checkout;
    let (Some(repo), false) = (&workspace.repo, checkout.in_worktree) else { return Ok(()) };
    let will_be_remade = match (&checkout.target, &checkout.branch) {
        (Some(Head::Branch(target)), Some(own)) => target == own && repo.branch_tip(own)?.is_none(),
        _ => false,
    };
    if let Some(problem) = guards::wrong_branch(checkout, repo)? {
        ensure!(will_be_remade, "{problem} To commit where you are instead, pass --no-branch.");
    }
    Ok(())
}

/// Refuses to go on in a checkout that lacks the run's commits, where it would seem that the user
/// had undone them.
fn require_work_here(workspace: &Workspace, state: &RunState) -> Result<()> {
    let (Some(repo), Some(work)) = (&workspace.repo, &state.work) else { return Ok(()) };
    let Some(tip) = &state.checkout.head_sha else { return Ok(()) };
    let has_it = state.checkout.head_sha == state.checkout.base_sha
        || state.checkout.target == Some(repo.head()?)
        || repo.head_tree()? == work.tree
        || repo.head_commit()?.is_some_and(|head| repo.contains(&head, tip));
    let tip = tip.short();
    ensure!(has_it, "the run's commits are not on {}. Run `git merge {tip}` first", repo.head()?);
    Ok(())
}

/// The text of `PLAN.md`, if the user has edited it. It is only read after a clean stop, because
/// after a kill it may be out of date or have been changed by an agent.
fn edited_plan(run: &RunDir, state: &RunState) -> Result<Option<String>> {
    let (Some(version), Some(_)) = (state.plan.latest(), &state.stop) else { return Ok(None) };
    let stored = version.document();
    let is_same = |text: &str| text.split_whitespace().eq(stored.split_whitespace());
    Ok(run.read_text(PLAN)?.filter(|text| !text.trim().is_empty() && !is_same(text)))
}

/// A run that ended unverified is worth reopening, since the user may have added a test or mended a
/// gate. If it only lacked a command, that is so once its gates have changed. Any finished run is, if
/// `new_flags` give it other gates or judges.
fn can_now_verify(workspace: &Workspace, state: &RunState, new_flags: &[Setting]) -> Result<bool> {
    let (project, _) = project_config(workspace, state)?;
    let config = invocation::resolve(&project.in_effect, &state.flags)?.config;
    let lacks_command = state.verification.outcomes.iter().any(CheckOutcome::is_missing);
    let has_same_gates = Config::of_run(state).is_ok_and(|old| old.checks([]) == config.checks([]));
    let changes_proof = |Setting { key, value, .. }: &Setting| match key.split_once('.') {
        Some((section @ ("verify" | "reviewGates"), key)) => state.config[section][key] != *value,
        _ => false,
    };
    Ok((state.exit() == Some(Exit::Unverified) && !(lacks_command && has_same_gates))
        || (state.goal.has_code() && new_flags.iter().any(changes_proof)))
}

/// The warning about what the user has given to a run that has nothing left to do.
fn unused(args: &ResumeArgs, has_edited_plan: bool) -> Option<EventKind> {
    let mut unused = Vec::from_iter(args.invocation.flags.0.iter().map(|it| it.flag.as_str()));
    unused.extend(args.allow_dirty.then_some("--allow-dirty"));
    unused.extend(has_edited_plan.then_some("your edits to PLAN.md (add a --note to act on them)"));
    let list = (!unused.is_empty()).then(|| text::some_of(&unused))?;
    Some(EventKind::warning(format!("Nothing is left to do, so these are not used: {list}.")))
}

fn repeat_summary(
    global: &Global,
    args: &InvocationArgs,
    state: &RunState,
    (run, mut lock): (&RunDir, Lock),
    remarks: Vec<EventKind>,
) -> Result<Exit> {
    // The run may have been killed after saving its state but before its checkpoint and artifacts.
    let config = Config::of_run(state)?;
    lock.sign(&run.id, Mark::default().token)?;
    run.save_checkpoint(state)?;
    Publisher::sparing_plan().publish(run, state, &config)?;

    let mut console = Console::new(global.mode(args.json), false);
    let note = EventKind::note(format!("Run {} has already finished.", state.id));
    for kind in [note].into_iter().chain(remarks).chain([EventKind::ended(state)]) {
        console.show(&Event { at: Timestamp::now(), kind });
    }
    Ok(invocation::sum_up(global, args, console, state, &config, run))
}
