//! `vibe list`, and the lists of a run's checkpoints and judges.

use std::path::Path;

use super::screen::{ACCENT, BOLD, CAUTION, DIM, GOOD, PLAIN, Screen};
use crate::model::{Checkpoint, ObjectId, RunId};
use crate::store::records::JudgeEntry;
use crate::store::{Commands, Listing, Liveness};
use crate::text;

pub fn runs(dir: &Path, runs: &[Listing]) -> Screen {
    let mut screen = Screen::default();
    if runs.is_empty() {
        screen.line(PLAIN, "No runs yet.");
        return screen;
    }
    screen.line(BOLD, format!("Runs in {}", dir.display()));
    for run in runs {
        let standing = text::headline(run.standing(), 20);
        let style = match standing.as_str() {
            "done" | "planned" => GOOD,
            "planning" | "implementing" | "reviewing" => ACCENT,
            _ => CAUTION,
        };
        let cost = run.cost_usd.map_or("     ?".to_owned(), |cost| format!("${cost:.2}"));
        let mut task = text::one_line(&text::clip(&run.task, 300));
        if let Some(parent) = &run.forked_from {
            task +=
                &format!("  [fork of {}@{}]", text::one_line(&parent.run_id), parent.checkpoint);
        }
        let liveness_style = if run.liveness == Liveness::NotRunning { DIM } else { BOLD };
        screen.put(PLAIN, format!("  {:52} ", run.id)).put(style, format!("{standing:12}"));
        screen.put(PLAIN, format!(" {cost}  ")).line(liveness_style, run.liveness.to_string());
        screen.line(DIM, format!("    {task}"));
    }
    screen
}

pub fn checkpoints(run: &RunId, checkpoints: &[Checkpoint], commands: &Commands) -> Screen {
    let mut screen = Screen::default();
    if checkpoints.is_empty() {
        screen.line(PLAIN, format!("Run {run} has not reached a checkpoint."));
        return screen;
    }
    screen.line(BOLD, format!("Checkpoints of {run}"));
    for Checkpoint { n, boundary, phase, plan_round, review_round, verify_round, commit, .. } in
        checkpoints
    {
        let rounds = format!("plan {plan_round} / review {review_round} / verify {verify_round}");
        let commit = commit.as_ref().map_or("no commit", ObjectId::short);
        screen.line(PLAIN, format!("{n:3}  {boundary:14} {phase:12} {rounds}  {commit}"));
    }
    screen.line(ACCENT, format!("\n{}", commands.with("fork", "--at <n>")));
    screen
}

pub fn gates(entries: &[JudgeEntry]) -> Screen {
    let mut screen = Screen::default();
    for entry @ JudgeEntry { judge, status, .. } in entries {
        screen.put(BOLD, format!("{judge:20} ")).put(PLAIN, format!("{status:13} "));
        let description = text::one_line(&entry.describe());
        let adds_something = description != entry.status.to_string().replace('_', " ");
        screen.line(PLAIN, if adds_something { description } else { String::new() });
        let request = entry.request_id.iter().map(|id| format!("request {id}"));
        for detail in request.chain(entry.reasons.clone()) {
            screen.line(DIM, format!("{:21}{detail}", ""));
        }
    }
    screen
}
