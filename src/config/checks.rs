//! The project's checks, which the config calls gates, and the tools that a run needs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::Config;
use super::values::{CheckName, Count, Millis, ProjectPath, Version, Words};
use crate::model::{Provider, RunState};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a gate with a name and a command"
)]
pub struct CheckEntry {
    name: CheckName,
    /// A shell command, or null to say that there is nothing to run yet.
    // `deserialize_with` stops serde from reading a forgotten key as null.
    #[serde(deserialize_with = "Option::deserialize")]
    command: Option<Words>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<Millis>,
    /// Whether having no command makes the run exit 7. True if not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<bool>,
    /// Files and directories to copy into the run when the gate fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<ProjectPath>,
}

/// What users call a verification gate, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub command: Option<String>,
    pub runs: u32,
    pub timeout: Duration,
    pub required: bool,
    /// Relative paths with `/` between their parts.
    pub artifacts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a tool with a probe")]
pub struct Tool {
    /// A shell command that exits 0 and prints the version.
    pub probe: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_version: Option<Version>,
    /// When it is needed. Always, if not given.
    #[serde(default = "ToolPhase::all")]
    pub phases: Vec<ToolPhase>,
    /// Whose turns need it. Everyone's, if not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agents: Option<Vec<Provider>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolPhase {
    Plan,
    Implement,
    Review,
}

impl ToolPhase {
    pub const ALL: [Self; 3] = [Self::Plan, Self::Implement, Self::Review];

    fn all() -> Vec<Self> {
        Self::ALL.into()
    }
}

impl Tool {
    pub fn probed_by(probe: &str, phases: &[ToolPhase]) -> Self {
        Self { probe: Words(probe.into()), min_version: None, phases: phases.into(), agents: None }
    }
}

impl Config {
    /// Whether the config names no check, so that a test command has to be detected in the project.
    pub fn detects_check(&self) -> bool {
        self.verify.enabled && self.verify.command.is_none() && self.verify.gates.is_none()
    }

    /// The checks in order, whether or not verification is enabled.
    pub fn checks(&self, detected: Option<&str>) -> Vec<Check> {
        let verify = &self.verify;
        let only_check = [CheckEntry {
            name: CheckName("verification".into()),
            command: verify.command.clone().or(detected.map(|command| Words(command.into()))),
            runs: None,
            timeout_ms: None,
            required: None,
            artifacts: Vec::new(),
        }];
        let fill_in = |entry: &CheckEntry| Check {
            name: entry.name.to_string(),
            command: entry.command.as_ref().map(|command| command.to_string()),
            runs: **entry.runs.as_ref().unwrap_or(&verify.runs),
            timeout: entry.timeout_ms.as_ref().unwrap_or(&verify.timeout_ms).duration(),
            required: entry.required.unwrap_or(true),
            artifacts: entry.artifacts.iter().map(|path| path.segments().join("/")).collect(),
        };
        verify.gates.as_deref().unwrap_or(&only_check).iter().map(fill_in).collect()
    }

    pub fn checks_of(&self, state: &RunState) -> Vec<Check> {
        self.checks(state.verification.detected_command.as_deref())
    }

    /// The checks that have a command, unless verification is off.
    pub fn runnable_checks(&self, state: &RunState) -> impl Iterator<Item = Check> + use<> {
        let enabled = self.verify.enabled;
        self.checks_of(state).into_iter().filter(move |check| enabled && check.command.is_some())
    }

    /// The key and the problem of the first thing wrong with the list of checks as a whole.
    pub(super) fn check_conflict(&self) -> Option<(String, &'static str)> {
        let checks = self.verify.gates.as_ref()?;
        if self.verify.command.is_some() {
            return Some(("verify.command".into(), "cannot be set beside verify.gates; keep one"));
        } else if checks.is_empty() {
            let problem = "is empty; list a gate, or set verify.enabled to false";
            return Some(("verify.gates".into(), problem));
        }
        checks.iter().enumerate().find_map(|(index, check)| {
            if checks[..index].iter().any(|earlier| earlier.name == check.name) {
                Some((format!("verify.gates[{index}].name"), "is already the name of another gate"))
            } else if overlap(&check.artifacts) {
                Some((format!("verify.gates[{index}].artifacts"), "has one path inside another"))
            } else {
                None
            }
        })
    }
}

fn overlap(paths: &[ProjectPath]) -> bool {
    let mut paths: Vec<_> = paths.iter().map(ProjectPath::segments).collect();
    paths.sort();
    paths.windows(2).any(|pair| pair[1].starts_with(&pair[0]))
}
