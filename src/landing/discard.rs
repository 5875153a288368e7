//! Removes a run and all that it made.
//!
//! The steps go from the user's files to the record, and each finds out for itself what is left to
//! do. The record goes last, so after a kill the same command finishes the job.

use std::collections::HashSet;
use std::path::PathBuf;

use super::put_back::{self, Situation};
pub use super::put_back::{PutBack, is_snapshot};
use super::{LandingError, Outcome, Result, StoppedRun, refuse, require_at_rest, route, worktree};
use crate::config::Config;
use crate::model::{Change, EventKind, Head, ObjectId, RunState, Work};
use crate::repo::{LoggedCommit, Repo};
use crate::text;

/// All that a discard will do. Nothing of it has been done yet.
#[derive(Default, PartialEq)]
pub struct Plan {
    pub branch: Option<Branch>,
    /// A branch of the user's that the run committed to, or that only has the name of the run's.
    pub kept_branch: Option<KeptBranch>,
    pub worktree: Option<PathBuf>,
    /// Where the checkout goes, if it is on the run's branch.
    pub next_head: Option<(Head, Option<ObjectId>)>,
    pub files: PutBack,
    /// Where the files go that have no place in the checkout.
    pub copies: PathBuf,
    /// The run took in edits that the user made while it was stopped.
    pub has_users_edits: bool,
    /// Uncommitted files that an unfinished turn may have written, and that stay.
    pub leftovers: Vec<String>,
}

#[derive(PartialEq)]
pub struct Branch {
    pub name: String,
    pub tip: ObjectId,
    pub commits: usize,
    /// The subjects of the commits that have been added since the run last looked.
    pub added_later: Vec<String>,
    pub landed_on: Option<String>,
    /// The other branches, local or remote, that have some of its commits.
    pub shared_with: Vec<String>,
}

#[derive(PartialEq)]
pub enum KeptBranch {
    WithCommits { head: Head, first: ObjectId, last: ObjectId },
    Namesake(String),
}

pub async fn plan(stopped: &mut StoppedRun) -> Result<Plan> {
    let Some(repo) = stopped.workspace.repo.clone() else { return Ok(Plan::default()) };
    let (branch, kept_branch) = find_branch(&repo, &stopped.state)?;
    let worktree = check_worktree(stopped, &repo).await?;
    let checkout = branch.as_ref().map(|(name, _)| repo.checkout_of(name)).transpose()?.flatten();
    let checkout = checkout.filter(|it| worktree.as_ref().is_none_or(|own| own.root != it.root));
    if let Some(other) = checkout.as_ref().filter(|checkout| checkout.root != repo.root) {
        let place = other.root.display();
        return refuse(format!(
            "The run's branch is checked out in {place}. Leave it there first."
        ));
    }
    let (at, head) = (&stopped.state.checkout, repo.head()?);
    let is_on_target = checkout.is_some()
        || (!at.in_worktree && at.branch.is_none() && at.target.as_ref() == Some(&head));
    if is_on_target {
        stopped.lock_checkout(&repo).await?;
        repo.put_back(|_| false).await?;
        require_at_rest(&repo)?;
    }

    let (state, archive) = (&stopped.state, &stopped.run.archive);
    let next_head = match &branch {
        Some((name, tip)) if is_on_target => Some(way_back(&repo, state, name, tip)?),
        _ => None,
    };
    let destination = route::destination(&repo, archive, state);
    let landed_on = destination.clone().filter(|onto| route::has_landed(&repo, state, onto));
    let situation = Situation {
        branch: branch.as_ref().map(|(name, tip)| (name.as_str(), tip)),
        next_head: match &next_head {
            Some((_, commit)) => repo.tree_of(commit.as_ref())?,
            None => repo.head_tree()?,
        },
        is_on_target,
        ends_at_home: is_on_target || homes(state).any(|home| home == head),
        has_landed: landed_on.is_some(),
    };
    let files = put_back::plan(stopped, &repo, &situation).await?;

    let leftovers = if is_on_target { leftovers(&repo, state, &files).await? } else { Vec::new() };
    let mut history = state.work.iter().flat_map(|work| &work.history);
    let has_users_edits = history.any(|step| step.label == Change::Edited.label());
    let branch = match branch {
        Some(found) => Some(describe(&repo, state, found, destination, landed_on).await?),
        None => None,
    };
    let copies = repo.common_dir.join("vibe/kept").join(state.id.as_str());
    let worktree = worktree.map(|worktree| worktree.root);
    if !files.replacements.is_empty() {
        stopped.lock_checkout(&repo).await?;
        require_at_rest(&repo)?;
    }
    Ok(Plan { branch, kept_branch, worktree, next_head, files, copies, has_users_edits, leftovers })
}

pub async fn carry_out(stopped: &mut StoppedRun, plan: &Plan) -> Result<Outcome> {
    let mut outcome = stopped.outcome();
    let StoppedRun { run, state, workspace, .. } = stopped;
    outcome.news.push("Discarded.".into());
    if let Some(repo) = &workspace.repo {
        repo.copy_out(&plan.files.set_aside, &plan.copies.join("files")).await?;
        repo.copy_out(&plan.files.staged, &plan.copies.join("staged")).await?;
        repo.replace(&plan.files.replacements).await?;
        if let Some((head, commit)) = &plan.next_head {
            repo.point_head_at(head, commit.as_ref()).await?;
        }
        if state.checkout.in_worktree {
            let dir = run.archive.worktree(&run.id);
            repo.delete_worktree(&dir, &run.id)?;
            run.archive.worktrees.remove_empty_folders(&[dir]);
        }
        if let Some(Branch { name, tip, commits, .. }) = &plan.branch {
            repo.delete_branch(name).await?;
            let undo = format!("git branch {} {}", text::shell_word(name), tip.short());
            let undo = format!("Until git collects them, its commits come back with: {undo}");
            outcome.news.extend((*commits > 0).then_some(undo));
        }
        let refs = repo.refs_of_runs(Some(&run.id))?;
        repo.delete_refs(&Vec::from_iter(refs.into_values().flatten())).await?;
        if plan.copies.exists() {
            let place = plan.copies.display();
            outcome.warnings.push(format!("Earlier versions of your files are in {place}"));
        }
    }
    run.delete(state)?;
    Ok(outcome)
}

/// The files that have changed since an unfinished writing turn began. Only the writer could have
/// said which are its own, so they all stay.
async fn leftovers(repo: &Repo, state: &RunState, files: &PutBack) -> Result<Vec<String>> {
    let writing = state.work.as_ref().and_then(Work::writing);
    let Some(before) = writing.map(|it| &it.before).filter(|before| repo.has_tree(before)) else {
        return Ok(Vec::new());
    };
    let replaced: HashSet<&[u8]> = files.replacements.iter().map(|it| &it.path[..]).collect();
    let mut written = repo.changes(before, &repo.snapshot().await?.tree)?;
    written.retain(|file| !replaced.contains(&file.path[..]));
    Ok(written.iter().map(|file| file.name()).collect())
}

type NamedTip = (String, ObjectId);

/// The branch that the run made, or else a branch of the user's that stays.
fn find_branch(repo: &Repo, state: &RunState) -> Result<(Option<NamedTip>, Option<KeptBranch>)> {
    let at = &state.checkout;
    let name = match (&at.branch, &at.target, Config::of_run(state)) {
        (Some(name), ..) => name.clone(),
        // A kill may have come between making the branch and saving its name.
        (None, None, Ok(config)) => format!("{}{}", *config.git.branch_prefix, state.id),
        (None, Some(head), _) => {
            let first = state.events.iter().find_map(|event| match &event.kind {
                EventKind::Committed { commit, .. } => Some(commit.clone()),
                _ => None,
            });
            let kept = first.zip(at.head_sha.clone());
            let kept = kept.map(|(first, last)| KeptBranch::WithCommits {
                head: head.clone(),
                first,
                last,
            });
            return Ok((None, kept));
        }
        (None, None, Err(_)) => return Ok((None, None)),
    };
    let Some(tip) = repo.branch_tip(&name)? else { return Ok((None, None)) };
    // A name that the user chose may have been used before the run, or again since.
    let was_made_by_run = repo.creation_of(&name).is_some_and(|(_, at)| {
        let is_after_start = at > state.created_at.minus_millis(1000);
        is_after_start && at <= state.created_at.max(state.last_activity_at.unwrap_or_default())
    });
    let is_as_left = at.head_sha.as_ref() == Some(&tip) && at.head_sha != at.base_sha;
    Ok(match name.ends_with(state.id.as_str()) || was_made_by_run || is_as_left {
        true => (Some((name, tip)), None),
        false => (None, Some(KeptBranch::Namesake(name))),
    })
}

async fn describe(
    repo: &Repo,
    state: &RunState,
    (name, tip): NamedTip,
    destination: Option<String>,
    landed_on: Option<String>,
) -> Result<Branch> {
    let at = &state.checkout;
    let onto = destination.as_ref().map(|onto| repo.branch_tip(onto)).transpose()?.flatten();
    let start = route::starting_commit(repo, state, &name);
    let commits = repo.log(&tip, start.iter().chain(&onto))?;
    let later = repo.log(&tip, at.head_sha.iter().chain(&start).chain(&onto))?;
    let subject = |commit: &LoggedCommit| text::headline(&commit.message, 72);
    let mut shared_with = match commits.first() {
        Some(first) => repo.branches_with(&first.id).await?,
        None => Vec::new(),
    };
    shared_with.retain(|other| *other != name);
    let (commits, added_later) = (commits.len(), later.iter().map(subject).collect());
    Ok(Branch { name, tip, commits, added_later, landed_on, shared_with })
}

/// The run's worktree, if it has one that can go.
async fn check_worktree(stopped: &mut StoppedRun, repo: &Repo) -> Result<Option<Repo>> {
    let dir = stopped.run.archive.worktree(&stopped.run.id);
    if !stopped.state.checkout.in_worktree || !dir.exists() {
        return Ok(None);
    }
    let kept = |reason: &str, advice: &str| {
        let place = dir.display();
        refuse(format!(
            "Nothing was discarded. The run's worktree is {place}, and {reason}. {advice}"
        ))
    };
    let Some(worktree) = repo.reconnect_worktree(&dir, &stopped.run.id).await? else {
        return kept("git does not know it as a worktree", "Move it away, or delete it.");
    };
    stopped.lock_checkout(&worktree).await?;
    worktree.put_back(|_| false).await?;
    match worktree::require_removable(&worktree, stopped.state.work.as_ref()).await {
        Err(LandingError::Refused(reason)) => {
            let place = text::shell_word(&dir.to_string_lossy());
            let force = format!("git worktree remove --force {place}");
            kept(&reason, &format!("Save what you need and run `{force}`, then discard again."))
        }
        result => result.map(|()| Some(worktree)),
    }
}

/// Where the user was when the run began, best guess first.
fn homes(state: &RunState) -> impl Iterator<Item = Head> {
    let origin = state.checkout.origin.clone().map(Head::Branch);
    state.checkout.started_on.clone().into_iter().chain(origin)
}

/// Where to take a checkout that is on the run's `branch`. It is detached if no branch will do.
fn way_back(
    repo: &Repo,
    state: &RunState,
    branch: &str,
    tip: &ObjectId,
) -> Result<(Head, Option<ObjectId>)> {
    let start = route::starting_commit(repo, state, branch);
    let usual = repo.default_branches()?.into_iter().map(Head::Branch);
    for home in homes(state).chain(usual).filter(|home| *home != Head::Branch(branch.into())) {
        let Head::Branch(name) = &home else { break };
        match repo.branch_tip(name)? {
            Some(tip) if repo.checkout_of(name)?.is_some() => {
                return Ok((Head::Detached, Some(tip)));
            }
            Some(tip) => return Ok((home, Some(tip))),
            None if route::began_unborn(repo, state) => {
                return Ok((home, None));
            }
            None => {}
        }
    }
    Ok((Head::Detached, Some(start.unwrap_or(tip.clone()))))
}
