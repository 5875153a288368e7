//! Compares the working tree with its last snapshot, and brings the run's tree up to date.

use super::attribution::{Attribution, Inquiry};
use super::{notice_stashes, require_no_operation};
use crate::config::read_project_file;
use crate::engine::bench::Job;
use crate::engine::opening;
use crate::model::{Actor, Exit, LateChanges, ObjectId, Stop, Work};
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
    let start = repo.commit_named(&job.start_ref())?;
    if actor == Actor::Writer {
        require_reviewable(job, &repo, &now).await?;
        start.iter().try_for_each(|start| warn_of_losses(job, &repo, work, start, &now))?;
    }
    let inquiry = Inquiry { job, repo: &repo, work, now: &now, actor, start: start.as_ref() };
    let Attribution { adopted, rest, strays, outsiders } = inquiry.attribute().await?;
    if actor == Actor::Writer {
        // After an agent's `git add -A`, a resume would take these for files that the user added.
        let is_staged = |entry: &&Entry| entry.is_added() && !now.untracked.contains(&entry.path);
        repo.unstage(rest.iter().filter(is_staged)).await?;
    }
    let tree = match rest.is_empty() {
        true => now.tree.clone(),
        false => repo.amend_tree(&work.tree, &adopted).await?,
    };
    let mut byproducts: Vec<String> = rest.iter().map(Entry::name).collect();
    byproducts.retain(|name| work.byproducts.contains(name));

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
        byproducts,
        strays,
        outsiders,
        head: repo.head_tree()?,
        detected_command: state.detected_command.clone().or_else(detect),
        after_review,
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.bench.workspace.root)
            .then(|| read_project_file(&job.dir).unwrap_or_default()),
    }))
}

async fn reclaim_head(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
    require_no_operation(repo)?;
    let here = repo.head()?;
    if let Some(target) = job.state.target.as_ref().filter(|target| **target != here) {
        repo.return_to(target, job.turn_start()).await.map_err(|error| {
            Exit::Precondition.because(format!(
                "The implementer switched to {here}, and vibe cannot go back without losing a change: \
                 {error}. Bring its work to {target}, then resume."
            ))
        })?;
        job.warn(format!("The implementer switched to {here}. vibe has gone back to {target}; commits made there stay there too."));
    }
    notice_stashes(job, repo, true).await
}

/// No tree can hold what lies inside another repository.
async fn require_reviewable(job: &Job<'_>, repo: &Repo, now: &Snapshot) -> Result<(), Stop> {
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
            "Commit them there",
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

fn warn_of_losses(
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
