//! What a run does while a service is limited or away: it waits, fails over, or stops.

use std::time::Duration;

use super::Step;
use crate::config::Config;
use crate::model::{
    EventKind, Exit, LimitReading, LimitWindow, Provider, Role, RunState, Seat, Service, Stop,
    Timestamp, Wait, WaitCause,
};
use crate::text::units;

// Each of these first waits doubles for as long as the trouble lasts.
/// Clocks differ, and a limit that has just reset may still refuse.
const RESET_MARGIN: Duration = Duration::from_secs(2);
/// For a limit that names no reset.
const FIRST_BLIND_WAIT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(2);

const LONGEST_BLIND_WAIT: Duration = Duration::from_secs(15 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// The run gives up after it has waited this long for one outage.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30 * 60);

/// Keeps turns off `service` for as long as `cause` calls for.
pub fn set(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    service: Service,
    cause: WaitCause,
    message: &str,
) {
    let (allowance, has_stand_in) =
        (allowance(state, config), has_stand_in(state, config, service));
    let trouble = state.invocation.troubles.entry(service).or_default();
    let doubled = |first: Duration, most| (first * 2u32.pow(trouble.streak.min(10))).min(most);
    let span = match cause {
        WaitCause::RateLimit { resets_at: Some(reset) } => {
            reset.since(now) + doubled(RESET_MARGIN, LONGEST_BLIND_WAIT)
        }
        // A role that moves starts a new conversation, so it should not move back and forth.
        WaitCause::RateLimit { .. } | WaitCause::Outage if has_stand_in => LONGEST_PAUSE,
        WaitCause::RateLimit { .. } => doubled(FIRST_BLIND_WAIT, LONGEST_BLIND_WAIT).min(allowance),
        WaitCause::Outage => doubled(FIRST_PAUSE, LONGEST_PAUSE)
            .min(LONGEST_OUTAGE.saturating_sub(trouble.waited_in_outage))
            .min(allowance),
        WaitCause::Crash => doubled(FIRST_PAUSE, FIRST_PAUSE * 4),
    };
    // A wait is never empty, so that one which does not fit the allowance is seen to be too long.
    let wait = Wait { until: now.plus(span.max(Duration::from_secs(1))), cause };
    // Another turn may have met the same trouble, and the run may be waiting for it already.
    if trouble.wait.is_none_or(|known| known.cause != cause && known.until < wait.until) {
        (trouble.wait, trouble.streak) = (Some(wait), trouble.streak + 1);
        trouble.message = message.trim_end_matches('.').to_owned();
    }
}

/// Takes in a reading of a rate-limit window.
pub fn read(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    provider: Provider,
    window: LimitWindow,
) {
    let service = Service::Vendor(provider);
    let is_better_left = config.is_too_full(&window) && has_stand_in(state, config, service);
    if window.reached_type.is_some() || is_better_left {
        set(state, config, now, service, WaitCause::RateLimit { resets_at: window.resets_at }, "");
    }
    state.invocation.limits.insert(provider, LimitReading::ReadAt(now));
    state.agents.limits.insert(provider, window);
}

/// The wait that has to come before a turn on `service`, or the stop if the run may not wait so long.
pub fn before_turn(
    state: &RunState,
    config: &Config,
    now: Timestamp,
    service: Service,
) -> Result<Option<Step>, Stop> {
    let Some(trouble) = state.invocation.troubles.get(&service) else { return Ok(None) };
    let Some(wait) = trouble.wait else { return Ok(None) };
    let span = wait.until.since(now);
    let is_too_long = span > allowance(state, config) || allowance(state, config).is_zero();
    let past_allowance = |stop: Stop| {
        let (limit, minutes) = (config.max_wait(), (state.invocation.waited + span).as_secs() / 60);
        let limit = units::duration(limit);
        let message = format!("{} budget.maxWaitMinutes allows {limit} of waiting.", stop.message);
        Stop { message, ..stop }.past(format!("--max-wait-minutes {}", minutes + 15))
    };
    let limited = |resets_at| {
        Exit::RateLimited.because(format!("{service} is rate limited. {}", reset_time(resets_at)))
    };
    let away = || Exit::Error.because(format!("{service} is not answering: {}.", trouble.message));
    match wait.cause {
        WaitCause::RateLimit { resets_at } if !config.budget.wait_on_rate_limit => {
            Err(limited(resets_at).past("--set budget.waitOnRateLimit=true"))
        }
        WaitCause::RateLimit { resets_at } if is_too_long => {
            Err(past_allowance(limited(resets_at)))
        }
        WaitCause::Outage if trouble.waited_in_outage >= LONGEST_OUTAGE => {
            let (stop, waited) = (away(), units::duration(LONGEST_OUTAGE));
            let message =
                format!("{} vibe has waited {waited}. Resume when it is back.", stop.message);
            Err(Stop { message, ..stop })
        }
        WaitCause::Outage if is_too_long => Err(past_allowance(away())),
        _ => Ok(Some(Step::Wait(service, wait))),
    }
}

pub fn begin(state: &mut RunState, now: Timestamp, service: Service, Wait { until, cause }: Wait) {
    state.invocation.troubles.entry(service).or_default().waiting_since = Some(now);
    let wait_ms = until.millis_since(now);
    let provider = match service {
        Service::Vendor(provider) => provider,
        Service::OwnServer(role) => state.agents.seat(role).provider,
    };
    let event = match cause {
        WaitCause::RateLimit { .. } => {
            EventKind::RateLimited { provider, wait_ms, resets_at: until }
        }
        WaitCause::Outage => EventKind::Outage { service: service.to_string(), wait_ms, until },
        WaitCause::Crash => return,
    };
    state.record(now, event);
}

/// Counts the time of a wait that has ended or been cancelled. Any beyond its end was not spent
/// waiting: the machine was asleep.
pub fn end(state: &mut RunState, now: Timestamp, service: Service, Wait { until, cause }: Wait) {
    let Some(trouble) = state.invocation.troubles.get_mut(&service) else { return };
    let spent = trouble.waiting_since.take().map_or(Duration::ZERO, |it| now.min(until).since(it));
    if cause == WaitCause::Outage {
        trouble.waited_in_outage += spent;
    }
    if cause != WaitCause::Crash {
        state.invocation.waited += spent;
    }
}

/// `service` has answered, so its next trouble is a new one.
pub fn forget(state: &mut RunState, service: Service) {
    if let Some(trouble) = state.invocation.troubles.get_mut(&service) {
        (trouble.streak, trouble.waited_in_outage) = (0, Duration::ZERO);
    }
}

/// Drops the waits that are over, and seats each idle role on the provider that is back first.
pub fn refresh(state: &mut RunState, config: &Config, now: Timestamp) {
    for (service, trouble) in &mut state.invocation.troubles {
        if let (Some(_), Service::Vendor(provider)) =
            (trouble.wait.take_if(|it| it.until <= now), service)
        {
            let is_stale =
                |key: &_, reading: &_| key == provider && *reading != LimitReading::Unavailable;
            state.invocation.limits.retain(|key, reading| !is_stale(key, reading));
        }
    }
    let back_at = |state: &RunState, seat: &Seat| {
        let wait = state.invocation.troubles.get(&seat.service())?.wait?;
        (wait.cause != WaitCause::Crash).then_some(wait.until)
    };
    for role in Role::ALL.into_iter().filter(|_| config.budget.failover) {
        if state.agents.in_flight.iter().all(|flight| flight.turn.role() != role) {
            let own = config.seat(role);
            let is_better = |other: &Seat| {
                has_stand_in(state, config, own.service())
                    && back_at(state, other) < back_at(state, &own)
            };
            state.agents.seats[role as usize] =
                config.stand_in(role).filter(is_better).unwrap_or(own);
        }
    }
}

fn has_stand_in(state: &RunState, config: &Config, service: Service) -> bool {
    let Service::Vendor(provider) = service else { return false };
    config.budget.failover && !state.invocation.unfit_to_stand_in.contains(&provider.other())
}

fn allowance(state: &RunState, config: &Config) -> Duration {
    config.max_wait().saturating_sub(state.invocation.waited)
}

pub fn reset_time(resets_at: Option<Timestamp>) -> String {
    match resets_at {
        Some(time) => format!("It resets on {}.", time.local()),
        None => "It did not say when that resets.".to_owned(),
    }
}
