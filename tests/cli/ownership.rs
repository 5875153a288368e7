//! Which changes to the working tree are the run's.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

impl World {
    /// Every path that any of the run's commits touches.
    fn committed(&self) -> String {
        self.sh("git log --name-only --format= main..HEAD | sort -u")
    }

    fn with_a_fix_round(&self, fix: Turn) -> &Self {
        self.script("review-0", verdict(&[finding("P0", "more")])).script("fix-1", fix)
    }
}

#[test]
fn only_what_the_writer_lists_and_has_changed_is_committed() {
    let world = world();
    world.sh("mkdir lib; for name in kept edited deleted lib/mine; do echo mine > $name; done");
    let turn =
        "echo more >> edited; rm deleted; echo new | tee lib/new absolute > swap; git add -A";
    let absolute = world.repo.join("absolute");
    let listed = [
        "./edited",
        "test_calc.sh",
        "lib/",
        absolute.to_str().unwrap(),
        ".",
        "/",
        "../swap",
        "gone",
    ];
    let output = world.script("implement", writes(turn).listing(&listed)).run(&[], 0);
    assert_has(
        &output,
        &["deleted untracked files of yours: deleted", "--worktree leaves it free"],
    );
    assert_eq!(world.committed(), "absolute\nedited\nlib/new");
    assert_eq!(world.sh("git status --porcelain"), "?? kept\n?? lib/mine\n?? swap");
    for told in [output, world.prompt("review-0")] {
        assert_has(&told, &["in the change: kept, lib/mine, swap"]);
    }
    assert_lacks(&world.read("PR.md"), &["swap"]);
}

#[test]
fn the_writer_is_asked_once_about_each_path_that_it_does_not_list() {
    let world = world();
    let litter =
        "echo $$ > junk.out; mkdir -p cache; for n in $(seq 50); do echo $$ > cache/$n; done";
    world
        .script("implement", appends(DOUBLE).doing(litter).doing("touch forgotten.sh"))
        .script("implement-files", lists(&["forgotten.sh"]))
        .with_a_fix_round(appends("# More.").doing(litter))
        .run(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement implement-files review-0 fix-1 review-1");
    assert_has(&world.args("implement-files"), &["--resume plan-1", "commit_subject"]);
    insta::assert_snapshot!("files", world.prompt("implement-files"));
    assert_eq!(world.committed(), "calc.sh\nforgotten.sh");
}

#[test]
fn a_file_that_the_change_turns_out_to_need_can_be_listed_later() {
    let world = world();
    world.script("implement", appends(DOUBLE).doing("touch helper.sh"));
    world.with_a_fix_round(lists(&["helper.sh"])).run(&[], 0);
    assert_eq!(world.committed(), "calc.sh\nhelper.sh");
}

#[test]
fn work_is_not_redone_for_want_of_a_report() {
    let world = world();
    let report = json!({"summary": "Doubles <b>", "for_user": ["Restart the shell."]});
    world
        .script("implement", says("All done!").doing("echo '# Work.' >> calc.sh"))
        .script("implement-files.1", says("Yes, all done!"))
        .script("implement-files", lists(&[]).reporting(report))
        .run(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement implement-files implement-files review-0");
    assert_eq!(world.sh("git log --format=%s --name-only main..HEAD"), "Add double\n\ncalc.sh");
    let page = "All done!\n\nDoubles \\<b>\n\n## For the user\n\n- Restart the shell.\n";
    assert_eq!(world.read("implementation-report.md"), page);
}

#[test]
fn an_unclaimed_edit_to_a_tracked_file_is_the_user_s_to_restore_or_keep() {
    let theirs = "vibe: keep edits made while the run was stopped\n\ntest_calc.sh\n";
    for (at_the_stop, log) in [(":", theirs), ("git checkout -q test_calc.sh", "")] {
        let world = world();
        world.write_program(".git/hooks/pre-commit", "git add -u");
        world.script("implement", appends(DOUBLE).doing("echo '# Draft.' >> test_calc.sh"));
        assert_has(&world.run(&[], 6), &["not its work: test_calc.sh. Resume"]);
        assert_eq!(world.committed(), "calc.sh");
        world.sh(at_the_stop);
        world.resume(&[], 0);
        let expected = format!("{log}Add double\n\ncalc.sh");
        assert_eq!(world.sh("git log --format=%s --name-only main..HEAD"), expected);
    }
}

#[test]
fn an_edit_between_two_tries_of_a_turn_is_the_user_s() {
    let world = world();
    world.script("implement.1", writes("kill -INT $PPID; sleep 300")).run(&[], 130);
    world.sh("echo '# Mine.' >> test_calc.sh");
    world.resume(&[], 0);
    assert_eq!(world.committed(), "calc.sh\ntest_calc.sh");
}

const HAZARDS: &str = "echo KEY=1 | tee .env > .env.example; mkdir -p web/node_modules/a out
    touch web/node_modules/a/index.js web/app.js out/lib.sh; head -c 10000001 /dev/zero > model.bin";

#[test]
fn what_should_not_be_committed_goes_back_once_and_then_to_the_user() {
    let listed = [".env", ".env.example", "web", "out/lib.sh", "model.bin"];
    let world = world_without_trials();
    world.commit(".gitignore", "out/\n").script("implementer", writes(HAZARDS).listing(&listed));
    assert_has(&world.run(&[], 6), &["model.bin (it is larger than 10 MB)", "git add -f"]);
    assert_eq!(world.turns(), "plan critique-0 implement implement-amend");
    insta::assert_snapshot!("amend", world.prompt("implement-amend"));
    assert_eq!(world.committed(), ".env.example\nweb/app.js");
    world.sh("git add -f out/lib.sh");
    world.resume(&[], 0);
    assert_eq!(world.committed(), ".env.example\nout/lib.sh\nweb/app.js");
}

#[test]
fn carrying_the_user_s_work_leaves_out_the_same_kinds_of_file() {
    for (staging, command) in [(":", "review --fix"), ("git add -A", "run Double --allow-dirty")] {
        let world = world();
        world.commit(".gitignore", "out/\n").sh(&format!("{HAZARDS}; {staging}"));
        let output = world.with_a_fix_round(appends("# More.")).sh(&format!("$VIBE {command}"));
        assert_eq!(world.committed(), ".env.example\ncalc.sh\nweb/app.js", "{command}");
        assert_has(&output, &["in the change: .env, model.bin, web/node_modules\n"]);
    }
}

#[test]
fn a_file_that_was_ignored_at_the_start_outlives_the_run_s_branch() {
    let world = world();
    world.commit(".gitignore", "*.conf\n").sh("mkdir etc; echo mine > etc/prod.conf");
    let turn = writes("echo '!*.conf' > etc/.gitignore; touch etc/new.conf; git add -A");
    world
        .script("implement", turn.listing(&["etc", "etc/.gitignore"]))
        .script("implement-amend", lists(&[]));
    world.run(&[], 0);
    assert_eq!(world.committed(), "etc/.gitignore\netc/new.conf");
    assert_eq!(world.sh("git switch -q main; cat etc/prod.conf"), "mine");
}

#[test]
fn a_listed_folder_does_not_speak_for_the_user_s_files_or_hide_ignored_source() {
    let world = world_without_trials();
    world
        .commit(".gitignore", "lib/\n__pycache__/\n")
        .commit("src/a.sh", "")
        .write("src/notes", "");
    let turn =
        "cd src; mkdir lib __pycache__; touch lib/b.sh __pycache__/a .a.swp new.sh; echo 1 > notes";
    let turn = lists(&["src"]).doing(&format!("({turn})"));
    let output = world.script("implement", turn).script("implementer", lists(&["src"])).run(&[], 0);
    assert_has(&world.prompt("implement-amend"), &["report:\n\n- \"src/lib\": git ignores"]);
    assert_has(&world.prompt("implement-files"), &["- \"src/.a.swp\"\n- \"src/notes\"\n\n"]);
    assert_has(&output, &["in the change: src/.a.swp, src/lib, src/notes"]);
    assert_eq!(world.committed(), "src/new.sh");
}

#[test]
fn a_file_that_cannot_be_told_from_the_user_s_or_is_forced_in_is_not_passed_over() {
    let world = world();
    world.commit(".gitignore", "lib/\n").write("left.sh", "");
    let turn = writes("touch left.sh; mkdir -p lib; touch lib/a; git add -f lib");
    let output = world.script("implementer", turn.listing(&["left.sh", "lib/a"])).run(&[], 6);
    assert_has(&output, &["left.sh (it was there", "lib/a (git ignores it"]);
}

#[test]
fn a_tracked_file_can_be_moved_or_untracked_whatever_its_name() {
    let world = world();
    world.commit("t/cert.pem", "A test's.").commit("stamp", "0");
    let turn = "git mv t u; git rm -q --cached stamp; echo stamp > .gitignore";
    world.script("implement", writes(turn)).run(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
    assert_eq!(world.sh("git ls-files u t stamp"), "u/cert.pem");
}

#[test]
fn a_new_file_in_a_disowned_folder_is_asked_about() {
    let world = world();
    world.script("implement", appends(DOUBLE).doing("mkdir gen; (cd gen; touch $(seq 20))"));
    world.with_a_fix_round(appends("# More.").doing("touch gen/needed.sh"));
    world.script("fix-1-files", lists(&["gen/needed.sh"])).run(&[], 0);
    assert_eq!(world.committed(), "calc.sh\ngen/needed.sh");
}

#[test]
fn a_hook_brings_in_no_secret_or_by_product_by_way_of_a_stop() {
    let world = world_without_trials();
    world.sh("echo '# Mine.' >> calc.sh; echo KEY=1 > .env");
    world.write_program(".git/hooks/pre-commit", "echo KEY=2 > .env.local; git add -A");
    world.write_program(".git/hooks/commit-msg", "grep -q ^feat \"$1\"");
    world.with_a_fix_round(appends("# More."));
    world.vibe(&["review", "--fix", "--verify-command", "echo $$ > report.out"], 6);
    world.resume(&["--set", "git.commitMessage=feat: {subject}"], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn the_user_s_commits_stand_and_the_writer_s_are_ruled_on_even_after_a_kill() {
    let world = world();
    world.sh("touch notes.txt wanted.txt");
    let turn = "git add notes.txt; git commit -qm Agent; kill -KILL $PPID; exit 1";
    world.script("implement.1", lists(&[]).doing(turn));
    world.start(&["run", TASK]).wait().unwrap();
    world.sh("git add wanted.txt; git commit -qm Mine");
    assert_has(&world.resume(&[], 0), &["a push would publish them: notes.txt\n"]);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\nwanted.txt");
}

#[test]
fn a_file_that_is_restored_during_a_pause_is_not_contested() {
    let world = world();
    world.script("implement", appends(DOUBLE).doing("echo '# Draft.' >> test_calc.sh"));
    world.run(&["--gate", "implemented=stop"], 2);
    world.sh("git checkout -q test_calc.sh");
    world.resume(&[], 0);
}

#[test]
fn an_untracked_file_back_from_the_stash_stays_out() {
    let world = world();
    world.write("notes.txt", "mine");
    world
        .script("implement", writes("git stash -qu; touch new.sh"))
        .script("review-0", verdict(&[finding("P0", "more")]))
        .script("fix-1", appends("# More.").doing("git stash pop -q"))
        .run(&[], 0);
    assert_eq!(world.sh("git status --porcelain"), "?? notes.txt");
}

#[test]
fn a_hook_that_adds_everything_does_not_get_the_user_s_files() {
    let world = world();
    world.write("../home/.config/git/ignore", "*.swp");
    world.sh(r#"for name in a.swp 'odd [*] name ' "$(printf 'new\nline')"; do echo mine > "$name"; done"#);
    world.commit(".gitignore", "!*.txt\n").write("allowed.txt", "mine");
    world.write_program(".git/hooks/pre-commit", "echo made > generated; git add -A");
    world.run(&[], 0);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\ngenerated");
}

#[test]
fn a_gate_s_by_products_stay_out() {
    let world = world_without_trials();
    world
        .commit("coverage.txt", "0\n")
        .script("review-0", verdict(&[finding("P0", "more")]))
        .script("fix-1", appends("# More."));
    assert_has(
        &world.run(&["--verify-command", "echo $$ > coverage.txt; echo $$ > junk.log"], 0),
        &["left uncommitted: coverage.txt"],
    );
    assert_eq!(world.committed(), "calc.sh");
    assert_lacks(&world.prompt("review-1"), &["- junk.log", "- coverage.txt"]);
}

#[test]
fn a_by_product_stays_out_when_the_fixer_runs_the_gate_unless_it_is_listed() {
    let gate =
        "echo $$ | tee junk.log > stamp; echo 1 > wanted.lock; . ./calc.sh; grep -q Fixed calc.sh";
    let world = world();
    let fix = appends("# Fixed.").doing(gate).listing(&["calc.sh", "wanted.lock"]);
    world.commit("stamp", "0\n").script("verify-fix-1", fix);
    world.run(&["--verify-command", gate, "--verify-runs", "1"], 0);
    assert_eq!(world.committed(), "calc.sh\nwanted.lock");
}

#[test]
fn a_file_that_a_gate_rewrites_is_still_watched_during_the_review() {
    let mut world = world_without_trials();
    // As in a large repository, looking at the working tree takes longer than making a diff.
    world.write_program(
        "../bin/slow-git",
        r#"case "$*" in *status*) sleep 0.2;; esac; exec git "$@""#,
    );
    world.set_env("VIBE_GIT_BIN", world.root.join("bin/slow-git"));
    world.commit("stamp", "0\n").script("review-0", verdict(&[]).doing("echo sneaked > stamp"));
    let gate = "grep -q sneaked stamp || echo $$ > stamp; echo gate >> ../started";
    assert_has(&world.run(&["--verify-command", gate], 6), &["being judged", "stamp"]);
    assert_eq!(world.turns(), "plan critique-0 implement gate gate gate review-0");
    world.resume(&[], 0);
    assert_has(&world.prompt("review-1"), &["+sneaked"]);
}

#[test]
fn vibe_s_own_log_is_never_committed_or_judged() {
    // The pauses give `tee` time to write.
    for logging in [">> nohup.out 2>&1", "| tee run.log"] {
        let world = world();
        world
            .script("critic", verdict(&[]).doing("sleep 0.1"))
            .with_a_fix_round(appends("# More."))
            .script("review-1", verdict(&[]).doing("sleep 0.1"));
        world.sh(&format!("$VIBE run Double {logging}"));
        assert_eq!(
            (world.state()["status"].as_str(), &*world.committed()),
            (Some("done"), "calc.sh")
        );

        world.script("fix-1", appends("# Still more."));
        world.sh(&format!("rm -f nohup.out run.log; $VIBE review --again --fix {logging}"));
        assert_eq!(
            (world.state()["status"].as_str(), &*world.committed()),
            (Some("done"), "calc.sh")
        );
    }
}

#[test]
fn a_log_that_begins_with_a_resume_stays_out_too() {
    let world = world();
    world.with_a_fix_round(appends("# More.")).run(&["--gate", "implemented=stop"], 2);
    world.sh("$VIBE resume > resume.log");
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn what_an_agent_staged_before_a_stop_is_not_taken_for_the_user_s_choice() {
    let world = world();
    world.write("notes.txt", "mine");
    world.script("implement.1", writes("git add -A; kill -INT $PPID; sleep 300")).run(&[], 130);
    world.resume(&[], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn a_commit_of_the_user_s_is_never_undone() {
    let gate = "echo new > deps.lock";
    let commit = "git commit -qam Mine";
    for (gate, at_the_stop) in
        [(gate.to_owned(), commit), (format!("{gate}; {commit} || true"), ":")]
    {
        let world = world_without_trials();
        world.commit("deps.lock", "old\n").script("implementer", appends("# More."));
        world.script("reviewer", verdict(&[finding("P0", "more")]));
        world.run(&["--verify-command", &gate, "--max-review-rounds", "1"], 3);
        world.sh(at_the_stop);
        world
            .script("implementer", writes("echo \"# $VIBE_TURN\" >> calc.sh"))
            .script("review-1", verdict(&[finding("P0", "again")]))
            .script("reviewer", verdict(&[]))
            .resume(&["--max-review-rounds", "5"], 0);
        assert_eq!(world.sh("git show HEAD:deps.lock; git status --porcelain"), "new", "{gate}");
    }
}

#[test]
fn a_stop_does_not_make_vibe_forget_a_gate_s_by_products() {
    let (world, gate) = (world_without_trials(), "echo $$ > coverage.xml");
    world.script("review-0", says("Looks fine.")).run(&["--verify-command", gate], 1);
    world.with_a_fix_round(appends("# More.").doing(gate)).resume(&[], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn what_a_refusing_hook_writes_is_not_the_fixer_s() {
    let world = world();
    world.write_program(".git/hooks/pre-commit", "echo $$ > lint.log; grep -q Fixed calc.sh");
    world.script("verify-fix-1", appends("# Fixed.")).run(&[], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn a_branch_that_the_agent_visits_keeps_its_commits() {
    let world = world();
    world.sh("git switch -qc wip; touch wip; git add wip; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm WIP; git switch -q main");
    world.script("implement", appends(DOUBLE).doing("git switch -q wip")).run(&[], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn a_file_that_the_user_makes_during_the_review_is_like_any_other_of_theirs() {
    let world = world();
    let meanwhile = "echo mine > diary.txt; echo mine > helper.sh";
    world
        .script("review-0", verdict(&[finding("P0", "more")]).doing(meanwhile))
        .script("fix-1", writes("echo more >> helper.sh; git add -A"));
    assert_lacks(&world.run(&["--verify-runs", "1"], 0), &["left uncommitted"]);
    assert_eq!(world.committed(), "calc.sh\nhelper.sh");
}

#[test]
fn adding_everything_does_not_bring_an_untouched_by_product_in() {
    let world = world_without_trials();
    world.with_a_fix_round(appends("# More.").doing("git stash -qu; git stash pop -q; git add -A"));
    world.run(&["--verify-command", "echo $$ > junk.log"], 0);
    assert_eq!(world.committed(), "calc.sh");
}

#[test]
fn commits_that_the_user_takes_off_the_branch_are_made_again() {
    let world = world_without_trials();
    world.script("implement", writes("touch new.sh")).run(&["--gate", "implemented=stop"], 2);
    world.sh("git reset -q main");
    world.resume(&[], 0);
    assert_eq!(world.committed(), "new.sh");
}

#[test]
fn what_a_refusing_hook_adds_is_committed_as_it_would_be_for_the_user() {
    let world = world();
    let hook = "test -f made || echo made > made; git add made && grep -q Fixed calc.sh";
    world.write_program(".git/hooks/pre-commit", hook);
    world.script("verify-fix-1", appends("# Fixed.")).run(&[], 0);
    assert_eq!(world.committed(), "calc.sh\nmade");
}

#[test]
fn a_finished_turn_s_files_outlast_a_stash_during_the_stop_that_it_caused() {
    let world = world_without_trials();
    world.script("implement", writes("echo new > new.sh; git init -q inner")).run(&[], 6);
    world.sh("rm -rf inner; git stash -qu; git stash pop -q; echo mine > later.txt");
    world.resume(&[], 0);
    assert_eq!(world.committed(), "new.sh");
}

#[test]
fn a_deleted_file_that_a_gate_makes_again_stays_deleted() {
    let world = world_without_trials();
    world.commit("stamp", "0\n").script("implement", writes("rm stamp"));
    world.with_a_fix_round(appends("# More.")).run(&["--verify-command", "echo 1 > stamp"], 0);
    assert_eq!(world.sh("git status --porcelain"), "?? stamp");
}

#[test]
fn a_review_names_the_empty_file_that_it_takes_for_its_log() {
    let world = world();
    world.sh("echo '# Mine.' >> calc.sh");
    let output = world.sh("touch empty; $VIBE review");
    assert_has(&output, &["not in the change: empty"]);
}

#[test]
fn commits_that_the_agent_makes_on_an_older_branch_are_not_passed_over() {
    let world = world();
    world.sh("git switch -qc wip; touch wip; git add wip; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm WIP; git switch -q main");
    let turn = "git switch -q wip; touch half; git add half; git commit -qm Half; touch rest";
    assert_has(&world.script("implement", writes(turn)).run(&[], 6), &["would stay behind"]);
}

#[test]
fn an_ignored_cache_in_a_submodule_is_no_work_and_a_new_file_is() {
    let world = world();
    world.with_a_submodule().commit(".gitignore", "cache/\n");
    let turn = "mkdir library/cache; touch library/cache/x library/new";
    let output = world.script("implement", appends(DOUBLE).doing(turn)).run(&[], 6);
    assert_has(&output, &["nor review: library/new."]);
    world.sh("rm library/new");
    world.resume(&[], 0);
}

#[test]
fn the_summary_says_when_an_agent_s_own_commit_holds_the_user_s_files() {
    let world = world();
    world.write("notes.txt", "mine");
    world.script("implement", appends(DOUBLE).doing("git add -A; git commit -qm All"));
    assert_has(&world.run(&[], 0), &["a push would publish them: notes.txt"]);
    assert_eq!(world.sh("git status --porcelain"), "?? notes.txt");
}
