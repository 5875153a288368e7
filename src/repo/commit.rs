//! Commits a tree the way the user would, and tells whose fault a refusal is.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::lock::patiently;
use super::{Entry, Repo, RepoError, require_success, succeed};
use crate::model::ObjectId;
use crate::process::Ending;

/// Time to touch a key or type a passphrase. Nobody may be there to do either.
const SIGNING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum CommitOutcome {
    Made,
    /// The pre-commit hook objects to the content.
    ContentRefused {
        ending: Ending,
        output: String,
    },
    /// The commit-msg hook said this.
    MessageRefused(String),
    /// The signature or git itself failed, which no agent can mend.
    Failed(String),
}

impl Repo {
    /// Commits `tree` on top of HEAD, with any edits that a hook stages. The working tree is not
    /// touched. A change that `stays_out` does so even if a hook adds it, and its `git add -A` does
    /// not see the `hidden` files at all.
    pub async fn commit(
        &self,
        tree: &ObjectId,
        stays_out: impl Fn(&Entry) -> bool,
        hidden: &[&Entry],
        message: &str,
        timeout: Duration,
    ) -> Result<CommitOutcome, RepoError> {
        self.stage(tree).await?;
        if self.run(["write-tree"]).await?.text() != tree.as_str() {
            return Err(RepoError::WrongTree);
        }
        let (parent, scratch) = (self.head_commit()?, self.scratch_dir()?);
        let trace = scratch.path().join("trace");
        let stalled = self.launcher.cancel.child_token();
        let hiding = self.hide(hidden, &scratch.path().join("excludes"))?;
        let commit = patiently(|| {
            let _ = fs::remove_file(&trace);
            let git =
                self.launched_by(&self.launcher.cancelled_by(stalled.clone())).git(&hiding)?;
            // A background gc would compete with the checks, and a resume would end it as a stray.
            let git = git.args(["-c", "maintenance.auto=false", "commit", "--quiet", "--file=-"]);
            Ok(git.input(message.into()).env("GIT_TRACE2_EVENT", &trace).timeout(timeout))
        });
        let watch_signing = async {
            let mut other_work_seen = Instant::now();
            while other_work_seen.elapsed() < SIGNING_LIMIT {
                sleep(Duration::from_secs(1)).await;
                if !last_helper(&trace).is_some_and(|helper| helper.is_signing()) {
                    other_work_seen = Instant::now();
                }
            }
            stalled.cancel();
            std::future::pending().await
        };
        let output = tokio::select! {
            output = commit => output?,
            never = watch_signing => never,
        };
        let failed_hook = last_helper(&trace).and_then(Helper::failed_hook);
        Ok(match output.ending {
            ending if ending.is_success() => {
                self.correct_commit(tree, parent, stays_out).await?;
                CommitOutcome::Made
            }
            Ending::Cancelled if self.launcher.cancel.is_cancelled() => {
                return Err(RepoError::Cancelled);
            }
            Ending::Cancelled => CommitOutcome::Failed(
                "signing did not finish, and may be waiting for a passphrase".into(),
            ),
            ending @ Ending::Exited(_) if failed_hook.as_deref() == Some("pre-commit") => {
                let output =
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                CommitOutcome::ContentRefused { ending, output }
            }
            Ending::Exited(_) if failed_hook.as_deref() == Some("commit-msg") => {
                CommitOutcome::MessageRefused(output.complaint())
            }
            _ => CommitOutcome::Failed(output.complaint()),
        })
    }

    /// Makes the index match `tree`. The working tree is not touched.
    pub async fn stage(&self, tree: &ObjectId) -> Result<(), RepoError> {
        // Reading the whole tree would do too, but git would then have to read every file again.
        let compare =
            ["diff-index", "--cached", "-R", "-z", "--no-renames", "--ignore-submodules=none"];
        let differences = succeed("diff-index", self.git(compare)?.arg(tree.as_str())).await?;
        let (changes, _) = self.parse_raw(&differences.stdout);
        if changes.iter().any(|entry| entry.status == b'U') {
            let reset = ["read-tree", "--reset", "--no-recurse-submodules", tree.as_str()];
            return self.run(reset).await.map(drop);
        }
        self.update_index(&changes).await
    }

    /// Makes `files` untracked again.
    pub async fn unstage(&self, files: impl Iterator<Item = &Entry>) -> Result<(), RepoError> {
        self.update_index(&files.map(Entry::removal).collect::<Vec<_>>()).await
    }

    /// Compares the new commit with the `tree` that was meant. A `!` rule or `git add -f` gets past
    /// [`Self::hide`], and a hook or a fault in git may have dropped files that are still on disk.
    async fn correct_commit(
        &self,
        tree: &ObjectId,
        parent: Option<ObjectId>,
        stays_out: impl Fn(&Entry) -> bool,
    ) -> Result<(), RepoError> {
        let mut undo = self.changes(&self.head_tree()?, tree)?;
        if undo.iter().any(|entry| entry.is_added() && self.root.join(entry.name()).is_file()) {
            match parent {
                Some(parent) => self.run(["update-ref", "HEAD", parent.as_str()]).await?,
                None => self.run(["update-ref", "-d", "HEAD"]).await?,
            };
            self.stage(tree).await?;
            return Err(RepoError::WrongTree);
        }
        let mut swept_in = self.changes(tree, &self.head_tree()?)?;
        swept_in.retain(stays_out);
        undo.retain(|entry| entry.find_in(&swept_in).is_some());
        if !undo.is_empty() {
            self.update_index(&undo).await?;
            let amend = ["commit", "-q", "--amend", "--no-edit", "--no-verify", "--allow-empty"];
            let amended = patiently(|| Ok(self.git(amend)?.timeout(SIGNING_LIMIT))).await?;
            require_success("commit --amend", amended)?;
        }
        Ok(())
    }

    pub(super) async fn update_index(&self, changes: &[Entry]) -> Result<(), RepoError> {
        if !changes.is_empty() {
            let update = ["update-index", "-z", "--index-info"];
            let output =
                patiently(|| Ok(self.git(update)?.input(self.index_info(changes)))).await?;
            require_success("update-index", output)?;
        }
        Ok(())
    }

    /// A commit of `tree` on no branch, without hooks or a signature: it is vibe's bookkeeping.
    pub async fn loose_commit(
        &self,
        tree: &ObjectId,
        parent: Option<&ObjectId>,
        message: &str,
    ) -> Result<ObjectId, RepoError> {
        if let Some(parent) =
            parent.filter(|parent| self.tree_of(Some(parent)).is_ok_and(|own| own == *tree))
        {
            return Ok(parent.clone());
        }
        let git = self.git(["commit-tree", "--no-gpg-sign", "-m", message, tree.as_str()])?;
        let git = git.args(parent.into_iter().flat_map(|parent| ["-p", parent.as_str()]));
        Ok(succeed("commit-tree", git).await?.text().try_into()?)
    }

    /// Tries a signature, if the user's commits are signed. Returns whether they are.
    pub async fn try_signing(&self, timeout: Duration) -> Result<bool, RepoError> {
        if !self.reader.config()?.get_bool("commit.gpgSign").unwrap_or(false) {
            return Ok(false);
        }
        let tree = self.head_tree()?;
        let git = self.git(["commit-tree", "-S", "-m", "vibe: signing check", tree.as_str()])?;
        succeed("commit-tree -S", git.timeout(timeout)).await.map(|_| true)
    }
}

/// A hook or other program that `git commit` started.
#[derive(Deserialize)]
struct Helper {
    event: String,
    sid: String,
    child_id: Option<u32>,
    hook_name: Option<String>,
    #[serde(default)]
    argv: Vec<String>,
    code: Option<i32>,
}

impl Helper {
    fn failed_hook(self) -> Option<String> {
        self.hook_name.filter(|_| self.code.is_some_and(|code| code != 0))
    }

    /// gpg and gpgsm are run with `-bsau`, ssh-keygen with `-Y sign`.
    fn is_signing(&self) -> bool {
        self.code.is_none() && self.argv.iter().any(|arg| arg == "-bsau" || arg == "sign")
    }
}

/// The last program that `git commit` started. It is read from git's trace, because git's messages
/// do not say which hook refused and may be translated.
fn last_helper(trace: &Path) -> Option<Helper> {
    let text = fs::read(trace).ok()?;
    let events: Vec<Helper> = text
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect();
    // The gits that hooks run write to the same file.
    let own_id = events.first()?.sid.clone();
    events.into_iter().filter(|event| event.sid == own_id).fold(None, |last, event| {
        match (event.event.as_str(), last) {
            ("child_start", _) => Some(event),
            ("child_exit", Some(last)) if last.child_id == event.child_id => {
                Some(Helper { code: event.code, ..last })
            }
            (_, last) => last,
        }
    })
}
