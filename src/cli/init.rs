//! `vibe init`.

use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::Global;
use crate::config::PROJECT_FILE;
use crate::model::{Exit, Suite};
use crate::verify;
use crate::view::Screen;

pub fn init(global: &Global) -> Result<Exit> {
    let root = global.checkout()?.root;
    let path = root.join(PROJECT_FILE);
    let found = verify::detect(&root);
    let suites = verify::suites::with_new(&[], &found);
    let gate = |suite: &Suite| {
        let name = if suites.len() == 1 { "test" } else { &suite.name };
        json!({ "name": name, "command": suite.command })
    };
    let commands = Vec::from_iter(suites.iter().map(|suite| format!("`{}`", suite.command)));
    let (verify, advice) = match &suites[..] {
        [] => (
            json!({ "command": null }),
            "No test command was found. Put yours in verify.command.".into(),
        ),
        _ => (
            json!({ "gates": Vec::from_iter(suites.iter().map(gate)) }),
            format!(
                "It runs {}. Add your linter or type checker to verify.gates.",
                commands.join(", ")
            ),
        ),
    };
    let config = json!({ "verify": verify });
    match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} already exists, and was left as it is", path.display())
        }
        file => file
            .and_then(|mut file| writeln!(file, "{config:#}"))
            .with_context(|| format!("cannot write {}", path.display()))?,
    }
    Screen::say(format!("Wrote {}. {advice}\n`vibe doctor` checks the result.", path.display()));
    Ok(Exit::Done)
}
