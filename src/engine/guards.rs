//! The states of a repository in which a run cannot go on, each with its way out.

use crate::model::{Checkout, Exit, Head, Stop};
use crate::repo::{Repo, RepoError};
use crate::text;

pub const NOT_A_REPOSITORY: &str = "This is not a git repository, and vibe needs one to commit and review. Run `git init`, or use `vibe plan`.";

pub const ON_TRIAL: &str = "A run's trial has put other versions of some files into this checkout. Wait for that run or, if it was killed, `vibe resume` it.";

pub fn dirty_tree(paths: &[String]) -> String {
    format!(
        "Tracked files have uncommitted changes: {}. Commit or stash them, pass --allow-dirty to carry \
         them as a commit of their own, or start with --worktree to leave them alone.",
        text::some_of(paths)
    )
}

pub fn unfinished_operation(repo: &Repo) -> Option<String> {
    let operation = repo.operation_in_progress()?;
    Some(format!("A {operation} is in progress. Finish or abort it, then resume."))
}

/// The problem, if HEAD is not where the run commits.
pub fn wrong_branch(checkout: &Checkout, repo: &Repo) -> Result<Option<String>, RepoError> {
    let here = repo.head()?;
    let Some(target) = checkout.target.as_ref().filter(|target| **target != here) else {
        return Ok(None);
    };
    let way_back = match (target, &checkout.head_sha) {
        (Head::Branch(branch), _) => branch.clone(),
        (Head::Detached, tip) => format!("--detach {}", tip.as_ref().map_or("", |tip| tip.short())),
    };
    Ok(Some(format!(
        "The run commits to {target}, but the checkout is on {here}. Run `git checkout {way_back}`, then resume."
    )))
}

pub(super) fn require_no_operation(repo: &Repo) -> Result<(), Stop> {
    refuse(unfinished_operation(repo))
}

/// vibe works only where the run began, and someone may have moved HEAD since the last step.
pub(super) fn require_target(checkout: &Checkout, repo: &Repo) -> Result<(), Stop> {
    refuse(unfinished_operation(repo).or(wrong_branch(checkout, repo)?))
}

fn refuse(problem: Option<String>) -> Result<(), Stop> {
    problem.map_or(Ok(()), |problem| Err(Exit::Precondition.because(problem)))
}
