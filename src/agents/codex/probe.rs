//! Codex's login, flags and sandbox, as preflight tries them.

use super::app_server::{OwnProvider, own_provider};
use super::command;
use crate::agents::probe::{not_logged_in, probe_flags, roles_of};
use crate::agents::{Agents, Health, Probe, Request, complaint, is_set, quick};
use crate::config::Sandbox;
use crate::model::{Provider, Role, Seat, Turn};
use crate::process::os;

const API_KEY: &str = "CODEX_API_KEY";

pub async fn probe(agents: Agents<'_>, seats: &[Seat]) -> Vec<Probe> {
    let Some(first) = seats.first() else { return Vec::new() };
    // The flags are tried once, with a seat that combines the servers and endpoint of all seats.
    let with_servers = seats.iter().find(|seat| !seat.mcp_servers.is_empty());
    let seat = Seat {
        role: with_servers.map_or(Role::Critic, |seat| seat.role),
        mcp_servers: seats.iter().flat_map(|seat| seat.mcp_servers.clone()).collect(),
        endpoint: seats.iter().find_map(|seat| seat.endpoint.clone()),
        ..first.clone()
    };
    let request = Request::for_probe(Turn::Plan { round: 0 }, &seat, None);
    let flags = async || {
        probe_flags(Provider::Codex, command(agents, &request).await, "No prompt provided").await
    };
    let login = async || probe_login(agents, seats).await;
    let sandbox = async || probe_sandbox(agents).await;
    let first = tokio::join!(login(), flags(), sandbox());
    // Commands that start together in a new home race to set it up, and the loser reports nonsense.
    // So a probe has only failed once it has failed alone.
    vec![
        or_again(first.0, login).await,
        or_again(first.1, flags).await,
        or_again(first.2, sandbox).await,
    ]
}

async fn or_again(first: Probe, probe: impl AsyncFn() -> Probe) -> Probe {
    if first.health == Health::Ok { first } else { probe().await }
}

async fn probe_login(agents: Agents<'_>, seats: &[Seat]) -> Probe {
    let unset = |key: &str, owner: String| {
        let problem = format!("{owner} names {key}, which is not set. Export it.");
        (!is_set(key)).then(|| Health::Failed.of("codex login", problem))
    };
    let lacks_key = |seat: &Seat| {
        let key = seat.endpoint.as_ref()?.api_key_env.as_ref()?;
        unset(key, format!("roles.{}.apiKeyEnv", seat.role))
    };
    if let Some(problem) = seats.iter().find_map(lacks_key) {
        return problem;
    }
    let (hosted, own): (Vec<Seat>, Vec<Seat>) =
        seats.iter().cloned().partition(|seat| seat.endpoint.is_none());
    let own = (!own.is_empty()).then(|| format!("Your baseUrl serves the {}.", roles_of(&own)));
    let paid_by = |payer: Option<String>| {
        let sentences = Vec::from_iter(payer.into_iter().chain(own.clone()));
        Probe::of_payer(Provider::Codex, sentences.join(" "))
    };
    if hosted.is_empty() {
        return paid_by(None);
    }
    let status = async {
        let output =
            quick(agents.cli(Provider::Codex).ok()?.args(["login", "status"])).await.ok()?;
        output.ending.is_success().then(|| output.complaint())
    };
    // This is the order in which Codex prefers them. `login status` knows only of the last.
    let payer = match tokio::join!(own_provider(agents), status) {
        (Some(OwnProvider { name, key_variable }), _) => {
            let payer = format!("The provider {name} in its config");
            let owner = format!("its provider {name}");
            match key_variable.and_then(|key| unset(&key, owner)) {
                Some(problem) => return problem,
                None => return paid_by(Some(format!("{payer} serves Codex."))),
            }
        }
        _ if is_set(API_KEY) => &format!("The API key in {API_KEY}"),
        (_, Some(said)) if said.contains("ChatGPT") => "Your ChatGPT plan",
        (_, Some(said)) if said.contains("API key") => "The API key that it is logged in with",
        (_, Some(_)) => "The account that it is logged in to",
        (_, None) => return not_logged_in(Provider::Codex, &hosted),
    };
    paid_by(Some(format!("{payer} pays for Codex.")))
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
