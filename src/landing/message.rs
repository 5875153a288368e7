//! Words for a run's commits taken as one: the message of a squash, and the title of a pull request.

use crate::model::{Change, RunState};
use crate::repo::LoggedCommit;
use crate::text;

const SUBJECT_LIMIT: usize = 200;

pub fn title(state: &RunState, commits: &[LoggedCommit]) -> String {
    let words = leading(state, commits).map_or(&state.task, |commit| &commit.message);
    text::headline(words, SUBJECT_LIMIT)
}

/// The message of the leading commit, which the project's hooks have taken before, with the subjects
/// of the others. They go above its body so that its trailers stay at the end.
pub fn squashed(state: &RunState, commits: &[LoggedCommit]) -> String {
    let (subject, leading) = (title(state, commits), leading(state, commits));
    let is_other = |commit: &&LoggedCommit| leading.is_none_or(|leading| leading.id != commit.id);
    let others = commits.iter().filter(|commit| !commit.is_merge).filter(is_other);
    let others = others.map(|commit| text::headline(&commit.message, SUBJECT_LIMIT));
    let mut others = Vec::from_iter(others.filter(|other| *other != subject));
    others.dedup();
    let list = String::from_iter(others.iter().map(|other| format!("- {other}\n")));
    let body = leading.and_then(|commit| commit.message.split_once('\n')).unwrap_or_default().1;
    let parts = [subject.as_str(), list.trim(), body.trim()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n")
}

/// The first commit that does more than carry the user's uncommitted changes.
fn leading<'a>(state: &RunState, commits: &'a [LoggedCommit]) -> Option<&'a LoggedCommit> {
    let carries = |commit: &LoggedCommit| {
        state.work.as_ref().is_some_and(|work| work.base == commit.tree)
            || commit.message.contains(&Change::Carried.summary())
    };
    commits.iter().find(|commit| !commit.is_merge && !carries(commit))
}
