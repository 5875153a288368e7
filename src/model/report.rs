//! What a writing turn answers. Doc comments on fields reach the model as the schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Write;
use crate::text::markdown::{block, code, inline, list_section};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// What changed and why, what you ran to check it, and where it departs from the plan. Short paragraphs or a list, with no headings.
    pub summary: String,
    /// One line, in the style of the repository's recent commits.
    pub commit_subject: String,
    /// Every file that you added, changed or deleted on purpose, relative to the repository's root. Name a folder only if all that changed in it is your work.
    pub files: Vec<String>,
    /// One entry for each finding that you were given.
    pub findings: Vec<Response>,
    /// What you could not check, one sentence each.
    pub unverified: Vec<String>,
    /// What a person has to do, such as set a secret or run a migration, one sentence each.
    pub for_user: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Response {
    pub id: String,
    /// "rebutted" if the finding is wrong; "deferred" if it is right but belongs in another change.
    pub outcome: Disposal,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Disposal {
    Fixed,
    Rebutted,
    Deferred,
}

super::display_as_serialized!(Disposal);

/// What the writer has said about one piece of writing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub write: Write,
    pub account: Account,
}

impl Account {
    /// Adds what the writer said in a later turn about the same work. Its files are left out: the
    /// commit says which they were.
    pub fn extend(&mut self, later: Self) {
        if !self.summary.contains(later.summary.trim()) {
            self.summary = format!("{}\n\n{}", self.summary, later.summary).trim().to_owned();
        }
        self.findings.retain(|old| later.findings.iter().all(|new| new.id != old.id));
        self.findings.extend(later.findings);
        self.commit_subject = later.commit_subject;
        for (kept, new) in
            [(&mut self.unverified, later.unverified), (&mut self.for_user, later.for_user)]
        {
            kept.retain(|sentence| !new.contains(sentence));
            kept.extend(new);
        }
    }

    /// The report as its artifact holds it and the judges are shown it.
    pub fn document(&self) -> String {
        let describe = |Response { id, outcome, reason }: &Response| {
            format!("{}: {outcome}. {}", code(id), inline(reason))
        };
        let sentences = |items: &[String]| items.iter().map(|item| inline(item)).collect();
        [
            block(&self.summary) + "\n",
            list_section("Findings", self.findings.iter().map(describe).collect()),
            list_section("Not verified", sentences(&self.unverified)),
            list_section("For the user", sentences(&self.for_user)),
        ]
        .concat()
    }
}
