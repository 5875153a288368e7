//! Decides whether a change in the working tree becomes part of the run's change.

use crate::model::{Actor, Answered, Contest, Hazard, PathSet, folders_of};
use crate::text::{file, secrets};

/// One path at which the working tree differs from the run's tree.
#[derive(Clone, Copy, Default)]
pub struct Difference {
    pub kind: Kind,
    /// It has changed since the actor got the working tree.
    pub is_touched: bool,
    pub claim: Claim,
    /// Only a new file can have one.
    pub hazard: Option<Hazard>,
    /// An untracked file of the user's that is just as it was when the run began.
    pub is_as_at_start: bool,
    /// The last snapshot had no file at this path.
    pub is_fresh: bool,
    /// Its name begins with a dot, as those of editors' swap files do.
    pub is_hidden: bool,
    /// The run has changed this file already.
    pub is_in_change: bool,
    pub is_disowned: bool,
    pub is_byproduct: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    /// The run's tree has the path.
    #[default]
    Tracked,
    /// It is new, and someone has run `git add` on it.
    Staged,
    Untracked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Claim {
    #[default]
    Unlisted,
    /// The writer lists a folder that the path lies in.
    InFolder,
    Named,
}

/// What holds for every difference of one scan.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub actor: Actor,
    /// `None` unless a writer has just answered. One that was cut short has claimed nothing yet.
    pub answered: Option<Answered>,
    pub files_sent_back: bool,
    /// A formatter's edits are taken once after each writing turn. Otherwise one that changes the
    /// files every time would never let the run end. What it makes of a trial's variant never is.
    pub takes_formatting: bool,
    /// A stand-alone review that has written nothing yet is of all that the user has.
    pub takes_new_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ruling {
    Commit,
    Leave,
    /// Ask the writer whether it is its work.
    Ask,
    /// Leave it, and do not ask about it again.
    Disown,
    SendBack(Hazard),
    Contest(Contest),
    /// Leave this untracked file, which a check or a hook wrote.
    Byproduct,
    /// Leave this tracked file, which changed during a check or a review.
    Rewritten,
}

impl Claim {
    /// Listing a folder does not take back what the writer said about something inside it.
    pub fn of(path: &str, listed: &PathSet, disowned: &PathSet) -> Self {
        match (listed.covering(path), disowned.covering(path)) {
            // A file in a submodule stands for the submodule.
            (None, _) if listed.has_any_in(path) => Self::InFolder,
            (None, _) => Self::Unlisted,
            (Some(name), disowned) if name == path || Some(name) == disowned => Self::Named,
            (Some(name), Some(disowned)) if disowned.len() > name.len() => Self::Unlisted,
            (Some(_), _) => Self::InFolder,
        }
    }
}

/// Why the new file at `path` may not be committed, with the file or folder to blame. An ignored file
/// of the user's is refused even after the rule has gone, because leaving the branch would delete it.
pub fn hazard<'a>(
    path: &'a str,
    size: u64,
    ignored_at_start: &PathSet,
    is_tracked: impl Fn(&str) -> bool,
) -> Option<(&'a str, Hazard)> {
    // The path itself counts, since a link to a shared `node_modules` is a file to git.
    let mut folders = folders_of(path).chain([path]);
    let installed = folders.find(|folder| file::is_dependency_folder(folder));
    match installed.filter(|folder| !is_tracked(folder)) {
        Some(folder) => Some((folder, Hazard::Dependencies)),
        None if secrets::is_secret_file(path) => Some((path, Hazard::Secret)),
        None if size > Hazard::LARGEST_FILE => Some((path, Hazard::TooLarge)),
        None => ignored_at_start.covers(path).then_some((path, Hazard::Ignored)),
    }
}

pub fn rule(occasion: Occasion, difference: Difference) -> Ruling {
    match occasion.actor {
        Actor::Writer => after_writer(occasion, difference),
        Actor::Hooks | Actor::Checks | Actor::Judges => after_checks(occasion, difference),
        Actor::User | Actor::ChecksOrUser => after_stop(occasion, difference),
    }
}

fn after_writer(occasion: Occasion, file: Difference) -> Ruling {
    let has_been_asked = occasion.answered == Some(Answered::AboutUnlistedFiles);
    // A folder may also hold the user's notes and swap files, so those are worth a question.
    let is_plainly_work = file.kind == Kind::Tracked || (file.is_fresh && !file.is_hidden);
    let is_claimed = match file.claim {
        Claim::Unlisted => false,
        Claim::InFolder => {
            file.is_touched && !file.is_as_at_start && (is_plainly_work || has_been_asked)
        }
        Claim::Named => true,
    };
    match (is_claimed, file.hazard.or(file.is_as_at_start.then_some(Hazard::Unchanged))) {
        _ if occasion.answered.is_none() => Ruling::Leave,
        (true, None) => Ruling::Commit,
        (true, Some(why)) if !occasion.files_sent_back => Ruling::SendBack(why),
        // Any folder may hold ignored build output, so listing the folder again is not insisting.
        (true, Some(Hazard::Ignored)) if file.claim == Claim::InFolder => Ruling::Leave,
        (true, Some(why)) => Ruling::Contest(Contest::Insisted(why)),
        // It could not be committed whatever the writer answered, so a question would be wasted.
        (false, Some(_)) => Ruling::Leave,
        _ if !file.is_touched => Ruling::Leave,
        _ if !file.is_disowned && !has_been_asked => Ruling::Ask,
        // A tracked file that a check rewrites changes whenever the writer runs that check.
        _ if file.kind != Kind::Tracked || file.is_byproduct => Ruling::Disown,
        _ => Ruling::Contest(Contest::Unclaimed),
    }
}

fn after_checks(occasion: Occasion, file: Difference) -> Ruling {
    let is_judging = occasion.actor == Actor::Judges;
    match file.kind {
        _ if !file.is_touched => Ruling::Leave,
        // If this edit were left out, the check would have tested something other than the commit.
        Kind::Tracked if file.is_in_change && occasion.takes_formatting && !is_judging => {
            Ruling::Commit
        }
        Kind::Tracked => Ruling::Rewritten,
        _ if file.hazard.is_some() => Ruling::Leave,
        // The hook would have got this file into the commit if it had not refused it.
        Kind::Staged if occasion.actor == Actor::Hooks && file.is_fresh => Ruling::Commit,
        _ if is_judging => Ruling::Leave,
        _ => Ruling::Byproduct,
    }
}

fn after_stop(occasion: Occasion, file: Difference) -> Ruling {
    let is_surely_the_users = occasion.actor == Actor::User;
    let is_committed = match file.kind {
        _ if occasion.takes_new_files && file.hazard.is_some() => false,
        _ if file.is_byproduct && !is_surely_the_users => false,
        Kind::Staged => true,
        Kind::Tracked => file.is_touched,
        Kind::Untracked => {
            occasion.takes_new_files && file.is_touched && is_surely_the_users && !file.is_byproduct
        }
    };
    if is_committed { Ruling::Commit } else { Ruling::Leave }
}
