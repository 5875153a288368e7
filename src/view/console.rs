//! Renders the event stream to stdout, and to the run's two logs.

use std::fs::File;
use std::io::{IsTerminal, Write};

use super::lines::{self, Level, Line};
use super::live::Live;
use super::screen::{self, Screen};
use crate::model::{Event, EventKind, Timestamp};
use crate::store::{RunDir, StoreError};
use crate::text;

pub const EVENT_LOG: &str = "events.jsonl";
const TRANSCRIPT: &str = "transcript.log";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Quiet,
    Normal,
    Verbose,
    Json,
}

pub struct Console {
    mode: Mode,
    live: Option<Live>,
    /// The transcript and the event log.
    logs: Option<(File, File)>,
}

impl Console {
    /// `shows_progress` allows the live display, which also needs a terminal.
    pub fn new(mode: Mode, shows_progress: bool) -> Self {
        let can_repaint = std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        // Verbose mode has no live display, because its diagnostics on stderr would garble it.
        let is_live = shows_progress && can_repaint && mode == Mode::Normal;
        Self { mode, live: is_live.then(Live::new), logs: None }
    }

    pub fn logging_to(self, run: &RunDir) -> Result<Self, StoreError> {
        Ok(Self { logs: Some((run.append(TRANSCRIPT)?, run.append(EVENT_LOG)?)), ..self })
    }

    /// Write errors are ignored, because the run's state is saved separately and nothing is lost.
    pub fn show(&mut self, event: &Event) {
        let json = serde_json::to_string(event).unwrap_or_default() + "\n";
        let lines = lines::of(&event.kind);
        if let Some((transcript, events)) = &mut self.logs {
            let _ = events.write_all(json.as_bytes());
            lines.iter().for_each(|line| log(transcript, event.at, line));
        }
        if self.mode == Mode::Json {
            if !matches!(event.kind, EventKind::Progress(_)) {
                screen::print_json_text(&json);
            }
            return;
        }
        let least = match self.mode {
            Mode::Quiet => Level::Warn,
            Mode::Verbose => Level::Debug,
            // The live display shows the running steps, so their starts and heartbeats are not
            // printed as well.
            _ if self.live.is_some() => Level::Info,
            _ => Level::Pulse,
        };
        for line in lines.iter().filter(|line| line.level >= least) {
            let mut screen = Screen::default();
            line.put_on(&mut screen);
            let print =
                || if line.level == Level::Error { screen.eprint() } else { screen.print() };
            match &self.live {
                Some(live) => live.above(print),
                None => print(),
            }
        }
        if let Some(live) = &self.live {
            live.update(event);
        }
    }

    /// Ends the stream with the closing summary.
    pub fn close(mut self, summary: &Screen) {
        self.live = None;
        if let Some((transcript, _)) = &mut self.logs {
            log(transcript, Timestamp::now(), &Level::Info.says(summary.plain_text().trim()));
        }
        if self.mode != Mode::Json {
            summary.print();
        }
    }
}

fn log(transcript: &mut File, at: Timestamp, line: &Line) {
    let text = text::printable(&line.text).replace('\n', "\n    ");
    let _ = transcript
        .write_all(format!("[{at}] {} {text}\n", line.level.transcript_name()).as_bytes());
}
