//! The real binary against scripted agents.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod commands;
mod drafts;
mod findings;
mod follow_ups;
mod forks;
mod gates;
mod interruptions;
mod landing;
mod ownership;
mod prompts;
mod questions;
mod repositories;
mod review_gates;
mod starts;
mod the_loop;
mod trials;
mod upgrades;
mod views;
mod worktree_setup;
mod worktrees;

use regex::Regex;
use support::World;

fn world() -> World {
    World::with_binary(env!("CARGO_BIN_EXE_vibe"), &std::env::temp_dir())
}

/// For tests whose gates only stand in for real ones, and would be found out by a trial.
fn world_without_trials() -> World {
    let world = world();
    world.write("../home/.config/vibe/config.json", r#"{"verify": {"trials": false}}"#);
    world
}

impl World {
    /// `text` without what differs from one run of a test to the next.
    fn steady(&self, text: &str) -> String {
        let patterns = [
            (r"\d{8}-\d{6}-[a-z0-9-]*[a-z](-\d)?", "[RUN]"),
            // The short name of a run depends on whether another began in the same second.
            (
                r"((?m:^|[^$] |`)vibe (resume|show|answer|fork|diff|merge|pr|discard|gate list)) \w[\w-]*",
                "$1 [RUN]",
            ),
            (r"\[RUN\]  +", "[RUN]  "),
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[TIME]"),
            (r"\b[0-9a-f]{12,64}\b|\b[0-9a-f]{7}\b", "[HASH]"),
            (r" +\d+(\.\d)?s\b", " [SECONDS]"),
            (r"vibe-[0-9a-f]{10}", "[SCRATCH]"),
            (r"git version \S+.*", "git version [VERSION]"),
        ];
        let text = text.replace(self.root.to_str().unwrap(), "[ROOT]");
        patterns.iter().fold(text, |text, (pattern, name)| {
            Regex::new(pattern).unwrap().replace_all(&text, *name).into()
        })
    }

    /// Each command with its output and exit code. `RUN` stands for the latest run's id.
    fn transcript(&self, commands: &[&[&str]]) -> String {
        let run = |args: &&[&str]| {
            let id = self.runs().first().map(|_| self.id()).unwrap_or_default();
            let args: Vec<&str> =
                args.iter().map(|arg| if *arg == "RUN" { &id } else { *arg }).collect();
            let output = self.vibe_command(&args).output().unwrap();
            format!(
                "$ vibe {}\n{}[exit {}]\n",
                args.join(" "),
                support::both_streams(&output),
                output.status.code().unwrap()
            )
        };
        self.steady(&commands.iter().map(run).collect::<Vec<_>>().join("\n"))
    }
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    wanted.iter().for_each(|piece| assert!(text.contains(piece), "{piece:?} is not in:\n{text}"));
}

#[track_caller]
fn assert_lacks(text: &str, unwanted: &[&str]) {
    unwanted.iter().for_each(|piece| assert!(!text.contains(piece), "{piece:?} is in:\n{text}"));
}
