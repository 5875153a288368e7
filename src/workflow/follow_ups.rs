//! What the user asks of a run that has nothing left to do.

use crate::model::{EventKind, Goal, PlanStage, RunState, Timestamp, Write};

/// Makes the user's note a part of the task, since no turn is coming that it could steer.
pub fn take_note(state: &mut RunState, now: Timestamp) {
    let Some(request) = state.note.take_if(|_| state.goal != Goal::Review) else { return };
    state.follow_ups.push(request);
    let news = if state.goal == Goal::Plan {
        state.plan.stage = PlanStage::Outdated;
        state.plan.versions.last_mut().into_iter().for_each(|version| version.is_superseded = true);
        "Your note is now part of the task, and the plan is revised for it."
    } else {
        state.owed.push(Write::FollowUp(state.follow_ups.len() as u32));
        // The last verdict was on the task without this.
        state.rounds.last_mut().into_iter().for_each(|round| round.lapsed = true);
        "Your note is now part of the task, and goes to the implementer."
    };
    state.record(now, EventKind::note(news));
}
