//! The state, and the order in which it reaches the disk and the screen.

use std::rc::Rc;

use super::{RunContext, Sink, turn};
use crate::model::{Event, EventKind, InFlight, RunState, Stop, Timestamp};
use crate::store::StoreError;
use crate::store::records::Publisher;
use crate::workflow::Step;

pub struct Journal<'a> {
    pub context: &'a RunContext,
    /// Shared with the steps in flight, and copied only when it changes under one.
    pub state: Rc<RunState>,
    sink: Sink<'a>,
    publisher: Publisher,
    shown_events: usize,
    is_saved: bool,
    /// Turns whose raw output is the only copy of their result until the next save.
    pub finished_turns: Vec<InFlight>,
    /// The state at each boundary that has no checkpoint yet.
    boundaries: Vec<Rc<RunState>>,
    /// There is work for [`Self::catch_up`].
    pub is_behind: bool,
}

impl<'a> Journal<'a> {
    pub fn new(
        context: &'a RunContext,
        state: RunState,
        shown_events: usize,
        sink: Sink<'a>,
    ) -> Self {
        let (state, publisher) = (Rc::new(state), Publisher::default());
        Self {
            context,
            state,
            sink,
            publisher,
            shown_events,
            is_saved: false,
            finished_turns: Vec::new(),
            boundaries: Vec::new(),
            is_behind: true,
        }
    }

    pub fn edit(&mut self) -> &mut RunState {
        (self.is_saved, self.is_behind) = (false, true);
        Rc::make_mut(&mut self.state)
    }

    /// For what is not worth a save of its own, and goes with the next one.
    pub fn edit_lazily(&mut self) -> &mut RunState {
        Rc::make_mut(&mut self.state)
    }

    pub fn edit_for(&mut self, step: &Step) -> &mut RunState {
        if step.is_free_to_repeat() { self.edit_lazily() } else { self.edit() }
    }

    /// Saves the state if it has changed, then brings the artifacts and the screen up to date.
    pub fn commit(&mut self) -> Result<(), Stop> {
        let saved = if self.is_saved { Ok(()) } else { self.save() };
        self.show_events();
        Ok(saved?)
    }

    /// Sets the state aside for a checkpoint, if it has just passed a boundary.
    pub fn note_boundary(&mut self) {
        let number = |state: &RunState| state.checkpoint.as_ref().map(|checkpoint| checkpoint.n);
        let is_noted =
            self.boundaries.last().is_some_and(|last| number(last) == number(&self.state));
        if !is_noted && number(&self.state).is_some_and(|n| !self.context.run.has_checkpoint(n)) {
            self.boundaries.push(Rc::clone(&self.state));
        }
    }

    /// Commits, and then does what no step has to wait for.
    pub fn catch_up(&mut self) -> Result<(), Stop> {
        self.is_behind = false;
        self.commit()?;
        self.file_away();
        Ok(())
    }

    /// An event that is shown and not stored.
    pub fn emit(&mut self, kind: EventKind) {
        (self.sink)(&Event { at: Timestamp::now(), kind });
    }

    /// The last save of a sitting.
    pub fn close(&mut self, asks_user: bool) {
        // From here on, whatever differs on disk is taken for the user's edit, not an agent's.
        self.publisher = Publisher::default();
        let run = &self.context.run;
        self.note_boundary();
        let saved = run.heal().and_then(|_| self.save()).map(|()| self.file_away());
        let asked =
            saved.and_then(|()| if asks_user { run.ask_user(&self.state, &[]) } else { Ok(()) });
        self.show_events();
        if let Err(error) = asked {
            self.emit(EventKind::warning(format!("This stop could not be recorded: {error}.")));
        }
    }

    fn save(&mut self) -> Result<(), StoreError> {
        let state = self.edit_lazily();
        state.last_activity_at = Some(Timestamp::now());
        if let Some(latest) = state.in_flight.iter().map(|flight| flight.started_at).max() {
            state.turn_started_at = Some(latest);
            state.last_output_at =
                state.in_flight.iter().filter_map(|flight| flight.last_output_at).max();
        }
        let RunContext { run, config, .. } = self.context;
        run.save(&self.state)?;
        self.is_saved = true;
        self.publisher.publish(run, &self.state, config)
    }

    fn file_away(&mut self) {
        let run = &self.context.run;
        self.finished_turns.drain(..).for_each(|flight| turn::discard_output(run, &flight));
        for state in self.boundaries.drain(..) {
            if let Err(error) = run.save_checkpoint(&state) {
                tracing::warn!(%error, "cannot write a checkpoint");
            }
        }
    }

    pub fn show_events(&mut self) {
        self.state.events.iter().skip(self.shown_events).for_each(&mut *self.sink);
        self.shown_events = self.state.events.len();
    }
}
