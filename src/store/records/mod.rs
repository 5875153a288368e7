//! The artifacts. Each is a function of the state, so any that is lost comes back.

mod digest;
mod pages;
mod pull_request;

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};

pub use digest::{
    JudgeEntry, caveats, judge_index, open_blockers, resume_command, verification_lines,
};
pub use pages::finding_section;
use serde::Serialize;

use super::{Durability, RunDir, StoreError, gate_report};
use crate::config::Config;
use crate::model::{Judge, Round, RunState, Source};

pub const PLAN: &str = "PLAN.md";

/// Writes the artifacts that have changed since it last did.
#[derive(Default)]
pub struct Publisher {
    hasher: RandomState,
    published: HashMap<String, u64>,
    spares_plan: bool,
}

impl Publisher {
    /// For a stopped run, whose `PLAN.md` may hold edits that the next resume has yet to take in.
    pub fn sparing_plan() -> Self {
        Self { spares_plan: true, ..Self::default() }
    }

    pub fn publish(
        &mut self,
        run: &RunDir,
        state: &RunState,
        config: &Config,
    ) -> Result<(), StoreError> {
        for (name, contents) in artifacts(state, config) {
            let hash = self.hasher.hash_one(&contents);
            let known = self.published.insert(name.clone(), hash);
            let is_on_disk = |text: &str| {
                fs::read(run.path().join(&name)).is_ok_and(|bytes| bytes == text.as_bytes())
            };
            match contents {
                _ if known == Some(hash) || (self.spares_plan && name == PLAN) => {}
                None => run.remove(&name),
                Some(text) if known.is_none() && is_on_disk(&text) => {}
                // PLAN.md is read back, so an empty one after a power cut would pass for an edit.
                Some(text) if name == PLAN => {
                    run.write(&name, text.as_bytes(), Durability::Synced)?
                }
                Some(text) => run.write(&name, text.as_bytes(), Durability::Derived)?,
            }
        }
        self.share_verdicts(run, state);
        Ok(())
    }

    fn share_verdicts(&mut self, run: &RunDir, state: &RunState) {
        let latest = state.plan.critiques().next_back().into_iter().chain(state.rounds.last());
        for (round, review) in
            latest.flat_map(|round| round.reviews.iter().map(move |review| (round, review)))
        {
            let stands = match review.source {
                Source::Judge => review.is_judged() && round.outcome.is_some(),
                Source::Imported { .. } => true,
                Source::Reused { .. } => false,
            };
            if stands && self.published.insert(review.request_id.clone(), 0).is_none() {
                run.remember_verdict(review);
            }
        }
    }
}

/// Each artifact by name; `None` for one that should not exist.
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
    add(
        "reviews/index.json".into(),
        json(&serde_json::json!({ "gates": judge_index(state, config) })),
    );
    add(PLAN.into(), state.plan.latest().map(|version| version.document()));
    add("FOLLOW-UPS.md".into(), pages::follow_ups(state));
    add("OUTSTANDING.md".into(), pages::outstanding(state));
    add("ASSUMED.md".into(), pages::assumed(state));
    add("REPHRASED.md".into(), pages::rephrased(state));
    add("PR.md".into(), pull_request::render(state, config));
    files
}

/// A round in which nobody has said anything leaves no file.
fn record(round: &Round) -> Option<String> {
    let has_verdict =
        round.reviews.iter().any(|review| review.is_judged()) || !round.own_findings.is_empty();
    (round.is_judged() && has_verdict).then(|| json(&round.record()))?
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string_pretty(value).ok()
}
