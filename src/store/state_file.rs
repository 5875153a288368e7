//! `state.json` and its checkpoints.

use std::fs;
use std::io::{self, ErrorKind};

use serde::Deserialize;

use super::{At, Document, Durability, FORMAT_VERSION, Result, RunDir, StoreError, migration};
use crate::model::{Checkpoint, RunState};

pub const STATE: &str = "state.json";

/// The fields that tell which tool and format version wrote a file, even if the rest is unreadable.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    format_version: Option<u64>,
    task: Option<String>,
    goal: Option<String>,
}

impl RunDir {
    pub fn load(&self) -> Result<RunState> {
        let (path, problem) = match self.read_state(STATE) {
            Err(StoreError::Damaged { path, problem, .. }) => (path, problem),
            Err(StoreError::Io { path, cause }) if cause.kind() == ErrorKind::NotFound => {
                (path, "it is missing".into())
            }
            result => return result,
        };
        let id = &self.id;
        let advice = match self.checkpoints().last() {
            Some(Checkpoint { n, boundary, .. }) => {
                format!(
                    "Go on from its last checkpoint ({boundary}) with `vibe fork {id} --at {n}`"
                )
            }
            None => "The run has no checkpoint to fork from: mend the file or start afresh".into(),
        };
        Err(StoreError::Damaged { path, problem, advice })
    }

    pub fn save(&self, state: &RunState) -> Result<()> {
        self.write_state(STATE, state)
    }

    /// Writes the state as its latest checkpoint, unless that is already on disk.
    pub fn save_checkpoint(&self, state: &RunState) -> Result<()> {
        let unsaved = state.checkpoint.as_ref().filter(|latest| !self.has_checkpoint(latest.n));
        unsaved.map_or(Ok(()), |latest| self.write_state(&checkpoint_name(latest.n), state))
    }

    pub fn has_checkpoint(&self, n: u32) -> bool {
        self.path().join(checkpoint_name(n)).symlink_metadata().is_ok()
    }

    pub fn load_checkpoint(&self, n: u32) -> Result<RunState> {
        self.read_state(&checkpoint_name(n))
    }

    /// The checkpoints that can be read, in order.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        let load = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let n = name.strip_prefix("checkpoint-")?.strip_suffix(".json")?.parse().ok()?;
            self.load_checkpoint(n).ok()?.checkpoint
        };
        let entries = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let mut found: Vec<Checkpoint> = entries.filter_map(load).collect();
        found.sort_by_key(|checkpoint| checkpoint.n);
        found
    }

    fn write_state(&self, name: &str, state: &RunState) -> Result<()> {
        let json = serde_json::to_vec_pretty(&Document::of(state)).map_err(io::Error::from);
        self.write(name, &json.at(self.path())?, Durability::Synced)
    }

    fn read_state(&self, name: &str) -> Result<RunState> {
        let path = self.existing(name)?;
        let bytes = fs::read(&path).at(&path)?;
        let state = match serde_json::from_slice(&bytes).unwrap_or_default() {
            Stamp { format_version: Some(found), .. } if found > FORMAT_VERSION => {
                return Err(StoreError::Newer { path, found });
            }
            Stamp { format_version: None, task: Some(_), goal: None } => {
                return Err(StoreError::Foreign(self.id.clone()));
            }
            Stamp { format_version, .. } => parse(&bytes, format_version),
        };
        let advice = "Choose another checkpoint".into();
        let state = state.map_err(|problem| StoreError::Damaged { path, problem, advice })?;
        // The id comes from the directory, so that a run can be copied under another name.
        Ok(RunState { id: self.id.clone(), ..state })
    }
}

/// A file of an earlier format stays as it is until the run is next saved.
fn parse(bytes: &[u8], format_version: Option<u64>) -> Result<RunState, String> {
    let state = if format_version == Some(1) {
        let old = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        serde_path_to_error::deserialize(migration::from_version_1(old))
    } else if let Ok(state) = serde_json::from_slice(bytes) {
        Ok(state)
    } else {
        // Keeping track of the key doubles the time, so that is done only to explain a failure.
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes))
    };
    state.map_err(|error| error.to_string())
}

fn checkpoint_name(n: u32) -> String {
    format!("checkpoint-{n}.json")
}
