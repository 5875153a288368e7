//! Folds the start and the result of any step into the state.

use super::{
    Step, StepResult, judging, merging, proof, recompute, scans, trials, turns, verification,
    waits, writing,
};
use crate::config::Config;
use crate::model::{
    Actor, EventKind, Exit, FailureKind, Judge, LimitReading, Outcome, Round, RunState, Timestamp,
    TurnResult,
};

pub fn begin(state: &mut RunState, config: &Config, now: Timestamp, step: &Step) {
    match (step, &mut state.work) {
        (Step::Turn(turn), _) => turns::begin(state, config, now, *turn),
        (Step::Wait(service, wait), _) => waits::begin(state, now, *service, *wait),
        (Step::Check { repeat, .. }, Some(work)) => {
            work.unscanned = Some(if *repeat { Actor::Judges } else { Actor::Checks });
            state.verification.checked_tree = Some(work.tree.clone());
        }
        (Step::Trial(_, checks), Some(_)) => state.verification.on_trial = checks.clone(),
        (Step::Commit, Some(work)) => work.unscanned = Some(Actor::Hooks),
        _ => {}
    }
}

pub fn apply(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    step: &Step,
    result: StepResult,
) {
    if let StepResult::Stopped(stop) = &result {
        state.invocation.scan_failed |= matches!(step, Step::Scan(_));
        state.invocation.check_failed |= matches!(step, Step::Check { .. });
        state.invocation.halt.get_or_insert(stop.clone());
    }
    match (step, result) {
        (Step::Turn(turn), StepResult::Turn(result)) => {
            turns::apply(state, config, now, *turn, *result)
        }
        (Step::Turn(turn), _) => {
            let never_ran = TurnResult::failed(FailureKind::Cancelled.because("it did not start"));
            turns::apply(state, config, now, *turn, never_ran);
        }
        (_, StepResult::CheckedOut { target, branch, head, suites }) => {
            state.invocation.checked_out = true;
            if state.verification.suites.is_empty() {
                state.verification.suites = suites;
            }
            (state.checkout.target, state.checkout.branch) = (Some(target), branch);
            // Once there is work, a scan has to see how HEAD has moved since it was last recorded.
            if state.work.is_none() {
                state.checkout.head_sha = head;
            }
        }
        (_, StepResult::Baselined(found)) => scans::baselined(state, found),
        (_, StepResult::Copied) => state.invocation.has_copy = true,
        (Step::Scan(actor), StepResult::Scanned(scan)) => {
            scans::scanned(state, config, now, *actor, *scan)
        }
        (_, StepResult::Committed { head, tree, subject }) => {
            if let (Some(commit), Some(subject)) = (head.clone(), subject) {
                state.record(now, EventKind::Committed { commit, subject });
            }
            state.checkout.head_sha = head;
            writing::committed(state, config, now, tree);
        }
        (_, StepResult::Merged(merged)) => merging::merged(state, now, *merged),
        (_, StepResult::MergeUndone) => merging::undone(state, now),
        (_, StepResult::Unresolved(paths)) => merging::unresolved(state, paths),
        (_, StepResult::ContentRefused(failure)) => writing::content_refused(state, now, failure),
        (_, StepResult::MessageRefused(complaint)) => {
            let stop = Exit::Precondition.because(format!(
                "A hook refused the commit's message: {complaint}\nThe work is kept, and staged. \
                 Set git.commitMessage to a form that the hook takes, or commit it yourself."
            ));
            if !writing::message_refused(state, config, now, complaint) {
                state.invocation.halt.get_or_insert(stop);
            }
        }
        (_, StepResult::Surveyed(footprint, suites)) => {
            (state.verification.footprint, state.verification.suites) = (Some(footprint), suites);
        }
        (Step::Check { name, .. }, StepResult::CheckRan(attempt)) => {
            verification::record_attempt(state, config, now, name, attempt);
        }
        (Step::Trial(trial, checks), StepResult::Tried(run)) => {
            trials::record(state, config, now, (trial, checks), run);
        }
        (Step::Trial(..), _) => trials::abandon(state),
        (Step::OpenCritique, StepResult::Opened(round)) => open_critique(state, config, now, round),
        (_, StepResult::Opened(round)) => open_review(state, config, now, round),
        (Step::ReadLimits(provider), StepResult::Limits(Ok(window))) => {
            waits::read(state, config, now, *provider, window);
        }
        (Step::ReadLimits(provider), StepResult::Limits(Err(reason))) => {
            state.invocation.limits.insert(*provider, LimitReading::Unavailable);
            let note = format!("{provider}'s rate limits are not being read: {reason}");
            state.record(now, EventKind::note(note));
        }
        (Step::Wait(service, wait), _) => waits::end(state, now, *service, *wait),
        _ => {}
    }
    recompute::recompute(state, config, now);
}

fn open_critique(state: &mut RunState, config: &Config, now: Timestamp, mut round: Round) {
    let Some(version) = state.plan.latest() else { return };
    let text = version.edited.as_ref().unwrap_or(&version.plan.plan_md);
    if let Some(finding) = judging::placeholder_finding(text) {
        round.own_findings.push(finding);
        let artifact = format!("plan-{}.json", round.number);
        state.record(now, EventKind::PlanPlaceholderRefused { artifact });
    }
    announce(state, config, now, &mut round);
    if let Some(version) = state.plan.versions.last_mut() {
        version.critique = Some(round);
    }
}

fn open_review(state: &mut RunState, config: &Config, now: Timestamp, mut round: Round) {
    // No judge would raise these again, so they stay until a fix has answered them.
    if let Some(last) = state.rounds.last().filter(|last| last.fixes == 0) {
        round.own_findings = last.own_findings.clone();
    }
    state.rounds.pop_if(|last| last.is_blank());
    for review in &mut round.reviews {
        review.reasons.extend(proof::reasons_to_look(state, config));
        if state.rounds.last().is_some_and(|last| !last.blockers_of(review.judge).is_empty()) {
            review.reasons.push("it has findings of its own to recheck".to_owned());
        }
    }
    if let Some(last) = state.rounds.last().filter(|last| !last.lapsed) {
        let had_final_fix = last.outcome == Some(Outcome::Tolerated) && last.fixes > 0;
        round.judges_final_fix = had_final_fix && !last.judges_final_fix;
        keep_unrebutted(last, &mut round, &state.rejudge);
    }
    announce(state, config, now, &mut round);
    state.rounds.push(round);
}

/// If the tree is the same as in the `last` round, only the parts with a rebuttal are judged again.
fn keep_unrebutted(last: &Round, round: &mut Round, rejudge: &[Judge]) {
    let reviews = round.reviews.iter_mut().filter(|_| round.subject == last.subject);
    for review in reviews.filter(|review| !rejudge.contains(&review.judge) && !review.is_judged()) {
        let Some(earlier) = last.review(review.judge) else { continue };
        // What the judge has inherited goes with its first part.
        let mut inherited = last.inherited_by(review.judge);
        for (part, old) in review.parts.iter_mut().zip(&earlier.parts) {
            let said = old.judgement.as_ref().map(|said| &said.findings[..]);
            let findings = [said.unwrap_or_default(), std::mem::take(&mut inherited)].concat();
            if said.is_some() && last.rebuttals(&findings).is_empty() {
                *part = old.clone();
            }
        }
        review.completed_at = earlier.completed_at.filter(|_| review.is_judged());
    }
}

fn announce(state: &mut RunState, config: &Config, now: Timestamp, round: &mut Round) {
    for review in &mut round.reviews {
        state.rejudge.retain(|judge| *judge != review.judge);
        review.need = judging::need(state, config, review.judge, !review.reasons.is_empty());
    }
    state.record_all(now, judging::opening_events(config, round));
}
