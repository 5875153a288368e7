//! Where a run's work is, where it is meant to go, and what stands between. It only reads.

use crate::model::{Goal, Head, ObjectId, RunId, RunState, Work};
use crate::repo::{Repo, RepoError};
use crate::store::{Archive, Commands};
use crate::text;

/// The ref of the commit that `vibe merge` last put, or was about to put, on the destination.
pub(super) const LANDED: &str = "landed";

/// The branch that holds a run's commits.
pub struct Source {
    pub branch: String,
    pub tip: ObjectId,
}

/// Why a run has no branch that could be merged or pushed.
pub enum Obstacle {
    OnlyPlanned,
    OnlyReviewed,
    NoCommits,
    Detached,
    BranchGone(String),
    /// With `git.commitEachRound` off, committing is left to the user.
    Uncommitted(String),
    /// The branch holds something other than the tree that the run ended with.
    Amended(String),
}

/// How the destination stands to the run's work.
#[derive(Clone, Copy, PartialEq)]
pub enum Distance {
    Landed,
    /// It holds nothing that the run's tree lacks.
    Behind,
    Diverged,
}

/// The run's branch. That of a finished run has to hold exactly the tree that it ended with.
pub fn source(repo: &Repo, state: &RunState) -> Result<Result<Source, Obstacle>, RepoError> {
    let checkout = &state.checkout;
    let (work, branch) = match (state.goal, &state.work, &checkout.branch, &checkout.target) {
        (Goal::Plan, ..) => return Ok(Err(Obstacle::OnlyPlanned)),
        (Goal::Review, ..) => return Ok(Err(Obstacle::OnlyReviewed)),
        (_, Some(work), Some(branch), _) | (_, Some(work), _, Some(Head::Branch(branch))) => {
            (work, branch.clone())
        }
        (_, Some(_), _, Some(Head::Detached)) => return Ok(Err(Obstacle::Detached)),
        _ => return Ok(Err(Obstacle::NoCommits)),
    };
    let is_owed = work.head.as_ref().is_some_and(|head| *head != work.tree);
    let Some(tip) = repo.branch_tip(&branch)? else {
        return Ok(Err(match checkout.head_sha {
            None if is_owed => Obstacle::Uncommitted(branch),
            _ => Obstacle::BranchGone(branch),
        }));
    };
    Ok(match state.is_finished() {
        true if repo.tree_of(Some(&tip))? == work.tree => Ok(Source { branch, tip }),
        true if is_owed && checkout.head_sha.as_ref() == Some(&tip) => {
            Err(Obstacle::Uncommitted(branch))
        }
        true => Err(Obstacle::Amended(branch)),
        false if checkout.base_sha.as_ref() == Some(&tip) => Err(Obstacle::NoCommits),
        false => Ok(Source { branch, tip }),
    })
}

impl Obstacle {
    pub fn explain(&self, state: &RunState, commands: &Commands) -> String {
        match self {
            Self::OnlyPlanned => format!(
                "The run has only made a plan. To implement it: {}",
                commands.resume("--implement")
            ),
            Self::OnlyReviewed => "The run has only reviewed your work, and has no branch.".into(),
            Self::NoCommits if state.is_finished() => "The run has made no commits.".into(),
            Self::NoCommits => {
                format!("The run has no commits yet. To go on: {}", commands.go_on(state))
            }
            Self::Detached => {
                let tip = state.checkout.head_sha.as_ref().map_or("HEAD", ObjectId::short);
                format!("The run's commits are on no branch. Use git: they end at {tip}.")
            }
            Self::BranchGone(branch) => {
                let tip = state.checkout.head_sha.as_ref().map_or("<commit>", ObjectId::short);
                let name = text::shell_word(branch);
                format!("{branch} is gone. To make it again: git branch {name} {tip}")
            }
            Self::Uncommitted(branch) => format!(
                "The run's work is not committed, because git.commitEachRound is off. Commit it \
                 on {branch}, then try again."
            ),
            Self::Amended(branch) => format!(
                "{branch} has changed since the run finished, and that has not been verified. To \
                 verify and review it: {}",
                commands.resume("")
            ),
        }
    }
}

/// The branch that the run's work is for. The fixes of a review are for the branch that was
/// reviewed. Work that builds on another run's follows that run's, once it has landed.
pub fn destination(repo: &Repo, archive: &Archive, state: &RunState) -> Option<String> {
    let branch = match (state.goal, &state.checkout.started_on) {
        (Goal::ReviewAndFix, Some(Head::Branch(reviewed))) => reviewed.clone(),
        (Goal::ReviewAndFix, _) => return None,
        _ => state.checkout.origin.clone()?,
    };
    let parent = run_of_branch(archive, &branch).filter(|it| it.created_at < state.created_at);
    let onward = parent.and_then(|parent| {
        destination(repo, archive, &parent).filter(|onward| has_landed(repo, &parent, onward))
    });
    Some(onward.unwrap_or(branch))
}

/// The commit at which the run's `branch` was made. The run's base may be a later one, which carries
/// the user's uncommitted changes.
pub(super) fn starting_commit(repo: &Repo, state: &RunState, branch: &str) -> Option<ObjectId> {
    let made_at = repo.creation_of(branch).filter(|_| state.forked_from.is_none());
    made_at.map(|(commit, _)| commit).or(state.checkout.base_sha.clone())
}

/// Whether the run began before the repository's first commit, so that its origin has none.
pub fn began_unborn(repo: &Repo, state: &RunState) -> bool {
    let is_root = |base| matches!(repo.commit_named(&format!("{base}^")), Ok(None));
    match &state.checkout.base_sha {
        Some(base) => state.checkout.allow_dirty && is_root(base),
        None => state.work.is_some(),
    }
}

/// The run after which `branch` is named.
pub(super) fn run_of_branch(archive: &Archive, branch: &str) -> Option<RunState> {
    let endings = branch.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| &branch[at..]);
    let ids = endings.filter_map(|ending| RunId::try_from(ending.to_owned()).ok());
    let run = ids.filter_map(|id| archive.run(id).ok()).find(|run| run.path().is_dir())?;
    run.load().ok().filter(|state| state.checkout.branch.as_deref() == Some(branch))
}

/// Whether `onto`, or the remote branch that it follows, has had the tree that the run ended with.
pub fn has_landed(repo: &Repo, state: &RunState, onto: &str) -> bool {
    let local = format!("refs/heads/{onto}");
    let names = [local].into_iter().chain(repo.with_upstream(onto).into_iter().skip(1));
    let mut tips = names.filter_map(|name| repo.commit_named(&name).ok()?);
    tips.any(|tip| has_work(repo, state, &tip))
}

pub(super) fn has_work(repo: &Repo, state: &RunState, commit: &ObjectId) -> bool {
    let Some(Work { tree, base, .. }) = &state.work else { return false };
    let branch = state.checkout.branch.iter().map(|branch| format!("refs/heads/{branch}"));
    let names = branch.chain([state.id.git_ref(LANDED)]);
    let named = names.filter_map(|name| repo.commit_named(&name).ok()?);
    let mut holders = named.chain(state.checkout.head_sha.clone());
    let holds_work = |holder: &ObjectId| repo.tree_of(Some(holder)).is_ok_and(|it| it == *tree);
    tree != base && holders.any(|holder| holds_work(&holder) && repo.contains(commit, &holder))
}

/// `onto` is the destination's last commit. It has none in a new repository.
pub fn distance(
    repo: &Repo,
    state: &RunState,
    source: &Source,
    onto: Option<&ObjectId>,
) -> Result<Distance, RepoError> {
    let Some(onto) = onto else { return Ok(Distance::Behind) };
    if has_work(repo, state, onto) || repo.contains(onto, &source.tip) {
        return Ok(Distance::Landed);
    }
    // A squash shares no commit with the run's branch, but a follow-up builds on its tree.
    let tree = repo.tree_of(Some(onto))?;
    let is_behind = repo.contains(&source.tip, onto)
        || repo.log(&source.tip, [onto])?.iter().any(|commit| commit.tree == tree);
    Ok(if is_behind { Distance::Behind } else { Distance::Diverged })
}
