//! What a person may do to a review gate: waive it, have it judged again, or judge it themselves.

use super::{judging, recompute};
use crate::config::Config;
use crate::model::{
    Decision, EventKind, Exception, ExceptionKind, Exit, Judge, Judgement, PlanStage, Review,
    RunState, Source, Timestamp,
};

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum JudgeError {
    #[error("{0} has nothing to judge yet. To go without it, resume with --review-gate {0}=off")]
    NoSubject(Judge),
    #[error("the plan has been approved and the work has begun. To go back, see `vibe fork`")]
    PlanIsPast,
    #[error("the run is finished, so there is nothing left to waive")]
    Finished,
    #[error("{0} has no open request for the input as it is now. `vibe resume` makes one")]
    NoRequest(Judge),
    #[error("the report answers request {given}, which is stale: the current one is {current}")]
    StaleRequest { given: String, current: String },
}

pub fn waive(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    (judge, kind): (Judge, ExceptionKind),
    reason: String,
    by: String,
) -> Result<(), JudgeError> {
    let subject = subject(state, judge)?;
    if state.is_finished() {
        return Err(JudgeError::Finished);
    }
    let exception = Exception { judge, kind, subject, reason, by, at: now };
    state.exceptions.push(exception.clone());
    state.record(now, EventKind::GateWaived { exception });
    recompute::recompute(state, config, now);
    Ok(())
}

/// Drops the judge's verdict and any exception, so that the next resume asks it again.
pub fn retry(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    judge: Judge,
) -> Result<(), JudgeError> {
    let subject = subject(state, judge)?;
    reopen(state, judge, &subject);
    match open_review(state, judge) {
        Ok(review) => {
            // If the review failed part of the way through, its finished parts are kept.
            if review.is_judged() {
                review.parts.iter_mut().for_each(|part| part.judgement = None);
            }
            review.request_id = Review::request_id(judge, &review.input_hash, now);
            (review.source, review.failure) = (Source::Judge, None);
            (review.requested_at, review.completed_at) = (now, None);
            review.reasons.push("you asked for it to be judged again".to_owned());
        }
        Err(_) => state.rejudge.push(judge),
    }
    recompute::recompute(state, config, now);
    Ok(())
}

pub fn import(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    (judge, request): (Judge, &str),
    (decision, mut judgement): (Decision, Judgement),
    by: String,
) -> Result<(), JudgeError> {
    let subject = subject(state, judge)?;
    let review = open_review(state, judge)?;
    if review.request_id != request {
        return Err(JudgeError::StaleRequest {
            given: request.to_owned(),
            current: review.request_id.clone(),
        });
    }
    judging::make_ids_unique(&mut judgement.findings);
    review.source = Source::Imported { decision, by, judgement };
    (review.failure, review.completed_at) = (None, Some(now));
    review.reasons.push("a report was imported".to_owned());
    reopen(state, judge, &subject);
    recompute::recompute(state, config, now);
    Ok(())
}

fn subject(state: &RunState, judge: Judge) -> Result<String, JudgeError> {
    let is_plan = judge.reads_plan();
    if is_plan && state.plan.is_approved() && state.work.is_some() {
        return Err(JudgeError::PlanIsPast);
    }
    let has_code = state.work.as_ref().is_some_and(|work| work.tree != work.base);
    state.subject(judge).filter(|_| is_plan || has_code).ok_or(JudgeError::NoSubject(judge))
}

fn open_review(state: &mut RunState, judge: Judge) -> Result<&mut Review, JudgeError> {
    let subject = state.subject(judge);
    let round = state
        .latest_round_mut(judge)
        .filter(|round| !round.lapsed && Some(&round.subject) == subject.as_ref());
    round.and_then(|round| round.review_mut(judge)).ok_or(JudgeError::NoRequest(judge))
}

/// Takes back whatever rested on the judge's last verdict.
fn reopen(state: &mut RunState, judge: Judge, subject: &str) {
    state.exceptions.retain(|exception| exception.judge != judge || exception.subject != subject);
    let is_current = open_review(state, judge).is_ok();
    if let Some(round) = state.latest_round_mut(judge).filter(|_| is_current) {
        (round.outcome, round.fixes, round.responses) = (None, 0, Vec::new());
    }
    if judge.reads_plan() {
        (state.plan.stage, state.pause) = (PlanStage::Judging, None);
        if let Some(version) = state.plan.versions.last_mut().filter(|_| !is_current) {
            version.critique = None;
        }
    }
    if state.is_finished() {
        state.stop = Some(Exit::NeedsInput.because(format!("{judge} was reopened.")));
    }
}
