//! The files of one attempt at a turn.

use super::RunDir;
use crate::model::InFlight;

pub enum TurnFile {
    Prompt,
    Output,
    Errors,
}

impl TurnFile {
    pub fn name(self, flight: &InFlight) -> String {
        let ending = match self {
            Self::Prompt => "prompt.md",
            Self::Output => "jsonl",
            Self::Errors => "stderr",
        };
        format!("turns/{:02}-{}.{ending}", flight.sequence, flight.turn)
    }
}

impl RunDir {
    pub fn discard_turn_output(&self, flight: &InFlight) {
        self.remove(&TurnFile::Output.name(flight));
        self.remove(&TurnFile::Errors.name(flight));
    }
}
