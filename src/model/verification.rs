//! Runs of the project's own checks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Footprint, Language, ObjectId, PathSet, Tried};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Verification {
    /// The project's test suites, if the config names no check. The change can only add to them.
    pub suites: Vec<Suite>,
    pub footprint: Option<Footprint>,
    pub checks: Vec<Attempts>,
    /// The tree that `checks` are about.
    pub checked_tree: Option<ObjectId>,
    /// The fingerprints of the failures since each check last passed.
    pub failure_streak: Vec<String>,
    /// The failing commands that the fixer has looked at and left: those of gates that failed before
    /// the change, and those of criteria that it holds to be wrong. They make the run unverified.
    pub excused: BTreeSet<String>,
    pub outcomes: Vec<CheckOutcome>,
    pub trials: Vec<Tried>,
    /// The commands of criteria that pass only the first time, and so are of no use in a trial.
    pub unrepeatable: BTreeSet<String>,
    /// The checks of the trial in flight.
    pub on_trial: Vec<String>,
    /// The checks whose latest run was on a variant, so that their build output may be of that.
    pub stale: BTreeSet<String>,
    /// The files that changed or appeared while the baseline ran beside the planner.
    pub baseline_wrote: PathSet,
}

impl Verification {
    pub fn attempts_of(&self, check: &str) -> Option<&Attempts> {
        self.checks.iter().find(|made| made.name == check)
    }

    /// The checks that have failed, and that the fixer has yet to answer for.
    pub fn failed_checks(&self) -> impl Iterator<Item = &Attempts> {
        let is_open =
            |check: &&Attempts| check.is_flaky() || !self.excused.contains(&check.command);
        self.checks.iter().filter(|check| check.failure.is_some()).filter(is_open)
    }

    pub fn failed_check(&self) -> Option<&Attempts> {
        self.failed_checks().next()
    }

    /// Whether the checks' build output, and any file that they generate, may be a variant's.
    pub fn may_hold_variant_output(&self) -> bool {
        !self.stale.is_empty() || !self.on_trial.is_empty()
    }
}

/// A test suite that was detected in the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub name: String,
    /// It runs from the repository's root.
    pub command: String,
    /// The package's folder, which is empty for the root.
    pub folder: String,
    /// None are named for a general suite, such as `make test`.
    pub languages: Vec<Language>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckKind {
    #[default]
    Gate,
    /// The command of an acceptance criterion.
    Criterion,
}

impl CheckKind {
    pub fn is_gate(&self) -> bool {
        *self == Self::Gate
    }
}

/// The attempts of one check on the current tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempts {
    pub name: String,
    #[serde(default, skip_serializing_if = "CheckKind::is_gate")]
    pub kind: CheckKind,
    pub command: String,
    pub passes: u32,
    pub failures: u32,
    /// The first attempt that failed.
    pub failure: Option<CheckFailure>,
    /// It is a gate that passed, and said that it has no tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_no_tests: bool,
}

impl Attempts {
    pub fn attempts(&self) -> u32 {
        self.passes + self.failures
    }

    /// Such as "lint gate", to follow "the".
    pub fn title(&self) -> String {
        match self.kind {
            CheckKind::Gate => format!("{} gate", self.name),
            CheckKind::Criterion => format!("command of {}", self.name),
        }
    }

    pub fn is_flaky(&self) -> bool {
        self.passes > 0 && self.failures > 0
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckFailure {
    pub attempt: u32,
    /// `None` if it was killed.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    /// The line in which the shell or the interpreter says that the command itself cannot start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cannot_start: Option<String>,
    /// The head and tail of the output, with secrets masked.
    pub excerpt: String,
    /// The same for two failures that differ only in timings and addresses.
    pub fingerprint: String,
    /// The whole output, relative to the run directory.
    pub log: String,
    pub artifacts: Option<KeptArtifacts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptArtifacts {
    /// Relative to the run directory.
    pub dir: String,
    pub entries: Vec<KeptEntry>,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptEntry {
    pub path: String,
    pub status: KeptStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_links: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeptStatus {
    Copied,
    Missing,
    Refused,
    TooLarge,
    Failed,
}

/// A check's standing, as scripts read it from `state.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckOutcome {
    pub name: String,
    pub status: CheckStatus,
    pub command: Option<String>,
    /// Attempts made.
    #[serde(default)]
    pub runs: u32,
    pub required: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<KeptArtifacts>,
}

impl CheckOutcome {
    /// Whether the check leaves the run unverified.
    pub fn is_missing(&self) -> bool {
        self.required && self.status == CheckStatus::Unavailable
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Failed,
    Unavailable,
    Disabled,
}

super::display_as_serialized!(KeptStatus, CheckStatus);
