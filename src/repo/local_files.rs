//! Lists the files of a checkout that a new worktree lacks, because git does not track them.

use std::path::{Component, Path, PathBuf};

use super::snapshot::Untracked;
use super::{Repo, RepoError, require_success, succeed};
use crate::process::os::path_from_bytes;

impl Repo {
    /// The ignored files that match `patterns`, which is a file in the syntax of `.gitignore`.
    pub async fn ignored_matching(&self, patterns: &Path) -> Result<Vec<PathBuf>, RepoError> {
        let list = self.git(["ls-files", "-z", "--others", "--ignored", "--exclude-from"])?;
        let listed = succeed("ls-files", list.arg(patterns).args(["--", ":!.vibe"])).await?;
        self.ignored_among(&paths(&listed.stdout)).await
    }

    /// The ignored files in `folder`. There are none in a folder outside the working tree.
    pub async fn ignored_in(&self, folder: &Path) -> Result<Vec<PathBuf>, RepoError> {
        if folder.components().any(|part| part == Component::ParentDir) {
            return Ok(Vec::new());
        }
        let list = self.git(["ls-files", "-z", "--others", "--ignored", "--exclude-standard"])?;
        let list = list.env("GIT_LITERAL_PATHSPECS", "1").arg("--").arg(folder);
        Ok(paths(&succeed("ls-files", list).await?.stdout))
    }

    /// Those of `files` that git ignores here, or would if they existed. A tracked file is not one.
    pub async fn ignored_among(&self, files: &[PathBuf]) -> Result<Vec<PathBuf>, RepoError> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let names = files.iter().flat_map(|file| [file.as_os_str().as_encoded_bytes(), b"\0"]);
        let check = self.git(["check-ignore", "-z", "--stdin"])?;
        let output = check.input(names.flatten().copied().collect()).output().await?;
        // This exit code means that none is ignored.
        if output.ending.code() == Some(1) {
            return Ok(Vec::new());
        }
        Ok(paths(&require_success("check-ignore", output)?.stdout))
    }

    /// The untracked folders that git does not ignore.
    pub async fn untracked_folders(&self) -> Result<Vec<String>, RepoError> {
        let untracked = self.status(Untracked::Folders).await?.untracked;
        let folders = untracked.iter().filter_map(|path| path.strip_suffix(b"/"));
        Ok(folders.map(|folder| String::from_utf8_lossy(folder).into_owned()).collect())
    }

    /// The tracked files, at any depth, that have one of these names.
    pub async fn tracked_named(&self, names: &[&str]) -> Result<Vec<PathBuf>, RepoError> {
        let patterns = names.iter().map(|name| format!(":(glob)**/{name}"));
        let list = self.git(["ls-files", "-z", "--"])?.args(patterns);
        Ok(paths(&succeed("ls-files", list).await?.stdout))
    }

    /// `core.hooksPath`, if it is relative. git looks that up in each working tree separately.
    pub fn relative_hooks_path(&self) -> Option<PathBuf> {
        let path = self.reader.config().ok()?.get_path("core.hooksPath").ok()?;
        (path.is_relative() && !path.as_os_str().is_empty()).then_some(path)
    }
}

/// A nested repository is listed as a directory, and is left out.
fn paths(listing: &[u8]) -> Vec<PathBuf> {
    let names = listing.split(|&byte| byte == 0);
    names.filter(|name| !name.is_empty() && !name.ends_with(b"/")).map(path_from_bytes).collect()
}
