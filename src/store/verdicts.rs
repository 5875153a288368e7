//! Verdicts by the hash of their input, shared by every run of a repository.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RunDir;
use crate::model::{Part, Review, RunState, Source};
use crate::text;

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub run: String,
    /// That run's directory. Once it has been deleted, the verdict is no longer reused.
    dir: PathBuf,
    pub parts: Vec<Part>,
    pub source: Source,
}

impl RunDir {
    /// A person's verdict holds whoever would judge now. A model's holds only for the same `agent`.
    pub fn recall_verdict(&self, input_hash: &str, agent: &str) -> Option<Verdict> {
        let imported = self.read_verdict(input_hash).filter(|found| found.source != Source::Judge);
        imported.or_else(|| self.read_verdict(&text::digest([input_hash, agent])))
    }

    fn read_verdict(&self, key: &str) -> Option<Verdict> {
        let json = fs::read(self.verdict_path(key)?).ok()?;
        let verdict: Verdict = serde_json::from_slice(&json).ok()?;
        let run_exists =
            verdict.dir.exists() || self.archive.runs_dir().join(&verdict.run).exists();
        run_exists.then_some(verdict)
    }

    /// Losing a verdict only means that the judge is asked again, so this neither syncs nor fails.
    pub fn remember_verdict(&self, review: &Review) {
        let Some(mut path) = self.verdict_path(&review.input_hash) else { return };
        if review.source == Source::Judge {
            // The judge was asked in spite of any imported verdict, so this one replaces it.
            let _ = fs::remove_file(&path);
            path.set_file_name(text::digest([&*review.input_hash, &review.judged_by()]) + ".json");
        }
        let Review { parts, source, .. } = review.clone();
        let verdict = Verdict { run: self.id.to_string(), dir: self.path().into(), parts, source };
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&path, serde_json::to_vec(&verdict)?)
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "cannot keep a verdict for other runs");
        }
    }

    /// Removes the verdicts that this run has stored. One that is missed is ignored once the run is gone.
    pub(super) fn forget_verdicts(&self, state: &RunState) {
        let rounds = state.plan.critiques().chain(&state.rounds);
        for review in rounds.flat_map(|round| &round.reviews) {
            let by_agent = text::digest([&*review.input_hash, &review.judged_by()]);
            for key in [&review.input_hash, &by_agent] {
                if self.read_verdict(key).is_some_and(|verdict| verdict.run == self.id.as_str()) {
                    let _ = self.verdict_path(key).map(fs::remove_file);
                }
            }
        }
    }

    fn verdict_path(&self, key: &str) -> Option<PathBuf> {
        let dir = self.archive.shared.as_ref()?;
        let is_hash = key.chars().all(|c| c.is_ascii_hexdigit());
        is_hash.then(|| dir.join(format!("verdicts/{key}.json")))
    }
}
