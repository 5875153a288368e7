//! Reads `claude -p --output-format stream-json`.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::{Launches, Transcript, usable_id};
use crate::model::{Activity, Failure, FailureKind, Spend, Timestamp, TurnResult, Usage};
use crate::text;

/// The tool through which Claude gives a structured answer. It does not count as tool use.
const ANSWER_TOOL: &str = "StructuredOutput";

/// Claude retries a refused login for minutes. One that it can refresh works well before this many.
const LOGIN_RETRIES: u32 = 4;

#[derive(Default)]
pub struct Stream {
    session_id: Option<String>,
    /// The model has answered, so the session is on disk.
    is_resumable: bool,
    model: Option<String>,
    activity: Activity,
    /// The requests whose tokens are counted. Claude repeats a request for each block of its reply.
    requests: HashSet<String>,
    open_tools: HashSet<String>,
    launches: Launches,
    notices: Vec<String>,
    /// The class of the last API error.
    api_error: Option<String>,
    /// The requests in a row that were refused for their credentials.
    login_retries: u32,
    resets_at: Option<Timestamp>,
    usage: Usage,
    result: Option<Line>,
}

/// The fields that vibe uses, from all kinds of line together.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    message: Option<Message>,
    parent_tool_use_id: Option<String>,
    error: Value,
    content: Value,
    compact_metadata: Value,
    rate_limit_info: Value,

    is_error: bool,
    terminal_reason: Option<String>,
    stop_reason: Option<String>,
    api_error: Value,
    api_error_status: Option<u16>,
    result: Option<String>,
    errors: Vec<String>,
    structured_output: Option<Box<RawValue>>,
    permission_denials: Vec<Denial>,
    usage: Option<Tokens>,
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, Tokens>,
    model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: String,
    model: String,
    /// A string or a list of blocks.
    content: Option<Box<RawValue>>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Block<'a> {
    r#type: String,
    id: Option<String>,
    name: Option<String>,
    input: Option<ToolInput>,
    tool_use_id: Option<String>,
    is_error: Option<bool>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

/// The main argument of a tool call, whose name depends on the tool.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolInput {
    file_path: Value,
    command: Value,
    pattern: Value,
}

impl ToolInput {
    /// Such as `Bash git log`.
    fn describe(&self, tool: &str) -> String {
        let Self { file_path, command, pattern } = self;
        let argument = [file_path, command, pattern].into_iter().find_map(Value::as_str);
        text::headline(&format!("{tool} {}", argument.unwrap_or_default()), 80)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_input: ToolInput,
}

/// Token counts. Claude uses snake case for a request, and camel case for a model's total.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
    #[serde(rename = "contextWindow")]
    context_window: Option<u64>,
}

impl Tokens {
    fn prompt(&self) -> u64 {
        let parts =
            [self.input_tokens, self.cache_read_input_tokens, self.cache_creation_input_tokens];
        parts.into_iter().flatten().fold(0, u64::saturating_add)
    }

    fn spend(&self) -> Spend {
        let tokens = self.prompt().saturating_add(self.output_tokens.unwrap_or(0));
        Spend { tokens, cost_usd: self.cost_usd }
    }
}

fn total(by_model: &BTreeMap<String, Tokens>) -> Spend {
    by_model.values().map(Tokens::spend).fold(Spend::default(), |sum, spend| sum + spend)
}

impl Transcript for Stream {
    fn read_line(&mut self, line: &str) {
        let Ok(mut line) = serde_json::from_str::<Line>(line) else { return };
        self.session_id = line.session_id.take().and_then(usable_id).or(self.session_id.take());
        match (line.r#type.as_str(), line.subtype.as_str()) {
            ("system", "api_retry") => {
                let is_login = line.error == "authentication_failed";
                self.login_retries = if is_login { self.login_retries + 1 } else { 0 };
            }
            ("stream_event", _) => self.login_retries = 0,
            ("system", "model_fallback") => {
                let reason = line.content.as_str().unwrap_or("no reason given");
                self.notices.push(format!("Claude changed model: {reason}"));
            }
            ("system", "compact_boundary") => {
                self.activity.context_tokens = line.compact_metadata["post_tokens"].as_u64()
            }
            // Only `status` counts, because the overage can be `rejected` while all is well.
            ("rate_limit_event", _) if line.rate_limit_info["status"] == "rejected" => {
                self.resets_at =
                    line.rate_limit_info["resetsAt"].as_i64().and_then(Timestamp::from_epoch);
            }
            ("assistant", _) => self.read_reply(line),
            ("user", _) => self.read_tool_results(&line.message.unwrap_or_default()),
            ("result", _) => self.read_result(line),
            _ => {}
        }
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }

    fn is_in_tool(&self) -> bool {
        !self.open_tools.is_empty()
    }

    fn is_decided(&self) -> bool {
        self.result.is_some() || self.login_retries >= LOGIN_RETRIES
    }

    fn finish(mut self: Box<Self>, stderr: &str) -> TurnResult<Option<String>> {
        let answer = match self.result.take() {
            Some(result) => self.answer(result, stderr),
            None if self.login_retries >= LOGIN_RETRIES => {
                Err(FailureKind::Login.because("the API refuses its credentials"))
            }
            None if stderr.contains("No conversation found") => {
                Err(FailureKind::ConversationLost.because(stderr))
            }
            None if stderr.contains("root/sudo") || stderr.starts_with("error: ") => {
                Err(FailureKind::Fatal.because(stderr))
            }
            None => Ok(None),
        };
        let streamed = self.activity.observed_tokens.map(|tokens| Spend { tokens, cost_usd: None });
        let usage = Usage { this_turn: self.usage.this_turn.or(streamed), ..self.usage };
        let is_resumable = self.is_resumable || matches!(answer, Ok(Some(_)));
        let conversation_id = self.session_id.filter(|_| is_resumable);
        TurnResult {
            conversation_id,
            usage,
            activity: self.activity,
            notices: self.notices,
            answer,
        }
    }
}

impl Stream {
    fn read_reply(&mut self, line: Line) {
        let message = line.message.unwrap_or_default();
        if message.model == "<synthetic>" {
            self.api_error = line.error.as_str().map(str::to_owned);
            return;
        }
        (self.is_resumable, self.login_retries) = (true, 0);
        if self.requests.insert(message.id.clone())
            && let Some(usage) = &message.usage
        {
            let so_far = self.activity.observed_tokens.unwrap_or(0);
            self.activity.observed_tokens = Some(so_far.saturating_add(usage.spend().tokens));
            if line.parent_tool_use_id.is_none() {
                self.activity.context_tokens = Some(usage.prompt());
                self.model = Some(message.model.clone());
                // A new request means that all tools are done, including any whose result was
                // skipped because its line was too long.
                self.open_tools.clear();
            }
        }
        for block in blocks(&message) {
            let kind = block.name.unwrap_or(block.r#type.clone());
            if block.r#type == "tool_use" && kind != ANSWER_TOOL {
                self.activity.tool_items += 1;
                self.activity.last_tool = Some(block.input.unwrap_or_default().describe(&kind));
                self.open_tools.extend(block.id);
            }
            *self.activity.items.entry(kind).or_default() += 1;
        }
    }

    fn read_tool_results(&mut self, message: &Message) {
        for block in blocks(message) {
            if block.tool_use_id.is_some_and(|id| self.open_tools.remove(&id)) {
                let error = block.content.filter(|_| block.is_error == Some(true));
                let error = error.and_then(|raw| serde_json::from_str::<String>(raw.get()).ok());
                self.launches.note(error.as_deref());
            }
        }
    }

    /// A process may report several results. Each one's own usage is added to the turn's, while its
    /// total for the conversation replaces the previous total.
    fn read_result(&mut self, result: Line) {
        let own = result.model_usage_since_last_result.as_ref().map(total);
        let own = own.or(result.usage.as_ref().map(Tokens::spend));
        if let Some(own) = own {
            self.usage.this_turn = Some(self.usage.this_turn.unwrap_or_default() + own);
        }
        let totals = [total(&result.model_usage), own.unwrap_or_default()];
        if let Some(Spend { tokens, .. }) = totals.into_iter().find(|spend| spend.tokens > 0) {
            self.usage.whole_conversation = Some(Spend { tokens, cost_usd: result.total_cost_usd });
        }
        let window_of = |model| result.model_usage.get(model)?.context_window;
        let largest = result.model_usage.keys().filter_map(window_of).max();
        self.activity.context_window = self.model.as_ref().and_then(window_of).or(largest);
        self.result = Some(result);
    }

    fn answer(&mut self, result: Line, stderr: &str) -> Result<Option<String>, Failure> {
        let describe =
            |call: &Denial| text::markdown::code(&call.tool_input.describe(&call.tool_name));
        let denied = Vec::from_iter(result.permission_denials.iter().map(describe));
        if !denied.is_empty() {
            self.activity.denied_items = denied.len().try_into().unwrap_or(u32::MAX);
            let tools = text::some_of(&denied);
            self.notices.push(format!("Claude was denied these tool calls: {tools}."));
        }
        let succeeded = !result.is_error && result.subtype == "success";
        // Claude marks even an answered turn as an error if it failed to classify a shell command.
        let ran_to_its_end = succeeded || result.terminal_reason.as_deref() == Some("completed");
        match result.structured_output {
            Some(answer) if ran_to_its_end => {
                return self.launches.failure().map_or(Ok(Some(answer.get().into())), Err);
            }
            _ if succeeded => return Ok(Some(result.result.unwrap_or_default())),
            _ => {}
        }
        let said = result.result.unwrap_or_else(|| result.errors.join("; "));
        let said =
            if said.trim().is_empty() { format!("{} {stderr}", result.subtype) } else { said };
        let reason = result.terminal_reason.as_deref().unwrap_or_default();
        let rate_limited = FailureKind::RateLimited { resets_at: self.resets_at };
        let kind = match (self.api_error.as_deref(), result.api_error_status) {
            _ if result.stop_reason.as_deref() == Some("refusal") => FailureKind::Refused,
            _ if result.api_error == "max_output_tokens" => FailureKind::AnswerTooLong,
            _ if result.api_error == "long_context_credits_required" => FailureKind::NotPaidFor,
            (Some("billing_error"), _) | (_, Some(402 | 403)) => FailureKind::NotPaidFor,
            (Some("rate_limit"), _) | (_, Some(429)) => rate_limited,
            (Some("authentication_failed"), _) | (_, Some(401)) => FailureKind::Login,
            (Some("model_not_found"), _) | (_, Some(404)) => FailureKind::UnknownModel,
            _ if reason == "prompt_too_long" || said.contains("No conversation found") => {
                FailureKind::ConversationLost
            }
            _ if reason == "structured_output_retry_exhausted" => FailureKind::Malformed,
            _ if self.resets_at.is_some() => rate_limited,
            _ if said.starts_with("Sandbox required") => FailureKind::ToolsBroken,
            (Some("server_error"), _) | (_, Some(408 | 500..)) => FailureKind::Outage,
            (_, Some(400..500)) => FailureKind::Rejected,
            _ => FailureKind::Crashed,
        };
        Err(kind.because(text::headline(&said, 400)))
    }
}

fn blocks(message: &Message) -> Vec<Block<'_>> {
    let Some(content) = &message.content else { return Vec::new() };
    serde_json::from_str(content.get()).unwrap_or_default()
}
