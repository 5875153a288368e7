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
    // A new test in an existing file calls for the two trials that each take a whole run of the suite.
    let new_test = format!("echo {} >> test_calc.sh", quoted("expect \"$(double 2)\" 4"));
    for (variation, test) in [("", ":"), (", with a new test", new_test.as_str())] {
        let small = planned(7);
        let implement = appends(DOUBLE).doing(test).listing(&["calc.sh", "test_calc.sh"]);
        small
            .script("implementer", taking(262, implement.clone()))
            .script("reviewer", taking(174, verdict(&[])));
        race(&format!("Small change{variation}"), &small, 262 + 7 * 3 + 174);

        let large = planned(180);
        let four_parts = "for n in 1 2 3 4; do yes 'a line of thirty-two characters' | head -n 9000 > part$n.txt; done";
        let files = ["calc.sh", "test_calc.sh", "part1.txt", "part2.txt", "part3.txt", "part4.txt"];
        large
            .script("implement", taking(698, implement.doing(four_parts).listing(&files)))
            .script("reviewer", taking(314, verdict(&[])))
            .script("review-0-part1", taking(314, verdict(&[finding("P0", "zero-is-missed")])))
            .script("fix-1", taking(268, appends("# For zero too.")));
        for part in 1..=4 {
            large.script(&format!("review-1-part{part}"), taking(103, verdict(&[])));
        }
        let after_planning = 698 + 180 * 3 + 314 * 4 + 268 + 180 * 3 + 103 * 4;
        race(&format!("Large change, slow suite{variation}"), &large, after_planning);
    }
}

/// The suite fails at once on code that cannot be loaded, and otherwise only at its end.
fn planned(suite_seconds: u32) -> World {
    let (world, gate) =
        (world(), format!(". ./calc.sh; {}; sh test_calc.sh", pause(suite_seconds)));
    world
        .configure(json!({"verify": {"command": gate}}))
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
