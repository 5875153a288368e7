//! The code is written while a small plan is judged.

use serde_json::{Value, json};

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

/// The critic answers only once the draft has been reviewed.
fn drafted(findings: &[Value]) -> World {
    let world = world();
    let looks = "{ pwd -P; cat calc.sh notes.md; git log --format=%s; } > $STAGE/critic-saw";
    world.write("notes.md", "Untracked notes.\n");
    world
        .script("plan", small_plan("Add double to calc.sh.", &[]))
        .script("critique-0", verdict(findings).once("review-0", "finished").doing(looks));
    world
}

fn draft_stats(world: &World) -> Value {
    world.vibe(&["stats", "--json"], 0).parse::<Value>().unwrap()["drafts"].clone()
}

#[test]
fn the_critic_reads_a_copy_of_the_code_as_it_was() {
    for place in [&[][..], &["--worktree"]] {
        let world = drafted(&[]);
        assert_has(&world.run(place, 0), &["implement (draft, implementer", "The draft is kept"]);
        let saw = world.log("critic-saw");
        assert!(
            !saw[0].starts_with(world.root.to_str().unwrap())
                && !std::path::Path::new(&saw[0]).exists()
        );
        assert_has(&saw.join("\n"), &["add()", "Start"]);
        assert_lacks(&saw.join("\n"), &["double"]);
        assert_eq!(saw.contains(&"Untracked notes.".to_owned()), place.is_empty());
        assert_has(&world.vibe(&["show"], 0), &["implement (draft)", "review-0 (draft)"]);
        let stats = draft_stats(&world);
        assert!(stats["kept"] == 1 && stats["savedMs"].as_i64() > Some(0), "{stats}");
    }
}

#[test]
fn late_findings_are_fixed_and_rechecked_or_recorded() {
    let world = drafted(&[finding("P1", "ignores-zero"), finding("P3", "a-nit")]);
    assert_lacks(&world.script("final-fix-1", appends("# Zero too.")).run(&[], 0), &["Caveats"]);
    assert_has(&world.prompt("final-fix-1"), &["ignores-zero", "a-nit"]);
    assert_has(&world.prompt("review-1"), &["ignores-zero"]);
    assert_has(&world.read("FOLLOW-UPS.md"), &["a-nit"]);
    assert_eq!(draft_stats(&world)["lostTokens"], 2000);
}

#[test]
fn a_rejected_plan_is_revised_and_the_draft_follows() {
    let world = drafted(&[finding("P0", "ignores-negatives")]);
    let aligns = appends("# Negatives too.").reporting(json!({"summary": "Doubles any integer."}));
    world
        .script("revise-1", small_plan("Add double to calc.sh, for negatives too.", &[]))
        .script("align", aligns);
    assert_has(&world.run(&["--max-plan-rounds", "1"], 3), &["branch holds a draft"]);
    assert_has(&world.vibe(&["diff"], 0), &[&format!("+{DOUBLE}")]);
    assert_has(&world.resume(&["--max-plan-rounds", "2"], 0), &["Doubles any integer."]);
    assert!(world.turns().ends_with("revise-1 critique-1 align review-1"), "{}", world.turns());
    let prompts = ["critique-0", "revise-1", "align"].map(|turn| world.prompt(turn)).join("\n");
    insta::assert_snapshot!(world.steady(&prompts));
    assert_has(&world.prompt("review-1"), &["for negatives too", &format!("+{DOUBLE}")]);
    assert_lacks(&world.read("PR.md"), &["Changed calc.sh."]);
    assert_has(&world.vibe(&["stats"], 0), &["0 of 1 kept", "2.0k tokens lost"]);
}

#[test]
fn a_cancelled_draft_is_charged_and_keeps_its_work() {
    let world = world();
    let half = "open_tool 700; echo '# Half.' >> calc.sh; echo half >> $STAGE/progress; sleep 300";
    world
        .script("plan", small_plan("Add double.", &[]))
        .script("implement.1", says("").doing(half))
        .script("critique-0", verdict(&[finding("P0", "too-vague")]).once("half", "progress"))
        .run(&[], 0);
    assert_has(
        &world.prompt("implement.2"),
        &["<plan_changes>", "+Add double to calc.sh.", "cut short"],
    );
    assert_has(&world.sh("git show HEAD:calc.sh"), &["# Half.", DOUBLE]);
    assert_eq!(draft_stats(&world)["lostTokens"], 700);
}

#[test]
fn a_fork_at_the_plan_s_approval_starts_without_the_draft() {
    let world = drafted(&[]);
    world.run(&[], 0);
    world.sh("git switch -q main");
    world.vibe(&["fork", &world.id(), "--at", "2"], 0);
    world.script("implement.2", appends("# Another way.")).resume(&[], 0);
    assert_eq!(world.sh("git diff -U0 main HEAD | tail -n +6"), "+# Another way.");
}

#[test]
fn a_rebuttal_of_a_late_finding_goes_to_the_reviewer() {
    let world = drafted(&[finding("P1", "ignores-zero")]);
    let said = json!([{"id": "ignores-zero", "outcome": "rebutted", "reason": "Zero is tested."}]);
    world.script("final-fix-1", lists(&[]).reporting(json!({"findings": said})));
    assert_lacks(&world.run(&[], 0), &["Caveats"]);
    assert_has(&world.prompt("review-1"), &["ignores-zero", "Zero is tested."]);
}

#[test]
fn the_critic_may_cite_a_file_that_the_copy_lacks() {
    let mut cites = finding("P0", "wrong-version");
    cites["evidence"][0]["path"] = "vendor/lib.sh".into();
    let world = drafted(&[cites]);
    world.sh("mkdir vendor; echo v2 > vendor/lib.sh; echo vendor >> .git/info/exclude");
    assert_lacks(&world.run(&["--max-plan-rounds", "1"], 3), &["downgraded", "asked again"]);
}

#[test]
fn a_draft_s_tests_may_go_with_its_plan() {
    let world = drafted(&[finding("P0", "needs-no-file")]);
    world
        .script(
            "implement",
            writes(&format!("echo {} >> calc.sh; echo true > test_double.sh", quoted(DOUBLE))),
        )
        .script("revise-1", small_plan("Add double to calc.sh, with no new file.", &[]))
        .script("align", writes("rm test_double.sh"))
        .run(&["--set", "verify.trials=false"], 0);
    assert!(world.turns().ends_with("align review-1"), "{}", world.turns());
}
