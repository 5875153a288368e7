//! Several tasks at once, and runs that move.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

#[test]
fn runs_in_worktrees_leave_the_checkout_alone_and_are_cleaned_up() {
    let world = world();
    world.sh("git init -q ../library; (cd ../library; touch v; git add v; git commit -qm One); git submodule -q add ../library; git commit -qm Submodule");
    world.configure(
        json!({"git": {"worktreeCommand": "test -f library/v && echo ready >> $STAGE/prepared"}}),
    );
    world.sh("echo '# Mine.' >> calc.sh");
    let runs: Vec<_> =
        (0..12).map(|_| world.start(&["run", TASK, "--worktree", "--skip-probe"])).collect();
    runs.into_iter().for_each(|run| drop(finish(run, 0)));
    assert_eq!(world.sh("git branch --show-current; git status --porcelain"), "main\n M calc.sh");
    assert_eq!(world.log("prepared").len(), 12);

    let finished = world.id();
    world.write(format!(".vibe/worktrees/{finished}/unsaved.txt"), "work");
    world.run(&["--worktree", "--gate", "implemented=stop"], 2);
    let output = world.vibe(&["clean"], 0);
    assert_eq!(output.matches("Removed").count(), 11);
    assert_has(&output, &["uncommitted work", "not finished"]);
    for run in world.runs() {
        let diff = world.sh(&format!("git diff main vibe/{}", run.file_name().unwrap().display()));
        assert_has(&diff, &[DOUBLE]);
        assert_lacks(&diff, &["Mine"]);
    }
}

#[test]
fn resume_and_fork_make_the_worktree_again() {
    let world = world();
    world.run(&["--worktree", "--gate", "implemented=stop"], 2);
    world.sh("rm -rf .vibe/worktrees");
    world.resume(&[], 0);
    assert_has(&world.prompt("review-0"), &[DOUBLE]);
    world.vibe(&["fork", &world.id(), "--at", "2"], 0);
    world.resume(&[], 0);
    assert_has(
        &world.sh(&format!("cd .vibe/worktrees/{}; $VIBE list; cat calc.sh", world.id())),
        &["[fork of", DOUBLE],
    );
    assert_eq!(world.sh("git branch --show-current"), "main");
}

#[test]
fn a_run_and_its_branch_resume_in_another_clone_or_place() {
    let clone = "cd ..; mv repo first; git clone -q --no-local -b main first repo; mkdir repo/.vibe; cp -r first/.vibe/runs repo/.vibe; rm -rf first sessions/*";
    let in_another_place = "cd ..; mv repo elsewhere; ln -s elsewhere repo";
    for (flags, relocate) in
        [(&[][..], clone), (&["--worktree"], clone), (&["--worktree"], in_another_place)]
    {
        let world = world();
        world.write("untracked.txt", "stays behind");
        world
            .script("review-0", verdict(&[finding("P0", "wrong-result")]))
            .script("fix-1", appends("# Fixed."));
        world.run(&[flags, &["--max-review-rounds", "1"]].concat(), 3);
        world.sh(relocate);
        world.resume(&[], 0);
        assert_eq!(world.sh(&format!("git rev-list --count main..vibe/{}", world.id())), "2");
    }
}

#[test]
fn review_sees_the_worktree_that_it_is_run_in_and_can_fix_in_another() {
    let world = world();
    assert_has(&world.run(&["--worktree"], 0), &["window was 12% used"]);
    world.sh("cd .vibe/worktrees/*; echo '# By hand.' >> calc.sh; $VIBE review");
    assert_has(&world.prompt("review-0.2"), &["+# By hand."]);

    world.sh("echo '# Mine.' >> calc.sh; echo new > new.sh");
    world
        .script("review-0.3", verdict(&[finding("P0", "no-double")]))
        .vibe(&["review", "--fix", "--worktree"], 0);
    assert_eq!(
        world.sh("git branch --show-current; git status --porcelain; tail -n1 calc.sh"),
        "main\n M calc.sh\n?? new.sh\n# Mine."
    );
    assert_has(
        &world.sh(&format!("git diff main vibe/{}", world.id())),
        &["+# Mine.", DOUBLE, "+new"],
    );
}
