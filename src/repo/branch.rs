//! Branches, refs and history.

use super::{Repo, RepoError, object_id};
use crate::model::{Head, ObjectId};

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
        let repository = self.open()?;
        let mut matches = repository.references_glob(&format!("refs/remotes/*/{branch}"))?;
        matches.find_map(|reference| reference.ok()?.target()).map(object_id).transpose()
    }

    pub async fn set_ref(&self, name: &str, commit: &ObjectId) -> Result<(), RepoError> {
        self.run(["update-ref", name, commit.as_str()]).await.map(drop)
    }

    /// Makes a branch without going there.
    pub async fn create_branch(&self, branch: &str, at: &ObjectId) -> Result<(), RepoError> {
        self.run(["branch", "--no-track", "--", branch, at.as_str()]).await.map(drop)
    }

    /// Goes to `branch`, making it at HEAD if need be. git refuses if that would lose a change.
    pub async fn switch(&self, branch: &str) -> Result<(), RepoError> {
        let result = match self.branch_tip(branch)? {
            Some(_) => self.run(["checkout", "--quiet", branch, "--"]).await,
            None => self.run(["checkout", "--quiet", "--no-track", "-b", branch]).await,
        };
        // A failing post-checkout hook sets the exit code, though the switch has happened.
        if self.head()? == Head::Branch(branch.into()) { Ok(()) } else { result.map(drop) }
    }

    /// Goes to a new branch with no commits and no tracked files.
    pub async fn switch_to_orphan(&self, branch: &str) -> Result<(), RepoError> {
        self.run(["switch", "--quiet", "--orphan", branch]).await.map(drop)
    }

    /// Points HEAD at `target` again after an agent has left it. Commits that the agent made on top
    /// of `target` come along, and nothing is discarded.
    pub async fn return_to(&self, target: &Head) -> Result<(), RepoError> {
        let here = self.head_commit()?;
        let Head::Branch(branch) = target else {
            return self.run(["checkout", "--quiet", "--detach"]).await.map(drop);
        };
        let name = format!("refs/heads/{branch}");
        match (self.branch_tip(branch)?, here) {
            (Some(tip), here) if !here.as_ref().is_some_and(|here| self.contains(here, &tip)) => {
                return self.switch(branch).await;
            }
            (_, Some(here)) => self.set_ref(&name, &here).await?,
            (_, None) => {}
        }
        self.run(["symbolic-ref", "HEAD", &name]).await.map(drop)
    }

    /// Whether `ancestor` is `commit` or lies behind it.
    pub fn contains(&self, commit: &ObjectId, ancestor: &ObjectId) -> bool {
        self.merge_base(commit, ancestor).as_ref() == Some(ancestor)
    }

    pub fn merge_base(&self, a: &ObjectId, b: &ObjectId) -> Option<ObjectId> {
        let repository = self.open().ok()?;
        let id = |commit: &ObjectId| {
            repository.revparse_single(commit.as_str()).ok().map(|object| object.id())
        };
        object_id(repository.merge_base(id(a)?, id(b)?).ok()?).ok()
    }

    /// The local and remote names of the branch that work is merged into, where they exist.
    pub fn default_branches(&self) -> Result<Vec<String>, RepoError> {
        let repository = self.open()?;
        let origin_head = repository.find_reference("refs/remotes/origin/HEAD").ok();
        let of_origin = origin_head.and_then(|head| {
            Some(head.symbolic_target().ok()??.strip_prefix("refs/remotes/origin/")?.to_owned())
        });
        let configured = repository.config()?.get_string("init.defaultBranch").ok();
        let usual = ["main", "master", "trunk"].map(String::from);
        for name in of_origin.into_iter().chain(usual).chain(configured) {
            let mut found = vec![name.clone(), format!("origin/{name}")];
            found.retain(|name| repository.revparse_single(name).is_ok());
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
        let repository = self.open()?;
        let mut walk = repository.revwalk()?;
        walk.simplify_first_parent()?;
        walk.push_head()?;
        if let Some(base) = base {
            walk.hide(repository.revparse_single(base.as_str())?.id())?;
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
        let mut stashes = Vec::new();
        self.open()?.stash_foreach(|index, description, _| {
            if names.iter().any(|name| description.contains(&format!("n {name}: "))) {
                stashes.push(Stash {
                    name: format!("stash@{{{index}}}"),
                    description: description.to_owned(),
                });
            }
            true
        })?;
        Ok(stashes)
    }

    pub async fn stash_contents(&self, stash: &Stash) -> Result<String, RepoError> {
        Ok(self.run(["stash", "show", "--stat", "--include-untracked", &stash.name]).await?.text())
    }
}
