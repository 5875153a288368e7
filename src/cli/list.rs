//! `vibe list` and `vibe stats`: the two commands that read every run.

use anyhow::Result;

use super::{Global, print};
use crate::model::{Exit, RunId};
use crate::view::list;
use crate::view::stats::{Sample, Stats};

pub fn list(global: &Global, json: bool) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    let runs = archive.read_all(|id| archive.listing(id))?;
    print(json, &runs, |runs| list::runs(&archive.runs_dir(), runs));
    Ok(Exit::Done)
}

pub fn stats(global: &Global, json: bool) -> Result<Exit> {
    let archive = global.workspace()?.archive;
    // A run that can be listed but not loaded still counts, as a run without a sample.
    let sample = |id: &RunId| match archive.run(id.clone()).and_then(|run| run.load()) {
        Ok(state) => Some(Some(Sample::of(&state))),
        Err(_) => archive.listing(id).map(|_| None),
    };
    print(json, &Stats::of(&archive.read_all(sample)?), Stats::render);
    Ok(Exit::Done)
}
