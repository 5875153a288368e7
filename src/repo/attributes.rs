//! Makes git read attributes from a tree instead of from the checkout.
//!
//! `GIT_ATTR_SOURCE` does this from git 2.41 on, but Apple's git 2.39 ignores it.

use std::fs;
use std::path::Path;

use git2::{FileMode, ObjectType, Tree};
use tempfile::TempDir;

use super::{Repo, RepoError, io_error};
use crate::model::ObjectId;
use crate::process::Command;
use crate::process::os::path_from_bytes;

const FILE_NAME: &str = ".gitattributes";

/// A temporary working tree that holds nothing but attribute files.
pub(super) struct Attributes<'a> {
    repo: &'a Repo,
    scratch: TempDir,
}

impl<'a> Attributes<'a> {
    /// The attributes that `rules` gives to the files which differ between `from` and `to`.
    pub fn of(
        repo: &'a Repo,
        rules: &ObjectId,
        [from, to]: [&ObjectId; 2],
    ) -> Result<Self, RepoError> {
        let attributes = Self { repo, scratch: repo.scratch_dir()? };
        let dir = attributes.scratch.path().join("tree");
        fs::create_dir(&dir).map_err(io_error(&dir))?;
        let sides = [repo.tree(from).ok(), repo.tree(to).ok()];
        attributes.copy(&repo.tree(rules)?, &sides, &dir)?;
        Ok(attributes)
    }

    /// git, for a command that needs neither the checkout's files nor its index.
    pub fn git(&self) -> Result<Command, RepoError> {
        let scratch = self.scratch.path();
        let git = super::git(&self.repo.launcher, &scratch.join("tree"))?;
        // `attr.tree` would name another source, and a monitor would watch this directory.
        let git = git.args(["-c", "attr.tree=", "-c", "core.fsmonitor=false", "--work-tree=."]);
        let git = git.arg("--git-dir").arg(&self.repo.git_dir).env_remove("GIT_ATTR_SOURCE");
        Ok(git.env("GIT_INDEX_FILE", scratch.join("index")))
    }

    /// Goes only into the folders in which the two `sides` differ, so a large tree costs no more.
    fn copy(&self, rules: &Tree, sides: &[Option<Tree>; 2], dir: &Path) -> Result<(), RepoError> {
        let reader = &self.repo.reader;
        let file =
            rules.get_name(FILE_NAME).filter(|it| it.filemode() != i32::from(FileMode::Link));
        if let Some(blob) = file.and_then(|file| reader.find_blob(file.id()).ok()) {
            let write = |()| fs::write(dir.join(FILE_NAME), blob.content());
            fs::create_dir_all(dir).and_then(write).map_err(io_error(dir))?;
        }
        for folder in rules.iter().filter(|entry| entry.kind() == Some(ObjectType::Tree)) {
            let name = path_from_bytes(folder.name_bytes());
            // A forged tree may hold a name such as `..`, which would lead out of the directory.
            let is_plain = name.file_name() == Some(name.as_os_str());
            let ids = sides
                .each_ref()
                .map(|side| Some(side.as_ref()?.get_name_bytes(folder.name_bytes())?.id()));
            if is_plain
                && ids[0] != ids[1]
                && let Ok(rules) = reader.find_tree(folder.id())
            {
                self.copy(&rules, &ids.map(|id| reader.find_tree(id?).ok()), &dir.join(name))?;
            }
        }
        Ok(())
    }
}
