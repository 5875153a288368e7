//! The tokio loop. It starts the steps that are due, cancels those that no longer are, stores each
//! result before anything is spent on it, and emits events. It decides nothing.

mod context;
mod evidence;
mod journal;
mod notify;
mod opening;
pub mod preflight;
mod reconcile;
mod recovery;
mod tree;
mod turn;
mod workspace;

use std::rc::Rc;

pub use context::RunContext;
use journal::Journal;
pub use recovery::{clear_up_after, note_last_output, recover_turns};
pub use tree::collect;
pub use workspace::Workspace;

use crate::agents::Health;
use crate::model::{Event, EventKind, Exit, RunState, Stop, Timestamp};
use crate::process::os::Interrupts;
use crate::store::needs_input;
use crate::workflow::{self, Next};

/// Where events go.
pub type Sink<'a> = &'a mut dyn FnMut(&Event);

/// How this sitting of a run begins.
pub struct Start {
    pub resumed: bool,
    pub skip_probe: bool,
    /// The events before this index were shown in an earlier sitting.
    pub shown_events: usize,
    /// Told after the run has been announced.
    pub remarks: Vec<EventKind>,
    /// The questions that `NEEDS-INPUT.md` is still waiting with.
    pub unanswered: Vec<usize>,
}

/// Takes a run from whatever state it is in to its next stop.
pub async fn drive(
    context: &RunContext,
    state: RunState,
    start: Start,
    mut interrupts: Interrupts,
    sink: Sink<'_>,
) -> RunState {
    let mut journal = Journal::new(context, state, start.shown_events, sink);
    let announcement = EventKind::RunStarted {
        run_id: context.run.id.clone(),
        resumed: start.resumed,
        roles: context.config.describe_seats(journal.state.goal),
        spent: journal.state.spent(),
        max_tokens: *context.config.budget.max_tokens,
    };
    let at = Timestamp::now();
    journal.edit().events.insert(start.shown_events, Event { at, kind: announcement });
    journal.edit().record_all(at, start.remarks);

    // Asking the same questions again needs no agent, and must not disturb a half-written answer.
    let repeated = still_waiting(context, &journal.state, &start.unanswered);
    let stop = match repeated.clone() {
        Some(stop) => stop,
        None => match prepare(&mut journal, start.skip_probe, &mut interrupts).await {
            Ok(()) => reconcile::until_stop(&mut journal, &mut interrupts).await,
            Err(stop) => stop,
        },
    };

    workflow::conclude(journal.edit(), &context.config, Timestamp::now(), stop);
    let keeps_page = repeated.is_some() && context.run.path().join(needs_input::NAME).exists();
    journal.close(!keeps_page);
    let ending = Event { at: Timestamp::now(), kind: EventKind::ended(&journal.state) };
    tokio::select! {
        warning = notify::send(context, &ending) => warning.into_iter().for_each(|warning| journal.emit(warning)),
        _ = interrupts.next() => {}
    }
    journal.emit(ending.kind);
    Rc::unwrap_or_clone(journal.state)
}

fn still_waiting(context: &RunContext, state: &RunState, unanswered: &[usize]) -> Option<Stop> {
    let mut state = state.clone();
    state.invocation.checked_out = true;
    match workflow::next(&state, &context.config, Timestamp::now()) {
        Next::Stop(stop) if !unanswered.is_empty() && stop.questions() == unanswered => Some(stop),
        _ => None,
    }
}

async fn prepare(
    journal: &mut Journal<'_>,
    skip_probe: bool,
    interrupts: &mut Interrupts,
) -> Result<(), Stop> {
    let context = journal.context;
    journal.catch_up()?;
    context.run.retire_needs_input("stalled", journal.state.plan_round)?;
    let state = Rc::clone(&journal.state);
    let past_runs = async {
        // Only a planner is told of them.
        if state.goal.has_plan() && !state.plan_is_approved() {
            context.run_ids().await;
        }
    };
    let checks = async {
        tokio::join!(biased; past_runs, preflight::for_run(context, &state, skip_probe)).1
    };
    let report = tokio::select! {
        report = checks => report,
        signal = interrupts.next() => return Err(reconcile::interrupted(signal)),
    };
    drop(state);
    context.billing.set(report.billing);

    let (state, now) = (journal.edit_lazily(), Timestamp::now());
    let lines = |health| {
        report
            .probes
            .iter()
            .filter(move |probe| probe.health == health)
            .map(|p| format!("{}: {}", p.name, p.detail))
    };
    if !state.in_worktree {
        state.detected_command = report.detected_command.clone();
    }
    state.record_all(now, report.billing.describe().map(EventKind::note));
    state.record_all(now, lines(Health::Warning).map(EventKind::warning));
    let reasons: Vec<String> = lines(Health::Failed).collect();
    if !reasons.is_empty() {
        let message = format!(
            "Nothing was spent, because the run cannot start here:\n- {}",
            reasons.join("\n- ")
        );
        state.record(now, EventKind::PreflightFailed { reasons });
        return Err(Exit::Precondition.because(message));
    }
    state.record(now, EventKind::PreflightOk { checked: lines(Health::Ok).collect() });
    workflow::recompute(state, &context.config, now);
    journal.show_events();
    Ok(())
}
