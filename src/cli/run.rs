//! `vibe run` and `vibe plan`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::invocation::{Invocation, InvocationArgs};
use super::{Global, input, unmet};
use crate::engine::guards::NOT_A_REPOSITORY;
use crate::model::{
    Checkout, EventKind, Exit, Goal, Head, PlanStage, PlanVersion, RunState, Timestamp,
};
use crate::repo::Repo;
use crate::store::Archive;
use crate::text;

/// A branch that the user has named is looked for among this many of the latest runs.
const RECENT_RUNS: usize = 50;

#[derive(Args)]
pub struct RunArgs {
    /// What to do, or - to read that from stdin
    #[arg(required_unless_present_any = ["file", "plan"])]
    task: Vec<String>,
    /// Read the task from this file
    #[arg(long, conflicts_with = "task")]
    file: Option<PathBuf>,
    /// Start from your own plan, whose title is the task unless you give one
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Go straight to the implementation, for a change that is too small to plan
    #[arg(long, conflicts_with = "plan")]
    no_plan: bool,
    /// A file of background for the agents
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Start from this branch or commit [default: where you are]
    #[arg(long, value_name = "REF", conflicts_with = "no-branch")]
    base: Option<String>,
    /// The name of the run's branch [default: vibe/<run-id>]
    #[arg(long, value_name = "NAME", conflicts_with = "no-branch")]
    branch: Option<String>,
    /// Carry uncommitted changes along, as a commit of their own
    #[arg(long)]
    allow_dirty: bool,
    #[command(flatten)]
    pub invocation: InvocationArgs,
}

pub async fn run(global: &Global, args: RunArgs, goal: Goal) -> Result<Exit> {
    ensure!(
        goal.has_code() || !args.no_plan,
        "--no-plan leaves `vibe plan` nothing to do. Use `vibe run`"
    );
    let goal = if args.no_plan { Goal::ChangeWithoutPlan } else { goal };
    let plan = args.plan.as_ref().map(|path| input::request_in("plan", path)).transpose()?;
    let task = match (&args.file, &plan) {
        (Some(path), _) => input::request_in("task", path)?,
        (None, Some(plan)) if args.task.is_empty() => title_of(plan),
        (None, _) => input::request("task", &args.task.join(" "))?,
    };
    let mut state = RunState::new(task, goal, Timestamp::now());
    state.extra_context = input::context(args.context.as_deref())?;
    if let Some(plan) = plan {
        state.plan.versions.push(PlanVersion::handed_in(text::printable(&plan) + "\n"));
        state.plan.stage = PlanStage::Judging;
    }

    let workspace = global.checkout()?;
    let mut remark = None;
    match &workspace.repo {
        Some(repo) => {
            state.checkout = start(repo, &args)?;
            remark = match &args.base {
                Some(base) => start_from(repo, &mut state, base).await?,
                None => builds_on_another(repo, &workspace.archive, &state.checkout)
                    .map(EventKind::warning),
            };
        }
        None if goal.has_code() || args.base.is_some() || args.branch.is_some() => {
            return Err(unmet(NOT_A_REPOSITORY));
        }
        None => {}
    }
    let mut invocation = Invocation::create(workspace, state, &args.invocation).await?;
    invocation.start.remarks.extend(remark);
    invocation.drive(global, &args.invocation).await
}

/// The plan's first heading, or else its first line.
fn title_of(plan: &str) -> String {
    let mut lines = text::markdown::first_heading(plan).into_iter().chain([plan.to_owned()]);
    lines
        .find(|line| !line.trim().is_empty())
        .map(|line| text::headline(&line, 200))
        .unwrap_or_default()
}

fn start(repo: &Repo, args: &RunArgs) -> Result<Checkout> {
    let mut checkout = Checkout { allow_dirty: args.allow_dirty, ..Checkout::default() };
    if let Head::Branch(branch) = repo.head()? {
        checkout.origin = Some(branch);
    }
    if let Some(branch) = &args.branch {
        if !git2::Branch::name_is_valid(branch).unwrap_or(false) {
            bail!("--branch {branch:?} is not a name that git takes for a branch");
        }
        ensure!(
            repo.branch_tip(branch)?.is_none(),
            "there is a branch named {branch} already. Choose another --branch, or build on it with --base"
        );
        checkout.wanted_branch = Some(branch.clone());
    }
    Ok(checkout)
}

/// Has the run start from `base`. If that is a branch which only a remote has so far, a local one is
/// made for the change to land on, and the user is told.
async fn start_from(repo: &Repo, state: &mut RunState, base: &str) -> Result<Option<EventKind>> {
    let names = [base.to_owned(), format!("origin/{base}")];
    let found = |name: String| Some((repo.commit_named(&name).ok()??, name));
    let (commit, base) = (names.into_iter().find_map(found))
        .with_context(|| format!("--base {base} names no commit. See `git branch -a`"))?;
    // A plan alone is made in the checkout as it is.
    let is_here = Some(&commit) == repo.head_commit()?.as_ref();
    let (checkout, origin) = (&mut state.checkout, repo.branch_named(&base));
    ensure!(
        state.goal.has_code() || is_here,
        "`vibe plan` reads the checkout. Run `git switch {}` first",
        origin.unwrap_or(format!("--detach {base}"))
    );
    checkout.origin = origin.filter(|origin| checkout.wanted_branch.as_ref() != Some(origin));
    checkout.wanted_base = Some(commit);
    match &checkout.origin {
        Some(branch) if repo.branch_tip(branch)?.is_none() => {
            repo.track(branch, &base).await?;
            Ok(Some(EventKind::note(format!(
                "Made {branch} from {base}, for the change to land on."
            ))))
        }
        _ => Ok(None),
    }
}

/// After a run the checkout is on its branch, so the next one starts there unless the user says not to.
fn builds_on_another(repo: &Repo, archive: &Archive, checkout: &Checkout) -> Option<String> {
    let branch = checkout.origin.as_ref()?;
    if repo.default_branches().ok()?.contains(branch) {
        return None;
    }
    let ids = archive.ids().ok()?;
    let named = ids.iter().filter(|id| branch.ends_with(id.as_str()));
    let has_it =
        |id: &&_| archive.listing(id).is_some_and(|run| run.branch.as_ref() == Some(branch));
    let id = named.chain(ids.iter().take(RECENT_RUNS)).find(has_it)?;
    let origin = archive.run(id.clone()).ok()?.load().ok()?.checkout.origin?;
    let is_merged = repo.contains(&repo.branch_tip(&origin).ok()??, &repo.head_commit().ok()??);
    (!is_merged).then(|| format!(
        "This run builds on the work of run {id}, which is not merged into {origin}. To start without \
         it, pass --base {}.",
        text::shell_word(&origin)
    ))
}
