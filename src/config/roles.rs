//! Which agent holds each role, and with which model and options.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, IntoDeserializer, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::settings::{Config, JudgeMode, Sandbox, sections};
use super::values::{Millis, Url, Words};
use crate::model::{Effort, Endpoint, Goal, Judge, Provider, Role, Seat};

sections! {
    /// Which agent holds each job.
    Roles {
        planner: RoleEntry = RoleEntry::on(Provider::Claude),
        implementer: RoleEntry = RoleEntry::on(Provider::Claude),
        critic: RoleEntry = RoleEntry::on(Provider::Codex),
        answerer: RoleEntry = RoleEntry::on(Provider::Codex),
        reviewer: RoleEntry = RoleEntry::on(Provider::Codex),
        auditor: RoleEntry = RoleEntry::on(Provider::Codex),
    }
}

/// A provider's name, or an object that names one.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleEntry(RoleOptions);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RoleOptions {
    provider: Provider,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Words>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<Millis>,
    /// The MCP servers that this role may reach, by their names in its CLI's config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mcp_servers: Vec<Words>,
    /// A server with OpenAI's Responses API, for a role on Codex. Not read from a repository's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<Url>,
    /// The environment variable that holds that server's key. Not read from a repository's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key_env: Option<Words>,
}

impl Config {
    pub fn provider(&self, role: Role) -> Provider {
        self.role(role).provider
    }

    /// A role's settings: its own options, with the gaps filled from its provider's section.
    pub fn seat(&self, role: Role) -> Seat {
        self.seat_with(role, self.role(role))
    }

    /// The seat that failover moves a role to. A role on a server of the user's own stays there.
    pub fn stand_in(&self, role: Role) -> Option<Seat> {
        let own = self.role(role);
        let other = RoleOptions { provider: own.provider.other(), ..RoleOptions::default() };
        (self.budget.failover && own.base_url.is_none()).then(|| self.seat_with(role, &other))
    }

    fn seat_with(&self, role: Role, own: &RoleOptions) -> Seat {
        let (claude, codex) = (&self.claude, &self.codex);
        let on_codex = own.provider == Provider::Codex;
        let (model, effort) =
            if on_codex { (&codex.model, codex.effort) } else { (&claude.model, claude.effort) };
        let (timeout, timeout_key) = match (on_codex, role == Role::Implementer) {
            (false, false) => (&claude.plan_timeout_ms, "planTimeoutMs"),
            (false, true) => (&claude.implement_timeout_ms, "implementTimeoutMs"),
            (true, false) => (&codex.timeout_ms, "timeoutMs"),
            (true, true) => (&codex.implement_timeout_ms, "implementTimeoutMs"),
        };
        let key = |is_own: bool, own_key: &str, shared_key: &str| match is_own {
            true => format!("roles.{role}.{own_key}"),
            false => format!("{}.{shared_key}", own.provider),
        };
        Seat {
            role,
            provider: own.provider,
            model: own.model.as_ref().unwrap_or(model).to_string(),
            model_key: key(own.model.is_some(), "model", "model"),
            effort: own.effort.unwrap_or(effort),
            timeout: own.timeout_ms.as_ref().unwrap_or(timeout).duration(),
            timeout_key: key(own.timeout_ms.is_some(), "timeoutMs", timeout_key),
            mcp_servers: own.mcp_servers.iter().map(|name| name.to_string()).collect(),
            endpoint: own.base_url.as_ref().map(|url| Endpoint {
                base_url: url.to_string(),
                api_key_env: own.api_key_env.as_ref().map(|name| name.to_string()),
            }),
            is_forgetful: on_codex && !codex.persist_session,
            context_window: codex.context_window.as_deref().copied().filter(|_| on_codex),
            watches_limit: on_codex && codex.read_rate_limits && own.base_url.is_none(),
        }
    }

    /// Whether `role` may take a turn on the way to `goal`.
    pub fn takes_part(&self, role: Role, goal: Goal) -> bool {
        match Judge::ALL.into_iter().find(|judge| judge.row().role == role) {
            Some(judge) => judge.applies_to(goal) && self.judge_mode(judge) != JudgeMode::Off,
            None if role == Role::Implementer => goal.writes(),
            None => goal.has_plan() && (role == Role::Planner || self.questions.ask_codex),
        }
    }

    pub fn seats(&self, goal: Goal) -> Vec<Seat> {
        let roles = Role::ALL.into_iter().filter(|role| self.takes_part(*role, goal));
        roles.map(|role| self.seat(role)).collect()
    }

    /// `planner, implementer: claude@opus · critic: codex@default`
    pub fn describe_seats(&self, goal: Goal) -> String {
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for seat in self.seats(goal) {
            let (role, agent) = (seat.role, seat.agent());
            match groups.iter_mut().find(|(known, _)| *known == agent) {
                Some((_, roles)) => roles.push(role.to_string()),
                None => groups.push((agent, vec![role.to_string()])),
            }
        }
        let groups = groups.iter().map(|(agent, roles)| format!("{}: {agent}", roles.join(", ")));
        groups.collect::<Vec<_>>().join(" · ")
    }

    /// Warnings about the safeguards that the chosen roles and limits weaken.
    pub fn cautions(&self, goal: Goal) -> Vec<String> {
        let seats = self.seats(goal);
        let on_codex = || seats.iter().filter(|seat| seat.provider == Provider::Codex);
        let mut cautions = Vec::new();
        let writer = self.provider(Role::Implementer);
        let peers = seats.iter().filter(|seat| !seat.role.is_author() && seat.provider == writer);
        let peers: Vec<String> = peers.map(|seat| seat.role.to_string()).collect();
        if goal.writes() && !peers.is_empty() {
            cautions.push(format!(
                "The implementer shares {writer} with the {}: the conversations are separate, but \
                 the review is less independent than one by another vendor's model.",
                peers.join(", ")
            ));
        }
        if on_codex().any(|seat| seat.role.is_author()) {
            let caution = "Codex reports no cost, so budget.maxCostUsd does not cover the author's \
                turns on it. budget.maxTokens does.";
            cautions.push(caution.to_owned());
        }
        let models: BTreeSet<&String> = on_codex().map(|seat| &seat.model).collect();
        if self.codex.context_window.is_some() && models.len() > 1 {
            cautions.push("codex.contextWindow applies to more than one Codex model.".to_owned());
        }
        if *self.budget.max_tokens == 0 {
            cautions.push("budget.maxTokens is 0: nothing limits what Codex spends.".to_owned());
        }
        let sandbox = self.codex.sandbox;
        if sandbox != Sandbox::ReadOnly && on_codex().next().is_some() {
            cautions.push(format!("codex.sandbox is {sandbox}: judges on Codex can write."));
        }
        cautions
    }

    /// The key and the problem of the first role whose options do not fit together.
    pub(super) fn role_conflict(&self) -> Option<(String, &'static str)> {
        Role::ALL.into_iter().find_map(|role| {
            let own = self.role(role);
            if own.base_url.is_some() && own.provider != Provider::Codex {
                Some((format!("roles.{role}.baseUrl"), "works only for a role on codex"))
            } else if own.api_key_env.is_some() && own.base_url.is_none() {
                Some((format!("roles.{role}.apiKeyEnv"), "needs a baseUrl beside it"))
            } else {
                None
            }
        })
    }

    fn role(&self, role: Role) -> &RoleOptions {
        match role {
            Role::Planner => &self.roles.planner.0,
            Role::Implementer => &self.roles.implementer.0,
            Role::Critic => &self.roles.critic.0,
            Role::Answerer => &self.roles.answerer.0,
            Role::Reviewer => &self.roles.reviewer.0,
            Role::Auditor => &self.roles.auditor.0,
        }
    }
}

impl RoleEntry {
    fn on(provider: Provider) -> Self {
        Self(RoleOptions { provider, ..RoleOptions::default() })
    }
}

impl Serialize for RoleEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self == Self::on(self.0.provider) {
            true => self.0.provider.serialize(serializer),
            false => self.0.serialize(serializer),
        }
    }
}

/// This is not derived, because an untagged enum would lose the key and the cause of an error.
impl<'de> Deserialize<'de> for RoleEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = RoleEntry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("\"claude\", \"codex\" or an object with a provider")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<RoleEntry, E> {
                Provider::deserialize(name.into_deserializer()).map(RoleEntry::on)
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<RoleEntry, M::Error> {
                RoleOptions::deserialize(MapAccessDeserializer::new(map)).map(RoleEntry)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

impl JsonSchema for RoleEntry {
    fn schema_name() -> Cow<'static, str> {
        "Role".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let forms =
            [generator.subschema_for::<Provider>(), generator.subschema_for::<RoleOptions>()];
        json_schema!({ "anyOf": forms })
    }
}
