//! Deals with what a writer has done to the repository besides editing it.

use crate::engine::guards::require_no_operation;
use crate::engine::job::{Job, Message};
use crate::model::{EventKind, Exit, PathSet, Stop, Timestamp, Work};
use crate::repo::{Entry, Repo, Snapshot};
use crate::text;

/// Goes back to the run's branch if the writer, which began at `since`, has left it.
pub async fn reclaim_head(job: &Job<'_>, repo: &Repo, since: Timestamp) -> Result<(), Stop> {
    require_no_operation(repo)?;
    let here = repo.head()?;
    if let Some(target) = job.state.checkout.target.as_ref().filter(|target| **target != here) {
        repo.return_to(target, since).await.map_err(|error| {
            Exit::Precondition.because(format!(
                "The implementer switched to {here}, and vibe cannot go back with all its work: \
                 {error}. Bring that work to {target}, then resume."
            ))
        })?;
        job.warn(format!("The implementer switched to {here}. vibe has gone back to {target}; commits made there stay there too."));
    }
    let noticed = job.state.events.iter().filter_map(|event| match &event.kind {
        EventKind::StashNoticed { refs, .. } => Some(refs.len()),
        _ => None,
    });
    notice_stashes(job, repo, noticed.max().unwrap_or(0)).await
}

/// An agent that stashes its work and never takes it back leaves a tree that looks untouched, so
/// the user is told if the run's branch has more than the `known` number of stashes.
pub async fn notice_stashes(job: &Job<'_>, repo: &Repo, known: usize) -> Result<(), Stop> {
    let Some(branch) = job.state.checkout.branch.clone() else { return Ok(()) };
    let stashes = repo.stashes_on(&branch)?;
    if stashes.len() > known {
        let refs = stashes.iter().map(|stash| stash.name.clone()).collect();
        job.send(Message::Remark(EventKind::StashNoticed { branch, refs }));
        for stash in &stashes {
            let contents = repo.stash_contents(stash).await.unwrap_or_default();
            job.note(format!("{}: {}\n{contents}", stash.name, stash.description));
        }
    }
    Ok(())
}

/// What lies inside another repository, where no commit of this one can hold it.
pub async fn nested_work(repo: &Repo, now: &Snapshot) -> Result<PathSet, Stop> {
    let in_submodules = repo.uncommitted_in_submodules().await?;
    Ok(in_submodules.into_iter().chain(now.nested_repositories.clone()).collect())
}

pub fn require_reviewable(job: &Job<'_>, before: &PathSet, after: &PathSet) -> Result<(), Stop> {
    let new: Vec<&String> = after.0.difference(&before.0).collect();
    let (problem, remedy) = match new.first() {
        None => return Ok(()),
        Some(path) if path.ends_with('/') => {
            ("The implementer made a repository inside yours", "Remove its .git or ignore it")
        }
        Some(_) => (
            "There are uncommitted changes inside a submodule",
            "Commit, ignore or remove them there",
        ),
    };
    let paths = text::some_of(&new);
    let problem = format!("{problem}, which vibe can neither commit nor review: {paths}.");
    if job.state.checkout.allow_dirty {
        job.warn(problem);
        return Ok(());
    }
    let ways_on = format!("{remedy}, then resume; --allow-dirty goes on without that work.");
    Err(Exit::Precondition.because(format!("{problem} {ways_on}")))
}

pub fn warn_of_losses(job: &Job<'_>, repo: &Repo, work: &Work, now: &Snapshot) -> Result<(), Stop> {
    let start_ref = job.own_ref("start");
    let start = repo.commit_named(&start_ref)?.filter(|_| repo.has_tree(&work.seen));
    let Some(start) = start else { return Ok(()) };
    let was_theirs = |name: &String| {
        !repo.has_path(&work.tree, name)
            && repo.has_path(&start, name)
            && !repo.root.join(name).exists()
    };
    let changes = repo.changes(&work.seen, &now.tree)?;
    let deleted = changes.iter().filter(|entry| entry.is_deleted()).map(Entry::name);
    let lost: Vec<String> = deleted.filter(was_theirs).collect();
    if !lost.is_empty() {
        job.warn(format!(
            "The implementer deleted untracked files of yours: {}. To get one back: \
             git restore --source {start_ref} -- <path>",
            text::some_of(&lost),
        ));
    }
    Ok(())
}
