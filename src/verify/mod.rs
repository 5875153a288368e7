//! Finds and runs the project's own checks, keeps their output, and knows a test when it sees one.

mod artifacts;
mod check;
mod detect;
mod risk;

pub use check::{CheckError, CheckRunner};
pub use detect::{Project, detect};
pub use risk::RiskRules;
