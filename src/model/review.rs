//! Rounds of judging: the one mechanism behind the plan critique and both code reviews.

use serde::{Deserialize, Serialize};

use super::{Disposal, Finding, Judge, Judgement, Response, Timestamp, Verdict};

/// Everything that the judges said about one plan or one tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    pub number: u32,
    /// A digest of the plan, or the id of the tree.
    pub subject: String,
    pub reviews: Vec<Review>,
    /// What vibe found in a plan without a judge or, in a review, what a late critique left open.
    pub own_findings: Vec<Finding>,
    /// Files that were too large to be shown whole.
    pub truncated: Vec<String>,
    /// Set once the judges are done and the subject is known to have stayed as it was.
    pub outcome: Option<Outcome>,
    /// Fix turns that have answered this round.
    pub fixes: u32,
    /// The verdicts no longer count, because the plan or the base has changed under the subject.
    pub lapsed: bool,
    /// This is the review of a final fix, in which only a P0 blocks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub judges_final_fix: bool,
    /// What the writer has said about the round's findings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub responses: Vec<Response>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Approved,
    /// No P0, and P1s within the tolerance.
    Tolerated,
    Blocked,
}

/// One judge's share of a round.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    #[serde(rename = "gate")]
    pub judge: Judge,
    pub request_id: String,
    pub input_hash: String,
    pub need: Need,
    /// What makes the judge required if it is on `auto`.
    pub reasons: Vec<String>,
    pub parts: Vec<Part>,
    pub source: Source,
    /// Why the judge's last attempt gave no verdict.
    pub failure: Option<String>,
    pub requested_at: Timestamp,
    pub completed_at: Option<Timestamp>,
}

/// What one turn of a review is shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    pub files: Vec<String>,
    pub judgement: Option<Judgement>,
    /// The provider, model and effort that gave the judgement.
    #[serde(default, rename = "judgedBy", skip_serializing_if = "Option::is_none")]
    pub judged_by: Option<String>,
    /// The answers for which the judge has been asked again. They are dropped with its last one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubted: Vec<DoubtedAnswer>,
    /// The judge approved without using a tool, and did so again when it was asked to look.
    #[serde(default, rename = "isUnread", skip_serializing_if = "std::ops::Not::not")]
    pub is_unread: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DoubtedAnswer {
    pub doubt: Doubt,
    pub judgement: Judgement,
    pub used_no_tool: bool,
}

/// Why a judge is asked again. It is asked once for each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// A blocker would be downgraded.
    Unfounded,
    /// It asks for changes, and names none.
    EmptyRejection,
    /// Its first approval of the code rests on no tool.
    Unread,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Required,
    NotRequired,
    Disabled,
    Waived(Exception),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Source {
    Judge,
    /// The same input had been judged before.
    Reused {
        run: String,
    },
    Imported {
        decision: Decision,
        by: String,
        judgement: Judgement,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    RequestChanges,
}

/// A person's decision to go on without a judge's approval. It holds for one subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    #[serde(rename = "gate")]
    pub judge: Judge,
    pub kind: ExceptionKind,
    pub subject: String,
    pub reason: String,
    pub by: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExceptionKind {
    Skipped,
    Overridden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewStatus {
    Disabled,
    NotRequired,
    Pending,
    Running,
    Completed,
    Failed,
    Skipped,
    Overridden,
}

super::display_as_serialized!(Outcome, Decision, ExceptionKind, ReviewStatus);

impl Review {
    pub fn requested(judge: Judge, input_hash: String, parts: Vec<Part>, now: Timestamp) -> Self {
        Self {
            judge,
            request_id: Self::request_id(judge, &input_hash, now),
            input_hash,
            need: Need::Required,
            reasons: Vec::new(),
            parts,
            source: Source::Judge,
            failure: None,
            requested_at: now,
            completed_at: None,
        }
    }

    /// Differs for each time that an input is put to a judge, so that a late report is seen as stale.
    pub fn request_id(judge: Judge, input_hash: &str, now: Timestamp) -> String {
        format!("{judge}-{}", &crate::text::digest([input_hash, &now.to_string()])[..12])
    }

    pub fn is_judged(&self) -> bool {
        matches!(self.source, Source::Imported { .. })
            || self.parts.iter().all(|part| part.judgement.is_some())
    }

    pub fn is_awaited(&self) -> bool {
        self.need == Need::Required && !self.is_judged()
    }

    /// What the finished parts say together.
    pub fn judgement(&self) -> Judgement {
        if let Source::Imported { judgement, .. } = &self.source {
            return judgement.clone();
        }
        let total = self.parts.len();
        Judgement::merge(self.parts.iter().zip(1..).filter_map(|(part, number)| {
            let mut judgement = part.judgement.clone()?;
            if total > 1 {
                judgement.summary = format!("Part {number}/{total}: {}", judgement.summary);
            }
            Some(judgement)
        }))
    }

    /// There is more than one name if the role changed its seat between two parts.
    pub fn judged_by(&self) -> String {
        let mut names =
            Vec::from_iter(self.parts.iter().filter_map(|part| part.judged_by.as_deref()));
        names.dedup();
        names.join(", ")
    }

    /// Each file once, though a large one may span parts.
    pub fn files(&self) -> Vec<String> {
        let mut files: Vec<String> =
            self.parts.iter().flat_map(|part| part.files.clone()).collect();
        files.dedup();
        files
    }

    pub fn is_rejected_by_import(&self) -> bool {
        matches!(self.source, Source::Imported { decision: Decision::RequestChanges, .. })
    }
}

impl Round {
    pub fn review(&self, judge: Judge) -> Option<&Review> {
        self.reviews.iter().find(|review| review.judge == judge)
    }

    pub fn review_mut(&mut self, judge: Judge) -> Option<&mut Review> {
        self.reviews.iter_mut().find(|review| review.judge == judge)
    }

    pub fn is_judged(&self) -> bool {
        !self.reviews.iter().any(Review::is_awaited)
    }

    /// It was opened, and nobody has said anything in it.
    pub fn is_blank(&self) -> bool {
        let mut parts = self.reviews.iter().flat_map(|review| &review.parts);
        self.outcome.is_none() && parts.all(|part| part.judgement.is_none())
    }

    pub fn required(&self) -> impl Iterator<Item = &Review> {
        self.reviews.iter().filter(|review| review.need == Need::Required)
    }

    /// All that was said, by waived judges too: the round's artifact.
    pub fn record(&self) -> Judgement {
        merge(&self.own_findings, self.reviews.iter())
    }

    /// The findings that count.
    pub fn findings(&self) -> Vec<Finding> {
        let is_waived = |review: &Review| matches!(review.need, Need::Waived(_));
        let counts = !self.review(Judge::FinalDiff).is_some_and(is_waived);
        merge(if counts { &self.own_findings } else { &[] }, self.required()).findings
    }

    /// The findings that `judge` has to stand by, though it did not raise them. The critic never sees
    /// the code, so the reviewer takes over from it.
    pub fn inherited_by(&self, judge: Judge) -> &[Finding] {
        if judge == Judge::FinalDiff { &self.own_findings } else { &[] }
    }

    /// The blockers that `judge` has raised or inherited.
    pub fn blockers_of(&self, judge: Judge) -> Vec<Finding> {
        let all = merge(self.inherited_by(judge), self.review(judge).into_iter()).findings;
        all.into_iter().filter(Finding::is_blocker).collect()
    }

    pub fn blockers(&self) -> Vec<Finding> {
        self.findings().into_iter().filter(Finding::is_blocker).collect()
    }

    pub fn blocker_ids(&self) -> Vec<String> {
        self.blockers().into_iter().map(|finding| finding.id).collect()
    }

    /// The writer's objection to a finding: that it is wrong, or that it belongs in another change.
    pub fn rebuttal(&self, id: &str) -> Option<&Response> {
        self.responses.iter().find(|said| said.id == id && said.outcome != Disposal::Fixed)
    }

    /// The writer's objections to the blockers among `findings`.
    pub fn rebuttals(&self, findings: &[Finding]) -> Vec<&Response> {
        let blockers = findings.iter().filter(|finding| finding.is_blocker());
        blockers.filter_map(|finding| self.rebuttal(&finding.id)).collect()
    }

    /// Whether a judge has a rebuttal to answer. No model may answer for a person who has objected.
    pub fn is_rebutted(&self) -> bool {
        let is_imported = |review: &Review| matches!(review.source, Source::Imported { .. });
        let is_rebutted = |review: &&Review| {
            matches!(review.need, Need::Required | Need::NotRequired)
                && !self.rebuttals(&self.blockers_of(review.judge)).is_empty()
        };
        let mut rebutted = self.reviews.iter().filter(is_rebutted).peekable();
        rebutted.peek().is_some() && !rebutted.any(is_imported)
    }

    /// Whether the round's P1s have had their final fix, and so are left as they are.
    pub fn is_final(&self) -> bool {
        self.judges_final_fix || self.fixes > 0
    }
}

fn merge<'a>(own: &[Finding], reviews: impl Iterator<Item = &'a Review>) -> Judgement {
    let verdict = if own.is_empty() { Verdict::Approve } else { Verdict::Revise };
    let own = Judgement { verdict, findings: own.to_vec(), ..Judgement::default() };
    Judgement::merge([own].into_iter().chain(reviews.map(Review::judgement)))
}
