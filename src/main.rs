//! vibe takes a task through plan, critique, implement, verify and review. `AGENTS.md` has the map.

#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod agents;
mod cli;
mod config;
mod engine;
mod landing;
mod model;
mod process;
mod prompts;
mod repo;
mod store;
mod text;
mod verify;
mod view;
mod workflow;

fn main() -> std::process::ExitCode {
    cli::main().code().into()
}

/// Property tests try the same cases every time, so that a failure is never bad luck.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
