//! Verdicts by the hash of their input, shared by every run of a repository.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RunDir;
use crate::model::{Part, Review, Source};

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub run: String,
    /// That run's directory. Once it has been deleted, the verdict is no longer reused.
    dir: PathBuf,
    pub parts: Vec<Part>,
    pub source: Source,
}

impl RunDir {
    pub fn recall_verdict(&self, input_hash: &str) -> Option<Verdict> {
        let json = fs::read(self.verdict_path(input_hash)?).ok()?;
        let verdict: Verdict = serde_json::from_slice(&json).ok()?;
        let run_exists =
            verdict.dir.exists() || self.archive.runs_dir().join(&verdict.run).exists();
        run_exists.then_some(verdict)
    }

    /// Losing a verdict only means that the judge is asked again, so this neither syncs nor fails.
    pub fn remember_verdict(&self, review: &Review) {
        let Some(path) = self.verdict_path(&review.input_hash) else { return };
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

    fn verdict_path(&self, input_hash: &str) -> Option<PathBuf> {
        let dir = self.archive.shared.as_ref()?;
        let is_hash = input_hash.chars().all(|c| c.is_ascii_hexdigit());
        is_hash.then(|| dir.join(format!("verdicts/{input_hash}.json")))
    }
}
