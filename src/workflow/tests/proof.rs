//! What it takes to end with 0: trials, criteria, and verdicts that mean what they say.

use Reply::{
    CannotStart, Criterion, Findings, Fine, NotMet, Rebuts, Red, Revise, Touches, Unchanged, Unread,
};

use super::*;

const WRITTEN: &str = "plan baseline critique-0 implement";
const REVIEWED: &str = "plan critique-0 implement check review-0";

fn with_trials() -> Value {
    json!({"verify": {"trials": true}})
}

#[test]
fn the_change_decides_which_trials_are_made() {
    for (touches, worrying, expected) in [
        ("", "", "review-0 => 0"),
        ("py", "", "broken-py review-0 check => 0"),
        ("test", "", "review-0 => 0"),
        ("py test", "", "without-change review-0 check => 0"),
        ("py test", "without-change", "without-change broken-py review-0 audit-0 check => 0"),
        ("py old-test", "", "without-change old-tests review-0 check => 0"),
        ("old-test", "old-tests", "old-tests review-0 audit-0 check => 0"),
        ("py", "broken-py", "broken-py review-0 audit-0 check => 7"),
        (
            "js py test",
            "broken-py",
            "without-change broken-js broken-py review-0 audit-0 check => 0",
        ),
    ] {
        let script = [("implement", Touches(touches)), (worrying, Red(""))];
        expect(with_trials(), &script, &format!("{WRITTEN} check {expected}"));
    }
}

#[test]
fn a_trial_holds_until_the_change_is_of_another_kind() {
    let start = format!("{WRITTEN} check broken-py review-0 audit-0 check fix-1 check");
    let script =
        |fix| [("broken-py", Red("")), ("audit-0", Findings("P0:a")), ("fix-1", Touches(fix))];
    // Any edit may bring code within reach, but once it is reached it stays so.
    let more = [script("py").to_vec(), vec![("review-1", Findings("P0:b"))]].concat();
    let log = format!("{start} broken-py review-1 audit-1 check fix-2 check review-2 => 0");
    expect(with_trials(), &more, &log);
    expect(
        with_trials(),
        &script("test"),
        &format!("{start} without-change review-1 audit-1 check => 0"),
    );
}

#[test]
fn the_real_tree_runs_after_a_trial_even_if_the_run_stops() {
    let mut config = json!({"verify": {"trials": true}, "budget": {"maxTokens": 2500}});
    expect(config.clone(), &[], &format!("{WRITTEN} check broken-py check => 4"));
    (config["budget"], config["loop"]) = (json!({}), json!({"maxParallel": 1}));
    expect(config, &[], "plan critique-0 implement check broken-py check review-0 => 0");
}

#[test]
fn a_gate_that_was_red_before_gets_one_fix() {
    let (red, was_red) = (|| ("check", Red("old")), || ("baseline", Red("old")));
    let left = || vec![was_red(), red(), ("verify-fix-1", Unchanged), red()];
    let fixed = format!("{WRITTEN} check verify-fix-1 check");
    let mut world = expect(with_trials(), &left(), &format!("{fixed} review-0 => 7"));
    // The user has mended it.
    world.resume(Reentry::default());
    world.expect(&[], "check broken-py check => 0");

    let reviewed = [left(), vec![("review-0", Findings("P0:a")), red()]].concat();
    expect(with_trials(), &reviewed, &format!("{fixed} review-0 fix-1 check review-1 => 7"));
    expect(with_trials(), &[was_red()], &format!("{WRITTEN} check broken-py review-0 check => 0"));
    // A gate that passed before is never excused.
    let broken = [red(), ("verify-fix-1", Unchanged), red(), ("verify-fix-2", Unchanged), red()];
    expect(with_trials(), &broken, &format!("{fixed} verify-fix-2 check => 3"));
}

#[test]
fn a_baseline_that_is_not_ready_in_time_is_made_only_if_a_gate_fails() {
    for (first, expected) in
        [(Fine, "check broken-py"), (Red("a"), "check baseline check verify-fix-1")]
    {
        let mut world = World::new(with_trials());
        let mut script = vec![first];
        let mut reply = |step: &Step| script.pop_if(|_| label(step) == "check").unwrap_or(Fine);
        // The step that began last ends first, so the planner and the critic outrun the baseline.
        world.advance(&mut reply, &mut |_| 0);
        world.advance(&mut reply, &mut |_| 0);
        world.run(&mut reply, &mut |running| running - 1);
        let log = world.log.join(" ");
        assert!(log.contains(&format!("~baseline implement {expected}")), "{log}");
    }
}

#[test]
fn a_gate_that_cannot_start_goes_to_the_fixer_only_if_it_could_before() {
    let fails = || vec![("check", CannotStart), ("check", CannotStart)];
    let tried = format!("{WRITTEN} check baseline check");
    expect(
        with_trials(),
        &fails(),
        &format!("{tried} verify-fix-1 check broken-py review-0 check => 0"),
    );
    let never_could = [fails(), vec![("baseline", Fine), ("baseline", CannotStart)]].concat();
    let mut world = expect(with_trials(), &never_could, &format!("{tried} => 6"));
    world.resume(Reentry::default());
    world.expect(&[], "check broken-py review-0 check => 0");
    expect(json!({}), &fails(), "plan critique-0 implement check => 6");
}

#[test]
fn criteria_are_run_or_ruled_on() {
    let (red, start) = (|| ("criterion", Red("a")), "plan critique-0 implement check");
    for (command, script, expected) in [
        (Some("x"), vec![], "criterion review-0 => 0"),
        (Some("x"), vec![red()], "criterion verify-fix-1 check criterion review-0 => 0"),
        (
            Some("x"),
            vec![red(), ("verify-fix-1", Unchanged), red()],
            "criterion verify-fix-1 criterion review-0 => 7",
        ),
        (None, vec![("review-0", NotMet)], "review-0 fix-1 check review-1 => 0"),
    ] {
        let script = [vec![("plan", Criterion(command))], script].concat();
        expect(json!({}), &script, &format!("{start} {expected}"));
    }
    // The criterion is tried first, so it is the one that has to run again.
    let log = format!("{WRITTEN} check criterion broken-py criterion");
    let plan = || ("plan", Criterion(Some("x")));
    expect(with_trials(), &[plan()], &format!("{log} review-0 => 0"));
    // One that passes only once has shown nothing by failing.
    let once = [plan(), ("criterion", Fine), red()];
    expect(with_trials(), &once, &format!("{log} broken-py review-0 check => 0"));
}

#[test]
fn only_a_p0_blocks_the_final_fix() {
    for (second, expected) in
        [("", "=> 0"), ("P1:a P1:b P1:c", "=> 0"), ("P0:b", "fix-2 check review-2 => 0")]
    {
        let script = [("review-0", Findings("P1:a")), ("review-1", Findings(second))];
        expect(json!({}), &script, &format!("{REVIEWED} final-fix-1 check review-1 {expected}"));
    }
    let script = [("review-0", Findings("P1:a")), ("final-fix-1", Unchanged)];
    expect(json!({}), &script, &format!("{REVIEWED} final-fix-1 => 0"));
}

#[test]
fn a_rebuttal_goes_back_to_its_judge_and_to_no_other() {
    let audited = || json!({"reviewGates": {"validation-adequacy": "on"}});
    for (again, expected) in
        [("", "=> 0"), ("P0:a", "=> 3"), ("P0:a P0:new", "fix-2 check review-2 audit-2 => 0")]
    {
        let script =
            [("review-0", Findings("P0:a")), ("fix-1", Rebuts("a")), ("review-1", Findings(again))];
        expect(audited(), &script, &format!("{REVIEWED} audit-0 fix-1 review-1 {expected}"));
    }
}

#[test]
fn a_judge_that_cannot_be_taken_at_its_word_is_asked_once_more() {
    let unfounded = || Findings("P0:ungrounded");
    for (answers, expected) in [
        (vec![unfounded(), unfounded()], "review-0 => 0"),
        (vec![unfounded(), Findings("P0:a")], "review-0 fix-1 check review-1 => 0"),
        (vec![Findings("P0:a P0:ungrounded"), Fine], "review-0 fix-1 check review-1 => 0"),
        (vec![Revise, Fine], "review-0 => 0"),
        (vec![Revise, Revise], "review-0 => 3"),
        (vec![unfounded(), Revise, unfounded()], "review-0 review-0 => 0"),
        (vec![Unread, Unread], "review-0 => 0"),
    ] {
        let script = Vec::from_iter(answers.into_iter().map(|answer| ("review-0", answer)));
        expect(json!({}), &script, &format!("{REVIEWED} {expected}"));
    }
    // The diff shows whether a finding was fixed, and the critic has the plan in its prompt.
    let script = [("critique-0", Unread), ("review-0", Findings("P0:a")), ("review-1", Unread)];
    expect(json!({}), &script, &format!("{REVIEWED} fix-1 check review-1 => 0"));
}

#[test]
fn a_criterion_stands_in_for_the_suite_only_if_it_runs_the_whole_of_the_old_file() {
    use Reply::*;
    for (command, is_shown, expected) in [
        ("check -q old-test", true, "check -q old-test"),
        ("check old-test -k new", true, "check"),
        ("check old-test", false, "check"),
    ] {
        let mut world = World::new(json!({"verify": {"trials": true}}));
        let without_change = if is_shown { Fine } else { Red("") };
        world.play(&[
            ("plan", Criterion(Some(command))),
            ("implement", Touches("py old-test")),
            ("without-change", without_change),
        ]);
        let tried = world.state.verification.trials.iter().find(|it| it.trial == Trial::OldTests);
        assert_eq!(tried.unwrap().command, expected);
    }
}
