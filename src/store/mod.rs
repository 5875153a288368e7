//! `.vibe/`: state, checkpoints, locks, artifacts and the files through which people answer.

mod archive;
mod deletion;
mod document;
pub mod gate_report;
mod lock;
mod migration;
mod mirror;
mod names;
pub mod needs_input;
pub mod records;
mod run_dir;
mod state_file;
mod turn_files;
mod verdicts;
mod worktrees;

use std::io;
use std::path::{Path, PathBuf};

pub use archive::{Archive, Listing};
pub use document::{Document, FORMAT_VERSION};
pub use lock::{Holder, Liveness, Lock, RUN_LOCK};
pub use names::Commands;
pub use run_dir::{Durability, IGNORED_AT_START, RunDir};
pub use turn_files::TurnFile;
pub use verdicts::Verdict;

use crate::model::{InvalidId, RunId};

type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Unreadable(#[from] crate::text::file::ReadError),
    #[error(transparent)]
    InvalidId(#[from] InvalidId),
    #[error("{} is a symbolic link, which vibe does not follow. Put the real thing there", .0.display())]
    Link(PathBuf),
    #[error("no run in {} matches {wanted:?}. See `vibe list`", dir.display())]
    NoSuchRun { wanted: String, dir: PathBuf },
    #[error("{wanted:?} matches several runs: {matches}. Give more of the id")]
    Ambiguous { wanted: String, matches: String },
    #[error("run {0} has been deleted. See `vibe list`")]
    Deleted(RunId),
    #[error("{} is damaged, and has been left as it is: {problem}. {advice}", path.display())]
    Damaged { path: PathBuf, problem: String, advice: String },
    #[error(
        "{} has format version {found}, and this vibe reads up to {FORMAT_VERSION}. Upgrade vibe",
        path.display()
    )]
    Newer { path: PathBuf, found: u64 },
    #[error(
        "run {0} was made by the TypeScript vibe, whose runs this one can list but not open, resume \
         or fork. Nothing was changed. Finish it with that tool, or start afresh with `vibe run`"
    )]
    Foreign(RunId),
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: usize, problem: String },
}

/// A problem in a file that a person wrote.
#[derive(Debug, PartialEq)]
pub struct LineError {
    pub line: usize,
    pub problem: String,
}

impl LineError {
    fn new(line: usize, problem: impl Into<String>) -> Self {
        Self { line, problem: problem.into() }
    }

    pub fn in_file(self, path: &Path) -> StoreError {
        StoreError::Malformed { path: path.into(), line: self.line, problem: self.problem }
    }
}

/// Names the path in an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StoreError::Io { path: path.into(), cause })
    }
}

fn refuse_link(path: &Path) -> Result<()> {
    if path.is_symlink() { Err(StoreError::Link(path.into())) } else { Ok(()) }
}
