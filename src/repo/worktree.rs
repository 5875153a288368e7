//! Linked worktrees for runs that leave the user's checkout alone.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use atomic_write_file::AtomicWriteFile;

use super::{Repo, RepoError, io_error, succeed};
use crate::model::{ObjectId, RunId};

/// In the worktree's git directory, once it has been set up in full.
const READY: &str = "vibe-ready";

impl Repo {
    /// The worktree at `dir`, if git knows one there.
    pub fn worktree_at(&self, dir: &Path) -> Option<Self> {
        let found = Self::discover(dir).ok()??.launched_by(&self.launcher);
        let is_same = |a: &Path, b: &Path| same_file::is_same_file(a, b).unwrap_or(false);
        (is_same(&found.root, dir) && is_same(&found.common_dir, &self.common_dir)).then_some(found)
    }

    /// Finds the run's worktree at `dir`, or makes it there on `branch`, which has to exist.
    pub async fn ensure_worktree(
        &self,
        dir: &Path,
        id: &RunId,
        branch: &str,
    ) -> Result<Self, RepoError> {
        if let Some(found) = self.worktree_at(dir).filter(Self::is_ready) {
            return Ok(found);
        }
        // git reads the files of every other worktree, and fails on one that is half made.
        let _turn = self.wait_for_turn().await?;
        let records = self.records_of(id);
        // git locks a worktree while it makes it, so this one is half made and holds no work.
        if records.join("locked").exists() && !records.join(READY).exists() {
            [dir, &records].into_iter().for_each(|half_made| drop(fs::remove_dir_all(half_made)));
        }
        // If the directory has been deleted, commits that were made in its submodules are only in
        // git's records of it, which are about to go.
        let rescued = self.common_dir.join(format!("vibe/{id}.modules"));
        if self.reconnect_worktree(dir, id).await?.is_none() {
            // The records are of a deleted directory or, in a copy of the repository, of the
            // original's worktree. `git worktree remove` refuses to forget the latter.
            if records.exists() && !self.has_worktree_for(id) {
                move_if_present(&records.join("modules"), &rescued)?;
                fs::remove_dir_all(&records).map_err(io_error(&records))?;
            }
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

    /// The run's worktree at `dir`, with its links mended if the repository has moved. The caller has
    /// made sure that no other repository holds `dir`.
    ///
    /// `git worktree repair` will not do. It rewrites the links of all worktrees, so in a copy of
    /// the repository it takes those of the original.
    pub async fn reconnect_worktree(
        &self,
        dir: &Path,
        id: &RunId,
    ) -> Result<Option<Self>, RepoError> {
        let (records, link) = (self.records_of(id), dir.join(".git"));
        if link.is_file() && records.join("HEAD").exists() && !self.has_worktree_for(id) {
            write_link(&records.join("gitdir"), "", &link)?;
            if dir.join(".gitmodules").exists() {
                // This mends the links of the submodules. It comes before the worktree's own link,
                // so that it is done again after a kill.
                let git = super::git(&self.launcher, dir)?.arg("--git-dir").arg(&records);
                let git = git.args(["--work-tree=.", "submodule", "--quiet", "absorbgitdirs"]);
                succeed("submodule absorbgitdirs", git).await?;
            }
            write_link(&link, "gitdir: ", &records)?;
        }
        Ok(self.worktree_at(dir))
    }

    pub(super) fn records_of(&self, id: &RunId) -> PathBuf {
        self.common_dir.join("worktrees").join(id.as_str())
    }

    /// Whether git's records for the run lead to a working worktree of this repository.
    fn has_worktree_for(&self, id: &RunId) -> bool {
        let known = self.reader.find_worktree(id.as_str());
        known.is_ok_and(|known| self.worktree_at(known.path()).is_some())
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

/// Replaces the file in one step, because half a link would lose the worktree.
fn write_link(file: &Path, prefix: &str, target: &Path) -> Result<(), RepoError> {
    let write = || {
        let mut link = AtomicWriteFile::open(file)?;
        link.write_all(
            &[prefix.as_bytes(), target.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
        link.commit()
    };
    write().map_err(io_error(file))
}

fn move_if_present(from: &Path, to: &Path) -> Result<(), RepoError> {
    let can_move = from.exists() && !to.exists();
    if can_move { fs::rename(from, to).map_err(io_error(from)) } else { Ok(()) }
}
