//! The agents of a run: who holds each role, what they are doing, and what they have spent.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conversation, InFlight, LimitWindow, Provider, Role, Spend, Turn};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Crew {
    /// In the order of [`Role::ALL`]. Each invocation fills them from the config, and failover moves them.
    pub seats: [Seat; Role::ALL.len()],
    pub spend: BTreeMap<Provider, Spend>,
    /// The latest reading of each rate limit that can be read.
    pub limits: BTreeMap<Provider, LimitWindow>,
    pub in_flight: Vec<InFlight>,
    pub turns_started: u32,
    pub conversations: BTreeMap<String, Conversation>,
    pub handoffs: Vec<String>,
}

/// All that a role's turns run with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seat {
    pub role: Role,
    pub provider: Provider,
    pub model: String,
    /// The config key that chose the model, for error messages.
    pub model_key: String,
    pub effort: Effort,
    pub timeout: Duration,
    pub timeout_key: String,
    pub mcp_servers: Vec<String>,
    pub endpoint: Option<Endpoint>,
    /// Every turn starts a new conversation.
    pub is_forgetful: bool,
    /// The size of the model's context window, if the user has overridden what the CLI reports.
    pub context_window: Option<u64>,
    /// The provider's rate limit is read before each turn.
    pub watches_limit: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    pub base_url: String,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    #[default]
    Medium,
    High,
    Xhigh,
    Max,
}

super::display_as_serialized!(Effort);

/// What can be rate limited or out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Vendor(Provider),
    /// The server at this role's `baseUrl`.
    OwnServer(Role),
}

impl std::fmt::Display for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Vendor(provider) => write!(f, "{provider}"),
            Self::OwnServer(role) => write!(f, "{role}-server"),
        }
    }
}

impl Seat {
    pub fn service(&self) -> Service {
        match self.endpoint {
            Some(_) => Service::OwnServer(self.role),
            None => Service::Vendor(self.provider),
        }
    }

    /// Such as `codex@default (high)`.
    pub fn agent(&self) -> String {
        format!("{}@{} ({})", self.provider, self.model, self.effort)
    }

    /// `None` leaves the choice to the CLI.
    pub fn model_flag(&self) -> Option<&str> {
        (self.model != "default").then_some(&self.model)
    }
}

impl Crew {
    pub fn seat(&self, role: Role) -> &Seat {
        &self.seats[role as usize]
    }

    pub fn flight(&self, turn: Turn) -> Option<&InFlight> {
        self.in_flight.iter().find(|flight| flight.turn == turn)
    }

    pub fn tokens_on(&self, provider: Provider) -> u64 {
        self.spend.get(&provider).map_or(0, |spend| spend.tokens)
    }

    pub fn spent(&self) -> Spend {
        self.spend.values().fold(Spend::default(), |total, spend| total + *spend)
    }
}
