//! git's lock files: those that another program holds for a moment, and those that a kill leaves.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Repo, RepoError};
use crate::model::{Head, Timestamp};
use crate::process::{self, Command, Output};

const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
/// Editors that do not run the git program hold a lock for far less than this.
const LONGEST_UNSEEN_HOLD: Duration = Duration::from_secs(2);

/// Runs git, and runs it again for as long as it fails on a lock, up to a limit.
pub(super) async fn patiently(
    git: impl Fn() -> Result<Command, RepoError>,
) -> Result<Output, RepoError> {
    // The message may be translated, but it names the file.
    let names_a_lock = |line: &str| {
        let is_of_a_ref = line.contains("refs/heads/") && line.contains(".lock");
        is_of_a_ref || line.contains("index.lock") || line.contains("HEAD.lock")
    };
    let give_up_at = Instant::now() + PATIENCE;
    loop {
        let output = git()?.output().await?;
        let met_a_lock = output.ending.code().is_some_and(|code| code != 0)
            && String::from_utf8_lossy(&output.stderr).lines().any(names_a_lock);
        if !met_a_lock || Instant::now() >= give_up_at {
            return Ok(output);
        }
        sleep(POLL).await;
    }
}

impl Repo {
    /// Removes and returns the locks that git took after `since` and never gave back. Call it only
    /// after the run that began then has been killed, and its children have been ended.
    pub async fn clear_abandoned_locks(&self, since: Timestamp) -> Vec<PathBuf> {
        let mut locks = vec![self.git_dir.join("index.lock"), self.git_dir.join("HEAD.lock")];
        if let Ok(Head::Branch(branch)) = self.head() {
            locks.push(self.common_dir.join(format!("refs/heads/{branch}.lock")));
        }
        let written =
            |lock: &PathBuf| Some(Timestamp::from(lock.metadata().ok()?.modified().ok()?));
        let found_at = Timestamp::now();
        locks.retain(|lock| written(lock) >= Some(since));
        if !locks.is_empty() {
            sleep(LONGEST_UNSEEN_HOLD).await;
        }
        // A `git commit` of the user's holds the lock for as long as their editor is open.
        locks.retain(|lock| {
            written(lock).is_some_and(|time| time <= found_at)
                && !process::is_running_in("git", &self.root)
                && std::fs::remove_file(lock).is_ok()
        });
        locks
    }
}
