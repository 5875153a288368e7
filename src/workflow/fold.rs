//! Folds the start and the result of any step into the state.

use super::{Step, StepResult, judging, recompute, retry, scans, turns, verification, writing};
use crate::config::Config;
use crate::model::{
    Actor, EventKind, Exit, FailureKind, LimitReading, Round, RunState, Timestamp, TurnResult,
};

pub fn begin(state: &mut RunState, now: Timestamp, step: &Step) {
    match (step, &mut state.work) {
        (Step::Turn(turn), _) => turns::begin(state, now, *turn),
        (Step::Wait(provider, wait), _) => retry::begin_wait(state, now, *provider, *wait),
        (Step::Check { repeat, .. }, Some(work)) => {
            work.unscanned = Some(if *repeat { Actor::Judges } else { Actor::Checks });
            state.verification.checked_tree = Some(work.tree.clone());
        }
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
        (_, StepResult::CheckedOut { target, branch, head, detected_command }) => {
            state.invocation.checked_out = true;
            let known = &mut state.verification.detected_command;
            *known = known.take().or(detected_command);
            (state.checkout.target, state.checkout.branch) = (Some(target), branch);
            // Once there is work, a scan has to see how HEAD has moved since it was last recorded.
            if state.work.is_none() {
                state.checkout.head_sha = head;
            }
        }
        (_, StepResult::Baselined(found)) => scans::baselined(state, found),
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
        (Step::Check { name, .. }, StepResult::CheckRan { duration_ms, failure }) => {
            verification::record_attempt(state, config, now, name, duration_ms, failure);
        }
        (Step::OpenCritique, StepResult::Opened(round)) => open_critique(state, config, now, round),
        (_, StepResult::Opened(round)) => open_review(state, config, now, round),
        (Step::ReadLimits(provider), StepResult::Limits(Ok(window))) => {
            state.invocation.limits.insert(*provider, LimitReading::ReadAt(now));
            state.agents.limits.insert(*provider, window);
        }
        (Step::ReadLimits(provider), StepResult::Limits(Err(reason))) => {
            state.invocation.limits.insert(*provider, LimitReading::Unavailable);
            let note = format!("{provider}'s rate limits are not being read: {reason}");
            state.record(now, EventKind::note(note));
        }
        (Step::Wait(provider, wait), StepResult::Waited) => {
            state.invocation.waits.retain(|key, pending| (key, &*pending) != (provider, wait));
            let is_stale = |key: &_, reading: &_| {
                wait.for_limit && key == provider && *reading != LimitReading::Unavailable
            };
            state.invocation.limits.retain(|key, reading| !is_stale(key, reading));
        }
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
    state.rounds.pop_if(|last| last.is_blank());
    for review in &mut round.reviews {
        let previous = state.rounds.last().and_then(|previous| previous.review(review.judge));
        let findings = previous.map(|previous| previous.judgement().findings).unwrap_or_default();
        if findings.iter().any(|finding| finding.is_blocker()) {
            review.reasons.push("it has findings of its own to recheck".to_owned());
        }
    }
    announce(state, config, now, &mut round);
    state.rounds.push(round);
}

fn announce(state: &mut RunState, config: &Config, now: Timestamp, round: &mut Round) {
    for review in &mut round.reviews {
        state.rejudge.retain(|judge| *judge != review.judge);
        review.need = judging::need(state, config, review.judge, !review.reasons.is_empty());
    }
    state.record_all(now, judging::opening_events(config, round));
}
