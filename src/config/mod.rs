//! Files and flags in, validated settings out.

mod checks;
mod layers;
mod project;
mod roles;
mod settings;
mod values;

pub use checks::{Check, ONLY_GATE, Tool, ToolPhase};
pub use layers::{ConfigError, ONLY_KEY, Resolved, Sources, changed_keys, merge_flags, user_file};
pub use project::{
    PROJECT_FILE, follow_user_edits, gather_project_files, parse as parse_file, read as read_file,
    read_project_files,
};
pub use settings::{Auth, Config, DraftMode, JudgeMode, Sandbox};
