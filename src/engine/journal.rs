//! The state, and how it reaches the disk and the screen.
//!
//! Saves run on another thread, one at a time, so that a slow disk never holds up a signal.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::context::RunContext;
use crate::config::Config;
use crate::model::{Event, EventKind, Exit, InFlight, RunState, Stop, Timestamp};
use crate::store::records::Publisher;
use crate::store::{RunDir, StoreError};

/// Where events go.
pub type Sink<'a> = &'a mut dyn FnMut(&Event);

pub struct Journal<'a> {
    pub context: &'a RunContext,
    /// Shared with the steps and the save in flight, and copied only when it changes under one.
    pub state: Arc<RunState>,
    sink: Sink<'a>,
    shown_events: usize,
    has_changed: bool,
    last_boundary: Option<u32>,
    /// What the next save has to do besides writing the state.
    chores: Vec<Chore>,
    publisher: Publisher,
    saving: Option<JoinHandle<(Save, Result<(), StoreError>)>>,
}

enum Chore {
    /// Write this state as its checkpoint.
    Checkpoint(Arc<RunState>),
    /// Remove a turn's raw output, which is the only copy of its result until the state is saved.
    DiscardOutput(InFlight),
}

struct Save {
    run: RunDir,
    config: Config,
    chores: Vec<Chore>,
    publisher: Publisher,
}

impl<'a> Journal<'a> {
    pub fn new(context: &'a RunContext, state: RunState, shown: usize, sink: Sink<'a>) -> Self {
        Self {
            context,
            state: Arc::new(state),
            sink,
            shown_events: shown,
            has_changed: true,
            last_boundary: None,
            chores: Vec::new(),
            publisher: Publisher::default(),
            saving: None,
        }
    }

    pub fn edit(&mut self) -> &mut RunState {
        self.has_changed = true;
        self.edit_lazily()
    }

    /// For a change that is not worth a save of its own, and goes with the next one.
    pub fn edit_lazily(&mut self) -> &mut RunState {
        Arc::make_mut(&mut self.state)
    }

    pub fn discard_output_once_saved(&mut self, flight: InFlight) {
        self.chores.push(Chore::DiscardOutput(flight));
    }

    /// Shows an event that is not stored, after those that are.
    pub fn emit(&mut self, kind: EventKind) {
        self.catch_up();
        (self.sink)(&Event { at: Timestamp::now(), kind });
    }

    /// Shows the new events, and sets the state aside for a checkpoint if it has passed a boundary.
    pub fn catch_up(&mut self) {
        self.state.events.iter().skip(self.shown_events).for_each(&mut *self.sink);
        self.shown_events = self.state.events.len();
        let boundary = self.state.checkpoint.as_ref().map(|checkpoint| checkpoint.n);
        if std::mem::replace(&mut self.last_boundary, boundary) != boundary {
            self.chores.push(Chore::Checkpoint(Arc::clone(&self.state)));
        }
    }

    /// Starts a save if one is needed and none is running. Returns whether one is running now.
    pub fn keep_saving(&mut self) -> bool {
        self.catch_up();
        if self.saving.is_none() && std::mem::take(&mut self.has_changed) {
            self.edit_lazily().last_activity_at = Some(Timestamp::now());
            let mut save = Save {
                run: self.context.run.clone(),
                config: self.context.config.clone(),
                chores: std::mem::take(&mut self.chores),
                publisher: std::mem::take(&mut self.publisher),
            };
            let state = Arc::clone(&self.state);
            self.saving = Some(tokio::task::spawn_blocking(move || {
                let result = save.write(&state);
                (save, result)
            }));
        }
        self.saving.is_some()
    }

    /// Waits for the save that is running, and for ever if none is. It is safe to cancel.
    pub async fn saved(&mut self) -> Result<(), Stop> {
        let Some(saving) = &mut self.saving else { return std::future::pending().await };
        let ended = saving.await;
        self.saving = None;
        let (save, result) = ended.map_err(|error| Exit::Error.because(error.to_string()))?;
        self.chores.splice(0..0, save.chores);
        self.publisher = save.publisher;
        Ok(result?)
    }

    pub async fn flush(&mut self) -> Result<(), Stop> {
        while self.keep_saving() {
            self.saved().await?;
        }
        Ok(())
    }

    /// The last save. It compares every artifact with the disk and undoes an agent's edits, because
    /// from now on whatever differs is taken for the user's.
    pub async fn close(&mut self) -> Result<(), Stop> {
        if self.saving.is_some() {
            let _ = self.saved().await;
        }
        (self.publisher, self.has_changed) = (Publisher::default(), true);
        self.context.run.heal()?;
        self.flush().await
    }
}

impl Save {
    fn write(&mut self, state: &RunState) -> Result<(), StoreError> {
        self.run.save(state)?;
        self.publisher.publish(&self.run, state, &self.config)?;
        for chore in self.chores.drain(..) {
            match chore {
                Chore::DiscardOutput(flight) => self.run.discard_turn_output(&flight),
                Chore::Checkpoint(state) => (self.run.save_checkpoint(&state))
                    .unwrap_or_else(|error| tracing::warn!(%error, "cannot write a checkpoint")),
            }
        }
        Ok(())
    }
}
