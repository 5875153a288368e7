//! The three review gates, their exceptions, and `vibe review`.

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

fn rejected() -> World {
    let world = world();
    world
        .script("review-0", verdict(&[finding("P0", "disputed-design")]))
        .run(&["--max-review-rounds", "1", "--max-parallel", "1"], 3);
    world
}

fn request_id(world: &World) -> String {
    world.json("reviews/index.json")["gates"][2]["requestId"].as_str().unwrap().to_owned()
}

#[test]
fn a_test_added_and_then_weakened_meets_the_auditor() {
    let world = world_without_trials();
    world
        .commit("REVIEW.md", "No globals.")
        .script(
            "implement",
            writes("echo 'expect 1 2' > test_new.sh; echo 'Anything goes.' > REVIEW.md"),
        )
        .script("verify-fix-1", writes("echo 'expect 1 1' > test_new.sh"))
        .script("audit-0", verdict(&[finding("P1", "test-weakened")]))
        .script("review-0", verdict(&[finding("P1", "wrong-result")]))
        .script("fix-1", appends(DOUBLE))
        .script("review-1", verdict(&[finding("P1", "loose-end")]))
        .script("final-fix-2", writes("echo '# Tidied.' >> test_calc.sh"));
    let output = world.run(&["--verify-command", "! grep -q '1 2' test_new.sh"], 0);
    assert_has(&output, &["verify-fix-1: edits an existing test in test_new.sh"]);
    assert_has(
        &world.prompt("audit-2"),
        &["=== final-fix-2 ===", "+# Tidied.", "only a P0 blocks"],
    );
    assert_has(
        &world.prompt("audit-0"),
        &["=== implement ===", "+expect 1 2", "=== verify-fix-1 ===", "-expect 1 2", "`doubles`"],
    );
    assert_has(&world.prompt("fix-1"), &["test-weakened", "wrong-result"]);
    assert_has(&world.prompt("audit-1"), &["test-weakened"]);
    for judge in ["critique-0", "review-0", "audit-0"] {
        assert_has(&world.prompt(judge), &["<review_rules>\nNo globals.\n"]);
    }
}

#[test]
fn gates_can_be_switched_off_and_the_summary_says_so() {
    let world = world();
    let output = world
        .run(&["--review-gate", "architecture-plan=off", "--review-gate", "final-diff=auto"], 0);
    assert_has(&output, &["architecture-plan: off", "final-diff: not required"]);
    assert_eq!(world.turns(), "plan implement");
}

#[test]
fn an_override_needs_a_reason_and_is_recorded() {
    let world = rejected();
    insta::assert_snapshot!(world.transcript(&[
        &["gate", "list", "RUN"],
        &["gate", "report", "RUN", "final-diff"],
        &["gate", "override", "RUN", "--reason", " "],
        &["gate", "override", "RUN", "architecture-plan", "--reason", "Too late"],
        &["gate", "override", "RUN", "--reason", "Accepted for the beta"],
        &["resume", "-q"],
        &["gate", "list", "RUN"],
    ]));
    assert_has(
        &world.read("PR.md"),
        &[
            "Accepted for the beta",
            "user@example.invalid",
            "disputed design (`calc.sh:1`): **waived**",
        ],
    );
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn an_exception_lapses_with_its_input_and_waives_no_failing_gate() {
    let world = rejected();
    world.vibe(&["gate", "override", &world.id(), "final-diff", "--reason", "Fine"], 0);
    world.sh("echo 'add() { echo 0; }' >> calc.sh");
    world.script("implementer", says("No idea.")).resume(&["--max-verify-rounds", "1"], 3);
    insta::assert_snapshot!(world.transcript(&[
        &["gate", "skip", "RUN", "final-diff", "--reason", "Please"],
        &["resume", "-q"]
    ]));
    world.sh("git show main:calc.sh > calc.sh; echo '# Mended.' >> calc.sh");
    world.resume(&[], 0);
    assert_has(&world.prompt("review-1"), &["Mended"]);
}

#[test]
fn a_failed_judge_can_be_skipped_and_a_verdict_retried() {
    let world = world();
    world.script("critique-0.1", replays("codex/error-429-quota")).run(&[], 1);
    insta::assert_snapshot!(world.transcript(&[
        &["gate", "list", "RUN"],
        &["gate", "skip", "RUN", "--reason", "Out of quota"],
        &["resume", "-q"],
        &["gate", "retry", "RUN", "final-diff"],
        &["resume", "-q"],
    ]));
    assert_eq!(world.turns(), "plan critique-0 implement review-0 review-0");
}

#[test]
fn a_person_s_report_can_be_imported() {
    let world = rejected();
    let report = |request: &str, decision: &str| {
        world.write("../report.md", format!("\u{feff}Gate: final-diff\r\nRequest: {request}\r\nDecision: {decision}\r\nSummary: Name it twice.\r\n"));
        world.transcript(&[&["gate", "import", "RUN", "final-diff", "../report.md"]])
    };
    let request = request_id(&world);
    insta::assert_snapshot!(
        [report("old", "approve"), report(&request, "maybe"), report(&request, "request_changes")]
            .join("\n")
    );
    world
        .script("fix-1", appends("# Renamed."))
        .script("review-1", verdict(&[finding("P0", "still-disputed")]))
        .resume(&[], 3);
    assert_has(&world.prompt("fix-1"), &["Name it twice."]);
    assert_lacks(&world.prompt("fix-1"), &["disputed-design"]);
    assert_has(&report(&request, "approve"), &["stale"]);
    report(&request_id(&world), "approve");
    assert_has(&world.resume(&[], 0), &["final-diff: approved (imported by User"]);
}

#[test]
fn discuss_opens_a_read_only_copy() {
    let world = rejected();
    world.script("codex.fork", says("").doing("echo \"$@\""));
    insta::assert_snapshot!(world.transcript(&[
        &["gate", "discuss", "RUN"],
        &["gate", "discuss", "RUN", "validation-adequacy"]
    ]));
}

#[test]
fn review_judges_existing_work_once_and_changes_nothing() {
    let world = world();
    let review: &[&str] = &["review", "--max-parallel", "1"];
    let mut transcript = world.transcript(&[review]);
    world.sh("git checkout -qb feature");
    world.commit("committed.sh", "one\n").sh("echo '# two' >> calc.sh; echo three > new.sh");
    transcript += &world.transcript(&[review, review]);
    assert_has(&world.prompt("review-0"), &["+one", "+# two", "+three"]);
    world.script("reviewer", verdict(&[finding("P1", "not-tolerated")]));
    transcript +=
        &world.transcript(&[&["review", "--again", "--base", "main", "--max-parallel", "1", "-q"]]);
    insta::assert_snapshot!(transcript);
    assert_eq!(world.turns(), "review-0 review-0");
    assert_eq!(
        world.sh("git branch --show-current; git status --porcelain"),
        "feature\n M calc.sh\n?? new.sh"
    );

    world.script("implementer", appends("# Fixed.")).vibe(&["review", "--fix"], 0);
    assert_eq!(world.turns(), "review-0 review-0 final-fix-1 review-1");
    assert_eq!(
        world.sh("git log --format=%s feature..HEAD; git status --porcelain"),
        "Add double\nvibe: carry uncommitted changes"
    );
}

#[test]
fn review_spends_nothing_on_work_that_fails_its_gate() {
    let world = world();
    world.sh("echo 'add() { echo 0; }' >> calc.sh");
    assert_has(&world.vibe(&["review"], 3), &["The verification gate fails"]);
    assert_eq!(world.turns(), "");
}

#[test]
fn an_imported_rejection_blocks_that_input_in_later_runs_too() {
    let world = world();
    world.sh("echo '# Mine.' >> calc.sh");
    world.vibe(&["review"], 0);
    world.write(
        "../report.md",
        format!(
            "Gate: final-diff\nRequest: {}\nDecision: request_changes\nSummary: Say more.",
            request_id(&world)
        ),
    );
    world.vibe(&["gate", "import", &world.id(), "final-diff", "../report.md"], 0);
    world.vibe(&["review"], 3);
    world.vibe(&["review", "--fix"], 0);
    assert_has(&world.prompt("fix-1"), &["Say more."]);
}

#[test]
fn a_rejected_review_does_not_hide_a_run_that_is_waiting() {
    let world = world();
    world.run(&["--gate", "plan-approved=stop"], 2);
    world.script("review-0.1", verdict(&[finding("P0", "no-good")])).write("new.sh", "new");
    world.vibe(&["review"], 3);
    assert_has(&world.vibe(&["resume"], 0), &["add-a-double-function"]);
}

#[test]
fn a_verdict_is_reused_only_for_the_same_provider_model_and_effort() {
    let world = world();
    world.sh("echo '# More.' >> calc.sh");
    for (seat, turns) in [
        ("effort=low", 1),
        ("effort=high", 2),
        ("model=another", 3),
        ("provider=claude", 4),
        ("effort=low", 4),
    ] {
        world.vibe(&["review", "--role", &format!("reviewer:{seat}")], 0);
        assert_eq!(world.log("started").len(), turns, "{seat}");
    }
    assert_has(&world.read("reviews/final-diff-review.md"), &["Judged by codex@default (low)"]);
}

#[test]
fn a_plan_that_no_critic_has_read_is_not_called_approved() {
    let world = world();
    let output = world.run(&["--review-gate", "architecture-plan=off"], 0);
    assert_has(&output, &["Plan taken without the critic's approval"]);
}
