//! What the user has configured in Claude, and the settings with which a turn overrides it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::{API_KEY, Billing};
use crate::agents::{Agents, cli_home, fatal, read_json, unknown_server};
use crate::model::{Failure, Seat};
use crate::process::Command;
use crate::repo::Repo;

pub type Settings = Map<String, Value>;

pub fn with_settings(command: Command, settings: Settings) -> Command {
    match settings.is_empty() {
        true => command,
        false => command.args(["--settings", &Value::from(settings).to_string()]),
    }
}

/// Blanks the API key if it is withheld. Removing the environment variable is not enough, because
/// Claude's settings files can set the key too.
pub fn billing_settings(agents: Agents) -> Settings {
    let withholds = agents.setup.billing == Billing::Subscription;
    withholds.then(|| ("env".into(), json!({ API_KEY: "" }))).into_iter().collect()
}

/// Whether Claude's settings give the environment `variable` a value.
pub fn is_in_settings(dir: &Path, variable: &str) -> bool {
    let sets_key = |file: Value| file["env"][variable].as_str().is_some_and(|key| !key.is_empty());
    settings_files(dir).chain([user_state()]).any(sets_key)
}

/// Turns off what would let a role write that has no sandbox: hooks, allow rules and auto-approval.
pub fn restrictions(dir: &Path) -> Settings {
    let allowed =
        settings_files(dir).filter_map(|file| file["permissions"]["allow"].as_array().cloned());
    // Allowed commands become ask rules, which take priority and which `dontAsk` mode denies.
    let runs_commands = |rule: &Value| rule.as_str().is_some_and(|rule| rule.starts_with("Bash"));
    let ask: Vec<Value> = allowed.flatten().filter(runs_commands).collect();
    Settings::from_iter([
        ("disableAllHooks".into(), true.into()),
        ("sandbox".into(), json!({ "autoAllowBashIfSandboxed": false })),
        ("permissions".into(), json!({ "ask": ask })),
    ])
}

/// The user's settings and the project's, which in a worktree include the main checkout's.
fn settings_files(dir: &Path) -> impl Iterator<Item = Value> + use<> {
    let main_checkout = main_checkout(dir);
    let in_project = |root: &Path| {
        ["settings.json", "settings.local.json"].map(|name| root.join(".claude").join(name))
    };
    let project: Vec<_> =
        [dir].into_iter().chain(main_checkout.as_deref()).flat_map(in_project).collect();
    let user = cli_home("CLAUDE_CONFIG_DIR", ".claude").map(|dir| dir.join("settings.json"));
    user.into_iter().chain(project).map(|file| read_json(&file))
}

/// The repository's main checkout, if `dir` is a worktree.
pub fn main_checkout(dir: &Path) -> Option<PathBuf> {
    let linked = dir.join(".git").is_file().then(|| Repo::discover(dir).ok()?)??;
    Some(linked.common_dir.parent()?.to_owned())
}

/// The contents of `.claude.json`, where Claude keeps the user's MCP servers and other state.
fn user_state() -> Value {
    let home = cli_home("CLAUDE_CONFIG_DIR", "");
    home.map(|dir| read_json(&dir.join(".claude.json"))).unwrap_or_default()
}

/// The definitions of the servers that `seat` names, in a private file: they may hold keys.
pub fn granted_servers(agents: Agents, seat: &Seat) -> Result<Option<NamedTempFile>, Failure> {
    if seat.mcp_servers.is_empty() {
        return Ok(None);
    }
    let user = user_state();
    let project = read_json(&agents.dir.join(".mcp.json"));
    let main_checkout = main_checkout(agents.dir);
    let dirs = [agents.dir].into_iter().chain(main_checkout.as_deref()).flat_map(Path::ancestors);
    let local = dirs.map(|dir| &user["projects"][&*dir.to_string_lossy()]);
    let scopes: Vec<&Value> = local.chain([&project, &user]).collect();
    let mut servers = Map::new();
    for name in &seat.mcp_servers {
        let definition = scopes.iter().find_map(|scope| scope["mcpServers"].get(name));
        servers.insert(name.clone(), definition.ok_or_else(|| unknown_server(seat, name))?.clone());
    }
    let file = NamedTempFile::with_suffix(".json").map_err(fatal)?;
    serde_json::to_writer(&file, &json!({ "mcpServers": servers })).map_err(fatal)?;
    Ok(Some(file))
}
