//! What a judge returns. Doc comments on fields reach the model as the schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::similarity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    /// One or two sentences.
    pub summary: String,
    pub findings: Vec<Finding>,
    /// One entry for each acceptance criterion that you were asked to rule on, and otherwise empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<CriterionRuling>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CriterionRuling {
    pub id: String,
    /// "unchecked" unless you have seen for yourself that it holds, or that it does not.
    pub status: CriterionStatus,
    /// What you saw, in one sentence.
    pub reason: String,
}

// Where the parts of a review differ, the earliest of these holds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum CriterionStatus {
    NotMet,
    Met,
    Unchecked,
}

// Severities decide. This only matters if there is no finding to go with a rejection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    #[default]
    Approve,
    Revise,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Kebab-case. Use the same id and title when you raise the same problem again.
    pub id: String,
    pub severity: Severity,
    pub title: String,
    /// What is wrong or missing, and the risk if it stays.
    pub detail: String,
    pub suggested_fix: String,
    /// True for a P2 or P3 that belongs in another change.
    pub defer: bool,
    /// At least one citation.
    pub evidence: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub downgraded: Option<Downgrade>,
}

// Ordered worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    P0,
    P1,
    P2,
    P3,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Downgrade {
    pub from: Severity,
    pub reason: String,
}

// `kind` comes last: Codex can pad without end an object whose last key is usually null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Relative to the repository's root, or an artifact's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<i64>,
    /// Text copied exactly from the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
    /// A URL or the name of a specification.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    pub kind: EvidenceKind,
    /// Whether the cited place was found. Known only while a turn's result is taken in.
    #[serde(skip)]
    pub resolves: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceKind {
    Code,
    Artifact,
    Absence,
    External,
}

super::display_as_serialized!(Severity, EvidenceKind);

impl Finding {
    pub fn is_blocker(&self) -> bool {
        self.severity <= Severity::P1
    }

    /// `path:line` of the first citation that has a path.
    pub fn location(&self) -> Option<String> {
        self.evidence.iter().find(|evidence| evidence.path.is_some()).map(Evidence::place)
    }

    /// Judges reuse ids for new claims, so the id alone is not enough.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_untitled = |finding: &Self| similarity::words(&finding.title).is_empty();
        self.id == other.id
            && (is_untitled(self)
                || is_untitled(other)
                || similarity::alike(&self.title, &other.title))
    }

    /// Judges who cannot see each other may give one id to different problems. The worse finding
    /// leads, and the other is added to its detail so that the fixer hears of both.
    fn absorb(&mut self, mut other: Self) {
        if other.severity < self.severity {
            std::mem::swap(self, &mut other);
        }
        if (&other.title, other.location()) != (&self.title, self.location()) {
            let place = other.location().map(|place| format!(" at {place}")).unwrap_or_default();
            let Self { severity, title, detail, .. } = other;
            self.detail += &format!("\n\nAlso raised as a {severity}{place}: {title}\n{detail}");
        }
    }
}

impl Evidence {
    /// A citation that needs no checking: vibe's own, or a person's.
    pub fn at(kind: EvidenceKind, path: &str) -> Self {
        Self {
            path: Some(path.into()),
            line: None,
            excerpt: None,
            reference: None,
            kind,
            resolves: true,
        }
    }

    pub fn place(&self) -> String {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => format!("{path}:{line}"),
            (Some(path), None) => path.clone(),
            (None, _) => self.reference.clone().unwrap_or_default(),
        }
    }
}

impl Judgement {
    /// One judgement from several. Of findings with one id the worst leads, or the first of
    /// equals, so the result depends on the order given and not on who finished first.
    pub fn merge(judgements: impl IntoIterator<Item = Self>) -> Self {
        let mut merged = Self::default();
        for judgement in judgements {
            if judgement.verdict == Verdict::Revise {
                merged.verdict = Verdict::Revise;
            }
            merged.summary = format!("{} {}", merged.summary, judgement.summary).trim().to_owned();
            merged.criteria.extend(judgement.criteria);
            for finding in judgement.findings {
                match merged.findings.iter_mut().find(|kept| kept.id == finding.id) {
                    Some(kept) => kept.absorb(finding),
                    None => merged.findings.push(finding),
                }
            }
        }
        merged
    }

    pub fn ruling_on(&self, criterion: &str) -> Option<&CriterionRuling> {
        self.criteria.iter().filter(|ruling| ruling.id == criterion).min_by_key(|it| it.status)
    }
}
