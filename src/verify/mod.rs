//! Finds and runs the project's own checks, keeps their output, and spots risky changes to tests.

mod artifacts;
mod check;
mod detect;
mod risk;

pub use check::{CheckError, CheckRunner};
pub use detect::{Project, detect};
pub use risk::RiskRules;
