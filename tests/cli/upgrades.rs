//! Runs that a release has stored open whole, and go on. `fixtures/runs/` has them.

use serde_json::Value;

use crate::support::*;
use crate::{assert_has, world, world_without_trials};

const DOCUMENTED: &str = "id task goal createdAt branch baseSha status phase costUsd tokensUsed \
    codexTokens planRound questionRound verifyRound reviewRound config events gateOutcomes \
    reviewCoverage forkedFrom lastActivityAt";

/// Where the state now keeps what format version 1 had at the top.
const MOVED: [(&str, &str); 8] = [
    ("drafts", "/plan/versions"),
    ("questions", "/plan/questions"),
    ("rounds", "/rounds"),
    ("conversations", "/agents/conversations"),
    ("checks", "/verification/checks"),
    ("checkpoint", "/checkpoint"),
    ("flags", "/flags"),
    ("headSha", "/checkout/headSha"),
];

impl World {
    /// Stores a fixture as `name` in its run's directory, as if it had been made in this repository.
    fn store(&self, fixture: &str, name: &str) -> Value {
        let text =
            std::fs::read_to_string(source(&format!("fixtures/runs/{fixture}.json"))).unwrap();
        let stored: Value = serde_json::from_str(&text).unwrap();
        let its_commit = stored["baseSha"].as_str().or(stored["headSha"].as_str());
        let text = text.replace(its_commit.unwrap_or("\0"), &self.sh("git rev-parse main"));
        self.write(format!(".vibe/runs/{}/{name}", stored["id"].as_str().unwrap()), &text);
        serde_json::from_str(&text).unwrap()
    }
}

/// Whether `opened` is `stored`, apart from fields that later releases have added.
fn holds_all_of(opened: &Value, stored: &Value) -> bool {
    match (opened, stored) {
        (Value::Object(opened), Value::Object(stored)) => {
            stored.iter().all(|(key, it)| opened.get(key).is_some_and(|own| holds_all_of(own, it)))
        }
        (Value::Array(opened), Value::Array(stored)) => {
            opened.len() == stored.len()
                && opened.iter().zip(stored).all(|(a, b)| holds_all_of(a, b))
        }
        _ => opened == stored,
    }
}

#[test]
fn every_stored_run_opens_whole() {
    for fixture in [
        "format-1/state",
        "format-1/checkpoint",
        "format-1/failed-preflight",
        "format-1/waiting-for-an-answer",
        "format-1/killed-while-writing",
        "format-1/written-and-not-committed",
        "format-1/refused-by-a-hook",
        "format-2/state",
    ] {
        let world = world();
        let stored = world.store(fixture, "state.json");
        let opened: Value = serde_json::from_str(&world.vibe(&["show", "--json"], 0)).unwrap();
        assert_eq!(opened["formatVersion"], 2);
        for key in DOCUMENTED.split_whitespace() {
            assert_eq!(opened.get(key), Some(&stored[key]), "{fixture}: {key}");
        }
        for (key, place) in MOVED {
            let before = stored.pointer(place).unwrap_or(&stored[key]);
            assert!(holds_all_of(opened.pointer(place).unwrap(), before), "{fixture}: {key}");
        }
        assert_eq!(
            opened["reports"].as_array().map(Vec::len),
            stored["reports"].as_array().map(Vec::len)
        );
        assert_eq!(world.state(), stored, "reading a run does not rewrite it");
    }
}

#[test]
fn a_run_of_the_first_format_goes_on_from_where_it_stopped() {
    let double = format!("echo {} >> calc.sh; git add calc.sh; git write-tree", quoted(DOUBLE));
    for (fixture, left_behind, turns) in [
        ("killed-while-writing", "touch new.sh", "implement implement-files review-0"),
        ("written-and-not-committed", "touch new.sh", "implement-files review-0"),
        ("refused-by-a-hook", &double, "review-0"),
    ] {
        let world = world_without_trials();
        let stored = world.store(&format!("format-1/{fixture}"), "state.json");
        world.sh(&format!("git switch -qc {}; {left_behind}", stored["branch"]));
        world.write("../sessions/plan-1", "0\n");
        world.script("files", lists(&["new.sh"])).resume(&[], 0);
        assert_eq!(world.turns(), turns);
        assert_eq!(world.sh("git rev-list --count main..HEAD; git status --porcelain"), "1");
        assert_eq!(world.state()["formatVersion"], 2);
    }
}

#[test]
fn a_checkpoint_of_the_first_format_can_be_forked() {
    let world = world();
    world.store("format-1/killed-while-writing", "state.json");
    world.store("format-1/checkpoint", "checkpoint-1.json");
    assert_has(&world.vibe(&["fork", &world.id(), "--at", "1"], 0), &["plan-approved"]);
    world.resume(&[], 0);
    assert_eq!(world.turns(), "implement review-0");
}

#[test]
fn stored_settings_that_cannot_be_read_are_named() {
    let world = world();
    world.store("format-2/state", "state.json");
    let damaged = world.read("state.json").replace("\"maxPlanRounds\": 5", "\"maxPlanRounds\": []");
    world.write(world.dir().join("state.json"), damaged);
    assert_has(&world.vibe(&["show"], 1), &["state.json", "loop.maxPlanRounds"]);
}
