//! What a finished run can be asked for: more work, the user's own commits, and a base that has moved.

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

const HALVE: &str = "halve() { echo $(($1 / 2)); }";

fn finished(flags: &[&str]) -> World {
    let world = world();
    world.run(flags, 0);
    world
}

/// Leaves the checkout on main, which has gained a conflicting line and a file, and lost a file.
fn with_a_conflict(flags: &[&str]) -> World {
    let world = world();
    world.commit("old.txt", "Old.").run(flags, 0);
    world.sh(&format!("git switch -q main; echo {} >> calc.sh; git rm -q old.txt", quoted(HALVE)));
    world.sh("echo New. > new.txt; git add new.txt; git commit -qam Halve");
    let resolves = "grep -v '^[<=>]\\{7\\}' calc.sh > ../calc; cp ../calc calc.sh";
    world.script("implementer", writes(resolves));
    world
}

#[track_caller]
fn assert_merged(world: &World) {
    let branch = world.state()["branch"].as_str().unwrap().to_owned();
    let added = world.sh(&format!(
        "git merge-base --is-ancestor main {branch}; git diff -U0 main {branch} | tail -n +6"
    ));
    assert_eq!(added, format!("+{DOUBLE}"));
    assert_eq!(
        world.sh(&format!("git log --format=%s main..{branch}")),
        "Merge branch 'main'\nAdd double"
    );
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_note_on_a_finished_run_is_a_follow_up() {
    let world = finished(&[]);
    world.script("follow-up-1", appends(HALVE)).sh("git switch -q main");
    world.sh("echo '- Also halve.' | $VIBE resume --note -");
    assert_eq!(world.turns(), "plan critique-0 implement review-0 follow-up-1 review-1");
    assert_eq!(world.sh("git rev-list --count main..HEAD"), "2");
    assert_has(&world.read("PR.md"), &["Also halve."]);
    insta::assert_snapshot!(
        world.steady(&(world.prompt("follow-up-1") + &world.prompt("review-1")))
    );

    let comments = appends("# More.").reporting(serde_json::json!({"summary": "Has a comment."}));
    let output = world.script("follow-up-2", comments).vibe(&["resume", "--note", "Comment it"], 0);
    assert_has(&output, &["Change    Changed calc.sh.\n            Has a comment."]);
    assert_lacks(&world.prompt("review-2"), &["Also halve."]);
    assert_has(&world.vibe(&["resume", "--note", " "], 1), &["the note is empty"]);
}

#[test]
fn no_flag_is_dropped_in_silence() {
    let world = finished(&[]);
    assert_has(
        &world.resume(&["--budget", "3", "--implement"], 0),
        &["not used: --budget", "--implement changes nothing"],
    );
    assert_has(&world.resume(&["--update"], 0), &["has all of main already"]);
    world.sh("git switch -q main");
    world.resume(&["--review-gate", "validation-adequacy=on"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0 audit-0");
    world.sh("echo 'Halve too.' >> $(echo .vibe/runs/*/PLAN.md)");
    assert_has(&world.resume(&[], 0), &["not used: your edits to PLAN.md"]);
}

#[test]
fn the_user_s_commits_on_a_finished_branch_are_verified_and_reviewed() {
    let world = finished(&[]);
    world.sh("echo '# Mine.' >> calc.sh; git commit -qam Mine; git switch -q main");
    world.vibe(&["resume"], 0);
    assert_has(&world.prompt("review-1"), &["+# Mine."]);
    assert_has(&world.resume(&[], 0), &["has already finished"]);
}

#[test]
fn an_update_has_its_conflicts_resolved_in_the_merge_commit() {
    for place in [&[][..], &["--worktree"]] {
        let world = with_a_conflict(place);
        assert_lacks(&world.vibe(&["resume", "--update"], 0), &["Caveats"]);
        assert_eq!(world.turns(), "plan critique-0 implement review-0 resolve-1 review-1");
        assert_merged(&world);
        assert_lacks(&world.prompt("review-1"), &["new.txt", "<<<<"]);
        if place.is_empty() {
            insta::assert_snapshot!(world.steady(&world.prompt("resolve-1")));
        }
    }
}

#[test]
fn an_update_without_a_conflict_costs_only_a_review() {
    let world = finished(&[]);
    world.sh("git switch -q main");
    world.commit("new.txt", "New.").resume(&["--update"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0 review-1");
    assert_merged(&world);
}

#[test]
fn markers_are_never_committed() {
    let world = with_a_conflict(&[]);
    assert_has(
        &world.script("resolve-1", lists(&[])).resume(&["--update"], 3),
        &["left conflict markers in: calc.sh"],
    );
    assert_eq!(world.sh("git rev-list --count main..HEAD"), "1");
    world.resume(&[], 0);
    assert_merged(&world);
}

#[test]
fn an_update_overwrites_nothing_that_is_not_committed() {
    let world = with_a_conflict(&[]);
    world.sh("git switch -q -; echo '# Mine.' >> calc.sh");
    assert_has(&world.resume(&["--update"], 6), &["in the way of the update: calc.sh"]);
    world.sh("git restore calc.sh; echo Mine. > new.txt; echo new.txt >> .git/info/exclude");
    assert_has(
        &world.resume(&["--update"], 6),
        &["would overwrite what is not committed: new.txt"],
    );
    assert_eq!(world.sh("cat new.txt; rm new.txt .git/info/exclude"), "Mine.");
    world.resume(&[], 0);
    assert_merged(&world);
}

#[test]
fn an_update_is_safe_to_repeat_after_a_kill() {
    // The program kills vibe, once, at the git command with this word.
    for (word, before) in
        [("read-tree", "echo New. > new.txt; rm calc.sh"), ("commit --quiet", ":")]
    {
        let mut world = with_a_conflict(&[]);
        let kills = format!(
            "case \"$*\" in *'{word}'*) mkdir ../killed 2> /dev/null && {{ {before}; kill -9 $PPID; exit 1; }};; esac; exec git \"$@\""
        );
        world.write_program("../bin/killing-git", &kills);
        world.set_env("VIBE_GIT_BIN", world.root.join("bin/killing-git"));
        assert_eq!(
            world.start(&["resume", "--update"]).wait_with_output().unwrap().status.code(),
            None
        );
        world.resume(&["--update"], 0);
        assert_merged(&world);
        assert_eq!(world.turns(), "plan critique-0 implement review-0 resolve-1 review-1");
    }
}

#[test]
fn a_merge_that_was_put_back_is_made_again() {
    for (undo, commits) in [
        ("git reset -q --hard", "2"),
        ("git stash -q; echo '# Mine.' >> test_calc.sh", "3"),
        ("git reset -q --hard; echo '# Mine.' >> test_calc.sh; git commit -qam Mine", "3"),
    ] {
        let world = with_a_conflict(&[]);
        world.script("resolve-1", lists(&[])).resume(&["--update"], 3);
        world.sh(undo);
        assert_has(&world.resume(&[], 0), &["has been undone, so it is merged again"]);
        assert_has(&world.sh("git show HEAD:calc.sh HEAD:new.txt"), &[HALVE, DOUBLE, "New."]);
        assert_eq!(world.sh("git rev-list --count main..HEAD"), commits);
    }
}

#[test]
fn what_a_merge_brought_is_no_edit_of_the_user_s_when_it_is_put_back() {
    let world = with_a_conflict(&[]);
    world.sh("echo '# More.' >> test_calc.sh; git commit -qam More");
    world.script("resolve-1", lists(&[])).resume(&["--update"], 3);
    world.sh("git reset -q --hard");
    world.resume(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0 resolve-1 resolve-2 review-1");
}

#[test]
fn the_user_s_own_resolution_stands_whether_or_not_it_is_committed() {
    for then in [":", "git commit -qam Resolve"] {
        let world = with_a_conflict(&[]);
        world.script("resolve-1", lists(&[])).resume(&["--update"], 3);
        let resolved = world.sh("git show main:calc.sh") + "\n" + DOUBLE + "\n# By hand.";
        world.write("calc.sh", format!("{resolved}\n"));
        world.sh(then);
        assert_lacks(&world.resume(&[], 0), &["undone"]);
        assert_eq!(world.turns(), "plan critique-0 implement review-0 resolve-1 review-1");
        assert_eq!(world.sh("git merge-base --is-ancestor main HEAD; git show :calc.sh"), resolved);
    }
}

#[test]
fn the_user_is_asked_if_keeping_the_run_s_side_looks_like_undoing_the_merge() {
    let world = finished(&[]);
    world.sh("git switch -q main; echo 'double() { :; }' >> calc.sh; git commit -qam Stub");
    world.script("resolve-1", lists(&[])).resume(&["--update"], 3);
    world.sh("git show HEAD:calc.sh > calc.sh");
    let said = world.resume(&[], 6);
    assert_has(&said, &["Nothing is left of what main changed in calc.sh"]);
    world.sh(&said.split('`').nth(1).unwrap().replace('\n', " "));
    world.resume(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0 resolve-1 review-1");
    assert_eq!(world.sh("git diff HEAD~ HEAD; git log -1 --format=%s HEAD^2"), "Stub");
}

#[test]
fn a_run_that_has_landed_takes_a_note_on_its_new_base() {
    for how in [&["merge"][..], &["merge", "--squash"]] {
        let world = finished(&[]);
        world.vibe(how, 0);
        world.commit("new.txt", "New.").script("follow-up-1", appends(HALVE));
        world.resume(&["--update", "--note", "Also halve"], 0);
        assert_eq!(world.turns(), "plan critique-0 implement review-0 follow-up-1 review-1");
        world.vibe(how, 0);
        assert_has(&world.sh("git show main:calc.sh main:new.txt"), &[HALVE, DOUBLE, "New."]);
    }
}

#[test]
fn a_writer_may_keep_its_own_side_of_a_conflict() {
    let world = finished(&[]);
    world.sh("git switch -q main; echo 'double() { :; }' >> calc.sh; git commit -qam Stub");
    world.script("resolve-1", writes("git show HEAD:calc.sh > calc.sh")).resume(&["--update"], 0);
    assert_eq!(world.sh("git diff HEAD~ HEAD; git log -1 --format=%s HEAD^2"), "Stub");
}

#[test]
fn a_run_that_was_squashed_elsewhere_is_not_updated() {
    let world = finished(&[]);
    world.sh("git switch -q main; git merge -q --squash -; git commit -qm Squashed");
    assert_has(&world.resume(&["--update"], 1), &["main has all of run"]);
    assert_eq!(world.state()["status"], "done");
}

#[test]
fn a_run_with_no_change_yet_is_not_updated() {
    let world = world();
    world.run(&["--gate", "plan-approved=stop"], 2);
    assert_has(&world.resume(&["--update"], 1), &["has no change on a branch to update"]);
}

#[test]
fn a_follow_up_that_changes_nothing_says_so() {
    let world = finished(&[]);
    let output = world.script("follow-up-1", lists(&[])).resume(&["--note", "Also halve"], 0);
    assert_has(&output, &["follow-up-1 has changed nothing"]);
}
