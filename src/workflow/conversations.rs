//! Which conversation a turn belongs to, what it is charged, and when it is started afresh.

use super::Step;
use crate::config::Config;
use crate::model::{Conversation, Role, RunState, Seat, Spend, Turn, Usage};

/// Stands in for the window of a model that has not been measured yet.
const SMALLEST_WINDOW: u64 = 200_000;

/// No judge ever shares the author's conversation, and each part of a review has its own.
pub fn conversation_key(state: &RunState, turn: Turn) -> String {
    let provider = |role| state.agents.seat(role).provider;
    let authors_share = provider(Role::Planner) == provider(Role::Implementer);
    match (turn.role(), turn) {
        (Role::Planner, _) => "author".to_owned(),
        (Role::Implementer, _) if authors_share => "author".to_owned(),
        (role, Turn::Judge { part: Some(part @ 2..), .. }) => format!("{role}-{part}"),
        (role, _) => role.to_string(),
    }
}

/// The conversation as `turn` will find it: a new one if the stored one cannot be continued.
pub fn conversation(state: &RunState, turn: Turn) -> Conversation {
    let Seat { provider, is_forgetful, .. } = *state.agents.seat(turn.role());
    match state.agents.conversations.get(&conversation_key(state, turn)) {
        Some(stored) if stored.provider == provider && !is_forgetful => stored.clone(),
        _ => Conversation::new(provider),
    }
}

/// The step that leads to `turn`: the turn itself, or the handoff that has to come first.
pub fn author_turn(state: &RunState, config: &Config, turn: Turn) -> Step {
    let handoff = running_handoff(state).or_else(|| due_handoff(state, config, turn.role()));
    Step::Turn(handoff.unwrap_or(turn))
}

pub fn handoff_beside_judges(state: &RunState, config: &Config, author: Role) -> Option<Step> {
    let may_overlap = config.context.compact_during_codex && *config.rounds.max_parallel > 1;
    let handoff = due_handoff(state, config, author);
    handoff.filter(|_| may_overlap && running_handoff(state).is_none()).map(Step::Turn)
}

fn running_handoff(state: &RunState) -> Option<Turn> {
    let mut turns = state.agents.in_flight.iter().map(|flight| flight.turn);
    turns.find(|turn| matches!(turn, Turn::Handoff { .. }))
}

fn due_handoff(state: &RunState, config: &Config, role: Role) -> Option<Turn> {
    let handoff = Turn::Handoff { of: role };
    let conversation = conversation(state, handoff);
    let size = conversation.context.filter(|_| conversation.id.is_some())?;
    // A window belongs to the model that reported it.
    let window = size
        .window
        .filter(|_| size.model == state.agents.seat(role).model)
        .unwrap_or(SMALLEST_WINDOW);
    let token_limit = *config.context.compact_above_tokens;
    let is_large = size.tokens as f64 >= window as f64 * *config.context.compact_above_ratio
        || (token_limit > 0 && size.tokens > token_limit);
    (config.context.enabled && is_large && !conversation.handoff_failed).then_some(handoff)
}

/// What a turn spent, given the running total that has been `charged` to its conversation.
///
/// Both CLIs report totals for the whole conversation. The rise in that total also covers what an
/// earlier, killed turn could not report; the turn's own figure covers a total that has fallen.
pub fn charge(charged: &mut Spend, usage: Usage) -> Option<Spend> {
    let Some(total) = usage.whole_conversation else {
        *charged = *charged + usage.this_turn?;
        return usage.this_turn;
    };
    let rise = Spend {
        tokens: total.tokens.saturating_sub(charged.tokens),
        cost_usd: total.cost_usd.map(|cost| (cost - charged.cost_usd.unwrap_or(0.0)).max(0.0)),
    };
    let spend = match usage.this_turn {
        // The total holds nothing but this turn: it is a first turn, or the count was reset.
        Some(own) if own.tokens == total.tokens => total,
        Some(own) => Spend {
            tokens: own.tokens.max(rise.tokens),
            cost_usd: own.cost_usd.into_iter().chain(rise.cost_usd).reduce(f64::max),
        },
        None if total.tokens < charged.tokens => total,
        None => rise,
    };
    *charged = total;
    Some(spend)
}
