//! The working tree as a git tree, made without touching the user's index.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use git2::{ObjectFormat, Oid};
use tempfile::TempDir;

use super::tree::Node;
use super::{Entry, Repo, RepoError, io_error, succeed};
use crate::model::{ObjectId, PathSet};
use crate::process::os::path_from_bytes;

pub struct Snapshot {
    /// Tracked and unignored files, as they are on disk.
    pub tree: ObjectId,
    pub untracked: HashSet<Vec<u8>>,
    /// Tracked paths that differ from HEAD, staged or not.
    pub dirty: Vec<String>,
    /// Untracked repositories inside this one, which no tree can hold. Their names end in `/`.
    pub nested_repositories: Vec<String>,
    pub ignored: PathSet,
}

impl Snapshot {
    /// Whether `entry` adds a file that is not in the index.
    pub fn is_untracked(&self, entry: &Entry) -> bool {
        entry.is_added() && self.untracked.contains(&entry.path)
    }
}

/// What `git status` says, sorted by what a snapshot has to do about it.
#[derive(Default)]
pub(super) struct Status {
    deleted: Vec<Vec<u8>>,
    modified: Vec<Vec<u8>>,
    pub untracked: Vec<Vec<u8>>,
    pub dirty: Vec<String>,
    ignored: PathSet,
}

/// How much of what git does not track a status lists.
#[derive(Clone, Copy)]
pub(super) enum Untracked {
    None,
    Folders,
    FilesAndIgnored,
}

impl Repo {
    pub async fn snapshot(&self) -> Result<Snapshot, RepoError> {
        let Status { deleted, modified, mut untracked, dirty, ignored } =
            self.status(Untracked::FilesAndIgnored).await?;
        let nested_repositories = untracked
            .iter()
            .filter(|path| path.ends_with(b"/") && !path.starts_with(b".vibe/"))
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect();
        // A nested repository is listed as a directory, and git cannot store what it cannot read.
        untracked.retain(|path| {
            let file = self.root.join(path_from_bytes(path));
            !path.ends_with(b"/")
                && !path.starts_with(b".vibe/")
                && (file.is_symlink() || File::open(file).is_ok())
        });
        let tree = if dirty.is_empty() && untracked.is_empty() {
            self.head_tree()?
        } else {
            let index = PrivateIndex::copy_of_real(self)?;
            index.update(&["--force-remove", "--stdin"], nul_terminated(&deleted)).await?;
            let present = nul_terminated(modified.iter().chain(&untracked));
            index.update(&["--add", "--remove", "--replace", "--stdin"], present).await?;
            index.write_tree().await?
        };
        let untracked = untracked.into_iter().collect();
        Ok(Snapshot { tree, untracked, dirty, nested_repositories, ignored })
    }

    /// What the user's index holds. One with conflicts has no tree.
    pub async fn staged_tree(&self) -> Result<Option<ObjectId>, RepoError> {
        match PrivateIndex::copy_of_real(self)?.write_tree().await {
            Err(RepoError::Git { .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Tracked paths that differ from HEAD.
    pub async fn dirty_paths(&self) -> Result<Vec<String>, RepoError> {
        Ok(self.status(Untracked::None).await?.dirty)
    }

    /// [`Self::dirty_paths`], and the untracked files. A folder with no tracked file stands for its files.
    pub async fn dirty_and_untracked(&self) -> Result<[PathSet; 2], RepoError> {
        let Status { dirty, untracked, .. } = self.status(Untracked::Folders).await?;
        let name = |path: &Vec<u8>| String::from_utf8_lossy(path).trim_end_matches('/').to_owned();
        Ok([dirty.into_iter().collect(), untracked.iter().map(name).collect()])
    }

    /// All that no commit holds, in submodules too, and whatever a status has been told to overlook.
    pub async fn uncommitted_paths(&self) -> Result<Vec<String>, RepoError> {
        let mut paths = Vec::new();
        for repo in [self.clone()].into_iter().chain(self.submodules()?) {
            let Status { dirty, untracked, .. } = repo.status(Untracked::Folders).await?;
            let files = untracked.into_iter().chain(repo.overlooked_edits().await?);
            let files = dirty.into_iter().map(String::into_bytes).chain(files);
            paths.extend(files.map(|path| self.name_in(&repo, &path)));
        }
        Ok(paths)
    }

    /// The changed files among those marked `assume-unchanged` or `skip-worktree`.
    async fn overlooked_edits(&self) -> Result<Vec<Vec<u8>>, RepoError> {
        let listing = self.run(["ls-files", "-v", "--stage", "-z"]).await?.stdout;
        let records = listing.split_inclusive(|&byte| byte == 0);
        let marked = records.filter(|record| !record.starts_with(b"H "));
        let unmarked: Vec<u8> = marked.flat_map(|record| record.iter().skip(2).copied()).collect();
        if unmarked.is_empty() {
            return Ok(Vec::new());
        }
        let index = PrivateIndex::empty(self)?;
        index.update(&["--index-info"], unmarked).await?;
        // A sparse checkout lacks files on purpose.
        let diff = ["diff", "--name-only", "--no-renames", "--diff-filter=d", "-z"];
        Ok(index.git(&diff, Vec::new()).await?.split_terminator('\0').map(Vec::from).collect())
    }

    /// `tree` with `changes` made to it.
    pub async fn amend_tree(
        &self,
        tree: &ObjectId,
        changes: &[Entry],
    ) -> Result<ObjectId, RepoError> {
        if changes.is_empty() {
            return Ok(tree.clone());
        }
        let index = PrivateIndex::empty(self)?;
        index.git(&["read-tree", tree.as_str()], Vec::new()).await?;
        index.update(&["--index-info"], self.index_info(changes)).await?;
        index.write_tree().await
    }

    /// Writes the files of `entries` under `dir`, with the filters and line ends of a checkout.
    pub(super) async fn export(&self, entries: &[Entry], dir: &Path) -> Result<(), RepoError> {
        if entries.iter().all(Entry::is_deleted) {
            return Ok(());
        }
        let index = PrivateIndex::empty(self)?;
        index.update(&["--index-info"], self.index_info(entries)).await?;
        let prefix = format!("--prefix={}/", dir.display());
        index.git(&["checkout-index", "--all", &prefix], Vec::new()).await.map(drop)
    }

    /// The input with which `git update-index --index-info` makes `changes`.
    pub(super) fn index_info(&self, changes: &[Entry]) -> Vec<u8> {
        // A file and a directory may trade places, so removals go first.
        let (removals, rest): (Vec<_>, Vec<_>) =
            changes.iter().partition(|entry| entry.is_deleted());
        let is_sha1 = self.reader.object_format() == ObjectFormat::Sha1;
        let zero = if is_sha1 { Oid::ZERO_SHA1 } else { Oid::ZERO_SHA256 };
        let nothing = Node { mode: 0, id: zero };
        let line = |entry: &Entry| {
            let Node { mode, id } = entry.node.unwrap_or(nothing);
            [format!("{mode:o} {id}\t").as_bytes(), &entry.path, b"\0"].concat()
        };
        removals.into_iter().chain(rest).flat_map(line).collect()
    }

    pub(super) async fn status(&self, untracked: Untracked) -> Result<Status, RepoError> {
        let git =
            self.git(["status", "--porcelain=v2", "-z", "--no-renames"])?.args(match untracked {
                Untracked::None => ["--untracked-files=no", "--ignored=no"],
                Untracked::Folders => ["--untracked-files=normal", "--ignored=no"],
                Untracked::FilesAndIgnored => ["--untracked-files=all", "--ignored=matching"],
            });
        let output = succeed("status", git.env("GIT_OPTIONAL_LOCKS", "0")).await?;
        let mut status = Status::default();
        for record in output.stdout.split(|&byte| byte == 0) {
            let field_count = match record.first() {
                Some(b'?' | b'!') => 2,
                Some(b'1') => 9,
                Some(b'u') => 11,
                _ => continue,
            };
            match record.splitn(field_count, |&byte| byte == b' ').collect::<Vec<_>>()[..] {
                [b"?", path] => status.untracked.push(path.to_vec()),
                [b"!", path] if !path.starts_with(b".vibe/") => {
                    let name = String::from_utf8_lossy(path.strip_suffix(b"/").unwrap_or(path));
                    status.ignored.0.insert(name.into_owned());
                }
                // Untracked files inside a submodule are no more a change than they are outside one.
                [_, b".M", b"S..U", ..] => {}
                [kind, &[_, on_disk], .., path] => {
                    status.dirty.push(String::from_utf8_lossy(path).into_owned());
                    match (kind, on_disk) {
                        (b"1", b'.') => {}
                        (b"1", b'D') => status.deleted.push(path.to_vec()),
                        _ => status.modified.push(path.to_vec()),
                    }
                }
                _ => {}
            }
        }
        Ok(status)
    }

    /// Under the git directory, so that it is on the index's file system.
    pub(super) fn scratch_dir(&self) -> Result<TempDir, RepoError> {
        let parent = self.git_dir.join("vibe");
        fs::create_dir_all(&parent)
            .and_then(|()| TempDir::with_prefix_in("tmp-", &parent))
            .map_err(io_error(&parent))
    }
}

pub(super) struct PrivateIndex<'a> {
    repo: &'a Repo,
    path: PathBuf,
    _dir: TempDir,
}

impl<'a> PrivateIndex<'a> {
    pub(super) fn empty(repo: &'a Repo) -> Result<Self, RepoError> {
        let dir = repo.scratch_dir()?;
        Ok(Self { repo, path: dir.path().join("index"), _dir: dir })
    }

    /// git replaces an index and never writes into one, so a hard link is a safe copy.
    fn copy_of_real(repo: &'a Repo) -> Result<Self, RepoError> {
        let (index, real) = (Self::empty(repo)?, repo.git_dir.join("index"));
        if real.exists() {
            fs::hard_link(&real, &index.path)
                .or_else(|_| fs::copy(&real, &index.path).map(drop))
                .map_err(io_error(&real))?;
        }
        Ok(index)
    }

    pub(super) async fn update(&self, args: &[&str], input: Vec<u8>) -> Result<(), RepoError> {
        if !input.is_empty() {
            self.git(&[&["update-index", "-z"], args].concat(), input).await?;
        }
        Ok(())
    }

    pub(super) async fn write_tree(&self) -> Result<ObjectId, RepoError> {
        Ok(self.git(&["write-tree"], Vec::new()).await?.try_into()?)
    }

    pub(super) async fn git(&self, args: &[&str], input: Vec<u8>) -> Result<String, RepoError> {
        // Nobody else reads this index, so it needs no checksum and no shared half.
        let git =
            self.repo.git(["-c", "index.skipHash=true", "-c", "core.splitIndex=false"])?.args(args);
        Ok(succeed(args[0], git.env("GIT_INDEX_FILE", &self.path).input(input)).await?.text())
    }
}

pub(super) fn nul_terminated<'a>(paths: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.iter().copied().chain([0])).collect()
}
