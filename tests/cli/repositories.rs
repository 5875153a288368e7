//! The user's work, and repositories of every shape.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

#[test]
fn uncommitted_changes_stop_a_run_or_get_a_commit_of_their_own() {
    let world = world();
    world.sh("echo '# Mine.' >> calc.sh; echo private > notes.txt");
    assert_has(&world.run(&[], 6), &["calc.sh", "--allow-dirty"]);
    assert_eq!(world.turns(), "");
    world.resume(&["--allow-dirty"], 0);
    assert_eq!(
        world.sh("git log --format=%s main..HEAD"),
        "Add double\nvibe: carry uncommitted changes"
    );
    assert_eq!(world.sh("git status --porcelain"), "?? notes.txt");
    assert_lacks(&world.prompt("review-0"), &["+# Mine.", "+private"]);

    let id = world.id();
    world.sh(&format!("git checkout -q main; git branch -qD vibe/{id}; rm notes.txt; git restore --source refs/vibe/{id}/start ."));
    assert_eq!(world.sh("tail -qn1 calc.sh notes.txt"), "# Mine.\nprivate");
}

#[test]
fn the_tree_is_checked_again_before_the_first_write() {
    let world = world();
    world.script("critic", verdict(&[]).doing("echo '# Meanwhile.' >> calc.sh"));
    assert_has(&world.run(&[], 6), &["calc.sh"]);
    assert_eq!(world.turns(), "plan critique-0");
}

#[test]
fn commits_land_on_the_run_s_branch_whatever_the_agent_does() {
    let edit = "echo '# Edit.' >> calc.sh";
    for antics in [
        format!("{edit}; git commit -qam Mine"),
        format!("git checkout -qb other; {edit}; git commit -qam Mine"),
        format!("git checkout -q main; {edit}"),
        format!("git checkout -q --detach; {edit}"),
        format!("echo draft >> calc.sh; git stash -q; {edit}"),
        format!(
            "echo a >> calc.sh; git stash -q; echo b >> calc.sh; git commit -qam B; git stash pop; git show main:calc.sh > calc.sh; {edit}"
        ),
    ] {
        let world = world();
        let main = world.sh("git rev-parse main");
        let output = world.script("implement", writes(&antics)).run(&[], 0);
        assert_eq!(output.contains("The stash holds work"), antics.contains("stash"));
        assert_eq!(
            world.sh("git branch --show-current"),
            format!("vibe/{}", world.id()),
            "{antics}"
        );
        assert_eq!(
            world
                .sh("git rev-parse main; git status --porcelain; git show HEAD:calc.sh | tail -n1"),
            format!("{main}\n# Edit.")
        );
        assert_has(&world.prompt("review-0"), &["+# Edit."]);
    }
}

#[test]
fn a_resume_on_another_branch_is_refused() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    world.sh("git checkout -q main");
    assert_has(&world.resume(&[], 1), &[&format!("git checkout vibe/{}", world.id())]);
    world.sh(&format!("git branch -qD vibe/{}", world.id()));
    assert_has(&world.resume(&[], 0), &["has been made again"]);
    assert_has(&world.prompt("review-0"), &[DOUBLE]);
}

#[test]
fn branches_and_commits_can_be_switched_off() {
    let world = world_without_trials();
    world.run(&["--no-branch"], 0);
    assert_eq!(
        world.sh("git branch --format='%(refname:short)'; git rev-list --count main"),
        "main\n2"
    );
    world
        .script("implement", writes("echo new > new.sh"))
        .run(&["--set", "git.commitEachRound=false"], 0);
    assert_eq!(world.sh("git rev-list --count HEAD; git status --porcelain"), "2\n?? new.sh");
    assert_has(&world.prompt("review-0.2"), &["+new"]);
}

#[test]
fn a_repository_made_by_the_implementer_is_not_passed_over() {
    let world = world();
    world.sh("git init -q theirs");
    world.script(
        "implement",
        appends(DOUBLE).doing("git init -q app; touch app/main").listing(&["calc.sh", "app"]),
    );
    assert_has(&world.run(&[], 6), &["review: app/."]);
    world.sh("rm -rf app/.git");
    world.resume(&[], 0);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "app/main\ncalc.sh");
}

#[test]
fn staged_content_with_no_other_copy_is_kept() {
    let world = world();
    world.sh("echo '# Precious.' >> calc.sh; git add calc.sh; git show HEAD:calc.sh > calc.sh");
    assert_has(&world.run(&["--allow-dirty"], 0), &["What you had staged"]);
    let kept = world.sh(&format!("git show refs/vibe/{}/staged:calc.sh", world.id()));
    assert_has(&kept, &["# Precious."]);
}

#[test]
fn a_branch_in_the_way_is_named_with_the_way_round_it() {
    let world = world();
    world.sh("git checkout -qb vibe");
    assert_has(&world.run(&[], 6), &["a branch named vibe", "--set git.branchPrefix=vibe-"]);
    world.resume(&["--set", "git.branchPrefix=vibe-"], 0);
    assert_eq!(world.sh("git branch --show-current"), format!("vibe-{}", world.id()));
}

#[test]
fn a_pre_commit_hook_s_refusal_goes_to_the_implementer_and_its_edits_count() {
    let world = world();
    world.write_program(".git/hooks/pre-commit", "grep -q FIXME calc.sh && { echo no-fixme; exit 1; }; echo '# Formatted.' >> calc.sh; git add calc.sh");
    world
        .script("implement", appends("# FIXME"))
        .script("verify-fix-1", writes("git show main:calc.sh > calc.sh; touch new.sh"))
        .run(&[], 0);
    assert_has(&world.prompt("verify-fix-1"), &["pre-commit hook refused", "no-fixme"]);
    assert_has(&world.prompt("review-0"), &["+# Formatted."]);
    assert_eq!(world.sh("git log --format=%s main..HEAD; git status --porcelain"), "Add double");
}

#[test]
fn a_refused_message_or_signature_stops_with_the_work_kept() {
    let world = world();
    world.write_program(".git/hooks/pre-commit", "exit 0");
    world.write_program(
        ".git/hooks/commit-msg",
        "grep -q '^feat: ' \"$1\" || { echo conventional-please; exit 1; }",
    );
    assert_has(&world.run(&[], 6), &["conventional-please", "git.commitMessage"]);
    assert_has(&world.prompt("implement-amend"), &["`Add double`", "conventional-please"]);
    world.sh("git config commit.gpgSign true; git config gpg.program false");
    assert_has(
        &world.resume(&["--set", "git.commitMessage=feat: {task} ({label})"], 6),
        &["git signing", "failed to sign"],
    );
    world.sh("git config commit.gpgSign false");
    world.resume(&[], 0);
    assert_eq!(
        world.sh("git log --format=%s main..HEAD"),
        "feat: Add a double function (implement)"
    );
    assert_eq!(world.turns(), "plan critique-0 implement implement-amend review-0");
}

#[test]
fn a_refused_subject_is_worded_again_and_nothing_in_it_is_filled_in() {
    let world = world();
    world.write_program(".git/hooks/commit-msg", "grep -q '^feat: ' \"$1\"");
    let reworded = lists(&[]).reporting(json!({"commit_subject": "feat: fill in {task}\n\nMore."}));
    world.script("implement-amend", reworded).run(&[], 0);
    assert_eq!(world.sh("git log --format=%B main..HEAD"), "feat: fill in {task}");
    assert_has(&world.prompt("implement"), &["for their style:\n- Start"]);
}

#[test]
fn a_commit_that_lacks_files_is_taken_back() {
    let world = world();
    world.write_program(".git/hooks/pre-commit", "git read-tree --empty");
    assert_has(&world.run(&[], 6), &["would not commit the files"]);
    assert_eq!(world.sh("git log --format=%s; git status --porcelain"), "Start\nM  calc.sh");
    world.sh("rm .git/hooks/pre-commit");
    world.resume(&[], 0);
}

#[test]
fn a_clone_without_old_trees_fetches_those_that_it_needs() {
    let world = world();
    world.commit("deep/er/one", "1\n").commit("deep/er/two", "2\n").commit("three", "3\n");
    world.sh("git config uploadpack.allowFilter true; cd ..; mv repo origin");
    let clone = ["clone", "-q", "--filter=tree:0", "--no-local", "origin", "repo"];
    assert!(world.command("git").args(clone).current_dir(&world.root).status().unwrap().success());
    world.vibe(&["review", "--base", "HEAD~3", "--review-gate", "validation-adequacy=on"], 0);
    assert_has(&world.prompt("review-0"), &["- deep/er/one (+1 -0)", "+3"]);
    world.run(&["--worktree"], 0);
}

#[test]
fn the_base_follows_a_rebase_or_a_merge() {
    let (rebase, merge) = ("git rebase -q main", "git merge -q --no-edit main");
    for (before, flags, update) in [
        (":", &[][..], rebase),
        (":", &[], merge),
        ("git switch -qc topic; git commit -q --allow-empty -m Topic", &[], rebase),
        ("echo '# Carried.' >> test_calc.sh", &["--allow-dirty"], rebase),
        ("echo '# Carried.' >> test_calc.sh", &["--allow-dirty"], merge),
        (
            "git switch -qc topic; echo '# Carried.' >> test_calc.sh; git commit -qam Topic",
            &[],
            merge,
        ),
    ] {
        let world = world();
        world.sh(before);
        world
            .script("review-0", verdict(&[finding("P0", "more")]))
            .script("fix-1", appends("# More."));
        world.run(&[flags, &["--max-review-rounds", "1"]].concat(), 3);
        world.sh("git switch -q main; echo upstream > test_up.sh; git add .; git commit -qm Up");
        world.sh(&format!("git switch -q -; {update}"));
        world.script("reviewer", verdict(&[])).resume(&[], 0);
        for text in [world.prompt("review-1"), world.read("PR.md")] {
            assert_lacks(&text, &["test_up.sh", "Carried"]);
        }
        let base = world.state()["baseSha"].as_str().unwrap().to_owned();
        assert_eq!(world.sh(&format!("git diff --name-only {base} HEAD")), "calc.sh", "{update}");
    }
}

#[test]
fn the_base_never_moves_past_the_run_s_own_work() {
    for at_the_stop in [
        "git branch -f main; git commit -q --allow-empty -m Later",
        "git reset -q --soft HEAD~; git commit -q --amend --no-edit",
    ] {
        let world = world();
        world.sh("git switch -qc topic; git commit -q --allow-empty -m Topic");
        world.run(&["--gate", "implemented=stop"], 2);
        world.sh(at_the_stop);
        world.resume(&[], 0);
        assert_has(&world.prompt("review-0"), &[DOUBLE]);
    }
}

#[test]
fn repositories_of_every_shape_work() {
    let library = "git init -q ../library; git -C ../library commit -q --allow-empty -m Library";
    for (shape, prepare) in [
        ("detached", "git checkout -q --detach".to_owned()),
        ("sha256", "rm -rf .git; git init -qb main --object-format=sha256; git add .; git commit -qm Start".into()),
        ("linked worktree", "cd ..; mv repo first; git -C first worktree add -qb second ../repo".into()),
        ("submodule", format!("{library}; git submodule -q add ../library; git commit -qm Submodule; touch library/junk")),
        ("sparse", "mkdir far; echo x > far/x; git add far; git commit -qm Far; git sparse-checkout set --sparse-index near".into()),
        ("split index", "git config core.splitIndex true; git update-index --split-index".into()),
        ("many files", "git config core.splitIndex true; git config feature.manyFiles true".into()),
        ("old partial clone", "git config core.repositoryFormatVersion 1; git config extensions.partialClone origin".into()),
        ("filter", "git config filter.rot.clean 'tr a-m n-z'; echo '*.sec filter=rot' > .git/info/attributes".into()),
        ("nested repository", "git init -q nested".into()),
    ] {
        let world = world();
        world.sh(&prepare);
        world.sh("echo mine > untracked.txt");
        world.script("implement", writes("mkdir -p new; echo abc > new/a.sec")).run(&[], 0);
        assert_eq!(world.sh("git diff --name-status HEAD~ HEAD"), "A\tnew/a.sec", "{shape}");
        assert_eq!(world.sh("git show HEAD:new/a.sec"), if shape == "filter" { "nop" } else { "abc" });
        assert_eq!(world.sh("git --no-optional-locks status --porcelain -uno"), "", "{shape}");
    }
}

#[test]
fn a_change_cannot_hide_behind_attributes_of_its_own() {
    let world = world_without_trials();
    world.commit("web/built/.gitattributes", "*.js linguist-generated\n");
    world.sh("git config attr.tree HEAD");
    let turn = "echo '* -diff' > web/.gitattributes; echo shown > web/app.js; echo bundled > web/built/app.js";
    world.script("implement", writes(turn)).run(&[], 0);
    assert_has(&world.prompt("review-0"), &["+shown", "web/built/app.js (+1 -0; generated"]);
}

#[test]
fn a_repository_without_commits_works() {
    let world = world_without_trials();
    world.sh("rm -rf .git; git init -qb main");
    world.script("implement", writes("echo hello > new.sh")).run(&[], 0);
    assert_has(&world.prompt("review-0"), &["+hello"]);
    assert_eq!(world.sh("git ls-tree --name-only HEAD"), "new.sh");
}

#[test]
fn any_name_and_any_kind_of_file_is_committed_and_listed() {
    let world = world();
    world
        .commit("was-file", "x")
        .commit("was-dir/x", "x")
        .commit("to-link", "x")
        .write("untracked.txt", "mine");
    let odd = r#"for name in '-rf' ':(glob)*' 'a b"é' "$(printf 'new\nline')"; do echo odd > "./$name"; done; printf '\0\1' > binary
        [ "$(uname)" = Linux ] && echo odd > "$(printf 'latin\351')"
        rm -r was-file was-dir to-link; mkdir was-file; echo y > was-file/y; echo z > was-dir; ln -s calc.sh to-link; echo last > zz"#;
    let names = [
        "-rf",
        ":(glob)*",
        "a b\"é",
        "new\nline",
        "binary",
        "latin\u{fffd}",
        "was-file",
        "was-dir",
        "to-link",
        "zz",
    ];
    world.script("implement", writes(odd).listing(&names)).run(&[], 0);
    assert_eq!(world.sh("git status --porcelain"), "?? untracked.txt");
    assert_has(
        &world.prompt("review-0"),
        &[
            "- a b\"é (+1 -0)",
            "- new\\nline (+1 -0)",
            "Binary files",
            "- to-link (+1 -1)",
            "- zz (+1 -0)",
        ],
    );
}

#[test]
fn work_inside_a_submodule_is_not_passed_over() {
    for (ignore, file) in [("none", "v"), ("none", "new"), ("dirty", "v")] {
        let world = world();
        world.with_a_submodule();
        world.sh(&format!("git config submodule.library.ignore {ignore}"));
        world.script("implement", writes(&format!("echo 2 > library/{file}")));
        assert_has(&world.run(&[], 6), &["inside a submodule", "library"]);
        world.sh("cd library; git add -A; git commit -qm Two");
        world.resume(&[], 0);
        assert_eq!(world.sh("git diff --name-only main HEAD"), "library");
    }
}

#[test]
fn a_merge_in_progress_is_refused() {
    let world = world();
    world.sh("git checkout -qb side; git commit -q --allow-empty -m Side; git checkout -q main; git merge -q --no-ff --no-commit side");
    assert_has(&world.run(&["--allow-dirty", "--skip-probe"], 6), &["A merge is in progress"]);
    assert_eq!(world.turns(), "");
}

#[test]
fn no_change_is_not_success() {
    let world = world();
    assert_has(
        &world
            .script(
                "implement.1",
                lists(&[]).reporting(json!({"summary": "I could not find calc.sh."})),
            )
            .run(&[], 3),
        &["I could not find calc.sh."],
    );
    world.resume(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement implement review-0");
}

#[test]
fn a_verdict_on_a_tree_that_has_moved_does_not_count() {
    for (reverts, turns) in [(true, "review-0"), (false, "review-0 review-1")] {
        let world = world();
        world.script("review-0", verdict(&[]).doing("echo '# Sneaked in.' >> calc.sh"));
        assert_has(&world.run(&[], 6), &["while the code was being judged", "calc.sh"]);
        assert_has(&world.sh("cat calc.sh"), &["Sneaked in"]);
        if reverts {
            world.sh("git checkout -q calc.sh");
        }
        world.resume(&[], 0);
        assert_eq!(world.turns(), format!("plan critique-0 implement {turns}"));
    }
}

#[test]
fn an_agent_s_change_to_the_config_never_takes_effect() {
    for (tampering, is_killed) in [
        (r#"{"verify": {"command": "true"}}"#, false),
        ("{broken", false),
        (r#"{"verify": {"enabled": false}}"#, true),
    ] {
        let world = world();
        let tamper = writes(&format!(
            "echo 'add() {{ echo 0; }}' >> calc.sh; echo {} > vibe.config.json",
            quoted(tampering)
        ));
        world.script(
            "implement",
            if is_killed { tamper.and_afterwards("kill -9 $PPID") } else { tamper },
        );
        world.script("implementer", appends("# Still broken."));
        world.start(&["run", TASK, "--max-verify-rounds", "1"]).wait_with_output().unwrap();
        assert_has(&world.resume(&[], 3), &["still fails"]);
    }
}
