//! `cargo bench`: each speed and memory bar beside its baseline. Linux only. An argument picks a
//! group: `cargo bench -- schedule`. Agents are scripted, so this is vibe's own work.

mod archive;
mod landing;
mod overhead;
mod schedule;
#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use support::World;

fn main() {
    let groups: [(&str, fn()); 7] = [
        ("schedule", schedule::against_the_original),
        ("run", overhead::four_turn_run),
        ("memory", overhead::memory),
        ("idle", overhead::waiting),
        ("repository", overhead::large_repository),
        ("archive", archive::many_runs),
        ("landing", landing::against_git),
    ];
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    println!("{:52} {:>10}   baseline", "", "vibe");
    for (name, group) in groups {
        if wanted.is_empty() || wanted.iter().any(|arg| arg == name) {
            group();
        }
    }
}

/// On a real disk, where syncs cost what they cost for users.
fn world() -> World {
    World::with_binary(env!("CARGO_BIN_EXE_vibe"), env!("CARGO_TARGET_TMPDIR").as_ref())
}

fn time(mut command: Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status().unwrap();
    let elapsed = start.elapsed();
    assert!(status.success(), "{command:?}");
    elapsed
}

fn median(samples: usize, mut measure: impl FnMut() -> Duration) -> Duration {
    middle((0..samples).map(|_| measure()).collect())
}

fn middle(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Otherwise vibe's first sync would pay for writing out the benchmark's own files.
fn settle(world: &World) {
    world.sh("sync -f .");
}

fn ms(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1000.0)
}

fn report(what: &str, figure: String, baseline: String) {
    println!("{what:52} {figure:>10}   {baseline}");
}

fn compare(what: &str, ours: Duration, name: &str, baseline: Duration) {
    report(
        what,
        ms(ours),
        format!("{name}: {} ({:.2}x)", ms(baseline), ours.div_duration_f64(baseline)),
    );
}

fn shell(world: &World, script: &str) -> Command {
    let mut command = world.command("sh");
    command.args(["-ec", script]);
    command
}
