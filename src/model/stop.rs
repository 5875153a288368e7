//! Why a run stops, and the exit code that says so.

use serde::{Deserialize, Serialize};

/// The process's exit code. Scripts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Done = 0,
    Error = 1,
    NeedsInput = 2,
    NoConvergence = 3,
    Budget = 4,
    RateLimited = 5,
    Precondition = 6,
    Unverified = 7,
    HungUp = 129,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    pub fn code(self) -> u8 {
        self as u8
    }

    pub fn is_signal(self) -> bool {
        self.code() > 128
    }

    pub fn because(self, message: impl Into<String>) -> Stop {
        Stop { exit: self, message: message.into(), flags: None, hold: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub exit: Exit,
    pub message: String,
    /// What to add to `vibe resume` to go past this stop.
    pub flags: Option<String>,
    pub hold: Option<Hold>,
}

/// What the stop is waiting for, where that matters to a resume or to the run's status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hold {
    /// Resuming buys one more turn from the author.
    Brake,
    /// Resuming says that the user has had their look.
    Pause,
    /// Indexes into the question ledger, in the order of `NEEDS-INPUT.md`.
    Questions(Vec<usize>),
    /// Resuming says that the user has dealt with the paths that the stop named.
    Contest,
    /// The run could not start on this machine, and nothing was spent.
    Preflight,
    /// The run is a fork that nobody has resumed yet.
    Fork,
}

impl Stop {
    pub fn past(self, flags: impl Into<String>) -> Self {
        Self { flags: Some(flags.into()), ..self }
    }

    pub fn holding(self, hold: Hold) -> Self {
        Self { hold: Some(hold), ..self }
    }

    pub fn is_finish(&self) -> bool {
        matches!(self.exit, Exit::Done | Exit::Unverified)
    }

    pub fn questions(&self) -> &[usize] {
        match &self.hold {
            Some(Hold::Questions(questions)) => questions,
            _ => &[],
        }
    }
}
