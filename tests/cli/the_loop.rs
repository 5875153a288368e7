//! From a task to a reviewed branch.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

#[test]
fn every_loop_goes_round() {
    let world = world();
    world.script_every_loop();
    insta::assert_snapshot!(world.transcript(&[&["run", TASK, "--max-parallel", "1"]]));
    world.assert_every_loop_ran_once("serial");
    insta::assert_snapshot!(
        "artifacts",
        world.steady(&world.sh("cd .vibe/runs/*; find . -type f | sort"))
    );
    let pages = [
        "PLAN.md",
        "FOLLOW-UPS.md",
        "OUTSTANDING.md",
        "PR.md",
        "reviews/final-diff-review.md",
        "reviews/index.json",
    ];
    insta::assert_snapshot!(
        "pages",
        world.steady(&pages.map(|name| format!("=== {name}\n{}\n", world.read(name))).concat())
    );

    let state = world.state();
    assert_eq!(
        [&state["tokensUsed"], &state["codexTokens"], &state["costUsd"]],
        [&json!(12_000), &json!(6000), &json!(0.06)]
    );
    assert_eq!(
        ["planRound", "questionRound", "verifyRound", "reviewRound"]
            .map(|key| state[key].as_u64().unwrap()),
        [1, 1, 1, 2]
    );
    assert_eq!(state["baseSha"], world.sh("git rev-parse main"));
    assert_eq!(state["gateOutcomes"][0]["status"], "passed");
}

#[test]
fn the_author_keeps_one_conversation_and_each_judge_another() {
    let world = world();
    world.script_every_loop().run(&[], 0);
    for (turn, resumed) in [
        ("implement", "--resume plan-1 "),
        ("fix-1", "--resume plan-1 "),
        ("critique-1", "resume critique-0-1 "),
        ("review-1", "resume review-0-1 "),
    ] {
        assert_has(&world.args(turn), &[resumed]);
    }
    assert_lacks(
        &(world.args("critique-0") + &world.args("answers-0") + &world.args("review-0")),
        &["resume"],
    );
}

#[test]
fn a_plan_makes_no_branch_and_can_be_edited_and_carried_on() {
    let world = world();
    insta::assert_snapshot!(world.transcript(&[&["plan", "Add", "a", "double", "function"]]));
    assert_eq!(world.sh("git branch --show-current"), "main");
    world.write(world.dir().join("PLAN.md"), world.read("PLAN.md") + "- Also say hello.\n");
    world.vibe(&["resume", "--implement"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
    assert_has(&world.prompt("implement"), &["Also say hello."]);
    assert_has(&world.prompt("review-0"), &["Also say hello."]);
    assert_has(
        &world.read("PR.md"),
        &["the plan was edited afterwards", "| not checked | Also say hello |"],
    );
}

#[test]
fn outside_git_only_planning_works() {
    let world = world();
    world.sh("rm -rf .git");
    assert_has(&world.run(&["--skip-probe"], 6), &["git init"]);
    world.vibe(&["plan", TASK], 0);
    world.resume(&["--implement"], 6);
    assert_eq!(world.turns(), "plan critique-0");
}

#[test]
fn any_directory_of_the_repository_will_do() {
    let world = world();
    world.commit("deep/er/notes.md", "Mind the gap.");
    let output = world.sh("cd deep; $VIBE run -C er --context er/notes.md 'Add double'");
    assert_has(&world.prompt("plan"), &["Mind the gap."]);
    assert_has(&world.sh("cd ..; $VIBE -C repo show"), &["vibe diff double -C repo"]);
    assert_has(&output, &["Done"]);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh");
}

#[test]
fn a_finished_run_stays_finished() {
    let world = world();
    world.run(&[], 0);
    let before = world.read("state.json");
    world.sh("git checkout -q main");
    assert_has(&world.resume(&[], 0), &["already finished"]);
    assert_eq!(world.read("state.json"), before);
}

#[test]
fn a_cap_keeps_the_findings_and_names_its_flag() {
    let world = world();
    world
        .script("review-0", verdict(&[finding("P0", "wrong-result")]))
        .script("fix-1", appends("# Fixed."));
    insta::assert_snapshot!(
        world.transcript(&[&[
            "run",
            TASK,
            "--max-review-rounds",
            "1",
            "--max-parallel",
            "1",
            "-q"
        ]]) + &world.steady(&world.read("NEEDS-INPUT.md"))
    );
    world.resume(&["--note", "Keep it short."], 0);
    assert_has(&world.prompt("fix-1"), &["wrong-result", "Keep it short."]);
    assert_lacks(&world.prompt("review-1"), &["Keep it short."]);
    assert_has(&world.read("stalled-0.md"), &["wrong-result"]);
}

#[test]
fn ceilings_keep_the_turn_that_crossed_them() {
    let world = world();
    world.script("critic", verdict(&[]).spending(60_000));
    assert_has(&world.run(&["--max-tokens", "50000"], 4), &["--max-tokens"]);
    assert_has(&world.resume(&["--max-tokens", "0", "--budget", "0.005"], 4), &["--budget"]);
    world.resume(&["--budget", "1"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn a_writer_is_stopped_in_mid_turn_and_its_work_is_kept() {
    let world = world();
    world.script("implement-files", lists(&["new.sh"]));
    world.script("implement.1", writes("echo half > new.sh").doing("open_tool 90000; sleep 300"));
    world.run(&["--max-tokens", "50000"], 4);
    assert_eq!(world.state()["tokensUsed"], 92_000);
    world.write("mine.txt", "written while the run was stopped");
    world.resume(&["--max-tokens", "0"], 0);
    assert_has(&world.prompt("implement.2"), &["cut short"]);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\nnew.sh");
}

#[test]
fn pauses_let_the_user_edit_the_plan_and_the_code() {
    let world = world();
    world.run(&["--gate", "plan-approved=stop", "--gate", "implemented=stop"], 2);
    assert_eq!(world.turns(), "plan critique-0");
    world.write(world.dir().join("PLAN.md"), "My own plan.\r\n");
    world.resume(&[], 2);
    assert_has(&world.prompt("implement"), &["My own plan."]);
    world.sh("echo '# By hand.' >> calc.sh; echo added > added.sh; git add added.sh; echo scratch > scratch.txt");
    assert_has(&world.resume(&[], 0), &["not in the change: scratch.txt"]);
    assert_has(&world.prompt("review-0"), &["+# By hand.", "+added"]);
    assert_eq!(world.sh("git status --porcelain"), "?? scratch.txt");
}

#[test]
fn the_planner_is_told_of_earlier_runs() {
    let world = world();
    world.write(
        ".vibe/runs/20260101-000000-old/state.json",
        json!({"task": "An old\ntask", "status": "done", "sessionId": "x"}).to_string(),
    );
    world.run(&[], 0);
    assert_has(&world.prompt("plan"), &["- 20260101-000000-old (done): An old\n"]);
    assert_lacks(&world.prompt("critique-0"), &["20260101"]);
}

#[test]
fn a_long_conversation_is_handed_off_before_the_fix() {
    let world = world();
    world
        .script("implement", appends(DOUBLE).spending(200_000))
        .script("review-0", verdict(&[finding("P0", "wrong-result")]))
        .script("fix-1", appends("# Fixed."))
        .run(&[], 0);
    assert_has(&world.args("compact"), &["--resume plan-1 ", "--effort low", "dontAsk"]);
    assert_lacks(&world.args("fix-1"), &["--resume"]);
    assert_has(
        &world.prompt("fix-1"),
        &[TASK, "calc.sh holds the functions.", "Add double to calc.sh.", "wrong-result"],
    );
    assert_eq!(world.read("handoff-1.md"), "calc.sh holds the functions.");
}
