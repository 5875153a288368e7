//! A run's story, worked out from its state: what ran when, and who spent what.

use crate::model::{Event, EventKind, RunState, Spend, Timestamp};

/// The actor of a span that is an attempt of a check. The web page uses it as a CSS class.
pub const CHECK_ACTOR: &str = "gate";

/// A turn, a trial or an attempt of a check. Times count from the run's start, and leave out the time
/// between invocations.
pub struct Span {
    pub label: String,
    /// A role, or [`CHECK_ACTOR`].
    pub actor: String,
    pub start_ms: u64,
    pub duration_ms: u64,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub succeeded: bool,
}

/// Each event, with the milliseconds that the run's invocations had taken up to it.
fn clocked(state: &RunState) -> impl Iterator<Item = (u64, &Event)> {
    let start: (u64, Option<Timestamp>) = (0, None);
    state.events.iter().scan(start, |(clock, last), event| {
        let starts_invocation = matches!(event.kind, EventKind::RunStarted { .. });
        if let Some(last) = last.filter(|_| !starts_invocation) {
            *clock += event.at.millis_since(last);
        }
        let ends_invocation =
            matches!(event.kind, EventKind::Escalation { .. } | EventKind::Error { .. });
        *last = match *last {
            _ if ends_invocation => None,
            _ if starts_invocation => Some(event.at),
            last => last.map(|last| last.max(event.at)),
        };
        Some((*clock, event))
    })
}

pub fn working_millis(state: &RunState) -> u64 {
    clocked(state).last().map_or(0, |(clock, _)| clock)
}

pub fn timeline(state: &RunState) -> Vec<Span> {
    let span = |(end, Event { kind, .. }): (u64, &Event)| {
        let (label, actor, duration_ms) = match (kind, kind.turn()) {
            (_, Some(turn)) => {
                let label = format!("{}{}", turn.label, if turn.draft { " (draft)" } else { "" });
                (label, turn.role.clone(), turn.duration_ms)
            }
            (EventKind::GateRan { gate: check, attempt, duration_ms, .. }, _) => {
                (format!("{check} #{attempt}"), CHECK_ACTOR.to_owned(), *duration_ms)
            }
            (EventKind::TrialRan { label, duration_ms, .. }, _) => {
                (label.clone(), CHECK_ACTOR.to_owned(), *duration_ms)
            }
            _ => return None,
        };
        let start_ms = end.saturating_sub(duration_ms);
        let (tokens, cost_usd) =
            kind.turn().map_or((None, None), |turn| (turn.tokens, turn.cost_usd));
        let failed =
            matches!(kind, EventKind::TurnFailed { .. } | EventKind::GateRan { passed: false, .. });
        Some(Span { label, actor, start_ms, duration_ms, tokens, cost_usd, succeeded: !failed })
    };
    let mut spans: Vec<Span> = clocked(state).filter_map(span).collect();
    spans.sort_by_key(|span| span.start_ms);
    spans
}

/// When the last span ends. It is at least 1, so that a chart can divide by it.
pub fn length_millis(spans: &[Span]) -> u64 {
    spans.iter().map(|span| span.start_ms + span.duration_ms).max().unwrap_or(0).max(1)
}

/// Each role's turns, time and spend, in the order of their first turns.
pub fn spend_by_role(spans: &[Span]) -> Vec<(&str, usize, u64, Spend)> {
    let mut roles: Vec<(&str, usize, u64, Spend)> = Vec::new();
    for span in spans.iter().filter(|span| span.actor != CHECK_ACTOR) {
        let spend = Spend { tokens: span.tokens.unwrap_or(0), cost_usd: span.cost_usd };
        match roles.iter_mut().find(|(role, ..)| *role == span.actor) {
            Some((_, turns, time, total)) => {
                (*turns, *time, *total) = (*turns + 1, *time + span.duration_ms, *total + spend)
            }
            None => roles.push((&span.actor, 1, span.duration_ms, spend)),
        }
    }
    roles
}
