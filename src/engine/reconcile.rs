//! Keeps the steps that are running equal to the steps that are due.

use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use super::context::Job;
use super::journal::Journal;
use super::notify;
use crate::model::{Activity, Event, EventKind, Exit, Pulse, RunState, Stop, Timestamp};
use crate::process::os::Interrupts;
use crate::workflow::{self, Next, Step, StepResult};

/// New output reaches `state.json` at most this often.
const OUTPUT_SAVE_INTERVAL: Duration = Duration::from_secs(5);

struct Running {
    step: Step,
    cancel: CancellationToken,
    /// `None` for a step that is too quick to be worth showing.
    label: Option<String>,
    started_at: Timestamp,
    activity: Activity,
}

pub async fn until_stop(journal: &mut Journal<'_>, interrupts: &mut Interrupts) -> Stop {
    let context = journal.context;
    let mut running: Vec<Running> = Vec::new();
    let mut jobs = FuturesUnordered::new();
    let mut notifications = FuturesUnordered::new();
    let mut protection = Some(Box::pin(context.protect_records()));
    let mut heartbeat = ticker(context.config.heartbeat_interval());
    let mut last_output_save = Instant::now();
    loop {
        journal.note_boundary();
        let now = Timestamp::now();
        let due = match workflow::next(&journal.state, &context.config, now) {
            Next::Stop(stop) if running.is_empty() => return stop,
            Next::Stop(_) => Vec::new(),
            Next::Steps(steps) => steps,
        };
        // Nothing starts beside a step that is on its way out: they may share a conversation or the tree.
        let is_clear =
            running.iter().all(|job| due.contains(&job.step) && !job.cancel.is_cancelled());
        let is_new = |step: &&Step| is_clear && !running.iter().any(|job| job.step == **step);
        let mut starting: Vec<Step> = due.iter().filter(is_new).cloned().collect();
        let known_events = journal.state.events.len();
        for step in &starting {
            workflow::begin(journal.edit_for(step), &context.config, now, step);
        }
        if starting.iter().any(Step::waits_for_save)
            && let Err(stop) = journal.commit()
        {
            // What cannot be recorded is not started.
            journal.edit().invocation.halt.get_or_insert(stop.clone());
            for step in starting.drain(..) {
                workflow::apply(
                    journal.edit(),
                    &context.config,
                    now,
                    &step,
                    StepResult::Stopped(stop.clone()),
                );
            }
            if running.is_empty() {
                return stop;
            }
        }
        let waits = journal.state.events[known_events..]
            .iter()
            .filter(|event| matches!(event.kind, EventKind::RateLimited { .. }));
        for event in waits.cloned().collect::<Vec<Event>>() {
            notifications.push(async move { notify::send(context, &event).await });
        }
        running.iter().filter(|job| !due.contains(&job.step)).for_each(|job| job.cancel.cancel());
        for step in starting {
            let (launcher, state) = (
                context.launcher.cancelled_by(CancellationToken::new()),
                Rc::clone(&journal.state),
            );
            running.push(announce(journal, step.clone(), launcher.cancel.clone(), now));
            let job = Job { context, dir: context.work_dir(&state), state, launcher };
            jobs.push(Box::pin(async move { (job.perform(&step).await, step) }));
        }

        tokio::select! {
            biased;
            signal = interrupts.next() => interrupt(journal, signal),
            Some((result, step)) = jobs.next() => {
                running.extract_if(.., |job| job.step == step).for_each(|job| finish(journal, job));
                fold(journal, &step, result);
            }
            () = context.has_news.notified() => {
                take_news(journal, &mut running);
                if last_output_save.elapsed() >= OUTPUT_SAVE_INTERVAL {
                    last_output_save = Instant::now();
                    journal.edit();
                }
            }
            _ = heartbeat.tick() => {
                let shown = running.iter().filter(|_| context.config.progress.enabled);
                shown.filter_map(Running::pulse).for_each(|pulse| journal.emit(EventKind::Heartbeat(pulse)));
                journal.edit();
            }
            Some(Some(warning)) = notifications.next() => journal.emit(warning),
            Some(()) = async { protection.as_mut()?.await; Some(()) } => protection = None,
            // Last, so that the disk is busy while the children are.
            () = async {}, if journal.is_behind => {
                if let Err(stop) = journal.catch_up() {
                    journal.edit_lazily().invocation.halt.get_or_insert(stop);
                }
            }
        }
    }
}

pub fn interrupted(signal: Exit) -> Stop {
    signal.because(match signal {
        Exit::Terminated => "Stopped by SIGTERM.",
        Exit::HungUp => "Stopped by SIGHUP.",
        _ => "Interrupted.",
    })
}

fn interrupt(journal: &mut Journal<'_>, signal: Exit) {
    let was_interrupted =
        journal.state.invocation.halt.as_ref().is_some_and(|halt| halt.exit.is_signal());
    if was_interrupted && signal == Exit::Interrupted {
        // This is a kill like any other, and a resume recovers from it.
        journal.context.launcher.mark.kill_bearers();
        journal.emit(EventKind::warning(format!(
            "Stopped at once. To go on: vibe resume {}",
            journal.state.id
        )));
        std::process::exit(signal.code().into());
    }
    journal.edit().invocation.halt = Some(interrupted(signal));
}

fn announce(
    journal: &mut Journal<'_>,
    step: Step,
    cancel: CancellationToken,
    now: Timestamp,
) -> Running {
    let description = describe(&journal.state, &step);
    if let Some((label, doing)) = description.clone() {
        let until = if let Step::Wait(_, wait) = step { Some(wait.until) } else { None };
        journal.show_events();
        journal.emit(EventKind::StepStarted { label, doing, until });
    }
    Running {
        step,
        cancel,
        label: description.map(|(label, _)| label),
        started_at: now,
        activity: Activity::default(),
    }
}

/// A step's label, and who is doing what.
fn describe(state: &RunState, step: &Step) -> Option<(String, String)> {
    Some(match step {
        Step::Turn(turn) => {
            let flight = state.in_flight.iter().find(|flight| flight.turn == *turn)?;
            (
                turn.to_string(),
                format!("{}, {}@{}", turn.role_name(), flight.provider, flight.model),
            )
        }
        Step::Check { name, attempt, .. } => (name.clone(), format!("gate, attempt {attempt}")),
        Step::Wait(provider, wait) if wait.for_limit => {
            (format!("{provider}-limit"), format!("waiting until {}", wait.until.local()))
        }
        Step::Checkout if state.in_worktree => ("worktree".to_owned(), "setting up".to_owned()),
        Step::Commit(_) => ("commit".to_owned(), String::new()),
        _ => return None,
    })
}

fn finish(journal: &mut Journal<'_>, job: Running) {
    if let Some(label) = job.label {
        journal.context.activity.borrow_mut().remove(&label);
        journal.emit(EventKind::StepEnded { label });
    }
}

fn fold(journal: &mut Journal<'_>, step: &Step, result: StepResult) {
    let (context, now) = (journal.context, Timestamp::now());
    if let (Step::Turn(turn), StepResult::Turn(result)) = (step, &result)
        && result.answer.is_ok()
    {
        let flight = journal.state.in_flight.iter().find(|flight| flight.turn == *turn).cloned();
        journal.finished_turns.extend(flight);
        journal.edit().last_output_at = Some(now);
    }
    let state = journal.edit_for(step);
    state.record_all(now, context.remarks.take());
    workflow::apply(state, &context.config, now, step, result);
    if step.is_free_to_repeat() {
        journal.show_events();
    }
}

/// The workflow sees the tokens too, since it stops a writer that runs over the budget.
fn take_news(journal: &mut Journal<'_>, running: &mut [Running]) {
    for (label, activity) in journal.context.activity.take() {
        if let Some(flight) =
            journal.edit_lazily().in_flight.iter_mut().find(|flight| flight.label == label)
        {
            (flight.tokens, flight.last_output_at) =
                (activity.observed_tokens, Some(Timestamp::now()));
        }
        if let Some(job) = running.iter_mut().find(|job| job.label.as_ref() == Some(&label)) {
            job.activity = activity;
            job.pulse().into_iter().for_each(|pulse| journal.emit(EventKind::Progress(pulse)));
        }
    }
}

impl Running {
    fn pulse(&self) -> Option<Pulse> {
        let now = Timestamp::now();
        let remaining_ms = if let Step::Wait(_, wait) = self.step {
            Some(wait.until.millis_since(now))
        } else {
            None
        };
        let elapsed_ms = now.millis_since(self.started_at);
        Some(Pulse {
            label: self.label.clone()?,
            elapsed_ms,
            remaining_ms,
            activity: self.activity.clone(),
        })
    }
}

fn ticker(period: Duration) -> Interval {
    let mut ticker = interval_at(Instant::now() + period, period);
    ticker.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticker
}
