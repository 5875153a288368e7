//! Every prompt, as its agent receives it.

use crate::support::*;
use crate::world;

#[test]
fn prompts_are_pinned() {
    let world = world();
    world.write("../context.md", "The shell is dash.");
    world.script_every_loop().script("fix-1", appends("# Doubles a number.").spending(200_000));
    world.run(
        &[
            "--max-parallel",
            "1",
            "--context",
            "../context.md",
            "--review-gate",
            "validation-adequacy=on",
        ],
        0,
    );
    for turn in world.log("started") {
        insta::assert_snapshot!(turn.as_str(), world.steady(&world.prompt(&turn)));
    }
}

#[test]
fn a_review_without_a_plan_is_pinned() {
    let world = world();
    world.sh("echo '# More.' >> test_calc.sh");
    world.vibe(&["review", "--review-gate", "validation-adequacy=on"], 0);
    insta::assert_snapshot!(
        world.steady(&[world.prompt("review-0"), world.prompt("audit-0")].join("\n"))
    );
}
