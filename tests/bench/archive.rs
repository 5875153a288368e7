//! Commands over an archive that keeps growing.

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{compare, median, middle, settle, shell, time, world};

const STATE_BYTES: usize = 100_000;

pub fn many_runs() {
    let world = world();
    world.script_every_loop().run(&[], 0);
    let (id, mut state) = (world.id(), world.state());
    // Events are the dearest part of a state to read, so they are what it is padded with.
    let events = state["events"].as_array().unwrap().clone();
    for event in events.iter().cycle() {
        state["events"].as_array_mut().unwrap().push(event.clone());
        if format!("{state:#}").len() >= STATE_BYTES {
            break;
        }
    }
    let state = format!("{state:#}");

    let mut task = 0;
    let mut commands = || {
        task += 100;
        settle(&world);
        let run = |_| {
            task += 1;
            world
                .script("implement", appends(&format!("# {task}")))
                .script("critique-0", verdict(&[]))
                .script("review-0", verdict(&[]));
            first_turn_and_end(&world, &format!("Task {task}"))
        };
        let (to_first_turn, to_end) = (0..15).map(run).unzip();
        let quick = [
            &["show"][..],
            &["show", &id, "--html", "../page.html"],
            &["fork", &id, "--at", "3"],
            &["gate", "list", &id],
            &["clean"],
        ];
        let quick = quick.map(|args| {
            (
                args.iter()
                    .filter(|arg| !arg.contains(&id))
                    .take(2)
                    .copied()
                    .collect::<Vec<_>>()
                    .join(" "),
                median(9, || time(world.vibe_command(args))),
            )
        });
        let run = [("run, to its first turn", to_first_turn), ("run, to its end", to_end)];
        run.map(|(what, times)| (what.to_owned(), middle(times)))
            .into_iter()
            .chain(quick)
            .collect::<Vec<_>>()
    };
    let when_small = commands();

    for (from, runs) in [(0, 2000), (2000, 20_000)] {
        store_runs(&world, from..runs, &state);
        let read =
            median(3, || time(shell(&world, "find .vibe/runs -name state.json -exec cat {} +")));
        for command in ["list", "stats"] {
            compare(
                &format!("{command} over {runs} runs of 100 kB"),
                median(3, || time(world.vibe_command(&[command]))),
                "cat",
                read,
            );
        }
        for ((command, ours), (_, small)) in commands().into_iter().zip(&when_small) {
            compare(&format!("  {command}"), ours, "with few runs", *small);
        }
    }
}

pub fn store_runs(world: &World, numbers: Range<usize>, state: &str) {
    for number in numbers {
        let dir = world.repo.join(format!(".vibe/runs/20200101-{number:06}-old"));
        fs::create_dir(&dir).and_then(|()| fs::write(dir.join("state.json"), state)).unwrap();
    }
}

/// How long a run takes to start its planner, and to finish.
fn first_turn_and_end(world: &World, task: &str) -> (Duration, Duration) {
    let start = Instant::now();
    let mut vibe = world.start(&["run", task, "--json"]);
    let mut events = BufReader::new(vibe.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(events.any(|event| event.contains(r#""type":"step_started""#)));
    let to_first_turn = start.elapsed();
    events.for_each(drop);
    finish(vibe, 0);
    (to_first_turn, start.elapsed())
}
