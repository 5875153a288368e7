//! Removes what a run has added to the repository: its refs, its branch and its worktree.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::{Repo, RepoError, io_error, object_id, succeed};
use crate::model::{Head, ObjectId, RunId, Timestamp};

impl Repo {
    /// The names of the refs under `refs/vibe/` by their run, for one run or for all.
    pub fn refs_of_runs(
        &self,
        only: Option<&RunId>,
    ) -> Result<BTreeMap<RunId, Vec<String>>, RepoError> {
        let glob = only.map_or("refs/vibe/*".into(), |id| id.git_ref("*"));
        let mut refs = BTreeMap::<RunId, Vec<String>>::new();
        for reference in self.reader.references_glob(&glob)? {
            let name = String::from_utf8_lossy(reference?.name_bytes()).into_owned();
            let id = name.strip_prefix("refs/vibe/").and_then(|rest| rest.split_once('/'));
            if let Some(Ok(id)) = id.map(|(id, _)| id.to_owned().try_into()) {
                refs.entry(id).or_default().push(name);
            }
        }
        Ok(refs)
    }

    pub async fn delete_refs(&self, names: &[String]) -> Result<(), RepoError> {
        if !names.is_empty() {
            let input = String::from_iter(names.iter().map(|name| format!("delete {name}\n")));
            let git = self.git(["update-ref", "--no-deref", "--stdin"])?.input(input.into());
            succeed("update-ref", git).await?;
        }
        Ok(())
    }

    pub async fn delete_branch(&self, branch: &str) -> Result<(), RepoError> {
        self.run(["branch", "--quiet", "-D", "--", branch]).await.map(drop)
    }

    /// Where and when `branch` was made, if its log goes back that far.
    pub fn creation_of(&self, branch: &str) -> Option<(ObjectId, Timestamp)> {
        let name = format!("refs/heads/{branch}");
        self.reader.reference_has_log(&name).ok().filter(|has_log| *has_log)?;
        let log = self.reader.reflog(&name).ok()?;
        let first = log.iter().next_back().filter(|entry| entry.id_old().is_zero())?;
        let time = Timestamp::from_epoch(first.committer().when().seconds())?;
        Some((object_id(first.id_new()).ok()?, time))
    }

    /// The local and remote branches that have `commit`.
    pub async fn branches_with(&self, commit: &ObjectId) -> Result<Vec<String>, RepoError> {
        let format = "--format=%(if)%(symref)%(then)%(else)%(refname:lstrip=2)%(end)";
        let list =
            ["for-each-ref", format, "--contains", commit.as_str(), "refs/heads", "refs/remotes"];
        Ok(self.run(list).await?.text().split_whitespace().map(String::from).collect())
    }

    /// Points HEAD at `head`, which is at `commit`, once the files and the index have been changed
    /// to match. `git switch` would refuse to leave an untracked file where the old branch has one.
    pub async fn point_head_at(
        &self,
        head: &Head,
        commit: Option<&ObjectId>,
    ) -> Result<(), RepoError> {
        let (left, old) = (self.head()?, self.head_commit()?);
        let reason = |place: &str| format!("checkout: moving from {left} to {place}");
        match (head, commit.map(ObjectId::as_str)) {
            (Head::Branch(branch), _) => {
                let name = format!("refs/heads/{branch}");
                self.run(["symbolic-ref", "-m", &reason(branch), "HEAD", &name]).await?;
            }
            (Head::Detached, Some(id)) => {
                self.run(["update-ref", "--no-deref", "-m", &reason(id), "HEAD", id]).await?;
            }
            (Head::Detached, None) => {}
        }
        if let Some((old, new)) = old.zip(commit) {
            // As with `git switch`, a failure of this hook changes nothing.
            let hook = self.git(["hook", "run", "--ignore-missing", "post-checkout", "--"])?;
            hook.args([old.as_str(), new.as_str(), "1"]).output().await?;
        }
        Ok(())
    }

    /// Whether the user has run `git worktree lock` on this worktree.
    pub fn is_locked_by_user(&self) -> bool {
        self.is_ready() && self.git_dir.join("locked").exists()
    }

    /// Removes the run's worktree at `dir` with all that is in it, and git's record of it.
    ///
    /// The directory is renamed first. What a kill leaves of `git worktree remove` cannot be told
    /// from a worktree with uncommitted changes.
    pub fn delete_worktree(&self, dir: &Path, id: &RunId) -> Result<(), RepoError> {
        let unless_gone = |result: std::io::Result<()>, path: &Path| match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(io_error(path)),
        };
        let doomed = dir.with_file_name(format!("{id}~removed"));
        unless_gone(fs::remove_dir_all(&doomed), &doomed)?;
        unless_gone(fs::rename(dir, &doomed), dir)?;
        unless_gone(fs::remove_dir_all(&doomed), &doomed)?;
        let records = self.records_of(id);
        unless_gone(fs::remove_dir_all(&records), &records)
    }
}
