//! Gathers the facts about each difference between the working tree and the run's tree, and has
//! `workflow::ownership` rule on them.

use std::collections::HashMap;

use crate::engine::evidence::relative;
use crate::engine::job::Job;
use crate::model::{Actor, Change, Hazard, ObjectId, PathSet, Stop, Work, WritingStep, folders_of};
use crate::repo::{Entry, Repo, RepoError, Snapshot};
use crate::store::{Durability, IGNORED_AT_START};
use crate::text::file;
use crate::workflow::ownership::{self, Claim, Difference, Kind, Occasion, Ruling};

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
        let writing = work.writing().filter(|_| actor == Actor::Writer);
        let occasion = Occasion {
            actor,
            answered: writing.and_then(|writing| match writing.step {
                WritingStep::Scan(answered) => Some(answered),
                _ => None,
            }),
            files_sent_back: writing.is_some_and(|writing| writing.files_sent_back),
            takes_formatting: job.state.checkout.start_kept
                && !work.last_change_is(Change::Tidied)
                && !job.state.verification.may_hold_variant_output(),
            takes_new_files: job.state.goal.is_review() && !job.state.checkout.start_kept,
        };
        let listed = listed_paths(repo, writing.map_or(&[], |writing| &writing.listed));
        // A run that has been copied to another clone has no earlier snapshot there.
        let since = Some(writing.map_or(&work.seen, |writing| &writing.before));
        let since = since.filter(|since| repo.has_tree(since)).unwrap_or(tree);
        let (touched, own) = (repo.changes(since, &now.tree)?, repo.changes(&work.base, tree)?);
        let start = repo.commit_named(&job.own_ref("start"))?;
        let hazards =
            Hazards::new(repo, tree, &now.tree, ignored_at_start(job).unwrap_or_default())?;

        let mut rulings = Rulings::default();
        for entry in repo.changes(tree, &now.tree)? {
            let path = entry.name();
            let hazard = hazards.of(&entry);
            let is_fresh = entry.find_in(&touched).is_some_and(Entry::is_added);
            let disowned = work.others.disowned.covering(&path);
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
                    && !repo.has_path(&work.base, &path)
                    && !job.state.verification.baseline_wrote.covers(&path),
                is_fresh,
                is_hidden: path.rsplit('/').next().is_some_and(|name| name.starts_with('.')),
                is_in_change: entry.find_in(&own).is_some(),
                // What the writer said of a folder does not hold for a file that has come since.
                is_disowned: disowned.is_some_and(|name| name == path || !is_fresh),
                is_byproduct: work.others.byproducts.covers(&path),
            };
            match ownership::rule(occasion, difference) {
                Ruling::Commit => rulings.adopted.push(entry),
                ruling => {
                    rulings.named.push((hazard.map_or(path, |(name, _)| name), ruling));
                    rulings.has_rest = true;
                }
            }
        }
        // No snapshot holds an ignored file, so the writer's list is the only way to hear of one.
        let is_ignored = |path: &&String| {
            let is_being_untracked = repo.has_path(tree, path) || repo.has_path(&work.base, path);
            let is_on_disk = repo.root.join(path).symlink_metadata().is_ok();
            now.ignored.covers(path) && is_on_disk && !is_being_untracked
        };
        let may_be_source = |path: &&String| {
            let is_output = file::is_dependency_folder(path) || path.contains("cache");
            listed.covers(path) && !is_output && !hazards.ignored_at_start.covers(path)
        };
        let in_listed_folders = now.ignored.0.iter().filter(may_be_source);
        let known = listed.0.iter().chain(in_listed_folders).chain(&work.others.ignored.0);
        for path in known.filter(is_ignored).cloned().collect::<PathSet>().0 {
            let claim = Claim::of(&path, &listed, &PathSet::default());
            let (kind, hazard, blank) =
                (Kind::Untracked, Some(Hazard::Ignored), Difference::default());
            let file =
                Difference { kind, claim, hazard, is_touched: true, is_fresh: true, ..blank };
            rulings.named.push((path, ownership::rule(occasion, file)));
        }
        Ok(rulings)
    }
}

#[derive(Default)]
pub struct Rulings {
    pub adopted: Vec<Entry>,
    /// Some difference is not adopted.
    pub has_rest: bool,
    /// The ruling on each path that is not adopted.
    pub named: Vec<(String, Ruling)>,
}

pub fn record_ignored(job: &Job<'_>, now: &Snapshot) -> Result<(), Stop> {
    let record = serde_json::json!(now.ignored).to_string();
    Ok(job.context.run.write(IGNORED_AT_START, record.as_bytes(), Durability::Synced)?)
}

pub fn ignored_at_start(job: &Job<'_>) -> Option<PathSet> {
    job.context.run.ignored_at_start()
}

/// Says what keeps a new file out of a commit on top of a tree.
pub struct Hazards<'a> {
    repo: &'a Repo,
    tree: &'a ObjectId,
    ignored_at_start: PathSet,
    /// The files of the tree that are gone. One that turns up elsewhere has been moved, and is not new.
    gone: Vec<Entry>,
}

impl<'a> Hazards<'a> {
    pub fn new(
        repo: &'a Repo,
        tree: &'a ObjectId,
        now: &ObjectId,
        ignored_at_start: PathSet,
    ) -> Result<Self, RepoError> {
        let gone = repo.changes(now, tree)?.into_iter().filter(Entry::is_added).collect();
        Ok(Self { repo, tree, ignored_at_start, gone })
    }

    /// The hazard, with the file or folder to blame for it.
    pub fn of(&self, entry: &Entry) -> Option<(String, Hazard)> {
        let path = entry.is_added().then(|| entry.name())?;
        let is_tracked = |folder: &str| self.repo.has_path(self.tree, folder);
        let size = self.repo.size_of(entry);
        let (name, hazard) = ownership::hazard(&path, size, &self.ignored_at_start, is_tracked)?;
        let is_moved = self.gone.iter().any(|old| old.agrees_with(entry));
        (!is_moved || self.ignored_at_start.covers(&path)).then(|| (name.to_owned(), hazard))
    }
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
