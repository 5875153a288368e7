//! `state.json` and its checkpoints.

use std::fs;

use serde::Deserialize;

use super::{At, Durability, RunDir, StoreError};
use crate::model::{Checkpoint, FORMAT_VERSION, RunState};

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
        let json = serde_json::to_vec_pretty(state).map_err(std::io::Error::from).at(self.path())?;
        self.write(name, &json, Durability::Synced)
    }

    fn read_state(&self, name: &str) -> Result<RunState, StoreError> {
        let path = self.existing(name)?;
        let bytes = fs::read(&path).at(&path)?;
        if let Ok(state) = serde_json::from_slice::<RunState>(&bytes)
            && state.format_version == FORMAT_VERSION
        {
            // The directory names the run, even if it was copied under another name.
            return Ok(RunState { id: self.id.clone(), ..state });
        }
        let reread = serde_path_to_error::deserialize::<_, RunState>(
            &mut serde_json::Deserializer::from_slice(&bytes),
        );
        Err(match serde_json::from_slice(&bytes).unwrap_or_default() {
            Stamp { format_version: Some(found), .. } if found > FORMAT_VERSION.into() => {
                StoreError::Newer { path, found }
            }
            Stamp { format_version: None, task: Some(_), goal: None } => {
                StoreError::Foreign(self.id.clone())
            }
            _ => {
                let problem = reread
                    .err()
                    .map_or("it is not a state of this format".into(), |error| error.to_string());
                StoreError::Damaged { path, problem, advice: "Choose another checkpoint".into() }
            }
        })
    }
}

fn checkpoint_name(n: u32) -> String {
    format!("checkpoint-{n}.json")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Whether `kept` has all that `stored` has. It may have more.
    fn holds(kept: &Value, stored: &Value) -> bool {
        match (kept, stored) {
            (Value::Object(kept), Value::Object(stored)) => stored
                .iter()
                .all(|(key, value)| kept.get(key).is_some_and(|kept| holds(kept, value))),
            (Value::Array(kept), Value::Array(stored)) => {
                kept.len() == stored.len() && kept.iter().zip(stored).all(|(a, b)| holds(a, b))
            }
            _ => kept == stored,
        }
    }

    #[test]
    fn a_run_of_the_first_format_opens_whole() {
        let stored = include_str!("../../fixtures/runs/format-1/state.json");
        let state: RunState = serde_json::from_str(stored).unwrap();
        assert_eq!(state.format_version, FORMAT_VERSION, "this format now needs a migration");
        let kept = serde_json::to_value(state).unwrap();
        assert!(holds(&kept, &serde_json::from_str(stored).unwrap()));
    }
}
