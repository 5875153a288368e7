//! Compares the working tree with its last snapshot, and brings the run's tree up to date.

use super::attribution::{Attribution, Inquiry};
use super::{detect_gate, notice_stashes, require_no_operation};
use crate::config::read_project_file;
use crate::engine::bench::Job;
use crate::engine::opening;
use crate::model::{Actor, Exit, LateChanges, ObjectId, Stop, Work};
use crate::repo::{Entry, FileDiff, Repo, Snapshot};
use crate::text;
use crate::workflow::{self, StepResult, Survey};

pub async fn survey(job: &Job<'_>, actor: Actor) -> Result<StepResult, Stop> {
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
    if job.bench.run.heal()? {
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
    Ok(StepResult::Surveyed(Survey {
        seen: now.tree,
        tree,
        byproducts,
        strays,
        doubtful,
        outsiders,
        head: repo.head_tree()?,
        detected_command: state.detected_command.clone().or_else(|| detect_gate(job)),
        after_review,
        // A worktree's copy is never read. A file that no longer parses is recorded as null.
        project_config: (job.dir == job.bench.workspace.root)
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

async fn reclaim_head(job: &Job<'_>, repo: &Repo) -> Result<(), Stop> {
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
async fn unstage(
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
