//! Takes a piece of writing from the start of its turn to its commit.

use std::collections::BTreeMap;

use super::ownership::Ruling;
use super::{recompute, verification};
use crate::config::Config;
use crate::model::{
    Account, Actor, Answered, Boundary, Change, CheckFailure, CodeStage, EventKind, ObjectId,
    PathSet, PendingCommit, Report, RunState, Timestamp, Turn, Work, Write, Writing, WritingStep,
};
use crate::text;

/// Does nothing for a turn that is being taken again, which goes on from the same snapshot.
pub fn begin(work: &mut Work, now: Timestamp, write: Write) {
    let mut commit = PendingCommit::from(Change::Written(write));
    let refusal = match &work.stage {
        CodeStage::Writing(_) => return,
        CodeStage::Refused(refused, failure) => {
            // The commit that goes through in the end is still for the earlier turn's work.
            match refused.change {
                Change::Written(_) => commit = refused.clone(),
                _ => commit.contested = refused.contested.clone(),
            }
            Some(*failure.clone())
        }
        _ => None,
    };
    let step = WritingStep::Work { was_cut_short: false };
    start(work, now, (write, step), commit, refusal);
}

fn start(
    work: &mut Work,
    started_at: Timestamp,
    (write, step): (Write, WritingStep),
    commit: PendingCommit,
    refusal: Option<CheckFailure>,
) {
    let (before, listed, files_sent_back) = (work.seen.clone(), Vec::new(), false);
    let writing =
        Writing { write, step, started_at, before, listed, commit, refusal, files_sent_back };
    work.stage = CodeStage::Writing(Box::new(writing));
}

pub fn end_turn(work: &mut Work, has_answer: bool) {
    work.unscanned = Some(Actor::Writer);
    if let CodeStage::Writing(writing) = &mut work.stage
        && let WritingStep::Work { was_cut_short } = &mut writing.step
    {
        *was_cut_short = !has_answer;
    }
}

/// `answer` is the writer's report or, if it gave none that can be used, what it said instead.
pub fn accept(state: &mut RunState, turn: Turn, answer: Result<Account, String>) {
    if let Turn::Write(write) = turn {
        count(state, write);
    }
    let stage = state.work.as_mut().map(|work| &mut work.stage);
    let (Some(CodeStage::Writing(writing)), Some(report)) = (stage, state.reports.last_mut())
    else {
        return;
    };
    let (account, answered) = match answer {
        Err(summary) => (Account { summary, ..Account::default() }, Answered::WithoutReport),
        Ok(account) if matches!(turn, Turn::Files(_)) => (account, Answered::AboutUnlistedFiles),
        Ok(account) => (account, Answered::WithReport),
    };
    writing.listed = account.files.clone();
    let step = std::mem::replace(&mut writing.step, WritingStep::Scan(answered));
    if matches!(step, WritingStep::Ask { lacks_report: false, .. }) {
        return;
    }
    let subject = text::headline(&account.commit_subject, 200);
    let names_the_commit = writing.commit.subject.is_none() || matches!(turn, Turn::Amend(_));
    if names_the_commit && !subject.is_empty() {
        writing.commit.subject = Some(subject);
    }
    if let Some(round) = state.rounds.last_mut() {
        let (raised, said) = (round.findings(), &account.findings);
        round.responses.retain(|old| said.iter().all(|new| new.id != old.id));
        let known = said.iter().filter(|said| raised.iter().any(|finding| finding.id == said.id));
        round.responses.extend(known.cloned());
    }
    report.account.extend(account);
}

/// Records that a writing turn has been taken.
fn count(state: &mut RunState, write: Write) {
    state.reports.push(Report { write, account: Account::default() });
    state.owed.retain(|owed| *owed != write);
    if let (Write::Resolve(_), Some(Work { merge: Some(merge), .. })) = (write, &mut state.work) {
        merge.turns += 1;
    }
    if let (Write::Fix(_) | Write::FinalFix(_), Some(answered)) = (write, state.rounds.last_mut()) {
        answered.fixes += 1;
    }
}

/// Moves on from the scan that follows a writer's answer. Returns what the user should be told.
pub fn act_on(work: &mut Work, rulings: &[(String, Ruling)]) -> Option<EventKind> {
    let CodeStage::Writing(writing) = &mut work.stage else { return None };
    let WritingStep::Scan(answered) = writing.step else { return None };
    let (mut unlisted, mut refused) = (PathSet::default(), BTreeMap::new());
    let mut commit = writing.commit.clone();
    for (path, ruling) in rulings.iter().cloned() {
        match ruling {
            Ruling::Ask => drop(unlisted.0.insert(path)),
            Ruling::SendBack(hazard) => drop(refused.insert(path, hazard)),
            Ruling::Disown => drop(work.others.disowned.0.insert(path)),
            Ruling::Contest(contest) => {
                work.others.disowned.0.insert(path.clone());
                commit.contested.insert(path, contest);
            }
            _ => {}
        }
    }
    let (write, lacks_report) = (writing.write, answered == Answered::WithoutReport);
    let news = if lacks_report {
        writing.step = WritingStep::Ask { unlisted, lacks_report };
        format!("{write} gave no usable report, and is asked for one.")
    } else if !refused.is_empty() {
        let names = text::some_of(&Vec::from_iter(refused.keys()));
        (writing.step, writing.files_sent_back) = (WritingStep::AmendFiles(refused), true);
        format!("{write} lists what vibe does not commit, and is told why: {names}.")
    } else if !unlisted.0.is_empty() {
        let names = text::some_of(&unlisted.names());
        writing.step = WritingStep::Ask { unlisted, lacks_report };
        format!("These changed during {write}, which is asked whether they are its work: {names}.")
    } else {
        work.stage = CodeStage::Committing(commit);
        return None;
    };
    Some(EventKind::note(news))
}

/// `tree` is what was committed, which a hook may have changed.
pub fn committed(state: &mut RunState, config: &Config, now: Timestamp, tree: ObjectId) {
    verification::forget_failures(state, verification::HOOK);
    let Some(work) = &mut state.work else { return };
    let Some(PendingCommit { change, contested, .. }) = work.pending_commit().cloned() else {
        return;
    };
    work.stage =
        if contested.is_empty() { CodeStage::Verifying } else { CodeStage::Contested(contested) };
    work.merge.take_if(|merge| merge.conflicts.is_some());
    if config.git.commit_each_round {
        work.head = Some(tree.clone());
    }
    if change == Change::Carried && state.goal.implements() {
        // The user's own changes are not the run's to answer for.
        (work.base, work.tree) = (tree.clone(), tree);
        state.checkout.base_sha = state.checkout.head_sha.clone();
    } else if tree != work.tree {
        state.verification.checks.clear();
        work.advance(change, tree);
    }
    if let Change::Written(write) = change {
        if matches!(write, Write::FollowUp(_)) && !work.last_change_is(change) {
            let report = write.report_name();
            let warning = format!("{write} has changed nothing. Its report, {report}, says why.");
            state.record(now, EventKind::warning(warning));
        }
        verification::after_writing(state, matches!(write, Write::VerifyFix(_)));
        let boundary = match write {
            Write::Implement | Write::Align | Write::FollowUp(_) | Write::Resolve(_) => {
                Boundary::Implemented
            }
            Write::VerifyFix(_) => Boundary::VerifyRound,
            Write::Fix(_) => Boundary::ReviewRound,
            Write::FinalFix(_) => Boundary::FinalFix,
        };
        recompute::pass(state, config, now, boundary);
    }
}

pub fn content_refused(state: &mut RunState, now: Timestamp, failure: CheckFailure) {
    verification::note_failure(state, now, verification::HOOK, "git commit".into(), &failure);
    if let Some(work) = &mut state.work
        && let Some(commit) = work.pending_commit().cloned()
    {
        work.stage = CodeStage::Refused(commit, Box::new(failure));
    }
}

/// Gives the writer one chance to word the subject again. Returns false if that cannot help.
pub fn message_refused(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    complaint: String,
) -> bool {
    let (Some(work), Some(Report { write, .. })) = (&mut state.work, state.reports.last()) else {
        return false;
    };
    let may_help = |commit: &&PendingCommit| {
        let is_the_writer_s =
            config.git.commit_message.contains("{subject}") && work.merge.is_none();
        is_the_writer_s && !commit.message_sent_back
    };
    let Some(commit) = work.pending_commit().filter(may_help) else { return false };
    let commit = PendingCommit { message_sent_back: true, ..commit.clone() };
    start(work, now, (*write, WritingStep::AmendMessage(complaint)), commit, None);
    state.record(now, EventKind::note("A hook refused the commit's message, which goes back."));
    true
}
