//! Gets onto the run's branch, in the user's checkout or in a worktree.

use super::after_write::notice_stashes;
use super::commit::message;
use super::{merge, worktree};
use crate::engine::guards::{require_no_operation, wrong_branch};
use crate::engine::job::Job;
use crate::model::{Change, Checkout, Exit, Head, Stop, folders_of};
use crate::repo::Repo;
use crate::workflow::StepResult;

pub async fn checkout(job: &Job<'_>) -> Result<StepResult, Stop> {
    let (at, home) = (&job.state.checkout, job.home_repo()?);
    let git = &job.config().git;
    let wanted = match &at.target {
        _ if at.in_worktree => true,
        None => git.use_branch || at.wanted_branch.is_some() || at.wanted_base.is_some(),
        Some(target) => at.branch.clone().map(Head::Branch).as_ref() == Some(target),
    };
    let usual_name = format!("{}{}", *git.branch_prefix, job.state.id);
    let own_name = || at.wanted_branch.clone().unwrap_or(usual_name);
    let branch = wanted.then(|| at.branch.clone().unwrap_or_else(own_name));
    if let Some(branch) = &branch {
        require_room_for(&home, branch)?;
        require_unused(at, &home, branch)?;
        if let (Some(base), None) =
            (&at.wanted_base, home.branch_tip(branch)?.or(at.head_sha.clone()))
        {
            home.create_branch(branch, base).await?;
        }
    }
    let repo = match &branch {
        Some(branch) if at.in_worktree => in_worktree(job, &home, branch).await?,
        Some(branch) => on_branch(job, home, branch).await?,
        None => home,
    };
    if let Some(merge) = job.state.work.as_ref().and_then(merge::to_conclude) {
        repo.end_merge_commit(&merge.commit);
    }
    require_no_operation(&repo)?;
    if let (Some(branch), Some(reached)) = (&branch, &at.head_sha)
        && at.branch.is_some()
        && repo.has_yet_to_reach(branch, reached)?
    {
        return Err(Exit::Precondition.because(format!(
            "This copy of {branch} lacks the run's last commit. In {}, run `git merge {}` and update \
             any submodules, then resume. If that commit was dropped on purpose, merge with `-s ours`.",
            job.dir.display(),
            reached.short()
        )));
    }
    if let Some(branch) = branch.as_ref().filter(|_| at.in_worktree) {
        worktree::set_up(job, &repo, branch).await?;
    }
    notice_stashes(job, &repo, 0).await?;
    let target = repo.head()?;
    job.note(match at.in_worktree {
        true => format!("Working on {target} in {}", job.dir.display()),
        false => format!(
            "Working on {target}. This checkout is in use until the run stops; a run with \
             --worktree leaves it free."
        ),
    });
    let suites = if at.is_elsewhere() { job.suites() } else { Vec::new() };
    Ok(StepResult::CheckedOut { target, branch, head: repo.head_commit()?, suites })
}

/// The branch that the user has named may have been made since. One that is still at the run's start is
/// the run's own, from just before a kill.
fn require_unused(at: &Checkout, repo: &Repo, branch: &str) -> Result<(), Stop> {
    let start = at.wanted_base.clone().or(repo.head_commit()?);
    let is_new = at.wanted_branch.is_some() && at.branch.is_none();
    match repo.branch_tip(branch)? {
        Some(tip) if is_new && Some(&tip) != start.as_ref() => Err(Exit::Precondition
            .because(format!("There is a branch named {branch} already. Rename it, then resume."))),
        _ => Ok(()),
    }
}

/// git cannot have both `vibe` and `vibe/x`.
fn require_room_for(repo: &Repo, branch: &str) -> Result<(), Stop> {
    for parent in folders_of(branch) {
        if repo.branch_tip(parent)?.is_some() {
            return Err(Exit::Precondition.because(format!(
                "git cannot make {branch} while there is a branch named {parent}. Rename that one, \
                 or resume with --set git.branchPrefix=vibe-"
            )));
        }
    }
    Ok(())
}

async fn on_branch(job: &Job<'_>, repo: Repo, branch: &str) -> Result<Repo, Stop> {
    if repo.head()? == Head::Branch(branch.into()) {
        return Ok(repo);
    }
    require_no_operation(&repo)?;
    let starts_unborn =
        matches!(job.state.checkout, Checkout { branch: Some(_), head_sha: None, .. });
    if !restore_branch(job, &repo, branch).await? && starts_unborn {
        repo.switch_to_orphan(branch).await?;
    } else {
        repo.switch(branch).await?;
    }
    Ok(repo)
}

async fn in_worktree(job: &Job<'_>, home: &Repo, branch: &str) -> Result<Repo, Stop> {
    if !restore_branch(job, home, branch).await? {
        let problem = "--worktree needs a commit to start from. Make one, then resume.";
        let mut start = home.head_commit()?.ok_or(Exit::Precondition.because(problem))?;
        // The work of a stand-alone review may be uncommitted, and has to come along.
        if let Some(work) = &job.state.work {
            let message = message(job, &Change::Carried.into());
            start = home.loose_commit(&work.tree, Some(&start), &message).await?;
        }
        home.create_branch(branch, &start).await?;
    }
    let repo = worktree::open(job, home, branch).await?;
    let Some(problem) = wrong_branch(&job.state.checkout, &repo)? else { return Ok(repo) };
    Err(Exit::Precondition.because(format!("In {}: {problem}", job.dir.display())))
}

/// Makes a branch that the run once had exist again. Returns whether the branch exists now.
async fn restore_branch(job: &Job<'_>, repo: &Repo, branch: &str) -> Result<bool, Stop> {
    if repo.branch_tip(branch)?.is_some() {
        return Ok(true);
    }
    let Checkout { branch: Some(_), head_sha: Some(recorded), .. } = &job.state.checkout else {
        return Ok(false);
    };
    let (fetched, short) = (repo.remote_tip(branch)?, recorded.short());
    if fetched.is_none() {
        let problem = format!("This repository has neither {branch} nor its commit {short}.");
        let missing = Exit::Precondition.because(format!("{problem} Fetch the branch."));
        repo.commit_named(recorded.as_str())?.ok_or(missing)?;
        job.warn(format!("{branch} was gone, and has been made again at {short}."));
    }
    repo.create_branch(branch, fetched.as_ref().unwrap_or(recorded)).await?;
    Ok(true)
}
