//! What vibe itself costs in time, memory and CPU.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;
use crate::{compare, median, middle, ms, report, settle, shell, time, world};

/// The processes that a four-turn run has to start, and its one commit.
const BY_HAND: &str = r#"
    turn() { echo prompt | VIBE_ROLE=$2 VIBE_TURN=$2 "$STAGE/bin/$1"; }
    git checkout -qb "by-hand-$$"
    turn claude planner; turn codex critic; turn claude implementer
    git add -A; git commit -qm Change
    sh calc.sh; sh calc.sh; sh calc.sh; sh calc.sh; sh calc.sh
    turn codex reviewer
"#;

/// The agent processes of preflight and of the rate-limit readings.
const PROBES: &str = r#"
    for probe in "claude --version" "claude auth" "claude -p" "claude -p" "codex --version" "codex login" \
        "codex exec" "codex sandbox" "codex app-server" "codex app-server"; do "$STAGE/bin/"$probe 2>&1 || true; done
"#;

pub fn instant_world() -> World {
    let world = world();
    world.configure(json!({"verify": {"command": ". ./calc.sh"}}));
    world
}

pub fn four_turn_run() {
    for (what, flags, probes) in [
        ("Four-turn run", &[][..], PROBES),
        ("  with --skip-probe --no-codex-limits", &["--skip-probe", "--no-codex-limits"], ""),
    ] {
        let settled = || {
            let world = instant_world();
            settle(&world);
            world
        };
        // In turns, so that a busy spell of the machine slows both.
        let pair = |_| {
            let ours = time(settled().vibe_command(&[&["run", TASK], flags].concat()));
            (ours, time(shell(&settled(), &format!("{probes}{BY_HAND}"))))
        };
        let (ours, by_hand) = (0..41).map(pair).unzip();
        compare(what, middle(ours), "shell script", middle(by_hand));
    }
}

pub fn memory() {
    let line = r"head -c 100000000 /dev/zero | tr '\0' x; echo";
    for (what, agent, gate) in [
        ("Peak memory", "", ". ./calc.sh"),
        ("  with a 100 MB line from an agent", line, ". ./calc.sh"),
        ("  with a 100 MB line from a gate", "", &format!(". ./calc.sh; {line}")),
    ] {
        let world = world();
        // The notification is the last thing that a run does, and vibe is its parent.
        let peak = "grep VmHWM /proc/$PPID/status > $STAGE/peak";
        world.configure(json!({"verify": {"command": gate}, "notify": {"command": peak}}));
        world.script("implementer", appends(DOUBLE).doing(agent)).run(&[], 0);
        let kib: f64 = world.log("peak")[0].split_whitespace().nth(1).unwrap().parse().unwrap();
        report(what, format!("{:.1} MiB", kib / 1024.0), "-".into());
    }
}

pub fn waiting() {
    let world = instant_world();
    world.script("implementer", appends(DOUBLE).doing("touch ../waiting; sleep 63"));
    let vibe = world.start(&["run", TASK]);
    world.await_file("waiting");
    let cpu_nanoseconds = || {
        let threads = fs::read_dir(format!("/proc/{}/task", vibe.id())).unwrap();
        let stats = threads
            .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    // Long enough for idle helper threads to have gone, and then for a heartbeat to fall inside.
    std::thread::sleep(Duration::from_secs(15));
    let (before, start) = (cpu_nanoseconds(), Instant::now());
    std::thread::sleep(Duration::from_secs(45));
    let share = (cpu_nanoseconds() - before) / start.elapsed().as_nanos() as f64;
    report(
        "CPU while waiting on an agent",
        format!("{:.3} %", share * 100.0),
        "of one core".into(),
    );
    finish(vibe, 0);
}

pub fn add_many_files(world: &World) {
    for number in 0..100_000 {
        world.write(
            format!("src/{}/{}/file{number}.txt", number % 50, number % 2000),
            format!("{number}\n"),
        );
    }
    // Files as young as the index would be read again by every status.
    world.sh("git config gc.auto 0; git add -A; git commit -qm Large; sleep 1.1; git status -s");
}

/// The copy must not hold up the implementer, who otherwise starts when the critique ends.
fn draft_beside_its_copy(world: &World, status: Duration) {
    let run = |draft| {
        world.script("implementer", appends(&format!("# {draft}"))).sh("sleep 1.1; git status -s");
        world.run(&["--draft", draft], 0);
    };
    let wait_after = |label| between(world, ("step_ended", label), ("step_started", "implement"));
    run("never");
    let undrafted = wait_after("critique-0");
    run("always");
    compare("  the wait before a draft's implementer", wait_after("plan"), "no draft", undrafted);
    let copy = between(world, ("step_started", "copy"), ("step_ended", "copy"));
    compare("  the copy for its critic", copy, "git status", status);
}

/// The time between two events of the latest run, each given by its type and label.
fn between(world: &World, from: (&str, &str), to: (&str, &str)) -> Duration {
    let log = world.read("events.jsonl");
    let at = |(kind, label): (&str, &str)| {
        let mut events = log.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
        let event = events.find(|it| it["type"] == kind && it["label"] == label).unwrap();
        chrono::DateTime::parse_from_rfc3339(event["at"].as_str().unwrap()).unwrap()
    };
    (at(to) - at(from)).to_std().unwrap()
}

pub fn large_repository() {
    let world = instant_world();
    add_many_files(&world);
    settle(&world);
    let status = median(9, || time(shell(&world, "git status --porcelain")));
    let mut round = 0;
    let mut measure = |command: &dyn Fn() -> std::process::Command| {
        median(5, || {
            round += 1;
            world
                .script("implementer", appends(&format!("# {round}")))
                .sh("sleep 1.1; git status -s");
            time(command())
        })
    };
    let by_hand = measure(&|| shell(&world, BY_HAND));
    let ours = measure(&|| world.vibe_command(&["run", TASK]));
    compare("A run in 100,000 files", ours, "git status", status);
    let own = ours.saturating_sub(by_hand);
    compare(&format!("  beyond the shell script's {}", ms(by_hand)), own, "git status", status);
    draft_beside_its_copy(&world, status);
    world.sh("echo '# More.' >> calc.sh");
    compare(
        "  vibe review",
        median(3, || time(world.vibe_command(&["review", "--again"]))),
        "git status",
        status,
    );
    compare(
        "  vibe doctor",
        median(3, || time(world.vibe_command(&["doctor"]))),
        "git status",
        status,
    );
}
