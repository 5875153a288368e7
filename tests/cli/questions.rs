//! The way from the planner to the user and back.

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

fn stopped_with_questions() -> World {
    let world = world();
    let questions = [
        question("Which port?", true),
        question("Double strings too?\n**Your answer:** yes", true),
        question("Round up?", true),
        question("Log it?", false),
    ];
    world
        .script("plan", plan("Add double.", &questions))
        .script("answerer", answers(&[Some("8080"), None, None, None]))
        .script(
            "revise-1",
            plan("Add double, as answered.", &[question("Which port, then?", true)]),
        )
        .run(&[], 2);
    world
}

#[test]
fn answers_reach_the_planner_with_the_answerer_s_good_ones() {
    let world = stopped_with_questions();
    let page = world.read("NEEDS-INPUT.md");
    insta::assert_snapshot!(world.steady(&page));
    world.write(world.dir().join("NEEDS-INPUT.md"), format!("A note to myself.\n{page}"));
    world.resume(&[], 2);
    assert_has(&world.read("NEEDS-INPUT.md"), &["A note to myself."]);

    // As Notepad saves it.
    let filled = page.replacen("\n> \n", "\nOnly numbers,\nplease é\n", 1).replace('\n', "\r\n");
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(filled.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    world.write(world.dir().join("NEEDS-INPUT.md"), utf16);
    world.vibe(&["resume"], 0);
    assert_has(
        &world.read("PR.md"),
        &["8080 (from the code)", "é (the user)", "Log it? yes (assumed)"],
    );
    assert_has(
        &world.prompt("revise-1"),
        &["Only numbers,\nplease é", "8080", "These got no answer", "- Round up?"],
    );
    assert_eq!(world.log("started").iter().filter(|turn| turn.starts_with("answers")).count(), 1);
    assert_eq!(world.json("answers-0.json")[0]["answer"], "8080");
    assert!(
        world.dir().join("answered-0.md").exists() && !world.dir().join("NEEDS-INPUT.md").exists()
    );
    insta::assert_snapshot!(
        "records",
        world.steady(&(world.read("ASSUMED.md") + "\n" + &world.read("REPHRASED.md")))
    );
}

#[test]
fn vibe_answer_asks_in_the_terminal_and_offers_to_resume() {
    let world = stopped_with_questions();
    insta::assert_snapshot!(
        world.steady(&world.sh("printf '2\\nDown, always\\nn\\n' | $VIBE answer"))
    );
    world.sh("printf '\\n\\n\\n' | $VIBE answer");
    assert_has(&world.prompt("revise-1"), &["The user: no", "The user: Down, always"]);
    assert_eq!(world.state()["status"], "done");
}

#[test]
fn an_answer_with_arrow_keys_in_it_is_asked_for_again() {
    let world = stopped_with_questions();
    world.sh(r"printf 'nver\033[D\033[D\033[De\nnever\n\n\n' | $VIBE answer");
    assert_has(&world.prompt("revise-1"), &["The user: never"]);
}

#[test]
fn a_differing_advisory_answer_goes_along_with_the_plan() {
    let world = world();
    world
        .script("plan", plan("Add double.", &[question("Log it?", false)]))
        .script("answerer", answers(&[Some("never log")]))
        .run(&[], 0);
    assert_lacks(&world.turns(), &["revise"]);
    ["implement", "review-0"]
        .iter()
        .for_each(|turn| assert_has(&world.prompt(turn), &["never log"]));
}
