//! The run's change to the repository.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{CheckFailure, ObjectId, Timestamp, Turn, Write};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    /// The tree that reviews compare against.
    pub base: ObjectId,
    /// The base plus the run's own changes: what is committed and judged.
    pub tree: ObjectId,
    /// The last snapshot of the working tree, the user's untracked files included.
    pub seen: ObjectId,
    /// Who may have touched the working tree since `seen`.
    pub unsurveyed: Option<Actor>,
    /// HEAD's tree when it was last looked at.
    #[serde(default)]
    pub head: Option<ObjectId>,
    /// The last sign of life of an earlier sitting, until the tree has been surveyed in this one.
    #[serde(default)]
    pub stopped_at: Option<Timestamp>,
    /// The working tree as a writer left it, if the survey of that turn stopped the run.
    #[serde(default)]
    pub left_by_writer: Option<ObjectId>,
    /// When the last gate or hook ended. `None` while one may be running.
    #[serde(default)]
    pub gates_idle_since: Option<Timestamp>,
    /// Changes that stay out of `tree` though they look like the run's. The summary names them.
    pub byproducts: Vec<String>,
    /// Untracked files that a change during a writing turn does not simply bring into `tree`.
    #[serde(default)]
    pub outsiders: BTreeMap<String, Outsider>,
    /// Untracked files that a writer committed by itself. They leave the tree, but not the history.
    #[serde(default)]
    pub exposed: BTreeSet<String>,
    /// A gate rewrites tracked files, so none may run beside a judge.
    #[serde(default)]
    pub gates_rewrite: bool,
    /// Each step from `base` to `tree`.
    pub history: Vec<Revision>,
    /// What the commit that is still owed will be for.
    pub uncommitted: Option<Change>,
    /// Why the pre-commit hook refused that commit.
    pub refusal: Option<CheckFailure>,
    /// A writing turn that ended early and has to be taken again.
    pub unfinished: Option<Write>,
}

impl Work {
    pub fn new(base: ObjectId, tree: ObjectId, seen: ObjectId, history: Vec<Revision>) -> Self {
        Self {
            base,
            tree,
            seen,
            unsurveyed: None,
            head: None,
            stopped_at: None,
            left_by_writer: None,
            gates_idle_since: None,
            byproducts: Vec::new(),
            outsiders: BTreeMap::new(),
            exposed: BTreeSet::new(),
            gates_rewrite: false,
            history,
            uncommitted: None,
            refusal: None,
            unfinished: None,
        }
    }

    pub fn was_just_tidied(&self) -> bool {
        self.history.last().is_some_and(|last| last.label == Change::Tidied.label())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outsider {
    /// A gate or some other program writes it, so a writer has to claim what it does to it.
    Byproduct,
    /// It takes vibe's own output, as with `nohup` or `tee`.
    Log,
    /// It changed at this time, after a killed writer was last heard from. It is the user's unless
    /// that turn, taken again, touches it.
    Disputed(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actor {
    Writer,
    Gates,
    Judges,
    User,
    /// The run was killed during a gate, and the user has had the tree since.
    GatesOrUser,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub label: String,
    pub from: ObjectId,
    pub to: ObjectId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Written(Write),
    /// The user's uncommitted changes from before the run.
    Carried,
    /// The user's edits while the run was stopped.
    Edited,
    /// What a gate or hook did to the run's own files, as a formatter does.
    Tidied,
}

impl Change {
    pub fn summary(self) -> String {
        match self {
            Self::Written(Write::Implement) => "implement approved plan".to_owned(),
            Self::Written(Write::VerifyFix(n)) => format!("fix verification failure (round {n})"),
            Self::Written(Write::Fix(n)) => format!("address review round {n}"),
            Self::Written(Write::FinalFix(_)) => {
                "address carried review findings (final round)".to_owned()
            }
            Self::Carried => "carry uncommitted changes".to_owned(),
            Self::Tidied => "keep edits made during verification".to_owned(),
            Self::Edited => "keep edits made while the run was stopped".to_owned(),
        }
    }

    pub fn label(self) -> String {
        match self {
            Self::Written(write) => Turn::Write(write).to_string(),
            Self::Carried => "uncommitted changes".to_owned(),
            Self::Tidied => "edits during verification".to_owned(),
            Self::Edited => "the user's edits".to_owned(),
        }
    }
}

/// What HEAD points at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Head {
    Branch(String),
    Detached,
}

impl std::fmt::Display for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Branch(name) => name,
            Self::Detached => "a detached HEAD",
        })
    }
}

/// A writing turn's account of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub write: Write,
    pub text: String,
}

impl Report {
    /// Whether a line `Commit: <path>` names `path`. Codex's sandbox does not allow `git add`.
    pub fn claims(&self, path: &str) -> bool {
        let is_markup = |c: char| c.is_whitespace() || matches!(c, '-' | '*' | '`');
        let names = |list: &str| {
            list.split(',').chain([list]).any(|item| item.trim_matches(is_markup) == path)
        };
        let mut lines = self.text.lines().map(|line| line.trim_start_matches(is_markup));
        lines.any(|line| line.strip_prefix("Commit:").is_some_and(names))
    }
}
