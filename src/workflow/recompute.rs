//! Draws the conclusions that follow from what the state now holds.

use super::brakes::{self, History};
use super::{judging, questions, verification};
use crate::config::Config;
use crate::model::{
    Boundary, Checkpoint, Coverage, EventKind, Exit, Goal, Judge, Need, Outcome, Phase, Round,
    RunState, Status, Stop, Timestamp,
};

pub fn recompute(state: &mut RunState, config: &Config, now: Timestamp) {
    if state.goal.has_plan() && !state.plan_is_approved() {
        recompute_plan(state, config, now);
    }
    verification::refresh(state, config, now);
    if !state.final_fix_done {
        recompute_review(state, config, now);
    }
    update_phase(state);
}

fn recompute_plan(state: &mut RunState, config: &Config, now: Timestamp) {
    let Some(mut round) = state.draft().and_then(|draft| draft.critique.clone()) else { return };
    // A critique of a plan that its answers have overtaken is advice; it does not use up a round.
    let stands = !questions::await_answerer(state, config)
        && questions::stop_for_user(state, config).is_none()
        && !questions::force_revision(state);
    let news = reassess(state, config, &mut round, stands);
    let (findings, blockers) = (round.findings().len(), blocker_ids(&round));
    let number = round.number;
    let Some(draft) = state.drafts.last_mut() else { return };
    draft.critique = Some(round);
    match news {
        None => {}
        Some(Outcome::Blocked) => {
            state.record(now, EventKind::ChangesRequested { round: number, blockers });
            if brakes::for_plan(state, config).is_none() {
                let notices = History::of(state.critiques()).notices(config);
                state.record_all(now, notices.into_iter().map(EventKind::warning));
            }
        }
        Some(_) => {
            let frozen = draft.plan.acceptance_criteria.clone();
            let criteria = frozen.iter().map(|criterion| criterion.id.clone()).collect();
            state.acceptance_criteria = Some(frozen);
            state.record(now, EventKind::PlanApproved { findings, carried: blockers, criteria });
            if state.goal == Goal::Change {
                pass(state, config, now, Boundary::PlanApproved);
            }
        }
    }
}

fn recompute_review(state: &mut RunState, config: &Config, now: Timestamp) {
    let Some(mut round) = state.current_round().cloned() else { return };
    let tree_held_still = state.work.as_ref().is_some_and(|work| work.unsurveyed.is_none());
    let stands = tree_held_still || round.outcome.is_some();
    let news = reassess(state, config, &mut round, stands);
    state.review_coverage = coverage(&round);
    state.rounds.pop();
    state.rounds.push(round.clone());
    match news {
        None => {}
        Some(Outcome::Blocked) => {
            state.record(
                now,
                EventKind::ChangesRequested { round: round.number, blockers: blocker_ids(&round) },
            );
            if brakes::for_review(state, config, &round).is_none() {
                let notices = History::of(&state.rounds).notices(config);
                state.record_all(now, notices.into_iter().map(EventKind::warning));
            }
        }
        Some(_) if round.required().next().is_none() => {}
        Some(outcome) => state
            .record(now, EventKind::ReviewApproved { findings: round.findings().len(), outcome }),
    }
}

/// Brings `round` up to date with the config and the exceptions. Returns its outcome if that is new.
fn reassess(state: &RunState, config: &Config, round: &mut Round, stands: bool) -> Option<Outcome> {
    for review in &mut round.reviews {
        review.need = judging::need(state, config, review.judge, !review.reasons.is_empty());
    }
    let outcome = (stands && round.is_judged()).then(|| judging::outcome(state, config, round));
    let before = std::mem::replace(&mut round.outcome, outcome);
    outcome.filter(|_| outcome != before)
}

fn blocker_ids(round: &Round) -> Vec<String> {
    round.blockers().into_iter().map(|finding| finding.id).collect()
}

/// Counts only the parts that have been judged.
fn coverage(round: &Round) -> Option<Coverage> {
    let mut review = round.review(Judge::FinalDiff).filter(|r| r.need == Need::Required)?.clone();
    review.parts.retain(|part| part.judgement.is_some());
    let files = review.files();
    let truncated = round.truncated.iter().filter(|file| files.contains(file)).cloned().collect();
    (!review.parts.is_empty()).then_some(Coverage {
        round: round.number + 1,
        chunks: review.parts.len(),
        files,
        truncated,
    })
}

/// Marks a point that can be forked from, and pauses there if the user asked for that.
pub fn pass(state: &mut RunState, config: &Config, now: Timestamp, boundary: Boundary) {
    if boundary != Boundary::Complete {
        update_phase(state);
    }
    let n = state.checkpoint.as_ref().map_or(1, |last| last.n + 1);
    let holds_the_work = config.git.commit_each_round || state.reports.is_empty();
    state.checkpoint = Some(Checkpoint {
        n,
        at: now,
        boundary,
        phase: state.phase,
        plan_round: state.plan_round,
        review_round: state.review_round,
        verify_round: state.verify_round,
        commit: state.head_sha.clone().filter(|_| holds_the_work),
    });
    state.record(now, EventKind::Checkpoint { n, boundary });
    state.pause = config.pauses_at(boundary).then_some(boundary);
}

fn update_phase(state: &mut RunState) {
    (state.phase, state.status) = match state.goal {
        Goal::Plan => (Phase::Planning, Status::Planning),
        Goal::Change if !state.plan_is_approved() => (Phase::Planning, Status::Planning),
        Goal::Change if state.reports.is_empty() => (Phase::Implementing, Status::Implementing),
        _ => (Phase::Reviewing, Status::Reviewing),
    };
}

/// Records that the run has stopped.
pub fn conclude(state: &mut RunState, config: &Config, now: Timestamp, stop: Stop) {
    let message = stop.message.clone();
    match stop.exit {
        Exit::Done | Exit::Unverified => {
            state.phase = Phase::Complete;
            state.status = if state.goal == Goal::Plan { Status::Planned } else { Status::Done };
            pass(state, config, now, Boundary::Complete);
        }
        Exit::Error => {
            state.status = Status::Error;
            state.record(now, EventKind::Error { message });
        }
        exit => {
            let failed_preflight = matches!(
                state.events.last().map(|event| &event.kind),
                Some(EventKind::PreflightFailed { .. })
            );
            state.status = match exit {
                Exit::NeedsInput => Status::NeedsInput,
                _ if failed_preflight => Status::Error,
                _ => Status::Stalled,
            };
            state.record(now, EventKind::Escalation { code: exit.code(), message });
        }
    }
    state.stop = Some(stop);
}
