//! Compares the working tree with its last snapshot, and brings the run's tree up to date.

use super::after_write::{reclaim_head, require_reviewable, unstage, warn_of_losses};
use super::attribution::{Attribution, Inquiry};
use super::detected_command;
use crate::config::read_project_file;
use crate::engine::context::Job;
use crate::engine::opening;
use crate::model::{Actor, Exit, LateChanges, Stop, Work};
use crate::repo::{Entry, FileDiff, Repo, Snapshot};
use crate::workflow::{self, Scan, StepResult};

pub async fn scan(job: &Job<'_>, actor: Actor) -> Result<StepResult, Stop> {
    let has_just_written =
        actor == Actor::Writer && job.state.work.as_ref().is_some_and(|w| w.stopped_at.is_none());
    match take_stock(job, actor).await {
        // Putting it right may change the times of the writer's files, as a stash does.
        Err(stop) if has_just_written => match job.repo()?.snapshot().await {
            Ok(now) => Ok(StepResult::Unsurveyable { seen: now.tree, stop }),
            Err(_) => Err(stop),
        },
        result => result,
    }
}

async fn take_stock(job: &Job<'_>, actor: Actor) -> Result<StepResult, Stop> {
    let state = &job.state;
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    if job.context.run.heal()? {
        job.warn(
            "Something removed .vibe/, as `git clean -x` would. The records have been put back."
                .into(),
        );
    }
    let repo = job.repo()?;
    require_history(&repo, work)?;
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
        true => Snapshot::unchanged(work.seen.clone(), repo.changes(&work.tree, &work.seen)?),
        false => repo.snapshot().await?,
    };
    let start = repo.commit_named(&job.start_ref())?;
    if actor == Actor::Writer {
        require_reviewable(job, &repo, &now).await?;
        start.iter().try_for_each(|start| warn_of_losses(job, &repo, work, start, &now))?;
    }
    let inquiry = Inquiry { job, repo: &repo, work, now: &now, actor, start: start.as_ref() };
    let Attribution { adopted, rest, strays, doubtful, outsiders } = inquiry.attribute().await?;
    if actor == Actor::Writer {
        unstage(job, &repo, work, &rest, &now).await?;
    }
    let head = repo.head_tree()?;
    let is_exposed =
        |entry: &&Entry| actor == Actor::Writer && entry.is_added() && repo.holds(&head, entry);
    let exposed = rest.iter().filter(is_exposed).map(Entry::name).collect();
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
    Ok(StepResult::Scanned(Scan {
        seen: now.tree,
        tree,
        byproducts,
        strays,
        doubtful,
        outsiders,
        exposed,
        head,
        detected_command: detected_command(job),
        after_review,
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.context.workspace.root)
            .then(|| read_project_file(&job.dir).unwrap_or_default()),
    }))
}

/// A run may have been copied to another clone.
fn require_history(repo: &Repo, work: &Work) -> Result<(), Stop> {
    let problem = match () {
        _ if !repo.has_tree(&work.tree) => {
            "This repository does not have the run's last changes. Fetch its branch; if they were \
             never committed, resume where they were made, or go back to a checkpoint with `vibe fork`."
        }
        _ if !repo.has_tree(&work.base) => {
            "This repository does not have the commit that the run began from. If it is a shallow \
             clone, run `git fetch --unshallow`, then resume."
        }
        _ => return Ok(()),
    };
    Err(Exit::Precondition.because(problem))
}
