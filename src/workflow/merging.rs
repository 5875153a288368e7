//! Takes an update from the merged files to its commit.

use super::{Merged, scans};
use crate::model::{Change, CodeStage, EventKind, Exit, RunState, Stop, Timestamp, Work, Write};
use crate::text;

/// A merge begins from a commit, so whatever is under way is finished first.
pub fn is_due(work: &Work) -> bool {
    work.merge.as_ref().is_some_and(|merge| merge.conflicts.is_none())
        && work.pending_commit().is_none()
        && !matches!(work.stage, CodeStage::Contested(_))
}

pub fn merged(state: &mut RunState, now: Timestamp, merged: Merged) {
    let Merged { commit, head, tree, base, conflicts } = merged;
    let Some(work) = &mut state.work else { return };
    let Some(merge) = &mut work.merge else { return };
    let news = match text::some_of(&conflicts.paths) {
        paths if paths.is_empty() => format!("{} merges without a conflict.", merge.branch),
        paths => format!("{} conflicts with the change in: {paths}.", merge.branch),
    };
    (merge.onto, merge.conflicts) = (Some(commit.clone()), Some(conflicts));
    (work.head, work.tree, work.stage) =
        (Some(head), tree, CodeStage::Committing(Change::Merged.into()));
    scans::rescan_everything(work);
    state.checkout.head_sha = Some(commit);
    state.record(now, EventKind::note(news));
    scans::follow_base(state, now, base.0, base.1);
}

/// Goes back to before the merge, so that what is in the tree is committed by itself first.
pub fn undone(state: &mut RunState, now: Timestamp) {
    let Some(work) = &mut state.work else { return };
    let is_by_writer = work.pending_commit().is_some_and(|it| it.change.is_written());
    let Some(merge) = &mut work.merge else { return };
    // The turn of a writer that undoes the merge still counts, or it could do so for ever.
    (merge.conflicts, merge.turns) = (None, if is_by_writer { merge.turns } else { 0 });
    let warning = format!("What {} brought has been undone, so it is merged again.", merge.branch);
    // Otherwise the auditor would be shown the undoing as an edit of every file that was merged.
    let merged_at = work.history.iter().rposition(|revision| revision.label == scans::ON_NEW_BASE);
    work.history.truncate(merged_at.unwrap_or(usize::MAX));
    state.record(now, EventKind::warning(warning));
}

pub fn unresolved(state: &mut RunState, paths: Vec<String>) {
    let is_resolving = |write: &Write| matches!(write, Write::Resolve(_));
    let number =
        state.reports.iter().filter(|report| is_resolving(&report.write)).count() as u32 + 1;
    let Some(work) = &mut state.work else { return };
    (work.stage, work.unscanned) = (CodeStage::Wanting(Write::Resolve(number)), None);
    if let Some(conflicts) = work.merge.as_mut().and_then(|merge| merge.conflicts.as_mut()) {
        conflicts.paths = paths;
    }
}

/// The stop for conflicts that the writer has had its turn for.
pub fn brake(work: &Work) -> Option<Stop> {
    let merge = work.merge.as_ref().filter(|merge| merge.turns > 0)?;
    Some(Exit::NoConvergence.because(format!(
        "The implementer has left conflict markers in: {}. The merge is not committed. Resolve them \
         yourself, or leave them for another turn, and resume.",
        text::some_of(&merge.conflicts.as_ref()?.paths)
    )))
}
