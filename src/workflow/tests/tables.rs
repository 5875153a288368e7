use FailureKind::*;
use Reply::{
    Answers, Denied, Fails, Findings, Fine, Heavy, Leaves, Prose, Questions, Red, Unchanged,
};

use super::*;

/// The log of a run in which nothing goes wrong, up to the implementation and up to the review.
const WRITTEN: &str = "plan critique-0 implement";
const REVIEWED: &str = "plan critique-0 implement check review-0";

/// Plays a run whose critiques have these findings, one entry for each round.
fn critiqued(world: &mut World, rounds: &[&'static str]) -> Stop {
    let labels = Vec::from_iter((0..rounds.len()).map(|round| format!("critique-{round}")));
    let replies = rounds.iter().map(|list| Findings(list));
    world.play(&Vec::from_iter(labels.iter().map(String::as_str).zip(replies)))
}

fn defaults() -> Value {
    json!({})
}

#[test]
fn severities_decide() {
    let revised = "plan critique-0 revise-1 critique-1 implement check review-0";
    for (critique, review, expected) in [
        ("", "", format!("{REVIEWED} => 0")),
        ("P2:a P3:b", "P2:a P3:b", format!("{REVIEWED} => 0")),
        ("P1:a", "P1:a", format!("{REVIEWED} final-fix-1 check review-1 => 0")),
        ("P1:a P1:b", "P0:a", format!("{revised} fix-1 check review-1 => 0")),
        ("", "P1:same/one P1:same/other", format!("{REVIEWED} fix-1 check review-1 => 0")),
    ] {
        let script = [("critique-0", Findings(critique)), ("review-0", Findings(review))];
        expect(defaults(), &script, &expected);
    }
}

#[test]
fn a_judge_of_the_code_that_is_denied_everything_is_asked_once_more() {
    let denied = || ("review-0", Denied);
    expect(defaults(), &[("critique-0", Denied), denied()], &format!("{REVIEWED} review-0 => 0"));
    expect(defaults(), &[denied(), denied()], &format!("{REVIEWED} review-0 => 6"));
}

#[test]
fn passing_in_the_last_allowed_round_is_success() {
    let caps = json!({"loop": {"maxPlanRounds": 2, "maxReviewRounds": 1, "maxVerifyRounds": 1}});
    let log =
        "plan critique-0 revise-1 critique-1 implement check verify-fix-1 check review-0 => 0";
    expect(caps, &[("critique-0", Findings("P0:a")), ("check", Red("x"))], log);
}

#[test]
fn brakes_on_rounds() {
    let window = "--convergence-window";
    for (cap, rounds, stops_after, flag) in [
        (2, &["P0:a", "P0:b"][..], Some(2), "--max-plan-rounds"),
        (9, &["P0:a P1:b", "P1:b P0:a", "P0:a P1:b"], Some(3), "--oscillation-threshold"),
        (9, &["P0:a/leak", "P0:a/race", "P0:a/typo"], None, ""),
        // From round 4 of 5, the number of blockers has to fall.
        (5, &["P0:a", "P0:b", "P0:c P0:d", "P0:e P0:f P0:g"], Some(4), window),
        (5, &["P0:a", "P0:b P0:c P0:d", "P0:e P0:f", "P0:g P0:h"], None, ""),
        // The number may stay the same for one window, as long as all the blockers in it are new.
        (5, &["P0:a P0:z", "P0:b", "P0:c", "P0:d"], None, ""),
        (5, &["P0:a P0:z", "P0:b", "P0:c", "P0:b"], Some(4), window),
        (5, &["P0:a", "P0:b", "P0:c", "P0:d"], Some(4), window),
        (20, &["P0:a", "P0:b", "P0:c", "P0:d", "P0:e", "P0:f", "P0:g", "P0:h"], Some(8), window),
    ] {
        let mut world = World::new(json!({"loop": {"maxPlanRounds": cap}}));
        let stop = critiqued(&mut world, rounds);
        let braked = (stop.exit == Exit::NoConvergence).then_some(world.state.plan.versions.len());
        assert_eq!(braked, stops_after, "{rounds:?}");
        assert!(stop.flags.unwrap_or_default().contains(flag), "{rounds:?}");
    }
}

#[test]
fn a_persistent_finding_is_reported_and_not_stopped_on() {
    let rounds = ["P0:core P0:a P0:b P0:c", "P0:core P0:d P0:e", "P0:core P0:f", "P0:core"];
    let mut world = World::new(defaults());
    assert_eq!(critiqued(&mut world, &rounds).exit, Exit::Done);
    assert!(json!(world.state.events).to_string().contains("core has persisted for 4 rounds"));
}

#[test]
fn a_resume_acts_on_the_findings_that_stopped_the_run() {
    let mut world = World::new(json!({"loop": {"maxReviewRounds": 1}}));
    world.expect(&[("review-0", Findings("P0:a"))], &format!("{REVIEWED} => 3"));
    world.resume(Reentry::default());
    world.expect(&[("review-1", Findings("P0:b"))], "fix-1 check review-1 => 3");
}

#[test]
fn a_fix_that_changes_nothing_is_a_dispute_and_not_another_review() {
    let script = [("review-0", Findings("P0:a")), ("fix-1", Unchanged)];
    let mut world = expect(defaults(), &script, &format!("{REVIEWED} fix-1 => 3"));
    let judge = (Judge::FinalDiff, ExceptionKind::Overridden);
    waive(&mut world.state, &world.config, world.now, judge, "agreed".into(), "me".into()).unwrap();
    world.resume(Reentry::default());
    world.expect(&[], "=> 0");
}

#[test]
fn what_follows_a_writer_s_answer() {
    let (ask, back) = (|| Leaves(Ruling::Ask), || Leaves(Ruling::SendBack(Hazard::Secret)));
    let contest = || Leaves(Ruling::Contest(Contest::Unclaimed));
    let (files, amend) = ("implement-files", "implement-amend");
    for (first, later, expected) in [
        (ask(), vec![], "implement-files check review-0 => 0"),
        (Prose, vec![], "implement-files check review-0 => 0"),
        (back(), vec![(amend, Prose)], "implement-amend implement-files check review-0 => 0"),
        (ask(), vec![(files, back())], "implement-files implement-amend check review-0 => 0"),
        (ask(), vec![(files, Fails(Fatal))], "implement-files => 1"),
        (ask(), vec![(files, contest())], "implement-files => 6"),
    ] {
        let script = [vec![("implement", first)], later].concat();
        let mut world = expect(defaults(), &script, &format!("{WRITTEN} {expected}"));
        if !world.state.is_finished() {
            world.resume(Reentry::default());
            assert_eq!(world.play(&[]).exit, Exit::Done);
        }
        assert_eq!(world.state.reports.len(), 1);
    }
}

#[test]
fn a_follow_up_has_caps_of_its_own() {
    let blocked = [("review-0", Findings("P0:a")), ("review-1", Findings("P0:b"))];
    let log = "plan critique-0 implement check review-0 fix-1 check review-1 => 3";
    let mut world = expect(json!({"loop": {"maxReviewRounds": 2}}), &blocked, log);
    world.state.used_before = world.state.used_in_all();
    world.state.stop = None;
    let log = "fix-2 check review-2 fix-3 check review-3 => 0";
    world.expect(&[("review-2", Findings("P0:c"))], log);
}

#[test]
fn questions() {
    let blocking = || ("plan", Questions(vec![("Which port?", true)]));
    let advisory = || ("plan", Questions(vec![("Which port?", false)]));
    let answers = |kinds: &[&'static str]| ("answers-0", Answers(kinds.to_vec()));
    let straight = "plan answers-0 critique-0 implement check review-0 => 0";
    expect(defaults(), &[blocking(), answers(&["agree"])], straight);
    expect(defaults(), &[advisory(), answers(&["differ"])], straight);
    expect(defaults(), &[advisory(), answers(&["defer"])], straight);
    for declined in [&["defer"][..], &["unsure"], &[]] {
        expect(defaults(), &[blocking(), answers(declined)], "plan answers-0 ~critique-0 => 2");
    }

    let off = |key: &str| json!({"questions": {key: false}});
    let revised = "plan answers-0 ~critique-0 revise-1 critique-1 implement check review-0 => 0";
    let differs = [blocking(), answers(&["differ"])];
    expect(defaults(), &differs, revised);
    expect(json!({"loop": {"maxParallel": 1}}), &differs, &revised.replace("~critique-0 ", ""));
    expect(off("escalateOnDefer"), &[blocking(), answers(&["defer"])], revised);
    expect(off("askCodex"), &[blocking()], "plan => 2");
    expect(off("askCodex"), &[advisory()], &format!("{REVIEWED} => 0"));
    expect(off("answerNonBlocking"), &[advisory()], &format!("{REVIEWED} => 0"));
}

#[test]
fn question_rounds_have_their_own_cap_and_reworded_questions_are_not_asked_again() {
    let caps = json!({"loop": {"maxPlanRounds": 1, "maxQuestionRounds": 1}});
    let asks = |text| Questions(vec![(text, true)]);
    let plan = ("plan", asks("Should the server use port 80?"));
    let answers = ("answers-0", Answers(vec!["differ"]));
    let then = |text| [plan.clone(), answers.clone(), ("revise-1", asks(text))];
    let start = "plan answers-0 ~critique-0 revise-1";
    let reworded = then("Should the server really use port 80?");
    expect(caps.clone(), &reworded, &format!("{start} critique-1 implement check review-0 => 0"));
    expect(caps, &then("Which database?"), &format!("{start} => 2"));
}

#[test]
fn good_answers_outlast_a_stop_for_the_user() {
    let script = [
        ("plan", Questions(vec![("Port?", true), ("Name?", true), ("Colour?", true)])),
        ("answers-0", Answers(vec!["differ", "defer", "defer"])),
    ];
    let mut world = expect(defaults(), &script, "plan answers-0 ~critique-0 => 2");
    world.resume(Reentry { answers: Some(vec![Some("Bob".into()), None]), ..Reentry::default() });
    world.expect(&[], "revise-1 critique-1 implement check review-0 => 0");
    let answers = Vec::from_iter(world.state.plan.questions.iter().map(Asked::answer));
    assert_eq!(answers, [Some("differ"), Some("Bob"), None]);
}

#[test]
fn checks() {
    let red = |output| ("check", Red(output));
    let fixed_twice = format!("{WRITTEN} check verify-fix-1 check verify-fix-2 check");
    let fixed_thrice = format!("{fixed_twice} verify-fix-3 check");
    expect(defaults(), &["a", "b", "c"].map(red), &format!("{fixed_thrice} review-0 => 0"));
    expect(defaults(), &["a", "b", "c", "d"].map(red), &format!("{fixed_thrice} => 3"));
    expect(defaults(), &["a", "a", "a"].map(red), &format!("{fixed_twice} => 3"));
    expect(json!({"verify": {"command": null}}), &[], &format!("{WRITTEN} review-0 => 7"));
    expect(json!({"verify": {"enabled": false}}), &[], &format!("{WRITTEN} review-0 => 0"));

    let (green, review) = (|| ("check", Fine), |list| ("review-0", Findings(list)));
    for (script, expected) in [
        (vec![], "review-0"),
        // After one pass the failure is known to be a flake, so the check is not run a third time.
        (vec![red("a"), green()], "check verify-fix-1 check review-0"),
        (vec![green(), red("a")], "review-0 check verify-fix-1 check review-1"),
        (vec![review("P0:a")], "review-0 ~check fix-1 check review-1"),
        (vec![review("P1:a")], "review-0 ~check final-fix-1 check review-1"),
    ] {
        let log = format!("{WRITTEN} check {expected} check check => 0");
        expect(json!({"verify": {"runs": 3}}), &script, &log);
    }
}

#[test]
fn a_failed_repeat_joins_the_review_s_fix() {
    let mut world = World::new(json!({"verify": {"runs": 2}}));
    let mut reply = |step: &Step| match step {
        Step::Check { attempt: 2, .. } => Red("flake"),
        Step::Turn(Turn::Judge { judge: Judge::FinalDiff, .. }) => Findings("P0:a"),
        _ => Fine,
    };
    while !world.log.contains(&"fix-1".to_owned()) {
        assert_eq!(world.advance(&mut reply, &mut |running| running - 1), None);
    }
    assert_eq!(world.log.join(" "), "plan critique-0 implement check check review-0 fix-1");
}

#[test]
fn failures() {
    let thrice = |kind| vec![("plan", Fails(kind)); 3];
    expect(defaults(), &thrice(Crashed), "plan wait plan wait plan => 1");
    expect(defaults(), &thrice(Malformed), "plan plan plan => 1");
    expect(defaults(), &thrice(ConversationLost)[..2], &format!("plan plan {REVIEWED} => 0"));
    expect(defaults(), &thrice(Silent), "plan plan plan => 1");
    for kind in [Rejected, AnswerTooLong] {
        expect(defaults(), &thrice(kind), "plan plan => 1");
        let after_another_kind = [("plan", Fails(Malformed)), ("plan", Fails(kind))];
        expect(defaults(), &after_another_kind, &format!("plan plan {REVIEWED} => 0"));
    }
    for kind in [Login, NotPaidFor, Refused, TimedOut, UnknownModel, Fatal] {
        expect(defaults(), &thrice(kind), "plan => 1");
    }
    expect(defaults(), &[("critique-0", Fails(FailureKind::ToolsBroken))], "plan critique-0 => 6");
    expect(defaults(), &[("implement", Unchanged)], "plan critique-0 implement => 3");

    let mut world = World::new(json!({"reviewGates": {"validation-adequacy": "on"}}));
    world.expect(&[("review-0", Fails(Fatal))], &format!("{REVIEWED} audit-0 => 1"));
    assert_eq!(review_status(&world.state, &world.config, Judge::FinalDiff), ReviewStatus::Failed);
    world.resume(Reentry::default());
    world.expect(&[], "review-0 => 0");
}

#[test]
fn rate_limits_share_one_allowance() {
    let limited = |minutes: u64| {
        let resets_at = Some(Timestamp::default().plus(Duration::from_secs(minutes * 60)));
        ("plan", Fails(FailureKind::RateLimited { resets_at }))
    };
    let hour = || json!({"budget": {"maxWaitMinutes": 60}});
    expect(hour(), &[limited(40)], "plan wait plan critique-0 implement check review-0 => 0");
    expect(hour(), &[limited(40), limited(80)], "plan wait plan => 5");
    expect(json!({"budget": {"waitOnRateLimit": false}}), &[limited(1)], "plan => 5");
    let unknown = vec![("plan", Fails(FailureKind::RateLimited { resets_at: None })); 99];
    assert_eq!(World::new(hour()).play(&unknown).exit, Exit::RateLimited);
}

#[test]
fn an_outage_is_waited_for_half_an_hour_within_the_allowance() {
    let outage = |turns| vec![("plan", Fails(Outage)); turns];
    expect(defaults(), &outage(5), &format!("{}{REVIEWED} => 0", "plan wait ".repeat(5)));
    for (allowed, waited) in [(360, 30), (10, 10)] {
        let mut world = World::new(json!({"budget": {"maxWaitMinutes": allowed}}));
        assert_eq!(world.play(&outage(99)).exit, Exit::Error);
        assert_eq!(world.state.invocation.waited.as_secs(), waited * 60);
    }
    // Each outage has its own half hour.
    let two = [outage(12), vec![("implement", Fails(Outage)); 12]].concat();
    assert_eq!(World::new(defaults()).play(&two).exit, Exit::Done);
}

#[test]
fn failover_moves_a_role_until_its_vendor_is_back() {
    let limited = |turn, seconds| {
        let resets_at = Some(Timestamp::default().plus(Duration::from_secs(seconds)));
        (turn, Fails(FailureKind::RateLimited { resets_at }))
    };
    let play = |unfit: &[Provider], script: &[(&str, Reply)]| {
        let mut world = World::new(json!({"budget": {"failover": true}}));
        world.state.invocation.unfit_to_stand_in = unfit.into();
        assert_eq!(world.play(script).exit, Exit::Done);
        let turns = world.state.events.iter().filter_map(|event| match &event.kind {
            EventKind::RateLimited { .. } | EventKind::Outage { .. } => Some("wait".to_owned()),
            kind => kind.turn().map(|turn| turn.provider.to_string()),
        });
        Vec::from_iter(turns).join(" ")
    };
    assert_eq!(play(&[], &[limited("critique-0", 90_000)]), "claude codex claude claude claude");
    assert_eq!(play(&[], &[limited("critique-0", 0)]), "claude codex claude claude codex");
    assert_eq!(play(&[], &[("implement", Fails(Outage))]), "claude codex claude codex codex");
    let both = [limited("plan", 600), limited("plan", 90_000)];
    assert_eq!(play(&[], &both), "claude codex wait claude claude claude claude");
    let no_stand_in = play(&[Provider::Codex], &[limited("plan", 600)]);
    assert_eq!(no_stand_in, "claude wait claude codex claude codex");
}

#[test]
fn a_nearly_full_codex_window_stops_before_the_turn() {
    let mut world = World::new(json!({"codex": {"readRateLimits": true}}));
    let window = json!({"usedPercent": 95.0, "capturedAt": world.now});
    world.state.agents.limits.insert(Provider::Codex, serde_json::from_value(window).unwrap());
    world.expect(&[], "plan => 5");
    world.config.budget.failover = true;
    world.resume(Reentry::default());
    world.expect(&[], "critique-0 implement check review-0 => 0");
}

#[test]
fn budgets() {
    let small = || json!({"budget": {"maxTokens": 10_000}});
    let world = expect(small(), &[("implement", Heavy(20_000))], &format!("{WRITTEN} check => 4"));
    assert_eq!(world.state.reports.len(), 1);
    expect(small(), &[("review-0", Heavy(20_000))], &format!("{REVIEWED} => 0"));
    let costly_plan = || ("plan", Heavy(5000));
    expect(small(), &[costly_plan(), ("critique-0", Findings("P0:a"))], "plan critique-0 => 4");
    expect(small(), &[costly_plan()], &format!("{REVIEWED} => 0"));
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
        begin(&mut world.state, &world.config, world.now, &step);
        world.state.agents.in_flight[0].tokens = Some(20_000);
        assert_eq!(next(&world.state, &world.config, world.now) == step.into(), is_left_running);
    }
}

#[test]
fn handoffs() {
    let (long, blocked) = (|| ("implement", Heavy(200_000)), || ("review-0", Findings("P0:a")));
    let compacted = format!("{REVIEWED} compact fix-1 check review-1 => 0");
    expect(defaults(), &[long()], &format!("{REVIEWED} ~compact => 0"));
    let world = expect(defaults(), &[long(), blocked()], &compacted);
    assert_eq!(world.state.agents.handoffs.len(), 1);
    let world = expect(defaults(), &[long(), blocked(), ("compact", Fails(Fatal))], &compacted);
    assert!(world.state.agents.handoffs.is_empty());

    let no_overlap = json!({"context": {"compactDuringCodex": false}});
    expect(no_overlap, &[long()], &format!("{REVIEWED} => 0"));
    let not_compacted = format!("{REVIEWED} fix-1 check review-1 => 0");
    expect(json!({"context": {"enabled": false}}), &[long(), blocked()], &not_compacted);
    expect(json!({"context": {"compactAboveTokens": 0}}), &[long(), blocked()], &not_compacted);
}

#[test]
fn each_turn_is_charged_what_it_spent() {
    let spend = |tokens| Spend { tokens, cost_usd: None };
    // A row has the earlier charges, the turn's figure, the conversation's total and the charge.
    for (charged, own, total, expected) in [
        (0, None, Some(3000), Some(3000)),
        (3000, None, Some(7000), Some(4000)),
        (3000, Some(4000), Some(7000), Some(4000)),
        (3000, Some(500), None, Some(500)),
        // The total includes the spend of an earlier turn that was ended before it could report it.
        (3000, Some(4000), Some(7100), Some(4100)),
        // The total leaves out what a killed turn was charged, or it has been reset.
        (3500, Some(4000), Some(7000), Some(4000)),
        (50_000, None, Some(7), Some(7)),
        (3000, None, None, None),
    ] {
        let usage = Usage { this_turn: own.map(spend), whole_conversation: total.map(spend) };
        let charge = conversations::charge(&mut spend(charged), usage);
        assert_eq!(charge, expected.map(spend), "{charged} {own:?} {total:?}");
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

fn note(text: &str) -> Reentry {
    Reentry { note: Some(text.into()), ..Reentry::default() }
}

#[test]
fn a_change_needs_no_plan() {
    let mut world = World::new(defaults());
    (world.state.goal, world.state.plan.stage) = (Goal::ChangeWithoutPlan, PlanStage::Skipped);
    world.expect(&[], "implement check review-0 => 0");
}

#[test]
fn a_follow_up_has_caps_and_a_budget_of_its_own() {
    let config = json!({"loop": {"maxReviewRounds": 2}, "budget": {"maxTokens": 6500}});
    let blocked = |turn| [(turn, Findings("P0:a"))];
    let mut world =
        expect(config, &blocked("review-0"), &format!("{REVIEWED} fix-1 check review-1 => 0"));
    world.resume(note("More."));
    world.expect(&blocked("review-2"), "follow-up-1 check review-2 fix-3 check review-3 => 0");
    // Even if nothing changes, a judge has to say whether the request is met.
    world.resume(note("Still more."));
    world.expect(&[("follow-up-2", Unchanged)], "follow-up-2 review-4 => 0");
    assert_eq!(world.state.follow_ups, ["More.", "Still more."]);
}

#[test]
fn a_note_that_no_turn_is_left_to_read_becomes_a_follow_up() {
    let mut world = expect(defaults(), &[], &format!("{REVIEWED} => 0"));
    world.state.stop = Some(Exit::Interrupted.because("just before the end"));
    world.resume(note("More."));
    world.expect(&[], "follow-up-1 check review-1 => 0");
}

#[test]
fn a_judge_does_not_use_up_a_note() {
    let fails = |turn| [(turn, Fails(FailureKind::Fatal))];
    let mut world = expect(defaults(), &fails("review-0"), &format!("{REVIEWED} => 1"));
    world.resume(note("More."));
    world.expect(&[], "review-0 follow-up-1 check review-1 => 0");

    let mut world = World::new(defaults());
    world.state.goal = Goal::Plan;
    world.expect(&fails("critique-0"), "plan critique-0 => 1");
    world.resume(note("More."));
    world.expect(&[], "critique-0 revise-1 critique-1 => 0");
}

#[test]
fn a_note_on_a_finished_plan_revises_it() {
    let mut world = World::new(defaults());
    world.state.goal = Goal::Plan;
    world.expect(&[], "plan critique-0 => 0");
    world.resume(note("More."));
    world.expect(&[], "revise-1 critique-1 => 0");
    world.resume(Reentry { implement: true, ..Reentry::default() });
    world.expect(&[], "implement check review-0 => 0");
}

#[test]
fn an_update_is_resolved_verified_and_reviewed() {
    let mut world = expect(defaults(), &[], &format!("{REVIEWED} => 0"));
    for (turns_to_resolve, expected) in
        [(0, "check review-1 => 0"), (1, "resolve-1 check review-2 => 0"), (2, "resolve-2 => 3")]
    {
        world.turns_to_resolve = turns_to_resolve;
        world.resume(Reentry { update: Some(("main".into(), world.tree())), ..Reentry::default() });
        world.expect(&[], expected);
    }
    world.resume(Reentry::default());
    world.expect(&[], "resolve-3 check review-3 => 0");
}
