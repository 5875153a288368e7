//! Who pays for Claude's turns.

use serde_json::Value;

use super::API_KEY;
use super::settings::{billing_settings, is_in_settings, with_settings};
use crate::agents::probe::not_logged_in;
use crate::agents::{Agents, Health, Probe, Setup, is_set, quick};
use crate::config::Auth;
use crate::model::{Provider, Seat};

const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// What becomes of an API key.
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
    pub async fn decide(agents: Agents<'_>) -> Self {
        if !is_given(agents, API_KEY) {
            return Self::Login;
        } else if agents.config.claude.auth == Auth::Api {
            return Self::ApiKey;
        }
        let keyless = Setup { billing: Self::Subscription, ..Setup::default() };
        match login_status(Agents { setup: &keyless, ..agents }).await {
            Some(status) if status["loggedIn"] == false || is_api_login(&status) => Self::ApiKey,
            // If in doubt, a turn that fails to log in is better than one that bills the wrong account.
            _ => Self::Subscription,
        }
    }
}

pub async fn probe_login(agents: Agents<'_>, seats: &[Seat]) -> Probe {
    let Some(status) = login_status(agents).await else {
        let problem = "could not be checked: `claude auth status` gave no answer";
        return Health::Warning.of("claude login", problem);
    };
    let billing = agents.setup.billing;
    // This is the order in which Claude prefers them. It reports a gateway's token as a subscription.
    let payer = match status["apiProvider"].as_str().filter(|name| *name != "firstParty") {
        _ if status["loggedIn"] == false => return not_logged_in(Provider::Claude, seats),
        Some(cloud) => format!("Your {cloud} account"),
        None if is_given(agents, GATEWAY_TOKEN) => format!("The token in {GATEWAY_TOKEN}"),
        None if billing == Billing::ApiKey => format!("The API key in {API_KEY}"),
        None if status["authMethod"] == "api_key_helper" => "The key from your apiKeyHelper".into(),
        None if is_api_login(&status) => "The API key that it is logged in with".into(),
        None => "Your subscription".into(),
    };
    let withheld = match billing {
        Billing::Subscription => format!("; {API_KEY} is withheld (claude.auth: \"api\" uses it)"),
        _ => String::new(),
    };
    Probe::of_payer(Provider::Claude, format!("{payer} pays for Claude{withheld}."))
}

fn is_given(agents: Agents, variable: &str) -> bool {
    is_set(variable) || is_in_settings(agents.dir, variable)
}

async fn login_status(agents: Agents<'_>) -> Option<Value> {
    let mut claude = agents.cli(Provider::Claude).ok()?;
    if is_in_settings(agents.dir, API_KEY) {
        claude = with_settings(claude, billing_settings(agents));
    }
    let output = quick(claude.args(["auth", "status"])).await.ok()?;
    let status: Value = serde_json::from_slice(&output.stdout).ok()?;
    status["loggedIn"].is_boolean().then_some(status)
}

fn is_api_login(status: &Value) -> bool {
    status["authMethod"].as_str().is_some_and(|method| method.starts_with("api_key"))
}
