//! The states that a resume and a fork start from.

use super::{questions, recompute, turns};
use crate::config::Config;
use crate::model::{
    Actor, Boundary, Checkpoint, EventKind, Exit, FailureKind, ForkOrigin, Goal, Hold, InFlight,
    RunId, RunState, Timestamp, TurnResult,
};

/// What the user did while the run was stopped.
#[derive(Debug, Default)]
pub struct Reentry {
    /// One entry for each question of the stop; `None` is a blank.
    pub answers: Option<Vec<Option<String>>>,
    pub edited_plan: Option<String>,
    pub note: Option<String>,
    pub implement: bool,
}

/// Takes in what is left of a turn that was in flight when vibe died. `charge` is false when
/// another process may still own the turn's spend.
pub fn recover(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    flight: &InFlight,
    mut result: TurnResult,
    charge: bool,
) {
    let (label, provider) = (flight.label.clone(), flight.provider);
    if !charge {
        let tokens = std::mem::take(&mut result.usage).this_turn.map(|spend| spend.tokens);
        state.record(now, EventKind::ForcedRelease { label: label.clone(), tokens });
    }
    if result.answer.is_err() {
        result.answer = Err(FailureKind::Cancelled.because("vibe did not live to see it end"));
    }
    let before = state.tokens_used;
    // The turn ended when its output did, not now.
    let ended = flight.last_output_at.unwrap_or(flight.started_at).max(flight.started_at);
    turns::apply(state, config, ended.min(now), flight.turn, result);
    if let Some(work) = state.work.as_mut().filter(|_| flight.turn.writes()) {
        work.stopped_at = Some(ended).max(state.last_activity_at);
    }
    match state.tokens_used - before {
        _ if !charge => {}
        0 => state.record(now, EventKind::InterruptedTurn { label, provider }),
        tokens => state.record(now, EventKind::RecoveredSpend { label, provider, tokens }),
    }
}

pub fn reenter(state: &mut RunState, config: &Config, now: Timestamp, reentry: Reentry) {
    match (state.stop.take().and_then(|stop| stop.hold), reentry.answers) {
        (Some(Hold::Questions(asked)), Some(answers)) => {
            questions::take_user_answers(state, now, &asked, answers)
        }
        (Some(Hold::Pause), _) => state.pause = None,
        (Some(Hold::Brake), _) => release_brake(state),
        _ => {}
    }
    if reentry.implement && state.goal == Goal::Plan {
        state.goal = Goal::Change;
        if state.plan_is_approved() {
            recompute::pass(state, config, now, Boundary::PlanApproved);
            state.pause = None;
        }
    }
    if let Some(text) = reentry.edited_plan {
        adopt_plan(state, now, text);
    }
    state.note = reentry.note.or(state.note.take());
    // Until a writer has begun, the tree is still the user's, and is checked again as such.
    let is_untouched =
        state.reports.is_empty() && state.work.as_ref().is_some_and(|w| w.unfinished.is_none());
    if state.goal == Goal::Change && is_untouched {
        (state.work, state.start_kept) = (None, false);
    }
    if let Some(work) = &mut state.work {
        work.unsurveyed = Some(match work.unsurveyed {
            Some(Actor::Writer) => Actor::Writer,
            None | Some(Actor::User) => Actor::User,
            Some(Actor::Judges) if work.gates_rewrite => Actor::User,
            Some(Actor::Gates | Actor::Judges | Actor::GatesOrUser) => Actor::GatesOrUser,
        });
        work.stopped_at = work.stopped_at.or(state.last_activity_at);
    }
    recompute::recompute(state, config, now);
}

fn release_brake(state: &mut RunState) {
    state.brake_released = true;
    // The user may have mended what a gate or hook needs, and running it again costs no tokens.
    // A flaky gate is not given the chance to pass by luck.
    let before = state.checks.len();
    state.checks.retain(|check| check.failure.is_none() || check.is_flaky());
    let was_refused = state.work.as_mut().and_then(|work| work.refusal.take()).is_some();
    if was_refused || state.checks.len() < before {
        state.failure_streak.pop();
    }
}

fn adopt_plan(state: &mut RunState, now: Timestamp, text: String) {
    let is_approved = state.plan_is_approved();
    let Some(draft) = state.drafts.last_mut() else { return };
    draft.edited = Some(text);
    if !is_approved {
        draft.critique = None;
    }
    // The code was judged against another plan, and nobody has been told of this one.
    if let Some(round) = state.rounds.last_mut() {
        round.lapsed = true;
    }
    state.final_fix_done = false;
    state.conversations.values_mut().for_each(|conversation| conversation.briefed.clear());
    state.record(now, EventKind::note("Your edits to PLAN.md are now the plan of record."));
}

/// Turns a checkpoint of one run into the start of another.
pub fn fork(mut state: RunState, at: &Checkpoint, id: RunId, now: Timestamp) -> RunState {
    state.forked_from = Some(ForkOrigin {
        run_id: std::mem::replace(&mut state.id, id),
        checkpoint: at.n,
        checkpoint_at: at.at,
        boundary: at.boundary,
        forked_at: now,
        inherited_tokens: state.tokens_used,
        inherited_cost_usd: state.cost_usd,
        inherited_codex_tokens: state.codex_tokens,
        branch_from: at.commit.clone(),
    });
    state.created_at = now;
    // The CLIs keep a conversation as it is now, not as it was then, so every one starts afresh.
    state.conversations.clear();
    state.in_flight.clear();
    let unstarted = Exit::NeedsInput.because("This fork has not been started.");
    state.stop = state.stop.filter(|stop| stop.is_finish()).or(Some(unstarted));
    (state.branch, state.target, state.checkpoint, state.pause) = (None, None, None, None);
    // The fork keeps the working tree that it finds for itself.
    state.start_kept = false;
    state
}
