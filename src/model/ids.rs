//! Names that end up in paths and command lines, and so are checked on the way in.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Timestamp;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum InvalidId {
    #[error(
        "{0:?} is not a run id: ids hold only letters, digits, '.', '_' and '-'. See `vibe list`"
    )]
    Run(String),
    #[error("{0:?} is not a git object id")]
    Object(String),
}

/// The name of a run and of its directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    /// The most characters of its task that an id holds.
    pub const SLUG_LENGTH: usize = 40;

    /// The ids that a run of `task` may take, in order of preference.
    pub fn candidates(task: &str, now: Timestamp) -> impl Iterator<Item = Self> + use<> {
        let stem = format!("{}-{}", now.local_stamp(), text::slug(task, Self::SLUG_LENGTH, "run"));
        (1u32..).map(move |n| Self(if n == 1 { stem.clone() } else { format!("{stem}-{n}") }))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The full name of one of the refs that keep the run's trees.
    pub fn git_ref(&self, name: &str) -> String {
        format!("refs/vibe/{self}/{name}")
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidId;

    fn try_from(id: String) -> Result<Self, InvalidId> {
        let plain = id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'));
        if plain && !id.is_empty() && !id.ends_with('.') {
            Ok(Self(id))
        } else {
            Err(InvalidId::Run(id))
        }
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A git commit or tree, SHA-1 or SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectId(String);

impl ObjectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl TryFrom<String> for ObjectId {
    type Error = InvalidId;

    fn try_from(id: String) -> Result<Self, InvalidId> {
        let is_hash = matches!(id.len(), 40 | 64) && id.chars().all(|c| c.is_ascii_hexdigit());
        if is_hash { Ok(Self(id)) } else { Err(InvalidId::Object(id)) }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_id_cannot_leave_its_directory() {
        for id in ["", ".", "..", "../x", "a/b", "a\\b", "x.", "a b", "/etc"] {
            assert!(RunId::try_from(id.to_owned()).is_err(), "{id}");
        }
        assert!(RunId::try_from("20270102-154500-add_v1.2-".to_owned()).is_ok());
    }
}
