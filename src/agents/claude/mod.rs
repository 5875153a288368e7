//! `claude -p`: its command line, its login, and the restrictions on roles that only read.

mod settings;
mod stream;

use std::path::Path;

use serde_json::{Value, json};
use settings::{
    billing_settings, granted_servers, is_key_in_settings, reader_settings, with_settings,
};
pub use stream::Stream;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{Agents, Health, Probe, Request, is_set, not_logged_in, probe_flags, quick};
use crate::config::{Auth, Config};
use crate::model::{Failure, Provider, Role, Seat, Turn, Write};
use crate::process::{Command, Launcher};

pub const API_KEY: &str = "ANTHROPIC_API_KEY";

/// Listing the tools leaves out sub-agents and timers, which would keep the process from exiting.
const WRITER_TOOLS: &str = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,WebSearch,WebFetch";
const READER_TOOLS: &str = "Bash,Read,Glob,Grep,WebSearch,WebFetch";

/// Who pays for Claude's turns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Billing {
    /// No API key is set, so Claude uses its login.
    #[default]
    Login,
    /// An API key is set, but it is withheld from Claude so that the subscription pays.
    Subscription,
    ApiKey,
}

impl Billing {
    /// By default Claude prefers an API key to a subscription, which has given subscribers
    /// unexpected bills. So the key is withheld if there is another login, unless the config asks
    /// for the key.
    pub async fn decide(launcher: &Launcher, config: &Config, dir: &Path) -> Self {
        if !is_set(API_KEY) && !is_key_in_settings(dir) {
            return Self::Login;
        } else if config.claude.auth == Auth::Api {
            return Self::ApiKey;
        }
        let keyless = Agents { launcher, config, dir, billing: Self::Subscription };
        match login_status(keyless).await {
            Some(status) if status["loggedIn"] == false || is_api_login(&status) => Self::ApiKey,
            // If in doubt, a turn that fails to log in is better than one that bills the wrong account.
            _ => Self::Subscription,
        }
    }

    pub fn describe(self) -> Option<&'static str> {
        match self {
            Self::Login => None,
            Self::Subscription => Some(
                "Your subscription pays for Claude; ANTHROPIC_API_KEY is withheld (claude.auth: \"api\" uses it).",
            ),
            Self::ApiKey => Some("The API key in ANTHROPIC_API_KEY pays for Claude."),
        }
    }
}

/// The command, and the temporary MCP config file that must exist until the command ends.
type Prepared = (Command, Option<NamedTempFile>);

pub fn command(agents: Agents, request: &Request) -> Result<Prepared, Failure> {
    let print =
        agents.cli(Provider::Claude)?.args(["-p", "--output-format", "stream-json", "--verbose"]);
    // A new conversation always gets a fresh id, because Claude may refuse the id of a failed
    // attempt both as a new session and as one to resume.
    let mut command = match request.resume {
        Some(id) => print.args(["--resume", id]),
        None => print.args(["--session-id", &Uuid::new_v4().to_string()]),
    };
    if let Some(schema) = request.schema {
        command = command.args(["--json-schema", &schema.to_string()]);
    }
    if let Some(dir) = &request.records {
        command = command.arg("--add-dir").arg(dir);
    }
    let command = command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    seated(agents, command, request.seat, request.turn.writes())
}

pub fn discussion(agents: Agents, seat: &Seat, conversation: &str) -> Result<Prepared, Failure> {
    let fork = agents.cli(Provider::Claude)?.args(["--resume", conversation, "--fork-session"]);
    seated(agents, fork, seat, false)
}

/// Adds the seat's model and permissions. Every turn needs them, as a resumed session forgets them.
fn seated(agents: Agents, base: Command, seat: &Seat, writes: bool) -> Result<Prepared, Failure> {
    let mut command = base
        .args(seat.model_flag().into_iter().flat_map(|model| ["--model", model]))
        .args(["--effort", &seat.effort.to_string(), "--strict-mcp-config"]);
    let mcp_config = granted_servers(agents, seat)?;
    if let Some(file) = &mcp_config {
        command = command.arg("--mcp-config").arg(file.path());
    }
    // The settings are merged into one flag, because Claude only reads the last `--settings`.
    let mut settings = billing_settings(agents);
    if !writes {
        settings.extend(reader_settings(agents.dir));
    }
    let command = with_settings(command, settings).arg("--permission-mode");
    let command = if writes {
        command.args(["bypassPermissions", "--disallowedTools", "Bash(git push *)"])
    } else {
        // Plan mode would let a classifier decide which commands run, whereas `dontAsk` denies
        // every command that is not known to be read-only.
        let servers: String = seat.mcp_servers.iter().map(|name| format!(",mcp__{name}")).collect();
        command.args(["dontAsk", "--allowedTools", &format!("WebSearch,WebFetch{servers}")])
    };
    Ok((command.args(["--tools", if writes { WRITER_TOOLS } else { READER_TOOLS }]), mcp_config))
}

pub async fn probe(agents: Agents<'_>, seats: &[&Seat]) -> Vec<Probe> {
    let writer = seats.iter().find(|seat| seat.role == Role::Implementer);
    let Some(seat) = writer.or(seats.first()) else { return Vec::new() };
    let turn =
        if writer.is_some() { Turn::Write(Write::Implement) } else { Turn::Plan { round: 0 } };
    let schema = json!({ "type": "object" });
    let request = Request::for_probe(turn, seat, Some(&schema));
    let grants = seats.iter().try_for_each(|seat| granted_servers(agents, seat).map(drop));
    let (command, _mcp_config) = match grants.and_then(|()| command(agents, &request)) {
        // Hooks run even without a prompt, so turn them off. Reading roles already have them off.
        Ok((command, file)) if turn.writes() => {
            (Ok(command.args(["--settings", r#"{"disableAllHooks":true}"#])), file)
        }
        Ok((command, file)) => (Ok(command), file),
        Err(failure) => (Err(failure), None),
    };
    let flags = probe_flags(Provider::Claude, command, "Input must be provided");
    let (flags, login) = tokio::join!(flags, probe_login(agents));
    vec![login, flags]
}

async fn probe_login(agents: Agents<'_>) -> Probe {
    let name = "claude login";
    let Some(status) = login_status(agents).await else {
        return Health::Warning
            .of(name, "could not be checked: `claude auth status` gave no answer");
    };
    match status["apiProvider"].as_str() {
        _ if status["loggedIn"] == false => {
            Health::Failed.of(name, not_logged_in(Provider::Claude))
        }
        _ if is_api_login(&status) => Health::Ok.of(name, "API key"),
        None | Some("firstParty") => Health::Ok.of(name, "subscription"),
        Some(provider) => Health::Ok.of(name, provider),
    }
}

async fn login_status(agents: Agents<'_>) -> Option<Value> {
    let mut claude = agents.cli(Provider::Claude).ok()?;
    if is_key_in_settings(agents.dir) {
        claude = with_settings(claude, billing_settings(agents));
    }
    let output = quick(claude.args(["auth", "status"])).await.ok()?;
    let status: Value = serde_json::from_slice(&output.stdout).ok()?;
    status["loggedIn"].is_boolean().then_some(status)
}

fn is_api_login(status: &Value) -> bool {
    status["authMethod"].as_str().is_some_and(|method| method.starts_with("api_key"))
}
