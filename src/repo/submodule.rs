//! Work inside submodules, which no commit of the superproject holds.

use std::path::PathBuf;

use super::snapshot::Status;
use super::{Repo, RepoError};
use crate::model::Timestamp;
use crate::process::os::path_from_bytes;

impl Repo {
    /// Whether a submodule is at a commit that no remote has, and so would go with the worktree.
    pub async fn has_unpushed_submodule_work(&self) -> Result<bool, RepoError> {
        let unpushed = "git rev-list -1 HEAD --branches --not --remotes --tags";
        Ok(self.root.join(".gitmodules").exists()
            && !self
                .run(["submodule", "foreach", "--quiet", "--recursive", unpushed])
                .await?
                .text()
                .is_empty())
    }

    /// The submodules with uncommitted files that have changed since `time`. A status leaves out
    /// untracked files there, and all files under `submodule.<name>.ignore`.
    pub async fn written_in_submodules(&self, time: Timestamp) -> Result<Vec<String>, RepoError> {
        let (mut found, mut pending) = (Vec::new(), self.submodules()?);
        while let Some(module) = pending.pop() {
            let Status { deleted, modified, untracked, .. } = module.status("all").await?;
            // Of a deleted file, only its directory can tell.
            let parent = |path: &[u8]| {
                path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)].to_vec()
            };
            let mut paths =
                deleted.iter().map(|path| parent(path)).chain(modified).chain(untracked);
            if paths.any(|path| module.path_changed_at(&path) >= Some(time)) {
                let place = module.root.strip_prefix(&self.root).unwrap_or(&module.root);
                found.push(place.display().to_string());
            }
            pending.extend(module.submodules()?);
        }
        Ok(found)
    }

    /// Those that are checked out.
    fn submodules(&self) -> Result<Vec<Self>, RepoError> {
        let Ok(modules) = git2::Config::open(&self.root.join(".gitmodules")) else {
            return Ok(Vec::new());
        };
        let mut dirs = Vec::new();
        modules.entries(Some(r"^submodule\..*\.path$"))?.for_each(|entry| {
            dirs.push(self.root.join(path_from_bytes(entry.value_bytes())));
        })?;
        let is_checked_out = |dir: &&PathBuf| **dir != self.root && dir.join(".git").exists();
        let found =
            dirs.iter().filter(is_checked_out).filter_map(|dir| Self::discover(dir).ok()?);
        Ok(found.map(|module| module.launched_by(&self.launcher)).collect())
    }
}
