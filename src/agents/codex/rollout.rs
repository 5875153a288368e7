//! Reads the rollout, the file in which Codex records a thread. It has what stdout lacks: a turn's
//! spend so far, the size of the last prompt, the context window, and when a limit resets.

use std::fs::File;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::agents::Launches;
use crate::model::{Spend, Timestamp};
use crate::process::Tail;
use crate::text;

#[derive(Default)]
pub struct Rollout {
    sessions: Option<PathBuf>,
    /// Lines from before this belong to earlier turns.
    since: Timestamp,
    tail: Option<Tail>,
    pub turn_spend: Option<Spend>,
    pub prompt_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub resets_at: Option<Timestamp>,
    pub error_class: Option<String>,
    pub(in crate::agents) launches: Launches,
}

/// These two counts already include the cached tokens and the reasoning tokens.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    pub fn spend(self) -> Spend {
        Spend { tokens: self.input_tokens.saturating_add(self.output_tokens), cost_usd: None }
    }
}

#[derive(Deserialize)]
struct Line {
    timestamp: Timestamp,
    payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    r#type: String,
    usage: Option<Tokens>,
    turn_token_usage: Option<Tokens>,
    info: Value,
    rate_limits: Value,
    error: Value,
    output: Value,
}

impl Rollout {
    pub fn new(codex_home: Option<PathBuf>, since: Timestamp) -> Self {
        Self { sessions: codex_home.map(|home| home.join("sessions")), since, ..Self::default() }
    }

    /// Reads the new lines, and returns whether there were any. An unreadable file is ignored.
    pub fn poll(&mut self, thread_id: &str) -> bool {
        let Some(mut tail) = self.tail.take().or_else(|| self.find(thread_id)) else {
            return false;
        };
        let has_grown = tail.drain(|line| self.read_line(line)).unwrap_or(false);
        self.tail = Some(tail);
        has_grown
    }

    /// Directories and files are named by date, so the newest come first and the search is short.
    fn find(&self, thread_id: &str) -> Option<Tail> {
        const MOST_ENTRIES: usize = 5000;
        let ending = format!("-{thread_id}.jsonl");
        let entries =
            WalkDir::new(self.sessions.as_ref()?).sort_by(|a, b| b.file_name().cmp(a.file_name()));
        let mut entries = entries.into_iter().take(MOST_ENTRIES).filter_map(Result::ok);
        let file = entries.find(|entry| entry.file_name().to_string_lossy().ends_with(&ending))?;
        File::open(file.path()).ok().map(Tail::new)
    }

    fn read_line(&mut self, line: &str) {
        let Ok(Line { timestamp, payload }) = serde_json::from_str(line) else { return };
        if timestamp < self.since {
            return;
        }
        if let (Some(request), Some(turn)) = (payload.usage, payload.turn_token_usage) {
            (self.prompt_tokens, self.turn_spend) =
                (Some(request.input_tokens), Some(turn.spend()));
        }
        match payload.r#type.as_str() {
            "token_count" => {
                let context_window = payload.info["model_context_window"].as_u64();
                self.context_window = context_window.or(self.context_window);
                let windows = ["primary", "secondary"].map(|name| &payload.rate_limits[name]);
                let full = windows.iter().filter(|w| w["used_percent"].as_f64() >= Some(100.0));
                let resets = full.filter_map(|window| window["resets_at"].as_i64());
                self.resets_at = resets.filter_map(Timestamp::from_epoch).max();
            }
            "task_complete" => {
                self.error_class = payload.error["codex_error_info"].as_str().map(str::to_owned)
            }
            "function_call_output" | "custom_tool_call_output" => {
                // The output may be nested JSON. Only its lines of text matter, so it is split at
                // quotes instead of being parsed.
                let output = text::clip(&payload.output.to_string(), 2000);
                let output = output.replace("\\n", "\n").replace('"', "\n");
                let messages: Vec<_> = output.lines().filter(|line| line.contains(": ")).collect();
                self.launches.note(Some(&messages.join("\n")));
            }
            _ => {}
        }
    }
}
