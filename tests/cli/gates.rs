//! Verification.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

#[test]
fn a_failure_stops_the_sequence_and_a_missing_command_does_not() {
    let world = world_without_trials();
    let gates = json!([
        {"name": "qa", "command": null, "required": false},
        {"name": "lint", "command": "echo lint >> ../ran; test -f ok", "runs": 1},
        {"name": "test", "command": "echo test >> ../ran", "runs": 2},
    ]);
    world.configure(json!({"verify": {"gates": gates}})).script("verify-fix-1", writes("touch ok"));
    assert_has(&world.run(&[], 0), &["qa: not run for want of a command, and optional"]);
    assert_eq!(world.log("ran"), ["lint", "lint", "test", "test"]);
    assert_has(
        &world.run(&["--verify-command", "true"], 1),
        &["--verify-command: verify.command: cannot be set beside verify.gates"],
    );
}

#[test]
fn an_unverified_run_is_foretold_and_can_be_verified_later() {
    let world = world();
    world.commit("vibe.config.json", "{}");
    let output = world.run(&[], 7);
    assert!(output.find("will end unverified").unwrap() < output.find("> plan").unwrap());
    assert_has(&world.vibe(&["list"], 0), &["unverified"]);
    world.resume(&[], 7);
    world.vibe(&["resume", "--verify-command", "sh test_calc.sh"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn a_suite_that_the_change_brings_is_found() {
    let mut world = world();
    world.write_program("../bin/make", "echo \"make $*\" >> ../ran");
    world.set_env(
        "PATH",
        format!("{}/bin:{}", world.root.display(), std::env::var("PATH").unwrap()),
    );
    world
        .commit("vibe.config.json", "{}")
        .script("implement", writes("echo 'test:' > Makefile"))
        .run(&["--verify-runs", "1"], 0);
    assert_eq!(world.log("ran"), ["make test"]);
}

#[test]
fn the_fixer_gets_head_tail_and_path_and_hears_of_flakes() {
    let world = world_without_trials();
    let flaky = "test -f ../failed && exit 0; touch ../failed; echo FIRST > /dev/stderr; seq 20000; echo LAST; exit 9";
    world.script("verify-fix-1", appends("# Steadier."));
    assert_has(
        &world.run(&["--verify-command", flaky], 0),
        &["Flaky during the run: verification"],
    );
    let (prompt, log) = (world.prompt("verify-fix-1"), "verify/verification-pass-1-attempt-1.log");
    assert_has(
        &prompt,
        &["FIRST\n1\n", "20000\nLAST", "failed 1 of 2 attempts", "It is flaky", log],
    );
    assert_lacks(&prompt, &["\n10000\n"]);
    assert_has(&world.read(log), &["FIRST\n", "\n10000\n"]);
}

#[test]
fn a_gate_that_cannot_start_is_not_the_fixer_s_problem() {
    let world = world_without_trials();
    assert_has(&world.run(&["--verify-command", "no-such-runner"], 6), &["no-such-runner"]);
    world.resume(&["--verify-command", "true"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn a_gate_that_hangs_is_a_failure_and_is_not_tried_again() {
    let world = world_without_trials();
    world.configure(json!({"verify": {"command": "test -f ok || { echo hung >> ../ran; sleep 300; }", "timeoutMs": 2000}}));
    world.script("verify-fix-1", writes("touch ok")).run(&[], 0);
    assert_has(&world.prompt("verify-fix-1"), &["timed out"]);
    assert_eq!(world.log("ran"), ["hung"]);
}

#[test]
fn what_a_gate_mends_in_the_change_is_committed_and_verified_again() {
    let world = world();
    let gate = "sed s/retrun/return/ calc.sh > ../mended; cat ../mended > calc.sh; . ./calc.sh";
    world.script("implement", appends("# retrun")).run(&["--verify-command", gate], 0);
    assert_eq!(world.sh("git show HEAD:calc.sh | tail -n 1; git status --porcelain"), "# return");
    assert_has(&world.prompt("review-0"), &["+# return"]);
}

#[test]
fn a_gate_that_never_settles_does_not_hold_the_run() {
    let output = world().run(&["--verify-command", "echo '# Again.' >> calc.sh; . ./calc.sh"], 0);
    assert_has(&output, &["left uncommitted: calc.sh"]);
}

#[test]
fn artifacts_are_kept_for_each_failing_round_without_links() {
    let world = world();
    let command = "mkdir -p out; cat n > out/report; ln -sf /etc/passwd out/link; ln -sfn out alias; seq 999 > big; test $(cat n) = 3";
    let gate = json!({"name": "qa", "command": command, "runs": 1, "artifacts": ["out", "alias/report", "big", "absent"]});
    world.configure(json!({"verify": {"gates": [gate], "artifactMaxBytes": 100}}));
    world.script("implementer", writes("echo $(($(cat n || echo 0) + 1)) > n"));
    let output = world.run(&[], 0);
    assert_has(
        &output,
        &[
            "Links are not copied: out/link",
            "alias/report is refused: alias is a link",
            "big is too-large",
            "absent is missing",
        ],
    );
    assert_eq!(
        world.sh("cd .vibe/runs/*/artifacts; grep -r . . | sort"),
        "./qa/round-1/out/report:1\n./qa/round-2/out/report:2"
    );
    assert!(
        world.dir().join("verify-failure-0.txt").exists()
            && world.dir().join("verify-failure-0-2.txt").exists()
    );
}

#[test]
fn a_gate_is_told_that_nobody_is_watching_unless_the_user_has_said_otherwise() {
    let mut world = world_without_trials();
    world.run(&["--verify-command", "test $CI = true"], 0);
    world.set_env("CI", "mine");
    world.vibe(&["review", "--verify-command", "test $CI = mine"], 0);
}
