//! What follows a failed turn: a wait, another try or a stop.

use std::time::Duration;

use crate::config::Config;
use crate::model::{
    EventKind, Exit, Failure, FailureKind, Provider, RunState, Stop, Timestamp, Turn, Wait,
};
use crate::text::units;

const MAX_ATTEMPTS: u32 = 3;
const FIRST_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Clocks differ, and a limit that has just reset may still refuse.
const RESET_MARGIN: Duration = Duration::from_secs(2);
/// The wait for a limit that names no reset. It doubles each time.
const FIRST_BLIND_WAIT: Duration = Duration::from_secs(60);
const LONGEST_BLIND_WAIT: Duration = Duration::from_secs(15 * 60);

pub fn react(state: &mut RunState, config: &Config, now: Timestamp, turn: Turn, failure: &Failure) {
    let seat = state.agents.seat(turn.role()).clone();
    let (provider, cause) = (seat.provider, failure.message.trim_end_matches('.'));
    let error = |advice: String| {
        Exit::Error.because(format!("{turn} failed on {provider}: {cause}. {advice}"))
    };
    let stop = match failure.kind {
        FailureKind::Cancelled => return,
        // Another turn has already met this limit.
        FailureKind::RateLimited { .. }
            if state.invocation.waits.get(&provider).is_some_and(|w| w.for_limit) =>
        {
            return;
        }
        FailureKind::RateLimited { resets_at } => {
            match plan_wait(state, config, now, provider, resets_at) {
                Ok(wait) => {
                    state.invocation.waits.insert(provider, wait);
                    return;
                }
                Err(stop) => stop,
            }
        }
        FailureKind::Transient | FailureKind::Malformed | FailureKind::ConversationLost => {
            let complaint = (failure.kind == FailureKind::Malformed).then_some(cause);
            let attempts = count_attempt(state, turn, complaint);
            if attempts < MAX_ATTEMPTS {
                if failure.kind == FailureKind::Transient {
                    let until = now.plus(FIRST_RETRY_PAUSE * attempts.pow(3));
                    let pause = Wait { until, for_limit: false };
                    state.invocation.waits.entry(provider).or_insert(pause);
                }
                return;
            }
            error(format!("That was attempt {MAX_ATTEMPTS} of {MAX_ATTEMPTS}."))
        }
        // A judge gets one more try, since it may only have asked for a tool that it is not allowed.
        FailureKind::ToolsDenied if count_attempt(state, turn, Some(cause)) == 1 => return,
        FailureKind::ToolsDenied => {
            let message = format!(
                "{turn} was denied every tool call, so its answer does not count. Look for deny \
                 rules in {provider}'s settings."
            );
            let way_round = format!("--role {}:provider={}", seat.role, provider.other());
            Exit::Precondition.because(message).past(way_round)
        }
        FailureKind::EmptyRejection => Exit::NoConvergence.because(format!(
            "{turn} has twice given nothing to act on: {cause}. A resume asks again, and `vibe gate \
             skip` goes on without it."
        )),
        FailureKind::TimedOut => error(format!("The limit is {}.", seat.timeout_key))
            .past(format!("--role {}:timeoutMs={}", seat.role, (seat.timeout * 2).as_millis())),
        FailureKind::Login => error(format!("Log in again with `{}`.", provider.login_command())),
        FailureKind::UnknownModel => error(format!("{} is {:?}.", seat.model_key, seat.model))
            .past(format!("--role {}:model=default", seat.role)),
        FailureKind::ToolsBroken => Exit::Precondition.because(format!(
            "{turn} could not run a single command, so its answer does not count: {cause}. \
             `vibe doctor` says how to mend that."
        )),
        FailureKind::Fatal => error("Mend that, then resume.".to_owned()),
    };
    state.invocation.halt.get_or_insert(stop);
}

/// Returns how many attempts at `turn` have now failed. The next one is told the `complaint`.
fn count_attempt(state: &mut RunState, turn: Turn, complaint: Option<&str>) -> u32 {
    let retry = state.invocation.retries.entry(turn.to_string()).or_default();
    (retry.attempts, retry.complaint) = (retry.attempts + 1, complaint.map(str::to_owned));
    retry.attempts
}

/// The wait for a rate limit, or the stop if the run may not wait that long.
pub fn plan_wait(
    state: &RunState,
    config: &Config,
    now: Timestamp,
    provider: Provider,
    resets_at: Option<Timestamp>,
) -> Result<Wait, Stop> {
    let allowance = config.max_wait().saturating_sub(state.invocation.waited);
    let backoff = |first: Duration| {
        (first * 2u32.pow(state.invocation.limit_hits.min(10))).min(LONGEST_BLIND_WAIT)
    };
    let span = match resets_at {
        Some(reset) => reset.since(now) + backoff(RESET_MARGIN),
        None => backoff(FIRST_BLIND_WAIT).min(allowance),
    };
    let stop =
        Exit::RateLimited.because(format!("{provider} is rate limited. {}", reset_time(resets_at)));
    if !config.budget.wait_on_rate_limit {
        Err(stop.past("--set budget.waitOnRateLimit=true"))
    } else if span > allowance || span.is_zero() {
        let minutes = (state.invocation.waited + span).as_secs() / 60 + 15;
        let limit = units::duration(config.max_wait());
        let message = format!("{} budget.maxWaitMinutes allows {limit} of waiting.", stop.message);
        Err(Stop { message, ..stop }.past(format!("--max-wait-minutes {minutes}")))
    } else {
        Ok(Wait { until: now.plus(span), for_limit: true })
    }
}

pub fn begin_wait(state: &mut RunState, now: Timestamp, provider: Provider, wait: Wait) {
    state.invocation.waits.insert(provider, wait);
    if wait.for_limit {
        state.invocation.waited += wait.until.since(now);
        state.invocation.limit_hits += 1;
        let wait_ms = wait.until.millis_since(now);
        state.record(now, EventKind::RateLimited { provider, wait_ms, resets_at: wait.until });
    }
}

pub fn reset_time(resets_at: Option<Timestamp>) -> String {
    match resets_at {
        Some(time) => format!("It resets on {}.", time.local()),
        None => "It did not say when that resets.".to_owned(),
    }
}
