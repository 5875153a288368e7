//! Folds what has been found in the working tree into the state.

use super::ownership::Ruling;
use super::{Baseline, Scan, writing};
use crate::config::{Config, PROJECT_FILE};
use crate::model::{
    Actor, Change, CodeStage, Contest, EventKind, Exit, Hazard, ObjectId, PendingCommit, Revision,
    RunState, Timestamp, Work,
};
use crate::text;

/// The label of the revision that holds the whole change, once its base has moved.
pub const ON_NEW_BASE: &str = "the change on its new base";

pub fn baselined(state: &mut RunState, found: Baseline) {
    let Baseline { commit, head, tracked, seen, byproducts, nested } = found;
    if state.work.is_none() {
        state.checkout.base_sha = commit.clone();
    }
    (state.checkout.start_kept, state.checkout.head_sha) = (true, commit);
    let new_work = || Work::new(tracked.clone(), tracked.clone(), seen.clone(), Vec::new());
    let work = state.work.get_or_insert_with(new_work);
    work.others.byproducts.0.extend(byproducts);
    (work.seen, work.others.nested) = (seen, nested);
    if work.unscanned.is_some() {
        rescan_everything(work);
    }
    if tracked != head {
        work.stage = CodeStage::Committing(Change::Carried.into());
    }
    work.head = Some(head);
}

/// Has the next scan take every tracked file that differs from the run's tree for the user's edit,
/// however long it has differed, unless a check is known to write it.
pub fn rescan_everything(work: &mut Work) {
    (work.seen, work.unscanned) = (work.tree.clone(), Some(Actor::ChecksOrUser));
}

pub fn scanned(state: &mut RunState, config: &Config, now: Timestamp, actor: Actor, scan: Scan) {
    let known = &mut state.project_config.last_seen;
    if let Some(file) = scan.project_config.filter(|file| file != known) {
        *known = file;
        // After a stop the file has just been read, so only the run's own checkout can have changed it.
        if !matches!(actor, Actor::User | Actor::ChecksOrUser) {
            let warning = "has changed during the run. This run will not obey the change.";
            state.record(now, EventKind::warning(format!("{PROJECT_FILE} {warning}")));
        }
    }
    let ruled = |wanted: fn(&Ruling) -> bool| -> Vec<String> {
        let matching = scan.rulings.iter().filter(|(_, ruling)| wanted(ruling));
        matching.map(|(path, _)| path.clone()).collect()
    };
    let mut rewritten = ruled(|ruling| *ruling == Ruling::Rewritten);
    if actor == Actor::Judges && !rewritten.is_empty() {
        state.invocation.halt.get_or_insert(Exit::Precondition.because(format!(
            "Tracked files changed while the code was being judged, so the verdict is not for the \
             tree at hand: {}. Nothing was reverted. Restore them to use the verdict, or keep them \
             to have them committed, verified and reviewed.",
            text::some_of(&rewritten)
        )));
        return;
    }
    let Some(work) = &mut state.work else { return };
    let others = &mut work.others;
    others.rewritten.0.extend(rewritten.clone());
    rewritten.retain(|path| others.byproducts.0.insert(path.clone()));
    others.byproducts.0.extend(ruled(|ruling| *ruling == Ruling::Byproduct));
    others.exposed.0.extend(scan.exposed);
    (others.nested, others.uncommitted_code) = (scan.nested, scan.uncommitted_code);
    others.ignored.0.extend(ruled(|ruling| *ruling == Ruling::SendBack(Hazard::Ignored)));
    others.left_out = ruled(|_| true).into_iter().collect();
    // The user may have restored a contested file during another stop, or a fork may never have had it.
    if let CodeStage::Contested(paths) = &mut work.stage {
        paths
            .retain(|path, contest| *contest != Contest::Unclaimed || others.left_out.covers(path));
        if paths.is_empty() {
            work.stage = CodeStage::Verifying;
        }
    }

    let change = match (actor, work.writing()) {
        (Actor::Writer, Some(writing)) => Change::Written(writing.write),
        (Actor::Hooks | Actor::Checks, _) => Change::Tidied,
        _ => Change::Edited,
    };
    let has_changed = scan.tree != work.tree;
    let head_differs = config.git.commit_each_round && scan.tree != scan.head;
    if (has_changed || head_differs) && state.checkout.start_kept {
        owe_commit(work, change);
    }
    if has_changed && scan.moved_base.is_none() {
        work.advance(change, scan.tree.clone());
    }
    (work.tree, work.seen, work.head, work.unscanned) =
        (scan.tree, scan.seen, Some(scan.head), None);
    let news = writing::act_on(work, &scan.rulings);
    if state.verification.checked_tree.as_ref() != Some(&work.tree) && work.writing().is_none() {
        state.verification.checks.clear();
    }
    state.checkout.head_sha = scan.commit;
    if let Some((commit, tree)) = scan.moved_base {
        follow_base(state, now, commit, tree);
    }
    state.record_all(now, news);
    if !rewritten.is_empty() {
        let names = text::some_of(&rewritten);
        let warning = format!("A gate or a hook writes these, so they stay uncommitted: {names}.");
        state.record(now, EventKind::warning(warning));
    }
}

fn owe_commit(work: &mut Work, change: Change) {
    if work.pending_commit().is_none() {
        let mut commit = PendingCommit::from(change);
        if let CodeStage::Contested(paths) = &work.stage {
            commit.contested = paths.clone();
        }
        work.stage = CodeStage::Committing(commit);
    }
}

/// After a rebase or a merge, what upstream has added must not be taken for part of the change.
pub fn follow_base(state: &mut RunState, now: Timestamp, commit: ObjectId, tree: ObjectId) {
    if let Some(work) = &mut state.work {
        let (label, to) = (ON_NEW_BASE.to_owned(), work.tree.clone());
        work.history.push(Revision { label, from: tree.clone(), to });
        work.base = tree;
    }
    // A judge that remembers a round is shown what has changed since, which would include upstream.
    for conversation in state.agents.conversations.values_mut() {
        conversation.judged_round = None;
    }
    state.rounds.last_mut().into_iter().for_each(|round| round.lapsed = true);
    let news =
        format!("The branch has taken in new commits, so the base is now {}.", commit.short());
    state.record(now, EventKind::note(news));
    state.checkout.base_sha = Some(commit);
}
