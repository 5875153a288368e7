//! `vibe list` and `vibe stats`: the two commands that read every run.

use anyhow::Result;

use super::Global;
use crate::model::Exit;
use crate::view::stats::{Sample, Stats};
use crate::view::{list, print_json};

pub fn list(global: &Global, json: bool) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    let runs = archive.read_all(|id| archive.listing(id))?;
    if json {
        print_json(&runs)
    } else {
        list::runs(&archive.runs_dir(), &runs).print()
    }
    Ok(Exit::Done)
}

pub fn stats(global: &Global, json: bool) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    let samples =
        archive.read_all(|id| match archive.run(id.clone()).and_then(|run| run.load()) {
            Ok(state) => Some(Some(Sample::of(&state))),
            Err(_) => archive.listing(id).map(|_| None),
        })?;
    let stats = Stats::of(&samples);
    if json {
        print_json(&stats)
    } else {
        stats.render().print()
    }
    Ok(Exit::Done)
}
