//! The table of judges. Users know each of them as a review gate.

use serde::{Deserialize, Serialize};

use super::{Goal, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Judge {
    ArchitecturePlan,
    ValidationAdequacy,
    FinalDiff,
}

super::display_as_serialized!(Judge);

pub struct JudgeRow {
    pub role: Role,
    /// The start of its turns' labels, and the name of its prompt's template.
    pub label: &'static str,
    pub subject: Subject,
}

/// What a judge is shown. It also says when the judge is needed: see [`Judge::applies_to`].
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Plan,
    /// The whole change, in as many parts as it takes.
    Diff,
    /// The results of the checks, and each step's changes to the tests.
    Tests,
}

impl Judge {
    pub const ALL: [Self; 3] = [Self::ArchitecturePlan, Self::ValidationAdequacy, Self::FinalDiff];

    pub fn row(self) -> JudgeRow {
        let (role, label, subject) = match self {
            Self::ArchitecturePlan => (Role::Critic, "critique", Subject::Plan),
            Self::ValidationAdequacy => (Role::Auditor, "audit", Subject::Tests),
            Self::FinalDiff => (Role::Reviewer, "review", Subject::Diff),
        };
        JudgeRow { role, label, subject }
    }

    pub fn reads_plan(self) -> bool {
        self.row().subject == Subject::Plan
    }

    /// Whether a run with this goal has anything for the judge. The config says whether it is asked.
    pub fn applies_to(self, goal: Goal) -> bool {
        if self.reads_plan() { goal.has_plan() } else { goal.has_code() }
    }
}
