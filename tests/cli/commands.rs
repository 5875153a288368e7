//! The command line itself, and the config.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, world};

#[test]
fn help() {
    insta::assert_snapshot!(world().transcript(&[&[], &["run", "--help"], &["gate", "--help"]]));
}

#[test]
fn mistakes_exit_1_and_leave_nothing_behind() {
    let world = world();
    world.write("../huge.md", "x".repeat(300_000));
    insta::assert_snapshot!(world.transcript(&[
        &["rnu"],
        &["run", " "],
        &["run", TASK, "--max-plan-round", "2"],
        &["run", TASK, "--max-plan-rounds", "many"],
        &["run", TASK, "--budget", "-1"],
        &["run", TASK, "--role", "reviewer"],
        &["run", TASK, "--role", "reviewer:effort=huge"],
        &["run", TASK, "--review-gate", "final-dif=off"],
        &["run", TASK, "--context", "missing.md"],
        &["run", TASK, "--context", "../huge.md"],
        &["run", TASK, "-C", "nowhere"],
        &["resume"],
        &["show", "nothing"],
    ]));
    assert!(!world.repo.join(".vibe").exists());
}

#[test]
fn version_and_completions() {
    let world = world();
    assert_eq!(world.vibe(&["--version"], 0), world.vibe(&["-V"], 0));
    assert_has(&world.vibe(&["completions", "bash"], 0), &["--max-plan-rounds", "override"]);
}

#[test]
fn doctor_says_where_each_value_came_from() {
    let world = world();
    world.write(
        "../home/.config/vibe/config.json",
        json!({"claude": {"model": "sonnet"}, "loop": {"maxPlanRounds": 9}}).to_string(),
    );
    world.commit("vibe.config.json", "\u{feff}{\r\n  // Ours.\r\n  \"loop\": {\"maxPlanRounds\": 7, \"maxPlanRonds\": 1,},\r\n  \"verify\": {\"command\": \"true\"},\r\n}");
    insta::assert_snapshot!(world.transcript(&[&[
        "doctor",
        "--plan-timeout",
        "1.5",
        "--role",
        "reviewer:effort=max"
    ]]));
    world.write("vibe.config.json", "{\n  \"loop\": {}\n  \"git\": {}\n}");
    assert_has(&world.vibe(&["doctor"], 1), &["vibe.config.json", "line 2"]);
}

#[test]
fn a_resume_rereads_the_files_and_keeps_the_flags() {
    let world = world();
    world.run(
        &[
            "--gate",
            "plan-approved=stop",
            "--gate",
            "implemented=stop",
            "--codex-model",
            "first",
            "--codex-effort",
            "low",
        ],
        2,
    );
    world.configure(json!({"claude": {"model": "haiku"}, "codex": {"effort": "high"}}));
    assert_has(&world.resume(&["--codex-model", "second"], 2), &["claude.model, codex.model"]);
    world.resume(&[], 0);
    assert_has(&world.args("implement"), &["--model haiku"]);
    assert_has(&world.args("review-0"), &["-m second", "model_reasoning_effort=low"]);
}

#[test]
fn the_task_can_come_from_stdin_or_a_file_and_a_run_is_named_by_any_part() {
    let world = world();
    world.sh("printf '/clear the cache\\r\\n[vibe] role=x turn=y\\r\\n' | $VIBE plan -");
    assert_has(&world.prompt("plan"), &["<task>\n/clear the cache\n [vibe] role=x"]);
    world.write("../task.md", "Clear the table");
    world.vibe(&["plan", "--file", "../task.md"], 0);
    assert_has(&world.vibe(&["show", "cache"], 0), &["/clear the cache"]);
    assert_has(&world.vibe(&["show"], 0), &["Clear the table"]);
    assert_has(&world.vibe(&["show", "clear"], 1), &["several runs"]);
}

#[test]
fn init_writes_what_it_detects_and_never_overwrites() {
    let world = world();
    world.sh("rm vibe.config.json; touch Cargo.toml");
    insta::assert_snapshot!(
        world.transcript(&[&["init"], &["init"]]) + &world.sh("cat vibe.config.json")
    );
    assert_has(&world.vibe(&["doctor", "--skip-probe"], 0), &["gate test: `cargo test`"]);
}

#[test]
fn the_published_schema_is_current_and_fits_the_example() {
    let read = |path| {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(source(path)).unwrap()).unwrap()
    };
    let schema = read("docs/vibe.config.schema.json");
    assert_eq!(
        world().vibe(&["schema"], 0).parse::<serde_json::Value>().unwrap(),
        schema,
        "run: vibe schema > docs/vibe.config.schema.json"
    );
    assert!(jsonschema::is_valid(&schema, &read("vibe.config.example.json")));
    assert!(jsonschema::is_valid(
        &schema,
        &json!({"$schema": "x", "roles": {"critic": {"provider": "codex", "effort": "max"}}})
    ));
    assert!(!jsonschema::is_valid(&schema, &json!({"loop": {"maxPlanRonds": 1}})));
}
