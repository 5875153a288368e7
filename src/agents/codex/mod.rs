//! `codex exec`: its command line.

pub(super) mod app_server;
mod probe;
mod rollout;
mod stream;

use std::path::PathBuf;

pub use app_server::read_limits;
pub use probe::probe;
use serde_json::Value;
pub use stream::Stream;

use super::{Agents, Request, cli_home, complaint, quick, unknown_server};
use crate::config::Sandbox;
use crate::model::{Failure, FailureKind, Provider, Seat};
use crate::process::Command;

/// Read-only, but for the temporary directory, without which most test runners cannot start.
const READER_PERMISSIONS: [&str; 4] = [
    "-c",
    "default_permissions=vibe-reader",
    "-c",
    "permissions.vibe-reader={extends=':read-only',filesystem={':tmpdir'='write'}}",
];

pub fn home() -> Option<PathBuf> {
    cli_home("CODEX_HOME", ".codex")
}

pub async fn command(agents: Agents<'_>, request: &Request<'_>) -> Result<Command, Failure> {
    let writes = request.turn.writes();
    let configured = agents.config.codex.sandbox;
    let sandbox = if writes { configured.max(Sandbox::WorkspaceWrite) } else { configured };
    let exec = agents.cli(Provider::Codex)?.args(["exec", "--json", "--skip-git-repo-check"]);
    let exec = match sandbox {
        Sandbox::ReadOnly => exec.args(READER_PERMISSIONS),
        wider => exec.args(["-s", &wider.to_string()]),
    };
    let mut command = seated(agents, exec, request.seat, writes).await?;
    if !writes {
        // The user's rules are ignored, because a command that they allow runs outside the sandbox.
        command = command.arg("--ignore-rules");
    }
    if let Some([schema, answer]) = &request.files {
        command = command.arg("--output-schema").arg(schema).arg("-o").arg(answer);
    }
    // Every flag has to come before `resume`.
    Ok(command.args(request.resume.into_iter().flat_map(|id| ["resume", id])).arg("-"))
}

pub async fn discussion(
    agents: Agents<'_>,
    seat: &Seat,
    conversation: &str,
) -> Result<Command, Failure> {
    let fork = agents.cli(Provider::Codex)?.args(["fork", conversation, "--no-daemon"]);
    seated(agents, fork.args(["-s", "read-only"]), seat, false).await
}

/// Adds the seat's model and tools. Every turn needs them, as a resumed thread forgets them.
async fn seated(
    agents: Agents<'_>,
    command: Command,
    seat: &Seat,
    writes: bool,
) -> Result<Command, Failure> {
    let quoted = |text: &String| Value::from(text.as_str()).to_string();
    let mut settings = vec![
        format!("model_reasoning_effort={}", seat.effort),
        "approval_policy=never".to_owned(),
        format!("web_search={}", if agents.config.codex.web_search { "live" } else { "disabled" }),
        // Sub-agents are off because Codex does not report the tokens that they spend.
        "agents.enabled=false".to_owned(),
        // Analytics are off because, without a network, their upload delays the exit by five
        // seconds.
        "analytics.enabled=false".to_owned(),
        // A login shell would replace the user's PATH.
        "allow_login_shell=false".to_owned(),
    ];
    if !is_configured(agents, "project_doc_fallback_filenames") {
        settings.push("project_doc_fallback_filenames=['CLAUDE.md']".to_owned());
    }
    let servers = mcp_servers(agents).await?;
    if let Some(name) = seat.mcp_servers.iter().find(|name| !servers.contains(name)) {
        return Err(unknown_server(seat, name));
    } else if !servers.is_empty() {
        let is_granted = |name| seat.mcp_servers.contains(name);
        let switch = |name| format!("{}={{enabled={}}}", quoted(name), is_granted(name));
        let switches: Vec<String> = servers.iter().map(switch).collect();
        settings.push(format!("mcp_servers={{{}}}", switches.join(",")));
    }
    if let Some(endpoint) = &seat.endpoint {
        let url = quoted(&endpoint.base_url);
        let mut fields = format!(r#"name="vibe",wire_api="responses",base_url={url}"#);
        fields.extend(endpoint.api_key_env.iter().map(|name| format!(",env_key={}", quoted(name))));
        settings.push(format!("model_providers.vibe={{{fields}}}"));
        settings.push("model_provider=vibe".to_owned());
    }
    // Apps and plugins are off because they provide tools as MCP servers do. Hooks are off for
    // roles that only read, because hooks run outside the sandbox.
    let hooks = (!writes).then_some("hooks");
    let features = ["unbounded_connection_retries", "apps", "plugins"].into_iter().chain(hooks);
    Ok(command
        .arg("-C")
        .arg(agents.dir)
        .args(seat.model_flag().into_iter().flat_map(|model| ["-m", model]))
        .args(settings.iter().flat_map(|setting| ["-c", setting]))
        .args(features.flat_map(|feature| ["--disable", feature])))
}

/// Whether any of Codex's config files mentions `key`.
fn is_configured(agents: Agents, key: &str) -> bool {
    let projects = agents.dir.ancestors().map(|dir| dir.join(".codex"));
    let dirs = home().into_iter().chain([PathBuf::from("/etc/codex")]).chain(projects);
    let files = dirs.flat_map(|dir| [dir.join("config.toml"), dir.join("managed_config.toml")]);
    files.flat_map(std::fs::read_to_string).any(|text| text.contains(key))
}

/// The names of the user's MCP servers. Codex can only turn servers off one by one, and fails on a
/// name that it does not know.
async fn mcp_servers(agents: Agents<'_>) -> Result<Vec<String>, Failure> {
    if !is_configured(agents, "mcp_servers") {
        return Ok(Vec::new());
    }
    let list = agents.cli(Provider::Codex)?.args(["mcp", "list", "--json", "--disable", "plugins"]);
    let result = quick(list).await;
    let stdout = result.as_ref().map_or(&[][..], |output| &output.stdout);
    let Ok(servers) = serde_json::from_slice::<Vec<Value>>(stdout) else {
        let problem = format!("`codex mcp list` failed: {}", complaint(&result));
        return Err(FailureKind::Crashed.because(problem));
    };
    Ok(servers.iter().filter_map(|server| Some(server["name"].as_str()?.to_owned())).collect())
}
