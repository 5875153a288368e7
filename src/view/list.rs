//! `vibe list`, and the lists of a run's checkpoints and gates.

use std::path::Path;

use super::screen::{ACCENT, BOLD, CAUTION, DIM, GOOD, PLAIN, Screen};
use crate::model::{Checkpoint, ObjectId, RunId};
use crate::store::records::JudgeEntry;
use crate::store::{Listing, Liveness};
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
        let fork = run.forked_from.as_ref().map(|parent| {
            format!("  [fork of {}@{}]", text::one_line(&parent.run_id), parent.checkpoint)
        });
        screen
            .put(PLAIN, format!("  {:52} ", run.id))
            .put(style, format!("{standing:12}"))
            .put(PLAIN, format!(" {cost}  "))
            .line(
                if run.liveness == Liveness::NotRunning { DIM } else { BOLD },
                run.liveness.to_string(),
            )
            .line(
                DIM,
                format!(
                    "    {}{}",
                    text::one_line(&text::clip(&run.task, 300)),
                    fork.unwrap_or_default()
                ),
            );
    }
    screen
}

pub fn checkpoints(run: &RunId, checkpoints: &[Checkpoint]) -> Screen {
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
    screen.line(ACCENT, format!("\nvibe fork {run} --at <n>"));
    screen
}

pub fn gates(entries: &[JudgeEntry]) -> Screen {
    let mut screen = Screen::default();
    for entry in entries {
        screen
            .put(BOLD, format!("{:20} ", entry.judge))
            .put(PLAIN, format!("{:13} ", entry.status));
        let description = text::one_line(&entry.describe());
        let adds_something = description != entry.status.to_string().replace('_', " ");
        screen.line(PLAIN, if adds_something { description } else { String::new() });
        for detail in
            entry.request_id.iter().map(|id| format!("request {id}")).chain(entry.reasons.clone())
        {
            screen.line(DIM, format!("{:21}{detail}", ""));
        }
    }
    screen
}
