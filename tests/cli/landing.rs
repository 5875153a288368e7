//! What becomes of a run afterwards: `diff`, `merge`, `pr`, `discard`, and the commands that its
//! summary suggests.

use serde_json::{Value, json};

use crate::support::*;
use crate::{assert_has, assert_lacks, world_without_trials as world};

const ON_MAIN: &str = "* main";
const MOVE_MAIN: &str =
    "git switch -q main; echo x > other.txt; git add other.txt; git commit -qm Other";

impl World {
    fn discard(&self, exit: i32) -> String {
        self.vibe(&["discard", &self.id(), "--yes"], exit)
    }

    fn branch(&self) -> String {
        self.state()["branch"].as_str().unwrap().to_owned()
    }

    /// HEAD, the refs, the index and every file.
    fn everything(&self) -> String {
        self.sh("git branch; git for-each-ref | grep -v /landed; git worktree list; git status --porcelain
            find . -name .git -prune -o -name .vibe -prune -o -type f -exec cksum {} + | sort")
    }

    /// Gives the user an uncommitted edit and deletion, and untracked files that the run commits,
    /// deletes and leaves alone.
    fn with_work_in_progress(&self) -> &Self {
        self.commit("notes.txt", "one\n").commit("old.txt", "old\n");
        self.sh("echo two >> notes.txt; rm old.txt; mkdir mine
            echo draft > mine/draft.txt; echo scratch > scratch.txt; echo diary > diary.txt");
        let edits = "echo changed > mine/draft.txt; rm -f scratch.txt; echo new > new.txt";
        let files = ["calc.sh", "mine/draft.txt", "new.txt"];
        self.script("implementer", appends(DOUBLE).doing(edits).listing(&files))
    }

    /// Runs `command`, killing vibe just after the `nth` git that it starts. Returns whether there
    /// was such a git.
    fn kill_after_git(&self, nth: usize, command: &[&str]) -> bool {
        self.write_program(
            "../bin/fatal-git",
            &format!(
                r#"git "$@"; code=$?; n=1
                until mkdir "$STAGE/git-$n" 2> /dev/null; do n=$((n + 1)); done
                [ $n = {nth} ] && kill -9 $PPID; exit $code"#
            ),
        );
        let mut vibe = self.vibe_command(command);
        let output = vibe.env("VIBE_GIT_BIN", self.root.join("bin/fatal-git")).output().unwrap();
        std::assert_matches!(output.status.code(), None | Some(0), "{}", both_streams(&output));
        output.status.code().is_none()
    }

    /// Calls `attempt` with 1, 2 and so on, each time in the repository as it is now, until it
    /// returns false.
    fn at_every_step(&self, attempt: impl Fn(usize) -> bool) {
        self.sh("cp -pR . ../saved");
        for nth in 1.. {
            if !attempt(nth) {
                assert!(nth > 2, "nothing was killed");
                break;
            }
            self.sh("rm -rf ../git-* .git .vibe ./*; cp -pR ../saved/. .");
        }
    }
}

/// The commands at the end of a summary.
fn suggested(output: &str) -> Vec<String> {
    let (_, next) = output.rsplit_once("  Next ").unwrap_or_else(|| panic!("{output}"));
    next.lines().map(|line| line.trim().to_owned()).filter(|it| it.starts_with("vibe ")).collect()
}

fn as_typed(command: &str) -> String {
    command.replacen("vibe", "$VIBE", 1)
}

#[test]
fn a_run_is_read_and_landed_with_the_commands_of_its_summary() {
    let world = world();
    let summary = world.sh(&format!("cd ..; $VIBE run '{TASK}' -q -C repo"));
    let next = suggested(&summary);
    assert_eq!(next, ["diff", "merge", "discard"].map(|it| format!("vibe {it} double -C repo")));
    assert_eq!(summary.matches(&world.id()).count(), 2, "{summary}");
    assert_has(&world.sh(&format!("cd ..; {}", as_typed(&next[0]))), &[&format!("+{DOUBLE}")]);
    world.sh(&format!("echo '# Mine.' >> test_calc.sh; cd ..; {}", as_typed(&next[1])));
    assert_eq!(world.sh("git branch --show-current; git status -s"), "main\n M test_calc.sh");
    assert_has(&world.sh("git show main:calc.sh"), &[DOUBLE]);
    insta::assert_snapshot!(world.transcript(&[
        &["merge"],
        &["discard", "double"],
        &["discard", "double", "--yes"],
        &["discard", "double", "--yes"],
        &["diff", "double"],
    ]));
    assert_has(&world.sh("cat calc.sh test_calc.sh"), &[DOUBLE, "# Mine."]);
}

#[test]
fn a_name_never_passes_to_another_run() {
    let world = world();
    world.run(&[], 0);
    world.discard(0);
    let next = suggested(&world.run(&[], 0));
    assert_has(&world.vibe(&["discard", "double", "--yes"], 1), &["several runs", "(deleted)"]);
    assert_has(&world.sh(&as_typed(&next[0])), &[DOUBLE]);
}

#[test]
fn suggested_commands_keep_the_flags() {
    let world = world();
    world.script("reviewer", verdict(&[finding("P0", "wrong")]));
    world.sh("git switch -qc work; echo '# Mine.' >> calc.sh; git commit -qam Mine");
    let flags = "--verify-command 'sh test_calc.sh' --verify-timeout 2";
    let next = suggested(&world.sh(&format!("$VIBE review {flags} --skip-probe || :")));
    assert_eq!(next[1], format!("vibe review --base main --fix {flags} --skip-probe"));

    world.script("review-1", verdict(&[])).sh(&as_typed(&next[1]));
    let main = world.sh("git rev-parse main");
    assert_has(&world.vibe(&["merge"], 0), &["into work"]);
    assert_eq!(world.sh("git branch --show-current; git rev-parse main"), format!("work\n{main}"));
}

#[test]
fn diff_takes_git_s_options_and_paths() {
    let world = world();
    assert_has(&world.vibe(&["diff"], 1), &["no run has changed"]);
    world.script("implementer", writes("mkdir lib; echo new > lib/new.txt; echo '#' >> calc.sh"));
    world.run(&["--worktree"], 0);
    world.vibe(&["plan", "Something else"], 0);
    assert_eq!(world.sh("$VIBE diff -- --name-only"), "calc.sh\nlib/new.txt");
    assert_eq!(world.sh("$VIBE diff double -- lib --name-only"), "lib/new.txt");
    assert_eq!(world.sh("$VIBE diff -- --name-only -S new"), "lib/new.txt");
    assert_eq!(world.sh("mkdir lib; cd lib; $VIBE diff -- --name-only -- ."), "lib/new.txt");
    assert_has(&world.vibe(&["diff", "else"], 6), &["changed nothing"]);
    assert_has(&world.vibe(&["merge", "else"], 6), &["vibe resume else --implement"]);
}

#[test]
fn merge_lands_only_the_tree_that_was_verified() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    assert_has(&world.vibe(&["merge"], 6), &["has not finished", "vibe resume double"]);
    world.resume(&[], 0);

    world.sh("echo '# Mine.' >> calc.sh; git commit -qam 'A word of mine'");
    assert_has(&world.vibe(&["merge"], 6), &["not been verified", "vibe resume double"]);
    assert_has(&world.vibe(&["discard", "double"], 2), &["A word of mine", "pass --yes"]);

    world.sh(&format!("git reset -q --hard HEAD~; {MOVE_MAIN}"));
    let before = world.everything();
    assert_has(&world.vibe(&["merge", "--squash"], 6), &["vibe resume double --update"]);
    assert_eq!(suggested(&world.vibe(&["show"], 0))[1], "vibe resume double --update");
    assert_eq!(world.everything(), before);

    // New commits that leave the files as they were do not change the result.
    world.sh("git revert --no-edit HEAD");
    world.vibe(&["merge"], 0);
    assert_eq!(world.sh(&format!("git diff main {0}; git log main..{0}", world.branch())), "");
}

#[test]
fn merge_does_not_bring_back_a_commit_that_was_dropped() {
    let world = world();
    world.commit("mistake.txt", "oops").run(&[], 0);
    world.sh("git branch -f main main~");
    assert_has(&world.vibe(&["merge"], 6), &["taken off main", "git rebase --onto main"]);
    world.vibe(&["merge", "--into", "main"], 0);
}

#[test]
fn an_unverified_or_uncommitted_run_lands_only_when_the_user_says_so() {
    let world = world();
    world.sh("git rm -q vibe.config.json test_calc.sh; git commit -qm 'No tests'");
    let next = suggested(&world.run(&["--set", "git.commitEachRound=false"], 7));
    assert_lacks(&next.concat(), &["merge"]);
    assert_has(&world.vibe(&["merge"], 6), &["git.commitEachRound is off"]);
    world.sh("git commit -qam Double");
    assert_has(&world.vibe(&["merge"], 6), &["ended unverified", "vibe merge double --unverified"]);
    world.vibe(&["merge", "--unverified"], 0);
    assert_eq!(world.sh("git log -1 --format=%s main"), "Double");
}

#[test]
fn merge_writes_over_nothing_of_the_user_s() {
    let world = world();
    let edits = "echo '#' >> calc.sh; echo new > new.txt; echo new > hidden.txt";
    world.script("implementer", writes(edits)).run(&["--worktree"], 0);
    world.sh("echo '# Mine.' >> calc.sh; echo mine > new.txt; echo mine > hidden.txt
        echo hidden.txt >> .git/info/exclude; git config merge.autoStash true");
    let before = world.everything();
    assert_has(&world.vibe(&["merge"], 6), &["in the way: calc.sh, hidden.txt, new.txt"]);
    assert_eq!(world.everything(), before);

    world.sh("git checkout -q calc.sh; rm new.txt");
    assert_has(&world.vibe(&["merge"], 6), &["in the way: hidden.txt"]);
    // This is what a git that was killed in the middle of the merge leaves.
    world.sh(&format!(
        "rm hidden.txt; git show {}:calc.sh > calc.sh; echo new > new.txt",
        world.branch()
    ));
    world.vibe(&["merge"], 0);
    assert_eq!(world.sh(&format!("git status -s; git diff {}", world.branch())), "");
}

#[test]
fn merge_finds_the_origin_wherever_it_is_checked_out() {
    let world = world();
    world.run(&[], 0);
    world.sh("git worktree add -q ../other main");
    assert_has(&world.vibe(&["merge"], 0), &["Merged 1 commit into main", "stays where it is"]);
    assert_has(&world.sh("cat ../other/calc.sh"), &[DOUBLE]);
    assert_eq!(world.sh("git -C ../other status -s"), "");
    assert_has(&world.discard(0), &["goes to a detached HEAD"]);
}

#[test]
fn a_squash_goes_through_hooks_and_signing() {
    let world = world();
    world.script("review-0", verdict(&[finding("P0", "undocumented")]));
    let fix = appends("# Doubles.").reporting(json!({"commit_subject": "Document double"}));
    world.script("fix-1", fix).run(&[], 0);
    world.write_program(
        ".git/hooks/commit-msg",
        r#"[ -e ../lenient ] || { echo Too long; exit 1; }; printf '\nChecked: yes\n' >> "$1""#,
    );
    assert_has(&world.vibe(&["merge", "--squash"], 6), &["Too long", "--squash -m"]);

    world.write_program("../bin/gpg", "exit 1");
    world.sh(
        "touch ../lenient; git config commit.gpgSign true; git config gpg.program $STAGE/bin/gpg",
    );
    assert_has(&world.vibe(&["merge", "--squash"], 1), &["sign"]);
    assert_eq!(world.sh("git rev-list --count main"), "1");
    world.write_program(
        "../bin/gpg",
        r"cat > /dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo a-signature",
    );
    world.vibe(&["merge", "--squash"], 0);
    let commit = world.sh("git cat-file commit main");
    assert_has(&commit, &["a-signature", "Add double\n\n- Document double\n", "Checked: yes"]);
    assert_eq!(world.sh("git rev-list --count main; git status -s"), "2");

    world.sh("git config commit.gpgSign false; echo '# Later.' >> calc.sh; git commit -qam Later");
    assert_has(&world.vibe(&["merge", "--squash"], 0), &["already on main"]);
}

#[test]
fn a_message_without_a_squash_makes_a_merge_commit() {
    let world = world();
    world.run(&[], 0);
    world.vibe(&["merge", "-m", "Take double"], 0);
    assert_eq!(world.sh("git log --merges --format=%s main"), "Take double");
}

#[test]
fn runs_that_build_on_each_other_land_in_order() {
    let world = world();
    world.run(&[], 0);
    let first = world.branch();
    world.script("implementer", appends("# Halves.")).vibe(&["run", "Add a half function"], 0);
    world.vibe(&["merge", "double"], 0);
    assert_has(&world.vibe(&["merge", "half"], 0), &["Merged 1 commit into main"]);
    assert_lacks(&world.sh(&format!("git show {first}:calc.sh")), &["Halves"]);

    world.script("implementer", appends("# Thirds.")).vibe(&["run", "Add a third function"], 0);
    world.script("implementer", appends("# Fifths.")).vibe(&["run", "Add a fifth function"], 0);
    assert_has(&world.vibe(&["discard", "third", "--yes"], 0), &["on other branches", "fifth"]);
    assert_has(&world.vibe(&["merge"], 6), &["vibe merge fifth --into <branch>"]);
    world.vibe(&["merge", "--into", "main"], 0);
    assert_has(&world.sh("git show main:calc.sh"), &["Halves", "Thirds", "Fifths"]);
}

#[test]
fn work_that_builds_on_a_squash_lands_without_an_update() {
    let world = world();
    world.run(&[], 0);
    let half = appends("# Halves.").reporting(json!({"commit_subject": "Add half"}));
    world.script("implementer", half).vibe(&["run", "Add a half function"], 0);
    world.sh("$VIBE merge double --squash; $VIBE merge half --squash");
    assert_eq!(world.sh("git log --format=%s main"), "Add half\nAdd double\nStart");
}

#[test]
fn a_merge_that_is_killed_after_any_step_can_be_repeated() {
    for flags in [&[][..], &["--worktree"]] {
        let world = world();
        world.run(flags, 0);
        world.at_every_step(|nth| {
            let was_killed = world.kill_after_git(nth, &["merge", "--squash"]);
            world.vibe(&["merge", "--squash"], 0);
            let found = world.sh("git branch --show-current; git log --format=%s; git status -s");
            assert_eq!(found, "main\nAdd double\nStart", "{nth}");
            was_killed
        });
    }
}

#[test]
fn discard_puts_the_checkout_back_as_it_was() {
    let no_commits = ["--set", "git.commitEachRound=false"];
    for (flags, afterwards) in [
        (&[][..], ":"),
        (&[], "git switch -q main"),
        (&no_commits, ":"),
        (&[&no_commits[..], &["--no-branch"]].concat(), ":"),
        (&["--worktree"], ":"),
        (&[&no_commits[..], &["--worktree"]].concat(), ":"),
    ] {
        let world = world();
        let before = world.with_work_in_progress().everything();
        if flags.contains(&"--worktree") {
            world.script("implementer", appends(DOUBLE));
        }
        world.run(&[flags, &["--allow-dirty"]].concat(), 0);
        world.sh(afterwards);
        world.sh("echo y | $VIBE discard double");
        assert_eq!(world.everything(), before, "{flags:?} {afterwards}");
        let left = world.sh("find .vibe .git ~ -path '*double*'; find .git -path '*/verdicts/*'");
        assert!(left.lines().all(|path| path.starts_with(".git/vibe/deleted/")), "{left}");
    }
}

#[test]
fn discard_undoes_changes_of_every_shape() {
    let world = world();
    world.with_a_submodule().commit("folder/a b.txt", "a\n").commit("file", "f\n");
    world.commit(".gitattributes", "*.txt text eol=crlf\n").commit(".gitignore", "*.log\n");
    world.sh("rm folder/*; git checkout -q folder; ln -s calc.sh link; git pack-refs --all");
    let before = world.everything();
    let edits = "rm -r folder file link; echo x > folder; mkdir file; echo x > file/inner
        ln -s file link; chmod +x calc.sh; echo '#' >> calc.sh
        git -C library commit -q --allow-empty -m Two";
    world.script("implementer", writes(edits)).run(&[], 0);
    world.write("file/only.log", "only copy");
    assert_has(&world.discard(6), &["in the way: file."]);
    world.sh("rm file/only.log");
    world.discard(0);
    world.sh("git submodule -q update; [ ! -x calc.sh ]; [ $(readlink link) = calc.sh ]");
    assert_eq!(world.everything(), before);
}

#[test]
fn a_discard_that_is_killed_after_any_step_can_be_repeated() {
    let world = world();
    let before = world.with_work_in_progress().everything();
    world.run(&["--allow-dirty"], 0);
    let id = world.id();
    world.at_every_step(|nth| {
        let was_killed = world.kill_after_git(nth, &["discard", &id, "--yes"]);
        world.vibe(&["discard", &id, "--yes"], 0);
        assert_eq!(world.everything(), before, "{nth}");
        assert!(world.runs().is_empty());
        was_killed
    });
}

#[test]
fn discard_never_deletes_uncommitted_or_ignored_work() {
    let world = world();
    world.commit(".gitignore", "local.cfg\n").write("local.cfg", "only copy");
    world.run(&[], 0);
    world.sh("git add -f local.cfg; git commit -qm Config; echo '# Mine.' >> calc.sh");
    assert_has(&world.discard(6), &["in the way: calc.sh"]);
    world.sh("git add calc.sh; git show HEAD:calc.sh > calc.sh");
    assert_has(&world.discard(6), &["in the way: calc.sh"]);
    world.sh("git reset -q; echo '# Mine.' >> test_calc.sh");
    world.discard(0);
    assert_eq!(world.sh("git branch; git status -s"), "* main\n M test_calc.sh");
    assert_eq!(world.sh("cat local.cfg"), "only copy");

    world.run(&["--worktree"], 0);
    world.sh(&format!("cd {WORKTREES}/*/*; echo mine > mine.txt"));
    assert_has(&world.discard(6), &["uncommitted work: mine.txt"]);
    world.sh(&format!("cd {WORKTREES}/*/*; rm mine.txt; $VIBE discard {} --yes", world.id()));
    assert_eq!(world.sh("git branch"), ON_MAIN);
}

#[test]
fn files_that_have_no_place_after_a_discard_are_copied_out() {
    let world = world();
    world
        .with_work_in_progress()
        .sh("echo staged > calc.sh; git add calc.sh; git show HEAD:calc.sh > calc.sh");
    world.run(&["--allow-dirty"], 0);
    world.sh("git switch -q main; echo theirs > notes.txt; git commit -qam Notes
        mkdir -p mine; echo newer > mine/draft.txt");
    assert_has(&world.discard(0), &["Earlier versions of your files are in"]);
    assert_eq!(world.sh("cat notes.txt mine/draft.txt scratch.txt"), "theirs\nnewer\nscratch");
    let kept = "cd .git/vibe/kept/*; cat files/notes.txt files/mine/draft.txt staged/calc.sh";
    assert_eq!(world.sh(kept), "one\ntwo\ndraft\nstaged");
}

#[test]
fn discard_refuses_a_live_run_and_clears_up_after_a_killed_one() {
    let world = world();
    let hang = "echo half > half.txt; touch ../agent; sleep 600";
    world.script("implementer", lists(&[]).doing(hang));
    let mut vibe = world.start(&["run", TASK]);
    world.await_file("agent");
    assert_has(&world.discard(1), &["It is running"]);
    vibe.kill().and_then(|()| vibe.wait()).unwrap();
    assert_has(&world.discard(0), &["unfinished turn: half.txt", "that it left running"]);
    assert_eq!(world.sh("git branch; git status -s"), "* main\n?? half.txt");
}

#[test]
fn discard_leaves_the_user_s_branches_and_their_commits() {
    let world = world();
    world.sh("git switch -qc work; echo '# Mine.' >> calc.sh; git commit -qam Mine");
    world.sh("echo '# More.' >> calc.sh; echo draft > draft.txt");
    let before = world.everything();
    world.vibe(&["review"], 0);
    world.discard(0);
    world.script("review-0", verdict(&[finding("P0", "wrong")])).vibe(&["review", "--fix"], 0);
    world.discard(0);
    assert_eq!(world.everything(), before);

    world.sh("git commit -qam More");
    world.script("review-0", verdict(&[])).run(&["--no-branch"], 0);
    assert_has(&world.vibe(&["merge"], 0), &["already on work"]);
    assert_has(&world.discard(0), &["its commits on work", "git revert"]);
    assert_eq!(world.sh("git log -1 --format=%s"), "Add double");
}

#[test]
fn a_fork_and_its_parent_are_discarded_apart() {
    let world = world();
    world.run(&[], 0);
    let parent = world.id();
    world.vibe(&["fork", &parent, "--at", "2"], 0);
    world.resume(&[], 0);
    world.vibe(&["discard", &parent, "--yes"], 0);
    assert_has(&world.vibe(&["diff"], 0), &[DOUBLE]);
    world.discard(0);
    assert_eq!(world.sh("git branch; git status -s"), ON_MAIN);
}

#[test]
fn the_first_commits_of_a_repository_are_merged_or_discarded() {
    for (staged, command, tracked) in [
        ("", "merge", "main\ncalc.sh"),
        ("", "discard double --yes", "main"),
        ("test_calc.sh", "merge", "main\ncalc.sh\ntest_calc.sh"),
        ("test_calc.sh", "discard double --yes", "main"),
    ] {
        let world = world();
        world.sh(&format!("rm -rf .git calc.sh; git init -qb main; git add -- {staged}"));
        world.script("implementer", writes("echo 'add() { echo $(($1 + $2)); }' > calc.sh"));
        world.run(&["--allow-dirty"], 0);
        world.sh(&format!("$VIBE {command}; [ -f test_calc.sh ]"));
        assert_eq!(world.sh("git branch --show-current; git ls-files"), tracked);
    }
}

#[test]
fn clean_drops_the_refs_of_deleted_runs_only() {
    let world = world();
    world.sh("git worktree add -q ../other; $VIBE -C ../other run 'Work elsewhere'");
    world.run(&["--worktree"], 0);
    world.sh(&format!("rm -r {}", world.dir().display()));
    world.vibe(&["run", "Work that stays"], 0);
    assert_has(&world.vibe(&["clean"], 0), &["Dropped the refs of 1 deleted run"]);
    let refs = world.sh("git for-each-ref refs/vibe");
    assert_has(&refs, &["elsewhere/start", "stays/start"]);
    assert_lacks(&refs, &["double"]);
}

/// A bare repository for a remote, and a `gh` that logs its calls and knows the pull request in `pr`.
fn world_with_a_remote() -> World {
    let mut world = world();
    world.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main",
    );
    world.write_program(
        "../bin/gh",
        r#"echo "$*" >> "$STAGE/gh"
        case $2 in view) cat "$STAGE/pr" ;; create) echo https://example.invalid/pull/1 ;; esac"#,
    );
    world.set_env("VIBE_GH_BIN", world.root.join("bin/gh"));
    world
}

#[test]
fn pr_opens_a_draft_and_updates_it_once_the_run_is_done() {
    let world = world_with_a_remote();
    world.run(&["--gate", "implemented=stop"], 2);
    assert_lacks(&world.sh("git ls-remote origin"), &["vibe/"]);
    assert_has(&world.vibe(&["pr"], 0), &["Opened a draft pull request: https://example.invalid"]);
    assert_eq!(suggested(&world.resume(&[], 0))[2], "vibe pr double");
    world.write("../pr", json!({"url": "URL", "state": "OPEN", "isDraft": true}).to_string());
    assert_has(&world.vibe(&["pr"], 0), &["Updated the pull request: URL"]);
    let tip = world.sh("git rev-parse HEAD");
    world.write("../pr", json!({"url": "URL", "state": "MERGED", "headRefOid": tip}).to_string());
    assert_has(&world.vibe(&["pr"], 0), &["has been merged"]);
    insta::assert_snapshot!(world.steady(&world.log("gh").join("\n")));
    assert_has(&world.discard(0), &["on other branches: origin/vibe/"]);
    assert_has(&world.sh("git ls-remote origin"), &[&tip]);
}

#[test]
fn a_base_that_only_the_remote_has_is_where_the_change_goes() {
    for base in ["origin/dev", "dev"] {
        let world = world_with_a_remote();
        world.sh("git switch -qc dev");
        world.commit("dev.txt", "Dev.");
        world.sh("git push -q origin dev; git switch -q main; git branch -qD dev");
        assert_has(&world.run(&["--base", base], 0), &["Made dev from origin/dev"]);
        assert_lacks(&world.vibe(&["pr"], 0), &["has not been pushed"]);
        assert_has(&world.log("gh").join("\n"), &["--base dev"]);
        world.vibe(&["merge"], 0);
        assert_eq!(world.sh("git diff --name-only dev@{upstream} dev"), "calc.sh");
    }
}

#[test]
fn pr_replaces_only_the_commits_that_it_pushed() {
    let world = world_with_a_remote();
    world.run(&[], 0);
    world.vibe(&["pr"], 0);
    world.sh("git commit -q --amend -m 'Double it'");
    world.vibe(&["pr"], 0);
    let remote_subject = format!("git -C ../origin log -1 --format=%s {}", world.branch());
    assert_eq!(world.sh(&remote_subject), "Double it");

    world.sh(&format!(
        "git clone -qb {} ../origin ../theirs; cd ../theirs
        git commit -q --allow-empty -m Theirs --author 'Other <other@example.invalid>'; git push -q",
        world.branch()
    ));
    world.sh("git fetch -q; git commit -q --amend -m 'Double them'");
    assert_has(&world.vibe(&["pr"], 1), &["could not push", "git pull"]);
    world.sh("git reset -q --hard @{upstream}; $VIBE pr; git reset -q --hard HEAD~");
    world.vibe(&["pr"], 1);
    assert_eq!(world.sh(&remote_subject), "Theirs");
}

#[test]
fn pr_says_what_to_type_without_gh_and_never_pushes_the_default_branch() {
    let world = world_with_a_remote();
    let subject = "Don't $(touch pwned)";
    world.script("implementer", appends(DOUBLE).reporting(json!({"commit_subject": subject})));
    world.run(&[], 0);
    let said = world
        .sh("mkdir ../few; ln -s $(command -v git) ../few; VIBE_GH_BIN= PATH=$STAGE/few $VIBE pr");
    let (_, command) = said.split_once("Next").unwrap();
    world.sh(&format!("PATH=$STAGE/bin:$PATH; {command}; [ ! -e pwned ]"));
    assert_has(&world.log("gh").concat(), &[subject, "--base main"]);

    world.sh("git switch -q main");
    world.run(&["--no-branch"], 0);
    assert_has(&world.vibe(&["pr"], 6), &["committed to main itself"]);
}

#[test]
fn a_script_gets_the_questions_and_answers_them() {
    let world = world();
    let questions = [question("Strings too?", true), question("Round up?", true)];
    world
        .script("plan", plan("Add double.", &questions))
        .script("answerer", answers(&[None, None]));
    let last_event =
        |output: String| -> Value { serde_json::from_str(output.lines().last().unwrap()).unwrap() };
    let ended = last_event(world.run(&["--json"], 2));
    let second = json!({"number": 2, "question": "Round up?", "options": ["yes", "no"], "recommended": "yes"});
    assert_eq!(ended["questions"][1], second);

    for (wrong, problem) in [
        ("3=x", "no question 3"),
        ("0=x", "no question 0"),
        ("x", "1=yes"),
        ("2=", "blank"),
        ("1=y", "twice"),
    ] {
        assert_has(
            &world.vibe(&["answer", "--answer", "1=Lost", "--answer", wrong], 1),
            &[problem],
        );
    }
    assert_lacks(&world.read("NEEDS-INPUT.md"), &["Lost"]);
    world.vibe(&["answer", "--answer", "1=Only if x=1", "--answer", "2=2"], 0);
    let ended = last_event(world.resume(&["--json"], 0));
    assert_eq!((&ended["branch"], &ended["questions"]), (&json!(world.branch()), &json!([])));
    assert_has(&world.prompt("revise-1"), &["The user: Only if x=1", "The user: no"]);
}

#[test]
fn the_latest_run_may_be_one_without_a_plan() {
    let world = world();
    world.run(&["--no-plan"], 0);
    assert_has(&world.vibe(&["diff"], 0), &[DOUBLE]);
    world.vibe(&["merge"], 0);
    assert_has(&world.sh("git show main:calc.sh"), &[DOUBLE]);
}
