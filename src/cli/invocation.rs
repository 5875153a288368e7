//! What `run`, `plan`, `review` and `resume` share: they differ only in the state they start from.

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;

use super::flags::Flags;
use super::{Global, unmet};
use crate::config::{self, Config, Resolved, Sources};
use crate::engine::{self, RunContext, Start, Workspace};
use crate::model::{Event, EventKind, Exit, Goal, ProjectConfig, Role, RunId, RunState, Setting};
use crate::process::Launcher;
use crate::process::os::Interrupts;
use crate::store::{Archive, Liveness, Lock, RunDir};
use crate::view::Console;
use crate::view::summary;

#[derive(Args, Default)]
pub struct InvocationArgs {
    /// Print one JSON event a line, and nothing else
    #[arg(long)]
    pub json: bool,
    /// Skip the checks on the agents and the toolchain
    #[arg(long)]
    pub skip_probe: bool,
    #[command(flatten)]
    pub flags: Flags,
}

/// One process's work on a run, from taking its locks to printing its summary.
pub struct Invocation {
    pub context: RunContext,
    pub state: RunState,
    pub start: Start,
    interrupts: Interrupts,
    locks: Vec<Lock>,
}

pub fn resolve(project: &Value, flags: &[Setting]) -> Result<Resolved> {
    Ok(Sources { user_file: config::user_file(), project, flags }.resolve()?)
}

/// Locks this checkout or the run's worktree for writing, unless `goal` involves no writing.
pub fn lock_checkout(
    archive: &Archive,
    goal: Goal,
    worktree: Option<&RunId>,
) -> Result<Option<Lock>> {
    let lock = if goal.writes() { archive.lock_checkout(worktree)? } else { None };
    lock.transpose().map_err(|holder| {
        let who = holder.map(|holder| format!("Run {} (pid {})", holder.id, holder.pid));
        let who = who.as_deref().unwrap_or("Another run");
        let advice = "Wait for it, or work beside it with --worktree.";
        unmet(format!("{who} is writing in this checkout. {advice}"))
    })
}

/// The project's config as the checkout will have it on the commit that `--base` names, if any.
fn config_at_base(workspace: &Workspace, state: &RunState) -> Result<Option<Value>> {
    let (Some(repo), Some(base)) = (&workspace.repo, &state.checkout.wanted_base) else {
        return Ok(None);
    };
    let head = repo.head_tree()?;
    let read = |name: &str| match [base, &head].map(|tree| repo.file_in(tree, name, usize::MAX)) {
        [there, here] if there == here => config::read_file(&workspace.root.join(name)),
        [there, _] => {
            config::parse_file(&format!("{}:{name}", base.short()), &there.unwrap_or_default())
        }
    };
    Ok(Some(config::gather_project_files(&workspace.folder, read)?))
}

impl Invocation {
    /// Makes a new run, from a `state` that holds what the command knows.
    pub async fn create(
        workspace: Workspace,
        mut state: RunState,
        args: &InvocationArgs,
    ) -> Result<Self> {
        let (goal, now) = (state.goal, state.created_at);
        let on_disk = config::read_project_files(&workspace.root, &workspace.folder)?;
        let project = config_at_base(&workspace, &state)?.unwrap_or(on_disk.clone());
        let resolved = resolve(&project, &args.flags.0)?;
        state.flags = args.flags.0.clone();
        state.checkout.started_on = workspace.repo.as_ref().and_then(|repo| repo.head().ok());
        state.checkout.folder = workspace.folder.clone();
        state.checkout.in_worktree = goal != Goal::Review && resolved.config.git.worktree;
        let last_seen = if state.checkout.in_worktree { on_disk } else { project.clone() };
        state.project_config = ProjectConfig { in_effect: project, last_seen };

        // The checkout is locked first, so that a run which is refused leaves no directory behind.
        // The lock of a worktree is named after the run, and so has to come second.
        let (archive, in_worktree) = (&workspace.archive, state.checkout.in_worktree);
        let mut checkout = if in_worktree { None } else { lock_checkout(archive, goal, None)? };
        let run = archive.create_run(&state.task, now)?;
        if in_worktree {
            checkout = lock_checkout(archive, goal, Some(&run.id))?;
        }
        state.id = run.id.clone();
        let Ok(lock) = run.lock()? else {
            bail!("run {} was taken by another process; try again", run.id)
        };
        Self::take_over(workspace, run, resolved, state, (lock, checkout)).await
    }

    /// Clears up after the last holder of the locks, and writes this process's name in them.
    pub async fn take_over(
        workspace: Workspace,
        run: RunDir,
        resolved: Resolved,
        mut state: RunState,
        (run_lock, checkout_lock): (Lock, Option<Lock>),
    ) -> Result<Self> {
        let interrupts = Interrupts::listen()?;
        let has_checkout = checkout_lock.is_some();
        let mut locks: Vec<Lock> = [run_lock].into_iter().chain(checkout_lock).collect();
        let Resolved { config, warnings, .. } = resolved;
        let mark = workspace.archive.new_mark();
        let launcher = Launcher { run_id: Some(run.id.clone()), mark, ..Launcher::default() };
        let mut remarks = Vec::new();
        let mut cleared = None;
        for lock in &mut locks {
            // Both locks may name the same dead process, which needs clearing up only once.
            if let (Liveness::Interrupted, Some(holder)) = &lock.found
                && cleared.replace(holder.token) != Some(holder.token)
            {
                remarks.push(engine::clear_up_after(&workspace, holder).await);
            }
            lock.sign(&run.id, launcher.mark.token)?;
        }
        // Restore deleted records now, so that no later warning blames this invocation's agents.
        run.heal()?;
        let warnings = warnings.into_iter().chain(config.cautions(state.goal));
        remarks.extend(warnings.map(EventKind::warning));
        let settings = serde_json::to_value(&config)?;
        let changed = config::changed_keys(&state.config, &settings);
        remarks.extend((!changed.is_empty()).then_some(EventKind::ResumeConfig { changed }));
        state.config = settings;
        state.agents.seats = Role::ALL.map(|role| config.seat(role));

        let mut start = Start { shown_events: state.events.len(), remarks, ..Start::default() };
        let context = RunContext::new(workspace, run, config, launcher);
        if has_checkout {
            let news = engine::end_abandoned_trial(&context, &state).await;
            start
                .remarks
                .extend(news.context("the files of an unfinished trial cannot be put back")?);
        } else if context.workspace.repo.as_ref().is_some_and(|repo| repo.holds_variant()) {
            start.remarks.push(EventKind::warning(engine::guards::ON_TRIAL));
        }
        Ok(Self { context, state, start, interrupts, locks })
    }

    pub async fn drive(self, global: &Global, args: &InvocationArgs) -> Result<Exit> {
        let Self { context, state, mut start, interrupts, locks } = self;
        let _awake = crate::process::KeepAwake::start();
        start.skip_probe = args.skip_probe;
        let console = Console::new(global.mode(args.json), context.config.progress.enabled);
        let mut console = console.logging_to(&context.run)?;
        let mut show = |event: &Event| console.show(event);
        let state = engine::drive(&context, state, start, interrupts, &mut show).await;
        drop(locks);
        Ok(sum_up(global, args, console, &state, &context.config, &context.run))
    }
}

pub fn sum_up(
    global: &Global,
    args: &InvocationArgs,
    console: Console,
    state: &RunState,
    config: &Config,
    run: &RunDir,
) -> Exit {
    let mut scene = global.scene(state, config, run);
    scene.commands = scene.commands.skipping_probe(args.skip_probe);
    console.close(&summary::render(&scene));
    state.exit().unwrap_or(Exit::Error)
}
