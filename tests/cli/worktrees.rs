//! Several tasks at once, and runs that move.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

#[test]
fn runs_in_worktrees_leave_the_checkout_alone_and_are_cleaned_up() {
    let world = world();
    world.with_a_submodule().configure(
        json!({"git": {"worktreeCommand": "test -f library/v && echo ready >> $STAGE/prepared"}}),
    );
    world.sh("echo '# Mine.' >> calc.sh");
    let runs: Vec<_> =
        (0..12).map(|_| world.start(&["run", TASK, "--worktree", "--skip-probe"])).collect();
    runs.into_iter().for_each(|run| drop(finish(run, 0)));
    assert_eq!(world.sh("git branch --show-current; git status --porcelain"), "main\n M calc.sh");
    assert_eq!(world.log("prepared").len(), 12);

    let finished = world.id();
    world.sh(&format!("cd {WORKTREES}/*/{finished}; echo work > unsaved.txt"));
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
    world.sh(&format!("rm -rf {WORKTREES}"));
    world.resume(&[], 0);
    assert_has(&world.prompt("review-0"), &[DOUBLE]);
    world.vibe(&["fork", &world.id(), "--at", "2"], 0);
    world.resume(&[], 0);
    assert_has(
        &world.sh(&format!("cd {WORKTREES}/*/{}; $VIBE list; cat calc.sh", world.id())),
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
    world.sh(&format!("cd {WORKTREES}/*/*; echo '# By hand.' >> calc.sh; $VIBE review"));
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

#[test]
fn clean_keeps_work_that_a_status_would_not_show() {
    let world = world();
    world.with_a_submodule().sh("git config submodule.library.ignore all");
    world.run(&["--worktree"], 0);
    let inside = |script: &str| world.sh(&format!("cd {WORKTREES}/*/*; {script}"));
    inside("git update-index --assume-unchanged calc.sh; echo edit >> calc.sh");
    inside("echo edit > library/v; touch library/new");
    assert_has(&world.vibe(&["clean"], 0), &["uncommitted work: calc.sh, library/v, library/new."]);

    inside("git show HEAD:calc.sh > calc.sh; : > library/v; rm library/new");
    world.sh("rm -r .vibe/runs/*");
    assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
}

#[test]
fn a_worktree_that_is_made_again_gets_the_uncommitted_work() {
    let world = world();
    world.configure(json!({"git": {"commitEachRound": false}}));
    world
        .script("implement", appends(DOUBLE).doing("touch new.sh").listing(&["calc.sh", "new.sh"]));
    world.run(&["--worktree", "--gate", "implemented=stop"], 2);
    world.sh(&format!("rm -rf {WORKTREES}"));
    world.resume(&[], 0);
    assert_has(&world.prompt("review-0"), &[DOUBLE, "new.sh"]);
    assert_eq!(
        world.sh(&format!("cd {WORKTREES}/*/*; git status --porcelain")),
        "M  calc.sh\nA  new.sh"
    );
}

#[test]
fn a_worktree_that_git_was_killed_in_the_middle_of_is_made_again() {
    let world = world();
    world.commit(".gitattributes", "test_calc.sh filter=crash\n");
    let crash = "mkdir $STAGE/once && kill -9 $(cat $STAGE/pid) 0; cat";
    world.sh(&format!("git config filter.crash.smudge {}", quoted(crash)));
    world.sh("sh -c 'echo $$ > ../pid; exec $VIBE run Double --worktree' || true");
    assert_eq!(world.turns(), "");
    world.resume(&[], 0);
    assert_eq!(
        world.sh(&format!("cd {WORKTREES}/*/*; git status --porcelain; sh test_calc.sh >&2")),
        ""
    );
}

#[test]
fn a_stale_copy_of_the_branch_has_to_catch_up_but_a_reset_stands() {
    let forget = r#"git reflog expire --expire=all --all; git switch -q main; git branch -qD "$b""#;
    for (go_back, has_fix) in [
        (
            format!(r#"{forget}; git switch -qc "$b" "$c"; git commit -q --allow-empty -m Mine"#),
            true,
        ),
        (r#"git reset -q --hard "$c""#.to_owned(), false),
    ] {
        let world = world();
        world.script("review-0", verdict(&[finding("P0", "wrong-result")]));
        world.script("fix-1", appends("# Fixed.")).run(&["--gate", "review-round=stop"], 2);
        world.sh(&format!("b=$(git branch --show-current); c=$(git rev-parse HEAD~); {go_back}"));
        if has_fix {
            let output = world.resume(&[], 6);
            world.sh(output.split('`').find(|text| text.starts_with("git merge")).unwrap());
        }
        world.resume(&[], if has_fix { 0 } else { 3 });
        assert_eq!(world.sh("git show HEAD:calc.sh").contains("Fixed"), has_fix);
    }
}

#[test]
fn a_worktree_has_its_own_gate_and_lock_and_its_readers_reach_the_records() {
    let world = world_without_trials();
    world.sh("git rm -q vibe.config.json; printf 'test:\\n\\ttrue\\n' > Makefile; git add .; git commit -qm Make; rm Makefile");
    let rivals = r#"$STAGE/vibe run Other 2> $STAGE/rival; rm $STAGE/repo/.vibe/runs/*/run.lock; $STAGE/vibe resume 2>> $STAGE/rival"#;
    world.sh("ln -s $VIBE $STAGE/vibe");
    world.script("implement", appends(DOUBLE).doing(rivals));
    world.run(&["--worktree", "--skip-probe"], 0);
    assert_eq!(world.state()["gateOutcomes"][0]["command"], "make test");
    assert_eq!(world.log("rival").join("\n").matches("is writing in this checkout").count(), 2);
    assert_has(&world.prompt("review-0"), &[&format!("{}/.vibe/runs", world.repo.display())]);
}

#[test]
fn a_run_that_has_begun_does_not_move_into_a_worktree() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    assert_has(&world.resume(&["--worktree"], 1), &["vibe fork"]);
    world.resume(&[], 0);
}

#[test]
fn a_worktree_that_is_made_again_has_what_the_user_committed_in_it_and_its_submodules() {
    let world = world();
    world.with_a_submodule().configure(json!({"git": {"commitEachRound": false}}));
    world
        .script("implement", appends(DOUBLE).doing("touch new.sh").listing(&["calc.sh", "new.sh"]));
    world.run(&["--worktree", "--gate", "implemented=stop"], 2);
    let commit = "git add -A; git commit -qm Mine";
    world.sh(&format!(
        "cd {WORKTREES}/*/*; (cd library; echo 2 > v; {commit}); echo 2 > new.sh; {commit}"
    ));
    world.sh(&format!("rm -rf {WORKTREES}"));
    world.resume(&[], 0);
    assert_eq!(world.sh(&format!("cd {WORKTREES}/*/*; cat new.sh library/v")), "2\n2");
}

/// Stops a run in a worktree, and leaves work there and in a submodule that no commit holds.
fn stopped_with_unsaved_work() -> World {
    let world = world();
    world.with_a_submodule().run(&["--worktree", "--gate", "implemented=stop"], 2);
    world.sh(&format!("cd {WORKTREES}/*/*; echo '# Unsaved.' >> calc.sh; touch library/notes"));
    world
}

#[test]
fn a_worktree_is_in_the_state_directory_and_clean_leaves_nothing_there() {
    let mut world = world();
    world.sh("mkdir ../real; ln -s real ../state");
    world.set_env("XDG_STATE_HOME", world.root.join("state"));
    let output = world.run(&["--worktree"], 0);
    let (dir, id) = (world.sh("echo $STAGE/real/vibe/worktrees/repo-*/*"), world.id());
    assert_has(&output, &[&format!("in {dir}")]);
    assert_eq!(world.sh("find . -name calc.sh"), "./calc.sh");
    assert_has(&world.sh(&format!("mkdir {dir}/deep; cd {dir}/deep; $VIBE show")), &[&id]);
    assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
    assert_eq!(world.sh("ls -A ../real"), "");

    world.set_env("XDG_STATE_HOME", world.repo.join("calc.sh"));
    assert_has(&world.run(&["--worktree"], 6), &["calc.sh/vibe/worktrees", "XDG_STATE_HOME"]);
}

#[test]
fn a_worktree_keeps_its_work_when_the_repository_moves() {
    let mut world = stopped_with_unsaved_work();
    world.sh("mkdir ../deeper; cp -R ../repo ../copy; mv ../repo ../deeper/renamed");
    world.repo = world.root.join("deeper/renamed");
    let in_copy = world.sh(&format!("cd $STAGE/copy; $VIBE resume {}; $VIBE clean", world.id()));
    assert_has(&in_copy, &["worktrees/copy-", "Removed"]);
    world.resume(&[], 0);
    assert_has(&world.sh(&format!("git show vibe/{}:calc.sh", world.id())), &["# Unsaved."]);
    let inside = world.sh(&format!("cd {WORKTREES}/*/*; $VIBE list; git -C library status -s"));
    assert_has(&inside, &[&world.id(), "?? notes"]);

    world.sh(&format!("rm {WORKTREES}/*/*/library/notes; mv ../renamed ../../repo"));
    world.repo = world.root.join("repo");
    assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
    assert_eq!(world.sh("ls -A ~/.local/state"), "");
}

#[test]
fn a_copy_of_the_repository_leaves_the_worktree_of_the_original_alone() {
    let mut world = stopped_with_unsaved_work();
    let original = format!("cd {WORKTREES}/repo-*/*; cat .git calc.sh library/.git; git log -1");
    let before = world.sh(&original);
    world.sh("cp -R ../repo ../copy");
    world.repo = world.root.join("copy");
    assert_has(&world.vibe(&["clean"], 0), &["No run has a worktree"]);
    world.script("review-0", verdict(&[finding("P0", "wrong-result")]));
    world.script("fix-1", appends("# Fixed in the copy.")).resume(&[], 0);
    assert_has(&world.sh(&format!("cat {WORKTREES}/copy-*/*/calc.sh")), &["in the copy"]);
    assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
    assert_eq!(world.sh(&original), before);
    assert_eq!(world.sh(&format!("cd {WORKTREES}/*/*/library; git status -s")), "?? notes");
}

#[test]
fn clean_leaves_the_worktrees_of_another_checkout_of_the_repository() {
    let world = world();
    world.sh("git worktree add -q ../second; cd ../second; $VIBE run Double --worktree");
    assert_has(&world.vibe(&["clean"], 0), &["No run has a worktree"]);
    assert_has(&world.sh(&format!("cd {WORKTREES}/*/*; $VIBE list")), &["Double"]);
    assert_has(&world.sh("cd ../second; $VIBE clean"), &["Removed"]);
}

#[test]
fn a_worktree_that_an_earlier_release_made_in_the_project_keeps_its_place() {
    for (meanwhile, repo, keeps_edit) in [
        (":", "repo", true),
        ("rm -rf .vibe/worktrees", "repo", false),
        ("mv ../repo ../moved", "moved", true),
        ("cp -R ../repo ../copy", "copy", true),
    ] {
        let mut world = world();
        world.run(&["--worktree", "--gate", "implemented=stop"], 2);
        world.sh(&format!(
            "mkdir .vibe/worktrees; git worktree move {WORKTREES}/*/* .vibe/worktrees
            rm -r ~/.local .git/worktrees/*/vibe-starter
            (cd .vibe/worktrees/*; echo '# Unsaved.' >> calc.sh); {meanwhile}"
        ));
        world.repo = world.root.join(repo);
        world.resume(&[], 0);
        let inside = world.sh("cd .vibe/worktrees/*; $VIBE list; git show HEAD:calc.sh");
        assert_has(&inside, &[&world.id(), DOUBLE]);
        assert_eq!(inside.contains("# Unsaved."), keeps_edit, "{meanwhile}");
        assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
        world.sh("test ! -e .vibe/worktrees; test ! -e ~/.local");
        if repo == "copy" {
            assert_eq!(world.sh("cd ../repo/.vibe/worktrees/*; git status -s"), "M calc.sh");
        }
    }
}
