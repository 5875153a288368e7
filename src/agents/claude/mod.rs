//! `claude -p`: its command line, its login, and what a reading role is kept from.

mod stream;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
pub use stream::Stream;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::{Agents, Health, Probe, Request, fatal, is_set, probe_flags, quick, read_json};
use crate::config::{Auth, Config, Seat};
use crate::model::{Failure, Provider, Role, Timestamp, Turn, Write};
use crate::process::{Command, Launcher};

pub const API_KEY: &str = "ANTHROPIC_API_KEY";

/// Naming the tools leaves out sub-agents and timers, which keep the process alive after its result.
const WRITER_TOOLS: &str = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,WebSearch,WebFetch";
const READER_TOOLS: &str = "Bash,Read,Glob,Grep,WebSearch,WebFetch";

/// Who pays for Claude's turns.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Billing {
    /// There is no API key to choose against.
    #[default]
    Login,
    /// There is one, and it is kept from the agents.
    Subscription,
    ApiKey,
}

impl Billing {
    /// Claude itself prefers the key, which has cost subscribers real money.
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

/// The command, and a file that has to outlive it.
type Prepared = (Command, Option<NamedTempFile>);

pub fn command(agents: Agents, request: &Request) -> Result<Prepared, Failure> {
    let print =
        agents.cli(Provider::Claude)?.args(["-p", "--output-format", "stream-json", "--verbose"]);
    // An id that was never seen to work may be neither new nor resumable, so it is not used twice.
    let mut command = match request.resume {
        Some(id) => print.args(["--resume", id]),
        None => print.args(["--session-id", &Uuid::new_v4().to_string()]),
    };
    if let Some(schema) = request.schema {
        command = command.args(["--json-schema", &schema.to_string()]);
    }
    seated(
        agents,
        command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
        request.seat,
        request.turn.writes(),
    )
}

pub fn discussion(agents: Agents, seat: &Seat, conversation: &str) -> Result<Prepared, Failure> {
    seated(
        agents,
        agents.cli(Provider::Claude)?.args(["--resume", conversation, "--fork-session"]),
        seat,
        false,
    )
}

/// A resumed session keeps none of this, so every turn is given all of it.
fn seated(
    agents: Agents,
    command: Command,
    seat: &Seat,
    writes: bool,
) -> Result<Prepared, Failure> {
    let mut command = command
        .args(seat.model_flag().into_iter().flat_map(|model| ["--model", model]))
        .args(["--effort", &seat.effort.to_string(), "--strict-mcp-config"]);
    let mcp_config = granted_servers(agents, seat)?;
    if let Some(file) = &mcp_config {
        command = command.arg("--mcp-config").arg(file.path());
    }
    // Of several `--settings`, only the last counts.
    let mut settings = billing_settings(agents);
    if !writes {
        settings.extend(reader_settings(agents.dir));
    }
    let command = with_settings(command, settings);
    let command = if writes {
        command.args([
            "--permission-mode",
            "bypassPermissions",
            "--disallowedTools",
            "Bash(git push *)",
            "--tools",
            WRITER_TOOLS,
        ])
    } else {
        // Plan mode leaves commands to a classifier. This mode denies all that is not known to only read.
        let servers = seat.mcp_servers.iter().map(|name| format!(",mcp__{name}"));
        let allowed = format!("WebSearch,WebFetch{}", servers.collect::<String>());
        command.args(["--permission-mode", "dontAsk"]).args([
            "--allowedTools",
            &allowed,
            "--tools",
            READER_TOOLS,
        ])
    };
    Ok((command, mcp_config))
}

type Settings = Map<String, Value>;

fn with_settings(command: Command, settings: Settings) -> Command {
    match settings.is_empty() {
        true => command,
        false => command.args(["--settings", &Value::from(settings).to_string()]),
    }
}

/// Claude's settings can set the key too, and then it takes a setting to unset it.
fn billing_settings(agents: Agents) -> Settings {
    let withholds = agents.billing == Billing::Subscription && is_key_in_settings(agents.dir);
    withholds.then(|| ("env".into(), json!({ API_KEY: "" }))).into_iter().collect()
}

fn is_key_in_settings(dir: &Path) -> bool {
    let sets_key = |file: Value| file["env"][API_KEY].as_str().is_some_and(|key| !key.is_empty());
    settings_files(dir).any(sets_key)
}

/// Hooks, the user's own allow rules and sandbox auto-approval would each let a reader write.
fn reader_settings(dir: &Path) -> Settings {
    let allowed = settings_files(dir)
        .filter_map(|file| file["permissions"]["allow"].as_array().cloned())
        .flatten();
    // An ask rule outranks an allow rule, and here nobody is asked.
    let runs_commands = |rule: &Value| rule.as_str().is_some_and(|rule| rule.starts_with("Bash"));
    Settings::from_iter([
        ("disableAllHooks".into(), true.into()),
        ("sandbox".into(), json!({ "autoAllowBashIfSandboxed": false })),
        ("permissions".into(), json!({ "ask": allowed.filter(runs_commands).collect::<Vec<_>>() })),
    ])
}

/// The user's settings and the project's.
fn settings_files(dir: &Path) -> impl Iterator<Item = Value> + use<> {
    let project =
        ["settings.json", "settings.local.json"].map(|name| dir.join(".claude").join(name));
    let user = config_dir().map(|dir| dir.join("settings.json"));
    user.into_iter().chain(project).map(|file| read_json(&file))
}

/// The definitions of the servers that `seat` names, in a private file: they may hold keys.
fn granted_servers(agents: Agents, seat: &Seat) -> Result<Option<NamedTempFile>, Failure> {
    if seat.mcp_servers.is_empty() {
        return Ok(None);
    }
    let home = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(std::env::home_dir);
    let user = home.map(|dir| read_json(&dir.join(".claude.json"))).unwrap_or_default();
    let project = read_json(&agents.dir.join(".mcp.json"));
    let local = agents.dir.ancestors().map(|dir| &user["projects"][&*dir.to_string_lossy()]);
    let scopes: Vec<&Value> = local.chain([&project, &user]).collect();
    let mut servers = Map::new();
    for name in &seat.mcp_servers {
        let definition = scopes.iter().find_map(|scope| scope["mcpServers"].get(name));
        let missing = || {
            fatal(format!(
                "roles.{}.mcpServers names {name:?}, which `claude mcp list` does not have",
                seat.role
            ))
        };
        servers.insert(name.clone(), definition.ok_or_else(missing)?.clone());
    }
    let file = NamedTempFile::with_suffix(".json").map_err(fatal)?;
    serde_json::to_writer(&file, &json!({ "mcpServers": servers })).map_err(fatal)?;
    Ok(Some(file))
}

fn config_dir() -> Option<PathBuf> {
    std::env::var_os("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".claude")))
}

pub async fn probe(agents: Agents<'_>, seats: &[&Seat]) -> Vec<Probe> {
    let Some(seat) = seats.iter().find(|seat| seat.role == Role::Implementer).or(seats.first())
    else {
        return Vec::new();
    };
    let turn = if seat.role == Role::Implementer {
        Turn::Write(Write::Implement)
    } else {
        Turn::Plan { round: 0 }
    };
    let schema = json!({ "type": "object" });
    let (resume, schema_file, answer_file) = (None, None, None);
    let request = Request {
        turn,
        seat,
        resume,
        schema: Some(&schema),
        schema_file,
        answer_file,
        started_at: Timestamp::default(),
    };
    let grants = seats.iter().try_for_each(|seat| granted_servers(agents, seat).map(drop));
    let (command, _mcp_config) = match grants.and_then(|()| command(agents, &request)) {
        // A session's hooks run even when it has no prompt. A reader's are already off.
        Ok((command, file)) if turn.writes() => {
            (Ok(command.args(["--settings", r#"{"disableAllHooks":true}"#])), file)
        }
        Ok((command, file)) => (Ok(command), file),
        Err(failure) => (Err(failure), None),
    };
    let (flags, status) = tokio::join!(
        probe_flags(Provider::Claude, command, "Input must be provided"),
        login_status(agents)
    );
    let name = "claude login";
    let login = match status {
        Some(status) if status["loggedIn"] == false => Health::Failed
            .of(name, format!("not logged in. Run `{}`.", Provider::Claude.login_command())),
        Some(status) if is_api_login(&status) => Health::Ok.of(name, "API key"),
        Some(status)
            if status["apiProvider"].as_str().is_some_and(|provider| provider != "firstParty") =>
        {
            Health::Ok.of(name, status["apiProvider"].as_str().unwrap_or_default())
        }
        Some(_) => Health::Ok.of(name, "subscription"),
        None => {
            Health::Warning.of(name, "could not be checked: `claude auth status` gave no answer")
        }
    };
    vec![login, flags]
}

async fn login_status(agents: Agents<'_>) -> Option<Value> {
    let claude = with_settings(agents.cli(Provider::Claude).ok()?, billing_settings(agents));
    let output = quick(claude.args(["auth", "status"])).await.ok()?;
    serde_json::from_slice(&output.stdout)
        .ok()
        .filter(|status: &Value| status["loggedIn"].is_boolean())
}

fn is_api_login(status: &Value) -> bool {
    status["authMethod"].as_str().is_some_and(|method| method.starts_with("api_key"))
}
