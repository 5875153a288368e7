//! Works out how to take a run's work out of the user's checkout and put the user's own back.

use std::collections::BTreeMap;

use super::{Result, StoppedRun, refuse};
use crate::model::{ObjectId, Work};
use crate::repo::{Replacement, Repo, Version};
use crate::text;

/// How the checkout stands to the run that is being discarded.
pub struct Situation<'a> {
    /// The run's own branch and its last commit.
    pub branch: Option<(&'a str, &'a ObjectId)>,
    /// The tree of the commit that the checkout will be at.
    pub next_head: ObjectId,
    /// The checkout is where the run commits.
    pub is_on_target: bool,
    /// The checkout will be where the user was when the run began.
    pub ends_at_home: bool,
    pub has_landed: bool,
}

#[derive(Default, PartialEq)]
pub struct PutBack {
    pub replacements: Vec<Replacement>,
    /// The user's files that will be as they were before the run.
    pub restored: Vec<String>,
    /// The run's uncommitted changes, which will be undone.
    pub undone: Vec<String>,
    /// The user's files from before the run that have no place in the checkout now.
    pub set_aside: Vec<(Vec<u8>, Version)>,
    /// What the user had staged, where it differed from their files.
    pub staged: Vec<(Vec<u8>, Version)>,
}

/// The checkout as it was before the first writing turn.
struct Start {
    /// The tree of HEAD.
    committed: ObjectId,
    /// The user's files, tracked or not.
    files: ObjectId,
}

pub async fn plan(stopped: &StoppedRun, repo: &Repo, at: &Situation<'_>) -> Result<PutBack> {
    let (head, mut plan) = (repo.head_tree()?, PutBack::default());
    let start = start(stopped, repo, at)?;
    // Until the start is kept, what is uncommitted in the run's tree is only the user's own work.
    let work = stopped.state.work.as_ref().filter(|_| start.is_some());
    let uncommitted = work.filter(|work| at.is_on_target && work.head.as_ref() == Some(&head));
    let uncommitted = uncommitted.map(|work| &work.tree).filter(|tree| repo.has_tree(tree));
    let replacement = |path: &[u8], on_disk: Option<Version>| -> Result<Replacement> {
        let known = [&head].into_iter().chain(uncommitted).map(|tree| repo.version_in(tree, path));
        let (expendable, in_index) =
            (known.collect::<Result<_, _>>()?, repo.version_in(&at.next_head, path)?);
        Ok(Replacement { path: path.into(), on_disk, in_index, expendable })
    };

    let ignored = stopped.run.ignored_at_start().unwrap_or_default();
    let undone = repo.changes(&head, uncommitted.unwrap_or(&head))?;
    let mut needed = BTreeMap::new();
    for entry in repo.changes(&head, &at.next_head)?.iter().chain(&undone) {
        let wanted = repo.version_in(&at.next_head, &entry.path)?;
        // The user may have forced an ignored file onto the branch, and has no other copy of it.
        let is_spared = !wanted.exists() && ignored.covers(&entry.name());
        needed
            .insert(entry.path.clone(), replacement(&entry.path, (!is_spared).then_some(wanted))?);
    }

    let mut optional = Vec::new();
    if let Some(start) = &start {
        let own_files = users_files(repo, start, work, at).await?;
        let paths = Vec::from_iter(own_files.iter().map(|(path, ..)| &path[..]));
        let disk = repo.files_on_disk(&paths).await?;
        for (path, version, fits) in own_files {
            let is_there = repo.version_in(&disk, &path)? == version;
            match (fits, needed.get_mut(&path)) {
                (true, Some(needed)) => {
                    needed.on_disk = Some(version);
                    plan.restored.push(needed.name());
                }
                (_, None) if is_there => {}
                (true, None) => optional.push(replacement(&path, Some(version))?),
                (false, _) => plan.set_aside.push((path, version)),
            }
        }
        plan.staged = staged_only(stopped, repo, start)?;
    }
    let is_restored =
        |path: &[u8]| needed.get(path).is_some_and(|it| it.on_disk != Some(it.in_index));
    plan.undone = undone.iter().filter(|it| !is_restored(&it.path)).map(|it| it.name()).collect();

    plan.replacements = needed.into_values().collect();
    let blocked =
        Vec::from_iter(repo.blocked(&plan.replacements).await?.iter().map(|it| it.name()));
    if !blocked.is_empty() {
        return refuse(format!(
            "Nothing was discarded, because uncommitted work is in the way: {}. Stash it or move \
             it away to keep it, or commit it here to have it go with the run.",
            text::some_of(&blocked)
        ));
    }
    let mut blocked = repo.blocked(&optional).await?.into_iter().peekable();
    for file in &optional {
        if blocked.next_if(|blocked| blocked.path == file.path).is_some() {
            plan.set_aside.extend(file.on_disk.map(|version| (file.path.clone(), version)));
        } else {
            plan.restored.push(file.name());
            plan.replacements.push(file.clone());
        }
    }
    plan.set_aside.retain(|(_, version)| version.exists());
    Ok(plan)
}

/// A run in a worktree has touched none of the user's files, so it has no start to go back to.
fn start(stopped: &StoppedRun, repo: &Repo, at: &Situation<'_>) -> Result<Option<Start>> {
    let name = stopped.run.id.git_ref("start");
    let kept = repo.commit_named(&name)?.filter(|_| !stopped.state.checkout.in_worktree);
    let Some(kept) = kept else { return Ok(None) };
    let head = match is_snapshot(repo, &kept)? {
        true => repo.commit_named(&format!("{kept}^"))?,
        false => Some(kept.clone()),
    };
    // A resume before the first writing turn keeps the start anew, and by then the user's changes
    // may be in a commit on the run's branch.
    let creation = at.branch.and_then(|(branch, _)| repo.creation_of(branch));
    let creation = creation.map(|(commit, _)| commit).filter(|commit| repo.contains(&kept, commit));
    let committed = repo.tree_of(head.map(|head| creation.unwrap_or(head)).as_ref())?;
    Ok(Some(Start { committed, files: repo.tree_of(Some(&kept))? }))
}

/// Whether a run's `start` is a commit made to hold uncommitted files, and not simply HEAD.
pub fn is_snapshot(repo: &Repo, start: &ObjectId) -> Result<bool> {
    Ok(repo.message_of(start)?.starts_with("vibe: the working tree before run "))
}

/// The uncommitted files of the start that the run has committed, changed or deleted. Each comes
/// with its version then, and with whether that still fits where the checkout will be.
async fn users_files(
    repo: &Repo,
    start: &Start,
    work: Option<&Work>,
    at: &Situation<'_>,
) -> Result<Vec<(Vec<u8>, Version, bool)>> {
    let own = repo.changes(&start.committed, &start.files)?;
    let tip = at.branch.map(|(_, tip)| tip);
    let results = tip.into_iter().chain(work.map(|work| &work.tree));
    let mut taken = Vec::new();
    for result in results.filter(|result| repo.has_tree(result)) {
        taken.push(repo.changes(&start.committed, &repo.tree_of(Some(result))?)?);
    }
    // What has happened to a file since the run last looked is the user's doing.
    let last_seen = match work.filter(|work| work.unscanned.is_none() && repo.has_tree(&work.seen))
    {
        Some(work) => work.seen.clone(),
        None => repo.files_on_disk(&Vec::from_iter(own.iter().map(|it| &it.path[..]))).await?,
    };
    let touched = repo.changes(&last_seen, &start.files)?;

    let mut files = Vec::new();
    for entry in &own {
        let as_taken = taken.iter().find_map(|changes| entry.find_in(changes));
        let is_byproduct = work.is_some_and(|work| work.others.byproducts.covers(&entry.name()));
        let is_landed = at.has_landed && as_taken.is_some();
        let is_carried = work.is_some_and(|work| repo.holds(&work.base, entry));
        if (as_taken.is_none() && (is_byproduct || entry.find_in(&touched).is_none()))
            || (is_landed && (is_carried || as_taken.is_some_and(|it| it.agrees_with(entry))))
        {
            continue;
        }
        let version = repo.version_in(&start.files, &entry.path)?;
        let next = repo.version_in(&at.next_head, &entry.path)?;
        let is_on_same_base = next == repo.version_in(&start.committed, &entry.path)?;
        if next != version {
            let fits = at.ends_at_home && is_on_same_base && !is_landed;
            files.push((entry.path.clone(), version, fits));
        }
    }
    Ok(files)
}

fn staged_only(
    stopped: &StoppedRun,
    repo: &Repo,
    start: &Start,
) -> Result<Vec<(Vec<u8>, Version)>> {
    let Some(staged) = repo.commit_named(&stopped.run.id.git_ref("staged"))? else {
        return Ok(Vec::new());
    };
    let mut entries = repo.changes(&start.committed, &repo.tree_of(Some(&staged))?)?;
    entries.retain(|entry| !entry.is_deleted() && !repo.holds(&start.files, entry));
    entries
        .into_iter()
        .map(|it| Ok((it.path.clone(), repo.version_in(&staged, &it.path)?)))
        .collect()
}
