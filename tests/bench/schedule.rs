//! Wall-clock against the TypeScript tool, which takes the same turns one after another.
//!
//! Turn times are from its published run records, played at 1/100. Its schedule is their sum; it is
//! computed, not run. The four review parts and the three-minute suite are assumptions.

use serde_json::json;

use crate::support::*;
use crate::{report, time, world};

/// Its two probe turns, then the plan, the answers, the revision on them and the critique.
const PLANNING: [u32; 6] = [33, 34, 285, 143, 90, 359];

fn taking(seconds: u32, turn: Turn) -> Turn {
    turn.doing(&pause(seconds))
}

fn pause(seconds: u32) -> String {
    format!("sleep {}", f64::from(seconds) / 100.0)
}

pub fn against_the_original() {
    let small = planned(7);
    small
        .script("implementer", taking(262, appends(DOUBLE)))
        .script("reviewer", taking(174, verdict(&[])));
    race("Small change", &small, 262 + 7 * 3 + 174);

    let large = planned(180);
    let four_parts = "for n in 1 2 3 4; do yes 'a line of thirty-two characters' | head -n 9000 > part$n.txt; done";
    large
        .script(
            "implement",
            taking(
                698,
                writes(four_parts).listing(&["part1.txt", "part2.txt", "part3.txt", "part4.txt"]),
            ),
        )
        .script("reviewer", taking(314, verdict(&[])))
        .script("review-0-part1", taking(314, verdict(&[finding("P0", "double-is-missing")])))
        .script("fix-1", taking(268, appends(DOUBLE)));
    for part in 1..=4 {
        large.script(&format!("review-1-part{part}"), taking(103, verdict(&[])));
    }
    race("Large change, slow suite", &large, 698 + 180 * 3 + 314 * 4 + 268 + 180 * 3 + 103 * 4);
}

fn planned(suite_seconds: u32) -> World {
    let world = world();
    world
        .configure(json!({"verify": {"command": pause(suite_seconds)}}))
        .script("planner", taking(285, plan("Add double.", &[question("Integers only?", true)])))
        .script("answerer", taking(143, answers(&[Some("yes")])))
        .script("critic", taking(359, verdict(&[])));
    world
}

fn race(what: &str, world: &World, after_planning: u32) {
    let original = f64::from(PLANNING.iter().sum::<u32>() + after_planning) / 100.0;
    let ours = time(world.vibe_command(&["run", TASK])).as_secs_f64();
    report(
        what,
        format!("{ours:.2} s"),
        format!("the original's schedule: {original:.2} s ({:.2}x as long)", original / ours),
    );
}
