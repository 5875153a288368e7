//! Moves a branch to a run's work, and shows that work.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use super::{Repo, RepoError, io_error, object_id, succeed};
use crate::model::{Head, ObjectId};
use crate::process;

/// Time to touch a key or type a passphrase.
const SIGNING_LIMIT: Duration = Duration::from_secs(120);

pub struct LoggedCommit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub message: String,
    pub author_email: String,
    pub is_merge: bool,
}

impl Repo {
    /// The commits that `tip` has and none of `others` has, oldest first.
    pub fn log<'a>(
        &self,
        tip: &ObjectId,
        others: impl IntoIterator<Item = &'a ObjectId>,
    ) -> Result<Vec<LoggedCommit>, RepoError> {
        let mut walk = self.reader.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        walk.push(self.oid(tip)?)?;
        for other in others.into_iter().filter(|other| self.has_tree(other)) {
            walk.hide(self.oid(other)?)?;
        }
        walk.map(|id| {
            let commit = self.reader.find_commit(id?)?;
            Ok(LoggedCommit {
                id: object_id(commit.id())?,
                tree: object_id(commit.tree_id())?,
                message: String::from_utf8_lossy(commit.message_bytes()).into(),
                author_email: String::from_utf8_lossy(commit.author().email_bytes()).into(),
                is_merge: commit.parent_count() > 1,
            })
        })
        .collect()
    }

    pub fn message_of(&self, commit: &ObjectId) -> Result<String, RepoError> {
        let commit = self.reader.find_commit(self.oid(commit)?)?;
        Ok(String::from_utf8_lossy(commit.message_bytes()).into())
    }

    /// This working tree first, and then the repository's others that can be opened.
    pub fn checkouts(&self) -> Result<Vec<Self>, RepoError> {
        let main = git2::Repository::open(&self.common_dir)?;
        let mut roots = Vec::from_iter(main.workdir().map(Path::to_owned));
        for name in main.worktrees()?.iter_bytes() {
            let linked = main.find_worktree(&String::from_utf8_lossy(name));
            roots.extend(linked.map(|linked| linked.path().to_owned()));
        }
        let others = roots.iter().filter_map(|root| self.worktree_at(root));
        let is_other =
            |other: &Self| !same_file::is_same_file(&other.git_dir, &self.git_dir).unwrap_or(false);
        Ok([self.clone()].into_iter().chain(others.filter(is_other)).collect())
    }

    /// The working tree that is on `branch`, or is rebasing it.
    pub fn checkout_of(&self, branch: &str) -> Result<Option<Self>, RepoError> {
        let has_it = |checkout: &Self| {
            let is_rebasing = ["rebase-merge", "rebase-apply"].iter().any(|dir| {
                let name = fs::read_to_string(checkout.git_dir.join(dir).join("head-name"));
                name.is_ok_and(|name| name.trim_end().strip_prefix("refs/heads/") == Some(branch))
            });
            is_rebasing || checkout.head().is_ok_and(|head| head == Head::Branch(branch.into()))
        };
        Ok(self.checkouts()?.into_iter().find(has_it))
    }

    /// `message` as the `commit-msg` hook leaves it, or what the hook said against it.
    pub async fn vet_message(&self, message: &str) -> Result<Result<String, String>, RepoError> {
        let scratch = self.scratch_dir()?;
        let file = scratch.path().join("COMMIT_EDITMSG");
        fs::write(&file, format!("{}\n", message.trim_end())).map_err(io_error(&file))?;
        for (hook, source) in [("prepare-commit-msg", Some("message")), ("commit-msg", None)] {
            let git = self.git(["hook", "run", "--ignore-missing", hook, "--"])?;
            let output = git.arg(&file).args(source).env("GIT_EDITOR", ":").output().await?;
            if !output.ending.is_success() {
                return Ok(Err(output.complaint()));
            }
        }
        Ok(Ok(String::from_utf8_lossy(&fs::read(&file).map_err(io_error(&file))?).into()))
    }

    /// A commit of exactly `tree` on no branch, signed if the user's commits are.
    pub async fn signed_commit(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId, RepoError> {
        let asked = self.git(["config", "--type=bool", "commit.gpgSign"])?.output().await?;
        let git = self.git(["commit-tree", tree.as_str()])?;
        let git = git.args((asked.text() == "true").then_some("-S"));
        let git = git.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let git = git.input(message.into()).timeout(SIGNING_LIMIT);
        Ok(succeed("commit-tree", git).await?.text().try_into()?)
    }

    /// Moves a branch that is checked out nowhere, unless it is no longer at `from`.
    pub async fn move_branch(
        &self,
        branch: &str,
        from: Option<&ObjectId>,
        to: &ObjectId,
    ) -> Result<(), RepoError> {
        let (name, from) = (format!("refs/heads/{branch}"), from.map_or("", ObjectId::as_str));
        self.run(["update-ref", "-m", "vibe merge", &name, to.as_str(), from]).await.map(drop)
    }

    /// Moves HEAD's branch and its files forward. git refuses if that would lose a change or
    /// replace an ignored file.
    pub async fn fast_forward(&self, to: &ObjectId) -> Result<(), RepoError> {
        let (keep_ignored, to) = ("--no-overwrite-ignore", to.as_str());
        let merge = ["merge", "-q", "--ff-only", "--no-squash", "--no-autostash", keep_ignored, to];
        self.run(merge).await.map(drop)
    }

    /// Runs `git diff` in `dir` with the user's terminal, and so with their pager and settings.
    pub async fn show_diff(&self, dir: &Path, args: &[OsString]) -> Result<ExitStatus, RepoError> {
        let git = self.launcher.command(process::locate("git")?).dir(dir);
        Ok(git.arg("diff").args(args).interactive().await?)
    }
}
