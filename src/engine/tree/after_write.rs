//! Deals with what a writer has done to the repository besides editing it.

use super::{notice_stashes, require_no_operation};
use crate::engine::context::Job;
use crate::model::{Exit, ObjectId, Stop, Work};
use crate::repo::{Entry, Repo, Snapshot};
use crate::text;

pub async fn reclaim_head(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    require_no_operation(repo)?;
    let here = repo.head()?;
    if let Some(target) = job.state.target.as_ref().filter(|target| **target != here) {
        repo.return_to(target, job.turn_start()).await.map_err(|error| {
            Exit::Precondition.because(format!(
                "The implementer switched to {here}, and vibe cannot go back with all its work: \
                 {error}. Bring that work to {target}, then resume."
            ))
        })?;
        job.warn(format!("The implementer switched to {here}. vibe has gone back to {target}; commits made there stay there too."));
    }
    notice_stashes(job, repo, true).await
}

/// After an agent's `git add -A`, a resume would take the `rest` for files that the user added.
pub async fn unstage(
    job: &Job<'_>,
    repo: &Repo,
    work: &Work,
    rest: &[Entry],
    now: &Snapshot,
) -> Result<(), Stop> {
    let is_staged = |entry: &&Entry| entry.is_added() && !now.untracked.contains(&entry.path);
    let names: Vec<String> = rest.iter().filter(is_staged).map(Entry::name).collect();
    if work.stopped_at.is_some() && !names.is_empty() {
        job.warn(format!(
            "These untracked files were staged, perhaps by the implementer, and no longer are: {}. \
             To bring one in, commit it while the run is stopped.",
            text::some_of(&names)
        ));
    }
    Ok(repo.unstage(rest.iter().filter(is_staged)).await?)
}

/// No tree can hold what lies inside another repository.
pub async fn require_reviewable(job: &Job<'_>, repo: &Repo, now: &Snapshot) -> Result<(), Stop> {
    let is_new = |dir: &&String| {
        let git_dir = repo.root.join(dir).join(".git").symlink_metadata();
        let made = git_dir.and_then(|git| git.created().or_else(|_| git.modified()));
        made.is_ok_and(|made| made >= job.turn_start().into())
    };
    let nested: Vec<&String> = now.nested_repositories.iter().filter(is_new).collect();
    let mut submodules = repo.written_in_submodules(job.turn_start()).await?;
    if submodules.is_empty() && !job.state.allow_dirty {
        submodules = now.dirty_submodules.clone();
    }
    let (problem, paths, remedy) = match (&submodules[..], &nested[..]) {
        ([], []) => return Ok(()),
        ([], nested) => (
            "The implementer made a repository inside yours",
            text::some_of(nested),
            "Remove its .git or ignore it",
        ),
        (submodules, _) => (
            "There are uncommitted changes inside a submodule",
            text::some_of(submodules),
            "Commit, ignore or remove them there",
        ),
    };
    let problem = format!("{problem}, which vibe can neither commit nor review: {paths}.");
    if job.state.allow_dirty {
        job.warn(problem);
        return Ok(());
    }
    let ways_on = format!("{remedy}, then resume; --allow-dirty goes on without that work.");
    Err(Exit::Precondition.because(format!("{problem} {ways_on}")))
}

pub fn warn_of_losses(
    job: &Job<'_>,
    repo: &Repo,
    work: &Work,
    start: &ObjectId,
    now: &Snapshot,
) -> Result<(), Stop> {
    let was_theirs = |name: &String| {
        !repo.has_path(&work.tree, name)
            && repo.has_path(start, name)
            && !repo.root.join(name).exists()
    };
    let changes = repo.changes(&work.seen, &now.tree)?;
    let deleted = changes.iter().filter(|entry| entry.is_deleted()).map(Entry::name);
    let lost: Vec<String> = deleted.filter(was_theirs).collect();
    if !lost.is_empty() {
        job.warn(format!(
            "The implementer deleted untracked files of yours: {}. To get one back: \
             git restore --source {} -- <path>",
            text::some_of(&lost),
            job.start_ref()
        ));
    }
    Ok(())
}
