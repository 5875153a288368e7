//! The two vendors, and the jobs that their agents hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    Claude,
    Codex,
}

impl Provider {
    pub fn login_command(self) -> &'static str {
        match self {
            Self::Claude => "claude auth login",
            Self::Codex => "codex login",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Claude => Self::Codex,
            Self::Codex => Self::Claude,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Planner,
    Implementer,
    Critic,
    Answerer,
    Reviewer,
    Auditor,
}

impl Role {
    pub const ALL: [Self; 6] = [
        Self::Planner,
        Self::Implementer,
        Self::Critic,
        Self::Answerer,
        Self::Reviewer,
        Self::Auditor,
    ];

    pub fn is_author(self) -> bool {
        matches!(self, Self::Planner | Self::Implementer)
    }
}

super::display_as_serialized!(Provider, Role);
