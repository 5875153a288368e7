//! Folds the start and the result of an agent's turn into the state.

use super::{conversations, judging, questions, retry};
use crate::config::Config;
use crate::model::{
    Activity, Actor, Boundary, Change, ContextSize, Conversation, EventKind, Failure, FailureKind,
    InFlight, Judge, Judgement, Plan, PlanVersion, Product, Provider, Report, RunState, Spend,
    Timestamp, Turn, TurnRecord, TurnResult, Write,
};
use crate::text;

pub fn begin(state: &mut RunState, config: &Config, now: Timestamp, turn: Turn) {
    let key = conversations::conversation_key(config, turn);
    let conversation = conversations::conversation(state, config, turn);
    let seat = config.seat(turn.role());
    let model = match (turn, &conversation.context) {
        // The model that grew a conversation is the one that is sure to hold it.
        (Turn::Handoff { .. }, Some(size)) => size.model.clone(),
        _ => seat.model,
    };
    state.conversations.insert(key.clone(), conversation);
    state.turns_started += 1;
    state.in_flight.push(InFlight {
        turn,
        label: turn.to_string(),
        sequence: state.turns_started,
        provider: seat.provider,
        model,
        conversation: key,
        started_at: now,
        last_output_at: None,
        tokens: None,
    });
    if let (Turn::Judge { .. }, Some(work)) = (turn, &mut state.work) {
        work.unsurveyed = Some(Actor::Judges);
    }
}

pub fn apply(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    turn: Turn,
    mut result: TurnResult,
) {
    let Some(index) = state.in_flight.iter().position(|flight| flight.turn == turn) else { return };
    let flight = state.in_flight.remove(index);
    if flight.provider == Provider::Codex {
        let configured = config.codex.context_window.as_deref().copied();
        result.activity.context_window = configured.or(result.activity.context_window);
    }
    if result.answer.is_ok() && judging::could_not_look(turn, &result.activity) {
        let complaint =
            "every tool call was denied; Read, Grep and Glob are there to read the code";
        result.answer = Err(FailureKind::ToolsDenied.because(complaint));
    }
    let stored = state.conversations.remove(&flight.conversation);
    let mut conversation = stored.unwrap_or(Conversation::new(flight.provider));
    let spend = account(state, &flight, &mut conversation, &result);
    state.record_all(now, result.notices.iter().map(EventKind::warning));
    state.record(now, turn_event(&flight, now, spend, &result));

    if let (Turn::Write(write), Some(work)) = (turn, &mut state.work) {
        work.unsurveyed = Some(Actor::Writer);
        work.unfinished = result.answer.is_err().then_some(write);
    }
    match (turn, result.answer) {
        (Turn::Handoff { .. }, answer) => end_handoff(state, now, &mut conversation, answer),
        (_, Ok(product)) => {
            conversation.handoff_failed = false;
            if !conversation.briefed.contains(&turn.role()) {
                conversation.briefed.push(turn.role());
            }
            if let Turn::Judge { round, .. } = turn {
                conversation.judged_round = Some(round);
            }
            accept(state, config, now, turn, product, &result.activity);
        }
        (_, Err(failure)) => {
            if matches!(failure.kind, FailureKind::ConversationLost | FailureKind::ToolsBroken) {
                conversation = Conversation {
                    handoff: conversation.handoff,
                    ..Conversation::new(flight.provider)
                };
            }
            if let Turn::Judge { judge, .. } = turn
                && failure.kind != FailureKind::Cancelled
                && let Some(review) =
                    state.latest_round_mut(judge).and_then(|round| round.review_mut(judge))
            {
                review.failure = Some(failure.message.clone());
            }
            retry::react(state, config, now, turn, &failure);
        }
    }
    state.conversations.insert(flight.conversation, conversation);
}

/// Charges the turn to the run, and notes what it has shown about its conversation.
fn account(
    state: &mut RunState,
    flight: &InFlight,
    conversation: &mut Conversation,
    result: &TurnResult,
) -> Option<Spend> {
    let spend = conversations::charge(&mut conversation.charged, result.usage);
    let Spend { tokens, cost_usd } = spend.unwrap_or_default();
    state.tokens_used = state.tokens_used.saturating_add(tokens);
    state.cost_usd = to_millionths(state.cost_usd + cost_usd.unwrap_or(0.0));
    if flight.provider == Provider::Codex {
        state.codex_tokens = state.codex_tokens.saturating_add(tokens);
    }
    conversation.id = result.conversation_id.clone().or(conversation.id.take());
    if conversation.id.is_none() {
        // The next turn starts another conversation, with a total of its own.
        conversation.charged = Spend::default();
    }
    if let Some(tokens) = result.activity.context_tokens {
        let earlier = conversation.context.take().filter(|size| size.model == flight.model);
        let window = result.activity.context_window.or(earlier.and_then(|size| size.window));
        conversation.context = Some(ContextSize { tokens, window, model: flight.model.clone() });
    }
    spend
}

fn to_millionths(dollars: f64) -> f64 {
    (dollars * 1e6).round() / 1e6
}

fn turn_event(
    flight: &InFlight,
    now: Timestamp,
    spend: Option<Spend>,
    result: &TurnResult,
) -> EventKind {
    let turn = TurnRecord {
        label: flight.label.clone(),
        role: flight.turn.role_name(),
        provider: flight.provider,
        model: flight.model.clone(),
        duration_ms: now.millis_since(flight.started_at),
        tokens: spend.map(|spend| spend.tokens),
        cost_usd: spend.and_then(|spend| spend.cost_usd).map(to_millionths),
        context_ratio: result.activity.context_ratio(),
        activity: Activity { last_tool: None, ..result.activity.clone() },
    };
    match (&result.answer, flight.provider) {
        (Ok(_), Provider::Claude) => EventKind::ClaudeTurn(turn),
        (Ok(_), Provider::Codex) => EventKind::CodexTurn(turn),
        (Err(failure), _) => EventKind::TurnFailed {
            turn,
            error: text::clip(&failure.message, 200),
            cancelled: failure.kind == FailureKind::Cancelled,
        },
    }
}

/// A handoff only saves tokens, so its failure never stops the run.
fn end_handoff(
    state: &mut RunState,
    now: Timestamp,
    conversation: &mut Conversation,
    answer: Result<Product, Failure>,
) {
    match answer {
        Ok(Product::Text(summary)) if !summary.trim().is_empty() => {
            state.handoffs.push(summary);
            let rotation = state.handoffs.len();
            let context_tokens = conversation.context.as_ref().map_or(0, |size| size.tokens);
            state.record(now, EventKind::SessionRotated { rotation, context_tokens });
            *conversation = Conversation {
                handoff: Some(rotation),
                ..Conversation::new(conversation.provider)
            };
        }
        Err(failure) if failure.kind == FailureKind::Cancelled => {}
        _ => conversation.handoff_failed = true,
    }
}

fn accept(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    turn: Turn,
    product: Product,
    activity: &Activity,
) {
    state.invocation.retries.remove(&turn.to_string());
    state.invocation.limit_hits = 0;
    state.note = None;
    if turn.role().is_author() {
        state.brake_released = false;
    }
    match (turn, product) {
        (Turn::Plan { round }, Product::Plan(plan)) => {
            accept_plan(state, config, now, round, plan, activity)
        }
        (Turn::Answers { .. }, Product::Answers(answers)) => {
            questions::take_answers(state, config, now, answers)
        }
        (Turn::Judge { judge, round, part }, Product::Judgement(mut judgement)) => {
            judging::vet(state, &mut judgement, judge, activity);
            state.record_all(now, judging::finding_events(turn, &judgement));
            accept_judgement(state, now, judge, round, part.unwrap_or(1), judgement);
        }
        (Turn::Write(write), Product::Text(text)) => accept_report(state, Report { write, text }),
        _ => {}
    }
}

fn accept_plan(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    round: u32,
    plan: Plan,
    activity: &Activity,
) {
    state.plan_round = round;
    questions::enter(state, &plan.open_questions);
    let unresearched =
        activity.used_no_tool() && state.draft().is_none_or(|draft| draft.unresearched);
    state.drafts.push(PlanVersion { plan, unresearched, ..PlanVersion::default() });
    if round > 0 {
        super::recompute::pass(state, config, now, Boundary::PlanRound);
    }
}

fn accept_judgement(
    state: &mut RunState,
    now: Timestamp,
    judge: Judge,
    round: u32,
    part: u32,
    judgement: Judgement,
) {
    let round = state.latest_round_mut(judge).filter(|latest| latest.number == round);
    let Some(review) = round.and_then(|round| round.review_mut(judge)) else { return };
    if let Some(part) = review.parts.get_mut(part.saturating_sub(1) as usize) {
        part.judgement = Some(judgement);
    }
    if review.is_judged() {
        review.failure = None;
        review.completed_at = Some(now);
    }
}

fn accept_report(state: &mut RunState, report: Report) {
    let write = report.write;
    state.reports.push(report);
    match write {
        Write::Implement => {}
        Write::VerifyFix(round) => state.verify_round = round,
        Write::Fix(round) | Write::FinalFix(round) => {
            state.review_round = round;
            state.final_fix_done = matches!(write, Write::FinalFix(_));
            if let Some(answered) = state.rounds.last_mut() {
                answered.fixes += 1;
            }
        }
    }
    // A failed gate runs again even on the same tree: the fix may lie outside it.
    state.checks.retain(|check| check.failure.is_none());
    if let Some(work) = &mut state.work {
        work.refusal = None;
        // After a refused commit, the one that goes through is still for the first turn's work.
        work.uncommitted = work
            .uncommitted
            .filter(|owed| *owed != Change::Edited)
            .or(Some(Change::Written(write)));
    }
}
