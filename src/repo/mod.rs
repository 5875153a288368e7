//! git. libgit2 reads refs, history and blobs. The `git` program does all that touches the index or
//! the working tree, so that hooks, signing, filters and sparse checkouts work as for the user.

mod attributes;
mod branch;
mod commit;
mod copy;
mod diff;
mod files;
mod ignore;
mod landing;
mod local_files;
mod lock;
mod merge;
mod remote;
mod removal;
mod snapshot;
mod submodule;
mod tree;
mod variant;
mod worktree;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Once;

pub use commit::CommitOutcome;
pub use diff::{FileDiff, Omission};
pub use files::{Replacement, Version};
use git2::{ErrorCode, Oid, Repository, RepositoryState};
pub use landing::LoggedCommit;
pub use snapshot::Snapshot;
pub use tree::Entry;
pub use variant::{Edit, PutBack};

use crate::model::{Head, InvalidId, ObjectId};
use crate::process::{self, Command, Ending, Launcher, Output, ProcessError};

#[derive(Debug, thiserror::Error)]
pub enum RepoError {
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error("`git {action}` failed: {complaint}")]
    Git { action: String, complaint: String },
    #[error("the repository cannot be used: {}", .0.message())]
    Read(#[from] git2::Error),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("git's answer makes no sense: {0}")]
    Answer(#[from] InvalidId),
    #[error("commit {} would stay behind", .0.short())]
    LeftBehind(ObjectId),
    #[error(
        "git would not commit the files that vibe gave it, so no commit was made and the work is \
         kept. Look at the hooks and at `git status`, or commit the work yourself, then resume"
    )]
    WrongTree,
    #[error("git was cancelled")]
    Cancelled,
}

/// One working tree of a repository.
#[derive(Clone)]
pub struct Repo {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// It rereads refs and objects as they change, so one handle serves a whole run.
    reader: Rc<Repository>,
    launcher: Launcher,
}

impl Repo {
    /// The working tree that holds `dir`, if any.
    pub fn discover(dir: &Path) -> Result<Option<Self>, RepoError> {
        accept_partial_clones();
        let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let flags = git2::RepositoryOpenFlags::empty();
        let repository = match Repository::open_ext(dir, flags, std::env::split_paths(&ceilings)) {
            Err(error) if error.code() == ErrorCode::NotFound => return Ok(None),
            result => result?,
        };
        // Collecting the components drops libgit2's trailing slash.
        let tidy = |path: &Path| path.components().collect::<PathBuf>();
        Ok(repository.workdir().map(tidy).map(|root| Self {
            root,
            git_dir: tidy(repository.path()),
            common_dir: tidy(repository.commondir()),
            reader: Rc::new(repository),
            launcher: Launcher::default(),
        }))
    }

    pub fn launched_by(&self, launcher: &Launcher) -> Self {
        Self { launcher: launcher.clone(), ..self.clone() }
    }

    pub fn head(&self) -> Result<Head, RepoError> {
        let head = self.reader.find_reference("HEAD")?;
        let branch =
            head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
        Ok(branch.map_or(Head::Detached, |name| Head::Branch(String::from_utf8_lossy(name).into())))
    }

    /// `None` before the first commit.
    pub fn head_commit(&self) -> Result<Option<ObjectId>, RepoError> {
        self.commit_named("HEAD")
    }

    /// The commit that a revision names, if it names one.
    pub fn commit_named(&self, revision: &str) -> Result<Option<ObjectId>, RepoError> {
        use ErrorCode::{InvalidSpec, NotFound, UnbornBranch};
        match self.reader.revparse_single(revision).and_then(|object| object.peel_to_commit()) {
            Ok(commit) => Ok(Some(object_id(commit.id())?)),
            Err(error) if matches!(error.code(), NotFound | UnbornBranch | InvalidSpec) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The tree of `commit`; the empty tree for no commit.
    pub fn tree_of(&self, commit: Option<&ObjectId>) -> Result<ObjectId, RepoError> {
        object_id(match commit {
            Some(commit) => self.tree(commit)?.id(),
            None => self.reader.treebuilder(None)?.write()?,
        })
    }

    /// The tree of a commit or a tree. A partial clone fetches it if need be, which only git can do.
    pub async fn fetched_tree(&self, object: &ObjectId) -> Result<ObjectId, RepoError> {
        if !self.has_tree(object) {
            self.run(["ls-tree", "-r", "-d", object.as_str()]).await?;
        }
        self.tree_of(Some(object))
    }

    pub fn head_tree(&self) -> Result<ObjectId, RepoError> {
        self.tree_of(self.head_commit()?.as_ref())
    }

    /// The contents of the regular file at `path` in `tree`, if it is there and within `limit`.
    pub fn file_in(&self, tree: &ObjectId, path: &str, limit: usize) -> Option<String> {
        let entry = self.entry_in(tree, path)?;
        let (size, _) = self.reader.odb().ok()?.read_header(entry.id()).ok()?;
        let is_link = entry.filemode() == i32::from(git2::FileMode::Link);
        let blob =
            (size <= limit && !is_link).then(|| self.reader.find_blob(entry.id()).ok())??;
        Some(encoding_rs::UTF_8.decode(blob.content()).0.into_owned())
    }

    /// A tree that no commit holds is not in another clone, and is collected in time.
    pub fn has_tree(&self, tree: &ObjectId) -> bool {
        self.tree_of(Some(tree)).is_ok()
    }

    pub fn has_path(&self, tree: &ObjectId, path: &str) -> bool {
        self.entry_in(tree, path).is_some()
    }

    /// The merge, rebase or the like that is under way, if any.
    pub fn operation_in_progress(&self) -> Option<&'static str> {
        match self.reader.state() {
            RepositoryState::Clean => None,
            RepositoryState::Merge => Some("merge"),
            RepositoryState::Revert | RepositoryState::RevertSequence => Some("revert"),
            RepositoryState::CherryPick | RepositoryState::CherryPickSequence => {
                Some("cherry-pick")
            }
            RepositoryState::Bisect => Some("bisect"),
            RepositoryState::ApplyMailbox => Some("am"),
            _ => Some("rebase"),
        }
    }

    fn entry_in(&self, tree: &ObjectId, path: &str) -> Option<git2::TreeEntry<'static>> {
        self.tree(tree).ok()?.get_path(Path::new(path)).ok()
    }

    fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Command, RepoError> {
        Ok(git(&self.launcher, &self.root)?.args(args))
    }

    async fn run<const N: usize>(&self, args: [&str; N]) -> Result<Output, RepoError> {
        require_success(args[0], lock::patiently(|| self.git(args)).await?)
    }
}

/// Older versions of git mark a partial clone with an extension, which libgit2 refuses unless it is
/// told that the caller copes with missing objects.
#[expect(unsafe_code, reason = "git2 has no safe call for this")]
fn accept_partial_clones() {
    static ONCE: Once = Once::new();
    // SAFETY: this changes a static of libgit2's, once, before any repository has been opened.
    ONCE.call_once(|| drop(unsafe { git2::opts::set_extensions(&["partialclone"]) }));
}

/// `Name <email>`, as a commit made in `dir` would have it.
pub async fn identity(launcher: &Launcher, dir: &Path) -> Result<String, RepoError> {
    let ident = succeed("var", git(launcher, dir)?.args(["var", "GIT_AUTHOR_IDENT"])).await?.text();
    Ok(ident.rfind('>').map_or(ident.as_str(), |end| &ident[..=end]).to_owned())
}

fn git(launcher: &Launcher, dir: &Path) -> Result<Command, RepoError> {
    Ok(launcher
        .command(process::locate("git")?)
        // With `feature.manyFiles` and `core.splitIndex` together, git 2.47 writes an index that it
        // reads back as empty, unless the index has its checksum.
        .args(["-c", "index.skipHash=false"])
        .dir(dir)
        .env("GIT_TERMINAL_PROMPT", "0")
        .sparing_leftovers())
}

async fn succeed(action: &str, git: Command) -> Result<Output, RepoError> {
    require_success(action, git.output().await?)
}

fn require_success(action: &str, output: Output) -> Result<Output, RepoError> {
    match output.ending {
        Ending::Cancelled => Err(RepoError::Cancelled),
        ending if ending.is_success() => Ok(output),
        _ => Err(RepoError::Git { action: action.to_owned(), complaint: output.complaint() }),
    }
}

fn object_id(id: Oid) -> Result<ObjectId, RepoError> {
    Ok(ObjectId::try_from(id.to_string())?)
}

fn io_error(path: &Path) -> impl FnOnce(std::io::Error) -> RepoError {
    move |cause| RepoError::Io { path: path.into(), cause }
}
