//! Kills, signals, strays, locks and damaged records.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

const HANG: &str = "open_tool 7000; echo $$ > ../agent.new; mv ../agent.new ../agent; sleep 300";

/// Starts a process that leaves its session where the system has a way to, as agents' tools do.
const STRAY: &str = "$(command -v setsid) sh -c 'echo $$ >> ../strays; exec sleep 300' & until [ -s ../strays ]; do sleep 0.01; done";

fn is_alive(world: &World, pid: &str) -> bool {
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
    assert!(!pid.is_empty(), "{}", world.turns());
    system
        .process(pid.parse().unwrap())
        .is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}

#[track_caller]
fn assert_all_ended(world: &World) {
    for pid in [world.log("strays"), world.log("agent")].concat() {
        assert!(!is_alive(world, &pid), "{pid} lives on");
    }
}

fn hanging_run(world: &World) -> std::process::Child {
    world.script("implement.1", writes("echo half > new.sh").doing(STRAY).doing(HANG));
    world.script("implement.2", appends(DOUBLE).listing(&["calc.sh", "new.sh"]));
    let vibe = world.start(&["run", TASK]);
    world.await_file("agent");
    vibe
}

/// Every step but the pure ones runs a child. Each in turn kills vibe just as it has done its work.
#[test]
fn a_run_killed_after_each_step_resumes_to_the_same_end() {
    let killed_at = |child: u32| {
        let mut world = world();
        // Two children that end together may both count past the number, and one of them kills.
        let tick = format!(
            r#"echo >> "$STAGE/ticks"
            if [ $(wc -l < "$STAGE/ticks") -ge {child} ] && mkdir "$STAGE/killed" 2> /dev/null; then
                kill -9 $PPID
            fi"#
        );
        for (name, variable) in
            [("git", "VIBE_GIT_BIN"), ("claude", "VIBE_CLAUDE_BIN"), ("codex", "VIBE_CODEX_BIN")]
        {
            let real =
                if name == "git" { "git".to_owned() } else { format!("\"$STAGE/bin/{name}\"") };
            world.write_program(
                &format!("../bin/ticking-{name}"),
                &format!("{real} \"$@\"; code=$?; {tick}; exit $code"),
            );
            world.set_env(variable, world.root.join(format!("bin/ticking-{name}")));
        }
        let gate = format!("sh test_calc.sh; code=$?; {tick}; exit $code");
        world
            .configure(
                json!({"verify": {"command": gate, "runs": 2}, "codex": {"readRateLimits": false}}),
            )
            .script_every_loop();
        let was_killed = world
            .vibe_command(&["run", TASK, "--skip-probe", "--max-parallel", "1"])
            .output()
            .unwrap()
            .status
            .code()
            .is_none();
        world.resume(&["--skip-probe"], 0);
        world.assert_every_loop_ran_once(&format!("killed by child {child}"));
        assert_eq!(world.state()["tokensUsed"], 12_000, "killed by child {child}");
        was_killed
    };
    let kills_from =
        |first: u32| (first..).step_by(2).take_while(|child| killed_at(*child)).count();
    let kills = std::thread::scope(|scope| {
        let even = scope.spawn(|| kills_from(2));
        kills_from(1) + even.join().unwrap()
    });
    assert!(kills > 40);
}

#[test]
fn a_resume_ends_what_a_killed_run_left_and_recovers_its_spend() {
    let world = world();
    let mut vibe = hanging_run(&world);
    assert_has(&world.vibe(&["list"], 0), &["  running"]);
    assert_has(&world.resume(&["--force"], 1), &["It is running"]);
    assert_has(&world.run(&[], 6), &["is writing in this checkout", "--worktree"]);
    vibe.kill().unwrap();
    vibe.wait().unwrap();
    assert_has(&world.vibe(&["list"], 0), &["interrupted"]);
    assert!(is_alive(&world, &world.log("strays")[0]));
    assert_has(&world.resume(&[], 0), &["was interrupted", "Recovered 7.0k tokens"]);
    assert_all_ended(&world);
    assert_eq!(world.state()["tokensUsed"], 11_000);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\nnew.sh");
}

/// Without the environment, this is how macOS shows each of its own programs.
const UNMARKED: &str = "env -i /bin/sh -c 'echo $$ >> ../strays; exec /bin/sleep 300' & until [ -s ../strays ]; do sleep 0.01; done";

#[test]
fn a_resume_ends_what_has_no_environment() {
    let stays = "echo $$ > ../agent; kill -9 $PPID; exec env -i /bin/sleep 300";
    let in_own_session = format!("$(command -v setsid) {UNMARKED}");
    // The first stray outlives its agent, and the second is known only as its agent's child.
    for (stray, agent) in [(UNMARKED, "kill -9 $PPID; exit 1"), (&in_own_session, stays)] {
        let world = world();
        let until_recorded = "until [ -e .git/vibe/children-*/$$-* ]; do sleep 0.01; done";
        world.script("implement.1", writes(&format!("{until_recorded}; {stray}; {agent}")));
        world.start(&["run", TASK]).wait().unwrap();
        assert!(is_alive(&world, &world.log("strays")[0]));
        assert_has(&world.resume(&[], 0), &["that it left running"]);
        assert_all_ended(&world);
        assert_eq!(world.sh("find .git -name 'children-*'"), "");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_resume_spares_a_stranger_that_was_given_a_child_s_pid() {
    let world = world();
    let mut vibe = hanging_run(&world);
    vibe.kill().unwrap();
    vibe.wait().unwrap();
    let mut stranger = world.command("setsid").args(["sleep", "300"]).spawn().unwrap();
    let pid = stranger.id().to_string();
    world.sh(&format!("cd .git/vibe/children-*; touch -t 202001010001 {pid}-1577836800"));
    world.resume(&[], 0);
    assert_all_ended(&world);
    assert!(is_alive(&world, &pid));
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[test]
fn time_for_which_vibe_was_suspended_does_not_count() {
    let world = world_without_trials();
    // The first run goes on after vibe has woken, since an exit would win over any deadline.
    let gate = "if mkdir ../once; then kill -STOP $PPID; sleep 11; kill -CONT $PPID; sleep 1; fi";
    world.configure(json!({"verify": {"command": gate, "timeoutMs": 10_000}}));
    assert_lacks(&world.run(&[], 0), &["timed out"]);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

/// Puts `script` in the place of the system's program that keeps the machine awake.
fn script_inhibitor(world: &mut World, script: &str) {
    world.write_program("../bin/inhibitor", script);
    for variable in ["VIBE_SYSTEMD_INHIBIT_BIN", "VIBE_CAFFEINATE_BIN"] {
        world.set_env(variable, world.root.join("bin/inhibitor"));
    }
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_vibe_lives() {
    for ending in [":", "kill -9 $PPID; exit 1"] {
        let mut world = world();
        // On Linux this is an older version, which refuses the first set of arguments.
        let inhibitor = r#"case "$*" in *--no-ask-password*) exit 1 ;; esac
            shift $(($# - 1)); echo $$ >> $STAGE/inhibitors; exec "$1""#;
        script_inhibitor(&mut world, inhibitor);
        let sees_it = "until [ -s ../inhibitors ]; do sleep 0.01; done; kill -0 $(cat ../inhibitors) && touch ../awake";
        world.script("implement.1", appends(DOUBLE).doing(&format!("{sees_it}; {ending}")));
        world.start(&["run", TASK]).wait().unwrap();
        assert!(world.root.join("awake").exists());
        until(|| !is_alive(&world, &world.log("inhibitors")[0]));
    }
}

#[test]
fn a_machine_that_cannot_be_kept_awake_is_no_error() {
    let mut world = world();
    script_inhibitor(&mut world, "echo Access denied >&2; exit 1");
    assert_lacks(&world.run(&[], 0), &["Access denied", "awake"]);
}

#[test]
fn a_batch_file_of_npm_s_is_seen_through() {
    let mut world = world();
    let program = "node_modules/@anthropic-ai/claude-code/bin/claude.exe";
    world.write(
        "../bin/claude.cmd",
        std::fs::read(source("fixtures/shims/npm-native.cmd")).unwrap(),
    );
    world.sh(&format!("cd ../bin; chmod +x claude.cmd; mkdir -p $(dirname {program})"));
    world.write_program(&format!("../bin/{program}"), r#"exec "$STAGE/bin/claude" "$@""#);
    world.set_env("VIBE_CLAUDE_BIN", world.root.join("bin/claude.cmd"));
    world.run(&[], 0);
}

#[test]
fn a_turn_that_is_taken_again_after_a_kill_is_asked_like_any_other() {
    let world = world();
    let mut vibe = hanging_run(&world);
    vibe.kill().unwrap();
    vibe.wait().unwrap();
    world.sh("touch diary.txt forgotten.sh");
    world.script("implement-files", lists(&["forgotten.sh"])).resume(&[], 0);
    assert_has(&world.prompt("implement-files"), &["- \"diary.txt\"\n- \"forgotten.sh\"\n\n"]);
    assert_eq!(world.sh("git diff --name-only main HEAD"), "calc.sh\nforgotten.sh\nnew.sh");
    assert_eq!(world.sh("git status --porcelain"), "?? diary.txt");
}

#[test]
fn a_lock_that_the_killed_run_s_git_left_is_cleared_and_an_older_one_is_not() {
    let world = world();
    world.script("implement.1", writes("touch .git/index.lock; kill -9 $PPID; exit 1"));
    world.sh("touch -t 202001010000 .git/refs/heads/main.lock");
    world.start(&["run", TASK]).wait().unwrap();
    assert_has(&world.resume(&[], 0), &["index.lock, which its git left behind"]);
    assert_eq!(world.sh("find .git -name '*.lock'"), ".git/refs/heads/main.lock");
}

#[test]
fn a_lock_that_an_editor_holds_for_a_moment_is_waited_for() {
    let mut world = world();
    // The lock goes only once git has failed on it, whichever command meets it.
    let git = r#"git "$@" || { code=$?; rm -f .git/index.lock .git/HEAD.lock; exit $code; }"#;
    world.write_program("../bin/git-beside-an-editor", git);
    world.set_env("VIBE_GIT_BIN", world.root.join("bin/git-beside-an-editor"));
    world.script("implement", appends(DOUBLE).doing("touch .git/index.lock"));
    world.write_program(".git/hooks/pre-commit", "mkdir ../once && touch .git/HEAD.lock; true");
    world.run(&[], 0);
    assert_eq!(world.sh("git log --format=%s main..HEAD"), "Add double");
}

#[test]
fn a_config_edit_that_cannot_be_told_from_an_agent_s_is_reported() {
    let world = world();
    let mut vibe = hanging_run(&world);
    vibe.kill().unwrap();
    vibe.wait().unwrap();
    world.write("vibe.config.json", r#"{"verify": {"command": "false"}}"#);
    let (id, warning) = (world.id(), ["will not obey the change. If it is yours"]);
    assert_has(&world.vibe(&["fork", &id, "--at", "1"], 0), &warning);
    assert_has(&world.vibe(&["resume", &id], 6), &warning);
    world.vibe(&["resume", &id], 0);
}

#[test]
fn a_turn_that_finishes_after_vibe_has_died_is_not_taken_again() {
    let world = world();
    world.script(
        "implement",
        appends(DOUBLE).doing("kill -9 $PPID").and_afterwards("touch ../done"),
    );
    world.start(&["run", TASK]).wait().unwrap();
    world.await_file("done");
    world.sh("sleep 0.5; echo private > diary.txt");
    world.resume(&[], 0);
    assert_eq!(world.sh("git status --porcelain"), "?? diary.txt");
    assert_eq!(world.turns(), "plan critique-0 implement implement-files review-0");
    assert_eq!(world.state()["costUsd"], 0.03);
}

#[test]
fn signals_end_everything_and_say_how_to_go_on() {
    for (signal, exit) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let world = world();
        let vibe = hanging_run(&world);
        world.sh(&format!("kill -{signal} {}", vibe.id()));
        assert_has(&finish(vibe, exit), &["vibe resume double"]);
        assert_all_ended(&world);
        assert_eq!(world.state()["tokensUsed"], 9000);
        assert_has(&world.vibe(&["list"], 0), &["not running"]);
        world.resume(&[], 0);
    }
}

#[test]
fn a_wait_for_a_rate_limit_can_be_interrupted() {
    let world = world();
    world
        .configure(json!({"notify": {"command": "cat >> ../events; touch ../notified"}}))
        .script("plan.1", replays("claude/error-429"));
    let vibe = world.start(&["run", TASK]);
    world.await_file("notified");
    world.sh(&format!("kill -INT {}", vibe.id()));
    finish(vibe, 130);
    assert_has(&world.log("events").concat(), &["\"type\":\"rate_limited\"", "\"exitCode\":130"]);
}

#[test]
fn a_hangup_is_ignored_under_nohup() {
    let world = world();
    world.script("critic", verdict(&[]).doing("kill -HUP $PPID"));
    // This is all that `nohup` does to its command. That of macOS may fail without a console.
    world.sh("trap '' HUP; $VIBE run 'Add double'");
}

#[test]
fn neither_a_lingering_agent_nor_a_held_pipe_holds_up_the_run() {
    let world = world_without_trials();
    world.script(
        "implement",
        appends(DOUBLE).doing(STRAY).and_afterwards("echo $$ > ../agent; sleep 300"),
    );
    world.run(&["--verify-command", &format!("{STRAY}; sleep 300 &")], 0);
    assert_all_ended(&world);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_finishes_under_a_terminal_that_its_gate_cannot_reach() {
    let world = world_without_trials();
    world.configure(json!({"verify": {"command": "! (: < /dev/tty)"}}));
    world.sh("script -qec ': < /dev/tty && $VIBE run Double' /dev/null");
}

#[test]
#[cfg(target_os = "linux")]
fn no_child_can_reach_the_terminal_and_ctrl_c_still_reaches_vibe() {
    // As the session's leader, and as one of its members.
    for start in ["exec $VIBE run Double", "trap : INT; $VIBE run Double; exit"] {
        let world = world();
        let gate = "! (: < /dev/tty) && touch ../alone; touch ../waiting; sleep 300";
        world.configure(json!({"verify": {"command": gate}}));
        let keys = r"until [ -e ../waiting ]; do sleep 0.01; done; printf '\003'";
        let script = format!("({keys}) | script -qec ': < /dev/tty && {start}' /dev/null");
        assert_has(&world.sh(&format!("{script} || echo exit $?")), &["vibe resume", "exit 130"]);
        assert!(world.root.join("alone").exists(), "{start}");
    }
}

#[test]
fn a_closed_stdout_damages_nothing() {
    let world = world();
    let mut vibe = world.start(&["run", TASK, "-v"]);
    drop((vibe.stdout.take(), vibe.stderr.take()));
    assert!(vibe.wait().unwrap().success());
    assert_has(&world.read("transcript.log"), &["Done"]);
}

/// A limit on the size of files stands in for a full disk.
#[test]
fn a_state_that_cannot_be_saved_costs_no_turn() {
    let world = world();
    world.script("planner", plan(&"Add double. ".repeat(1500), &[]));
    // bash counts in KiB on every system, whereas the unit of `sh` differs.
    let limited = quoted("trap '' XFSZ; ulimit -f 20; $VIBE run 'Add double' 2>&1 || echo exit $?");
    assert_has(&world.sh(&format!("bash -c {limited}")), &["state.json", "exit 1"]);
    world.resume(&[], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn locks_give_their_verdicts() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    let lock = |host: &str, pid: u32| {
        let token = "6ba7b810-9dad-41d1-80b4-00c04fd430c8";
        json!({"pid": pid, "host": host, "startedAt": "2020-01-01T00:00:00.000Z", "id": "x", "token": token}).to_string()
    };
    let here = sysinfo::System::host_name().unwrap();
    // The last of these has a live pid, which belongs to a process that began later.
    for (text, verdict) in [
        (lock("elsewhere", 1), "unknown"),
        ("{torn".into(), "unknown"),
        (lock(&here, std::process::id()), "interrupted"),
    ] {
        world.write(world.dir().join("run.lock"), &text);
        assert_has(&world.vibe(&["list"], 0), &[verdict]);
        if verdict == "unknown" {
            assert_has(&world.resume(&[], 1), &["--force"]);
            assert_eq!(world.read("run.lock"), text);
        }
    }
    world.write(world.dir().join("run.lock"), lock("elsewhere", 1));
    world.resume(&["--force"], 0);
}

#[test]
fn a_resume_that_forces_a_lock_charges_no_turn_that_its_holder_may_own() {
    for can_be_opened in [true, false] {
        let world = world();
        world.script("implement.1", lists(&[]).doing("open_tool 7000; kill -9 $PPID; exit 1"));
        world.start(&["run", TASK]).wait().unwrap();
        let (lock, socket) = (world.dir().join("run.lock"), world.root.join("socket"));
        world.write(&lock, "{torn");
        if !can_be_opened {
            // Not even root can open a socket.
            std::os::unix::net::UnixListener::bind(&socket).unwrap();
            std::fs::rename(socket, lock).unwrap();
        }
        assert_has(&world.resume(&["--force"], 0), &["is not charged (7.0k tokens seen)"]);
    }
}

#[test]
fn a_lock_knows_its_machine_by_more_than_the_host_name() {
    let world = world();
    world.script("implement.1", writes("kill -9 $PPID; exit 1"));
    world.start(&["run", TASK]).wait().unwrap();
    let lock = world.json("run.lock");
    for (changed, verdict) in [("machine", "unknown"), ("host", "interrupted")] {
        let mut lock = lock.clone();
        lock[changed] = json!("another");
        world.write(world.dir().join("run.lock"), lock.to_string());
        assert_has(&world.vibe(&["list"], 0), &[verdict]);
    }
    world.resume(&[], 0);
}

#[test]
fn a_state_that_cannot_be_read_is_left_alone() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    let (id, good) = (world.id(), world.read("state.json"));
    let typescript =
        json!({"id": id, "task": "Old", "status": "stalled", "sessionId": "s", "costUsd": 1.5})
            .to_string();
    for (text, complaint, listed) in [
        (good[..good.len() / 2].to_owned(), format!("vibe fork {id} --at 2"), "unreadable"),
        (
            good.replace("\"turnsStarted\": 3", "\"turnsStarted\": -1"),
            "agents.turnsStarted".into(),
            "needs-input",
        ),
        (
            good.replace("\"formatVersion\": 2", "\"formatVersion\": 3"),
            "format version 3".into(),
            "needs-input",
        ),
        (typescript, "TypeScript".into(), "$1.50"),
    ] {
        world.write(world.dir().join("state.json"), &text);
        let before = world.sh("ls -l .vibe/runs/*");
        assert_has(&world.resume(&[], 1), &[&complaint]);
        assert_has(&world.vibe(&["list"], 0), &[listed]);
        assert_eq!((world.read("state.json"), world.sh("ls -l .vibe/runs/*")), (text, before));
    }
    world.write(world.dir().join("state.json"), "");
    world.vibe(&["fork", &id, "--at", "2"], 0);
    world.vibe(&["resume"], 0);
}

#[test]
fn git_clean_takes_no_record_of_any_run() {
    let world = world();
    world.vibe(&["plan", "Deleted on purpose"], 0);
    std::fs::remove_dir_all(world.dir()).unwrap();
    world.vibe(&["plan", "Kept"], 0);
    world.write(
        ".vibe/runs/20260101-000000-foreign/state.json",
        r#"{"createdAt": "2026-01-01T00:00:00Z"}"#,
    );
    let before = world.sh("find .vibe -type f | sort");
    world.script("implement.1", writes("git clean -xfdq; kill -9 $PPID").doing("exit"));
    world.script("implement", appends(DOUBLE).doing("git clean -xfdq"));
    world.start(&["run", TASK]).wait().unwrap();
    assert_has(&world.vibe(&["resume"], 0), &["put back"]);
    assert_eq!(world.sh("find .vibe -type f | grep -v double | sort"), before);
    assert_has(&world.read("transcript.log"), &["STEP plan", "Done"]);
    assert_eq!(world.turns().matches("implement").count(), 2);
}

#[test]
fn no_link_leads_out_of_a_run() {
    let world = world_without_trials();
    world.write("../outside/file", "untouched");
    let plant = "cd .vibe/runs/*; ln -s $STAGE/outside/file implementation-report.md; ln -s $STAGE/outside verify";
    world.script("implement", appends(DOUBLE).doing(&format!("({plant})")));
    assert_has(&world.run(&[], 1), &["verify is a symbolic link"]);
    assert_eq!(world.sh("grep -r . ../outside"), "../outside/file:untouched");
    world.sh("ln -s ../../../outside .vibe/runs/linked");
    for id in ["linked", "..", "../runs"] {
        assert_lacks(&world.vibe(&["resume", id], 1), &["damaged"]);
    }
}
