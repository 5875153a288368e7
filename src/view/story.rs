//! A run's story, worked out from its state: what ran when, what was found, and who spent what.

use serde::Serialize;

use crate::model::{
    Event, EventKind, Finding, Need, Outcome, Round, RunState, Severity, Spend, Timestamp,
};

/// A turn or a gate's attempt. Times count from the run's start, less the time that it stood stopped.
#[derive(Serialize)]
pub struct Span {
    pub label: String,
    /// A role, or `gate`.
    pub actor: String,
    pub start_ms: u64,
    pub duration_ms: u64,
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    pub succeeded: bool,
}

#[derive(Serialize)]
pub struct FindingFate {
    pub round: String,
    pub severity: Severity,
    pub id: String,
    pub title: String,
    pub location: Option<String>,
    pub fate: &'static str,
}

/// Each event with the working time up to it.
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
    let span = |(end, event): (u64, &Event)| {
        let (label, actor, duration_ms, spend, succeeded) = match (&event.kind, event.kind.turn()) {
            (kind, Some(turn)) => {
                let succeeded = !matches!(kind, EventKind::TurnFailed { .. });
                (
                    turn.label.clone(),
                    turn.role.clone(),
                    turn.duration_ms,
                    (turn.tokens, turn.cost_usd),
                    succeeded,
                )
            }
            (EventKind::GateRan { gate, attempt, passed, duration_ms }, _) => (
                format!("{gate} #{attempt}"),
                "gate".to_owned(),
                *duration_ms,
                (None, None),
                *passed,
            ),
            _ => return None,
        };
        let start_ms = end.saturating_sub(duration_ms);
        Some(Span {
            label,
            actor,
            start_ms,
            duration_ms,
            tokens: spend.0,
            cost_usd: spend.1,
            succeeded,
        })
    };
    let mut spans: Vec<Span> = clocked(state).filter_map(span).collect();
    spans.sort_by_key(|span| span.start_ms);
    spans
}

/// Each role's turns, time and spend, in the order of their first turns.
pub fn spend_by_role(spans: &[Span]) -> Vec<(&str, usize, u64, Spend)> {
    let mut roles: Vec<(&str, usize, u64, Spend)> = Vec::new();
    for span in spans.iter().filter(|span| span.actor != "gate") {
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

/// Each finding once, as it was last raised. Those that are open come first, then the worst.
pub fn findings(state: &RunState) -> Vec<FindingFate> {
    let phases = [
        ("critique", state.plan.critiques().collect::<Vec<_>>()),
        ("review", state.rounds.iter().collect()),
    ];
    let mut fates = Vec::new();
    for (phase, rounds) in phases {
        for (index, round) in rounds.iter().enumerate() {
            let later = &rounds[index + 1..];
            let comes_back = |finding: &Finding| {
                later.iter().any(|round| round.record().findings.iter().any(|f| f.id == finding.id))
            };
            for finding in
                round.record().findings.into_iter().filter(|finding| !comes_back(finding))
            {
                let fate = fate(state, round, later, &finding, phase == "critique");
                let (location, round) = (finding.location(), format!("{phase}-{}", round.number));
                fates.push(FindingFate {
                    round,
                    severity: finding.severity,
                    id: finding.id,
                    title: finding.title,
                    location,
                    fate,
                });
            }
        }
    }
    fates.sort_by_key(|finding| (finding.fate != "open", finding.severity));
    fates
}

fn fate(
    state: &RunState,
    round: &Round,
    later: &[&Round],
    finding: &Finding,
    is_plan: bool,
) -> &'static str {
    let was_judged_again = later.iter().any(|round| round.outcome.is_some());
    let mut waived = round.reviews.iter().filter(|review| matches!(review.need, Need::Waived(_)));
    match () {
        _ if finding.downgraded.is_some() => "downgraded",
        _ if finding.defer => "deferred",
        _ if waived
            .any(|review| review.judgement().findings.iter().any(|f| f.id == finding.id)) =>
        {
            "waived"
        }
        _ if was_judged_again && finding.is_blocker() => "cleared in a later round",
        _ if was_judged_again => "not raised again",
        _ if is_plan && state.plan.is_approved() => "left to the implementer",
        _ if round.outcome == Some(Outcome::Tolerated) && state.final_fix.is_some() => {
            "final fix, not reviewed"
        }
        _ if finding.is_blocker() => "open",
        _ => "follow-up",
    }
}
