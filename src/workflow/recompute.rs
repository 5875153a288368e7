//! Works out where the plan and the code stand, from what the state now holds.

use super::brakes::{self, History};
use super::{drafts, follow_ups, judging, questions, verification, waits};
use crate::config::Config;
use crate::model::{
    Actor, Boundary, Checkpoint, CodeStage, DraftFate, EventKind, Exit, Goal, Outcome, PlanStage,
    Round, RunState, Stop, Timestamp, Work, Write,
};

pub fn recompute(state: &mut RunState, config: &Config, now: Timestamp) {
    waits::refresh(state, config, now);
    if state.plan.is_pending() {
        recompute_plan(state, config, now);
    }
    drafts::refresh(state, config, now);
    drafts::join_review(state);
    verification::refresh(state, config, now);
    recompute_review(state, config, now);
    let stage = state.work.as_ref().and_then(|work| code_stage(state, config, work));
    if let (Some(work), Some(stage)) = (&mut state.work, stage) {
        work.stage = stage;
    }
    drafts::keep_time(state, now);
    let is_accepted =
        state.work.as_ref().is_some_and(|work| matches!(work.stage, CodeStage::Accepted));
    let would_finish = state.goal == Goal::Plan || (is_accepted && state.goal.writes());
    if would_finish && state.note.is_some() && !state.plan.is_pending() {
        follow_ups::take_note(state, now);
        recompute(state, config, now);
    }
}

fn recompute_plan(state: &mut RunState, config: &Config, now: Timestamp) {
    let Some(critique) = state.plan.latest().map(|version| version.critique.clone()) else {
        return;
    };
    let of_answers = questions::plan_stage(state, config);
    // If the answers may yet change the plan, its critique is only advice and uses up no round.
    let stands = of_answers.is_none() && !questions::await_answerer(state, config);
    state.plan.stage = of_answers.unwrap_or(PlanStage::Judging);
    let Some(mut round) = critique else { return };
    let is_news = reassess(state, config, &mut round, stands);
    let Some(version) = state.plan.versions.last_mut() else { return };
    version.critique = Some(round.clone());
    match round.outcome {
        None => {}
        Some(Outcome::Blocked) => {
            state.plan.stage = PlanStage::Blocked;
            if is_news {
                let is_braked = brakes::for_plan(state, config).is_some();
                let history = History::of(state.plan.critiques());
                state.record_all(now, rejection(config, &round, &history, is_braked));
            }
        }
        Some(_) => {
            let frozen = version.criteria();
            let criteria = frozen.iter().map(|criterion| criterion.id.clone()).collect();
            state.plan.stage = PlanStage::Approved(frozen);
            let (findings, carried) = (round.findings().len(), round.blocker_ids());
            let unjudged = round.required().next().is_none();
            state.record(now, EventKind::PlanApproved { findings, carried, criteria, unjudged });
            drafts::settle(state, now, &round);
            if state.goal == Goal::Change {
                pass(state, config, now, Boundary::PlanApproved);
            }
        }
    }
}

fn recompute_review(state: &mut RunState, config: &Config, now: Timestamp) {
    let Some(mut round) = state.current_round().cloned() else { return };
    let tree_held_still = state.work.as_ref().is_some_and(|work| work.unscanned.is_none());
    let stands = tree_held_still || round.outcome.is_some();
    let is_news = reassess(state, config, &mut round, stands);
    state.rounds.pop();
    state.rounds.push(round.clone());
    match round.outcome.filter(|_| is_news) {
        None => {}
        Some(Outcome::Blocked) => {
            let is_braked = brakes::for_review(state, config, &round).is_some();
            state.record_all(now, rejection(config, &round, &History::of_code(state), is_braked));
        }
        Some(_) if round.required().next().is_none() => {}
        Some(outcome) => {
            let findings = round.findings().len();
            let is_final = round.judges_final_fix;
            state.record(now, EventKind::ReviewApproved { findings, outcome, is_final });
        }
    }
}

/// Brings `round` up to date with the config and the exceptions. Returns whether its outcome changed.
fn reassess(state: &RunState, config: &Config, round: &mut Round, stands: bool) -> bool {
    for review in &mut round.reviews {
        review.need = judging::need(state, config, review.judge, !review.reasons.is_empty());
    }
    let outcome = (stands && round.is_judged()).then(|| judging::outcome(state, config, round));
    std::mem::replace(&mut round.outcome, outcome) != outcome
}

/// What the user is told of a round that blocks. If a brake stops the run, its message says more.
fn rejection(config: &Config, round: &Round, history: &History, is_braked: bool) -> Vec<EventKind> {
    let notices = history.notices(config).into_iter().filter(|_| !is_braked);
    let rejected =
        EventKind::ChangesRequested { round: round.number, blockers: round.blocker_ids() };
    [rejected].into_iter().chain(notices.map(EventKind::warning)).collect()
}

/// The stage that the checks and the reviews put the code in. `None` until it is committed.
fn code_stage(state: &RunState, config: &Config, work: &Work) -> Option<CodeStage> {
    let is_held = matches!(work.stage, CodeStage::Contested(_)) || work.merge.is_some();
    if work.pending_commit().is_some() || is_held {
        return None;
    }
    if let Some(write) = state.owed.first() {
        return Some(CodeStage::Wanting(*write));
    }
    if work.tree == work.base || (state.goal.implements() && state.reports.is_empty()) {
        return Some(CodeStage::Wanting(Write::Implement));
    }
    if verification::before_review(state, config).is_some()
        || matches!(work.unscanned, Some(Actor::Hooks | Actor::Checks))
    {
        return Some(CodeStage::Verifying);
    }
    let failure = state.verification.failed_check().and_then(|check| check.failure.as_ref());
    let as_checks_say = match failure {
        Some(_) => CodeStage::Wanting(Write::VerifyFix(state.verify_round() + 1)),
        None => CodeStage::Accepted,
    };
    // A repeat that fails beside the review waits for it, so that one turn can fix both.
    if failure.is_some_and(|failure| failure.attempt == 1) {
        return Some(as_checks_say);
    }
    let fix = state.review_round() + 1;
    Some(match state.current_round().map(|round| (round, round.outcome)) {
        None if failure.is_some() => as_checks_say,
        _ if work.unscanned.is_some() => CodeStage::Reviewing,
        None | Some((_, None)) => CodeStage::Reviewing,
        Some((round, Some(_))) if verification::beside_review(state, config, round).is_some() => {
            CodeStage::Reviewing
        }
        Some((round, Some(outcome))) if judging::lets_through(round, outcome) => as_checks_say,
        Some((_, Some(Outcome::Blocked))) => CodeStage::Wanting(Write::Fix(fix)),
        Some(_) => CodeStage::Wanting(Write::FinalFix(fix)),
    })
}

/// Marks a point that can be forked from, and pauses there if the user asked for that.
pub fn pass(state: &mut RunState, config: &Config, now: Timestamp, boundary: Boundary) {
    let n = state.checkpoint.as_ref().map_or(1, |last| last.n + 1);
    let holds_the_work = config.git.commit_each_round || state.reports.is_empty();
    let is_beside_draft = state.plan.draft.is_some()
        && matches!(boundary, Boundary::PlanRound | Boundary::PlanApproved);
    let commit = if is_beside_draft { &state.checkout.base_sha } else { &state.checkout.head_sha };
    state.checkpoint = Some(Checkpoint {
        n,
        at: now,
        boundary,
        phase: state.phase(),
        plan_round: state.plan.round(),
        review_round: state.review_round(),
        verify_round: state.verify_round(),
        commit: commit.clone().filter(|_| holds_the_work || is_beside_draft),
    });
    state.record(now, EventKind::Checkpoint { n, boundary });
    // A draft may be waiting at a pause of its own when the plan passes.
    state.pause = config.pauses_at(boundary).then_some(boundary).or(state.pause);
}

/// Records that the run has stopped.
pub fn conclude(state: &mut RunState, config: &Config, now: Timestamp, mut stop: Stop) {
    let is_unaligned = state.plan.draft.as_ref().is_some_and(|it| it.fate == DraftFate::Reworked)
        && (state.owed.contains(&Write::Align) || state.reports.is_empty());
    if state.has_begun_writing() && (state.plan.is_drafted() || is_unaligned) {
        stop.message += "\nThe run's branch holds a draft, written for a plan that has not passed.";
    }
    let (exit, message) = (stop.exit, stop.message.clone());
    if stop.is_finish() && state.note.take().is_some() {
        state.record(
            now,
            EventKind::warning("No turn was left to take, so nobody has read your note."),
        );
    }
    state.stop = Some(stop);
    match exit {
        Exit::Done | Exit::Unverified => pass(state, config, now, Boundary::Complete),
        Exit::Error => state.record(now, EventKind::Error { message }),
        _ => state.record(now, EventKind::Escalation { code: exit.code(), message }),
    }
}
