//! The states that a run can start from: no plan, the user's plan, another base, a package.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

#[test]
fn a_small_change_needs_no_plan() {
    let world = world();
    assert_lacks(&world.run(&["--no-plan"], 0), &["critic", "architecture-plan"]);
    assert_eq!(world.turns(), "implement review-0");
    insta::assert_snapshot!(world.steady(&(world.prompt("implement") + &world.prompt("review-0"))));
    assert_has(&world.vibe(&["plan", TASK, "--no-plan"], 1), &["vibe run"]);
}

#[test]
fn the_user_s_plan_is_critiqued_and_revised_only_if_it_has_to_be() {
    let world = world();
    let plan = "\u{feff}---\r\nstatus: draft\r\n---\r\n# Add `double`\r\n\r\nIn calc.sh.\r\n\r\n\
        ## Acceptance criteria\r\n\r\n- It doubles. Run: `. ./calc.sh; [ $(double 2) = 4 ]`\r\n";
    world.write("../plan.md", plan);
    assert_has(&world.vibe(&["run", "--plan", "../plan.md"], 0), &["criterion 1: passed"]);
    assert_eq!(world.turns(), "critique-0 implement review-0");
    assert_eq!(world.state()["task"], "Add double");

    world.script("critique-0", verdict(&[finding("P0", "too-vague")]));
    world.vibe(&["plan", "--plan", "../plan.md", "Double it"], 0);
    assert_has(
        &world.prompt("revise-1"),
        &["which the user wrote", "In calc.sh.", "Double it", "too-vague"],
    );
    world.write("../plan.md", " \n");
    assert_has(&world.vibe(&["run", "--plan", "../plan.md"], 1), &["the plan is empty"]);
}

#[test]
fn a_run_starts_where_it_is_told_to_with_that_commit_s_config() {
    for place in [&[][..], &["--worktree"]] {
        let world = world();
        world.sh("git switch -qc other");
        world.configure(json!({"verify": {"command": "false"}}));
        let said = world.run(&[place, &["--base", "main", "--branch", "feat/double"]].concat(), 0);
        assert_lacks(&said, &["has changed during"]);
        assert_eq!(world.sh("git diff --name-only main feat/double"), "calc.sh");
        assert_eq!(world.state()["checkout"]["origin"], "main");
        for (flags, cause) in [
            (["--branch", "feat/double"], "already"),
            (["--branch", "a..b"], "not a name"),
            (["--base", "nowhere"], "names no commit"),
        ] {
            assert_has(&world.run(&flags, 1), &[cause]);
        }
        assert_eq!(world.runs().len(), 1);
    }
}

#[test]
fn a_run_says_when_it_builds_on_another() {
    let world = world();
    let warning = ["builds on the work of run", "--base main"];
    assert_lacks(&world.run(&["--branch", "first"], 0), &warning);
    assert_has(&world.vibe(&["plan", "Two"], 0), &warning);
    world.sh("git branch -f main");
    assert_lacks(&world.vibe(&["plan", "Three"], 0), &warning);
}

#[test]
fn a_package_s_config_lies_over_the_root_s_and_its_gates_run_there() {
    let world = world();
    world
        .configure(json!({"verify": {"command": "false", "runs": 1}}))
        .commit(
            "api/vibe.config.json",
            r#"{"verify": {"command": "sh src/rate.sh"}, "loop": {"typo": 1}}"#,
        )
        .commit("api/src/rate.sh", "rate=1\n")
        .script("implementer", writes("echo burst=2 >> api/src/rate.sh"));
    let said = world.run(&["-C", "api/src", "--gate", "implemented=stop"], 2);
    assert_has(&said, &["api/vibe.config.json: loop.typo"]);
    assert_has(&world.prompt("plan"), &["started this in `api/src/`", "`sh src/rate.sh` in api/"]);
    assert_has(&world.resume(&[], 0), &["passed 2 runs of `sh src/rate.sh` in api/"]);
    assert_has(&world.vibe(&["doctor", "-C", "api"], 0), &["(from api/vibe.config.json)"]);
}

#[test]
fn code_outside_the_gates_folder_is_tried_apart_from_that_inside() {
    for (rate, is_reached) in [("rate=1\n", false), (". ../calc.sh\n", true)] {
        let world = world();
        let both =
            writes(&format!("echo burst=2 >> api/rate.sh; echo {} >> calc.sh", quoted(DOUBLE)));
        world
            .commit("api/vibe.config.json", r#"{"verify": {"command": "sh rate.sh"}}"#)
            .commit("api/rate.sh", rate)
            .script("implementer", both.listing(&["api", "calc.sh"]));
        let said = world.run(&["-C", "api"], 0);
        assert_has(&said, &["The changed shell code is reached", "shell code outside api/"]);
        assert_eq!(said.contains("No check runs: calc.sh"), !is_reached, "{said}");
        assert_eq!(world.turns().contains("audit-0"), !is_reached);
    }
}

#[test]
fn a_review_knows_what_the_change_is_for_and_can_fix_it_in_place() {
    let world = world();
    world.write("../context.md", "The shell is dash.");
    world.sh(&format!(
        "git switch -qc work; echo {} >> calc.sh; git commit -qam 'Double for invoices'",
        quoted(DOUBLE)
    ));
    world
        .script("review-0", verdict(&[finding("P0", "no-comment")]))
        .script("fix-1", appends("# Doubles."));
    let said = world.vibe(&["review", "Only integers matter", "--context", "../context.md"], 3);
    assert_has(
        &said,
        &[
            "About no-comment.",
            "Suggested fix: Mend it.",
            "review 'Only integers matter' --base main --context ",
        ],
    );
    assert_has(&world.prompt("review-0"), &["Only integers matter", "Double for invoices", "dash"]);
    assert_lacks(
        &world.vibe(&["review", "Another intent", "--fix", "--no-branch"], 0),
        &["verdict stands"],
    );
    assert_eq!(
        world.sh(
            "git branch --show-current; git rev-list --count main..; git branch | wc -l | tr -d ' '"
        ),
        "work\n2\n2"
    );
}
