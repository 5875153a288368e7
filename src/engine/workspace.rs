//! The directory that vibe was pointed at.

use std::path::{Path, PathBuf};

use crate::repo::{Repo, RepoError};
use crate::store::{Archive, At, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Workspace {
    pub root: PathBuf,
    /// Where below the root that directory is, with `/` between its parts.
    pub folder: String,
    pub repo: Option<Repo>,
    pub archive: Archive,
}

impl Workspace {
    /// The checkout that has the runs which concern `dir`. From inside a run's worktree that is the
    /// checkout which started it, unless runs have been started in the worktree itself.
    pub fn with_runs(dir: &Path) -> Result<Self, WorkspaceError> {
        let own = Self::open(dir)?;
        match own.archive.worktrees.starter() {
            Some(starter) if !own.archive.runs_dir().exists() => Self::open(&starter),
            _ => Ok(own),
        }
    }

    /// The checkout that `dir` is in.
    pub fn open(dir: &Path) -> Result<Self, WorkspaceError> {
        let dir = &std::fs::read_dir(dir).and_then(|_| dunce::canonicalize(dir)).at(dir)?;
        let repo = Repo::discover(dir)?;
        let root = repo.as_ref().map_or(dir, |repo| &repo.root).to_owned();
        let archive =
            Archive::open(&root, repo.as_ref().map(|repo| (&*repo.git_dir, &*repo.common_dir)))?;
        let below = dir.strip_prefix(&root).into_iter().flatten();
        let folder = Vec::from_iter(below.map(|part| part.to_string_lossy())).join("/");
        Ok(Self { root, folder, repo, archive })
    }
}
