//! Makes a throwaway repository that holds one tree, and borrows this one's history.

use std::fs;
use std::path::Path;

use super::{Repo, RepoError, io_error, succeed};
use crate::model::ObjectId;

impl Repo {
    /// Fills the empty `dir` with `tree`, with HEAD at `commit`. Unlike a worktree, the copy leaves
    /// no trace in this repository, and cannot see the branches that move meanwhile.
    pub async fn copy_to(
        &self,
        dir: &Path,
        tree: &ObjectId,
        commit: Option<&ObjectId>,
    ) -> Result<(), RepoError> {
        let format = if tree.as_str().len() == 40 { "sha1" } else { "sha256" };
        let init = self.git(["init", "-q", "--template=", &format!("--object-format={format}")])?;
        // The files below are those of git's default way to store refs.
        succeed("init", init.arg(dir).env("GIT_DEFAULT_REF_FORMAT", "files")).await?;
        let git_dir = dir.join(".git");
        let write = |name: &str, line: String| {
            let path = git_dir.join(name);
            fs::write(&path, line + "\n").map_err(io_error(&path))
        };
        write("objects/info/alternates", self.common_dir.join("objects").display().to_string())?;
        commit.map(|commit| write("HEAD", commit.to_string())).transpose()?;
        // A shallow clone lists the commits whose parents it lacks.
        let _ = fs::copy(self.common_dir.join("shallow"), git_dir.join("shallow"));

        // This repository's git writes the files, since it has the filters and the sparse patterns.
        let settings = [
            "core.splitIndex=false",
            "core.fsmonitor=false",
            "index.sparse=false",
            "checkout.workers=0",
        ];
        let git = self.git(settings.into_iter().flat_map(|setting| ["-c", setting]))?;
        let git = git.arg("--git-dir").arg(&self.git_dir).arg("--work-tree").arg(dir).dir(dir);
        let git =
            git.args(["read-tree", "--reset", "-u", "--no-recurse-submodules", tree.as_str()]);
        succeed("read-tree", git.env("GIT_INDEX_FILE", git_dir.join("index"))).await.map(drop)
    }
}
