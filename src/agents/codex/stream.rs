//! Reads `codex exec --json`.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Deserialize;

use super::rollout::{Rollout, Tokens};
use crate::agents::{Launches, Transcript, usable_id};
use crate::model::{Activity, Failure, FailureKind, Timestamp, TurnResult, Usage};
use crate::text::{self, contains_any};

#[derive(Default)]
pub struct Stream {
    thread_id: Option<String>,
    activity: Activity,
    open_tools: HashSet<String>,
    launches: Launches,
    notices: Vec<String>,
    answer: Option<String>,
    answer_is_final: bool,
    outcome: Option<Result<Option<Tokens>, String>>,
    rollout: Rollout,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    thread_id: Option<String>,
    item: Item,
    error: Option<Item>,
    usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: String,
    r#type: String,
    text: Option<String>,
    phase: Option<String>,
    message: Option<String>,
    command: Option<String>,
    aggregated_output: Option<String>,
    status: Option<String>,
}

impl Item {
    /// An unknown kind counts as a tool, as findings are downgraded if their judge used no tool.
    fn is_tool(&self) -> bool {
        !matches!(self.r#type.as_str(), "agent_message" | "reasoning" | "error" | "todo_list")
    }
}

impl Stream {
    pub fn new(codex_home: Option<PathBuf>, started_at: Timestamp) -> Self {
        Self { rollout: Rollout::new(codex_home, started_at), ..Self::default() }
    }

    fn complete(&mut self, item: Item) {
        self.open_tools.remove(&item.id);
        self.activity.tool_items += u32::from(item.is_tool());
        match (item.r#type.as_str(), item.phase.as_deref()) {
            ("error", _) => {
                self.notices.extend(item.message.map(|warning| format!("Codex says: {warning}")));
                return;
            }
            // The model may go on talking after its answer.
            ("agent_message", phase) if phase == Some("final_answer") || !self.answer_is_final => {
                (self.answer, self.answer_is_final) = (item.text, phase == Some("final_answer"));
            }
            ("command_execution", _) => {
                let has_failed = item.status.as_deref() == Some("failed");
                self.launches.note(item.aggregated_output.as_deref().filter(|_| has_failed));
            }
            _ => {}
        }
        *self.activity.items.entry(item.r#type).or_default() += 1;
    }

    /// Classifies a failure mostly by its message, because Codex prints no error codes on stdout. The
    /// class in its rollout is coarser: it calls a plan that lacks Codex a usage limit too.
    fn classify(&self, message: &str) -> Failure {
        use FailureKind::*;
        let class = self.rollout.error_class.as_deref().unwrap_or_default();
        let said = format!("{message} {class}").to_lowercase();
        let resets_at = self.rollout.resets_at.or(Timestamp::next_local(reset_prose(message)));
        let is_unknown =
            contains_any(&said, &["does not exist", "not supported", "model_not_found"]);
        #[rustfmt::skip]
        let signs = [
            (ConversationLost, "context window|context_window_exceeded"),
            (NotPaidFor, "your chatgpt plan, upgrade|out of credits|spend cap|quota exceeded|status 402"),
            (RateLimited { resets_at }, "usage limit|usage_limit_exceeded|status: 429|rate limit exceeded"),
            (Login, "status 401|could not be refreshed|missing environment variable"),
            (Refused, "flagged for possible|invalid_prompt|content_filter|_policy|policy violation"),
            (AnswerTooLong, "max_output_tokens"),
            (Outage, "at capacity|high demand|overloaded|disconnected|connection failed|error sending request|timed out|status 5|status: 5"),
        ];
        let shows = |(_, signs): &&(_, &str)| signs.split('|').any(|sign| said.contains(sign));
        let kind = match signs.iter().find(shows) {
            Some((kind, _)) => *kind,
            None if is_unknown && said.contains("model") => UnknownModel,
            // Codex prints a raw JSON body only for HTTP 400.
            None if message.trim_start().starts_with('{') => Rejected,
            None => Crashed,
        };
        kind.because(text::clip(&text::one_line(message), 400))
    }
}

/// The local time at which `message` says to try again: `4:41 PM` or `Jan 7th, 2027 5:48 AM`.
fn reset_prose(message: &str) -> &str {
    message.rsplit_once("again at ").map_or("", |(_, time)| time.trim_end_matches('.'))
}

impl Transcript for Stream {
    fn read_line(&mut self, line: &str) {
        let Ok(line) = serde_json::from_str::<Line>(line) else { return };
        match line.r#type.as_str() {
            "thread.started" => self.thread_id = line.thread_id.and_then(usable_id),
            "item.started" if line.item.is_tool() => {
                let Item { id, r#type, command, .. } = line.item;
                // Commands come wrapped as `/bin/bash -c '...'`.
                let shown = command.as_deref().unwrap_or(&r#type);
                let shown = shown.split_once(" -c ").map_or(shown, |(_, inner)| inner);
                self.activity.last_tool = Some(text::headline(shown.trim_matches(['\'', '"']), 80));
                self.open_tools.insert(id);
            }
            "item.completed" => self.complete(line.item),
            "turn.completed" => self.outcome = Some(Ok(line.usage)),
            "turn.failed" => {
                self.outcome =
                    Some(Err(line.error.and_then(|error| error.message).unwrap_or_default()))
            }
            _ => {}
        }
    }

    fn poll(&mut self) -> bool {
        let has_grown = self.thread_id.as_deref().is_some_and(|id| self.rollout.poll(id));
        self.activity.observed_tokens = self.rollout.turn_spend.map(|spend| spend.tokens);
        self.activity.context_tokens = self.rollout.prompt_tokens;
        self.activity.context_window = self.rollout.context_window;
        has_grown
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }

    fn is_in_tool(&self) -> bool {
        !self.open_tools.is_empty()
    }

    fn is_decided(&self) -> bool {
        self.outcome.is_some()
    }

    fn finish(mut self: Box<Self>, stderr: &str) -> TurnResult<Option<String>> {
        let lost = ["no rollout found", "Session not found", "already has an active writer"];
        let fatal = ["input_too_large", "unknown configuration", "Error loading config"];
        // A command that the sandbox refuses at once shows only in the rollout.
        let launches =
            if self.launches.tried > 0 { &self.launches } else { &self.rollout.launches };
        let answer = match &self.outcome {
            Some(Ok(_)) => {
                launches.failure().map_or(Ok(Some(self.answer.clone().unwrap_or_default())), Err)
            }
            Some(Err(message)) => Err(self.classify(message)),
            _ if contains_any(stderr, &lost) => Err(FailureKind::ConversationLost.because(stderr)),
            _ if contains_any(stderr, &fatal) => Err(FailureKind::Fatal.because(stderr)),
            _ => Ok(None),
        };
        // Commands that are still running are counted here, as Codex never reports them completed.
        self.activity.tool_items += self.open_tools.len() as u32;
        let total = self.outcome.and_then(Result::ok).flatten().map(Tokens::spend);
        let usage = Usage { this_turn: self.rollout.turn_spend, whole_conversation: total };
        let is_resumable = total.is_some() || !self.activity.items.is_empty();
        let conversation_id = self.thread_id.filter(|_| is_resumable);
        TurnResult {
            conversation_id,
            usage,
            activity: self.activity,
            notices: self.notices,
            answer,
        }
    }
}
