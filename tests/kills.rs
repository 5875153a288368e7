//! Kills a run at 200 seeded random instants: `cargo test --test kills`.

mod support;

use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use support::{TASK, World, appends};

const KILLS: usize = 200;

fn world() -> World {
    let world = World::with_binary(env!("CARGO_BIN_EXE_vibe"), &std::env::temp_dir());
    // A new file has to be told from one that the user added after the kill.
    let fix = appends("# Doubles a number.").doing("echo new > new.sh");
    world.script_every_loop().script("fix-1", fix);
    world
}

#[test]
fn a_run_killed_at_any_instant_resumes_to_the_same_end() {
    let (undisturbed, start) = (world(), Instant::now());
    undisturbed.run(&[], 0);
    let length = start.elapsed();

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut kills = 0;
    while kills < KILLS {
        let world = world();
        let mut delays: Vec<Duration> = Vec::new();
        // The resumes are killed too, until one gets through.
        loop {
            let mut vibe = match world.runs().is_empty() {
                true => world.start(&["run", TASK]),
                false => world.start(&["resume", &world.id()]),
            };
            delays.push(length.mul_f64(random.random()));
            std::thread::sleep(delays[delays.len() - 1]);
            vibe.kill().unwrap();
            let output = vibe.wait_with_output().unwrap();
            match output.status.code() {
                None => kills += 1,
                Some(0) => break,
                Some(_) => panic!("after kills at {delays:?}:\n{}", support::both_streams(&output)),
            }
        }
        world.assert_every_loop_ran_once(&format!("after kills at {delays:?}"));
    }
}
