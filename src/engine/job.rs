//! One step in flight: what it may read, and how it speaks to the loop.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

use super::context::{KeptDiff, RunContext};
use super::guards::NOT_A_REPOSITORY;
use crate::agents::{Agents, Setup};
use crate::config::Config;
use crate::model::{Activity, EventKind, Exit, ObjectId, RunState, Stop, Suite, Turn};
use crate::process::{Launcher, ProcessError};
use crate::repo::{FileDiff, Repo, RepoError};
use crate::store::StoreError;
use crate::verify::{self, CheckError, CheckRunner};

/// What a step tells the loop before it ends. Only the loop changes the state.
pub enum Message {
    Remark(EventKind),
    Activity(Turn, Activity),
}

pub struct Job<'a> {
    pub context: &'a RunContext,
    /// As it was when the step began.
    pub state: Arc<RunState>,
    /// Cancelled when the step is no longer due.
    pub launcher: Launcher,
    pub dir: PathBuf,
    pub setup: &'a Setup,
    pub messages: UnboundedSender<Message>,
}

impl Job<'_> {
    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn agents(&self) -> Agents<'_> {
        let Self { launcher, dir, setup, .. } = self;
        Agents { launcher, config: self.config(), dir, setup }
    }

    pub fn checks(&self) -> CheckRunner<'_> {
        let Self { context, state, launcher, dir, .. } = self;
        let RunContext { run, secrets, config, .. } = context;
        CheckRunner { launcher, run, root: dir, secrets, config, state }
    }

    /// The user's own checkout.
    pub fn home_repo(&self) -> Result<Repo, Stop> {
        let repo = self.context.workspace.repo.as_ref();
        let repo = repo.ok_or_else(|| Exit::Precondition.because(NOT_A_REPOSITORY))?;
        Ok(repo.launched_by(&self.launcher))
    }

    /// The working tree that the run changes.
    pub fn repo(&self) -> Result<Repo, Stop> {
        let home = self.home_repo()?;
        if self.dir == home.root {
            return Ok(home);
        }
        let gone = format!("The worktree {} is gone. A resume makes it again.", self.dir.display());
        home.worktree_at(&self.dir).ok_or(Exit::Precondition.because(gone))
    }

    pub fn own_ref(&self, name: &str) -> String {
        self.state.id.git_ref(name)
    }

    pub async fn diff(&self, from: &ObjectId, to: &ObjectId) -> Result<Arc<[FileDiff]>, Stop> {
        let (trees, work) = ([from.clone(), to.clone()], self.state.work.as_ref());
        let mut kept = self.context.change.lock().await;
        if let Some(kept) = kept.as_ref().filter(|kept| kept.trees == trees) {
            return Ok(Arc::clone(&kept.files));
        }
        let rules = work.map_or(from, |work| &work.base);
        let files = Arc::from(self.repo()?.diff(from, to, rules).await?);
        if work.is_some_and(|work| work.base == *from && work.tree == *to) {
            *kept = Some(KeptDiff { trees, files: Arc::clone(&files) });
        }
        Ok(files)
    }

    /// The suites that the run knows, and any that the working tree has gained.
    pub fn suites(&self) -> Vec<Suite> {
        let found =
            if self.config().detects_check() { verify::detect(&self.dir) } else { Vec::new() };
        verify::suites::with_new(&self.state.verification.suites, &found)
    }

    pub fn send(&self, message: Message) {
        // The loop outlives its jobs, so this cannot fail.
        let _ = self.messages.send(message);
    }

    pub fn note(&self, message: String) {
        self.send(Message::Remark(EventKind::note(message)));
    }

    pub fn warn(&self, message: String) {
        self.send(Message::Remark(EventKind::warning(message)));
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
        Exit::Error.because(error.to_string())
    }
}
