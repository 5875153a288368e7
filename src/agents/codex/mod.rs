//! `codex exec`: its command line, its login and its sandbox.

pub(super) mod app_server;
mod rollout;
mod stream;

use std::path::PathBuf;

pub use app_server::read_limits;
use app_server::{OwnProvider, own_provider};
use serde_json::Value;
pub use stream::Stream;

use super::{
    Agents, Health, Probe, Request, cli_home, complaint, is_set, not_logged_in, probe_flags, quick,
    unknown_server,
};
use crate::config::Sandbox;
use crate::model::{Failure, FailureKind, Provider, Role, Seat, Turn};
use crate::process::{Command, os};

pub fn home() -> Option<PathBuf> {
    cli_home("CODEX_HOME", ".codex")
}

pub async fn command(agents: Agents<'_>, request: &Request<'_>) -> Result<Command, Failure> {
    let writes = request.turn.writes();
    let configured = agents.config.codex.sandbox;
    let sandbox = if writes { configured.max(Sandbox::WorkspaceWrite) } else { configured };
    let exec = agents.cli(Provider::Codex)?.args(["exec", "--json", "--skip-git-repo-check"]);
    let mut command = seated(agents, exec, request.seat, sandbox, writes).await?;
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
    seated(agents, fork, seat, Sandbox::ReadOnly, false).await
}

/// Adds the seat's model and permissions. Every turn needs them, as a resumed thread forgets them.
async fn seated(
    agents: Agents<'_>,
    command: Command,
    seat: &Seat,
    sandbox: Sandbox,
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
    ];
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
        .args(["-s", &sandbox.to_string(), "-C"])
        .arg(agents.dir)
        .args(seat.model_flag().into_iter().flat_map(|model| ["-m", model]))
        .args(settings.iter().flat_map(|setting| ["-c", setting]))
        .args(features.flat_map(|feature| ["--disable", feature])))
}

/// The names of the user's MCP servers. Codex can only turn servers off one by one, and fails on a
/// name that it does not know.
async fn mcp_servers(agents: Agents<'_>) -> Result<Vec<String>, Failure> {
    let projects = agents.dir.ancestors().map(|dir| dir.join(".codex"));
    let dirs = home().into_iter().chain([PathBuf::from("/etc/codex")]).chain(projects);
    let files = dirs.flat_map(|dir| [dir.join("config.toml"), dir.join("managed_config.toml")]);
    if !files.flat_map(std::fs::read_to_string).any(|text| text.contains("mcp_servers")) {
        return Ok(Vec::new());
    }
    let list = agents.cli(Provider::Codex)?.args(["mcp", "list", "--json", "--disable", "plugins"]);
    let result = quick(list).await;
    let stdout = result.as_ref().map_or(&[][..], |output| &output.stdout);
    let Ok(servers) = serde_json::from_slice::<Vec<Value>>(stdout) else {
        let problem = format!("`codex mcp list` failed: {}", complaint(&result));
        return Err(FailureKind::Transient.because(problem));
    };
    Ok(servers.iter().filter_map(|server| Some(server["name"].as_str()?.to_owned())).collect())
}

pub async fn probe(agents: Agents<'_>, seats: &[&Seat]) -> Vec<Probe> {
    let Some(first) = seats.first() else { return Vec::new() };
    // The flags are tried once, with a seat that combines the servers and endpoint of all seats.
    let with_servers = seats.iter().find(|seat| !seat.mcp_servers.is_empty());
    let seat = Seat {
        role: with_servers.map_or(Role::Critic, |seat| seat.role),
        mcp_servers: seats.iter().flat_map(|seat| seat.mcp_servers.clone()).collect(),
        endpoint: seats.iter().find_map(|seat| seat.endpoint.clone()),
        ..(*first).clone()
    };
    let request = Request::for_probe(Turn::Plan { round: 0 }, &seat, None);
    let flags = async {
        probe_flags(Provider::Codex, command(agents, &request).await, "No prompt provided").await
    };
    let (login, flags, sandbox) =
        tokio::join!(probe_login(agents, seats), flags, probe_sandbox(agents));
    vec![login, flags, sandbox]
}

async fn probe_login(agents: Agents<'_>, seats: &[&Seat]) -> Probe {
    let name = "codex login";
    for seat in seats {
        let key = seat.endpoint.as_ref().and_then(|endpoint| endpoint.api_key_env.as_ref());
        if let Some(key) = key.filter(|key| !is_set(key)) {
            let problem = format!("roles.{}.apiKeyEnv names {key}, which is not set", seat.role);
            return Health::Failed.of(name, format!("{problem}. Export it."));
        }
    }
    if seats.iter().all(|seat| seat.endpoint.is_some()) {
        return Health::Ok.of(name, "not needed: every Codex role has a baseUrl");
    }
    let status =
        async { quick(agents.cli(Provider::Codex).ok()?.args(["login", "status"])).await.ok() };
    if is_set("CODEX_API_KEY") || status.await.is_some_and(|output| output.ending.is_success()) {
        return Health::Ok.of(name, "logged in");
    }
    // `login status` knows nothing of custom providers.
    let Some(OwnProvider { name: provider, key_variable }) = own_provider(agents).await else {
        return Health::Failed.of(name, not_logged_in(Provider::Codex));
    };
    if let Some(key) = key_variable.filter(|key| !is_set(key)) {
        let problem = format!("its provider {provider} needs {key}, which is not set. Export it.");
        return Health::Failed.of(name, problem);
    }
    Health::Ok.of(name, format!("not needed with the provider {provider}"))
}

async fn probe_sandbox(agents: Agents<'_>) -> Probe {
    let name = "codex sandbox";
    let sandbox = agents.config.codex.sandbox;
    let (Ok(codex), false) = (agents.cli(Provider::Codex), sandbox == Sandbox::DangerFullAccess)
    else {
        return Health::Ok.of(name, "off, as you asked");
    };
    let trial = codex.args(["sandbox", "-P", ":read-only", "-C"]).arg(agents.dir);
    let remedy = "If this machine is itself a sandbox, such as a container, \
        pass --codex-sandbox danger-full-access.";
    let result = quick(trial.args(["--", &os::shell().to_string_lossy(), "-c", "exit 0"])).await;
    if result.as_ref().is_ok_and(|output| output.ending.is_success()) {
        return Health::Ok.of(name, sandbox.to_string());
    }
    Health::Failed.of(name, format!("it cannot start here: {}. {remedy}", complaint(&result)))
}
