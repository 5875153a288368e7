//! What a person may do to a review gate: waive it, have it judged again, or judge it themselves.

use super::{judging, settle};
use crate::config::Config;
use crate::model::{
    Decision, EventKind, Exception, ExceptionKind, Exit, Judgement, Review, ReviewGate, RunState,
    Source, Status, Timestamp,
};

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum GateError {
    #[error("{0} has nothing to judge yet. To go without it, resume with --review-gate {0}=off")]
    NoSubject(ReviewGate),
    #[error("the plan has been approved and the work has begun. To go back, see `vibe fork`")]
    PlanIsPast,
    #[error("the run is finished, so there is nothing left to waive")]
    Finished,
    #[error("{0} has no open request for the input as it is now. `vibe resume` makes one")]
    NoRequest(ReviewGate),
    #[error("the report answers request {given}, which is stale: the current one is {current}")]
    StaleRequest { given: String, current: String },
}

pub fn waive(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    (gate, kind): (ReviewGate, ExceptionKind),
    reason: String,
    by: String,
) -> Result<(), GateError> {
    let subject = subject(state, gate)?;
    if state.stop.as_ref().is_some_and(|stop| stop.is_finish()) {
        return Err(GateError::Finished);
    }
    let exception = Exception { gate, kind, subject, reason, by, at: now };
    state.exceptions.push(exception.clone());
    state.record(now, EventKind::GateWaived { exception });
    resettle(state, config, now);
    Ok(())
}

/// Drops the gate's verdict and any exception, so that the next resume asks its judge again.
pub fn retry(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    gate: ReviewGate,
) -> Result<(), GateError> {
    let subject = subject(state, gate)?;
    reopen(state, gate, &subject);
    match open_review(state, gate) {
        Ok(review) => {
            // What did finish of a failed review has been paid for, and stays.
            if review.is_judged() {
                review.parts.iter_mut().for_each(|part| part.judgement = None);
            }
            review.request_id = Review::request_id(gate, &review.input_hash, now);
            (review.source, review.failure) = (Source::Judge, None);
            (review.requested_at, review.completed_at) = (now, None);
            review.reasons.push("you asked for it to be judged again".to_owned());
        }
        Err(_) => state.rejudge.push(gate),
    }
    resettle(state, config, now);
    Ok(())
}

pub fn import(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    (gate, request): (ReviewGate, &str),
    (decision, mut judgement): (Decision, Judgement),
    by: String,
) -> Result<(), GateError> {
    let subject = subject(state, gate)?;
    let review = open_review(state, gate)?;
    if review.request_id != request {
        return Err(GateError::StaleRequest {
            given: request.to_owned(),
            current: review.request_id.clone(),
        });
    }
    judging::make_ids_unique(&mut judgement.findings);
    review.source = Source::Imported { decision, by, judgement };
    (review.failure, review.completed_at) = (None, Some(now));
    review.reasons.push("a report was imported".to_owned());
    reopen(state, gate, &subject);
    resettle(state, config, now);
    Ok(())
}

fn subject(state: &RunState, gate: ReviewGate) -> Result<String, GateError> {
    let is_plan = gate == ReviewGate::ArchitecturePlan;
    if is_plan && state.goal.has_plan() && state.work.is_some() {
        return Err(GateError::PlanIsPast);
    }
    let has_code = state.work.as_ref().is_some_and(|work| work.tree != work.base);
    state.subject(gate).filter(|_| is_plan || has_code).ok_or(GateError::NoSubject(gate))
}

fn open_review(state: &mut RunState, gate: ReviewGate) -> Result<&mut Review, GateError> {
    let subject = state.subject(gate);
    let round = state
        .latest_round_mut(gate)
        .filter(|round| !round.lapsed && Some(&round.subject) == subject.as_ref());
    round.and_then(|round| round.review_mut(gate)).ok_or(GateError::NoRequest(gate))
}

/// Takes back whatever rested on the gate's last word.
fn reopen(state: &mut RunState, gate: ReviewGate, subject: &str) {
    state.exceptions.retain(|exception| exception.gate != gate || exception.subject != subject);
    let is_current = open_review(state, gate).is_ok();
    if let Some(round) = state.latest_round_mut(gate).filter(|_| is_current) {
        (round.outcome, round.fixes) = (None, 0);
    }
    if gate == ReviewGate::ArchitecturePlan {
        (state.acceptance_criteria, state.pause) = (None, None);
        if let Some(draft) = state.drafts.last_mut().filter(|_| !is_current) {
            draft.critique = None;
        }
    }
    state.final_fix_done = false;
    if state.stop.as_ref().is_some_and(|stop| stop.is_finish()) {
        state.stop = Some(Exit::NeedsInput.because(format!("{gate} was reopened.")));
        state.status = Status::NeedsInput;
    }
}

/// The run stays stopped, so its status stays too.
fn resettle(state: &mut RunState, config: &Config, now: Timestamp) {
    let status = state.status;
    settle::settle(state, config, now);
    state.status = status;
}
