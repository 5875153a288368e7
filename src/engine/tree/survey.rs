//! Compares the working tree with its last snapshot, and sorts the changes by whose they are.

use std::collections::HashSet;

use super::{notice_stashes, require_no_operation};
use crate::config::read_project_file;
use crate::engine::bench::Job;
use crate::engine::opening;
use crate::model::{Actor, Change, Exit, LateChanges, ObjectId, Stop, Work};
use crate::repo::{Entry, FileDiff, Repo, Snapshot};
use crate::workflow::{self, StepResult, Survey};
use crate::{text, verify};

pub async fn survey(job: &Job<'_>, actor: Actor) -> Result<StepResult, Stop> {
    let state = &job.state;
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    if job.bench.run.heal()? {
        job.warn(
            "Something removed .vibe/, as `git clean -x` would. The records have been put back."
                .into(),
        );
    }
    let repo = job.repo()?;
    if !repo.has_tree(&work.tree) {
        let problem = "The run's last changes were never committed, and this repository does not have them. \
                       Resume where they were made, or go back to a checkpoint with `vibe fork`.";
        return Err(Exit::Precondition.because(problem));
    }
    // In another clone there is no earlier snapshot to compare with, and the tree is the user's.
    let elsewhere =
        (!repo.has_tree(&work.seen)).then(|| Work { seen: work.tree.clone(), ..work.clone() });
    let (work, actor) = elsewhere.as_ref().map_or((work, actor), |work| (work, Actor::User));
    if actor == Actor::Writer {
        reclaim_head(job, &repo).await?;
    }
    // Looking for untracked files is half the cost of a snapshot, and only a writer needs them known.
    let only_tracked_matter = matches!(actor, Actor::Gates | Actor::Judges)
        && state.goal.has_plan()
        && !workflow::is_fix_coming(state, job.config())
        && work.byproducts.is_empty()
        && repo.head_tree()? == work.tree;
    let now = match only_tracked_matter && repo.dirty_paths().await?.is_empty() {
        true => Snapshot::unchanged(work.seen.clone()),
        false => repo.snapshot().await?,
    };
    let (adopted, strays) = match actor {
        Actor::Writer => (written(job, &repo, work, &now).await?, Vec::new()),
        _ => by_others(job, &repo, work, &now, actor).await?,
    };
    let takes_all = actor == Actor::Writer && work.seen == work.tree && adopted.is_complete;
    let tree = if takes_all {
        now.tree.clone()
    } else {
        repo.amend_tree(&work.tree, &adopted.entries).await?
    };

    let mut after_review = LateChanges::default();
    let reviewed = state
        .rounds
        .last()
        .filter(|_| state.final_fix_done)
        .and_then(|round| round.subject.clone().try_into().ok());
    if let Some(reviewed) = reviewed {
        let paths = |diff: &[FileDiff]| diff.iter().map(|file| file.path.clone()).collect();
        after_review.files = paths(&job.diff(&reviewed, &tree).await?);
        after_review.tests = paths(&opening::changed_tests(job, &reviewed, &tree).await?);
    }
    let detect = || {
        job.config()
            .detects_gate()
            .then(|| verify::detect(&job.dir))?
            .map(|project| project.command)
    };
    Ok(StepResult::Surveyed(Survey {
        seen: now.tree,
        tree,
        strays,
        detected_command: state.detected_command.clone().or_else(detect),
        after_review,
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.bench.workspace.root)
            .then(|| read_project_file(&job.dir).unwrap_or_default()),
    }))
}

struct Adopted {
    entries: Vec<Entry>,
    /// Nothing that changed was left out.
    is_complete: bool,
}

async fn reclaim_head(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    require_no_operation(repo)?;
    let here = repo.head()?;
    if let Some(target) = job.state.target.as_ref().filter(|target| **target != here) {
        repo.return_to(target).await.map_err(|error| {
            Exit::Precondition.because(format!(
                "The implementer switched to {here}, and vibe cannot go back without losing a change: \
                 {error}. Bring its work to {target}, then resume."
            ))
        })?;
        job.warn(format!("The implementer switched to {here}. vibe has gone back to {target}; commits made there stay there too."));
    }
    notice_stashes(job, repo, true).await
}

/// All that changed during a writing turn is the run's.
async fn written(job: &Job<'_>, repo: &Repo, work: &Work, now: &Snapshot) -> Result<Adopted, Stop> {
    let state = &job.state;
    if !now.dirty_submodules.is_empty() && !state.allow_dirty {
        let message = format!(
            "There are uncommitted changes inside a submodule, which vibe can neither commit nor \
             review: {}. Commit them there, then resume; --allow-dirty goes on without them.",
            text::some_of(&now.dirty_submodules)
        );
        return Err(Exit::Precondition.because(message));
    }
    let mut entries = repo.changes(&work.seen, &now.tree).await?;
    // A loosened .gitignore brings the user's files to light. The agent did not write them.
    let since = state.turn_started_at.unwrap_or(state.created_at);
    let mut not_written = repo.unveiled(&work.seen, &entries, since.into()).await?;
    let start = format!("refs/vibe/{}/start", state.id);
    let start_tree = repo.tree_of(repo.commit_named(&start)?.as_ref())?;
    not_written.extend(returned(repo, work, &start_tree, now, &entries).await?);
    entries.retain(|entry| !not_written.contains(&entry.path));

    let is_new = |dir: &&String| {
        let made =
            repo.root.join(dir).join(".git").symlink_metadata().and_then(|git| git.created());
        made.is_ok_and(|made| made >= since.into())
    };
    let nested: Vec<String> = now.nested_repositories.iter().filter(is_new).cloned().collect();
    if !nested.is_empty() && !state.allow_dirty {
        return Err(Exit::Precondition.because(format!(
            "The implementer made a repository inside yours, which vibe can neither commit nor \
             review: {}. Remove its .git or ignore it, then resume; --allow-dirty goes on without it.",
            text::some_of(&nested)
        )));
    }

    if work.seen != work.tree && entries.iter().any(Entry::is_deleted) {
        let theirs: HashSet<_> = repo
            .changes(&work.tree, &work.seen)
            .await?
            .into_iter()
            .filter(Entry::is_added)
            .map(|e| e.path)
            .collect();
        let is_lost = |entry: &&Entry| {
            entry.is_deleted()
                && theirs.contains(&entry.path)
                && !repo.root.join(entry.name()).exists()
        };
        let lost: Vec<_> = entries
            .iter()
            .filter(is_lost)
            .map(Entry::name)
            .filter(|name| repo.has_path(&start_tree, name))
            .collect();
        if !lost.is_empty() {
            let lost = text::some_of(&lost);
            job.warn(format!("The implementer deleted untracked files of yours: {lost}. To get one back: git restore --source {start} -- <path>"));
        }
    }
    Ok(Adopted { entries, is_complete: not_written.is_empty() })
}

/// The user's untracked files that have come back as they were, as after `git stash pop`.
async fn returned(
    repo: &Repo,
    work: &Work,
    start: &ObjectId,
    now: &Snapshot,
    entries: &[Entry],
) -> Result<HashSet<Vec<u8>>, Stop> {
    let was_theirs = |entry: &&Entry| {
        let name = entry.name();
        entry.is_added() && repo.has_path(start, &name) && !repo.has_path(&work.base, &name)
    };
    let mut paths: HashSet<_> = entries.iter().filter(was_theirs).map(|e| e.path.clone()).collect();
    paths.retain(|path| now.untracked.contains(path));
    if !paths.is_empty() {
        for changed in repo.changes(start, &now.tree).await? {
            paths.remove(&changed.path);
        }
    }
    Ok(paths)
}

/// The user's edits to tracked files count. What gates and judges do to them does not, unless a gate
/// has rewritten the run's own change: then it has tested something other than the commit.
async fn by_others(
    job: &Job<'_>,
    repo: &Repo,
    work: &Work,
    now: &Snapshot,
    actor: Actor,
) -> Result<(Adopted, Vec<String>), Stop> {
    let is_user = matches!(actor, Actor::User | Actor::GatesOrUser);
    let mut entries = Vec::new();
    let (mut strays, mut left_out) = (Vec::new(), Vec::new());
    if is_user || now.tree != work.seen {
        let touched: HashSet<_> = repo
            .changes(&work.seen, &now.tree)
            .await?
            .into_iter()
            .map(|entry| entry.path)
            .collect();
        // Once only, or a gate that never settles would never let the run end.
        let was_tidied =
            work.history.last().is_some_and(|last| last.label == Change::Tidied.label());
        let mut own = HashSet::new();
        if actor == Actor::Gates && job.state.start_kept && !was_tidied {
            own.extend(repo.changes(&work.base, &work.tree).await?.into_iter().map(|e| e.path));
        }
        // A stand-alone review is of all that the user has, new files included.
        let takes_new_files =
            actor == Actor::User && !job.state.goal.has_plan() && !job.state.start_kept;
        for entry in repo.changes(&work.tree, &now.tree).await? {
            let is_touched = touched.contains(&entry.path);
            let is_untracked = entry.is_added()
                && now.untracked.contains(&entry.path)
                && !(takes_new_files && is_touched);
            let is_byproduct =
                work.byproducts.contains(&entry.name()) && !(actor == Actor::User && is_touched);
            match () {
                _ if is_untracked && is_touched && actor == Actor::User => {
                    left_out.push(entry.name())
                }
                _ if !is_untracked && own.contains(&entry.path) => entries.push(entry),
                _ if is_untracked || is_byproduct => {}
                _ if is_user => entries.push(entry),
                _ if is_touched => strays.push(entry.name()),
                _ => {}
            }
        }
    }
    if !left_out.is_empty() {
        job.warn(format!("New untracked files stay out of the commits and the review until you `git add` them: {}.", text::some_of(&left_out)));
    }
    Ok((Adopted { entries, is_complete: false }, strays))
}
