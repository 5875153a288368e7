//! A draft: the change, begun while its first plan is still being judged.

use serde::{Deserialize, Serialize};

use super::{Criterion, Finding, Spend};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub fate: DraftFate,
    /// The plan that it is written for.
    pub plan: String,
    pub criteria: Vec<Criterion>,
    /// What the plan's judges left open, from their approval until it joins a review of the code.
    pub late_findings: Vec<Finding>,
    /// How long it was worked on while the plan was being judged.
    pub overlap_ms: u64,
    pub spent: Spend,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DraftFate {
    #[default]
    Open,
    /// Its plan has met an objection, and no more is spent on it until a plan passes.
    SetAside,
    /// Its plan has passed.
    Kept,
    /// Another plan has passed, and the writer has to bring it into line.
    Reworked,
}
