//! What the steps of a run share, and one step's view of it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::{Notify, OnceCell};

use super::{Workspace, opening, tree, turn};
use crate::agents::{self, Agents, Billing};
use crate::config::Config;
use crate::model::{Activity, EventKind, Exit, ObjectId, RunId, RunState, Stop, Timestamp, Wait};
use crate::process::{Launcher, ProcessError};
use crate::repo::{FileDiff, Repo, RepoError};
use crate::store::{RunDir, StoreError};
use crate::text::secrets::Secrets;
use crate::verify::{CheckError, CheckRunner};
use crate::workflow::{Step, StepResult};

type Diff = Rc<[FileDiff]>;

pub struct RunContext {
    pub workspace: Workspace,
    pub run: RunDir,
    pub config: Config,
    pub launcher: Launcher,
    pub(super) started_at: Timestamp,
    pub(super) secrets: Secrets,
    pub(super) billing: Cell<Billing>,
    /// What steps have to tell the loop while they run.
    pub(super) remarks: RefCell<Vec<EventKind>>,
    pub(super) activity: RefCell<HashMap<String, Activity>>,
    pub(super) has_news: Notify,
    diffs: RefCell<HashMap<(ObjectId, ObjectId), Diff>>,
    is_protected: OnceCell<()>,
    run_ids: OnceCell<Vec<RunId>>,
}

impl RunContext {
    pub fn new(workspace: Workspace, run: RunDir, config: Config, launcher: Launcher) -> Self {
        Self {
            started_at: Timestamp::now(),
            secrets: workspace.secrets(),
            workspace,
            run,
            config,
            launcher,
            billing: Cell::default(),
            remarks: RefCell::default(),
            activity: RefCell::default(),
            has_news: Notify::new(),
            diffs: RefCell::default(),
            is_protected: OnceCell::new(),
            run_ids: OnceCell::new(),
        }
    }

    /// Where the run's agents and gates work.
    pub fn work_dir(&self, state: &RunState) -> PathBuf {
        match state.in_worktree && state.goal.writes() {
            true => self.workspace.archive.worktrees_dir().join(state.id.as_str()),
            false => self.workspace.root.clone(),
        }
    }

    /// The archive's runs, newest first. They are read once, beside preflight.
    pub(super) async fn run_ids(&self) -> &[RunId] {
        let archive = self.workspace.archive.clone();
        let read = async || {
            let ids = tokio::task::spawn_blocking(move || archive.ids()).await;
            ids.ok().and_then(Result::ok).unwrap_or_default()
        };
        self.run_ids.get_or_init(read).await
    }

    /// Mirrors the archive, once. It is off the main thread because the archive may be large.
    pub(super) async fn protect_records(&self) {
        let archive = self.workspace.archive.clone();
        let mirror = async || {
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || archive.protect()).await {
                tracing::warn!(%error, "cannot mirror the archive");
            }
        };
        self.is_protected.get_or_init(mirror).await;
    }
}

/// One step in flight.
pub(super) struct Job<'a> {
    pub context: &'a RunContext,
    /// As it was when the step began.
    pub state: Rc<RunState>,
    /// Cancelled when the step is no longer due.
    pub launcher: Launcher,
    pub dir: PathBuf,
}

impl Job<'_> {
    pub async fn perform(&self, step: &Step) -> StepResult {
        let result = match step {
            Step::Checkout => tree::checkout(self).await,
            Step::Baseline => tree::baseline(self).await,
            Step::Scan(actor) => tree::scan(self, *actor).await,
            Step::Commit(change) => tree::commit(self, *change).await,
            Step::Check { name, attempt, .. } => self.run_check(name, *attempt).await,
            Step::OpenCritique => opening::critique(self).await,
            Step::OpenReview => opening::review(self).await,
            Step::Turn(turn) => turn::take(self, *turn).await,
            Step::ReadLimits => {
                // A worktree may not have been made yet.
                let agents = Agents { dir: &self.context.workspace.root, ..self.agents() };
                Ok(StepResult::Limits(agents::read_limits(agents).await))
            }
            Step::Wait(_, wait) => Ok(self.wait(wait).await),
        };
        match result {
            Err(_) | Ok(StepResult::Limits(Err(_))) if self.launcher.cancel.is_cancelled() => {
                StepResult::Cancelled
            }
            Err(stop) => StepResult::Stopped(stop),
            Ok(result) => result,
        }
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn agents(&self) -> Agents<'_> {
        Agents {
            launcher: &self.launcher,
            config: self.config(),
            dir: &self.dir,
            billing: self.context.billing.get(),
        }
    }

    pub fn checks(&self) -> CheckRunner<'_> {
        let RunContext { run, secrets, config, .. } = self.context;
        CheckRunner {
            launcher: &self.launcher,
            run,
            root: &self.dir,
            secrets,
            config,
            state: &self.state,
        }
    }

    /// The user's own checkout.
    pub fn home_repo(&self) -> Result<Repo, Stop> {
        let repo =
            self.context.workspace.repo.as_ref().map(|repo| repo.launched_by(&self.launcher));
        repo.ok_or_else(|| Exit::Precondition.because(super::preflight::NOT_A_REPOSITORY))
    }

    /// The working tree that the run changes.
    pub fn repo(&self) -> Result<Repo, Stop> {
        let home = self.home_repo()?;
        if self.dir == home.root {
            return Ok(home);
        }
        let gone = || {
            Exit::Precondition.because(format!(
                "The worktree {} is gone. A resume makes it again.",
                self.dir.display()
            ))
        };
        home.worktree_at(&self.dir).ok_or_else(gone)
    }

    /// When the latest turn began.
    pub fn turn_start(&self) -> Timestamp {
        self.state.turn_started_at.unwrap_or(self.state.created_at)
    }

    pub fn start_ref(&self) -> String {
        format!("refs/vibe/{}/start", self.state.id)
    }

    /// The diff between two trees, kept for the other turns of the same round.
    pub async fn diff(&self, from: &ObjectId, to: &ObjectId) -> Result<Diff, Stop> {
        let key = (from.clone(), to.clone());
        if let Some(diff) = self.context.diffs.borrow().get(&key) {
            return Ok(Rc::clone(diff));
        }
        let rules = self.state.work.as_ref().map_or(from, |work| &work.base);
        let diff: Diff = self.repo()?.diff(from, to, rules).await?.into();
        self.context.diffs.borrow_mut().insert(key, Rc::clone(&diff));
        Ok(diff)
    }

    pub fn forget_diffs(&self) {
        self.context.diffs.borrow_mut().clear();
    }

    pub fn remark(&self, event: EventKind) {
        self.context.remarks.borrow_mut().push(event);
    }

    pub fn warn(&self, message: String) {
        self.remark(EventKind::warning(message));
    }

    async fn run_check(&self, name: &str, attempt: u32) -> Result<StepResult, Stop> {
        let checks = self.config().checks(self.state.detected_command.as_deref());
        let Some(check) = checks.iter().find(|check| check.name == name) else {
            return Ok(StepResult::Cancelled);
        };
        self.context.protect_records().await;
        let started = Timestamp::now();
        let failure = self.checks().attempt(check, attempt).await?;
        Ok(StepResult::CheckRan { duration_ms: Timestamp::now().millis_since(started), failure })
    }

    /// By the wall clock, which goes on while a laptop sleeps.
    async fn wait(&self, wait: &Wait) -> StepResult {
        const LONGEST_NAP: std::time::Duration = std::time::Duration::from_secs(30);
        while Timestamp::now() < wait.until {
            let nap = tokio::time::sleep(wait.until.since(Timestamp::now()).min(LONGEST_NAP));
            if self.launcher.cancel.run_until_cancelled(nap).await.is_none() {
                return StepResult::Cancelled;
            }
        }
        StepResult::Waited
    }
}

impl From<RepoError> for Stop {
    fn from(error: RepoError) -> Self {
        Exit::Precondition.because(error.to_string())
    }
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Exit::Error
            .because(format!("The run's records are not safe: {error}. Mend that, then resume."))
    }
}

impl From<ProcessError> for Stop {
    fn from(error: ProcessError) -> Self {
        Exit::Error.because(error.to_string())
    }
}

impl From<CheckError> for Stop {
    fn from(error: CheckError) -> Self {
        let exit = if matches!(error, CheckError::Unlaunchable { .. }) {
            Exit::Precondition
        } else {
            Exit::Error
        };
        exit.because(error.to_string())
    }
}
