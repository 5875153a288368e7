//! What follows a failed turn: a wait, another try or a stop.

use super::waits;
use crate::config::Config;
use crate::model::{Exit, Failure, FailureKind, RunState, Seat, Stop, Timestamp, Turn, WaitCause};

enum Response {
    Nothing,
    /// No turn is tried on the service for a while. `waits` says how long, and when the run gives up.
    Wait(WaitCause),
    /// The run stops once this many attempts at the turn have failed in this way.
    Attempts(usize),
}

/// The policy for every kind of failure.
fn response(kind: FailureKind) -> Response {
    use FailureKind::*;
    match kind {
        Cancelled => Response::Nothing,
        RateLimited { resets_at } => Response::Wait(WaitCause::RateLimit { resets_at }),
        Outage => Response::Wait(WaitCause::Outage),
        Crashed | Silent | Malformed | ConversationLost => Response::Attempts(3),
        // The second attempt differs: it has a fresh conversation, or is told what was wrong.
        Rejected | AnswerTooLong | ToolsDenied => Response::Attempts(2),
        Refused | NotPaidFor | Login | UnknownModel | TimedOut | ToolsBroken | EmptyRejection
        | Fatal => Response::Attempts(1),
    }
}

/// Whether the conversation would bring the same failure on every later turn.
pub fn spoils_conversation(kind: FailureKind) -> bool {
    use FailureKind::*;
    matches!(kind, ConversationLost | Rejected | Refused | ToolsBroken)
}

/// How long the next attempt at `turn` may be silent. A model may just be slow, so it doubles.
pub fn max_quiet(state: &RunState, config: &Config, turn: Turn) -> Option<std::time::Duration> {
    Some(config.max_quiet()? * 2u32.pow(count(state, turn, FailureKind::Silent) as u32))
}

pub fn react(state: &mut RunState, config: &Config, now: Timestamp, turn: Turn, failure: &Failure) {
    let seat = state.agents.seat(turn.role()).clone();
    let wait = |state: &mut RunState, cause| {
        waits::set(state, config, now, seat.service(), cause, &failure.message);
    };
    let allowed = match response(failure.kind) {
        Response::Nothing => return,
        Response::Wait(cause) => return wait(state, cause),
        Response::Attempts(allowed) => allowed,
    };
    state.invocation.failures.entry(turn.to_string()).or_default().push(failure.clone());
    if count(state, turn, failure.kind) >= allowed {
        let stop = give_up(state, turn, &seat, failure, allowed);
        state.invocation.halt.get_or_insert(stop);
    } else if failure.kind == FailureKind::Crashed {
        wait(state, WaitCause::Crash);
    }
}

fn count(state: &RunState, turn: Turn, kind: FailureKind) -> usize {
    state.invocation.failures_of(turn).iter().filter(|failure| failure.kind == kind).count()
}

/// The stop, with the way on that suits the failure.
fn give_up(state: &RunState, turn: Turn, seat: &Seat, failure: &Failure, attempts: usize) -> Stop {
    let (Seat { role, provider, .. }, other) = (seat, seat.provider.other());
    let cause = failure.message.trim_end_matches('.');
    let error = |advice: &str| {
        Exit::Error.because(format!("{turn} failed on {provider}: {cause}. {advice}"))
    };
    let move_role = format!("--role {role}:provider={other}");
    match failure.kind {
        FailureKind::Login | FailureKind::NotPaidFor if seat.endpoint.is_some() => {
            error(&format!("Check roles.{role}.apiKeyEnv, and the account on that server."))
        }
        FailureKind::Login => error(&format!(
            "Log in again with `{}`, or resume with --only {other}.",
            provider.login_command()
        )),
        FailureKind::NotPaidFor => {
            error(&format!("Waiting will not help. Mend that, or go on without {provider}."))
                .past(format!("--only {other}"))
        }
        FailureKind::Refused => {
            error("The same request would be refused again. Explain it with --note, or move the role.")
                .past(move_role)
        }
        FailureKind::Rejected => error("A fresh conversation was rejected too. Mend that, then resume."),
        FailureKind::AnswerTooLong => {
            error("It was asked for a shorter answer. Split the task, or lower the role's effort.")
        }
        FailureKind::UnknownModel if seat.model_flag().is_none() || seat.endpoint.is_some() => {
            error(&format!("Name a model that it has in {}.", seat.model_key))
        }
        FailureKind::UnknownModel => error(&format!("{} is {:?}.", seat.model_key, seat.model))
            .past(to_default_model(state, seat)),
        FailureKind::TimedOut => error(&format!("The limit is {}.", seat.timeout_key))
            .past(format!("--role {role}:timeoutMs={}", (seat.timeout * 2).as_millis())),
        FailureKind::ToolsDenied => Exit::Precondition
            .because(format!(
                "{turn} was denied every tool call, so its answer does not count. Look for deny \
                 rules in {provider}'s settings."
            ))
            .past(move_role),
        FailureKind::ToolsBroken => Exit::Precondition.because(format!(
            "{turn} could not run a single command, so its answer does not count: {cause}. \
             `vibe doctor` says how to mend that."
        )),
        FailureKind::EmptyRejection => Exit::NoConvergence.because(format!(
            "{turn} has twice given nothing to act on: {cause}. A resume asks again, and `vibe gate \
             skip` goes on without it."
        )),
        FailureKind::Fatal => error("Mend that, then resume."),
        _ => error(&format!("That was attempt {attempts} of {attempts}.")),
    }
}

/// The flags that take every role off the model that `refused` has.
fn to_default_model(state: &RunState, refused: &Seat) -> String {
    let has_it =
        |seat: &&Seat| (seat.service(), &seat.model) == (refused.service(), &refused.model);
    let flag = |seat: &Seat| match seat.model_key.starts_with("roles.") {
        true => format!("--role {}:model=default", seat.role),
        false => format!("--{}-model default", seat.provider),
    };
    let flags = state.agents.seats.iter().filter(has_it).map(flag);
    Vec::from_iter(std::collections::BTreeSet::from_iter(flags)).join(" ")
}
