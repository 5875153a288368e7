//! Replaces chosen files of the working tree, and finds the uncommitted work that this would lose.
//!
//! A file that already is as it should be is never in the way, so a change that a kill has cut
//! short can be made again. The cost depends on the files named, not on the size of the repository.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::snapshot::{PrivateIndex, nul_terminated};
use super::tree::Node;
use super::{Entry, Repo, RepoError};
use crate::model::ObjectId;
use crate::process::os::path_from_bytes;

/// The contents and mode of a file, or its absence.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version(Option<Node>);

/// What is to become of one path.
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub path: Vec<u8>,
    /// `None` leaves the file as it is.
    pub on_disk: Option<Version>,
    pub in_index: Version,
    /// The versions that may be overwritten.
    pub expendable: Vec<Version>,
}

impl Version {
    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    fn at(self, path: &[u8]) -> Entry {
        let status = if self.exists() { b'M' } else { b'D' };
        Entry { path: path.to_vec(), old_path: None, status, node: self.0 }
    }
}

impl Replacement {
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    fn may_replace(&self, found: Version) -> bool {
        !found.exists()
            || self.expendable.contains(&found)
            || [self.on_disk, Some(self.in_index)].contains(&Some(found))
    }

    /// What the disk is to have. Like a checkout, this leaves the folder of a submodule alone.
    fn file(&self) -> Option<Entry> {
        Some(self.on_disk?.at(&self.path)).filter(|entry| !entry.is_submodule())
    }
}

impl Repo {
    pub fn version_in(&self, tree: &ObjectId, path: &[u8]) -> Result<Version, RepoError> {
        match self.tree(tree)?.get_path(&path_from_bytes(path)) {
            Ok(entry) if entry.kind() == Some(git2::ObjectType::Tree) => Ok(Version(None)),
            Ok(entry) => Ok(Version(Some(Node::from(&entry)))),
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(Version(None)),
            Err(error) => Err(error.into()),
        }
    }

    /// A tree of just these files as they are on disk, even those that git ignores.
    pub async fn files_on_disk(&self, paths: &[&[u8]]) -> Result<ObjectId, RepoError> {
        match paths {
            [] => self.tree_of(None),
            _ => self.index_of_disk(paths).await?.write_tree().await,
        }
    }

    /// The replacements that would overwrite something of which there is no other copy.
    pub async fn blocked<'a>(
        &self,
        replacements: &'a [Replacement],
    ) -> Result<Vec<&'a Replacement>, RepoError> {
        if replacements.is_empty() {
            return Ok(Vec::new());
        }
        let files = Vec::from_iter(replacements.iter().filter_map(Replacement::file));
        let paths = Vec::from_iter(files.iter().map(|file| &file.path[..]));
        let head = self.head_tree()?;
        let compare = ["diff-index", "--cached", "-z", "--no-renames", head.as_str()];
        let (disk, staged) = tokio::try_join!(self.files_on_disk(&paths), self.run(compare))?;
        let (mut staged, _) = self.parse_raw(&staged.stdout);
        staged.sort_by(|a, b| a.path.cmp(&b.path));
        let replaced = paths.iter().map(|path| self.root.join(path_from_bytes(path))).collect();

        let mut blocked = Vec::new();
        for replacement in replacements {
            let (path, found) = (&replacement.path, self.version_in(&disk, &replacement.path)?);
            let loses_staged = found.at(path).find_in(&staged).is_some_and(|entry| {
                replacement.on_disk.is_some() && !replacement.may_replace(Version(entry.node))
            });
            let lacks_room = replacement.file().is_some_and(|file| !file.is_deleted())
                && !self.has_room_for(path, &replaced);
            if !replacement.may_replace(found) || loses_staged || lacks_room {
                blocked.push(replacement);
            }
        }
        Ok(blocked)
    }

    /// Makes replacements that are not [`Self::blocked`].
    pub async fn replace(&self, replacements: &[Replacement]) -> Result<(), RepoError> {
        let files = Vec::from_iter(replacements.iter().filter_map(Replacement::file));
        if !files.is_empty() {
            let paths = Vec::from_iter(files.iter().map(|file| &file.path[..]));
            let (index, nothing) = (self.index_of_disk(&paths).await?, self.tree_of(None)?);
            let (from, to) =
                tokio::try_join!(index.write_tree(), self.amend_tree(&nothing, &files))?;
            let options = ["-m", "-u", "--no-sparse-checkout", "--no-recurse-submodules"];
            let read_tree = [&["read-tree"], &options[..], &[from.as_str(), to.as_str()]].concat();
            index.git(&read_tree, Vec::new()).await?;
        }
        let entries = replacements.iter().map(|it| it.in_index.at(&it.path));
        self.update_index(&Vec::from_iter(entries)).await
    }

    /// Writes these files under `dir`, over any that are there.
    pub async fn copy_out(
        &self,
        files: &[(Vec<u8>, Version)],
        dir: &Path,
    ) -> Result<(), RepoError> {
        let entries = Vec::from_iter(files.iter().map(|(path, version)| version.at(path)));
        for entry in &entries {
            let _ = fs::remove_file(dir.join(path_from_bytes(&entry.path)));
        }
        self.export(&entries, dir).await
    }

    async fn index_of_disk(&self, paths: &[&[u8]]) -> Result<PrivateIndex<'_>, RepoError> {
        let (head, mut present, mut committed) = (self.head_tree()?, Vec::new(), Vec::new());
        for path in paths {
            let file = self.root.join(path_from_bytes(path));
            let is_file = file.symlink_metadata().is_ok_and(|found| !found.is_dir());
            if is_file && self.folders_above(&file).all(|folder| !folder.is_symlink()) {
                present.push(path.to_vec());
                committed.push(self.version_in(&head, path)?.at(path));
            }
        }
        // git goes by the index for a file's line ends, and for its mode where the disk has none.
        let index = PrivateIndex::empty(self)?;
        committed.retain(|entry| !entry.is_deleted());
        index.update(&["--index-info"], self.index_info(&committed)).await?;
        index.update(&["--add", "--replace", "--stdin"], nul_terminated(&present)).await?;
        Ok(index)
    }

    /// A file cannot be written where a folder holds other files, or below another file.
    fn has_room_for(&self, path: &[u8], replaced: &HashSet<PathBuf>) -> bool {
        let file = self.root.join(path_from_bytes(path));
        let is_free = |place: &Path| {
            replaced.contains(place) || place.symlink_metadata().ok().is_none_or(|it| it.is_dir())
        };
        let mut inside = WalkDir::new(&file).follow_root_links(false).into_iter().flatten();
        self.folders_above(&file).all(is_free) && inside.all(|entry| is_free(entry.path()))
    }

    fn folders_above<'a>(&'a self, file: &'a Path) -> impl Iterator<Item = &'a Path> {
        file.ancestors().skip(1).take_while(|folder| *folder != self.root)
    }
}
