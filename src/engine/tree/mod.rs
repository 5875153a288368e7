//! The steps that deal with the repository.

mod after_write;
mod baseline;
mod checkout;
mod commit;
mod copy;
mod differences;
mod merge;
mod scan;
mod worktree;

pub use baseline::{baseline, collect, start_tree};
pub use checkout::checkout;
pub use commit::commit;
pub use copy::copy;
pub use merge::merge;
pub use scan::scan;
