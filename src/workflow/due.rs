//! The loop itself: what the run needs next, before budgets and limits have their say.

use super::{Next, Step, brakes, conversations, judging, questions, verification};
use crate::config::Config;
use crate::model::{
    Actor, Boundary, Change, CheckStatus, Exit, Goal, Hold, Outcome, Review, Role, Round, RunState,
    Stop, Turn, Work, Write,
};
use crate::text::{self, units};

pub fn wanted(state: &RunState, config: &Config) -> Next {
    if needs_checkout(state) {
        return Step::Checkout.into();
    }
    if let Some(boundary) = state.pause {
        return pause(boundary).into();
    }
    if state.goal.has_plan() && !state.plan_is_approved() {
        return planning(state, config);
    }
    match &state.work {
        _ if state.goal == Goal::Plan => Exit::Done.because("The plan is ready.").into(),
        Some(work) if state.start_kept || !is_writing(state) => coding(state, config, work),
        _ => Step::Baseline.into(),
    }
}

pub fn needs_checkout(state: &RunState) -> bool {
    !state.invocation.checked_out && is_writing(state)
}

/// A stand-alone review leaves the checkout alone until it has something to fix.
fn is_writing(state: &RunState) -> bool {
    let has_begun = state.start_kept || !state.reports.is_empty();
    state.goal == Goal::Change
        || (state.goal == Goal::ReviewAndFix && (has_begun || state.in_worktree))
}

/// Whether what has been found so far will take a writing turn.
pub fn is_fix_coming(state: &RunState, config: &Config) -> bool {
    let has_objections = |round| judging::outcome(state, config, round) != Outcome::Approved;
    verification::failed_check(state).is_some() || state.current_round().is_some_and(has_objections)
}

fn planning(state: &RunState, config: &Config) -> Next {
    let plan = |round| conversations::author_turn(state, config, Turn::Plan { round }).into();
    let Some(draft) = state.draft() else { return plan(0) };
    if let Some(stop) = questions::stop_for_user(state, config) {
        return stop.into();
    }
    if questions::force_revision(state) {
        return plan(state.plan_round + 1);
    }

    // The answerer and the critic start together: most answers leave the plan as it is.
    let mut steps = Vec::new();
    if questions::await_answerer(state, config) {
        steps.push(Step::Turn(Turn::Answers { round: state.plan_round }));
    }
    match &draft.critique {
        None => steps.push(Step::OpenCritique),
        Some(round) => steps.extend(judge_turns(state, config, round, Role::Planner)),
    }
    if !steps.is_empty() {
        return Next::Steps(steps);
    }
    // A critique that passed would have approved the plan, so this one blocks.
    brakes::for_plan(state, config).map_or_else(|| plan(state.plan_round + 1), Next::Stop)
}

fn coding(state: &RunState, config: &Config, work: &Work) -> Next {
    if let Some(actor @ (Actor::Writer | Actor::User | Actor::GatesOrUser)) = work.unsurveyed {
        return Step::Scan(actor).into();
    }
    if let Some(write) = work.unfinished {
        return write_turn(state, config, write);
    }
    if work.refusal.is_some() {
        // What the hook wrote is not the fixer's.
        let scan = work.unsurveyed.map(|hook| Step::Scan(hook).into());
        return scan.unwrap_or_else(|| verify_fix(state, config));
    }
    if let Some(change) = work.uncommitted {
        return Step::Commit(change).into();
    }
    if work.tree == work.base || (state.goal == Goal::Change && state.reports.is_empty()) {
        return match brakes::for_empty_change(state) {
            Some(stop) => stop.into(),
            None => write_turn(state, config, Write::Implement),
        };
    }

    if let Some(step) = verification::before_review(state, config) {
        return step.into();
    }
    let failed = verification::failed_check(state);
    if work.unsurveyed == Some(Actor::Gates) {
        let is_review_next =
            failed.is_none() && !state.final_fix_done && state.current_round().is_none();
        return Next::Steps(
            [Step::Scan(Actor::Gates)]
                .into_iter()
                .chain(is_review_next.then_some(Step::OpenReview))
                .collect(),
        );
    }
    let failed_in_a_repeat = failed.and_then(|check| check.failure.as_ref()).map(|f| f.attempt > 1);
    match state.current_round() {
        _ if failed.is_some() && state.final_fix_done => verify_fix(state, config),
        _ if state.final_fix_done => finish(state).into(),
        Some(round) if failed_in_a_repeat != Some(false) => reviewing(state, config, work, round),
        _ if failed.is_some() => verify_fix(state, config),
        _ => Step::OpenReview.into(),
    }
}

fn reviewing(state: &RunState, config: &Config, work: &Work, round: &Round) -> Next {
    let outcome = judging::outcome(state, config, round);
    let mut steps = judge_turns(state, config, round, Role::Implementer);
    // Repeats are pointless on a tree that is about to be fixed.
    if outcome == Outcome::Approved && (steps.is_empty() || *config.rounds.max_parallel > 1) {
        steps.extend(verification::repeat(state, config));
    }
    if !steps.is_empty() {
        return Next::Steps(steps);
    }
    if work.unsurveyed.is_some() {
        return Step::Scan(Actor::Judges).into();
    }
    let fix = state.review_round + 1;
    match outcome {
        Outcome::Blocked if state.goal == Goal::Review => {
            let ids: Vec<_> = round.blockers().into_iter().map(|finding| finding.id).collect();
            changes_requested(format!("Changes are requested: {}.", text::some_of(&ids))).into()
        }
        Outcome::Blocked => match brakes::for_review(state, config, round) {
            Some(stop) => stop.into(),
            None => write_turn(state, config, Write::Fix(fix)),
        },
        Outcome::Tolerated => write_turn(state, config, Write::FinalFix(fix)),
        Outcome::Approved if verification::failed_check(state).is_some() => {
            verify_fix(state, config)
        }
        Outcome::Approved => finish(state).into(),
    }
}

/// The turns that `round` still needs, and beside them the handoff that `author` would need next.
fn judge_turns(state: &RunState, config: &Config, round: &Round, author: Role) -> Vec<Step> {
    let mut steps: Vec<Step> = judging::awaited_turns(round).map(Step::Turn).collect();
    if !steps.is_empty() {
        steps.extend(conversations::handoff_beside_judges(state, config, author));
    }
    steps
}

fn verify_fix(state: &RunState, config: &Config) -> Next {
    let name = verification::failed_check(state).map_or(verification::HOOK, |check| &check.name);
    if state.goal == Goal::Review {
        return changes_requested(format!("The {name} gate fails.")).into();
    }
    match brakes::for_check(state, config, name) {
        Some(stop) => stop.into(),
        None => write_turn(state, config, Write::VerifyFix(state.verify_round + 1)),
    }
}

fn write_turn(state: &RunState, config: &Config, write: Write) -> Next {
    let owes_carry = state.work.as_ref().is_some_and(|w| w.uncommitted == Some(Change::Carried));
    match () {
        _ if !state.invocation.checked_out => Step::Checkout,
        _ if !state.start_kept => Step::Baseline,
        _ if owes_carry => Step::Commit(Change::Carried),
        _ => conversations::author_turn(state, config, Turn::Write(write)),
    }
    .into()
}

fn changes_requested(message: String) -> Stop {
    Exit::NoConvergence.because(message).holding(Hold::Brake)
}

fn pause(boundary: Boundary) -> Stop {
    let editable = match boundary {
        Boundary::PlanApproved => "PLAN.md",
        _ => "PLAN.md or the code (`git add` any new file)",
    };
    let message =
        format!("Paused at {boundary}, as you asked. Your edits to {editable} will count.");
    Exit::NeedsInput.because(message).holding(Hold::Pause)
}

fn finish(state: &RunState) -> Stop {
    let never_ran: Vec<&str> = (state.gate_outcomes.iter())
        .filter(|check| check.required && check.status == CheckStatus::Unavailable)
        .map(|check| check.name.as_str())
        .collect();
    match never_ran[..] {
        [] => Exit::Done.because(match state.goal {
            _ if state
                .rounds
                .last()
                .is_none_or(|round| !round.reviews.iter().any(Review::is_judged)) =>
            {
                "The change is ready, though no judge has read it."
            }
            Goal::Review => "The change is approved.",
            _ => "The change is ready.",
        }),
        ["verification"] => Exit::Unverified
            .because("Nothing has run the change: no test command is set, and none was found.")
            .past("--verify-command '<your tests>'"),
        _ => Exit::Unverified.because(format!(
            "{} never ran, for want of a command in verify.gates: {}.",
            units::count(never_ran.len(), "required gate"),
            never_ran.join(", ")
        )),
    }
}
