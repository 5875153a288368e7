//! Trials: runs of the checks on a variant of the change, which show what the checks are worth.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{CheckFailure, ObjectId, folders_of};
use crate::text;

/// A programming language, by the name that users know it by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Language(pub String);

/// Changed source files that one trial breaks together, by the words for them, such as "Python code".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceGroup(pub String);

/// What the change touches, as far as that decides which checks and trials run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Footprint {
    pub base: ObjectId,
    pub tree: ObjectId,
    /// The source files that were added or changed. Those that were deleted cannot be run.
    pub sources: BTreeMap<SourceGroup, Vec<String>>,
    pub deletes_source: bool,
    /// The files in which tests were added or changed.
    pub tests: Vec<String>,
    /// The files that had tests before, and have other tests now or none.
    #[serde(default)]
    pub old_tests: Vec<String>,
    /// One of them differs by more than added lines.
    pub rewrites_old_tests: bool,
    pub has_only_documents: bool,
    /// The names of the detected suites that have to run.
    pub suites: Vec<String>,
    /// It changes with all but documents and the text of the source. Most results of trials hold for
    /// as long as this does.
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trial {
    /// The tree that the change started from.
    Baseline,
    /// The new tests with the old source.
    WithoutChange,
    /// The old tests with the new source.
    OldTests,
    /// The change, with a line that cannot be parsed at the top of this group's files.
    Broken(SourceGroup),
    /// The change, without the uncommitted edits to code that lie beside it in the checkout.
    CommitAlone,
}

/// A trial that has been made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tried {
    pub trial: Trial,
    /// A digest of what the result depends on, or for a baseline the id of its tree.
    pub about: String,
    /// The last command that ran, which is the one that failed if any did.
    pub command: String,
    pub outcome: TrialOutcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrialOutcome {
    Passed,
    Failed(Box<CheckFailure>),
    /// The variant differs in a link, a submodule, or a file that has become a folder.
    Impossible,
    /// The checks passed, but had first written the real files over the variant, as a generator does.
    Undone,
}

impl Tried {
    pub fn failure(&self) -> Option<&CheckFailure> {
        if let TrialOutcome::Failed(failure) = &self.outcome { Some(failure) } else { None }
    }

    pub fn has_passed(&self) -> bool {
        matches!(self.outcome, TrialOutcome::Passed)
    }

    /// Whether the result is what one would hope for.
    pub fn is_reassuring(&self) -> bool {
        match self.trial {
            Trial::Baseline | Trial::OldTests | Trial::CommitAlone => self.has_passed(),
            Trial::WithoutChange | Trial::Broken(_) => self.failure().is_some(),
        }
    }

    /// The result in plain words, with the command as a Markdown code span.
    pub fn describe(&self) -> String {
        use TrialOutcome::{Failed, Impossible, Passed, Undone};
        let command = text::markdown::code(&text::clip(&self.command, 120));
        match (&self.trial, &self.outcome) {
            (trial, Impossible) => {
                format!(
                    "{trial} could not be made, since the change involves more than plain files"
                )
            }
            (trial, Undone) => {
                format!("{trial} shows nothing, since a gate generates its files anew")
            }
            (Trial::CommitAlone, Passed) => {
                "The commit passes without the uncommitted edits beside it".to_owned()
            }
            (Trial::CommitAlone, Failed(_)) => {
                format!("{command} fails without the uncommitted edits in the checkout")
            }
            (Trial::Baseline, Passed) => format!("{command} passed before the change"),
            (Trial::Baseline, Failed(failure)) if failure.cannot_start.is_some() => {
                format!("{command} could not start before the change")
            }
            (Trial::Baseline, Failed(_)) => format!("{command} already failed before the change"),
            (Trial::WithoutChange, Failed(_)) => {
                format!("The new tests fail without the change ({command})")
            }
            (Trial::WithoutChange, Passed) => {
                "The tests pass without the change too, so they do not show it".to_owned()
            }
            (Trial::OldTests, Passed) => "The old tests pass on the new code".to_owned(),
            (Trial::OldTests, Failed(_)) => {
                format!("The old tests fail on the new code ({command})")
            }
            (Trial::Broken(code), Failed(_)) => {
                format!("The changed {code} is reached: with it broken, {command} fails")
            }
            (Trial::Broken(code), Passed) => {
                format!("No check runs the changed {code}: all pass with it broken")
            }
        }
    }
}

impl Trial {
    pub fn purpose(&self) -> String {
        match self {
            Self::Baseline => "the code before the change".into(),
            Self::WithoutChange => "new tests, old code".into(),
            Self::OldTests => "old tests, new code".into(),
            Self::CommitAlone => "the commit, without uncommitted edits".into(),
            Self::Broken(code) => format!("the changed {code}, broken on purpose"),
        }
    }
}

impl SourceGroup {
    /// Gates that run in a folder may well reach the code there and none elsewhere, so the two are
    /// tried apart.
    pub fn of(path: &str, Language(language): &Language, gate_folder: Option<&str>) -> Self {
        match gate_folder.filter(|folder| !folders_of(path).any(|it| it == *folder)) {
            Some(folder) => Self(format!("{language} code outside {folder}/")),
            None => Self(format!("{language} code")),
        }
    }
}

impl fmt::Display for SourceGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The trial's label.
impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Baseline => f.write_str("trial-baseline"),
            Self::WithoutChange => f.write_str("trial-without-change"),
            Self::CommitAlone => f.write_str("trial-commit-alone"),
            Self::OldTests => f.write_str("trial-old-tests"),
            Self::Broken(code) => {
                write!(f, "trial-broken-{}", text::slug(&code.0, 40, "code"))
            }
        }
    }
}
