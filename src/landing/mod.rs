//! What becomes of a run that has stopped: it is merged, proposed as a pull request, or discarded.

pub mod discard;
pub mod merge;
mod message;
pub mod pull_request;
mod put_back;
pub mod route;
pub mod worktree;

use std::path::PathBuf;

use crate::engine::{self, Workspace, WorkspaceError};
use crate::model::{EventKind, RunState};
use crate::process::{Launcher, ProcessError};
use crate::repo::{Repo, RepoError};
use crate::store::{Commands, Liveness, Lock, RunDir, StoreError};

type Result<T, E = LandingError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LandingError {
    /// Something is in the way that the user can mend. The text says what, and how.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Process(#[from] ProcessError),
}

fn refuse<T>(problem: impl Into<String>) -> Result<T> {
    Err(LandingError::Refused(problem.into()))
}

/// What a command has done, for the user to read.
#[derive(Default)]
pub struct Outcome {
    pub news: Vec<String>,
    pub warnings: Vec<String>,
    pub next: Vec<String>,
}

/// A run that no other process is working on, nor can while this value lives.
pub struct StoppedRun {
    pub run: RunDir,
    pub state: RunState,
    commands: Commands,
    workspace: Workspace,
    launcher: Launcher,
    locks: Vec<Lock>,
    locked_checkouts: Vec<PathBuf>,
    /// What was cleared up after a process that had been killed.
    remarks: Vec<String>,
}

impl StoppedRun {
    pub async fn take_over(
        mut workspace: Workspace,
        run: RunDir,
        (lock, state): (Lock, RunState),
        commands: Commands,
    ) -> Result<Self> {
        let launcher = Launcher { run_id: Some(run.id.clone()), ..Launcher::default() };
        workspace.repo = workspace.repo.map(|repo| repo.launched_by(&launcher));
        let (locks, locked_checkouts, remarks) = Default::default();
        let mut stopped =
            Self { run, state, commands, workspace, launcher, locks, locked_checkouts, remarks };
        stopped.hold(lock, None).await?;
        Ok(stopped)
    }

    fn repo(&self) -> Result<Repo> {
        let problem = "This is not a git repository, so the run has no branch.";
        self.workspace.repo.clone().map_or_else(|| refuse(problem), Ok)
    }

    /// Keeps runs from writing in `checkout`, whose files or HEAD are about to change.
    async fn lock_checkout(&mut self, checkout: &Repo) -> Result<()> {
        if self.locked_checkouts.contains(&checkout.root) {
            return Ok(());
        }
        let (place, workspace) = (checkout.root.display(), Workspace::open(&checkout.root)?);
        match workspace.archive.lock_checkout(None)? {
            Some(Ok(lock)) => self.hold(lock, Some(&workspace)).await?,
            Some(Err(holder)) => {
                let who = holder.map_or("Another run".into(), |it| format!("Run {}", it.id));
                return refuse(format!("{who} is writing in {place}. Wait for it to stop."));
            }
            None => {}
        }
        self.locked_checkouts.push(checkout.root.clone());
        Ok(())
    }

    /// Clears up after the lock's last holder, and signs it so that the same can be done after us.
    async fn hold(&mut self, mut lock: Lock, of_checkout: Option<&Workspace>) -> Result<()> {
        if let (Liveness::Interrupted, Some(holder)) = &lock.found {
            let workspace = of_checkout.unwrap_or(&self.workspace);
            // A process that held two locks is reported once.
            let mut known = self.locks.iter().filter_map(|held| held.found.1.as_ref());
            let is_known = known.any(|known| known.token == holder.token);
            let news = engine::clear_up_after(workspace, holder).await;
            if let (EventKind::Warning { message }, false) = (news, is_known) {
                self.remarks.push(message);
            }
            if let Some(checkout) = of_checkout.and_then(|workspace| workspace.repo.as_ref()) {
                checkout.clear_abandoned_locks(holder.started_at).await;
            }
        }
        lock.sign(&self.run.id, self.launcher.mark.token)?;
        self.locks.push(lock);
        Ok(())
    }

    fn outcome(&mut self) -> Outcome {
        Outcome { warnings: std::mem::take(&mut self.remarks), ..Outcome::default() }
    }
}

/// Refuses a checkout that is in the middle of something.
fn require_at_rest(checkout: &Repo) -> Result<()> {
    let place = checkout.root.display();
    match checkout.operation_in_progress() {
        Some(operation) => {
            refuse(format!("A {operation} is in progress in {place}. Finish or abort it first."))
        }
        None if checkout.holds_variant() => refuse(engine::guards::ON_TRIAL),
        None => Ok(()),
    }
}
