//! What all the steps of one invocation share. None of it changes while they run, but for what
//! is worked out once and kept.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tokio::sync::{Mutex, OnceCell};

use super::workspace::Workspace;
use crate::agents::Scratch;
use crate::config::Config;
use crate::model::{ObjectId, RunState, Turn};
use crate::process::{Isolation, Launcher};
use crate::repo::FileDiff;
use crate::store::RunDir;
use crate::text::secrets::Secrets;

type LazySecrets = LazyLock<Secrets, Box<dyn FnOnce() -> Secrets + Send>>;

pub struct RunContext {
    pub workspace: Workspace,
    pub run: RunDir,
    pub config: Config,
    pub launcher: Launcher,
    pub(super) secrets: Arc<LazySecrets>,
    /// The latest diff of the whole change, which every judge and every part of a review needs.
    pub(super) change: Mutex<Option<KeptDiff>>,
    is_protected: OnceCell<()>,
}

pub(super) struct KeptDiff {
    pub trees: [ObjectId; 2],
    pub files: Arc<[FileDiff]>,
}

impl RunContext {
    pub fn new(workspace: Workspace, run: RunDir, config: Config, launcher: Launcher) -> Self {
        // The search for `.env` files walks the project, so it runs beside preflight.
        let root = workspace.root.clone();
        let secrets: Arc<LazySecrets> =
            Arc::new(LazyLock::new(Box::new(move || Secrets::of_project(&root))));
        let shared = Arc::clone(&secrets);
        tokio::task::spawn_blocking(move || _ = LazyLock::force(&shared));
        let (change, is_protected) = Default::default();
        Self { workspace, run, config, launcher, secrets, change, is_protected }
    }

    /// Where the run's agents and checks work.
    pub fn work_dir(&self, state: &RunState) -> PathBuf {
        match state.checkout.in_worktree && state.goal.writes() {
            true => self.workspace.archive.worktree(&state.id),
            false => self.workspace.root.clone(),
        }
    }

    /// A temporary directory of this run's.
    pub(super) fn scratch(&self, purpose: &str) -> Scratch {
        Scratch::of(&[&self.run.path().to_string_lossy(), purpose])
    }

    /// Where the code is as it was before a draft.
    pub(super) fn copy(&self) -> Scratch {
        self.scratch("start")
    }

    /// Where the agent of `turn` works.
    pub(super) fn turn_dir(&self, state: &RunState, turn: Turn) -> PathBuf {
        match state.plan.is_drafted() && turn.examines_plan() {
            true => self.copy().path().to_owned(),
            false => self.work_dir(state),
        }
    }

    /// The launcher for children that work in `dir`.
    pub(super) fn launcher_in(&self, dir: &Path) -> Launcher {
        let Workspace { root, archive, .. } = &self.workspace;
        // A run may have been started by hand in the worktree of another.
        let checkout = if dir == root { archive.worktrees.starter() } else { Some(root.clone()) };
        let isolation = checkout.map(|checkout| Arc::new(Isolation::new(&checkout, dir)));
        Launcher { isolation, ..self.launcher.clone() }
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
