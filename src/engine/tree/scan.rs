//! Compares the working tree with its last snapshot, and brings the run's tree up to date.

use super::after_write::{nested_work, reclaim_head, require_reviewable, warn_of_losses};
use super::differences::{Comparison, Rulings, hazard, ignored_at_start, shorten};
use crate::config::read_project_file;
use crate::engine::job::Job;
use crate::engine::{guards, opening};
use crate::model::{Actor, Checkout, Exit, Head, LateChanges, ObjectId, Stop, Work};
use crate::repo::{Entry, FileDiff, Repo};
use crate::text;
use crate::workflow::{Scan, StepResult};

pub async fn scan(job: &Job<'_>, actor: Actor) -> Result<StepResult, Stop> {
    let (state, checkout) = (&job.state, &job.state.checkout);
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    if job.context.run.heal()? {
        let cause = "Something removed .vibe/, as `git clean -x` would.";
        job.warn(format!("{cause} The records have been put back."));
    }
    let repo = job.repo()?;
    require_history(&repo, work).await?;
    match work.writing().filter(|_| actor.may_be_writer()) {
        Some(writing) => reclaim_head(job, &repo, writing.started_at).await?,
        None => guards::require_target(checkout, &repo)?,
    }
    let (commit, head, now) = (repo.head_commit()?, repo.head_tree()?, repo.snapshot().await?);
    let nested = nested_work(&repo, &now).await?;
    if actor.may_be_writer() {
        require_reviewable(job, &work.others.nested, &nested)?;
        warn_of_losses(job, &repo, work, &now)?;
    }
    let moved_base = moved_base(checkout, &repo).await?;

    // The run's next commit must not undo someone else's. A writer's own commits are ruled on like
    // the rest of its work, and commits that have only been taken off the branch are made again.
    let moved_back = (checkout.head_sha.as_ref().zip(commit.as_ref()))
        .is_some_and(|(before, after)| repo.contains(before, after));
    let may_be_another_s = (actor != Actor::Writer || moved_base.is_some()) && !moved_back;
    let mut committed =
        match work.head.as_ref().filter(|old| may_be_another_s && repo.has_tree(old)) {
            Some(old) => repo.changes(old, &head)?,
            None => Vec::new(),
        };
    if actor == Actor::WriterOrUser && moved_base.is_none() {
        let ignored = ignored_at_start(job);
        committed.retain(|entry| hazard(&repo, &work.tree, entry, &ignored).is_none());
        let names = text::some_of(&Vec::from_iter(committed.iter().map(Entry::name)));
        if !names.is_empty() {
            job.warn(format!("Committed during the interrupted turn or since, and kept: {names}."));
        }
    }
    let tree = repo.amend_tree(&work.tree, &committed).await?;
    let comparison =
        Comparison { repo: &repo, work, tree: &tree, committed: &committed, now: &now };
    let Rulings { adopted, rest, named } = comparison.rule(job, actor)?;
    let tree =
        if rest.is_empty() { now.tree.clone() } else { repo.amend_tree(&tree, &adopted).await? };

    let new_files = rest.iter().filter(|entry| entry.is_added());
    if actor.may_be_writer() || actor == Actor::Hooks {
        // After their `git add -A`, a resume would take these for files that the user has added.
        repo.unstage(new_files.clone().filter(|file| !now.untracked.contains(&file.path))).await?;
    }
    Ok(StepResult::Scanned(Box::new(Scan {
        rulings: shorten(&repo, &tree, named),
        exposed: new_files.filter(|file| repo.holds(&head, file)).map(Entry::name).collect(),
        late_changes: late_changes(job, &tree).await?,
        detected_command: job.detected_command(),
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.context.workspace.root)
            .then(|| read_project_file(&job.dir).unwrap_or_default()),
        seen: now.tree,
        tree,
        commit,
        head,
        moved_base,
        nested,
    })))
}

/// The commit and tree that the change rests on, if a rebase or a merge has made that another.
async fn moved_base(at: &Checkout, repo: &Repo) -> Result<Option<(ObjectId, ObjectId)>, Stop> {
    let (Some(base), Some(before), Some(head)) = (&at.base_sha, &at.head_sha, repo.head_commit()?)
    else {
        return Ok(None);
    };
    let mut upstreams = repo.default_branches()?;
    upstreams.extend(at.origin.iter().flat_map(|branch| repo.with_upstream(branch)));
    let here = repo.head()?;
    upstreams.retain(|name| head != *before && here != Head::Branch(name.clone()));
    let Some((_, fork)) = repo.fork_point(&head, upstreams)? else { return Ok(None) };
    let is_news = !repo.contains(before, &fork) || !repo.contains(&head, base);
    // If upstream has taken the run's own commits, following it would leave them unreviewed.
    let holds_the_work = before != base && (fork == head || repo.contains(&fork, before));
    if !is_news || holds_the_work {
        return Ok(None);
    }
    // The base may be a commit of the user's that has been rebased along with the run's.
    let base = repo.rebased(base, &fork)?.unwrap_or(fork);
    Ok(Some((base.clone(), repo.fetched_tree(&base).await?)))
}

async fn late_changes(job: &Job<'_>, tree: &ObjectId) -> Result<Option<LateChanges>, Stop> {
    let last = job.state.rounds.last().filter(|_| job.state.final_fix.is_some());
    let Some(Ok(reviewed)) = last.map(|round| round.subject.clone().try_into()) else {
        return Ok(None);
    };
    let paths = |diff: Vec<FileDiff>| diff.into_iter().map(|file| file.path).collect();
    let files = paths(job.diff(&reviewed, tree).await?);
    let tests = paths(opening::changed_tests(job, &reviewed, tree).await?);
    Ok(Some(LateChanges { files, tests }))
}

/// A run may have been copied to another clone.
async fn require_history(repo: &Repo, work: &Work) -> Result<(), Stop> {
    let problem = if repo.fetched_tree(&work.tree).await.is_err() {
        "This repository does not have the run's last changes. Fetch its branch; if they were never \
         committed, resume where they were made, or go back to a checkpoint with `vibe fork`."
    } else if repo.fetched_tree(&work.base).await.is_err() {
        "This repository does not have the commit that the run began from. If it is a shallow \
         clone, run `git fetch --unshallow`, then resume."
    } else {
        return Ok(());
    };
    Err(Exit::Precondition.because(problem))
}
