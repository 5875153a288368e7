//! Finds and runs the project's own checks, keeps their output, and knows a test when it sees one.

mod artifacts;
mod detect;
mod gate;
mod risk;

pub use detect::{Project, detect};
pub use gate::{GateError, GateRunner};
pub use risk::RiskRules;
