use Reply::{Answers, Denied, Fails, Fine, Heavy, Leaves, Prose, Questions, Red, Unchanged};

use super::*;

/// Checks the turns of a run and how it ends. `expected` is the log, `=>`, and the exit code.
#[track_caller]
fn check(config: Value, script: &[(&str, Reply)], expected: &str) -> World {
    let mut world = World::new(config);
    check_more(&mut world, script, expected);
    world
}

#[track_caller]
fn check_more(world: &mut World, script: &[(&str, Reply)], expected: &str) {
    let stop = world.play(script);
    let log = std::mem::take(&mut world.log).join(" ");
    assert_eq!(format!("{log} => {}", stop.exit.code()).trim(), expected, "{}", stop.message);
}

fn defaults() -> Value {
    json!({})
}

#[test]
fn severities_decide() {
    for (critique, review, expected) in [
        ("", "", "plan critique-0 implement gate review-0 => 0"),
        ("P2:a P3:b", "P2:a P3:b", "plan critique-0 implement gate review-0 => 0"),
        ("P0:ungrounded", "P0:ungrounded", "plan critique-0 implement gate review-0 => 0"),
        ("P1:a", "P1:a", "plan critique-0 implement gate review-0 final-fix-1 gate => 0"),
        (
            "P1:a P1:b",
            "P0:a",
            "plan critique-0 revise-1 critique-1 implement gate review-0 fix-1 gate review-1 => 0",
        ),
        (
            "",
            "P1:same/one P1:same/other",
            "plan critique-0 implement gate review-0 fix-1 gate review-1 => 0",
        ),
    ] {
        check(
            defaults(),
            &[("critique-0", findings(critique)), ("review-0", findings(review))],
            expected,
        );
    }
}

#[test]
fn a_judge_of_the_code_that_is_denied_everything_is_asked_once_more() {
    let denied = || ("review-0", Denied);
    let (log, critic) =
        ("plan critique-0 implement gate review-0 review-0", ("critique-0", Denied));
    check(defaults(), &[critic, denied()], &format!("{log} => 0"));
    check(defaults(), &[denied(), denied()], &format!("{log} => 6"));
}

#[test]
fn passing_in_the_last_allowed_round_is_success() {
    let caps = json!({"loop": {"maxPlanRounds": 2, "maxReviewRounds": 1, "maxVerifyRounds": 1}});
    let script = [("critique-0", findings("P0:a")), ("gate", Red("x"))];
    check(
        caps,
        &script,
        "plan critique-0 revise-1 critique-1 implement gate verify-fix-1 gate review-0 => 0",
    );
}

#[test]
fn brakes_on_rounds() {
    for (cap, rounds, stops_after, flag) in [
        (2, &["P0:a", "P0:b"][..], Some(2), "--max-plan-rounds"),
        (9, &["P0:a P1:b", "P1:b P0:a", "P0:a P1:b"], Some(3), "--oscillation-threshold"),
        (9, &["P0:a/leak", "P0:a/race", "P0:a/typo"], None, ""),
        // From round 4 of 5, the count has to fall.
        (5, &["P0:a", "P0:b", "P0:c P0:d", "P0:e P0:f P0:g"], Some(4), "--convergence-window"),
        (5, &["P0:a", "P0:b P0:c P0:d", "P0:e P0:f", "P0:g P0:h"], None, ""),
        // A level count is excused for one window, if nothing survives in it.
        (5, &["P0:a P0:z", "P0:b", "P0:c", "P0:d"], None, ""),
        (5, &["P0:a P0:z", "P0:b", "P0:c", "P0:b"], Some(4), "--convergence-window"),
        (5, &["P0:a", "P0:b", "P0:c", "P0:d"], Some(4), "--convergence-window"),
        (
            20,
            &["P0:a", "P0:b", "P0:c", "P0:d", "P0:e", "P0:f", "P0:g", "P0:h"],
            Some(8),
            "--convergence-window",
        ),
    ] {
        let labels: Vec<String> =
            (0..rounds.len()).map(|round| format!("critique-{round}")).collect();
        let script: Vec<_> = labels
            .iter()
            .zip(rounds)
            .map(|(label, list)| (label.as_str(), findings(list)))
            .collect();
        let mut world = World::new(json!({"loop": {"maxPlanRounds": cap}}));
        let stop = world.play(&script);
        assert_eq!(
            (stop.exit == Exit::NoConvergence).then_some(world.state.plan.versions.len()),
            stops_after,
            "{rounds:?}"
        );
        assert!(stop.flags.unwrap_or_default().contains(flag), "{rounds:?}");
    }
}

#[test]
fn a_persistent_finding_is_reported_and_not_stopped_on() {
    let rounds = ["P0:core P0:a P0:b P0:c", "P0:core P0:d P0:e", "P0:core P0:f", "P0:core"];
    let script = [0, 1, 2, 3].map(|n| {
        (["critique-0", "critique-1", "critique-2", "critique-3"][n], findings(rounds[n]))
    });
    let mut world = World::new(defaults());
    assert_eq!(world.play(&script).exit, Exit::Done);
    assert!(json!(world.state.events).to_string().contains("core has persisted for 4 rounds"));
}

#[test]
fn a_resume_acts_on_the_findings_that_stopped_the_run() {
    let script = [("review-0", findings("P0:a"))];
    let mut world = check(
        json!({"loop": {"maxReviewRounds": 1}}),
        &script,
        "plan critique-0 implement gate review-0 => 3",
    );
    world.resume(Reentry::default());
    check_more(&mut world, &[("review-1", findings("P0:b"))], "fix-1 gate review-1 => 3");
}

#[test]
fn a_fix_that_changes_nothing_is_a_dispute_and_not_another_review() {
    let script = [("review-0", findings("P0:a")), ("fix-1", Unchanged)];
    let mut world =
        check(defaults(), &script, "plan critique-0 implement gate review-0 fix-1 => 3");
    let judge = (Judge::FinalDiff, ExceptionKind::Overridden);
    waive(&mut world.state, &world.config, world.now, judge, "agreed".into(), "me".into()).unwrap();
    world.resume(Reentry::default());
    check_more(&mut world, &[], "=> 0");
}

#[test]
fn what_follows_a_writer_s_answer() {
    let (ask, back) = (|| Leaves(Ruling::Ask), || Leaves(Ruling::SendBack(Hazard::Secret)));
    let contest = || Leaves(Ruling::Contest(Contest::Unclaimed));
    let (files, amend) = ("implement-files", "implement-amend");
    for (first, later, expected) in [
        (ask(), vec![], "implement-files gate review-0 => 0"),
        (Prose, vec![], "implement-files gate review-0 => 0"),
        (back(), vec![(amend, Prose)], "implement-amend implement-files gate review-0 => 0"),
        (ask(), vec![(files, back())], "implement-files implement-amend gate review-0 => 0"),
        (ask(), vec![(files, Fails(FailureKind::Fatal))], "implement-files => 1"),
        (ask(), vec![(files, contest())], "implement-files => 6"),
    ] {
        let script = [vec![("implement", first)], later].concat();
        let mut world =
            check(defaults(), &script, &format!("plan critique-0 implement {expected}"));
        if !world.state.is_finished() {
            world.resume(Reentry::default());
            assert_eq!(world.play(&[]).exit, Exit::Done);
        }
        assert_eq!(world.state.reports.len(), 1);
    }
}

#[test]
fn a_follow_up_has_caps_of_its_own() {
    let blocked = [("review-0", findings("P0:a")), ("review-1", findings("P0:b"))];
    let log = "plan critique-0 implement gate review-0 fix-1 gate review-1 => 3";
    let mut world = check(json!({"loop": {"maxReviewRounds": 2}}), &blocked, log);
    world.state.follow_ups.push(FollowUp { text: "More.".into(), after: world.state.used() });
    world.state.stop = None;
    let log = "fix-2 gate review-2 fix-3 gate review-3 => 0";
    check_more(&mut world, &[("review-2", findings("P0:c"))], log);
}

#[test]
fn questions() {
    let blocking = || ("plan", Questions(vec![("Which port?", true)]));
    let advisory = || ("plan", Questions(vec![("Which port?", false)]));
    let answers = |kinds: &[&'static str]| ("answers-0", Answers(kinds.to_vec()));
    let (straight, revised) = (
        "critique-0 implement gate review-0 => 0",
        "revise-1 critique-1 implement gate review-0 => 0",
    );
    check(defaults(), &[blocking(), answers(&["agree"])], &format!("plan answers-0 {straight}"));
    check(defaults(), &[advisory(), answers(&["differ"])], &format!("plan answers-0 {straight}"));
    check(defaults(), &[advisory(), answers(&["defer"])], &format!("plan answers-0 {straight}"));
    check(
        defaults(),
        &[blocking(), answers(&["differ"])],
        &format!("plan answers-0 ~critique-0 {revised}"),
    );
    check(
        json!({"loop": {"maxParallel": 1}}),
        &[blocking(), answers(&["differ"])],
        &format!("plan answers-0 {revised}"),
    );
    for declined in [&["defer"][..], &["unsure"], &[]] {
        check(defaults(), &[blocking(), answers(declined)], "plan answers-0 ~critique-0 => 2");
    }
    check(
        json!({"questions": {"escalateOnDefer": false}}),
        &[blocking(), answers(&["defer"])],
        &format!("plan answers-0 ~critique-0 {revised}"),
    );
    check(json!({"questions": {"askCodex": false}}), &[blocking()], "plan => 2");
    check(json!({"questions": {"askCodex": false}}), &[advisory()], &format!("plan {straight}"));
    check(
        json!({"questions": {"answerNonBlocking": false}}),
        &[advisory()],
        &format!("plan {straight}"),
    );
}

#[test]
fn question_rounds_have_their_own_cap_and_reworded_questions_are_not_asked_again() {
    let caps = json!({"loop": {"maxPlanRounds": 1, "maxQuestionRounds": 1}});
    let first = [
        ("plan", Questions(vec![("Should the server use port 80?", true)])),
        ("answers-0", Answers(vec!["differ"])),
    ];
    let then = |text| [&first[..], &[("revise-1", Questions(vec![(text, true)]))]].concat();
    let start = "plan answers-0 ~critique-0 revise-1";
    check(
        caps.clone(),
        &then("Should the server really use port 80?"),
        &format!("{start} critique-1 implement gate review-0 => 0"),
    );
    check(caps, &then("Which database?"), &format!("{start} => 2"));
}

#[test]
fn good_answers_outlast_a_stop_for_the_user() {
    let script = [
        ("plan", Questions(vec![("Port?", true), ("Name?", true), ("Colour?", true)])),
        ("answers-0", Answers(vec!["differ", "defer", "defer"])),
    ];
    let mut world = check(defaults(), &script, "plan answers-0 ~critique-0 => 2");
    world.resume(Reentry { answers: Some(vec![Some("Bob".into()), None]), ..Reentry::default() });
    check_more(&mut world, &[], "revise-1 critique-1 implement gate review-0 => 0");
    assert_eq!(
        world.state.plan.questions.iter().map(Asked::answer).collect::<Vec<_>>(),
        [Some("differ"), Some("Bob"), None]
    );
}

#[test]
fn gates() {
    let start = "plan critique-0 implement";
    let red = |outputs: &[&'static str]| {
        outputs
            .iter()
            .map(|output| ("gate", if output.is_empty() { Fine } else { Red(output) }))
            .collect::<Vec<_>>()
    };
    check(
        defaults(),
        &red(&["a", "b", "c"]),
        &format!(
            "{start} gate verify-fix-1 gate verify-fix-2 gate verify-fix-3 gate review-0 => 0"
        ),
    );
    check(
        defaults(),
        &red(&["a", "b", "c", "d"]),
        &format!("{start} gate verify-fix-1 gate verify-fix-2 gate verify-fix-3 gate => 3"),
    );
    check(
        defaults(),
        &red(&["a", "a", "a"]),
        &format!("{start} gate verify-fix-1 gate verify-fix-2 gate => 3"),
    );
    check(json!({"verify": {"command": null}}), &[], &format!("{start} review-0 => 7"));
    check(json!({"verify": {"enabled": false}}), &[], &format!("{start} review-0 => 0"));

    let thrice = || json!({"verify": {"runs": 3}});
    let again = "gate review-1 gate gate => 0";
    check(thrice(), &[], &format!("{start} gate review-0 gate gate => 0"));
    // One pass is enough to know that a failure is a flake.
    check(
        thrice(),
        &red(&["a", ""]),
        &format!("{start} gate gate verify-fix-1 gate review-0 gate gate => 0"),
    );
    check(thrice(), &red(&["", "a"]), &format!("{start} gate review-0 gate verify-fix-1 {again}"));
    check(
        thrice(),
        &[("review-0", findings("P0:a"))],
        &format!("{start} gate review-0 ~gate fix-1 {again}"),
    );
    check(
        thrice(),
        &[("review-0", findings("P1:a"))],
        &format!("{start} gate review-0 ~gate final-fix-1 gate gate gate => 0"),
    );
}

#[test]
fn a_failed_repeat_joins_the_review_s_fix() {
    let mut world = World::new(json!({"verify": {"runs": 2}}));
    let mut reply = |step: &Step| match step {
        Step::Check { attempt: 2, .. } => Red("flake"),
        Step::Turn(Turn::Judge { judge: Judge::FinalDiff, .. }) => findings("P0:a"),
        _ => Fine,
    };
    while !world.log.contains(&"fix-1".to_owned()) {
        assert_eq!(world.advance(&mut reply, &mut |running| running - 1), None);
    }
    assert_eq!(world.log.join(" "), "plan critique-0 implement gate gate review-0 fix-1");
}

#[test]
fn failures() {
    let thrice = |kind| vec![("plan", Fails(kind)); 3];
    let rest = "critique-0 implement gate review-0 => 0";
    check(defaults(), &thrice(FailureKind::Transient), "plan wait plan wait plan => 1");
    check(defaults(), &thrice(FailureKind::Malformed), "plan plan plan => 1");
    check(
        defaults(),
        &thrice(FailureKind::ConversationLost)[..2],
        &format!("plan plan plan {rest}"),
    );
    for kind in
        [FailureKind::Login, FailureKind::TimedOut, FailureKind::UnknownModel, FailureKind::Fatal]
    {
        check(defaults(), &thrice(kind), "plan => 1");
    }
    check(defaults(), &[("critique-0", Fails(FailureKind::ToolsBroken))], "plan critique-0 => 6");
    check(defaults(), &[("implement", Unchanged)], "plan critique-0 implement => 3");

    let both = json!({"reviewGates": {"validation-adequacy": "on"}});
    let mut world = check(
        both,
        &[("review-0", Fails(FailureKind::Fatal))],
        "plan critique-0 implement gate review-0 audit-0 => 1",
    );
    assert_eq!(review_status(&world.state, &world.config, Judge::FinalDiff), ReviewStatus::Failed);
    world.resume(Reentry::default());
    check_more(&mut world, &[], "review-0 => 0");
}

#[test]
fn rate_limits_share_one_allowance() {
    let limited = |minutes: u64| {
        let resets_at = Some(Timestamp::default().plus(Duration::from_secs(minutes * 60)));
        ("plan", Fails(FailureKind::RateLimited { resets_at }))
    };
    let hour = || json!({"budget": {"maxWaitMinutes": 60}});
    check(hour(), &[limited(40)], "plan wait plan critique-0 implement gate review-0 => 0");
    check(hour(), &[limited(40), limited(80)], "plan wait plan => 5");
    check(json!({"budget": {"waitOnRateLimit": false}}), &[limited(1)], "plan => 5");
    let unknown = vec![("plan", Fails(FailureKind::RateLimited { resets_at: None })); 99];
    assert_eq!(World::new(hour()).play(&unknown).exit, Exit::RateLimited);
}

#[test]
fn a_nearly_full_codex_window_stops_before_the_turn() {
    let mut world = World::new(json!({"codex": {"readRateLimits": true}}));
    let (resets_at, captured_at) = (None, world.now);
    world.state.agents.limits.insert(
        Provider::Codex,
        LimitWindow {
            used_percent: 95.0,
            window_duration_mins: None,
            resets_at,
            reached_type: None,
            captured_at,
        },
    );
    check_more(&mut world, &[], "plan => 5");
}

#[test]
fn budgets() {
    let small = || json!({"budget": {"maxTokens": 10_000}});
    let world =
        check(small(), &[("implement", Heavy(20_000))], "plan critique-0 implement gate => 4");
    assert_eq!(world.state.reports.len(), 1);
    check(small(), &[("review-0", Heavy(20_000))], "plan critique-0 implement gate review-0 => 0");
    check(
        small(),
        &[("plan", Heavy(5000)), ("critique-0", findings("P0:a"))],
        "plan critique-0 => 4",
    );
    check(small(), &[("plan", Heavy(5000))], "plan critique-0 implement gate review-0 => 0");
}

#[test]
fn a_writer_over_the_ceiling_is_stopped_and_a_judge_is_not() {
    for (turns, is_left_running) in [(2, true), (3, false)] {
        let mut world = World::new(json!({"budget": {"maxTokens": 10_000}}));
        let step = loop {
            let Next::Steps(due) = next(&world.state, &world.config, world.now) else { panic!() };
            if world.log.len() + 1 == turns && matches!(due[0], Step::Turn(_)) {
                break due[0].clone();
            }
            world.advance(&mut |_| Fine, &mut |_| 0);
        };
        begin(&mut world.state, world.now, &step);
        world.state.agents.in_flight[0].tokens = Some(20_000);
        assert_eq!(next(&world.state, &world.config, world.now) == step.into(), is_left_running);
    }
}

#[test]
fn handoffs() {
    let (long, blocked) = (|| ("implement", Heavy(200_000)), || ("review-0", findings("P0:a")));
    let (start, end) = ("plan critique-0 implement gate review-0", "fix-1 gate review-1 => 0");
    check(defaults(), &[long()], &format!("{start} ~compact => 0"));
    let world = check(defaults(), &[long(), blocked()], &format!("{start} compact {end}"));
    assert_eq!(world.state.agents.handoffs.len(), 1);
    let world = check(
        defaults(),
        &[long(), blocked(), ("compact", Fails(FailureKind::Fatal))],
        &format!("{start} compact {end}"),
    );
    assert!(world.state.agents.handoffs.is_empty());
    check(json!({"context": {"compactDuringCodex": false}}), &[long()], &format!("{start} => 0"));
    check(json!({"context": {"enabled": false}}), &[long(), blocked()], &format!("{start} {end}"));
    check(
        json!({"context": {"compactAboveTokens": 0}}),
        &[long(), blocked()],
        &format!("{start} {end}"),
    );
}

#[test]
fn each_turn_is_charged_what_it_spent() {
    let spend = |tokens| Spend { tokens, cost_usd: None };
    // What had been charged, the turn's own figure, the conversation's total, and the charge.
    for (charged, own, total, expected) in [
        (0, None, Some(3000), Some(3000)),
        (3000, None, Some(7000), Some(4000)),
        (3000, Some(4000), Some(7000), Some(4000)),
        (3000, Some(500), None, Some(500)),
        // The total now holds what a terminated turn could not report.
        (3000, Some(4000), Some(7100), Some(4100)),
        // It lacks what a killed turn was charged, or has been reset.
        (3500, Some(4000), Some(7000), Some(4000)),
        (50_000, None, Some(7), Some(7)),
        (3000, None, None, None),
    ] {
        let usage = Usage { this_turn: own.map(spend), whole_conversation: total.map(spend) };
        assert_eq!(
            conversations::charge(&mut spend(charged), usage),
            expected.map(spend),
            "{charged} {own:?} {total:?}"
        );
    }
}

#[test]
fn placeholder_plans() {
    for plan in ["", "See above.", "# Plan\n\n**TBD**", "See above - plan below", "N/A"] {
        assert!(judging::placeholder_finding(plan).is_some(), "{plan}");
    }
    for plan in ["See calc.py above, and add double()", "修改文件"] {
        assert!(judging::placeholder_finding(plan).is_none(), "{plan}");
    }
}
