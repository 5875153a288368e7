//! The table of evidence: what was run, what was only judged, and what nobody checked.

use serde::Serialize;

use crate::config::Config;
use crate::model::{
    Attempts, CheckOutcome, CheckStatus, Criterion, CriterionStatus, Judge, Need, RunState, Trial,
};
use crate::text::markdown::{code, inline};
use crate::text::{self, units};
use crate::workflow::{self, proof, trials};

#[derive(Serialize)]
pub struct EvidenceRow {
    pub basis: Basis,
    /// Whether the row speaks for the change.
    pub holds: bool,
    /// One line of Markdown.
    pub text: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Ran,
    Tried,
    Judged,
    #[serde(rename = "not checked")]
    NotChecked,
}

crate::model::display_as_serialized!(Basis);

impl Basis {
    fn row(self, holds: bool, text: String) -> EvidenceRow {
        EvidenceRow { basis: self, holds, text }
    }
}

/// The gates, then the trials, then the acceptance criteria.
pub fn evidence(state: &RunState, config: &Config) -> Vec<EvidenceRow> {
    let mut rows =
        Vec::from_iter(state.verification.outcomes.iter().map(|it| gate(state, config, it)));
    let made = trials::current(state, config);
    rows.extend(made.iter().map(|tried| Basis::Tried.row(tried.is_reassuring(), tried.describe())));
    if let Some(footprint) = &state.verification.footprint {
        if footprint.has_only_documents {
            rows.push(
                Basis::NotChecked.row(true, "Only documents changed, which need no test".into()),
            );
        }
        let is_tried =
            made.iter().any(|tried| matches!(tried.trial, Trial::WithoutChange | Trial::Broken(_)));
        let has_passed = |gate: &CheckOutcome| gate.status == CheckStatus::Passed;
        let has_passed = state.verification.outcomes.iter().any(has_passed);
        if state.is_finished() && has_passed && !is_tried && !footprint.has_only_documents {
            let why = match () {
                _ if footprint.sources.is_empty() => "it adds no source code to break",
                _ if proof::has_no_tests(state) => "there are no tests",
                _ if !state.goal.writes() => "a review without --fix makes no trial",
                _ if !config.verify.trials => "trials are off",
                _ => "a gate fails",
            };
            rows.push(
                Basis::NotChecked.row(false, format!("Whether the gates run the change: {why}")),
            );
        }
    }
    if !state.reports.is_empty() {
        rows.extend(state.plan.criteria().iter().map(|it| criterion(state, config, it)));
    }
    rows
}

fn gate(state: &RunState, config: &Config, outcome: &CheckOutcome) -> EvidenceRow {
    let CheckOutcome { name, status, command, runs, required, .. } = outcome;
    let before = command.as_ref().and_then(|command| trials::baseline(state, command));
    let failed_before = before.is_some_and(|tried| tried.failure().is_some());
    let place = config.gate_folder().map(|folder| format!(" in {}/", inline(&folder)));
    let command = command.as_deref().map(code).unwrap_or_default() + &place.unwrap_or_default();
    let passed = format!("passed {} of {command}", units::count(*runs as usize, "run"));
    let no_command = "not run for want of a command";
    let (basis, what) = match status {
        CheckStatus::Passed if failed_before => {
            (Basis::Ran, format!("{passed}, which failed before the change"))
        }
        CheckStatus::Passed => (Basis::Ran, passed),
        CheckStatus::Failed if failed_before => {
            (Basis::Ran, format!("failed {command}, as it did before the change"))
        }
        CheckStatus::Failed => (Basis::Ran, format!("failed {command}")),
        CheckStatus::Disabled => (Basis::NotChecked, "not run, because verification is off".into()),
        CheckStatus::Unavailable if *required => {
            (Basis::NotChecked, format!("{no_command}, and required"))
        }
        CheckStatus::Unavailable => (Basis::NotChecked, format!("{no_command}, and optional")),
    };
    basis.row(*status == CheckStatus::Passed, format!("{name}: {what}"))
}

fn criterion(state: &RunState, config: &Config, criterion: &Criterion) -> EvidenceRow {
    let what = inline(text::clip(&criterion.criterion, 300).trim_end_matches('.'));
    let made = config.criterion_check(criterion);
    let made = made.and_then(|check| state.verification.attempts_of(&check.name));
    if let Some(Attempts { command, failures, .. }) = made {
        let (command, result) =
            (code(&text::clip(command, 120)), if *failures == 0 { "passed" } else { "failed" });
        return Basis::Ran.row(*failures == 0, format!("{what}: {command} {result}"));
    }
    let review = workflow::speaking_round(state, Judge::FinalDiff)
        .and_then(|it| it.review(Judge::FinalDiff));
    let judgement =
        review.filter(|it| it.need != Need::Disabled).map(|it| it.judgement()).unwrap_or_default();
    match judgement.ruling_on(&criterion.id).map(|ruling| ruling.status) {
        Some(CriterionStatus::Met) => Basis::Judged.row(true, format!("{what}: met")),
        Some(CriterionStatus::NotMet) => Basis::Judged.row(false, format!("{what}: not met")),
        Some(CriterionStatus::Unchecked) | None => Basis::NotChecked.row(false, what),
    }
}
