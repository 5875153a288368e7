//! Compares the working tree with its last snapshot, and brings the run's tree up to date.

use std::cell::LazyCell;

use super::after_write::{nested_work, reclaim_head, require_reviewable, warn_of_losses};
use super::differences::{Comparison, Rulings, ignored_at_start, record_ignored, shorten};
use super::merge::new_base;
use crate::config::read_project_files;
use crate::engine::guards;
use crate::engine::job::Job;
use crate::model::{Actor, Checkout, Exit, Head, ObjectId, Stop, Work};
use crate::repo::{Entry, Repo, Snapshot};
use crate::verify::{FileKind, FileKinds};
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
    match work.writing().filter(|_| actor == Actor::Writer) {
        Some(writing) => reclaim_head(job, &repo, writing.started_at).await?,
        None => guards::require_target(checkout, &repo)?,
    }
    let (commit, head) = (repo.head_commit()?, repo.head_tree()?);
    let moved_base = moved_base(job, &repo).await?;
    let committed =
        committed_by_others(checkout, &repo, work, actor == Actor::Writer && moved_base.is_none())?;
    let tree = repo.amend_tree(&work.tree, &committed).await?;

    let mut now = repo.snapshot().await?;
    if actor == Actor::Writer && unstage_new_files(&repo, &tree, &now).await? {
        // A file that the writer forced in is ignored again.
        now = repo.snapshot().await?;
    }
    let nested = nested_work(&repo, &now).await?;
    if actor == Actor::Writer {
        require_reviewable(job, &work.others.nested, &nested)?;
        warn_of_losses(job, &repo, work, &now)?;
    }
    // A run that began in format version 1 has no such record, and now is the next best time.
    if ignored_at_start(job).is_none() {
        record_ignored(job, &now)?;
    }
    let comparison =
        Comparison { repo: &repo, work, tree: &tree, committed: &committed, now: &now };
    let Rulings { adopted, has_rest, named } = comparison.rule(job, actor)?;
    let tree = if has_rest { repo.amend_tree(&tree, &adopted).await? } else { now.tree.clone() };
    if actor == Actor::Hooks {
        unstage_new_files(&repo, &tree, &now).await?;
    }
    let mut exposed = repo.changes(&tree, &head)?;
    let known = || [&work.tree].into_iter().chain(&work.head);
    exposed.retain(|file| file.is_added() && !known().any(|it| repo.has_path(it, &file.name())));
    let edited = repo.changes(&tree, &now.tree)?.into_iter().filter(|file| !file.is_added());
    let kinds = LazyCell::new(|| FileKinds::of_run(job.config(), state));
    let is_code = |path: &String| matches!(kinds.of(path), FileKind::Source(_) | FileKind::Test);
    Ok(StepResult::Scanned(Box::new(Scan {
        uncommitted_code: edited.map(|file| file.name()).filter(is_code).collect(),
        rulings: shorten(&repo, &tree, named),
        exposed: exposed.iter().map(Entry::name).collect(),
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.context.workspace.root)
            .then(|| read_project_files(&job.dir, &checkout.folder).unwrap_or_default()),
        seen: now.tree,
        tree,
        commit,
        head,
        moved_base,
        nested,
    })))
}

/// What the run's next commit must not undo. A writer's own commits are not among it: they are
/// ruled on like the rest of its work.
fn committed_by_others(
    at: &Checkout,
    repo: &Repo,
    work: &Work,
    beside_writer: bool,
) -> Result<Vec<Entry>, Stop> {
    // Commits that have only been taken off the branch, with their files left, are made again.
    let tips = at.head_sha.clone().zip(repo.head_commit()?);
    let moved_back = tips.is_some_and(|(before, after)| repo.contains(&before, &after));
    let Some(old) = work.head.as_ref().filter(|old| !moved_back && repo.has_tree(old)) else {
        return Ok(Vec::new());
    };
    let mut changes = repo.changes(old, &repo.head_tree()?)?;
    if beside_writer && !changes.is_empty() {
        let paths = repo.paths_committed_by_people(at.head_sha.as_ref())?;
        changes.retain(|entry| paths.contains(&entry.path));
    }
    Ok(changes)
}

/// After an agent's or a hook's `git add -A`, a resume would take the files that are not in `tree`
/// for ones that the user has added. Returns whether there were any.
async fn unstage_new_files(repo: &Repo, tree: &ObjectId, now: &Snapshot) -> Result<bool, Stop> {
    let mut staged = repo.changes(tree, &now.tree)?;
    // A submodule cannot be told from a stray repository once it has left the index.
    staged.retain(|entry| entry.is_added() && !now.is_untracked(entry) && !entry.is_submodule());
    repo.unstage(staged.iter()).await?;
    Ok(!staged.is_empty())
}

/// The commit and tree that the change rests on, if a rebase or a merge has brought in upstream work.
async fn moved_base(job: &Job<'_>, repo: &Repo) -> Result<Option<(ObjectId, ObjectId)>, Stop> {
    let (at, here) = (&job.state.checkout, repo.head()?);
    let (Some(base), Some(before), Some(head)) = (&at.base_sha, &at.head_sha, repo.head_commit()?)
    else {
        return Ok(None);
    };
    let has_brought_news = |name: &String| {
        let Ok(Some((_, fork))) = repo.fork_point(&head, vec![name.clone()]) else { return false };
        // If upstream has taken the run's own commits, following it would leave them unreviewed.
        let holds_the_work = before != base && (fork == head || repo.contains(&fork, before));
        !repo.contains(before, &fork) && !holds_the_work
    };
    let mut upstreams = repo.default_branches()?;
    upstreams.extend(at.origin.iter().flat_map(|branch| repo.with_upstream(branch)));
    upstreams.retain(|name| head != *before && here != Head::Branch(name.clone()));
    upstreams.retain(has_brought_news);
    let Some((_, fork)) = repo.fork_point(&head, upstreams)? else { return Ok(None) };
    Ok(Some(new_base(job, repo, &fork).await?))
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
