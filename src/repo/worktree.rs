//! Linked worktrees for runs that leave the user's checkout alone.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::{Repo, RepoError, io_error, succeed};
use crate::model::ObjectId;

/// In the worktree's git directory, once it has been set up in full.
const READY: &str = "vibe-ready";

impl Repo {
    /// The worktree at `dir`, if git knows one there.
    pub fn worktree_at(&self, dir: &Path) -> Option<Self> {
        let found = Self::discover(dir).ok()??.launched_by(&self.launcher);
        let is_same = |a: &Path, b: &Path| same_file::is_same_file(a, b).unwrap_or(false);
        (is_same(&found.root, dir) && is_same(&found.common_dir, &self.common_dir)).then_some(found)
    }

    /// Finds the worktree at `dir`, or makes it there on `branch`, which has to exist.
    pub async fn ensure_worktree(&self, dir: &Path, branch: &str) -> Result<Self, RepoError> {
        if let Some(found) = self.worktree_at(dir).filter(Self::is_ready) {
            return Ok(found);
        }
        // git reads the files of every other worktree, and fails on one that is half made.
        let _turn = self.wait_for_turn().await?;
        let name = dir.file_name().unwrap_or_default();
        let records = self.common_dir.join("worktrees").join(name);
        // git locks a worktree while it makes it, so this one is half made and holds no work.
        if records.join("locked").exists() && !records.join(READY).exists() {
            [dir, &records].into_iter().for_each(|half_made| drop(fs::remove_dir_all(half_made)));
        }
        if dir.join(".git").exists() {
            // The repository may have been moved, with the worktree inside it.
            succeed("worktree repair", self.git(["worktree", "repair"])?.arg(dir)).await?;
        }
        // If the directory has been deleted, commits that were made in its submodules are only in
        // git's records of it, which are about to go.
        let rescued = self.common_dir.join("vibe").join(name).with_added_extension("modules");
        if self.worktree_at(dir).is_none() {
            let known = self.reader.find_worktree(&name.to_string_lossy());
            if known.is_ok_and(|lost| lost.path() == dir) {
                move_if_present(&records.join("modules"), &rescued)?;
            }
            // Forgets a worktree whose directory was deleted. It fails if there is none to forget.
            self.git(["worktree", "remove"])?.arg(dir).output().await?;
            let add = self.git(["worktree", "add", "--quiet"])?.arg(dir).arg(branch);
            let added = succeed("worktree add", add).await;
            // A failing post-checkout hook sets the exit code, though the worktree is there.
            if self.worktree_at(dir).is_none() {
                added?;
            }
        }
        let worktree = self.worktree_at(dir).ok_or_else(|| {
            io_error(dir)(std::io::Error::other("it is not a worktree of this repository"))
        })?;
        move_if_present(&rescued, &worktree.git_dir.join("modules"))?;
        Ok(worktree)
    }

    pub async fn update_submodules(&self) -> Result<(), RepoError> {
        if self.root.join(".gitmodules").exists() {
            let _turn = self.wait_for_turn().await?;
            self.run(["submodule", "update", "--init", "--recursive", "--quiet"]).await?;
        }
        Ok(())
    }

    /// Makes the changes from one tree to another in the index and the files. git refuses if that
    /// would lose one.
    pub async fn replay(&self, from: &ObjectId, to: &ObjectId) -> Result<(), RepoError> {
        self.run(["read-tree", "-m", "-u", from.as_str(), to.as_str()]).await.map(drop)
    }

    pub fn is_ready(&self) -> bool {
        self.git_dir.join(READY).exists()
    }

    pub fn mark_ready(&self) -> Result<(), RepoError> {
        let marker = self.git_dir.join(READY);
        fs::write(&marker, "").map_err(io_error(&marker))
    }

    /// Removes a worktree that the caller has found to be clean. git asks for force if there are submodules.
    pub async fn remove_worktree(&self, worktree: &Self) -> Result<(), RepoError> {
        let force = worktree.root.join(".gitmodules").exists().then_some("--force");
        let remove = self.git(["worktree", "remove"])?.args(force).arg(&worktree.root);
        succeed("worktree remove", remove).await.map(drop)
    }

    /// Keeps other runs from making a worktree for as long as the returned file is open.
    async fn wait_for_turn(&self) -> Result<File, RepoError> {
        let path = self.common_dir.join("vibe/worktrees.lock");
        let file = fs::create_dir_all(self.common_dir.join("vibe"))
            .and_then(|()| File::create(&path))
            .map_err(io_error(&path))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(io_error(&path)(error)),
                Err(TryLockError::WouldBlock) if self.launcher.cancel.is_cancelled() => {
                    return Err(RepoError::Cancelled);
                }
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
            }
        }
    }
}

fn move_if_present(from: &Path, to: &Path) -> Result<(), RepoError> {
    let can_move = from.exists() && !to.exists();
    if can_move { fs::rename(from, to).map_err(io_error(from)) } else { Ok(()) }
}
