//! What a finding needs in order to count, and what judges are shown.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

#[test]
fn a_blocker_has_to_cite_something_that_is_there() {
    let world = world();
    world.commit("gone.sh", "old_helper\n").write("../outside.txt", "secret\n");
    world.sh("ln -s ../outside.txt link; git add link; git commit -qm Link");
    let absolute = world.repo.join("calc.sh").display().to_string();
    let cases = [
        ("code", "calc.sh", json!(2), json!("echo   $(($1 + $2))"), "P1"),
        ("code", &absolute, json!(null), json!(null), "P1"),
        ("code", "gone.sh", json!(1), json!("old_helper"), "P1"),
        ("artifact", "PLAN.md", json!(null), json!(null), "P1"),
        ("absence", ".", json!(null), json!(null), "P1"),
        ("code", "missing.sh", json!(null), json!(null), "P2"),
        ("code", "calc.sh", json!(99), json!(null), "P2"),
        ("code", "calc.sh", json!(1), json!("add() { ... }"), "P1"),
        ("code", "calc.sh", json!(99), json!("add() {"), "P1"),
        ("code", "calc.sh", json!(null), json!("not in the file"), "P2"),
        ("code", "../outside.txt", json!(1), json!(null), "P2"),
        ("code", "link", json!(1), json!(null), "P2"),
        ("artifact", "../../../calc.sh", json!(null), json!(null), "P2"),
        ("external", "calc.sh", json!(null), json!(null), "P2"),
    ];
    let cite = |(index, (kind, path, line, excerpt, _)): (usize, &(&str, &str, _, _, _))| {
        let mut finding = finding("P1", &format!("case-{index}"));
        finding["evidence"] =
            json!([{"path": path, "line": line, "excerpt": excerpt, "ref": null, "kind": kind}]);
        finding
    };
    let findings: Vec<_> = cases.iter().enumerate().map(cite).collect();
    world.script("implement", writes("rm gone.sh")).script("review-0", verdict(&findings));
    assert_has(&world.run(&["--max-review-rounds", "1"], 3), &["7 findings downgraded"]);
    let stored = world.json("code-review-0.json");
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(stored["findings"][index]["severity"], case.4, "{case:?}");
    }
    assert_eq!(stored["findings"][1]["evidence"], json!([{"path": "calc.sh", "kind": "code"}]));
}

#[test]
fn a_reviewer_has_to_look_and_a_critic_does_not() {
    let world = world();
    let blind = || verdict(&[finding("P0", "a-hunch")]).without_looking();
    world
        .script("critique-0", blind())
        .script("revise-1", plan("Second try.", &[]))
        .script("reviewer", blind());
    assert_has(&world.run(&["--no-progress"], 0), &["1 finding downgraded"]);
    assert_eq!(world.turns(), "plan critique-0 revise-1 critique-1 implement review-0 review-0");
    assert_has(&world.read("FOLLOW-UPS.md"), &["a-hunch", "used no tool"]);
}

#[test]
fn a_rejection_with_no_finding_is_asked_for_again_and_is_never_an_approval() {
    let world = world();
    let rejection =
        json!({"verdict": "REVISE", "summary": "This is broken.", "findings": [], "criteria": []});
    world.script("critique-0.1", says(&rejection.to_string()));
    world.script("reviewer", says(&rejection.to_string()));
    assert_has(&world.run(&[], 3), &["review-0 has twice", "This is broken."]);
    assert_eq!(world.turns(), "plan critique-0 critique-0 implement review-0 review-0");
    assert_has(&world.prompt("review-0.2"), &["REVISE with no finding"]);
}

#[test]
fn a_nul_byte_does_not_hide_source_from_the_review() {
    let world = world();
    let turn = r"printf '# \0\nrm -rf data # Unseen.\n' | tee -a calc.sh > new.sh; head -c 99 /dev/zero > blob";
    world.script("implement", writes(turn)).run(&["--no-verify"], 0);
    let shown =
        ["- calc.sh (+2 -0)", "- new.sh (+2 -0)", "+# \u{2400}\n+rm -rf data", "b/blob differ"];
    assert_has(&world.prompt("review-0"), &shown);
}

#[test]
fn a_placeholder_is_refused_whatever_the_critic_says() {
    let world = world();
    world
        .script("plan", plan("See above.", &[]))
        .script(
            "critique-0",
            verdict(&[]).doing("grep -q 'See above' .vibe/runs/*/PLAN.md || exit 1"),
        )
        .run(&[], 0);
    assert_has(&world.prompt("revise-1"), &["plan-body-is-a-placeholder"]);
}

#[test]
fn the_plan_s_open_findings_go_to_the_implementer_unless_deferred() {
    let world = world();
    let mut later = finding("P2", "for-later");
    later["defer"] = true.into();
    world.script(
        "critic",
        verdict(&[finding("P1", "carried-along"), finding("P3", "small-thing"), later]),
    );
    assert_has(&world.run(&[], 0), &["P1 carried from the plan: carried-along"]);
    assert_has(&world.prompt("implement"), &["carried-along", "small-thing"]);
    assert_lacks(&world.prompt("implement"), &["for-later"]);
    assert_has(&world.read("FOLLOW-UPS.md"), &["## Deferred by review", "for-later"]);
}

#[test]
fn a_large_change_is_reviewed_in_parts_that_survive_a_stop() {
    let world = world();
    let lines = |count: u32, name: &str| {
        format!("yes 'a line of thirty-two characters' | head -n {count} > {name}")
    };
    world
        .script(
            "implement",
            writes(
                &[lines(9000, "a.txt"), lines(9000, "b.txt"), lines(20_000, "c.txt")].join("; "),
            ),
        )
        .script("review-0-part1", verdict(&[finding("P2", "shared")]))
        .script("review-0-part2.1", replays("codex/error-429-quota"))
        .script("review-0-part2", verdict(&[finding("P0", "shared")]))
        .script("fix-1", writes("echo mended >> b.txt"))
        .run(&[], 1);
    assert_eq!(world.state()["reviewCoverage"]["files"], json!(["a.txt", "c.txt"]));
    assert_has(&world.resume(&[], 0), &["Too large to be reviewed whole: c.txt"]);

    assert_eq!(world.log("started").iter().filter(|turn| turn.starts_with("review-0")).count(), 4);
    assert_eq!(world.json("code-review-0.json")["findings"][0]["severity"], "P0");
    assert_has(
        &world.prompt("review-0-part1"),
        &["- b.txt (+9000 -0)", "- c.txt (+20000 -0; cut for size)", "part 1 of 3"],
    );
    let second_look = world.prompt("review-1-part2");
    assert_has(&second_look, &["+mended", "id=\"shared\""]);
    assert!(second_look.len() < 5000);
    assert_has(&world.prompt("review-1-part1"), &["Nothing in your part has changed"]);
}

#[test]
fn generated_files_and_secrets_are_named_and_not_shown() {
    let mut world = world_without_trials();
    world.set_env("DEPLOY_TOKEN", "value-from-the-environment");
    let shaped = format!("ghp_{}", "x1".repeat(18));
    world.commit(".env", "PORT=80\n").sh("mkfifo .env.local");
    world.write("packages/api/.env", "DB_PASSWORD=\"known-password\" # production\n");
    world.script("planner", plan(&format!("Add double, and use {shaped}."), &[]));
    let leak = format!(
        "echo OTHER=from-dotenv >> .env; echo known-password > known.txt; echo locked > Cargo.lock; echo built > out.gen; echo {shaped} $DEPLOY_TOKEN > leak.txt
         echo 'hidden.sh linguist-generated' >> .gitattributes; echo in-plain-sight > hidden.sh"
    );
    world
        .commit(".gitattributes", "*.gen linguist-generated\n")
        .script("implement", writes(&leak))
        .script("verify-fix-1", writes("touch ok"));
    world.run(&["--verify-command", "cat leak.txt known.txt; test -f ok"], 0);
    let review = world.prompt("review-0");
    assert_has(
        &review,
        &[
            ".env (+1 -0; contents withheld",
            "Cargo.lock (+1 -0; generated, 7 B",
            "+in-plain-sight",
            "Secrets have been withheld",
        ],
    );
    world.vibe(&["show", "--html", "../page.html"], 0);
    for shown in [
        review,
        world.prompt("verify-fix-1"),
        world.read("verify-failure-0.txt"),
        world.read("state.json"),
        world.sh("cat ../page.html"),
    ] {
        assert_lacks(
            &shown,
            &[
                "from-dotenv",
                "known-password",
                "+locked",
                "+built",
                &shaped,
                "value-from-the-environment",
            ],
        );
    }
}

#[test]
fn a_blocker_that_is_raised_again_stands_though_no_tool_was_used() {
    let world = world();
    let again = verdict(&[finding("P0", "wrong-result"), finding("P0", "new-and-unchecked")]);
    world
        .script("review-0", verdict(&[finding("P0", "wrong-result")]))
        .script("fix-1", appends("# No fix."))
        .script("review-1", again.without_looking());
    let output = world.run(&["--max-review-rounds", "2"], 3);
    assert_has(&output, &["1 finding downgraded to P2: new-and-unchecked"]);
}

#[test]
fn follow_ups_that_only_share_an_id_are_both_kept() {
    let nit = |title: &str| {
        let mut nit = finding("P3", "nit");
        nit["title"] = title.into();
        nit
    };
    let world = world();
    world
        .script("review-0", verdict(&[finding("P0", "wrong"), nit("A vague name")]))
        .script("fix-1", appends("# Fixed."))
        .script("review-1", verdict(&[nit("Trailing space")]))
        .run(&[], 0);
    assert_has(&world.read("FOLLOW-UPS.md"), &["A vague name", "Trailing space"]);
}

#[test]
fn a_second_review_hears_of_a_change_that_it_is_not_shown() {
    let world = world();
    world
        .script("implement", appends(DOUBLE).doing("echo 1 > Cargo.lock"))
        .script("review-0", verdict(&[finding("P0", "stale-lock")]))
        .script("fix-1", writes("echo 2 > Cargo.lock"))
        .run(&[], 0);
    assert_has(&world.prompt("review-1"), &["changed since your review: Cargo.lock"]);
}

#[test]
fn the_fixer_hears_both_judges_when_they_pick_the_same_id() {
    let mut of_tests = finding("P1", "no-zero-case");
    of_tests["title"] = "No test doubles zero".into();
    let world = world();
    world
        .configure(serde_json::json!({"reviewGates": {"validation-adequacy": "on"}}))
        .script("review-0", verdict(&[finding("P0", "no-zero-case")]))
        .script("audit-0", verdict(&[of_tests]))
        .script("fix-1", appends("# Fixed."))
        .run(&[], 0);
    assert_has(&world.prompt("fix-1"), &["no zero case", "P1 at calc.sh:1: No test doubles zero"]);
}

#[test]
fn a_judge_that_is_asked_again_is_told_only_what_was_wrong() {
    let world = world();
    let mut unfounded = finding("P0", "leaks");
    unfounded["evidence"][0]["path"] = "missing.sh".into();
    world.script("review-0.1", verdict(&[unfounded]).without_looking());
    world.script("review-0.2", verdict(&[]).without_looking());
    world.script("review-0.3", verdict(&[]).without_looking());
    assert_has(&world.run(&[], 0), &["Approved without a look at the code: final-diff"]);
    insta::assert_snapshot!(world.prompt("review-0.2") + &world.prompt("review-0.3"));

    // One that cannot remember its answer gets the whole prompt with it.
    world.script("review-0.4", verdict(&[]).without_looking());
    world.script("implement", appends("# Another change."));
    world.run(&["--set", "codex.persistSession=false"], 0);
    assert_has(&world.prompt("review-0.5"), &["<diff>", "answered this once before"]);
}

#[test]
fn the_records_say_what_became_of_each_finding() {
    let world = world();
    let ids = [("P0", "wrong"), ("P0", "right"), ("P2", "small"), ("P2", "later"), ("P3", "left")];
    world.script("review-0", verdict(&ids.map(|(severity, id)| finding(severity, id))));
    let response = |id, outcome, reason| json!({"id": id, "outcome": outcome, "reason": reason});
    let responses = [
        response("wrong", "rebutted", "Callers check that."),
        response("right", "fixed", "Done."),
        response("small", "fixed", "Done."),
        response("later", "deferred", "It needs a new format."),
    ];
    world.script("fix-1", appends("# Fixed.").reporting(json!({"findings": responses})));
    world.script("review-1", verdict(&[finding("P0", "wrong")]));
    assert_has(&world.run(&[], 3), &["insists on wrong"]);
    assert_has(
        &world.prompt("review-1"),
        &["The implementer has rebutted this: Callers check that."],
    );
    assert_has(&world.vibe(&["show"], 0), &["review-1: disputed"]);

    let better = response("wrong", "rebutted", "Callers check that. See line 2.");
    world.script("fix-2", lists(&[]).reporting(json!({"findings": [better]})));
    world.resume(&[], 0);
    assert_has(&world.prompt("review-2"), &["Nothing in your part has changed"]);
    let fates = [
        "wrong (`calc.sh:1`): **rebutted**. Callers check that.",
        "right (`calc.sh:1`): fixed",
        "later (`calc.sh:1`): **deferred**. It needs a new format.",
    ];
    assert_has(&world.read("PR.md"), &fates);
    assert_has(&world.read("FOLLOW-UPS.md"), &["`later`", "It needs a new format.", "`left`"]);
    assert_lacks(&world.read("FOLLOW-UPS.md"), &["small", "right", "wrong"]);
}

#[test]
fn a_criterion_that_is_not_met_blocks_however_mildly_it_is_raised() {
    let world = world();
    let mut answer = verdict_json(&[finding("P3", "doubles-is-not-met")]);
    answer["criteria"] = json!([
        {"id": "doubles", "status": "not_met", "reason": "It prints 5."},
        {"id": "unknown", "status": "not_met", "reason": "There is no such criterion."},
    ]);
    world.script("reviewer", says(&answer.to_string()));
    let output = world.run(&["--max-review-rounds", "1"], 3);
    assert_has(&output, &["Open: doubles-is-not-met.", "double 2 prints 4: not met"]);
}
