//! Which of the wanted turns may run: budgets, rate limits and `loop.maxParallel`.

use std::time::Duration;

use super::{Next, Step, due, retry};
use crate::config::Config;
use crate::model::{
    Actor, Exit, InFlight, LimitReading, Provider, RunState, Stop, Timestamp, Turn,
};
use crate::text::units;

/// A reading of Codex's window is good for this long.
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
        state.in_flight.iter().filter(|flight| matches!(flight.turn, Turn::Handoff { .. }));
    wanted.extend(handoffs.map(|flight| Step::Turn(flight.turn)));

    let is_running =
        |step: &&Step| matches!(step, Step::Turn(turn) if flight(state, *turn).is_some());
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
    if state.drafts.is_empty() && state.goal.has_plan() && reads_limits(state, config) {
        let uses_codex =
            config.seats(state.goal).iter().any(|seat| seat.provider == Provider::Codex);
        if uses_codex && state.invocation.limits == LimitReading::Unread {
            admit(&Step::ReadLimits);
        }
    }
    Next::Steps(due)
}

enum Obstacle {
    First(Step),
    Stop(Stop),
}

fn obstacle(state: &RunState, config: &Config, now: Timestamp, turn: Turn) -> Option<Obstacle> {
    if let Some(flight) = flight(state, turn) {
        // A judge is left to finish: cut short, its spend would buy nothing.
        let streamed = flight.tokens.filter(|_| turn.writes())?;
        return over_tokens(config, state.tokens_used.saturating_add(streamed)).map(Obstacle::Stop);
    }
    if let Some(stop) = over_tokens(config, state.tokens_used).or(over_cost(config, state.cost_usd))
    {
        return Some(Obstacle::Stop(stop));
    }
    let seat = config.seat(turn.role());
    if let Some(wait) = state.invocation.waits.get(&seat.provider) {
        return Some(Obstacle::First(Step::Wait(seat.provider, *wait)));
    }
    if seat.provider != Provider::Codex || seat.endpoint.is_some() || !reads_limits(state, config) {
        return None;
    }
    match state.invocation.limits {
        LimitReading::ReadAt(time) if now.since(time) < READING_LIFE => {
            let window = state.codex_rate_limit.as_ref()?;
            if window.reached_type.is_some() {
                return Some(
                    match retry::plan_wait(state, config, now, seat.provider, window.resets_at) {
                        Ok(wait) => Obstacle::First(Step::Wait(seat.provider, wait)),
                        Err(stop) => Obstacle::Stop(stop),
                    },
                );
            }
            let ceiling = *config.budget.codex_limit_percent;
            (ceiling > 0.0 && window.used_percent >= ceiling).then(|| {
                let message = format!(
                    "Codex's rate-limit window is {:.0}% used, so a turn might not finish. {}",
                    window.used_percent,
                    retry::reset_time(window.resets_at)
                );
                Obstacle::Stop(Exit::RateLimited.because(message).past("--codex-limit-percent 0"))
            })
        }
        _ => Some(Obstacle::First(Step::ReadLimits)),
    }
}

fn reads_limits(state: &RunState, config: &Config) -> bool {
    config.codex.read_rate_limits && state.invocation.limits != LimitReading::Unavailable
}

fn flight(state: &RunState, turn: Turn) -> Option<&InFlight> {
    state.in_flight.iter().find(|flight| flight.turn == turn)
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
        let message =
            format!("Claude's turns have cost ${cost:.2}; budget.maxCostUsd is {ceiling}.");
        Exit::Budget.because(message).past(format!("--budget {}", (cost + ceiling).ceil()))
    })
}

/// Before it stops, a run lets its judges finish and takes stock of the working tree.
fn wind_down(state: &RunState, stop: Stop, wanted: &[Step]) -> Next {
    let worth_finishing: Vec<Step> = (state.in_flight.iter())
        .filter(|flight| matches!(flight.turn, Turn::Judge { .. } | Turn::Answers { .. }))
        .map(|flight| Step::Turn(flight.turn))
        .filter(|step| !stop.exit.is_signal() && wanted.contains(step))
        .collect();
    if !worth_finishing.is_empty() {
        return Next::Steps(worth_finishing);
    }
    let can_scan = !due::needs_checkout(state) && !state.invocation.scan_failed;
    match state.work.as_ref().and_then(|work| work.unsurveyed) {
        Some(actor @ (Actor::Writer | Actor::Gates)) if can_scan => Step::Scan(actor).into(),
        _ => stop.into(),
    }
}
