//! Work inside submodules, which no commit of the superproject holds.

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

    /// The uncommitted files in submodules that have changed since `time`. A status leaves out
    /// untracked files there, and all files under `submodule.<name>.ignore`.
    pub async fn written_in_submodules(&self, time: Timestamp) -> Result<Vec<String>, RepoError> {
        let mut found = Vec::new();
        for module in self.submodules()? {
            let Status { deleted, modified, mut untracked, .. } = module.status("all").await?;
            // A cache that the project's own tests leave there is no work.
            let is_ignored = |name| self.reader.is_path_ignored(name).unwrap_or(false);
            untracked.retain(|path| !is_ignored(self.name_in(&module, path)));
            let is_recent = |path: &[u8]| module.path_changed_at(path) >= Some(time);
            // Of a deleted file, only its directory can tell.
            let parent = |path: &[u8]| path.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
            let deleted = deleted.iter().filter(|path| is_recent(&path[..parent(path)]));
            let written = modified.iter().chain(&untracked).filter(|path| is_recent(path));
            found.extend(deleted.chain(written).map(|path| self.name_in(&module, path)));
        }
        Ok(found)
    }

    /// The name, from our root, of a path in `module`.
    pub(super) fn name_in(&self, module: &Self, path: &[u8]) -> String {
        let place = module.root.strip_prefix(&self.root).unwrap_or(&module.root);
        place.join(path_from_bytes(path)).display().to_string()
    }

    /// Those that are checked out, at any depth.
    pub(super) fn submodules(&self) -> Result<Vec<Self>, RepoError> {
        let Ok(modules) = git2::Config::open(&self.root.join(".gitmodules")) else {
            return Ok(Vec::new());
        };
        let mut dirs = Vec::new();
        modules.entries(Some(r"^submodule\..*\.path$"))?.for_each(|entry| {
            dirs.push(self.root.join(path_from_bytes(entry.value_bytes())));
        })?;
        let is_inside =
            |module: &Self| module.root != self.root && module.root.starts_with(&self.root);
        let mut found = Vec::new();
        for module in dirs.iter().filter_map(|dir| Self::discover(dir).ok()?).filter(is_inside) {
            let module = module.launched_by(&self.launcher);
            found.extend(module.submodules()?);
            found.push(module);
        }
        Ok(found)
    }
}
