//! `state.json` and its checkpoints.

use std::fs;

use serde::Deserialize;

use super::{At, Document, Durability, FORMAT_VERSION, RunDir, StoreError, migration};
use crate::model::{Checkpoint, RunState};

pub const STATE: &str = "state.json";

/// Enough to tell whose file it is when the rest cannot be read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    format_version: Option<u64>,
    task: Option<String>,
    goal: Option<String>,
}

impl RunDir {
    pub fn load(&self) -> Result<RunState, StoreError> {
        self.read_state(STATE).map_err(|error| match error {
            StoreError::Damaged { path, problem, .. } => {
                StoreError::Damaged { path, problem, advice: self.way_back() }
            }
            StoreError::Io { path, cause } if cause.kind() == std::io::ErrorKind::NotFound => {
                StoreError::Damaged {
                    path,
                    problem: "it is missing".into(),
                    advice: self.way_back(),
                }
            }
            error => error,
        })
    }

    pub fn save(&self, state: &RunState) -> Result<(), StoreError> {
        self.write_state(STATE, state)
    }

    /// Writes the state as its latest checkpoint, unless that is already on disk.
    pub fn save_checkpoint(&self, state: &RunState) -> Result<(), StoreError> {
        match &state.checkpoint {
            Some(Checkpoint { n, .. }) if !self.has_checkpoint(*n) => {
                self.write_state(&checkpoint_name(*n), state)
            }
            _ => Ok(()),
        }
    }

    pub fn has_checkpoint(&self, n: u32) -> bool {
        self.path().join(checkpoint_name(n)).symlink_metadata().is_ok()
    }

    pub fn load_checkpoint(&self, n: u32) -> Result<RunState, StoreError> {
        self.read_state(&checkpoint_name(n))
    }

    /// The checkpoints that can be read, in order.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        let number = |entry: fs::DirEntry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix("checkpoint-")?
                .strip_suffix(".json")?
                .parse()
                .ok()
        };
        let entries = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let mut found: Vec<Checkpoint> = entries
            .filter_map(number)
            .filter_map(|n| self.load_checkpoint(n).ok()?.checkpoint)
            .collect();
        found.sort_by_key(|checkpoint| checkpoint.n);
        found
    }

    fn way_back(&self) -> String {
        match self.checkpoints().last() {
            Some(Checkpoint { n, boundary, .. }) => {
                format!(
                    "Go on from its last checkpoint ({boundary}) with `vibe fork {} --at {n}`",
                    self.id
                )
            }
            None => {
                "The run has no checkpoint to fork from: mend the file or start afresh".to_owned()
            }
        }
    }

    fn write_state(&self, name: &str, state: &RunState) -> Result<(), StoreError> {
        let json = serde_json::to_vec_pretty(&Document::of(state))
            .map_err(std::io::Error::from)
            .at(self.path())?;
        self.write(name, &json, Durability::Synced)
    }

    fn read_state(&self, name: &str) -> Result<RunState, StoreError> {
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
        // The directory names the run, even if it was copied under another name.
        Ok(RunState { id: self.id.clone(), ..state })
    }
}

/// A file of an earlier format stays as it is until the run is next saved.
fn parse(bytes: &[u8], format_version: Option<u64>) -> Result<RunState, String> {
    let state = if format_version == Some(1) {
        let old = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        serde_path_to_error::deserialize(migration::from_version_1(old))
    } else {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes))
    };
    state.map_err(|error| error.to_string())
}

fn checkpoint_name(n: u32) -> String {
    format!("checkpoint-{n}.json")
}
