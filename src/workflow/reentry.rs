//! The states that a resume and a fork start from.

use super::{follow_ups, questions, recompute, scans, trials, turns};
use crate::config::Config;
use crate::model::{
    Actor, Boundary, CheckFailure, Checkpoint, CodeStage, DraftFate, EventKind, Exit, FailureKind,
    ForkOrigin, Goal, Hold, InFlight, Merge, ObjectId, PlanStage, PlanVersion, Provider, RunId,
    RunState, Timestamp, Trial, Tried, TurnResult, Work,
};

/// What the user did while the run was stopped.
#[derive(Debug, Default)]
pub struct Reentry {
    /// One entry for each question of the stop; `None` is a blank.
    pub answers: Option<Vec<Option<String>>>,
    pub edited_plan: Option<String>,
    pub note: Option<String>,
    pub implement: bool,
    /// The branch to merge into the run's, and its commit.
    pub update: Option<(String, ObjectId)>,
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
    let (label, provider) = (flight.turn.to_string(), flight.provider);
    if !charge {
        let tokens = std::mem::take(&mut result.usage).this_turn.map(|spend| spend.tokens);
        state.record(now, EventKind::ForcedRelease { label: label.clone(), tokens });
    }
    if result.answer.is_err() {
        result.answer = Err(FailureKind::Cancelled.because("vibe did not live to see it end"));
    }
    let before = state.agents.spent().tokens;
    // The turn ended when its output did, not now.
    let ended = flight.last_output_at.unwrap_or(flight.started_at).max(flight.started_at);
    turns::apply(state, config, ended.min(now), flight.turn, result);
    match state.agents.spent().tokens - before {
        _ if !charge => {}
        0 => state.record(now, EventKind::InterruptedTurn { label, provider }),
        tokens => state.record(now, EventKind::RecoveredSpend { label, provider, tokens }),
    }
}

pub fn reenter(state: &mut RunState, config: &Config, now: Timestamp, reentry: Reentry) {
    trials::abandon(state);
    // The user may have installed or mended what these checks need.
    let was_finished = state.is_finished();
    let is_moot = |failure: &CheckFailure| was_finished || failure.cannot_start.is_some();
    state.verification.checks.retain(|check| !check.failure.as_ref().is_some_and(is_moot));
    let holds = |tried: &Tried| tried.is_reassuring() || tried.trial == Trial::Baseline;
    state.verification.trials.retain(|tried| !was_finished || holds(tried));
    match (state.stop.take().and_then(|stop| stop.hold), reentry.answers) {
        (Some(Hold::Questions(asked)), Some(answers)) => {
            questions::take_user_answers(state, now, &asked, answers)
        }
        (Some(Hold::Pause), _) => state.pause = None,
        (Some(Hold::Brake), _) => release_brake(state),
        (Some(Hold::Contest), _) => state.work.iter_mut().for_each(release_contest),
        _ => {}
    }
    if reentry.implement && state.goal == Goal::Plan {
        state.goal = Goal::Change;
        if state.plan.is_approved() {
            recompute::pass(state, config, now, Boundary::PlanApproved);
            state.pause = None;
        }
    }
    if let Some(text) = reentry.edited_plan {
        adopt_plan(state, now, text);
    }
    state.note = state
        .note
        .take()
        .into_iter()
        .chain(reentry.note)
        .reduce(|old, new| format!("{old}\n\n{new}"));
    if was_finished && !reentry.implement {
        state.used_before = state.used_in_all();
        state.verification.failure_streak.clear();
        follow_ups::take_note(state, now);
    }
    if let (Some(work), Some((branch, commit))) = (&mut state.work, reentry.update) {
        work.merge.get_or_insert(Merge { branch, commit, onto: None, conflicts: None, turns: 0 });
    }
    // Until a writer has begun, the tree is still the user's, and is checked again as such.
    if state.goal.implements() && state.work.is_some() && !state.has_begun_writing() {
        (state.work, state.checkout.start_kept) = (None, false);
        state.plan.draft.take_if(|draft| draft.fate != DraftFate::Open);
    }
    if let Some(work) = &mut state.work {
        work.unscanned = Some(match work.unscanned {
            None | Some(Actor::User) => Actor::User,
            Some(Actor::Writer) => Actor::Writer,
            // No check runs beside the judges in this case.
            Some(Actor::Judges) if !work.others.rewritten.0.is_empty() => Actor::User,
            Some(_) => Actor::ChecksOrUser,
        });
    }
    recompute::recompute(state, config, now);
}

fn release_contest(work: &mut Work) {
    work.stage = CodeStage::Verifying;
    scans::rescan_everything(work);
}

fn release_brake(state: &mut RunState) {
    state.brake_released = true;
    // The user may have mended what a check or hook needs, and running it again costs no tokens.
    // A flaky check is not given the chance to pass by luck.
    let checks = &mut state.verification.checks;
    let mut runs_again = checks.iter().any(|check| check.failure.is_some() && !check.is_flaky());
    checks.retain(|check| check.failure.is_none() || check.is_flaky());
    if let Some(work) = &mut state.work
        && let CodeStage::Refused(commit, _) = &work.stage
    {
        (work.stage, runs_again) = (CodeStage::Committing(commit.clone()), true);
    }
    // The failure is about to be counted again if it is still there.
    if runs_again {
        state.verification.failure_streak.pop();
    }
}

fn adopt_plan(state: &mut RunState, now: Timestamp, text: String) {
    let is_approved = state.plan.is_approved();
    let Some(version) = state.plan.versions.last_mut() else { return };
    let count_commands =
        |plan: &PlanVersion| plan.criteria().iter().filter(|it| it.command.is_some()).count();
    let before = count_commands(version);
    version.edited = Some(text);
    let after = count_commands(version);
    if is_approved {
        state.plan.stage = PlanStage::Approved(version.criteria());
    } else {
        version.critique = None;
    }
    // The code has to be judged against the new plan, and every agent has to be shown it.
    if let Some(round) = state.rounds.last_mut() {
        round.lapsed = true;
    }
    state.agents.conversations.values_mut().for_each(|conversation| conversation.briefed.clear());
    state.record(now, EventKind::note("Your edits to PLAN.md are now the plan of record."));
    if after < before {
        let warning = format!(
            "It has a command for {after} of its acceptance criteria, and had one for {before}. A \
             command is read from the end of a list item, as Run: `<command>`."
        );
        state.record(now, EventKind::warning(warning));
    }
}

/// Turns a checkpoint of one run into the start of another.
pub fn fork(mut state: RunState, at: &Checkpoint, id: RunId, now: Timestamp) -> RunState {
    let spent = state.agents.spent();
    state.forked_from = Some(ForkOrigin {
        run_id: std::mem::replace(&mut state.id, id),
        checkpoint: at.n,
        checkpoint_at: at.at,
        boundary: at.boundary,
        forked_at: now,
        inherited_tokens: spent.tokens,
        inherited_cost_usd: spent.cost_usd.unwrap_or(0.0),
        inherited_codex_tokens: state.agents.tokens_on(Provider::Codex),
        branch_from: at.commit.clone(),
    });
    state.created_at = now;
    // The CLIs keep a conversation as it is now, not as it was then, so every one starts afresh.
    state.agents.conversations.clear();
    state.agents.in_flight.clear();
    let unstarted = Exit::NeedsInput.because("This fork has not been started.").holding(Hold::Fork);
    state.stop = state.stop.filter(|stop| stop.is_finish()).or(Some(unstarted));
    (state.checkout.branch, state.checkout.target, state.checkpoint, state.pause) =
        (None, None, None, None);
    (state.checkout.wanted_branch, state.checkout.wanted_base) = (None, None);
    // The fork keeps the working tree that it finds for itself.
    state.checkout.start_kept = false;
    state
}
