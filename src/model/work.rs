//! The run's change to the repository, and where it stands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CheckFailure, ObjectId, PathSet, Timestamp, Write};

/// Where the run works and commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    /// The branch that vibe made for the run.
    pub branch: Option<String>,
    /// Where the run's commits go.
    pub target: Option<Head>,
    /// The branch that the run started from, and that its change is meant for.
    pub origin: Option<String>,
    /// The name that the user has chosen for `branch`, and the commit that it has to start from.
    #[serde(default)]
    pub wanted_branch: Option<String>,
    #[serde(default)]
    pub wanted_base: Option<ObjectId>,
    /// Where in the repository the user stood. It is empty for the root.
    #[serde(default)]
    pub folder: String,
    /// Where the user's checkout was when the run was made.
    #[serde(default)]
    pub started_on: Option<Head>,
    pub in_worktree: bool,
    pub allow_dirty: bool,
    pub base_sha: Option<ObjectId>,
    /// The last commit that the run saw at `target`.
    pub head_sha: Option<ObjectId>,
    /// `refs/vibe/<id>/start` has been written, so writing turns may begin.
    pub start_kept: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub stage: CodeStage,
    /// The tree that reviews compare against.
    pub base: ObjectId,
    /// The base plus the run's own changes: what is committed and judged.
    pub tree: ObjectId,
    /// The last snapshot of the working tree, the user's untracked files included.
    pub seen: ObjectId,
    /// Who may have touched the working tree since `seen`.
    pub unscanned: Option<Actor>,
    /// HEAD's tree when it was last looked at.
    pub head: Option<ObjectId>,
    /// Each step from `base` to `tree`.
    pub history: Vec<Revision>,
    /// The update that is under way.
    #[serde(default)]
    pub merge: Option<Merge>,
    #[serde(flatten)]
    pub others: OtherFiles,
}

/// A merge into the run's branch, from when it is asked for until it is committed. git is not left in
/// the middle of a merge meanwhile: to it, the merged files are uncommitted changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    pub branch: String,
    pub commit: ObjectId,
    /// The commit of the run's branch that the merged files were made from.
    pub onto: Option<ObjectId>,
    /// `None` until the merged files are in the working tree.
    pub conflicts: Option<Conflicts>,
    /// How many turns the writer has had for the conflicts.
    pub turns: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conflicts {
    pub paths: Vec<String>,
    /// What git says of them. Not every kind of conflict leaves markers in a file.
    pub messages: Vec<String>,
}

/// What is known of the files in the checkout that are not part of the change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OtherFiles {
    /// The paths at which the checkout differs from the run's tree, less what is simply ignored.
    pub left_out: PathSet,
    /// The writer has been asked about these, and did not list them.
    pub disowned: PathSet,
    /// The writer has listed these, and git ignores them.
    pub ignored: PathSet,
    /// A check or a hook has written these.
    pub byproducts: PathSet,
    /// A writer committed these by itself. They have left the tree, but are still in the history.
    pub exposed: PathSet,
    /// Repositories inside this one, and uncommitted files in submodules, that no writer made.
    pub nested: PathSet,
    /// The tracked files among the by-products. If there are any, no check may run beside a judge.
    pub rewritten: PathSet,
    /// The tracked source files and tests among those that are left out. The checks run with them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncommitted_code: Vec<String>,
}

/// Where the code stands. The first four stages end when their step does. The last four follow from
/// the checks and the reviews, and `workflow::recompute` moves between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeStage {
    Writing(Box<Writing>),
    Committing(PendingCommit),
    /// The pre-commit hook has refused the commit.
    Refused(PendingCommit, Box<CheckFailure>),
    /// The writer's work is committed, and the user has to decide about these paths.
    Contested(BTreeMap<String, Contest>),
    /// The change needs this writing turn, unless a brake stops the run.
    Wanting(Write),
    Verifying,
    Reviewing,
    Accepted,
}

/// One piece of writing, from the start of its turn until it is known what to commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Writing {
    pub write: Write,
    pub step: WritingStep,
    pub started_at: Timestamp,
    /// The snapshot from before the turn. It stays the same if the turn has to be taken again.
    pub before: ObjectId,
    /// The files and folders that the writer says it changed, as it spelled them.
    pub listed: Vec<String>,
    pub commit: PendingCommit,
    /// The hook's refusal that this turn has to mend, if that is what it is for.
    pub refusal: Option<CheckFailure>,
    /// The writer has been told that some of the files which it listed cannot be committed.
    pub files_sent_back: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum WritingStep {
    /// The turn itself is under way, or is due again.
    Work { was_cut_short: bool },
    /// The writer has answered, and a scan will compare its list with the working tree.
    Scan(Answered),
    /// The writer is asked about changes that it did not list.
    Ask { unlisted: PathSet, lacks_report: bool },
    /// The writer is told why files that it listed cannot be committed.
    AmendFiles(BTreeMap<String, Hazard>),
    /// The writer is told what a hook said about its commit message.
    AmendMessage(String),
}

/// What the writer's latest answer was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answered {
    WithReport,
    WithoutReport,
    AboutUnlistedFiles,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingCommit {
    pub change: Change,
    /// The writer's subject. Without one, vibe describes the change itself.
    pub subject: Option<String>,
    pub message_sent_back: bool,
    /// What stays out of this commit and stops the run after it.
    pub contested: BTreeMap<String, Contest>,
}

/// Why a new file is not committed even if the writer lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hazard {
    Secret,
    Dependencies,
    TooLarge,
    Ignored,
    /// It may be the user's, or left by an earlier run and written again with the same contents.
    Unchanged,
}

/// Why only the user can say whether a change is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contest {
    /// A tracked file changed during the writer's turn, and the writer says that it did not do it.
    Unclaimed,
    /// The writer has listed it again after it was sent back.
    Insisted(Hazard),
}

impl Hazard {
    pub const LARGEST_FILE: u64 = 10_000_000;

    pub fn reason(self) -> &'static str {
        match self {
            Self::Secret => "a file of this name usually holds secrets",
            Self::Dependencies => "it is a folder of installed dependencies",
            Self::TooLarge => "it is larger than 10 MB",
            Self::Ignored => "git ignores it, or did when the run began",
            Self::Unchanged => "it was there, untracked, before the run, and has not changed",
        }
    }
}

impl Checkout {
    /// Whether the run starts from other files than those in the user's checkout.
    pub fn is_elsewhere(&self) -> bool {
        self.in_worktree || self.wanted_base.is_some()
    }
}

impl Work {
    pub fn new(base: ObjectId, tree: ObjectId, seen: ObjectId, history: Vec<Revision>) -> Self {
        let (stage, others) = (CodeStage::Verifying, OtherFiles::default());
        Self { stage, base, tree, seen, unscanned: None, head: None, history, merge: None, others }
    }

    pub fn writing(&self) -> Option<&Writing> {
        if let CodeStage::Writing(writing) = &self.stage { Some(writing) } else { None }
    }

    /// The commit that is still owed, if `tree` has changed or may change before the next one.
    pub fn pending_commit(&self) -> Option<&PendingCommit> {
        match &self.stage {
            CodeStage::Writing(writing) => Some(&writing.commit),
            CodeStage::Committing(commit) | CodeStage::Refused(commit, _) => Some(commit),
            _ => None,
        }
    }

    /// The history as the auditor sees it. A draft and its rework are one step, since the tests that
    /// the rework takes out were written for a plan that no longer holds.
    pub fn steps(&self) -> Vec<Revision> {
        let mut steps: Vec<Revision> = Vec::new();
        for mut step in self.history.iter().cloned() {
            if step.label == Change::Written(Write::Align).label() {
                while let Some(earlier) = steps.pop_if(|earlier| earlier.to == step.from) {
                    step.from = earlier.from;
                }
                steps.clear();
            }
            steps.push(step);
        }
        steps
    }

    pub fn last_change_is(&self, change: Change) -> bool {
        self.history.last().is_some_and(|last| last.label == change.label())
    }

    pub fn advance(&mut self, change: Change, to: ObjectId) {
        let from = std::mem::replace(&mut self.tree, to.clone());
        self.history.push(Revision { label: change.label(), from, to });
    }
}

impl Writing {
    pub fn lacks_report(&self) -> bool {
        matches!(self.step, WritingStep::Ask { lacks_report: true, .. })
    }
}

impl PendingCommit {
    pub fn subject(&self) -> String {
        self.subject.clone().unwrap_or(format!("vibe: {}", self.change.summary()))
    }
}

impl From<Change> for PendingCommit {
    fn from(change: Change) -> Self {
        Self { change, subject: None, message_sent_back: false, contested: BTreeMap::new() }
    }
}

/// Who has had the working tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Actor {
    Writer,
    Hooks,
    Checks,
    /// The run was killed during a check or a hook, and the user has had the tree since.
    ChecksOrUser,
    Judges,
    User,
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
    /// What a check or hook did to the run's own files, as a formatter does.
    Tidied,
    /// What the branch that the run started from has gained.
    Merged,
}

impl Change {
    pub fn is_written(self) -> bool {
        matches!(self, Self::Written(_))
    }

    pub fn summary(self) -> String {
        match self {
            Self::Written(Write::Implement) => "implement approved plan".to_owned(),
            Self::Written(Write::Align) => "bring the draft into line with the plan".to_owned(),
            Self::Written(Write::FollowUp(n)) => format!("implement follow-up {n}"),
            Self::Written(Write::Resolve(_)) | Self::Merged => "merge the base".to_owned(),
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
            Self::Written(write) => write.to_string(),
            Self::Carried => "uncommitted changes".to_owned(),
            Self::Merged => "the merge".to_owned(),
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
