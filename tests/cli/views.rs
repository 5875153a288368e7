//! What people and scripts read.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

/// A finished run whose events are a minute apart, so that its charts are the same every time.
fn finished() -> World {
    let world = world();
    world.script_every_loop().run(&["--max-parallel", "1", "--no-codex-limits"], 0);
    let (mut state, mut minutes) = (world.state(), 0);
    for event in state["events"].as_array_mut().unwrap() {
        if event.get("durationMs").is_some() {
            minutes += 1;
            event["durationMs"] = 60_000.into();
        }
        event["at"] = format!("2099-01-01T00:{minutes:02}:00.000Z").into();
    }
    world.write(world.dir().join("state.json"), state.to_string());
    world
}

#[test]
fn show_list_and_stats() {
    insta::assert_snapshot!(finished().transcript(&[
        &["show"],
        &["list"],
        &["stats"],
        &["stats", "--json"],
        &["list", "--json"]
    ]));
    insta::assert_snapshot!(
        "empty",
        world().transcript(&[&["list"], &["stats"], &["show"], &["clean"]])
    );
}

#[test]
fn the_page() {
    let world = finished();
    world.vibe(&["show", "--html", "../page.html"], 0);
    insta::assert_snapshot!(world.steady(&world.sh("sed '/<style>/,/<\\/style>/d' ../page.html")));
}

#[test]
fn json_is_all_that_stdout_holds() {
    // A baseline runs beside the planner, and would put the events in no fixed order.
    let world = crate::world_without_trials();
    let events = |args: &[&str]| {
        let stdout = String::from_utf8(world.vibe_command(args).output().unwrap().stdout).unwrap();
        stdout.lines().map(|line| line.parse().unwrap()).collect::<Vec<serde_json::Value>>()
    };
    let run = events(&["run", TASK, "--json", "--verify-runs", "1", "--no-codex-limits"]);
    insta::assert_snapshot!(
        run.iter().map(|event| event["type"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
    );
    for (last, id, exit) in [
        (run.last().cloned(), json!(world.id()), 0),
        (events(&["resume", &world.id(), "--json"]).pop(), json!(world.id()), 0),
        (events(&["show", "--follow", "--json"]).pop(), json!(world.id()), 0),
        (events(&["review", "--base", "HEAD", "--json"]).pop(), json!(null), 6),
    ] {
        assert_eq!(
            last.map(|last| (last["runId"].clone(), last["exitCode"].clone())),
            Some((id, json!(exit)))
        );
    }
    for (args, pointer, expected) in [
        (&["show", "--json"][..], "/status", json!("done")),
        (&["doctor", "--json"], "/ok", json!(true)),
        (&["gate", "list", &world.id(), "--json"], "/gates/2/decision", json!("approve")),
    ] {
        assert_eq!(
            world.vibe(args, 0).parse::<serde_json::Value>().unwrap().pointer(pointer),
            Some(&expected)
        );
    }
}

#[test]
fn text_from_others_stays_text() {
    let world = world();
    let hostile = "<script>alert(1)</script> \x1b[2J\u{9b}2J\n# Heading";
    let mut odd = finding("P3", "odd-text");
    (odd["title"], odd["detail"]) = (hostile.into(), hostile.into());
    world
        .script("planner", plan(hostile, &[]))
        .script("reviewer", verdict(&[odd]))
        .script("implement", writes(&format!("echo {} > odd.txt", quoted(hostile))));
    let terminal = world.vibe(&["run", hostile], 0)
        + &world.vibe(&["show"], 0)
        + &world.vibe(&["list"], 0)
        + &world.read("transcript.log");
    assert_lacks(&(terminal + &world.vibe(&["show", "--json"], 0)), &["\x1b", "\u{9b}"]);
    for page in ["PR.md", "FOLLOW-UPS.md", "reviews/final-diff-review.md"] {
        assert_lacks(&world.read(page).replace("\\<", ""), &["\x1b", "<script", "\n# Heading"]);
    }
    world.vibe(&["show", "--html", "../page.html"], 0);
    assert_lacks(&world.sh("cat ../page.html"), &["\x1b", "<script"]);
}

#[test]
fn follow_watches_a_live_run_to_its_end() {
    let world = world();
    world.script(
        "reviewer",
        verdict(&[])
            .doing("touch ../reviewing; until grep -qs review-0 ../followed; do sleep 0.05; done"),
    );
    let vibe = world.start(&["run", TASK]);
    world.await_file("reviewing");
    assert_has(
        &world.sh("$VIBE show --follow > ../followed; cat ../followed"),
        &["OK plan", "OK review-0", "Done. The change is ready."],
    );
    finish(vibe, 0);
}

#[test]
fn notify_gets_the_event_on_stdin_and_may_fail() {
    let world = world();
    world.configure(json!({"notify": {"command": "cat > ../event; echo no-pager; exit 1"}}));
    assert_has(
        &world.vibe(&["run", "$(touch ../injected)"], 0),
        &["notify.command failed: no-pager"],
    );
    let event: serde_json::Value = world.log("event")[0].parse().unwrap();
    assert_eq!([&event["runId"], &event["exitCode"]], [&json!(world.id()), &json!(0)]);
    assert!(!world.root.join("injected").exists());
}

#[test]
fn what_any_turn_leaves_unchecked_or_to_the_user_is_shown_everywhere() {
    let world = world();
    let first =
        serde_json::json!({"for_user": ["Run the migration"], "unverified": ["The <b> build"]});
    let output = world
        .script("implement", appends(DOUBLE).reporting(first))
        .script("review-0", verdict(&[finding("P0", "more")]))
        .script("fix-1", appends("# More."))
        .run(&[], 0);
    let page = world.sh("$VIBE show --html ../page.html > /dev/null; cat ../page.html");
    for (shown, escaped) in [
        (output, "<b>"),
        (world.vibe(&["show"], 0), "<b>"),
        (world.read("PR.md"), "\\<b>"),
        (world.prompt("review-1"), "\\<b>"),
        (page, "&lt;b&gt;"),
    ] {
        assert_has(&shown, &["Run the migration", &format!("The {escaped} build")]);
    }
}
