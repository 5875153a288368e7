//! `state.json` as scripts read it: the documented fields, worked out from the state, and then the
//! state itself, whose shape may change from one format version to the next.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Judge, Need, Provider, Round, RunState, Timestamp};

/// Raise this, and add to `store::migration`, when a stored run would no longer load whole.
pub const FORMAT_VERSION: u64 = 2;

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(flatten)]
    derived: Value,
    #[serde(flatten)]
    state: &'a RunState,
}

impl<'a> Document<'a> {
    pub fn of(state: &'a RunState) -> Self {
        let (spent, (turn_started_at, last_output_at)) =
            (state.agents.spent(), latest_turn(state).unzip());
        let derived = json!({
            "formatVersion": FORMAT_VERSION,
            "status": state.status(),
            "phase": state.phase(),
            "branch": state.checkout.branch,
            "baseSha": state.checkout.base_sha,
            "costUsd": spent.cost_usd.unwrap_or(0.0),
            "tokensUsed": spent.tokens,
            "codexTokens": state.agents.tokens_on(Provider::Codex),
            "planRound": state.plan.round(),
            "questionRound": state.plan.question_round(),
            "verifyRound": state.verify_round(),
            "reviewRound": state.review_round(),
            "turnStartedAt": turn_started_at,
            "lastOutputAt": last_output_at,
            "gateOutcomes": state.verification.outcomes,
            "reviewCoverage": state.rounds.last().and_then(coverage),
        });
        Self { derived, state }
    }
}

/// When the latest turn began, and when any turn was last heard from.
fn latest_turn(state: &RunState) -> Option<(Timestamp, Option<Timestamp>)> {
    let flights = state.agents.in_flight.iter();
    match flights.clone().map(|flight| flight.started_at).max() {
        Some(start) => Some((start, flights.filter_map(|flight| flight.last_output_at).max())),
        None => state.events.iter().rev().find_map(|event| {
            Some((event.at.minus_millis(event.kind.turn()?.duration_ms), Some(event.at)))
        }),
    }
}

/// Counts only the parts that have been judged.
fn coverage(round: &Round) -> Option<Value> {
    let mut review = round.review(Judge::FinalDiff).filter(|r| r.need == Need::Required)?.clone();
    review.parts.retain(|part| part.judgement.is_some());
    let (files, chunks) = (review.files(), Some(review.parts.len()).filter(|parts| *parts > 0)?);
    let truncated = Vec::from_iter(round.truncated.iter().filter(|file| files.contains(file)));
    Some(
        json!({ "round": round.number + 1, "chunks": chunks, "files": files, "truncated": truncated }),
    )
}
