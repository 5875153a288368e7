//! Says whose each difference between the working tree and the run's own tree is.

use std::collections::{BTreeMap, HashSet};

use crate::engine::context::Job;
use crate::model::{Actor, ObjectId, Outsider, Stop, Work};
use crate::repo::{Entry, Repo, Snapshot};
use crate::text;

pub struct Inquiry<'a> {
    pub job: &'a Job<'a>,
    pub repo: &'a Repo,
    pub work: &'a Work,
    pub now: &'a Snapshot,
    pub actor: Actor,
    /// The working tree as it stood before the first writing turn.
    pub start: Option<&'a ObjectId>,
}

#[derive(Default)]
pub struct Attribution {
    /// What becomes part of the run's tree.
    pub adopted: Vec<Entry>,
    /// What does not.
    pub rest: Vec<Entry>,
    pub strays: Vec<String>,
    /// Files that could be a killed writer's, and have been taken for the user's.
    pub doubtful: Vec<String>,
    pub outsiders: BTreeMap<String, Outsider>,
}

/// One path at which the working tree is not the run's tree.
struct Difference<'a> {
    entry: &'a Entry,
    /// It has changed since the last survey.
    is_touched: bool,
    /// It is in neither the run's tree nor the index.
    is_untracked: bool,
    /// It had changed by the end of a writing turn whose first survey stopped the run.
    is_written: bool,
    /// What earlier surveys made of it, if it is not in the run's tree.
    known: Option<Outsider>,
}

enum Ruling {
    Adopt,
    Leave,
    /// Leave it, though it looks like the run's.
    Stray,
    /// Leave it, and tell the user that it counts as theirs.
    TheUsers,
    Remember(Outsider),
}

impl Inquiry<'_> {
    pub async fn attribute(&self) -> Result<Attribution, Stop> {
        let Self { job, repo, work, now, actor, .. } = *self;
        let touched = repo.changes(&work.seen, &now.tree)?;
        let (unveiled, own) = match actor {
            // A loosened .gitignore brings the user's files to light.
            Actor::Writer => (repo.unveiled(&work.seen, &touched, job.turn_start()).await?, vec![]),
            // Once only, or a gate that never settles would never let the run end.
            Actor::Gates if job.state.start_kept && !work.was_just_tidied() => {
                (HashSet::new(), repo.changes(&work.base, &work.tree)?)
            }
            _ => Default::default(),
        };
        let committed = self.committed_by_others()?;
        let left = work.left_by_writer.as_ref().filter(|tree| repo.has_tree(tree));
        let written = left.map(|left| repo.changes(&work.seen, left)).transpose()?;

        let mut found = Attribution { outsiders: work.outsiders.clone(), ..Attribution::default() };
        let mut theirs = Vec::new();
        for entry in repo.changes(&work.tree, &now.tree)? {
            let name = entry.name();
            let difference = Difference {
                entry: &entry,
                is_touched: entry.find_in(&touched).is_some(),
                is_untracked: entry.is_added() && now.untracked.contains(&entry.path),
                is_written: written.as_ref().is_some_and(|files| entry.find_in(files).is_some()),
                known: work.outsiders.get(&name).copied().filter(|_| entry.is_added()),
            };
            let ruling = match actor {
                _ if self.is_log(&difference) => Ruling::Remember(Outsider::Log),
                Actor::Writer if unveiled.contains(&entry.path) => Ruling::Leave,
                Actor::Writer => self.after_writer(&difference),
                Actor::Gates | Actor::Judges => self.after_checks(&difference, &own),
                Actor::User | Actor::GatesOrUser => self.after_stop(&difference),
            };
            let their_commit = entry.find_in(&committed);
            match ruling {
                Ruling::Adopt => {
                    found.adopted.push(entry);
                    continue;
                }
                Ruling::Leave => {}
                Ruling::Stray if actor == Actor::Gates && their_commit.is_some() => {}
                Ruling::Stray => found.strays.push(name),
                Ruling::TheUsers if their_commit.is_some() => {}
                Ruling::TheUsers => {
                    let dispute = self.dispute(&entry).filter(|_| actor == Actor::Writer);
                    found.outsiders.extend(dispute.map(|dispute| (name.clone(), dispute)));
                    theirs.push(name);
                }
                Ruling::Remember(outsider) => drop(found.outsiders.insert(name, outsider)),
            }
            // The run's next commit must not undo theirs.
            found.adopted.extend(their_commit.cloned());
            if their_commit.is_none_or(|commit| !commit.agrees_with(&entry)) {
                found.rest.push(entry);
            }
        }
        let is_disputed = |entry: &&Entry| {
            matches!(found.outsiders.get(&entry.name()), Some(Outsider::Disputed(_)))
        };
        found.doubtful = found.rest.iter().filter(is_disputed).map(Entry::name).collect();
        if !theirs.is_empty() {
            job.warn(format!(
                "These untracked files changed while the run was stopped, so they stay out of the \
                 commits and the review until you `git add` them: {}.",
                text::some_of(&theirs)
            ));
        }
        Ok(found)
    }

    /// A writer's own commits are on disk too, and are judged there.
    fn committed_by_others(&self) -> Result<Vec<Entry>, Stop> {
        let Self { job, repo, work, actor, .. } = self;
        let before = match (actor, work.stopped_at) {
            (Actor::Writer, None) => None,
            (Actor::Writer, Some(stop)) => {
                Some(repo.head_tree_before(stop, job.state.base_sha.as_ref())?)
            }
            _ => work.head.clone().filter(|head| repo.has_tree(head)),
        };
        before.map_or(Ok(Vec::new()), |before| Ok(repo.changes(&before, &repo.head_tree()?)?))
    }

    /// A log is there before the turn or gate during which it grows.
    fn is_log(&self, difference: &Difference) -> bool {
        let Self { job, repo, work, .. } = self;
        let Difference { entry, is_touched, is_untracked, .. } = *difference;
        let is_in_time =
            work.stopped_at.is_some() || (is_touched && repo.has_path(&work.seen, &entry.name()));
        is_untracked && is_in_time && repo.takes_our_output(entry, &job.state.id)
    }

    /// What changed during a writing turn is the run's, unless it is known to be someone else's.
    fn after_writer(&self, difference: &Difference) -> Ruling {
        let Difference { entry, is_touched, is_untracked, is_written, known } = *difference;
        let is_late = is_untracked && !is_written && self.changed_while_stopped(entry);
        // `git add -A` stages everything and `git stash pop` makes files anew, so neither is a claim.
        let was_rewritten = |since| self.repo.was_rewritten(entry, since);
        let report = self.job.state.reports.last();
        match known {
            Some(Outsider::Log) => Ruling::Leave,
            Some(_) if report.is_some_and(|report| report.claims(&entry.name())) => Ruling::Adopt,
            Some(Outsider::Byproduct)
                if !is_untracked && (is_touched || was_rewritten(self.job.turn_start())) =>
            {
                Ruling::Adopt
            }
            Some(Outsider::Byproduct) if is_touched => Ruling::Stray,
            Some(Outsider::Disputed(_)) if is_late => self.keep_disputed(entry),
            Some(Outsider::Disputed(since)) if was_rewritten(since) => Ruling::Adopt,
            _ if !is_touched || (is_untracked && self.is_as_at_start(entry)) => Ruling::Leave,
            _ if is_late => Ruling::TheUsers,
            _ => Ruling::Adopt,
        }
    }

    /// What gates and judges write is not the run's, unless a gate has rewritten the run's `own`
    /// change: then it has tested something other than the commit.
    fn after_checks(&self, difference: &Difference, own: &[Entry]) -> Ruling {
        let Difference { entry, is_touched, is_untracked, known, .. } = *difference;
        // A hook that had not refused would have committed it.
        let is_from_hook =
            || self.work.refusal.is_some() && !self.repo.has_path(&self.work.seen, &entry.name());
        match () {
            _ if !is_untracked && entry.find_in(own).is_some() => Ruling::Adopt,
            _ if !is_untracked && is_touched && entry.is_added() && is_from_hook() => Ruling::Adopt,
            _ if !is_touched || (is_untracked && known.is_some()) => Ruling::Leave,
            _ if is_untracked => self.made_beside_checks(entry),
            _ => Ruling::Stray,
        }
    }

    /// The user's edits to tracked files count.
    fn after_stop(&self, difference: &Difference) -> Ruling {
        let Self { job, repo, work, actor, .. } = *self;
        let Difference { entry, is_touched, is_untracked, known, .. } = *difference;
        // A stand-alone review is of all that the user has, new files included.
        let takes_new_files = !job.state.goal.has_plan() && !job.state.start_kept;
        let is_the_users = actor == Actor::User || self.changed_while_stopped(entry);
        // Nothing of the run's has been able to write in this sitting.
        let is_busy =
            !job.state.in_worktree && repo.changed_at(entry) > Some(job.context.started_at);
        match known {
            Some(Outsider::Disputed(_)) if is_untracked => self.keep_disputed(entry),
            Some(_) if is_untracked => Ruling::Leave,
            Some(_) => Ruling::Adopt,
            None if is_untracked => match () {
                _ if is_busy => Ruling::Remember(Outsider::Byproduct),
                _ if !is_touched => Ruling::Leave,
                _ if !is_the_users => self.made_beside_checks(entry),
                _ if takes_new_files && actor == Actor::User => Ruling::Adopt,
                _ => Ruling::TheUsers,
            },
            None if entry.is_added() || (is_touched && actor == Actor::User) => Ruling::Adopt,
            None if work.byproducts.contains(&entry.name()) => Ruling::Leave,
            None => Ruling::Adopt,
        }
    }

    /// An untracked file that came when no gate was running is the user's, like any other.
    fn made_beside_checks(&self, entry: &Entry) -> Ruling {
        match self.work.gates_idle_since {
            Some(idle) if self.repo.changed_at(entry) > Some(idle) => Ruling::Leave,
            _ => Ruling::Remember(Outsider::Byproduct),
        }
    }

    fn changed_while_stopped(&self, entry: &Entry) -> bool {
        self.work.stopped_at.is_some_and(|stop| self.repo.changed_at(entry) > Some(stop))
    }

    /// One of the user's untracked files that has come back, as after `git stash pop`.
    fn is_as_at_start(&self, entry: &Entry) -> bool {
        let Self { repo, work, start, .. } = self;
        start.is_some_and(|start| repo.holds(start, entry))
            && !repo.has_path(&work.base, &entry.name())
    }

    fn dispute(&self, entry: &Entry) -> Option<Outsider> {
        self.repo.changed_at(entry).map(Outsider::Disputed)
    }

    fn keep_disputed(&self, entry: &Entry) -> Ruling {
        self.dispute(entry).map_or(Ruling::Leave, Ruling::Remember)
    }
}
