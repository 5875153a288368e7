//! Work inside submodules, which no commit of the superproject holds.

use super::snapshot::Untracked;
use super::{Repo, RepoError};
use crate::process::os::path_from_bytes;

impl Repo {
    /// Whether a submodule is at a commit that no remote has, and so would go with the worktree.
    pub async fn has_unpushed_submodule_work(&self) -> Result<bool, RepoError> {
        let unpushed = "git rev-list -1 HEAD --branches --not --remotes --tags";
        let ask = self.run(["submodule", "foreach", "--quiet", "--recursive", unpushed]);
        Ok(self.root.join(".gitmodules").exists() && !ask.await?.text().is_empty())
    }

    /// Our own status leaves out untracked files in submodules, and all their files under
    /// `submodule.<name>.ignore`, so each is asked itself.
    pub async fn uncommitted_in_submodules(&self) -> Result<Vec<String>, RepoError> {
        let mut found = Vec::new();
        for module in self.submodules()? {
            let status = module.status(Untracked::FilesAndIgnored).await?;
            let name = |path: &Vec<u8>| self.name_in(&module, path);
            // A cache that the project's own tests leave there is no work.
            let is_work = |name: &String| !self.reader.is_path_ignored(name).unwrap_or(false);
            found.extend(status.untracked.iter().map(name).filter(is_work));
            found.extend(status.dirty.iter().map(|path| self.name_in(&module, path.as_bytes())));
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
