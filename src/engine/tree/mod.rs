//! The steps that deal with the repository.

mod after_write;
mod attribution;
mod checkout;
mod commit;
mod scan;

pub use checkout::checkout;
pub use commit::{baseline, collect, commit};
pub use scan::scan;

use super::context::Job;
use crate::model::{EventKind, Exit, Stop};
use crate::repo::Repo;
use crate::verify;

/// vibe commits only where the run began. Someone may have moved HEAD while an agent was reading.
fn require_target(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    require_no_operation(repo)?;
    match super::preflight::wrong_branch(&job.state, repo)? {
        Some(problem) => Err(Exit::Precondition.because(problem)),
        None => Ok(()),
    }
}

fn require_no_operation(repo: &Repo) -> Result<(), Stop> {
    super::preflight::unfinished_operation(repo)?
        .map_or(Ok(()), |problem| Err(Exit::Precondition.because(problem)))
}

/// An agent that stashes its work and never takes it back leaves a tree that looks untouched.
async fn notice_stashes(job: &Job<'_>, repo: &Repo, unless_noticed: bool) -> Result<(), Stop> {
    let Some(branch) = job.state.branch.clone() else { return Ok(()) };
    let stashes = repo.stashes_on(&branch)?;
    let refs: Vec<String> = stashes.iter().map(|stash| stash.name.clone()).collect();
    let was_noticed = (job.state.events.iter())
        .any(|event| matches!(&event.kind, EventKind::StashNoticed { refs: known, .. } if known.len() >= refs.len()));
    if refs.is_empty() || (unless_noticed && was_noticed) {
        return Ok(());
    }
    job.remark(EventKind::StashNoticed { branch, refs });
    for stash in &stashes {
        let contents = repo.stash_contents(stash).await.unwrap_or_default();
        job.remark(EventKind::note(format!("{}: {}\n{contents}", stash.name, stash.description)));
    }
    Ok(())
}

/// The test command that was detected first. It is looked for only until there is one.
fn detected_command(job: &Job<'_>) -> Option<String> {
    let detect = || Some(job.config().detects_check().then(|| verify::detect(&job.dir))??.command);
    job.state.detected_command.clone().or_else(detect)
}
