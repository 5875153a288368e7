//! What became of each finding.

use std::fmt;

use crate::model::{Disposal, Finding, Need, Outcome, Response, Review, Round, RunState, Write};
use crate::text;

pub struct FindingRecord {
    /// The round that last raised it, such as `review-1`.
    pub round: String,
    pub is_of_plan: bool,
    pub finding: Finding,
    pub fate: FindingFate,
}

#[derive(Clone, PartialEq)]
pub enum FindingFate {
    Open,
    /// The writer has rebutted it with this reason, and the judge has raised it again.
    Disputed(String),
    /// A P1 that still stands after the final fix.
    Outstanding,
    Waived,
    Downgraded,
    /// It does not block, and nobody has dealt with it.
    FollowUp,
    /// The writer's reason, unless it was the judge who deferred it.
    Deferred(Option<String>),
    Rebutted(String),
    Fixed,
    /// The writer says that it is fixed, and no judge has looked since.
    SaidToBeFixed,
    /// It blocked, and the judge did not raise it again.
    Cleared,
    LeftToImplementer,
}

/// Each finding once, as it was last raised. Those that stand come first, then the worst.
pub fn findings(state: &RunState) -> Vec<FindingRecord> {
    let critiques: Vec<&Round> = state.plan.critiques().collect();
    let mut records = Vec::new();
    for (phase, rounds) in [("critique", critiques), ("review", state.rounds.iter().collect())] {
        let is_of_plan = phase == "critique";
        let raised = Vec::from_iter(rounds.iter().map(|round| round.record().findings));
        for (index, round) in rounds.iter().enumerate() {
            for finding in &raised[index] {
                // Beside a draft, the critique's findings go on in the review.
                let joined =
                    state.rounds.iter().filter(|_| is_of_plan).flat_map(|it| &it.own_findings);
                if raised[index + 1..]
                    .iter()
                    .flatten()
                    .chain(joined)
                    .any(|again| again.is_same_as(finding))
                {
                    continue;
                }
                let fate = fate(state, (&rounds, index), finding, is_of_plan);
                let (round, finding) = (format!("{phase}-{}", round.number), finding.clone());
                records.push(FindingRecord { round, is_of_plan, finding, fate });
            }
        }
    }
    records.sort_by_key(|record| (!record.fate.stands(), record.finding.severity));
    records
}

fn fate(
    state: &RunState,
    (rounds, index): (&[&Round], usize),
    finding: &Finding,
    is_of_plan: bool,
) -> FindingFate {
    let round = rounds[index];
    let was_judged_again = rounds[index + 1..]
        .iter()
        .any(|round| round.outcome.is_some() && round.reviews.iter().any(Review::is_judged));
    let waived = round.reviews.iter().filter(|review| matches!(review.need, Need::Waived(_)));
    let is_waived = waived
        .flat_map(|review| {
            [review.judgement().findings, round.inherited_by(review.judge).to_vec()].concat()
        })
        .any(|it| it.id == finding.id);
    // The implementer answers what the last critique left open.
    let implemented = state
        .reports
        .iter()
        .filter(|it| is_of_plan && matches!(it.write, Write::Implement | Write::Align));
    let mut responses =
        round.responses.iter().chain(implemented.flat_map(|it| &it.account.findings));
    let response = responses.find(|response| response.id == finding.id);
    let earlier_rebuttal = index.checked_sub(1).and_then(|last| rounds[last].rebuttal(&finding.id));
    // The word of the writer is not enough to close what blocks the code.
    let awaits_judge = finding.is_blocker() && !is_of_plan && !was_judged_again;
    let is_unchanged = state.work.as_ref().is_some_and(|work| work.tree.as_str() == round.subject);
    match response {
        _ if is_waived => FindingFate::Waived,
        Some(Response { outcome: Disposal::Fixed, .. }) if awaits_judge && !is_unchanged => {
            FindingFate::SaidToBeFixed
        }
        _ if awaits_judge => match earlier_rebuttal {
            _ if round.outcome == Some(Outcome::Tolerated) && round.is_final() => {
                FindingFate::Outstanding
            }
            Some(rebuttal) => FindingFate::Disputed(rebuttal.reason.clone()),
            None => FindingFate::Open,
        },
        Some(Response { outcome, reason, .. }) => match outcome {
            Disposal::Fixed => FindingFate::Fixed,
            Disposal::Rebutted => FindingFate::Rebutted(reason.clone()),
            Disposal::Deferred => FindingFate::Deferred(Some(reason.clone())),
        },
        None if finding.downgraded.is_some() => FindingFate::Downgraded,
        None if finding.defer => FindingFate::Deferred(None),
        None if was_judged_again && (finding.is_blocker() || is_of_plan) => FindingFate::Cleared,
        None if is_of_plan && state.plan.is_approved() => FindingFate::LeftToImplementer,
        None if finding.is_blocker() => FindingFate::Open,
        None => FindingFate::FollowUp,
    }
}

impl FindingFate {
    fn stands(&self) -> bool {
        matches!(self, Self::Open | Self::Disputed(_) | Self::Outstanding)
    }

    /// What the writer has said against the finding.
    pub fn reason(&self) -> Option<String> {
        let (Self::Disputed(reason) | Self::Rebutted(reason) | Self::Deferred(Some(reason))) = self
        else {
            return None;
        };
        Some(text::clip(&text::one_line(reason), 500))
    }
}

impl fmt::Display for FindingFate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "open",
            Self::Disputed(_) => "disputed",
            Self::Outstanding => "open after the final fix",
            Self::Waived => "waived",
            Self::Downgraded => "downgraded",
            Self::FollowUp => "follow-up",
            Self::Deferred(_) => "deferred",
            Self::Rebutted(_) => "rebutted",
            Self::Fixed => "fixed",
            Self::SaidToBeFixed => "said to be fixed",
            Self::Cleared => "not raised again",
            Self::LeftToImplementer => "left to the implementer",
        })
    }
}
