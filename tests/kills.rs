//! Kills runs at 1,000 seeded random instants: `cargo test --test kills`.

mod support;

use std::process::Child;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use support::{DOUBLE, TASK, World, appends, finding, lists, small_plan, verdict};

/// Makes a world, and checks the end of its run.
type Scenario = (fn() -> World, fn(&World, &str));

const EVERY_LOOP: Scenario = (every_loop, assert_every_loop);

fn world() -> World {
    World::with_binary(env!("CARGO_BIN_EXE_vibe"), &std::env::temp_dir())
}

fn every_loop() -> World {
    let world = world();
    // From the first fix on, the tests need a new file that the fixer forgets to list.
    let needs_it = "grep -q new.sh test_calc.sh || echo '. ./new.sh' >> test_calc.sh";
    let fix = appends("# Doubles a number.")
        .doing(&format!("echo : > new.sh; {needs_it}"))
        .listing(&["calc.sh", "test_calc.sh"]);
    world.script_every_loop().script("fix-1", fix).script("fix-1-files", lists(&["new.sh"]));
    world
}

#[test]
fn a_run_in_the_checkout_resumes_to_the_same_end() {
    kill_and_resume(EVERY_LOOP, &["run", TASK], 350, 7);
}

#[test]
fn a_run_in_a_worktree_resumes_to_the_same_end() {
    kill_and_resume(EVERY_LOOP, &["run", TASK, "--worktree"], 350, 8);
}

#[test]
fn a_draft_that_is_kept_resumes_to_the_same_end() {
    kill_and_resume((|| drafted("P1"), assert_drafted), &["run", TASK], 150, 9);
}

#[test]
fn a_draft_that_is_reworked_resumes_to_the_same_end() {
    kill_and_resume((|| drafted("P0"), assert_drafted), &["run", TASK, "--worktree"], 150, 10);
}

/// The writer deals with zero once a prompt speaks of it, in whichever turn that is.
fn drafted(severity: &str) -> World {
    let world = world();
    let looks = "sleep 0.1; if grep -q double calc.sh; then touch $STAGE/saw-the-draft; fi";
    let zero = "grep -q zero $seen.prompt && ! grep -q Zero calc.sh && echo '# Zero.' >> calc.sh";
    world
        .script("plan", small_plan("Add double.", &[]))
        .script("revise-1", small_plan("Add double, for zero too.", &[]))
        .script("critique-0", verdict(&[finding(severity, "ignores-zero")]).doing(looks))
        .script("critic", verdict(&[]).doing(looks))
        .script("implementer", appends(DOUBLE).doing(zero));
    world
}

fn assert_drafted(world: &World, context: &str) {
    assert_eq!(world.sh("tail -n +4 ../clone/calc.sh"), format!("{DOUBLE}\n# Zero."), "{context}");
    assert!(!world.root.join("saw-the-draft").exists(), "{context}");
    let finished = world.log("finished");
    let distinct = std::collections::BTreeSet::from_iter(&finished);
    assert_eq!(distinct.len(), finished.len(), "{context}: {finished:?}");
}

fn assert_every_loop(world: &World, context: &str) {
    assert!(world.root.join("clone/new.sh").exists(), "{context}");
    world.assert_every_loop_ran_once(context);
}

fn kill_and_resume((world, assert_end): Scenario, run: &[&str], wanted_kills: usize, seed: u8) {
    let (undisturbed, start) = (world(), Instant::now());
    undisturbed.vibe(run, 0);
    let length = start.elapsed();

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut kills = 0;
    while kills < wanted_kills {
        let world = world();
        let mut delays: Vec<Duration> = Vec::new();
        // The resumes are killed too, until one gets through.
        loop {
            let mut vibe = match world.runs().is_empty() {
                true => world.start(run),
                false => world.start(&["resume", &world.id()]),
            };
            delays.push(length.mul_f64(random.random::<f64>() / 2.0));
            // Now and then there is time to recover, however slow that is.
            let is_spared = delays.len().is_multiple_of(8);
            if !is_spared {
                std::thread::sleep(delays[delays.len() - 1]);
                if random.random_ratio(1, 4) {
                    kill_children(&world, &vibe);
                }
                vibe.kill().unwrap();
            }
            let output = vibe.wait_with_output().unwrap();
            match output.status.code() {
                None => kills += 1,
                Some(0) => break,
                Some(_) => panic!("after kills at {delays:?}:\n{}", support::both_streams(&output)),
            }
            world.write(format!("notes-{}.txt", delays.len()), "The user's own.");
        }
        let context = format!("after kills at {delays:?}");
        let branch = world.state()["branch"].as_str().unwrap().to_owned();
        world.sh(&format!("rm -f notes-*; git clone -qb {branch} . ../clone"));
        let files = world.sh("cd ../clone; sh test_calc.sh >&2; git log --format= --name-only");
        assert!(!files.contains("notes"), "{context}: {files}");
        assert_end(&world, &context);
    }
}

/// Kills the git, agent or gate that is running, as a power cut would.
fn kill_children(world: &World, vibe: &Child) {
    world.sh(&format!("kill -STOP {}", vibe.id()));
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes(sysinfo::ProcessesToUpdate::All, true);
    let is_child = |process: &&sysinfo::Process| {
        process.thread_kind().is_none()
            && process.parent().map(|pid| pid.as_u32()) == Some(vibe.id())
    };
    for child in system.processes().values().filter(is_child) {
        world.sh(&format!("kill -KILL -{} || true", child.pid()));
    }
}
