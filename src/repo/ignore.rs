//! Ignore rules other than those in force: an earlier tree's, and vibe's own for a commit.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::snapshot::nul_terminated;
use super::{Entry, Repo, RepoError, io_error};
use crate::model::{ObjectId, Timestamp};
use crate::process::os::path_from_bytes;

impl Repo {
    /// Those of `changes` that only seem new: files from before `since` that `before` ignored.
    pub async fn unveiled(
        &self,
        before: &ObjectId,
        changes: &[Entry],
        since: Timestamp,
    ) -> Result<HashSet<Vec<u8>>, RepoError> {
        let is_rules =
            |entry: &&Entry| entry.path.rsplit(|&byte| byte == b'/').next() == Some(b".gitignore");
        let is_old = |entry: &&Entry| {
            let modified = self
                .root
                .join(path_from_bytes(&entry.path))
                .symlink_metadata()
                .and_then(|file| file.modified());
            entry.is_added() && modified.is_ok_and(|time| time < since.into())
        };
        if !changes.iter().any(|entry| is_rules(&entry)) {
            return Ok(HashSet::new());
        }
        let suspects: Vec<&Entry> = changes.iter().filter(is_old).collect();
        let rule_files = |entry: &&Entry| {
            let name = entry.name();
            let dir_ends = [0].into_iter().chain(name.match_indices('/').map(|(at, _)| at + 1));
            dir_ends.map(|end| format!("{}.gitignore", &name[..end])).collect::<Vec<_>>()
        };
        // The rules as they were, in a working tree that holds nothing else.
        let old_tree = self.scratch_dir()?;
        for name in suspects.iter().flat_map(rule_files).collect::<HashSet<_>>() {
            let path = old_tree.path().join(&name);
            let Some(rules) = self.file_in(before, &name, 1 << 20) else { continue };
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, rules))
                .map_err(io_error(&path))?;
        }
        let suspects = nul_terminated(suspects.iter().map(|entry| &entry.path));
        let check = self
            .git(["check-ignore", "--no-index", "-z", "--stdin"])?
            .dir(old_tree.path())
            .input(suspects);
        // It exits 1 when it ignores none of them.
        let output = check
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", old_tree.path())
            .output()
            .await?;
        Ok(output
            .stdout
            .split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(<[u8]>::to_vec)
            .collect())
    }

    /// The options under which git, and every git that its hooks run, ignores `files` too.
    pub(super) fn hide(
        &self,
        files: &[Entry],
        rules_file: &Path,
    ) -> Result<Vec<OsString>, RepoError> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let config_home = (std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()))
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        let own_rules = (self.reader.config()?.get_path("core.excludesFile").ok())
            .or_else(|| Some(config_home?.join("git/ignore")));
        let mut rules =
            own_rules.and_then(|path| fs::read(self.root.join(path)).ok()).unwrap_or_default();
        for file in files {
            rules.extend(b"\n/");
            for &byte in &file.path {
                match byte {
                    b'\n' | b'\r' => rules.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
        }
        fs::write(rules_file, rules).map_err(io_error(rules_file))?;
        let mut setting = OsString::from("core.excludesFile=");
        setting.push(rules_file);
        Ok(vec!["-c".into(), setting])
    }
}
