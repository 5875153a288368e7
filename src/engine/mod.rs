//! The tokio loop. It starts the steps that are due, cancels those that no longer are, stores each
//! result before anything is spent on it, and emits events. It decides nothing.

mod checks;
mod context;
mod evidence;
pub mod guards;
mod job;
mod journal;
mod notify;
mod opening;
pub mod preflight;
mod reconcile;
mod recovery;
mod steps;
mod tree;
mod turn;
mod workspace;

use std::sync::Arc;

pub use checks::end_abandoned_trial;
pub use context::RunContext;
use journal::{Journal, Sink};
pub use recovery::{clear_up_after, recover_turns};
pub use tree::collect;
pub use workspace::{Workspace, WorkspaceError};

use crate::agents::{Health, Setup};
use crate::model::{Event, EventKind, Exit, Hold, RunState, Stop, Timestamp};
use crate::process::os::Interrupts;
use crate::store::needs_input;
use crate::workflow::{self, Next};

/// How this invocation of a run begins.
#[derive(Default)]
pub struct Start {
    pub resumed: bool,
    pub skip_probe: bool,
    /// The events before this index were shown in an earlier invocation.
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
        spent: journal.state.agents.spent(),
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
            Ok(setup) => reconcile::until_stop(&mut journal, &setup, &mut interrupts).await,
            Err(stop) => stop,
        },
    };

    workflow::conclude(journal.edit(), &context.config, Timestamp::now(), stop);
    let keeps_page = repeated.is_some() && context.run.path().join(needs_input::NAME).exists();
    let closed = loop {
        tokio::select! {
            closed = journal.close() => break closed,
            signal = interrupts.next() => reconcile::interrupt(&mut journal, signal),
        }
    };
    let ask = || if keeps_page { Ok(()) } else { context.run.ask_user(&journal.state, &[]) };
    if let Err(Stop { message, .. }) = closed.and_then(|()| Ok(ask()?)) {
        journal.emit(EventKind::warning(format!("This stop could not be recorded. {message}")));
    }
    let copy = context.copy();
    let ending = Event { at: Timestamp::now(), kind: EventKind::ended(&journal.state) };
    let last_chores = async { tokio::join!(notify::send(context, &ending), copy.remove()).0 };
    tokio::select! {
        warning = last_chores => warning.into_iter().for_each(|warning| journal.emit(warning)),
        _ = interrupts.next() => {}
    }
    journal.emit(ending.kind);
    Arc::unwrap_or_clone(journal.state)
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
) -> Result<Setup, Stop> {
    let (context, state) = (journal.context, Arc::clone(&journal.state));
    // The run is saved first, so that even a kill during preflight leaves something to resume.
    let checks = async {
        journal.flush().await?;
        Ok::<_, Stop>(preflight::for_run(context, &state, skip_probe).await)
    };
    let report = tokio::select! {
        report = checks => report?,
        signal = interrupts.next() => return Err(reconcile::interrupted(signal)),
    };
    context.run.retire_needs_input("stalled", state.plan.round())?;

    let (state, now) = (journal.edit_lazily(), Timestamp::now());
    let lines = |health| {
        let probes = report.probes.iter().filter(move |probe| probe.health == health);
        probes.map(|probe| format!("{}: {}", probe.name, probe.detail))
    };
    if !state.checkout.is_elsewhere() {
        state.verification.suites = report.suites.clone();
    }
    let payers = report.probes.iter().filter(|probe| probe.names_payer);
    let payers = Vec::from_iter(payers.map(|probe| probe.detail.as_str())).join(" ");
    state.record_all(now, (!payers.is_empty()).then(|| EventKind::note(payers)));
    state.invocation.unfit_to_stand_in = report.unfit_to_stand_in.clone();
    state.record_all(now, lines(Health::Warning).map(EventKind::warning));
    let reasons: Vec<String> = lines(Health::Failed).collect();
    if !reasons.is_empty() {
        let message = format!(
            "Nothing was spent, because the run cannot start here:\n- {}",
            reasons.join("\n- ")
        );
        state.record(now, EventKind::PreflightFailed { reasons });
        return Err(Exit::Precondition.because(message).holding(Hold::Preflight));
    }
    state.record(now, EventKind::PreflightOk { checked: lines(Health::Ok).collect() });
    workflow::recompute(state, &context.config, now);
    Ok(report.setup)
}
