//! The project's checks, which the config calls gates, and the tools that a run needs.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::Config;
use super::values::{CheckName, Count, Millis, ProjectPath, Version, Words};
use crate::model::{CheckKind, Criterion, Provider, RunState, Suite, Verification};

/// The name of the gate in a project that has just one.
pub const ONLY_GATE: &str = "verification";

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

/// A verification gate or a criterion's command, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub kind: CheckKind,
    pub command: Option<String>,
    /// Where it runs, below the root.
    pub folder: String,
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

impl Check {
    /// The command as a code span, and where it runs unless that is the root.
    pub fn describe(&self) -> String {
        let place =
            if self.folder.is_empty() { String::new() } else { format!(" in {}/", self.folder) };
        format!("`{}`{place}", self.command.as_deref().unwrap_or_default())
    }
}

impl Tool {
    pub fn probed_by(probe: &str, phases: &[ToolPhase]) -> Self {
        Self { probe: Words(probe.into()), min_version: None, phases: phases.into(), agents: None }
    }
}

impl Config {
    /// Whether the config names no check, so that test suites have to be detected in the project.
    pub fn detects_check(&self) -> bool {
        self.verify.enabled && self.verify.command.is_none() && self.verify.gates.is_none()
    }

    /// Where the gates that the config names run, unless that is the root.
    pub fn gate_folder(&self) -> Option<String> {
        let folder = self.verify.folder.as_ref().filter(|_| !self.detects_check());
        folder.map(|path| path.segments().join("/"))
    }

    /// The gates in order, whether or not verification is enabled.
    pub fn checks<'a>(&self, suites: impl IntoIterator<Item = &'a Suite>) -> Vec<Check> {
        let verify = &self.verify;
        let fill_in = |entry: &CheckEntry| Check {
            runs: **entry.runs.as_ref().unwrap_or(&verify.runs),
            timeout: entry.timeout_ms.as_ref().unwrap_or(&verify.timeout_ms).duration(),
            required: entry.required.unwrap_or(true),
            artifacts: entry.artifacts.iter().map(|path| path.segments().join("/")).collect(),
            ..self.plain_check(&entry.name, entry.command.as_deref())
        };
        let detected = |suite: &Suite| self.plain_check(&suite.name, Some(&suite.command));
        let detected = Vec::from_iter(suites.into_iter().map(detected));
        let folder = self.gate_folder().unwrap_or_default();
        let in_folder = |check| Check { folder: folder.clone(), ..check };
        match (&verify.gates, &verify.command) {
            (Some(gates), _) => gates.iter().map(fill_in).map(in_folder).collect(),
            (None, None) if !detected.is_empty() => detected,
            (None, command) => vec![in_folder(self.plain_check(ONLY_GATE, command.as_deref()))],
        }
    }

    /// The gates of a run. Once its change is known, they leave out the suites that it cannot affect.
    pub fn checks_of(&self, state: &RunState) -> Vec<Check> {
        let Verification { suites, footprint, .. } = &state.verification;
        match footprint.as_ref().filter(|_| self.detects_check()) {
            None => self.checks(suites),
            Some(change) if change.suites.is_empty() && change.has_only_documents => Vec::new(),
            Some(change) => {
                self.checks(suites.iter().filter(|it| change.suites.contains(&it.name)))
            }
        }
    }

    /// The gates that have a command, unless verification is off.
    pub fn runnable_gates(&self, state: &RunState) -> impl Iterator<Item = Check> + use<> {
        let enabled = self.verify.enabled;
        self.checks_of(state).into_iter().filter(move |check| enabled && check.command.is_some())
    }

    /// The runnable gates, and after them the commands of the acceptance criteria.
    pub fn runnable_checks(&self, state: &RunState) -> impl Iterator<Item = Check> + use<> {
        let criteria = state.plan.criteria().iter().filter_map(|it| self.criterion_check(it));
        self.runnable_gates(state).chain(criteria.collect::<Vec<_>>())
    }

    pub fn criterion_check(&self, criterion: &Criterion) -> Option<Check> {
        let command = criterion.command.as_ref().filter(|_| self.verify.enabled)?;
        let check = self.plain_check(&format!("criterion {}", criterion.id), Some(command));
        Some(Check { kind: CheckKind::Criterion, runs: 1, ..check })
    }

    fn plain_check(&self, name: &str, command: Option<&String>) -> Check {
        Check {
            name: name.to_owned(),
            kind: CheckKind::Gate,
            command: command.cloned(),
            folder: String::new(),
            runs: *self.verify.runs,
            timeout: self.verify.timeout_ms.duration(),
            required: true,
            artifacts: Vec::new(),
        }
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
