//! Gathers the facts about each difference between the working tree and the run's tree, and has
//! `workflow::ownership` rule on them.

use std::collections::HashMap;

use crate::engine::evidence::relative;
use crate::engine::job::Job;
use crate::model::{Actor, Change, Hazard, ObjectId, PathSet, Stop, Work, WritingStep, folders_of};
use crate::repo::{Entry, Repo, Snapshot};
use crate::workflow::ownership::{self, Claim, Difference, Kind, Occasion, Ruling};

/// The record of what git ignored when the run began.
pub const IGNORED_AT_START: &str = "ignored-at-start.json";
/// With more files than this, an untracked folder is named instead of its files.
const MOST_FILES_NAMED: usize = 10;

pub struct Comparison<'a> {
    pub repo: &'a Repo,
    pub work: &'a Work,
    /// The run's tree, with `committed` made to it.
    pub tree: &'a ObjectId,
    /// What others have committed since the last scan.
    pub committed: &'a [Entry],
    pub now: &'a Snapshot,
}

impl Comparison<'_> {
    /// Every difference with its ruling, and apart from them the listed paths that git ignores.
    pub fn rule(&self, job: &Job<'_>, actor: Actor) -> Result<Rulings, Stop> {
        let Self { repo, work, tree, committed, now } = *self;
        let writing = work.writing().filter(|_| actor.may_be_writer());
        let was_just_tidied =
            work.history.last().is_some_and(|r| r.label == Change::Tidied.label());
        let occasion = Occasion {
            actor,
            answered: writing.and_then(|writing| match writing.step {
                WritingStep::Scan(answered) => Some(answered),
                _ => None,
            }),
            files_sent_back: writing.is_some_and(|writing| writing.files_sent_back),
            takes_formatting: job.state.checkout.start_kept && !was_just_tidied,
            takes_new_files: !job.state.goal.has_plan() && !job.state.checkout.start_kept,
        };
        let listed = listed_paths(repo, writing.map_or(&[], |writing| &writing.listed));
        // A run that has been copied to another clone has no earlier snapshot there.
        let since = Some(writing.map_or(&work.seen, |writing| &writing.before));
        let since = since.filter(|since| repo.has_tree(since)).unwrap_or(tree);
        let (touched, own) = (repo.changes(since, &now.tree)?, repo.changes(&work.base, tree)?);
        let start = repo.commit_named(&job.own_ref("start"))?;
        let ignored = ignored_at_start(job);

        let mut rulings = Rulings::default();
        for entry in repo.changes(tree, &now.tree)? {
            let path = entry.name();
            let hazard = hazard(repo, tree, &entry, &ignored);
            let difference = Difference {
                kind: match (entry.is_added(), now.untracked.contains(&entry.path)) {
                    (false, _) => Kind::Tracked,
                    (true, false) => Kind::Staged,
                    (true, true) => Kind::Untracked,
                },
                is_touched: entry.find_in(&touched).or(entry.find_in(committed)).is_some(),
                claim: Claim::of(&path, &listed, &work.others.disowned),
                hazard: hazard.as_ref().map(|(_, hazard)| *hazard),
                is_as_at_start: entry.is_added()
                    && start.as_ref().is_some_and(|start| repo.holds(start, &entry))
                    && !repo.has_path(&work.base, &path),
                is_fresh: entry.find_in(&touched).is_some_and(Entry::is_added),
                is_in_change: entry.find_in(&own).is_some(),
                is_disowned: work.others.disowned.covers(&path),
                is_byproduct: work.others.byproducts.covers(&path),
            };
            match ownership::rule(occasion, difference) {
                Ruling::Commit => rulings.adopted.push(entry),
                ruling => {
                    rulings.named.push((hazard.map_or(path, |(name, _)| name), ruling));
                    rulings.rest.push(entry);
                }
            }
        }
        // No snapshot holds an ignored file, so the list is the only way to hear of one.
        let is_on_disk = |path: &String| repo.root.join(path).symlink_metadata().is_ok();
        for path in listed.0.into_iter().filter(|path| now.ignored.covers(path) && is_on_disk(path))
        {
            let (kind, claim, hazard) = (Kind::Untracked, Claim::Named, Some(Hazard::Ignored));
            let file = Difference { kind, claim, hazard, ..Difference::default() };
            let ruling = Some(ownership::rule(occasion, file)).filter(|r| *r != Ruling::Leave);
            rulings.named.extend(ruling.map(|ruling| (path, ruling)));
        }
        Ok(rulings)
    }
}

#[derive(Default)]
pub struct Rulings {
    pub adopted: Vec<Entry>,
    pub rest: Vec<Entry>,
    /// The ruling on each path that is not adopted.
    pub named: Vec<(String, Ruling)>,
}

/// It is empty for a run that began in format version 1, which kept no such record.
pub fn ignored_at_start(job: &Job<'_>) -> PathSet {
    let record = job.context.run.open(IGNORED_AT_START).map(std::io::BufReader::new);
    record.ok().and_then(|file| serde_json::from_reader(file).ok()).unwrap_or_default()
}

/// What keeps a new file out of a commit on top of `tree`, with the file or folder to blame.
pub fn hazard(
    repo: &Repo,
    tree: &ObjectId,
    entry: &Entry,
    ignored: &PathSet,
) -> Option<(String, Hazard)> {
    let path = Some(entry.name()).filter(|_| entry.is_added())?;
    let is_tracked = |folder: &str| repo.has_path(tree, folder);
    let (name, hazard) = ownership::hazard(&path, repo.size_of(entry), ignored, is_tracked)?;
    Some((name.to_owned(), hazard))
}

/// Names a folder that `tree` lacks instead of its files, if there are many with the same ruling.
/// That keeps the prompts, the summary and the state short.
pub fn shorten(
    repo: &Repo,
    tree: &ObjectId,
    named: Vec<(String, Ruling)>,
) -> Vec<(String, Ruling)> {
    let mut groups: HashMap<(String, Ruling), Vec<String>> = HashMap::new();
    for (path, ruling) in named {
        let folder = folders_of(&path).find(|folder| !repo.has_path(tree, folder));
        let group = groups.entry((folder.unwrap_or(&path).to_owned(), ruling)).or_default();
        group.extend((group.last() != Some(&path)).then_some(path));
    }
    let names = groups.into_iter().flat_map(|((folder, ruling), paths)| {
        let names = if paths.len() > MOST_FILES_NAMED { vec![folder] } else { paths };
        names.into_iter().map(move |name| (name, ruling))
    });
    let mut names: Vec<_> = names.collect();
    names.sort_by(|a, b| a.0.cmp(&b.0));
    names
}

/// The writer's list as git would spell it. The root, and what lies outside it, claim nothing.
fn listed_paths(repo: &Repo, listed: &[String]) -> PathSet {
    let tidy = |path: &String| Some(relative(&repo.root, path)?.to_str()?.replace('\\', "/"));
    // A name may really hold the spaces or backslashes that tidying takes out.
    let as_typed =
        listed.iter().filter(|path| tidy(path).is_some() && !path.ends_with('/')).cloned();
    listed.iter().filter_map(tidy).chain(as_typed).filter(|path| !path.is_empty()).collect()
}
