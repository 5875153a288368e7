//! What it takes to end with 0: trials, criteria, the right suites, and the evidence for them.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

const NEW_TEST: &str = "expect \"$(double 2)\" 4";

/// A writer's turn that adds `double`, and this line to the tests.
fn with_test(line: &str) -> Turn {
    writes(&format!("echo {} >> calc.sh; echo {} >> test_calc.sh", quoted(DOUBLE), quoted(line)))
}

fn plan_with_command(command: &str) -> Turn {
    let mut plan = plan_json("Add double to calc.sh.", &[]);
    plan["acceptance_criteria"][0]["command"] = command.into();
    says(&plan.to_string())
}

/// A gate that does `action` the first time that it fails, which is on a trial's variant.
fn on_first_variant(action: &str) -> String {
    format!("sh test_calc.sh || {{ [ -e ../acted ] || {{ touch ../acted; {action}; }}; exit 1; }}")
}

#[test]
fn a_good_change_comes_with_its_evidence() {
    let world = world();
    world.script("planner", plan_with_command(". ./calc.sh; double 2 | grep -x 4"));
    world.script("implement", with_test(NEW_TEST));
    insta::assert_snapshot!(world.transcript(&[&["run", TASK, "--max-parallel", "1"]]));
    insta::assert_snapshot!("pull_request", world.steady(&world.read("PR.md")));
    assert_eq!(world.sh("git status --porcelain; ls .git/vibe | grep -c trial || :"), "0");
    assert_lacks(&world.prompt("review-0"), &["Rule on each"]);
}

#[test]
fn a_test_that_was_bent_or_shows_nothing_meets_the_auditor() {
    let world = world();
    let bend =
        "echo 'add() { echo 0; }' >> calc.sh; (echo exit; cat test_calc.sh) > t; mv t test_calc.sh";
    world.script("implement", writes(bend));
    assert_has(&world.run(&[], 7), &["none runs calc.sh"]);
    let told = ["pass without the change too", "The old tests fail", "FAIL: expected 3, got 0"];
    assert_has(&world.prompt("audit-0"), &told);
    assert_has(&world.read("PR.md"), &["**This change is not verified.**"]);
}

#[test]
fn source_that_nothing_runs_is_unverified_until_a_test_does() {
    let world = world();
    // A command that only searches the text does not count as running it.
    world.script("planner", plan_with_command("grep -q double more.sh"));
    world.script("implement", writes(&format!("echo {} > more.sh", quoted(DOUBLE))));
    assert_has(&world.run(&[], 7), &["none runs more.sh"]);
    world.sh(&format!("echo '. ./more.sh;' {} >> test_calc.sh", quoted(NEW_TEST)));
    assert_has(&world.resume(&[], 0), &["The new tests fail without the change"]);
}

#[test]
fn one_unreached_language_is_a_caveat_and_documents_need_no_test() {
    let world = world();
    world.script("implementer", writes("echo '# More.' >> calc.sh; echo 'print(1)' > tool.py"));
    assert_has(&world.run(&[], 0), &["No check runs: tool.py"]);

    world.sh("git rm -q vibe.config.json; git commit -qm 'No gate'");
    world.script("implementer", writes("echo Hello > README.md"));
    assert_has(&world.run(&[], 0), &["Only documents changed"]);
}

#[test]
fn a_gate_that_was_red_before_is_not_blamed_on_the_change() {
    let world = world();
    world.commit("test_calc.sh", world.sh("cat test_calc.sh") + "\nexpect old failure\n");
    world.script("verify-fix-1", lists(&[]));
    // With one turn at a time, the baseline is made on a variant after the gate has failed.
    let output = world.run(&["--max-parallel", "1"], 7);
    assert_has(&output, &["already failed before the change", "It failed before the change too"]);
    assert_eq!(world.turns(), "plan critique-0 implement verify-fix-1 review-0");
    assert_has(&world.prompt("verify-fix-1"), &["<output>\nFAIL", "<output_before>\nFAIL"]);
    assert_has(&world.prompt("review-0"), &["failed before the change too"]);
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn the_baseline_runs_beside_the_planner_and_what_it_writes_is_not_the_user_s() {
    let world = world();
    world.commit("test_calc.sh", world.sh("cat test_calc.sh") + &format!("\n{NEW_TEST}\n"));
    world.commit("stamp", "");
    let wait = "until grep -q trial_ran .vibe/runs/*/state.json; do sleep 0.01; done";
    world.script("planner", plan("Add double.", &[]).doing(wait));
    let gate = "echo $$ > stamp; touch made.lock; sh test_calc.sh";
    world.script("implement", appends(DOUBLE).listing(&["calc.sh", "made.lock"]));
    let output = world.run(&["--verify-command", gate, "--gate", "plan-approved=stop"], 2);
    assert_has(&output, &["already failed before the change", "stay uncommitted: stamp"]);
    assert_has(&world.resume(&[], 0), &["which failed before the change"]);
    assert_has(&world.prompt("implement"), &["already failed before any change"]);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\nmade.lock");
}

#[test]
fn a_gate_whose_script_the_change_deleted_goes_to_the_fixer() {
    let world = world();
    world.script("implement", writes("echo '# More.' >> calc.sh; rm test_calc.sh"));
    world.script("verify-fix-1", writes("git checkout main -- test_calc.sh")).run(&[], 0);
    assert_eq!(world.turns().matches("verify-fix").count(), 1);
}

#[test]
fn a_criterion_s_command_goes_to_the_fixer_who_may_hold_that_it_is_wrong() {
    let world = world();
    world.script("planner", plan_with_command("echo not-so; false"));
    world.script("verify-fix-1", lists(&[]));
    assert_has(&world.run(&[], 7), &["criterion doubles fails", "correct it in PLAN.md"]);
    assert_has(&world.prompt("verify-fix-1"), &["<output>\nnot-so"]);
    assert_has(&world.prompt("review-0"), &["Rule on each", "- doubles: double 2 prints 4"]);

    let corrected = world
        .read("PLAN.md")
        .replace("echo not-so; false", "echo it  holds")
        .replace(" Run:", "\n  Run:")
        .replace("Acceptance criteria", "Acceptance Criteria:");
    world.write(world.dir().join("PLAN.md"), corrected);
    assert_has(&world.resume(&[], 0), &["`echo it holds` passed"]);
}

#[test]
fn a_kill_during_a_trial_loses_nothing_whatever_comes_next() {
    for (meanwhile, next, tail) in [
        (":", "resume", DOUBLE),
        ("echo '# Mine.' >> calc.sh", "resume", "# Mine."),
        ("echo '# Mine.' >> calc.sh; git commit -qam Mine", "resume", "# Mine."),
        ("git checkout -q .", "resume", DOUBLE),
        (":", "run", DOUBLE),
    ] {
        let world = world();
        let mut vibe =
            world.start(&["run", TASK, "--verify-command", &on_first_variant("sleep 300")]);
        world.await_file("acted");
        vibe.kill().unwrap();
        vibe.wait().unwrap();
        assert_has(&world.sh("head -1 calc.sh"), &["delete this line"]);
        assert_has(&world.vibe(&["review"], 6), &["trial"]);
        world.sh(meanwhile);
        match next {
            "resume" => world.resume(&[], 0),
            _ => world.run(&["--gate", "plan-approved=stop"], 2),
        };
        assert_eq!(world.sh("git status --porcelain; head -1 calc.sh"), "add() {", "{meanwhile}");
        assert_eq!(world.sh("git show HEAD:calc.sh | tail -1"), tail);
    }
}

#[test]
fn a_killed_trial_does_not_follow_the_user_to_another_branch() {
    let world = world();
    world.script("implement", with_test(NEW_TEST));
    let mut vibe = world.start(&["run", TASK, "--verify-command", &on_first_variant("sleep 300")]);
    world.await_file("acted");
    vibe.kill().unwrap();
    vibe.wait().unwrap();
    world.sh("git checkout -qf main");
    assert_has(&world.run(&["--gate", "plan-approved=stop"], 2), &["own versions are in"]);
    assert_has(&world.sh("cat .git/vibe/trial-*/real/calc.sh"), &[DOUBLE]);
    assert_eq!(world.sh("git status --porcelain; git diff main"), "");
}

#[test]
fn ctrl_c_during_a_trial_puts_the_files_back() {
    let world = world();
    let gate = on_first_variant("kill -INT $PPID; sleep 300");
    world.run(&["--verify-command", &gate], 130);
    assert_eq!(world.sh("git status --porcelain"), "");
    assert_has(&world.resume(&[], 0), &["is reached"]);
}

#[test]
fn a_file_that_is_saved_during_a_trial_is_never_overwritten() {
    let appended = world();
    appended.run(&["--verify-command", &on_first_variant("echo '# Mine.' >> calc.sh")], 0);
    assert_eq!(appended.sh("git diff -U0 | tail -n +6"), "+# Mine.");

    let replaced = world();
    replaced.script("implement", with_test(NEW_TEST));
    let gate = on_first_variant("echo 'echo Mine.' > calc.sh");
    assert_has(&replaced.run(&["--verify-command", &gate], 6), &["left as they are: calc.sh"]);
    assert_eq!(
        replaced.sh("cat calc.sh; git show HEAD:calc.sh | tail -1"),
        format!("echo Mine.\n{DOUBLE}")
    );
}

#[test]
fn nothing_that_a_variant_built_stays_behind() {
    let world = world();
    world.commit(".gitignore", "built\n").commit("generated.txt", world.sh("cat calc.sh") + "\n");
    let turn = with_test(NEW_TEST).doing("cp calc.sh generated.txt");
    world.script("implement", turn.listing(&["calc.sh", "test_calc.sh", "generated.txt"]));
    world.script("reviewer", verdict(&[finding("P0", "stops-the-run")]));
    let gate = "cat calc.sh | tee built > generated.txt; sh test_calc.sh";
    world.run(&["--verify-command", gate, "--verify-runs", "1", "--max-review-rounds", "1"], 3);
    world.sh("cmp calc.sh built; git show HEAD:generated.txt | cmp calc.sh");
    assert_eq!(world.sh("git status --porcelain; git rev-list --count main..HEAD"), "1");
}

#[test]
fn a_variant_takes_files_out_and_puts_them_back_as_they_were() {
    let world = world();
    world.commit(".gitattributes", "old.sh text eol=crlf\n").commit("gone/old.sh", "true\r\n");
    let turn = "git rm -q gone/old.sh; mkdir new; echo : > new/é.sh; chmod 751 new/é.sh; \
        echo '. ./new/é.sh' >> test_calc.sh";
    world.script("implement", writes(turn));
    let gate =
        "echo $(ls -d gone new 2> /dev/null; cat gone/* | wc -c) >> ../seen.txt; sh test_calc.sh";
    world.run(&["--verify-command", gate, "--verify-runs", "1", "--max-parallel", "1"], 0);
    assert_eq!(world.log("seen.txt"), ["new 0", "gone 6", "new 0", "new 0"]);
    assert_eq!(world.sh("ls -l new/é.sh | cut -c -10; git status --porcelain"), "-rwxr-x--x");
}

#[test]
fn rust_s_inline_tests_are_tried_apart_from_their_code() {
    let source =
        |code: &str, tests: &str| format!("{code}\n#[cfg(test)]\nmod tests {{\n    {tests}\n}}\n");
    let world = world();
    world.commit("lib.rs", source("old_code", "old_tests"));
    world.script(
        "implement",
        writes(&format!("printf {} > lib.rs", quoted(&source("new_code", "new_tests")))),
    );
    let gate = "echo $(grep _ lib.rs) >> ../seen.txt; ! grep -q old_code lib.rs";
    world.run(&["--verify-command", gate, "--verify-runs", "1", "--max-parallel", "1"], 0);
    let real = "new_code new_tests";
    assert_eq!(world.log("seen.txt"), [real, "old_code new_tests", "new_code old_tests", real]);
}

#[test]
fn a_review_without_fix_and_a_run_with_trials_off_edit_nothing() {
    let world = world();
    world.configure(json!({"verify": {"command": "head -1 calc.sh >> ../seen.txt"}}));
    assert_has(&world.run(&["--set", "verify.trials=false"], 0), &["trials are off"]);
    assert_has(&world.vibe(&["review"], 0), &["makes no trial"]);
    assert_eq!(world.log("seen.txt"), ["add() {"; 6]);
}

#[test]
fn the_suites_that_a_change_touches_run_and_one_without_tests_proves_nothing() {
    let mut world = world();
    world.write_program("../bin/cargo", "echo cargo $PWD >> $STAGE/ran; echo running 0 tests");
    world.write_program("../bin/mix", "echo mix >> $STAGE/ran; ! grep -q vibe lib.ex");
    let path = format!("{}/bin:{}", world.root.display(), std::env::var("PATH").unwrap());
    world.set_env("PATH", path);
    world.sh("git rm -q vibe.config.json");
    world.commit("core/Cargo.toml", "").commit("web/mix.exs", "");
    let flags = ["--skip-probe", "--max-parallel", "1"];

    world.script("implementer", writes("echo : > web/lib.ex"));
    assert_has(&world.run(&flags, 0), &["web-mix: passed 3 runs of `cd web && mix test`"]);
    assert_eq!(world.log("ran"), ["mix"; 4]);

    world.script("implementer", writes("echo : > core/lib.rs"));
    assert_has(&world.run(&flags, 7), &["has no tests, so no test runs core/lib.rs"]);
}

#[test]
fn gates_that_format_generate_or_compare_files_do_not_mislead_a_trial() {
    let formatted = world();
    formatted.commit("calc.sh", "add() { echo $(($1 + $2)); }   \n");
    let wait = "until grep -q trial_ran .vibe/runs/*/state.json; do sleep 0.01; done";
    formatted.script("planner", plan("Add double.", &[]).doing(wait));
    formatted.script("implement", with_test(NEW_TEST));
    let gate = "sed 's/ *$//' calc.sh > ../tidy; cat ../tidy > calc.sh; sh test_calc.sh";
    formatted.run(&["--verify-command", gate], 0);
    assert_eq!(formatted.sh("git status --porcelain; tail -1 calc.sh"), DOUBLE);

    let generated = world();
    generated.commit("calc.in", generated.sh("cat calc.sh") + "\n");
    generated.script("implement", writes("echo '# More.' >> calc.in; cp calc.in calc.sh"));
    let output = generated.run(&["--verify-command", "cp calc.in calc.sh; sh test_calc.sh"], 0);
    assert_has(&output, &["a gate generates its files anew", "audit-0"]);

    let compared = world();
    compared.script("implement", writes("echo 'print(' > new.py"));
    compared.run(&["--verify-command", "sh test_calc.sh && git diff --exit-code"], 7);
}

#[test]
fn a_commit_that_needs_an_uncommitted_edit_is_unverified() {
    let world = world();
    // To vibe, this is just like the user saving a file while the baseline runs.
    let save = format!("[ -e ../saved ] || echo {} >> calc.sh; touch ../saved", quoted(DOUBLE));
    world.script(
        "planner",
        plan("Test double.", &[]).doing("until [ -e ../saved ]; do sleep 0.01; done"),
    );
    world.script("implement", writes(&format!("echo {} >> test_calc.sh", quoted(NEW_TEST))));
    let output = world.run(&["--verify-command", &format!("{save}; sh test_calc.sh")], 7);
    assert_has(&output, &["pass only with edits that are not committed: calc.sh"]);
    world.sh("git commit -qam Double");
    world.resume(&[], 0);
}

#[test]
fn the_old_tests_are_tried_again_if_the_new_ones_no_longer_include_them() {
    let world = world();
    let drop_add = format!(
        "grep -v 'add 1 2' test_calc.sh > t; mv t test_calc.sh; echo {} >> calc.sh",
        quoted(DOUBLE)
    );
    world.script("implement", writes(&drop_add));
    world.script("review-0", verdict(&[finding("P1", "loose-end")]));
    world.script("final-fix-1", appends("add() { echo 0; }")).run(&[], 0);
    assert_has(&world.prompt("audit-0"), &["The old tests pass"]);
    assert_has(&world.prompt("audit-1"), &["The old tests fail"]);
}
