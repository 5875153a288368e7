//! Says whose each difference between the working tree and the run's own tree is.

use std::collections::{BTreeMap, HashSet};

use crate::engine::bench::Job;
use crate::model::{Actor, Stop, Timestamp, Work};
use crate::repo::{Entry, Repo, Snapshot};
use crate::text;

/// One path at which the working tree is not the run's tree.
struct Difference {
    entry: Entry,
    /// It has changed since the last survey.
    is_touched: bool,
    /// It is in neither the run's tree nor the index.
    is_untracked: bool,
}

#[derive(Default)]
pub struct Attribution {
    /// What becomes part of the run's tree.
    pub adopted: Vec<Entry>,
    /// That is every difference.
    pub is_complete: bool,
    pub byproducts: Vec<String>,
    pub strays: Vec<String>,
    pub litter: Vec<String>,
    pub disputed: BTreeMap<String, Timestamp>,
}

pub struct Inquiry<'a> {
    pub job: &'a Job<'a>,
    pub repo: &'a Repo,
    pub work: &'a Work,
    pub now: &'a Snapshot,
}

impl Inquiry<'_> {
    pub async fn attribute(&self, actor: Actor) -> Result<Attribution, Stop> {
        let Self { repo, work, now, .. } = self;
        let touched = repo.changes(&work.seen, &now.tree)?;
        let touched_paths: HashSet<&[u8]> = touched.iter().map(|entry| &entry.path[..]).collect();
        let describe = |entry: Entry| Difference {
            is_touched: touched_paths.contains(&entry.path[..]),
            is_untracked: entry.is_added() && now.untracked.contains(&entry.path),
            entry,
        };
        let differences: Vec<_> =
            repo.changes(&work.tree, &now.tree)?.into_iter().map(describe).collect();
        let count = differences.len();
        let mut left: HashSet<String> = differences.iter().map(|one| one.entry.name()).collect();
        let found = match actor {
            Actor::Writer => self.after_writer(differences, &touched).await?,
            Actor::Gates | Actor::Judges => self.after_checks(differences, actor)?,
            Actor::User | Actor::GatesOrUser => self.after_stop(differences, actor),
        };
        for entry in &found.adopted {
            left.remove(&entry.name());
        }
        let byproducts =
            work.byproducts.iter().filter(|name| left.contains(*name)).cloned().collect();
        Ok(Attribution { is_complete: found.adopted.len() == count, byproducts, ..found })
    }

    /// What changed during a writing turn is the run's, unless it is known to be someone else's.
    async fn after_writer(
        &self,
        differences: Vec<Difference>,
        touched: &[Entry],
    ) -> Result<Attribution, Stop> {
        let Self { job, repo, work, .. } = self;
        // A loosened .gitignore brings the user's files to light.
        let mut theirs = repo.unveiled(&work.seen, touched, job.turn_start().into()).await?;
        theirs.extend(self.returned(&differences)?);

        let (mut found, mut late) = (Attribution::default(), Vec::new());
        for Difference { entry, is_touched, is_untracked } in differences {
            let name = entry.name();
            let changed_at = repo.changed_at(&entry);
            let is_late = is_untracked && work.writer_gone_at.is_some_and(|t| changed_at > Some(t));
            let dispute = work.disputed.get(&name).copied().filter(|_| is_untracked);
            let is_claimed = !is_late && dispute.is_some_and(|known| Some(known) != changed_at);
            let is_litter = entry.is_added() && work.litter.contains(&name);
            match () {
                _ if is_claimed || (is_litter && !is_untracked) => found.adopted.push(entry),
                _ if dispute.is_some() => found.disputed.extend(changed_at.map(|at| (name, at))),
                _ if !is_touched || theirs.contains(&entry.path) => {}
                _ if is_litter => found.strays.push(name),
                _ if is_late => {
                    late.push(name.clone());
                    found.disputed.extend(changed_at.map(|at| (name, at)));
                }
                _ => found.adopted.push(entry),
            }
        }
        if !late.is_empty() {
            job.warn(format!(
                "These changed after the implementer was last heard from, so they count as yours \
                 and stay out of the commits until you `git add` them: {}.",
                text::some_of(&late)
            ));
        }
        Ok(found)
    }

    /// The user's untracked files that have come back as they were, as after `git stash pop`.
    fn returned(&self, differences: &[Difference]) -> Result<HashSet<Vec<u8>>, Stop> {
        let Self { job, repo, work, .. } = self;
        let start = job.start_tree(repo)?;
        let is_back = |Difference { entry, is_touched, is_untracked }: &&Difference| {
            *is_touched
                && *is_untracked
                && repo.holds(&start, entry)
                && !repo.has_path(&work.base, &entry.name())
        };
        Ok(differences.iter().filter(is_back).map(|back| back.entry.path.clone()).collect())
    }

    /// What gates and judges write is not the run's, unless a gate has rewritten the run's own
    /// change: then it has tested something other than the commit.
    fn after_checks(
        &self,
        differences: Vec<Difference>,
        actor: Actor,
    ) -> Result<Attribution, Stop> {
        let Self { job, repo, work, .. } = self;
        let mut own = HashSet::new();
        // Once only, or a gate that never settles would never let the run end.
        let may_tidy = actor == Actor::Gates && job.state.start_kept && !work.was_just_tidied();
        if may_tidy && !differences.is_empty() {
            own.extend(repo.changes(&work.base, &work.tree)?.into_iter().map(|entry| entry.path));
        }
        let mut found = Attribution::default();
        for Difference { entry, is_touched, is_untracked } in differences {
            match () {
                _ if !is_untracked && own.contains(&entry.path) => found.adopted.push(entry),
                _ if !is_touched => {}
                _ if is_untracked => found.litter.push(entry.name()),
                _ => found.strays.push(entry.name()),
            }
        }
        Ok(found)
    }

    /// The user's edits to tracked files count.
    fn after_stop(&self, differences: Vec<Difference>, actor: Actor) -> Attribution {
        let Self { job, repo, work, .. } = self;
        // A stand-alone review is of all that the user has, new files included.
        let takes_new_files = !job.state.goal.has_plan() && !job.state.start_kept;
        let (mut found, mut left_out) = (Attribution::default(), Vec::new());
        for Difference { entry, is_touched, is_untracked } in differences {
            let (name, is_the_users) = (entry.name(), is_touched && actor == Actor::User);
            match () {
                _ if is_untracked && work.disputed.contains_key(&name) => {
                    found.disputed.extend(repo.changed_at(&entry).map(|at| (name, at)))
                }
                _ if is_untracked && is_the_users && !takes_new_files => left_out.push(name),
                _ if is_the_users => found.adopted.push(entry),
                _ if is_untracked => {}
                _ if work.byproducts.contains(&name) && !work.litter.contains(&name) => {}
                _ => found.adopted.push(entry),
            }
        }
        if !left_out.is_empty() {
            job.warn(format!(
                "New untracked files stay out of the commits and the review until you `git add` \
                 them: {}.",
                text::some_of(&left_out)
            ));
        }
        found
    }
}
