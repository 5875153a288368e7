//! A second name for every record, under the git directory, where `git clean` does not reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use super::archive::ids_in;
use super::lock::{self, Liveness, RUN_LOCK};
use crate::model::RunId;

/// Paths given to its methods are relative to both directories.
pub struct Mirror {
    pub runs: PathBuf,
    pub copies: PathBuf,
}

impl Mirror {
    pub fn holds(&self, id: &RunId) -> bool {
        self.copies.join(id.as_str()).is_dir()
    }

    pub fn keep(&self, file: &Path) -> io::Result<()> {
        let (original, copy) = (self.runs.join(file), self.copies.join(file));
        if same_file::is_same_file(&original, &copy).unwrap_or(false) {
            return Ok(());
        }
        // The old copy stays until the new one is there.
        let staged = copy.with_added_extension("new");
        let _ = fs::remove_file(&staged);
        link(&original, &staged)?;
        fs::rename(&staged, &copy)
    }

    pub fn keep_all(&self, dir: &Path) -> io::Result<()> {
        files(&self.runs, dir).try_for_each(|file| self.keep(&file))
    }

    pub fn forget(&self, file: &Path) {
        let _ = fs::remove_file(self.copies.join(file));
    }

    pub fn restore(&self, dir: &Path) -> io::Result<()> {
        let is_missing = |file: &PathBuf| self.runs.join(file).symlink_metadata().is_err();
        files(&self.copies, dir)
            .filter(is_missing)
            .try_for_each(|file| link(&self.copies.join(&file), &self.runs.join(&file)))
    }

    /// Adds the runs that have changed since they were mirrored, and drops those that were deleted.
    pub fn follow(&self) -> io::Result<()> {
        // In this order, a run that starts meanwhile is not taken for a deleted one.
        let mirrored = ids_in(&self.copies)?;
        let present = BTreeSet::from_iter(ids_in(&self.runs)?);
        for id in mirrored.iter().filter(|id| !present.contains(id)) {
            fs::remove_dir_all(self.copies.join(id.as_str()))?;
        }
        let changed_at =
            |root: &Path, id: &RunId| root.join(id.as_str()).symlink_metadata()?.modified();
        // A live run mirrors its own files, and is in the middle of replacing some.
        let is_live = |id: &RunId| {
            lock::inspect(&self.runs.join(id.as_str()).join(RUN_LOCK)).0 == Liveness::Running
        };
        for id in &present {
            if changed_at(&self.runs, id).ok() > changed_at(&self.copies, id).ok() && !is_live(id) {
                self.keep_all(Path::new(id.as_str()))
                    .unwrap_or_else(|error| tracing::warn!(%id, %error, "cannot mirror"));
            }
        }
        Ok(())
    }
}

fn files(root: &Path, dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries =
        WalkDir::new(root.join(dir)).follow_root_links(false).into_iter().filter_map(Result::ok);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(move |file| Some(file.path().strip_prefix(root).ok()?.to_owned()))
}

/// A linked worktree may be on another file system than its git directory, hence the copy.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    if fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::hard_link(from, to) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::copy(from, to).map(drop),
        _ => Ok(()),
    }
}
