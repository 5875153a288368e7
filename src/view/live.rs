//! The repainted lines at the bottom of a terminal: one for each step in flight, and the budget.

use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::lines::vitals;
use super::screen::{self, ACCENT, DIM};
use crate::model::{Activity, Event, EventKind, Pulse, Spend, Timestamp};
use crate::text::{self, units};

/// The clocks show seconds, so painting more often would only cost power.
const REPAINT: Duration = Duration::from_secs(1);

pub struct Live {
    bar: ProgressBar,
    board: Arc<Mutex<Board>>,
}

#[derive(Default)]
struct Board {
    steps: Vec<StepLine>,
    spent: Spend,
    max_tokens: u64,
}

struct StepLine {
    label: String,
    doing: String,
    started_at: Timestamp,
    until: Option<Timestamp>,
    activity: Activity,
}

impl Live {
    pub fn new() -> Self {
        let board = Arc::new(Mutex::new(Board::default()));
        let shared = Arc::clone(&board);
        let is_coloured = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let paint = move |_: &ProgressState, out: &mut dyn Write| {
            let Ok(board) = shared.lock() else { return };
            let lines = board.lines(Timestamp::now(), screen::width().unwrap_or(80));
            for (index, line) in lines.iter().enumerate() {
                let style = if index + 1 < lines.len() { ACCENT } else { DIM };
                let style = if is_coloured { style } else { screen::PLAIN };
                let _ = write!(out, "{}{style}{line}{style:#}", if index > 0 { "\n" } else { "" });
            }
        };
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
        if let Ok(style) = ProgressStyle::with_template("{board}") {
            bar.set_style(style.with_key("board", paint));
        }
        bar.enable_steady_tick(REPAINT);
        Self { bar, board }
    }

    /// Runs `print` with the live lines out of its way.
    pub fn above(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn update(&self, event: &Event) {
        if let Ok(mut board) = self.board.lock() {
            board.update(event);
        }
        self.bar.force_draw();
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

impl Board {
    fn update(&mut self, event: &Event) {
        match &event.kind {
            EventKind::RunStarted { spent, max_tokens, .. } => {
                *self = Self { steps: Vec::new(), spent: *spent, max_tokens: *max_tokens }
            }
            EventKind::StepStarted { label, doing, until } => {
                let (label, doing, activity) = (label.clone(), doing.clone(), Activity::default());
                let (started_at, until) = (event.at, *until);
                self.steps.push(StepLine { label, doing, started_at, until, activity });
            }
            EventKind::Progress(pulse) => {
                for step in self.steps.iter_mut().filter(|step| step.label == pulse.label) {
                    step.activity = pulse.activity.clone();
                }
            }
            EventKind::StepEnded { label } => self.steps.retain(|step| step.label != *label),
            kind => {
                let Some(turn) = kind.turn() else { return };
                let spend = Spend { tokens: turn.tokens.unwrap_or(0), cost_usd: turn.cost_usd };
                self.spent = self.spent + spend;
            }
        }
    }

    fn lines(&self, now: Timestamp, width: usize) -> Vec<String> {
        let label_width = self.steps.iter().map(|step| step.label.len()).max().unwrap_or(0);
        let describe = |step: &StepLine| {
            let whole_seconds = |millis: u64| millis / 1000 * 1000;
            let pulse = Pulse {
                label: String::new(),
                elapsed_ms: whole_seconds(now.millis_since(step.started_at)),
                remaining_ms: step.until.map(|until| whole_seconds(until.millis_since(now))),
                // The number of tool uses is left out, to make room for the name of the last tool.
                activity: Activity { tool_items: 0, ..step.activity.clone() },
            };
            let mut parts = vitals(&pulse);
            // A narrow window leaves out the role and model, to keep room for the figures.
            if width >= 80 && !step.doing.is_empty() {
                parts.insert(1, step.doing.clone());
            }
            format!("> {:label_width$}  {}", step.label, text::one_line(&parts.join(" · ")))
        };
        let streaming = self.steps.iter().filter_map(|step| step.activity.observed_tokens);
        let tokens = streaming.fold(self.spent.tokens, u64::saturating_add);
        let mut budget = format!("  {}", units::tokens(tokens));
        if self.max_tokens > 0 {
            let _ = write!(budget, " of {}", units::tokens(self.max_tokens));
        }
        budget.push_str(" tokens");
        budget.extend(self.spent.cost_usd.map(|cost| format!(" · ${cost:.2}")));
        let lines = self.steps.iter().map(describe).chain([budget]);
        lines.map(|line| screen::fit(&line, width.saturating_sub(1))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RunId;

    #[test]
    fn the_board_fits_its_window() {
        let at = Timestamp::default();
        let started = |label: &str, doing: &str, until| {
            let (label, doing) = (label.to_owned(), doing.to_owned());
            EventKind::StepStarted { label, doing, until }
        };
        let activity = Activity {
            tool_items: 23,
            last_tool: Some("Read src/\x1b[2J字字字.rs".into()),
            observed_tokens: Some(340_000),
            context_tokens: Some(31),
            context_window: Some(100),
            ..Activity::default()
        };
        let spent = Spend { tokens: 1_000_000, cost_usd: Some(4.1) };
        let (run_id, roles) = (RunId::default(), String::new());
        let mut board = Board::default();
        for kind in [
            EventKind::RunStarted { run_id, resumed: true, roles, spent, max_tokens: 25_000_000 },
            started("review-0", "reviewer, codex@gpt", None),
            started("test", "gate, attempt 2", None),
            started("claude-limit", "waiting", Some(at.plus(Duration::from_secs(4000)))),
            EventKind::Progress(Pulse { label: "review-0".into(), activity, ..Pulse::default() }),
            EventKind::StepEnded { label: "test".into() },
        ] {
            board.update(&Event { at, kind });
        }
        let now = at.plus(Duration::from_millis(252_700));
        insta::assert_snapshot!(
            [120, 40].map(|width| board.lines(now, width).join("\n")).join("\n\n")
        );
    }
}
