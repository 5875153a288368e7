//! A scripted model on loopback that speaks just enough of both vendors' APIs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use regex::Regex;
use serde_json::{Value, json};

const INPUT_TOKENS: u64 = 1000;
const OUTPUT_TOKENS: u64 = 10;

#[derive(Clone)]
pub enum Reply {
    /// Runs a shell command, and then answers: with an object, or with a string as prose.
    Answer {
        command: String,
        answer: Value,
    },
    UsageLimit,
    /// An HTTP status, and the type of the error.
    Error(u16, &'static str),
    /// Invokes a skill of Claude's, and then goes on as the other reply does.
    AfterSkill(&'static str, Box<Reply>),
    /// Rejects a request whose history has this turn, and otherwise goes on as the other reply does.
    UnlessAfter(&'static str, Box<Reply>),
}

#[derive(Default)]
pub struct Ledger {
    /// By label, or else by role.
    pub script: HashMap<String, Reply>,
    /// Each request's label and body.
    pub requests: Vec<(String, Value)>,
    pub tokens_served: u64,
    pub saw_api_key: bool,
}

pub struct Model {
    pub url: String,
    ledger: Arc<Mutex<Ledger>>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            ledger: Arc::default(),
        };
        let ledger = Arc::clone(&model.ledger);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let ledger = Arc::clone(&ledger);
                std::thread::spawn(move || serve(&connection, &ledger));
            }
        });
        model
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    /// The bodies of the requests of one turn.
    pub fn requests(&self, label: &str) -> Vec<Value> {
        self.ledger()
            .requests
            .iter()
            .filter(|(of, _)| of == label)
            .map(|(_, body)| body.clone())
            .collect()
    }
}

fn serve(mut connection: &TcpStream, ledger: &Mutex<Ledger>) -> std::io::Result<()> {
    let mut reader = BufReader::new(connection);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    ledger.lock().unwrap().saw_api_key |= head.iter().any(|line| line.contains("sk-ant-api"));
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1));
    let (status, headers, text) = match path {
        Some("/v1/messages" | "/v1/responses") => respond(body, &mut ledger.lock().unwrap()),
        _ => (404, String::new(), "{}".into()),
    };
    write!(
        connection,
        "HTTP/1.1 {status} Scripted\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n{text}",
        text.len()
    )
}

fn respond(body: Value, ledger: &mut Ledger) -> (u16, String, String) {
    let is_claude = body.get("messages").is_some();
    let history = body[if is_claude { "messages" } else { "input" }].to_string();
    let headers = Regex::new(r"\[vibe\] role=(\w+) turn=([\w-]+)").unwrap();
    let Some(header) = headers.captures_iter(&history).last() else {
        return (400, String::new(), "{}".into());
    };
    let since_prompt = &history[header.get_match().end()..];
    let mut results = since_prompt.matches("\"tool_result\"").count()
        + since_prompt.matches("\"function_call_output\"").count();
    let reply = ledger.script.get(&header[2]).unwrap_or_else(|| &ledger.script[&header[1]]).clone();
    ledger.requests.push((header[2].to_owned(), body));

    let error = |kind: &str| {
        json!({"type": "error", "error": {"type": kind, "message": "Scripted."}}).to_string()
    };
    let (reply, skill) = match reply {
        Reply::UnlessAfter(turn, _) if history.contains(&format!("turn={turn}")) => {
            (Reply::Error(400, "invalid_request_error"), None)
        }
        Reply::UnlessAfter(_, reply) => (*reply, None),
        Reply::AfterSkill(skill, reply) if results == 0 => (*reply, Some(skill)),
        Reply::AfterSkill(_, reply) => {
            results -= 1;
            (*reply, None)
        }
        reply => (reply, None),
    };
    match reply {
        Reply::UnlessAfter(..) | Reply::AfterSkill(..) => panic!("these do not nest"),
        Reply::Error(status, kind) => (status, String::new(), error(kind)),
        Reply::UsageLimit => {
            let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 86_400;
            let headers = format!(
                "anthropic-ratelimit-unified-status: rejected\r\nanthropic-ratelimit-unified-reset: {reset}\r\n\
                 anthropic-ratelimit-unified-representative-claim: seven_day\r\n\
                 x-codex-primary-used-percent: 100.0\r\nx-codex-primary-reset-at: {reset}\r\n"
            );
            (
                429,
                headers,
                error(if is_claude { "rate_limit_error" } else { "usage_limit_reached" }),
            )
        }
        Reply::Answer { command, answer } => {
            ledger.tokens_served += INPUT_TOKENS + OUTPUT_TOKENS;
            let id = format!("id_{}", ledger.requests.len());
            let command = (results == 0).then_some(command);
            let events = if is_claude {
                message_events(&id, skill, command, answer)
            } else {
                response_events(&id, command, answer)
            };
            let stream = events.iter().map(|event| {
                format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
            });
            (200, "content-type: text/event-stream\r\n".into(), stream.collect())
        }
    }
}

fn message_events(
    id: &str,
    skill: Option<&str>,
    command: Option<String>,
    answer: Value,
) -> Vec<Value> {
    let call = |name: &str, input: Value| {
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            delta,
            "tool_use",
        )
    };
    let (block, delta, stop_reason) = match (command, answer) {
        _ if skill.is_some() => call("Skill", json!({"skill": skill})),
        (Some(command), _) => call("Bash", json!({"command": command})),
        (None, Value::String(text)) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        (None, object) => call("StructuredOutput", object),
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": 1});
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "claude-opus-5-6", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(id: &str, command: Option<String>, answer: Value) -> Vec<Value> {
    let text = answer.as_str().map_or(answer.to_string(), str::to_owned);
    let item = match command {
        Some(command) => {
            json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": json!({"cmd": command}).to_string()})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
