//! The files that describe a run. Each is computed from the state, so a lost one is written again.

mod digest;
mod evidence;
mod fates;
mod pages;
mod pull_request;

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};

pub use digest::{JudgeEntry, caveats, judge_index, open_blockers};
pub use evidence::{EvidenceRow, evidence};
pub use fates::{FindingRecord, findings};
pub use pages::finding_section;
use serde::Serialize;

use super::{Durability, Result, RunDir, gate_report};
use crate::config::Config;
use crate::model::{Judge, Review, Round, RunState, Source};

pub const PLAN: &str = "PLAN.md";
pub const INTENT: &str = "intent.txt";

/// Writes the artifacts that have changed since its last call.
#[derive(Default)]
pub struct Publisher {
    hasher: RandomState,
    published: HashMap<String, u64>,
    spares_plan: bool,
}

impl Publisher {
    /// Leaves `PLAN.md` alone, since a stopped run's may hold edits that no resume has read yet.
    pub fn sparing_plan() -> Self {
        Self { spares_plan: true, ..Self::default() }
    }

    pub fn publish(&mut self, run: &RunDir, state: &RunState, config: &Config) -> Result<()> {
        for (name, contents) in artifacts(state, config) {
            let hash = self.hasher.hash_one(&contents);
            let known = self.published.insert(name.clone(), hash);
            let on_disk = || fs::read(run.path().join(&name));
            // PLAN.md is read back, so one that a power cut had damaged would be taken for an edit.
            let durability = if name == PLAN { Durability::Synced } else { Durability::Derived };
            match contents.map(String::into_bytes) {
                _ if known == Some(hash) || (self.spares_plan && name == PLAN) => {}
                None => run.remove(&name),
                Some(bytes) if known.is_none() && on_disk().is_ok_and(|old| old == bytes) => {}
                Some(bytes) => run.write(&name, &bytes, durability)?,
            }
        }
        let latest = state.plan.critiques().next_back().into_iter().chain(state.rounds.last());
        latest.for_each(|round| self.share_verdicts(run, round));
        Ok(())
    }

    /// Stores each final verdict of `round` once, for other runs with the same input to reuse.
    fn share_verdicts(&mut self, run: &RunDir, round: &Round) {
        for review in &round.reviews {
            let is_final = match review.source {
                Source::Judge => review.is_judged() && round.outcome.is_some(),
                Source::Imported { .. } => true,
                Source::Reused { .. } => false,
            };
            if is_final && self.published.insert(review.request_id.clone(), 0).is_none() {
                run.remember_verdict(review);
            }
        }
    }
}

/// The contents of each artifact by its name, or `None` for one that should not exist.
fn artifacts(state: &RunState, config: &Config) -> HashMap<String, Option<String>> {
    let mut files = HashMap::new();
    let mut add = |name: String, contents| drop(files.insert(name, contents));
    for (round, version) in state.plan.versions.iter().enumerate() {
        add(format!("plan-{round}.json"), json(&version.plan));
        add(format!("answers-{round}.json"), version.answers.as_ref().and_then(json));
        add(format!("plan-critique-{round}.json"), version.critique.as_ref().and_then(record));
    }
    for round in &state.rounds {
        add(format!("code-review-{}.json", round.number), record(round));
    }
    for report in &state.reports {
        add(report.write.report_name(), Some(report.account.document()));
    }
    for (handoff, number) in state.agents.handoffs.iter().zip(1..) {
        add(format!("handoff-{number}.md"), Some(handoff.clone()));
    }
    for judge in Judge::ALL {
        add(gate_report::name(judge), gate_report::latest(state, judge));
    }
    let index = serde_json::json!({ "gates": judge_index(state, config) });
    add("reviews/index.json".into(), json(&index));
    add(PLAN.into(), state.plan.latest().map(|version| version.document()));
    add(INTENT.into(), state.intent.clone());
    add("FOLLOW-UPS.md".into(), pages::follow_ups(state));
    add("OUTSTANDING.md".into(), pages::outstanding(state));
    add("ASSUMED.md".into(), pages::assumed(state));
    add("REPHRASED.md".into(), pages::rephrased(state));
    add("PR.md".into(), pull_request::render(state, config));
    files
}

/// A round in which nobody has said anything leaves no file.
fn record(round: &Round) -> Option<String> {
    let has_verdict = round.reviews.iter().any(Review::is_judged) || !round.own_findings.is_empty();
    (round.is_judged() && has_verdict).then(|| json(&round.record()))?
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string_pretty(value).ok()
}
