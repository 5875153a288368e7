//! Text that the user hands to a run, with its limits.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::text::{file, units};

/// At these sizes the task, the plan and the context still fit into one Codex prompt with a diff.
const TASK_LIMIT: u64 = 128 << 10;
const DOCUMENT_LIMIT: u64 = 256 << 10;

/// A task, or an addition to one, as it was typed. `-` reads it from stdin. `what` names it in errors.
pub fn request(what: &str, typed: &str) -> Result<String> {
    let text = match typed {
        "-" => &file::read_from(std::io::stdin(), format!("the {what} on stdin"), TASK_LIMIT)?,
        text => text,
    };
    checked(what, text)
}

pub fn request_in(what: &str, path: &Path) -> Result<String> {
    match path.as_os_str() == "-" {
        true => request(what, "-"),
        false => checked(what, &file::read(path, TASK_LIMIT)?),
    }
}

pub fn context(path: Option<&Path>) -> Result<Option<String>> {
    Ok(path.map(|path| file::read(path, DOCUMENT_LIMIT)).transpose()?)
}

fn checked(what: &str, text: &str) -> Result<String> {
    let (text, limit) = (text.trim(), units::bytes(TASK_LIMIT));
    ensure!(!text.is_empty(), "the {what} is empty. Say what to do, such as \"Add a --json flag\"");
    ensure!(
        text.len() as u64 <= TASK_LIMIT,
        "the {what} is larger than the limit of {limit}; shorten it"
    );
    Ok(text.to_owned())
}
