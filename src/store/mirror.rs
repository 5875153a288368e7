//! Keeps a hard link to every record under the git directory, where `git clean` cannot delete it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use walkdir::WalkDir;

use super::archive::runs_in;
use super::lock::{self, Liveness};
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

    fn keep(&self, file: &Path) -> io::Result<()> {
        let (original, copy) = (self.runs.join(file), self.copies.join(file));
        if fs::hard_link(&original, &copy).is_ok()
            || same_file::is_same_file(&original, &copy).unwrap_or(false)
        {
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

    pub fn restore(&self, dir: &Path) -> io::Result<()> {
        let is_missing = |file: &PathBuf| self.runs.join(file).symlink_metadata().is_err();
        let mut missing = files(&self.copies, dir).filter(is_missing);
        missing.try_for_each(|file| link(&self.copies.join(&file), &self.runs.join(&file)))
    }

    /// Adds the runs that have changed since they were mirrored, and returns those that were deleted.
    pub fn follow(&self) -> io::Result<Vec<RunId>> {
        let (mirrored, present) = (change_times(&self.copies)?, change_times(&self.runs)?);
        // Look at the disk again, so that a run which has just started is not taken for deleted.
        let exists = |id: &RunId| present.contains_key(id) || self.runs.join(id.as_str()).exists();
        let deleted = mirrored.keys().filter(|id| !exists(id)).cloned().collect();
        // A live run is skipped, since it mirrors its own files and may be replacing one just now.
        let is_live =
            |id: &RunId| lock::liveness(&self.runs.join(id.as_str())) == Liveness::Running;
        for (id, changed_at) in &present {
            if Some(changed_at) > mirrored.get(id) && !is_live(id) {
                self.keep_all(Path::new(id.as_str()))
                    .unwrap_or_else(|error| tracing::warn!(%id, %error, "cannot mirror"));
            }
        }
        Ok(deleted)
    }

    pub fn drop_run(&self, id: &RunId) -> io::Result<()> {
        match fs::remove_dir_all(self.copies.join(id.as_str())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

fn change_times(dir: &Path) -> io::Result<HashMap<RunId, SystemTime>> {
    let time = |entry: fs::DirEntry| entry.metadata().ok()?.modified().ok();
    Ok(runs_in(dir)?.into_iter().filter_map(|(id, entry)| Some((id, time(entry)?))).collect())
}

fn files(root: &Path, dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(root.join(dir)).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(move |file| Some(file.path().strip_prefix(root).ok()?.to_owned()))
}

/// Falls back to copying, since a worktree may be on another file system than its git directory.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::hard_link(from, to) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::copy(from, to).map(drop),
        _ => Ok(()),
    }
}
