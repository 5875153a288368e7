//! Finds and runs the project's own checks, keeps their output, and sorts the files of a change.

mod artifacts;
mod changes;
mod check;
mod detect;
mod files;
mod risk;
pub mod suites;

pub use changes::Changes;
pub use check::{CheckError, CheckRunner};
pub use detect::{Project, declared_manager, detect, may_hold_package};
pub use files::{FileKind, FileKinds};
pub use risk::RiskRules;
