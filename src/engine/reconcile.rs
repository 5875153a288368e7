//! Keeps the steps that are running equal to the steps that are due.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use super::job::{Job, Message};
use super::journal::Journal;
use super::{notify, steps};
use crate::agents::Setup;
use crate::model::{Activity, EventKind, Exit, Pulse, RunState, Stop, Timestamp, WaitCause};
use crate::process::os::Interrupts;
use crate::workflow::{self, Next, Step, StepResult};

/// New output reaches `state.json` at most this often.
const OUTPUT_SAVE_INTERVAL: Duration = Duration::from_secs(5);

struct Running {
    step: Step,
    cancel: CancellationToken,
    /// False until the state which says that the step has begun is on disk.
    is_launched: bool,
    /// `None` for a step that is too quick to be worth showing.
    label: Option<String>,
    started_at: Timestamp,
    activity: Activity,
}

pub async fn until_stop(
    journal: &mut Journal<'_>,
    setup: &Setup,
    interrupts: &mut Interrupts,
) -> Stop {
    let context = journal.context;
    let mut running: Vec<Running> = Vec::new();
    let (mut jobs, mut notifications) = (FuturesUnordered::new(), FuturesUnordered::new());
    let (sender, mut messages) = mpsc::unbounded_channel();
    let mut protection = Some(Box::pin(context.protect_records()));
    let period = context.config.heartbeat_interval();
    let mut heartbeat = interval_at(Instant::now() + period, period);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        journal.catch_up();
        let due = match workflow::next(&journal.state, &context.config, Timestamp::now()) {
            Next::Stop(stop) if running.is_empty() => return stop,
            Next::Stop(_) => Vec::new(),
            Next::Steps(steps) => steps,
        };
        let known_events = journal.state.events.len();
        reconcile(journal, &mut running, due);
        for event in journal.state.events[known_events..].iter().cloned() {
            if let EventKind::RateLimited { .. } = event.kind {
                notifications.push(async move { notify::send(context, &event).await });
            }
        }
        let is_saved = !journal.keep_saving();
        for waiting in running.iter_mut().filter(|step| is_saved && !step.is_launched) {
            waiting.is_launched = true;
            let (step, state) = (waiting.step.clone(), Arc::clone(&journal.state));
            let (dir, messages) = (context.work_dir(&state), sender.clone());
            let launcher = context.launcher_in(&dir).cancelled_by(waiting.cancel.clone());
            let job = Job { context, state, launcher, dir, setup, messages };
            jobs.push(Box::pin(async move { (steps::perform(&job, &step).await, step) }));
        }

        tokio::select! {
            biased;
            signal = interrupts.next() => interrupt(journal, signal),
            Some((result, step)) = jobs.next() => {
                // What a step said comes before its result.
                while let Ok(message) = messages.try_recv() {
                    receive(journal, &mut running, message);
                }
                finish(journal, &mut running, &step, result);
            }
            Some(message) = messages.recv() => receive(journal, &mut running, message),
            saved = journal.saved() => if let Err(stop) = saved {
                journal.edit_lazily().invocation.halt.get_or_insert(stop.clone());
                // A step whose beginning cannot be recorded is not launched.
                while let Some(waiting) = running.iter().find(|step| !step.is_launched) {
                    let (step, result) = (waiting.step.clone(), StepResult::Stopped(stop.clone()));
                    finish(journal, &mut running, &step, result);
                }
            },
            _ = heartbeat.tick() => {
                let shown = running.iter().filter(|_| context.config.progress.enabled);
                shown.filter_map(Running::pulse).for_each(|pulse| journal.emit(EventKind::Heartbeat(pulse)));
                journal.edit();
            }
            Some(warning) = notifications.next() => warning.into_iter().for_each(|warning| journal.emit(warning)),
            Some(()) = async { protection.as_mut()?.await; Some(()) } => protection = None,
        }
    }
}

/// Cancels the steps that are no longer due, and begins those that have become so.
fn reconcile(journal: &mut Journal<'_>, running: &mut Vec<Running>, mut due: Vec<Step>) {
    running.iter().filter(|job| !due.contains(&job.step)).for_each(|job| job.cancel.cancel());
    // A step that is being cancelled may share a conversation or the tree with a new one.
    let is_clear = !running.iter().any(|job| job.cancel.is_cancelled());
    due.retain(|step| is_clear && !running.iter().any(|job| job.step == *step));
    for step in due {
        let started_at = Timestamp::now();
        let config = &journal.context.config;
        workflow::begin(journal.edit(), config, started_at, &step);
        let description = describe(&journal.state, &step);
        if let Some((label, doing)) = description.clone() {
            let until = if let Step::Wait(_, wait) = step { Some(wait.until) } else { None };
            journal.emit(EventKind::StepStarted { label, doing, until });
        }
        let (label, cancel) = (description.map(|(label, _)| label), CancellationToken::new());
        let (is_launched, activity) = (false, Activity::default());
        running.push(Running { step, cancel, is_launched, label, started_at, activity });
    }
}

pub fn interrupted(signal: Exit) -> Stop {
    signal.because(match signal {
        Exit::Terminated => "Stopped by SIGTERM.",
        Exit::HungUp => "Stopped by SIGHUP.",
        _ => "Interrupted.",
    })
}

/// The first signal stops the run in good order. A Ctrl-C after it ends the process at once.
pub fn interrupt(journal: &mut Journal<'_>, signal: Exit) {
    let halt = &journal.state.invocation.halt;
    if halt.as_ref().is_some_and(|halt| halt.exit.is_signal()) && signal == Exit::Interrupted {
        // This is a kill like any other, and a resume recovers from it.
        journal.context.launcher.mark.kill_bearers();
        let advice = format!("Stopped at once. To go on: vibe resume {}", journal.state.id);
        journal.emit(EventKind::warning(advice));
        std::process::exit(signal.code().into());
    }
    journal.edit_lazily().invocation.halt = Some(interrupted(signal));
}

/// A step's label, and who is doing what.
fn describe(state: &RunState, step: &Step) -> Option<(String, String)> {
    Some(match step {
        Step::Turn(turn) => {
            let flight = state.agents.flight(*turn)?;
            let draft = if flight.is_draft { "draft, " } else { "" };
            let agent =
                format!("{draft}{}, {}@{}", turn.role_name(), flight.provider, flight.model);
            (turn.to_string(), agent)
        }
        Step::Trial(trial, _) => (trial.to_string(), trial.purpose()),
        Step::Check { name, attempt, .. } => (name.clone(), format!("gate, attempt {attempt}")),
        Step::Wait(service, wait) => match wait.cause {
            WaitCause::Crash => return None,
            WaitCause::Outage => (format!("{service}-outage"), String::new()),
            WaitCause::RateLimit { .. } => {
                (format!("{service}-limit"), format!("waiting until {}", wait.until.local()))
            }
        },
        Step::Checkout if state.checkout.in_worktree => ("worktree".into(), "setting up".into()),
        Step::Copy => ("copy".to_owned(), String::new()),
        Step::Commit => ("commit".to_owned(), String::new()),
        _ => return None,
    })
}

fn finish(journal: &mut Journal<'_>, running: &mut Vec<Running>, step: &Step, result: StepResult) {
    for label in running.extract_if(.., |job| job.step == *step).filter_map(|job| job.label) {
        journal.emit(EventKind::StepEnded { label });
    }
    // The raw output holds all that the agent read, so it is kept only for a turn that failed.
    if let (Step::Turn(turn), StepResult::Turn(result)) = (step, &result)
        && let (Ok(_), Some(flight)) = (&result.answer, journal.state.agents.flight(*turn))
    {
        journal.discard_output_once_saved(flight.clone());
    }
    let config = &journal.context.config;
    workflow::apply(journal.edit(), config, Timestamp::now(), step, result);
}

fn receive(journal: &mut Journal<'_>, running: &mut [Running], message: Message) {
    let now = Timestamp::now();
    let (turn, activity) = match message {
        Message::Remark(event) => return journal.edit_lazily().record(now, event),
        Message::Activity(turn, activity) => (turn, activity),
    };
    let last_save = journal.state.last_activity_at.unwrap_or_default();
    let is_worth_saving = now.since(last_save) >= OUTPUT_SAVE_INTERVAL;
    let state = if is_worth_saving { journal.edit() } else { journal.edit_lazily() };
    // The workflow needs the tokens so far, to stop a writer that runs over the budget.
    for flight in state.agents.in_flight.iter_mut().filter(|flight| flight.turn == turn) {
        (flight.tokens, flight.last_output_at) = (activity.observed_tokens, Some(now));
    }
    if let Some(job) = running.iter_mut().find(|job| job.step == Step::Turn(turn)) {
        job.activity = activity;
        job.pulse().into_iter().for_each(|pulse| journal.emit(EventKind::Progress(pulse)));
    }
}

impl Running {
    fn pulse(&self) -> Option<Pulse> {
        let now = Timestamp::now();
        let until = if let Step::Wait(_, wait) = self.step { Some(wait.until) } else { None };
        Some(Pulse {
            label: self.label.clone()?,
            elapsed_ms: now.millis_since(self.started_at),
            remaining_ms: until.map(|until| until.millis_since(now)),
            activity: self.activity.clone(),
        })
    }
}
