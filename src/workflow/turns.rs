//! Folds the start and the result of an agent's turn into the state.

use super::{conversations, questions, recompute, retry, verdicts, waits, writing};
use crate::config::Config;
use crate::model::{
    Activity, Actor, Boundary, ContextSize, Conversation, EventKind, Failure, FailureKind, Goal,
    InFlight, PlanVersion, Product, Role, RunState, Seat, Spend, Timestamp, Turn, TurnRecord,
    TurnResult,
};
use crate::text;

pub fn begin(state: &mut RunState, config: &Config, now: Timestamp, turn: Turn) {
    let key = conversations::conversation_key(state, turn);
    let conversation = conversations::conversation(state, turn);
    let seat = state.agents.seat(turn.role());
    let model = match (turn, &conversation.context) {
        // A handoff uses the model that grew the conversation, whose window is sure to hold it.
        (Turn::Handoff { .. }, Some(size)) => size.model.clone(),
        _ => seat.model.clone(),
    };
    let (role, from, to) = (seat.role, config.provider(seat.role), seat.provider);
    state.record_all(now, (from != to).then_some(EventKind::Failover { role, from, to }));
    state.agents.turns_started += 1;
    state.agents.in_flight.push(InFlight {
        turn,
        sequence: state.agents.turns_started,
        provider: conversation.provider,
        model,
        conversation: key.clone(),
        started_at: now,
        last_output_at: None,
        tokens: None,
        is_draft: state.plan.is_drafted() && !turn.examines_plan() && turn.role() != Role::Planner,
    });
    state.agents.conversations.insert(key, conversation);
    match (turn, &mut state.work) {
        (Turn::Judge { .. }, Some(work)) if !turn.examines_plan() => {
            work.unscanned = Some(Actor::Judges)
        }
        (Turn::Write(write), Some(work)) => writing::begin(work, now, write),
        _ => {}
    }
}

pub fn apply(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    turn: Turn,
    mut result: TurnResult,
) {
    let Some(flight) = state.agents.flight(turn).cloned() else { return };
    state.agents.in_flight.retain(|other| other.turn != turn);
    let configured = state.agents.seat(turn.role()).context_window;
    result.activity.context_window = configured.or(result.activity.context_window);
    if let Ok(Product::Judgement(judgement)) = &result.answer
        && let Some(failure) = verdicts::refusal(state, turn, judgement, &result.activity)
    {
        result.answer = Err(failure);
    }
    let stored = state.agents.conversations.remove(&flight.conversation);
    let mut conversation = stored.unwrap_or(Conversation::new(flight.provider));
    let spend = account(state, &flight, &mut conversation, &result);
    state.record_all(now, result.notices.iter().map(EventKind::warning));
    state.record(now, turn_event(&flight, now, spend, &result));

    if let Some(work) = state.work.as_mut().filter(|_| turn.writes()) {
        writing::end_turn(work, result.answer.is_ok());
    }
    match (turn, result.answer) {
        (Turn::Handoff { .. }, answer) => end_handoff(state, now, &mut conversation, answer),
        (_, Ok(product)) => {
            (conversation.handoff_failed, conversation.follow_ups_seen) =
                (false, state.follow_ups.len());
            if !conversation.briefed.contains(&turn.role()) {
                conversation.briefed.push(turn.role());
            }
            if let Turn::Judge { round, .. } = turn {
                conversation.judged_round = Some(round);
            }
            accept(state, config, now, &flight, product, &result.activity);
        }
        (_, Err(failure)) => {
            if retry::spoils_conversation(failure.kind) {
                conversation.start_afresh(conversation.handoff);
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
    state.agents.conversations.insert(flight.conversation, conversation);
}

/// Charges the turn to the run, and notes what it has shown about its conversation.
fn account(
    state: &mut RunState,
    flight: &InFlight,
    conversation: &mut Conversation,
    result: &TurnResult,
) -> Option<Spend> {
    let spend = conversations::charge(&mut conversation.charged, result.usage);
    let total = state.agents.spend.entry(flight.provider).or_default();
    *total = *total + spend.unwrap_or_default();
    if let Some(draft) = state.plan.draft.as_mut().filter(|_| flight.is_draft) {
        draft.spent = draft.spent + spend.unwrap_or_default();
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

fn turn_event(
    flight: &InFlight,
    now: Timestamp,
    spend: Option<Spend>,
    result: &TurnResult,
) -> EventKind {
    let turn = TurnRecord {
        label: flight.turn.to_string(),
        role: flight.turn.role_name(),
        provider: flight.provider,
        model: flight.model.clone(),
        duration_ms: now.millis_since(flight.started_at),
        tokens: spend.map(|spend| spend.tokens),
        cost_usd: spend.and_then(|spend| spend.rounded().cost_usd),
        draft: flight.is_draft,
        context_ratio: result.activity.context_ratio(),
        activity: Activity { last_tool: None, ..result.activity.clone() },
    };
    match &result.answer {
        Ok(_) => EventKind::turn_succeeded(turn),
        Err(failure) => EventKind::TurnFailed {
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
            state.agents.handoffs.push(summary);
            let rotation = state.agents.handoffs.len();
            let context_tokens = conversation.context.as_ref().map_or(0, |size| size.tokens);
            state.record(now, EventKind::SessionRotated { rotation, context_tokens });
            conversation.start_afresh(Some(rotation));
        }
        Err(failure) if failure.kind == FailureKind::Cancelled => {}
        _ => conversation.handoff_failed = true,
    }
}

fn accept(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    flight: &InFlight,
    product: Product,
    activity: &Activity,
) {
    let turn = flight.turn;
    state.invocation.failures.remove(&turn.to_string());
    waits::forget(state, state.agents.seat(turn.role()).service());
    // A judge cannot act on a note, so it is kept for an author, if the run has one.
    let may_use_note = turn.role().is_author() || state.goal == Goal::Review;
    state.note.take_if(|_| turn.is_shown_the_note() && may_use_note);
    if turn.role().is_author() {
        state.brake_released = false;
    }
    match (turn, product) {
        (Turn::Plan { round }, Product::Plan(plan)) => {
            let unresearched = activity.used_no_tool()
                && state.plan.latest().is_none_or(|version| version.unresearched);
            let asked = plan.open_questions.clone();
            state.plan.versions.push(PlanVersion { plan, unresearched, ..PlanVersion::default() });
            questions::enter(state, &asked);
            if round > 0 {
                recompute::pass(state, config, now, Boundary::PlanRound);
            }
        }
        (Turn::Answers { .. }, Product::Answers(answers)) => {
            questions::take_answers(state, config, now, answers)
        }
        (_, Product::Judgement(judgement)) => {
            // A turn that is recovered after a kill may have run on another seat than the present one.
            let (provider, model) = (flight.provider, flight.model.clone());
            let by = Seat { provider, model, ..state.agents.seat(turn.role()).clone() }.agent();
            verdicts::accept(state, now, turn, (judgement, by), activity);
        }
        (_, Product::Account(account)) => writing::accept(state, turn, Ok(account)),
        (_, Product::Text(prose)) => writing::accept(state, turn, Err(prose)),
        _ => {}
    }
}
