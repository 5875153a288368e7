//! Lands a finished run on the branch that it started from.
//!
//! The commit to land is made first, on no branch, and the destination is then only moved forward to
//! it. So there is never a half-made merge to abort, and no tree but the verified one can land.

use super::route::{self, Distance, LANDED, Obstacle, Source};
use super::{Outcome, Result, StoppedRun, message, refuse, require_at_rest};
use crate::model::{Exit, Head, ObjectId};
use crate::repo::{Replacement, Repo};
use crate::text::{self, shell_word, units};

pub struct Options {
    pub squash: bool,
    pub message: Option<String>,
    pub into: Option<String>,
    pub takes_unverified: bool,
}

/// The branch to land on.
struct Destination {
    branch: String,
    /// There is none before the repository's first commit.
    tip: Option<ObjectId>,
}

pub async fn merge(stopped: &mut StoppedRun, options: &Options) -> Result<Outcome> {
    let repo = stopped.repo()?;
    let source = route::source(&repo, &stopped.state)?;
    let (state, commands) = (&stopped.state, &stopped.commands);
    match &source {
        Err(obstacle @ (Obstacle::OnlyPlanned | Obstacle::OnlyReviewed)) => {
            return refuse(obstacle.explain(state, commands));
        }
        _ if !state.is_finished() => {
            return refuse(format!(
                "The run has not finished. To go on: {}",
                commands.go_on(state)
            ));
        }
        Err(obstacle @ (Obstacle::NoCommits | Obstacle::Detached)) => {
            return refuse(obstacle.explain(state, commands));
        }
        _ => {}
    }
    let onto = choose_destination(stopped, &repo, options)?;
    let (state, commands, name) = (&stopped.state, &stopped.commands, &onto.branch);
    let mut news = format!("The run's work is already on {name}.");
    match source {
        Ok(source) => {
            if needs_landing(stopped, &repo, &source, &onto, options).await? {
                news = land(stopped, &repo, &source, &onto, options).await?;
            }
            conclude(stopped, &repo, &source, &onto, news).await
        }
        Err(obstacle) => {
            let has_work = |tip: &ObjectId| route::has_work(&repo, state, tip);
            let has_all = |tip: &ObjectId| match &obstacle {
                Obstacle::Amended(branch) => {
                    repo.branch_tip(branch).ok().flatten().is_some_and(|it| repo.contains(tip, &it))
                }
                _ => true,
            };
            match onto.tip.as_ref().is_some_and(|tip| has_work(tip) && has_all(tip)) {
                true => Ok(Outcome { news: vec![news], ..stopped.outcome() }),
                false => refuse(obstacle.explain(state, commands)),
            }
        }
    }
}

/// A new destination is saved as the run's origin, so that `resume --update` merges the same branch.
fn choose_destination(
    stopped: &mut StoppedRun,
    repo: &Repo,
    options: &Options,
) -> Result<Destination> {
    let StoppedRun { run, state, commands, .. } = stopped;
    let advice = || format!("Name one: {}", commands.with("merge", "--into <branch>"));
    let usual = || route::destination(repo, &run.archive, state);
    let Some(branch) = options.into.clone().or_else(usual) else {
        return refuse(format!("The run did not start from a branch to land on. {}", advice()));
    };
    let tip = repo.branch_tip(&branch)?;
    let is_unborn = route::began_unborn(repo, state) && options.into.is_none();
    if tip.is_none() && !is_unborn {
        return refuse(format!("There is no branch {branch} to land on. {}", advice()));
    } else if state.checkout.branch.as_ref() == Some(&branch) {
        return refuse(format!(
            "{branch} is the run's own branch, not one to land on. {}",
            advice()
        ));
    }
    if state.goal.implements() && state.checkout.origin.as_ref() != Some(&branch) {
        state.checkout.origin = Some(branch.clone());
        run.save(state)?;
    }
    Ok(Destination { branch, tip })
}

/// Returns false if the work is there already, and refuses if it may not land.
async fn needs_landing(
    StoppedRun { state, commands, .. }: &StoppedRun,
    repo: &Repo,
    source: &Source,
    Destination { branch: onto, tip }: &Destination,
    options: &Options,
) -> Result<bool> {
    let (own_word, onto_word) = (shell_word(&source.branch), shell_word(onto));
    match (route::distance(repo, state, source, tip.as_ref())?, tip) {
        (Distance::Landed, _) => return Ok(false),
        (Distance::Diverged, Some(tip)) => {
            let merged = repo.merge_without_conflict(tip, &source.tip).await?;
            if merged == Some(repo.tree_of(Some(tip))?) {
                return Ok(false);
            } else if merged != Some(repo.tree_of(Some(&source.tip))?) {
                let way = match state.checkout.origin.as_ref() == Some(onto) {
                    true => commands.resume("--update"),
                    false => format!(
                        "on {own_word}, run `git merge {onto_word}` and then {}",
                        commands.resume("")
                    ),
                };
                return refuse(format!(
                    "{onto} has moved, so a merge would not give the tree that was verified. To \
                     take in its commits and verify the result: {way}"
                ));
            }
        }
        _ => {}
    }
    let start = route::starting_commit(repo, state, &source.branch);
    if let (Some(tip), Some(base), None) = (tip, &start, &options.into)
        && !repo.contains(tip, base)
        && repo.contains(base, tip)
        && repo.contains(&source.tip, base)
        && !repo.has_yet_to_reach(onto, base)?
    {
        return refuse(format!(
            "The run builds on commit {0}, which has been taken off {onto}. To leave it out, run \
             `git rebase --onto {onto_word} {0} {own_word}` and then {1}. To bring it back: {2}",
            base.short(),
            commands.resume(""),
            commands.with("merge", &format!("--into {onto_word}"))
        ));
    }
    match &state.stop {
        Some(stop) if stop.exit == Exit::Unverified && !options.takes_unverified => {
            let flags = if options.squash { "--squash --unverified" } else { "--unverified" };
            refuse(format!(
                "The run ended unverified. {}\nTo verify it: {}\nTo land it as it is: {}",
                stop.message,
                commands.go_on(state),
                commands.with("merge", flags)
            ))
        }
        _ => Ok(true),
    }
}

/// Moves the destination, and returns a sentence that says how.
async fn land(
    stopped: &mut StoppedRun,
    repo: &Repo,
    source: &Source,
    onto: &Destination,
    options: &Options,
) -> Result<String> {
    let checkout = repo.checkout_of(&onto.branch)?;
    if let Some(checkout) = &checkout {
        stopped.lock_checkout(checkout).await?;
        require_at_rest(checkout)?;
    }
    let mut commits = repo.log(&source.tip, &onto.tip)?;
    // The destination may have the first of them already, as a squash.
    let present = repo.tree_of(onto.tip.as_ref())?;
    let last_present = commits.iter().rposition(|commit| commit.tree == present);
    commits.drain(..last_present.map_or(0, |last| last + 1));
    let is_ahead = onto.tip.as_ref().is_none_or(|tip| repo.contains(&source.tip, tip));
    let commit = if is_ahead && !options.squash && options.message.is_none() {
        source.tip.clone()
    } else {
        let words = options.message.clone().unwrap_or_else(|| match options.squash {
            true => message::squashed(&stopped.state, &commits),
            false => format!("Merge branch '{}'", source.branch),
        });
        let hooks = checkout.as_ref().unwrap_or(repo);
        let words = match hooks.vet_message(&words).await? {
            Ok(words) => words,
            Err(said) => {
                let flags = if options.squash { "--squash -m '<text>'" } else { "-m '<text>'" };
                return refuse(format!(
                    "A hook refused the commit's message, so nothing was merged: {said}\nTo word \
                     it yourself: {}",
                    stopped.commands.with("merge", flags)
                ));
            }
        };
        let parents = onto.tip.iter().chain((!options.squash).then_some(&source.tip));
        let tree = repo.tree_of(Some(&source.tip))?;
        repo.signed_commit(&tree, &Vec::from_iter(parents), &words).await?
    };
    // The ref only counts once the destination has its commit, so it is safe to set first.
    repo.set_ref(&stopped.run.id.git_ref(LANDED), &commit)?;
    match &checkout {
        Some(checkout) => fast_forward(checkout, &commit).await?,
        None => repo.move_branch(&onto.branch, onto.tip.as_ref(), &commit).await?,
    }
    let (count, name, short) =
        (units::count(commits.len(), "commit"), &onto.branch, commit.short());
    let verb = if options.squash { "Squashed" } else { "Merged" };
    let subject = message::title(&stopped.state, &commits);
    Ok(format!("{verb} {count} into {name}, for \"{subject}\". {name} is now at {short}."))
}

/// git refuses to write over a changed file even if it is already as it should be, as it is after a
/// merge that was killed. Such files are staged, which git takes for done.
async fn fast_forward(checkout: &Repo, commit: &ObjectId) -> Result<()> {
    let Err(failure) = checkout.fast_forward(commit).await else { return Ok(()) };
    let (head, mut changes) = (checkout.head_tree()?, Vec::new());
    for entry in checkout.changes(&head, &checkout.tree_of(Some(commit))?)? {
        let wanted = checkout.version_in(commit, &entry.path)?;
        let expendable = vec![checkout.version_in(&head, &entry.path)?];
        let (path, on_disk) = (entry.path, Some(wanted));
        changes.push(Replacement { path, on_disk, in_index: wanted, expendable });
    }
    let blocked = Vec::from_iter(checkout.blocked(&changes).await?.iter().map(|it| it.name()));
    if !blocked.is_empty() {
        return refuse(format!(
            "Nothing was merged, because uncommitted work in {} is in the way: {}. Stash it or \
             move it away, then merge again.",
            checkout.root.display(),
            text::some_of(&blocked)
        ));
    }
    let paths = Vec::from_iter(changes.iter().map(|change| &change.path[..]));
    let (disk, mut done) = (checkout.files_on_disk(&paths).await?, Vec::new());
    for change in changes {
        if checkout.version_in(&disk, &change.path)? == change.in_index {
            done.push(Replacement { on_disk: None, ..change });
        }
    }
    if done.is_empty() {
        return Err(failure.into());
    }
    checkout.replace(&done).await?;
    Ok(checkout.fast_forward(commit).await?)
}

/// Takes the user's checkout off the run's branch, so that the next run does not start there.
async fn conclude(
    stopped: &mut StoppedRun,
    repo: &Repo,
    source: &Source,
    Destination { branch: onto, .. }: &Destination,
    news: String,
) -> Result<Outcome> {
    let (mut news, mut warnings) = (vec![news], Vec::new());
    let has_own_branch = stopped.state.checkout.branch.is_some();
    if let Some(checkout) = repo.checkout_of(&source.branch)?.filter(|_| has_own_branch) {
        let dirty = checkout.dirty_paths().await?;
        if !dirty.is_empty() {
            let (place, names) = (checkout.root.display(), text::some_of(&dirty));
            warnings.push(format!("Uncommitted changes stay in {place}, unmerged: {names}."));
        }
        if checkout.root == repo.root {
            match leave_for(stopped, repo, onto).await {
                Ok(()) => news.push(format!("This checkout is now on {onto}.")),
                Err(reason) => warnings.push(format!("This checkout stays where it is. {reason}")),
            }
        }
    }
    let mut outcome = Outcome { news, ..stopped.outcome() };
    outcome.warnings.extend(warnings);
    let archive = &stopped.run.archive;
    if let Some(parent) = route::run_of_branch(archive, onto) {
        let commands = stopped.commands.for_run(&archive.run(parent.id)?);
        outcome.news.push("That is the branch of another run, which has yet to land.".into());
        outcome.next.push(commands.resume(""));
    } else if archive.worktree(&stopped.run.id).is_dir() {
        outcome.next.push(stopped.commands.without_run("clean"));
    }
    Ok(outcome)
}

async fn leave_for(stopped: &mut StoppedRun, repo: &Repo, branch: &str) -> Result<()> {
    if let Some(other) = repo.checkout_of(branch)? {
        return refuse(format!("{branch} is checked out in {}.", other.root.display()));
    }
    stopped.lock_checkout(repo).await?;
    require_at_rest(repo)?;
    let tip = repo.branch_tip(branch)?;
    match repo.tree_of(tip.as_ref())? == repo.head_tree()? {
        // No file changes, so git need not look at them all.
        true => repo.point_head_at(&Head::Branch(branch.into()), tip.as_ref()).await?,
        false => repo.switch(branch).await?,
    }
    Ok(())
}
