//! Which of the wanted turns may run: budgets, rate limits and `loop.maxParallel`.

use std::time::Duration;

use super::{Next, Step, due, waits};
use crate::config::Config;
use crate::model::{Actor, Exit, LimitReading, PlanStage, RunState, Seat, Stop, Timestamp, Turn};
use crate::text::units;

/// A reading of a rate-limit window is good for this long.
const READING_LIFE: Duration = Duration::from_secs(60);

pub fn admit(state: &RunState, config: &Config, now: Timestamp, wanted: Next) -> Next {
    let halt = state.invocation.halt.clone();
    let mut wanted = match wanted {
        Next::Steps(steps) => steps,
        // A signal does not undo a finish, and the other stops will come again on resume.
        Next::Stop(stop) if stop.is_finish() => return stop.into(),
        Next::Stop(stop) => return wind_down(state, halt.unwrap_or(stop), &[]),
    };
    if let Some(halt) = halt {
        return wind_down(state, halt, &wanted);
    }
    // A handoff that began beside a judge is worth finishing for as long as the run goes on.
    let handoffs =
        state.agents.in_flight.iter().filter(|flight| matches!(flight.turn, Turn::Handoff { .. }));
    wanted.extend(handoffs.map(|flight| Step::Turn(flight.turn)));

    let is_running =
        |step: &&Step| matches!(step, Step::Turn(turn) if state.agents.flight(*turn).is_some());
    let mut due: Vec<Step> = Vec::new();
    let mut admit = |step: &Step| {
        let is_new = !due.contains(step);
        due.extend(is_new.then(|| step.clone()));
        is_new
    };
    let running = wanted.iter().filter(is_running).filter(|step| admit(step)).count();
    let mut free_slots = (*config.rounds.max_parallel as usize).saturating_sub(running);
    for step in &wanted {
        let obstacle = match step {
            Step::Turn(turn) => obstacle(state, config, now, *turn),
            _ => None,
        };
        match (obstacle, step) {
            // A handoff is never worth stopping or waiting for while other work is wanted.
            (Some(_), Step::Turn(Turn::Handoff { .. })) if wanted.len() > 1 => {}
            (Some(Obstacle::Stop(stop)), _) => return wind_down(state, stop, &wanted),
            (Some(Obstacle::First(step)), _) => drop(admit(&step)),
            (None, Step::Turn(_)) if free_slots == 0 => {}
            (None, Step::Turn(_)) => free_slots -= usize::from(admit(step)),
            (None, _) => drop(admit(step)),
        }
    }
    // The first reading is taken beside the planner, where it costs no time.
    if matches!(state.plan.stage, PlanStage::Unwritten) {
        let is_unread = |seat: &&Seat| {
            seat.watches_limit
                && config.takes_part(seat.role, state.goal)
                && !state.invocation.limits.contains_key(&seat.provider)
        };
        for seat in state.agents.seats.iter().filter(is_unread) {
            admit(&Step::ReadLimits(seat.provider));
        }
    }
    Next::Steps(due)
}

enum Obstacle {
    First(Step),
    Stop(Stop),
}

fn obstacle(state: &RunState, config: &Config, now: Timestamp, turn: Turn) -> Option<Obstacle> {
    if let Some(flight) = state.agents.flight(turn) {
        // Only a writer is stopped in mid-turn. Its work so far stays, but a judge's would be lost.
        let streamed = flight.tokens.filter(|_| turn.writes())?;
        return over_tokens(config, state.used().tokens.saturating_add(streamed))
            .map(Obstacle::Stop);
    }
    if let Some(stop) =
        over_tokens(config, state.used().tokens).or(over_cost(config, state.used().cost_usd))
    {
        return Some(Obstacle::Stop(stop));
    }
    let seat = state.agents.seat(turn.role());
    let provider = seat.provider;
    match waits::before_turn(state, config, now, seat.service()) {
        Ok(Some(wait)) => return Some(Obstacle::First(wait)),
        Err(stop) => return Some(Obstacle::Stop(stop)),
        Ok(None) if !seat.watches_limit => return None,
        Ok(None) => {}
    }
    match state.invocation.limits.get(&provider) {
        Some(LimitReading::Unavailable) => None,
        Some(LimitReading::ReadAt(time)) if now.since(*time) < READING_LIFE => {
            let window = state.agents.limits.get(&provider)?;
            config.is_too_full(window).then(|| {
                let message = format!(
                    "{provider}'s rate-limit window is {:.0}% used, so a turn might not finish. {}",
                    window.used_percent,
                    waits::reset_time(window.resets_at)
                );
                Obstacle::Stop(Exit::RateLimited.because(message).past("--codex-limit-percent 0"))
            })
        }
        _ => Some(Obstacle::First(Step::ReadLimits(provider))),
    }
}

fn over_tokens(config: &Config, used: u64) -> Option<Stop> {
    let ceiling = *config.budget.max_tokens;
    (ceiling > 0 && used > ceiling).then(|| {
        let (used_text, ceiling_text) = (units::tokens(used), units::tokens(ceiling));
        let message =
            format!("The run has used {used_text} tokens; budget.maxTokens is {ceiling_text}.");
        Exit::Budget.because(message).past(format!("--max-tokens {}", used.saturating_add(ceiling)))
    })
}

fn over_cost(config: &Config, cost: f64) -> Option<Stop> {
    let ceiling = *config.budget.max_cost_usd;
    (cost > ceiling).then(|| {
        let message = format!("The turns have cost ${cost:.2}; budget.maxCostUsd is {ceiling}.");
        Exit::Budget.because(message).past(format!("--budget {}", (cost + ceiling).ceil()))
    })
}

/// Before it stops, a run lets its judges finish, replaces the build output of a trial, and takes
/// stock of the working tree.
fn wind_down(state: &RunState, stop: Stop, wanted: &[Step]) -> Next {
    let follows_trial = |step: &&Step| match step {
        Step::Check { name, .. } => state.verification.stale.contains(name),
        _ => false,
    };
    let real_runs = wanted.iter().filter(follows_trial).filter(|_| !state.invocation.check_failed);
    let worth_finishing: Vec<Step> = (state.agents.in_flight.iter())
        .filter(|flight| matches!(flight.turn, Turn::Judge { .. } | Turn::Answers { .. }))
        .map(|flight| Step::Turn(flight.turn))
        .chain(real_runs.cloned())
        .filter(|step| !stop.exit.is_signal() && wanted.contains(step))
        .collect();
    if !worth_finishing.is_empty() {
        return Next::Steps(worth_finishing);
    }
    let can_scan = !due::needs_checkout(state) && !state.invocation.scan_failed;
    match state.work.as_ref().and_then(|work| work.unscanned) {
        Some(actor @ (Actor::Writer | Actor::Hooks | Actor::Checks)) if can_scan => {
            Step::Scan(actor).into()
        }
        _ => stop.into(),
    }
}
