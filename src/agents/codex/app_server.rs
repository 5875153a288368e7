//! Asks `codex app-server` what `codex exec` cannot tell: the rate limits, and the provider in use.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::agents::Agents;
use crate::model::{LimitWindow, Provider, Timestamp};
use crate::process::Child;

/// This is short because a turn waits for the reading, and can start without it.
const LIMITS_PATIENCE: Duration = Duration::from_millis(1500);
const CONFIG_PATIENCE: Duration = Duration::from_secs(10);
const REPLY_LIMIT: u64 = 1 << 20;
const REQUEST_ID: u32 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    used_percent: f64,
    window_duration_mins: Option<u64>,
    resets_at: Option<i64>,
}

/// The rate-limit window that is closest to its limit, or the reason why none could be read.
pub async fn read_limits(agents: Agents<'_>) -> Result<LimitWindow, String> {
    let request = json!({ "method": "account/rateLimits/read" });
    window_in(&call(agents, request, LIMITS_PATIENCE).await?, Timestamp::now())
}

/// A model provider that needs no OpenAI login.
pub struct OwnProvider {
    pub name: String,
    pub key_variable: Option<String>,
}

/// `codex doctor` knows this too, but waits five seconds for an update check when offline.
pub async fn own_provider(agents: Agents<'_>) -> Option<OwnProvider> {
    let request = json!({ "method": "config/read", "params": {} });
    let reply = call(agents, request, CONFIG_PATIENCE).await.ok()?;
    let config = &reply["result"]["config"];
    let name = config["model_provider"].as_str()?;
    let provider = &config["model_providers"][name];
    let key_variable = provider["env_key"].as_str().map(str::to_owned);
    (name != "openai" && provider["requires_openai_auth"] != true)
        .then(|| OwnProvider { name: name.into(), key_variable })
}

async fn call(agents: Agents<'_>, request: Value, patience: Duration) -> Result<Value, String> {
    let server = agents.cli(Provider::Codex).map_err(|failure| failure.message)?.arg("app-server");
    let child = server.spawn(Stdio::piped(), Stdio::piped(), Stdio::null());
    let mut child = child.map_err(|error| error.to_string())?;
    let reply = tokio::select! {
        reply = tokio::time::timeout(patience, ask(&mut child, request)) => reply.unwrap_or(Err(io::ErrorKind::TimedOut.into())),
        () = agents.launcher.cancel.cancelled() => Err(io::ErrorKind::Interrupted.into()),
    };
    // Dropping the child kills its process group, which is safe because it has nothing to save.
    drop(child);
    reply.map_err(|error| format!("`codex app-server`: {error}"))
}

async fn ask(child: &mut Child, mut request: Value) -> io::Result<Value> {
    // The server exits without answering if its input is closed.
    let (mut input, output) = child.stdin().zip(child.stdout()).ok_or(io::ErrorKind::BrokenPipe)?;
    let client = json!({ "clientInfo": { "name": "vibe", "version": env!("CARGO_PKG_VERSION") } });
    let hello = json!({ "id": 1, "method": "initialize", "params": client });
    input.write_all(format!("{hello}\n").as_bytes()).await?;
    let mut lines = BufReader::new(output.take(REPLY_LIMIT)).lines();
    while let Some(line) = lines.next_line().await? {
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        if message["id"] == REQUEST_ID {
            return Ok(message);
        } else if message["id"] == 1 {
            request["id"] = REQUEST_ID.into();
            let ready = json!({ "method": "initialized" });
            input.write_all(format!("{ready}\n{request}\n").as_bytes()).await?;
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

pub(in crate::agents) fn window_in(reply: &Value, now: Timestamp) -> Result<LimitWindow, String> {
    let limits = &reply["result"]["rateLimits"];
    let windows = ["primary", "secondary"].map(|name| Window::deserialize(&limits[name]));
    let fuller =
        windows.into_iter().flatten().max_by(|a, b| a.used_percent.total_cmp(&b.used_percent));
    let problem = reply["error"]["message"].as_str().unwrap_or("the account has no window");
    let fuller = fuller.ok_or(problem)?;
    Ok(LimitWindow {
        used_percent: fuller.used_percent,
        window_duration_mins: fuller.window_duration_mins,
        resets_at: fuller.resets_at.and_then(Timestamp::from_epoch),
        reached_type: limits["rateLimitReachedType"].as_str().map(str::to_owned),
        captured_at: now,
    })
}
