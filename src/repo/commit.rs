//! Commits a tree the way the user would, and tells whose fault a refusal is.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{Entry, Repo, RepoError, succeed};
use crate::model::ObjectId;
use crate::process::Ending;

/// Time to touch a key or type a passphrase. Nobody may be there to do either.
const SIGNING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum CommitOutcome {
    Made,
    /// The pre-commit hook objects to the content, which an agent can mend.
    HookRefused {
        ending: Ending,
        output: String,
    },
    /// The message, the signature or git itself, which no agent can mend.
    Failed(String),
}

impl Repo {
    /// Commits exactly `tree` on top of HEAD. The working tree is not touched. `untracked` files stay
    /// out even if a hook adds them, and its `git add -A` does not see the `hidden` ones.
    pub async fn commit(
        &self,
        tree: &ObjectId,
        untracked: &[Entry],
        hidden: &[Entry],
        message: &str,
        timeout: Duration,
    ) -> Result<CommitOutcome, RepoError> {
        self.stage(tree).await?;
        let scratch = self.scratch_dir()?;
        let trace = scratch.path().join("trace");
        let stalled = self.launcher.cancel.child_token();
        let hiding = self.hide(hidden, &scratch.path().join("excludes"))?;
        // A background gc would compete with the gates, and a resume would end it as a stray.
        let git = self
            .launched_by(&self.launcher.cancelled_by(stalled.clone()))
            .git(hiding)?
            .args(["-c", "maintenance.auto=false", "commit", "--quiet", "--file=-"]);
        let commit =
            git.input(message.into()).env("GIT_TRACE2_EVENT", &trace).timeout(timeout).output();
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
        let pre_commit_failed =
            last_helper(&trace).is_some_and(|helper| helper.is_failed_pre_commit());
        Ok(match output.ending {
            ending if ending.is_success() => {
                self.take_back(tree, untracked).await?;
                CommitOutcome::Made
            }
            Ending::Cancelled if self.launcher.cancel.is_cancelled() => {
                return Err(RepoError::Cancelled);
            }
            Ending::Cancelled => CommitOutcome::Failed(
                "signing did not finish, and may be waiting for a passphrase".into(),
            ),
            ending @ Ending::Exited(_) if pre_commit_failed => {
                let output =
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                CommitOutcome::HookRefused { ending, output }
            }
            _ => CommitOutcome::Failed(output.complaint()),
        })
    }

    /// Makes the index match `tree`. The working tree is not touched.
    pub async fn stage(&self, tree: &ObjectId) -> Result<(), RepoError> {
        let compare = [
            "diff-index",
            "--cached",
            "-R",
            "-z",
            "--raw",
            "--no-renames",
            "--ignore-submodules=none",
            tree.as_str(),
        ];
        // Reading the whole tree would always do, but takes as long as a status. The index nearly
        // always matches HEAD, so that difference goes in while git looks for any other.
        let expected = self.changes(&self.head_tree()?, tree)?;
        let (updated, compared) = tokio::join!(self.update_index(&expected), self.run(compare));
        let (mut changes, _) = self.parse_raw(&updated.and(compared)?.stdout);
        if changes.iter().any(|entry| entry.status == b'U') {
            let reset = ["read-tree", "--reset", "--no-recurse-submodules", tree.as_str()];
            return self.run(reset).await.map(drop);
        }
        changes.retain(|entry| entry.find_in(&expected).is_none());
        self.update_index(&changes).await
    }

    /// Makes `files` untracked again.
    pub async fn unstage(&self, files: impl Iterator<Item = &Entry>) -> Result<(), RepoError> {
        self.update_index(&files.map(Entry::removal).collect::<Vec<_>>()).await
    }

    /// A `!` rule or `git add -f` gets past [`Self::hide`], so the new commit is checked too.
    async fn take_back(&self, tree: &ObjectId, untracked: &[Entry]) -> Result<(), RepoError> {
        let mut swept_in = self.changes(tree, &self.head_tree()?)?;
        swept_in.retain(|entry| entry.find_in(untracked).is_some());
        if !swept_in.is_empty() {
            self.unstage(swept_in.iter()).await?;
            let amend =
                ["commit", "--quiet", "--amend", "--no-edit", "--no-verify", "--allow-empty"];
            succeed("commit --amend", self.git(amend)?.timeout(SIGNING_LIMIT)).await?;
        }
        Ok(())
    }

    async fn update_index(&self, changes: &[Entry]) -> Result<(), RepoError> {
        if !changes.is_empty() {
            let git = self.git(["update-index", "-z", "--index-info"])?;
            succeed("update-index", git.input(self.index_info(changes))).await?;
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
        let git = self.git([
            "commit-tree",
            "-S",
            "-m",
            "vibe: signing check",
            self.head_tree()?.as_str(),
        ])?;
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
    fn is_failed_pre_commit(&self) -> bool {
        self.hook_name.as_deref() == Some("pre-commit") && self.code.is_some_and(|code| code != 0)
    }

    /// gpg and gpgsm are run with `-bsau`, ssh-keygen with `-Y sign`.
    fn is_signing(&self) -> bool {
        self.code.is_none() && self.argv.iter().any(|arg| arg == "-bsau" || arg == "sign")
    }
}

/// From git's own trace, since its messages do not say which hook refused and may be translated.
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
