//! Runs of the project's own checks.

use serde::{Deserialize, Serialize};

use super::ObjectId;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// The project's test command, if the config names none.
    pub detected_command: Option<String>,
    pub checks: Vec<Attempts>,
    /// The tree that `checks` are about.
    pub checked_tree: Option<ObjectId>,
    /// The fingerprints of the failures since each check last passed.
    pub failure_streak: Vec<String>,
    pub outcomes: Vec<CheckOutcome>,
}

impl Verification {
    pub fn failed_check(&self) -> Option<&Attempts> {
        self.checks.iter().find(|check| check.failure.is_some())
    }
}

/// The attempts of one check on the current tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempts {
    pub name: String,
    pub command: String,
    pub passes: u32,
    pub failures: u32,
    /// The first attempt that failed.
    pub failure: Option<CheckFailure>,
}

impl Attempts {
    pub fn attempts(&self) -> u32 {
        self.passes + self.failures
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
