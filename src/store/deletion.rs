//! Deletes the records of a run, and remembers its id.
//!
//! Without that memory, a command in the user's shell history could come to name a later run.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use super::archive::runs_in;
use super::lock::{self, Liveness};
use super::{Archive, At, Result, RunDir, refuse_link};
use crate::model::{RunId, RunState};

/// A run is moved here in one step, so that a kill never leaves half of it among the runs.
const TRASH: &str = "trash";

impl RunDir {
    /// The caller holds the run's lock.
    pub fn delete(&self, state: &RunState) -> Result<()> {
        self.forget_verdicts(state);
        self.archive.forget(&self.id)?;
        let trash = self.archive.dir().join(TRASH);
        refuse_link(&trash)?;
        fs::create_dir_all(&trash).at(&trash)?;
        let _ = fs::remove_dir_all(trash.join(self.id.as_str()));
        fs::rename(self.path(), trash.join(self.id.as_str())).at(self.path())?;
        self.archive.empty_trash();
        Ok(())
    }
}

impl Archive {
    /// Notes that the run is deleted, and drops the copy from which it could be restored.
    pub fn forget(&self, id: &RunId) -> Result<()> {
        let dir = self.deleted_dir();
        let note = dir.join(id.as_str());
        refuse_link(&dir).and_then(|()| refuse_link(&note))?;
        fs::create_dir_all(&dir).and_then(|()| fs::write(&note, "")).at(&note)?;
        self.mirror().map_or(Ok(()), |mirror| mirror.drop_run(id).at(&mirror.copies))
    }

    /// What cannot be removed now is tried again by the next `discard` or `clean`.
    pub fn empty_trash(&self) {
        let trash = self.dir().join(TRASH);
        if !trash.is_symlink() {
            for (_, run) in runs_in(&trash).unwrap_or_default() {
                let _ = fs::remove_dir_all(run.path());
            }
        }
    }

    /// Those of `ids` that belong to no run, here or in the `other_roots` of the repository.
    pub fn deleted_among(&self, ids: Vec<RunId>, other_roots: &[PathBuf]) -> Result<Vec<RunId>> {
        let roots = other_roots.iter().map(|root| root.join(".vibe/runs"));
        let mut dirs = Vec::from_iter(roots.chain([self.runs_dir()]));
        // A checkout may be on a disk that is not mounted, but its mirror is always here.
        if let Some(common) = self.shared.as_ref().and_then(|shared| shared.parent()) {
            let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
            let git_dirs = linked.map(|entry| entry.path()).chain([common.to_owned()]);
            let others = git_dirs.map(|dir| dir.join("vibe"));
            let others = others.filter(|dir| Some(dir) != self.private.as_ref());
            dirs.extend(others.map(|dir| dir.join("runs")).filter(|dir| dir.is_dir()));
        }
        let mut present = HashSet::new();
        for dir in &dirs {
            present.extend(runs_in(dir).at(dir)?.into_iter().map(|(id, _)| id));
        }
        // A live run whose records an agent has just removed is about to put them back.
        let is_live = |id: &RunId| {
            let copy = self.mirror().map(|mirror| mirror.copies.join(id.as_str()));
            copy.is_some_and(|copy| lock::liveness(&copy) == Liveness::Running)
        };
        Ok(ids.into_iter().filter(|id| !present.contains(id) && !is_live(id)).collect())
    }

    /// The ids of the runs that are here and of those that have been deleted, in no order. An id
    /// comes twice if its run has been brought back.
    pub(super) fn ids_ever_used(&self) -> Result<Vec<RunId>> {
        let mut ids = Vec::new();
        for dir in [self.runs_dir(), self.deleted_dir()] {
            ids.extend(runs_in(&dir).at(&dir)?.into_iter().map(|(id, _)| id));
        }
        Ok(ids)
    }

    pub(super) fn was_deleted(&self, id: &RunId) -> bool {
        self.deleted_dir().join(id.as_str()).exists()
    }

    /// It has an empty file for each deleted run.
    fn deleted_dir(&self) -> PathBuf {
        self.private.clone().unwrap_or_else(|| self.dir()).join("deleted")
    }
}
