//! Branches, refs and history.

use std::collections::HashSet;

use super::{Repo, RepoError, object_id};
use crate::model::{Head, ObjectId, Timestamp};
use crate::text;

const STASH: &str = "refs/stash";

pub struct Stash {
    pub name: String,
    pub description: String,
}

impl Repo {
    pub fn branch_tip(&self, branch: &str) -> Result<Option<ObjectId>, RepoError> {
        self.commit_named(&format!("refs/heads/{branch}"))
    }

    /// A branch of this name in a remote, as a fresh clone would have it.
    pub fn remote_tip(&self, branch: &str) -> Result<Option<ObjectId>, RepoError> {
        let mut matches = self.reader.references_glob(&format!("refs/remotes/*/{branch}"))?;
        matches.find_map(|reference| reference.ok()?.target()).map(object_id).transpose()
    }

    /// Sets one of vibe's own refs. It goes through libgit2, so that no hook runs for it.
    pub fn set_ref(&self, name: &str, commit: &ObjectId) -> Result<(), RepoError> {
        Ok(self.reader.reference(name, self.oid(commit)?, true, "vibe").map(drop)?)
    }

    /// Makes a branch without going there.
    pub async fn create_branch(&self, branch: &str, at: &ObjectId) -> Result<(), RepoError> {
        self.run(["branch", "--no-track", "--", branch, at.as_str()]).await.map(drop)
    }

    /// Goes to `branch`, making it at HEAD if need be. git refuses if that would lose a change
    /// or replace an ignored file.
    pub async fn switch(&self, branch: &str) -> Result<(), RepoError> {
        let result = match self.branch_tip(branch)? {
            Some(_) => {
                self.run(["switch", "-q", "--no-guess", "--no-overwrite-ignore", "--", branch])
                    .await
            }
            None => self.run(["switch", "--quiet", "--no-track", "--create", branch]).await,
        };
        // A failing post-checkout hook sets the exit code, though the switch has happened.
        if self.head()? == Head::Branch(branch.into()) { Ok(()) } else { result.map(drop) }
    }

    /// Goes to a new branch with no commits and no tracked files.
    pub async fn switch_to_orphan(&self, branch: &str) -> Result<(), RepoError> {
        self.run(["switch", "--quiet", "--orphan", branch]).await.map(drop)
    }

    /// Points HEAD at `target` again after an agent has left it. Commits that were made on top of
    /// `target` after `since` come along, and nothing is discarded.
    pub async fn return_to(&self, target: &Head, since: Timestamp) -> Result<(), RepoError> {
        let here = self.head_commit()?;
        let Head::Branch(branch) = target else {
            return self.run(["checkout", "--quiet", "--detach"]).await.map(drop);
        };
        let name = format!("refs/heads/{branch}");
        match (self.branch_tip(branch)?, &here) {
            (Some(_), None) => return self.switch(branch).await,
            (Some(tip), Some(here)) => {
                let added = self.commits_since(Some(&tip), usize::MAX)?;
                let (new, old): (Vec<_>, Vec<_>) =
                    added.into_iter().partition(|commit| self.is_made_after(commit, since));
                if !(old.is_empty() && self.contains(here, &tip)) {
                    return match new.into_iter().next() {
                        Some(commit) => Err(RepoError::LeftBehind(commit)),
                        None => self.switch(branch).await,
                    };
                }
            }
            (None, _) => {}
        }
        if let Some(here) = &here {
            self.run(["update-ref", &name, here.as_str()]).await?;
        }
        self.run(["symbolic-ref", "HEAD", &name]).await.map(drop)
    }

    /// A commit's time is in whole seconds, so this errs towards yes.
    fn is_made_after(&self, commit: &ObjectId, time: Timestamp) -> bool {
        let commit = self.oid(commit).ok().and_then(|id| self.reader.find_commit(id).ok());
        commit.is_some_and(|commit| Timestamp::from_epoch(commit.time().seconds() + 1) > Some(time))
    }

    /// Whether `branch` lacks `commit`, which is here, and by its log has never had it.
    pub fn has_yet_to_reach(&self, branch: &str, commit: &ObjectId) -> Result<bool, RepoError> {
        let name = format!("refs/heads/{branch}");
        let is_behind = |tip: ObjectId| self.has_tree(commit) && !self.contains(&tip, commit);
        if !self.branch_tip(branch)?.is_some_and(is_behind)
            || !self.reader.reference_has_log(&name)?
        {
            return Ok(false);
        }
        let log = self.reader.reflog(&name)?;
        let mut tips = log.iter().filter_map(|entry| object_id(entry.id_new()).ok());
        Ok(!tips.any(|tip| self.contains(&tip, commit)))
    }

    /// Whether `ancestor` is `commit` or lies behind it.
    pub fn contains(&self, commit: &ObjectId, ancestor: &ObjectId) -> bool {
        self.merge_base(commit, ancestor).as_ref() == Some(ancestor)
    }

    pub fn merge_base(&self, a: &ObjectId, b: &ObjectId) -> Option<ObjectId> {
        object_id(self.reader.merge_base(self.oid(a).ok()?, self.oid(b).ok()?).ok()?).ok()
    }

    /// Of the revisions in `names`, the one that `head` left last, and the commit at which it did.
    pub fn fork_point(
        &self,
        head: &ObjectId,
        names: Vec<String>,
    ) -> Result<Option<(String, ObjectId)>, RepoError> {
        let mut latest: Option<(String, ObjectId)> = None;
        for name in names {
            let fork = self.commit_named(&name)?.and_then(|tip| self.merge_base(head, &tip));
            let is_later =
                |fork: &_| latest.as_ref().is_none_or(|(_, old)| !self.contains(old, fork));
            latest = fork.filter(is_later).map(|fork| (name, fork)).or(latest);
        }
        Ok(latest)
    }

    /// The paths that `git commit` has changed since HEAD was at `since`, unless an agent ran it.
    /// Agents run with `GIT_REFLOG_ACTION` set, so their entries in HEAD's log begin otherwise.
    pub fn paths_committed_by_people(
        &self,
        since: Option<&ObjectId>,
    ) -> Result<HashSet<Vec<u8>>, RepoError> {
        let (log, mut paths) = (self.reader.reflog("HEAD")?, HashSet::new());
        let since = since.map(|commit| self.oid(commit)).transpose()?;
        for entry in log.iter().take_while(|entry| Some(entry.id_new()) != since) {
            if entry.message_bytes().is_some_and(|message| message.starts_with(b"commit")) {
                let old = (!entry.id_old().is_zero()).then_some(object_id(entry.id_old())?);
                let new = self.tree_of(Some(&object_id(entry.id_new())?))?;
                let changes = self.changes(&self.tree_of(old.as_ref())?, &new)?;
                paths.extend(changes.into_iter().map(|change| change.path));
            }
        }
        Ok(paths)
    }

    /// The name of `branch`, and that of the remote branch which it follows.
    pub fn with_upstream(&self, branch: &str) -> Vec<String> {
        let upstream = self.reader.branch_upstream_name(&format!("refs/heads/{branch}")).ok();
        let upstream = upstream.map(|name| String::from_utf8_lossy(&name).into_owned());
        [branch.to_owned()].into_iter().chain(upstream).collect()
    }

    /// The latest commits' subjects, newest first, without those of merges.
    pub fn recent_subjects(&self, limit: usize) -> Vec<String> {
        let head = self.reader.head().and_then(|head| head.peel_to_commit()).ok();
        let commits = std::iter::successors(head, |commit| commit.parents().next_back());
        let own = commits.take(limit * 10).filter(|commit| commit.parent_count() < 2).take(limit);
        own.map(|commit| text::headline(&String::from_utf8_lossy(commit.message_bytes()), 100))
            .collect()
    }

    /// The name of the branch that `revision` names, if it names one. That of a remote's branch comes
    /// without the remote.
    pub fn branch_named(&self, revision: &str) -> Option<String> {
        let reference = self.reader.resolve_reference_from_short_name(revision).ok()?;
        let name = String::from_utf8_lossy(reference.name_bytes());
        let of_remote = || Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
        name.strip_prefix("refs/heads/").or_else(of_remote).map(str::to_owned)
    }

    /// Makes `branch` follow a remote's, as `git switch` would. Runs that start together may all try.
    pub async fn track(&self, branch: &str, remote_branch: &str) -> Result<(), RepoError> {
        let made = self.run(["branch", "--", branch, remote_branch]).await;
        if self.branch_tip(branch)?.is_some() { Ok(()) } else { made.map(drop) }
    }

    /// The local and remote names of the branch that work is merged into, where they exist.
    pub fn default_branches(&self) -> Result<Vec<String>, RepoError> {
        let origin_head = self.reader.find_reference("refs/remotes/origin/HEAD").ok();
        let of_origin = origin_head.and_then(|head| {
            Some(head.symbolic_target().ok()??.strip_prefix("refs/remotes/origin/")?.to_owned())
        });
        let configured = self.reader.config()?.get_string("init.defaultBranch").ok();
        let usual = ["main", "master", "trunk"].map(String::from);
        for name in of_origin.into_iter().chain(usual).chain(configured) {
            let mut found = vec![name.clone(), format!("origin/{name}")];
            found.retain(|name| self.reader.revparse_single(name).is_ok());
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// The last `limit` first-parent commits from `base` to HEAD, oldest first.
    pub fn commits_since(
        &self,
        base: Option<&ObjectId>,
        limit: usize,
    ) -> Result<Vec<ObjectId>, RepoError> {
        if self.head_commit()?.is_none() {
            return Ok(Vec::new());
        }
        let mut walk = self.reader.revwalk()?;
        walk.simplify_first_parent()?;
        walk.push_head()?;
        if let Some(base) = base {
            walk.hide(self.oid(base)?)?;
        }
        let mut commits =
            walk.take(limit).map(|id| object_id(id?)).collect::<Result<Vec<_>, _>>()?;
        commits.reverse();
        Ok(commits)
    }

    /// The stash entries that were made on `branch`.
    pub fn stashes_on(&self, branch: &str) -> Result<Vec<Stash>, RepoError> {
        // Some versions of git record only the last part of the name.
        let names = [branch, branch.rsplit('/').next().unwrap_or(branch)];
        // Asking for a log that is not there would make libgit2 create it.
        if !self.reader.reference_has_log(STASH)? {
            return Ok(Vec::new());
        }
        let log = self.reader.reflog(STASH)?;
        let entries = log.iter().enumerate().map(|(index, entry)| Stash {
            name: format!("stash@{{{index}}}"),
            description: String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into(),
        });
        // A description begins with "On <branch>: " or "WIP on <branch>: ".
        let is_on = |stash: &Stash, name| stash.description.contains(&format!("n {name}: "));
        Ok(entries.filter(|stash| names.iter().any(|name| is_on(stash, *name))).collect())
    }

    pub async fn stash_contents(&self, stash: &Stash) -> Result<String, RepoError> {
        Ok(self.run(["stash", "show", "--stat", "--include-untracked", &stash.name]).await?.text())
    }
}
