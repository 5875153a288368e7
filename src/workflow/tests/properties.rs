use proptest::prelude::*;

use super::*;

fn config() -> impl Strategy<Value = Value> {
    let mode = prop::sample::select(vec!["on", "auto", "off"]);
    (1..5u32, 1..5u32, 1..4u32, 0..3u32, 1..4u32, 1..4u32, mode).prop_map(|(plan, review, verify, tolerance, parallel, runs, audit)| {
        json!({
            "loop": {
                "maxPlanRounds": plan, "maxReviewRounds": review, "maxVerifyRounds": verify,
                "p1Tolerance": tolerance, "maxParallel": parallel,
            },
            "verify": {"command": null, "gates": [
                {"name": "lint", "command": "lint", "runs": 1}, {"name": "test", "command": "test", "runs": runs},
            ]},
            "reviewGates": {"validation-adequacy": audit},
        })
    })
}

/// Turns one throw of the dice into a reply that suits the step.
fn reply(step: &Step, dice: u8) -> Reply {
    const FAILURES: [FailureKind; 5] = [
        FailureKind::Transient,
        FailureKind::Malformed,
        FailureKind::ConversationLost,
        FailureKind::RateLimited { resets_at: None },
        FailureKind::Fatal,
    ];
    let findings = ["P0:a", "P0:b P2:c", "P1:a", "P1:b P1:d", "P3:e", "P0:ungrounded"];
    let one_of = |options: &[&'static str]| options[usize::from(dice) % options.len()];
    match (step, dice) {
        (Step::Check { .. }, 0..40) => Reply::Red(one_of(&["a", "b"])),
        (Step::Turn(_), 240..) => Reply::Fails(FAILURES[usize::from(dice) % 5]),
        (Step::Turn(Turn::Plan { .. }), 0..80) => {
            Reply::Questions(vec![(one_of(&["Port?", "Name?", "Size?"]), dice < 50)])
        }
        (Step::Turn(Turn::Answers { .. }), _) => {
            Reply::Answers(vec![one_of(&["agree", "agree", "differ", "defer"])])
        }
        (Step::Turn(Turn::Judge { .. }), 0..120) => Reply::Findings(one_of(&findings)),
        (Step::Turn(Turn::Write(_)), 0..20) => Reply::Unchanged,
        (Step::Turn(Turn::Write(_)), 20..40) => Reply::Prose,
        (Step::Turn(_), 200..) => Reply::Heavy(300_000),
        _ => Reply::Fine,
    }
}

/// Asserts that a finished run has passed its critique, its review and every check.
fn assert_earned(world: &World) {
    let (state, config) = (&world.state, &world.config);
    let tolerance = *config.rounds.p1_tolerance as usize;
    for round in [state.plan.critiques().next_back().unwrap(), state.rounds.last().unwrap()] {
        assert!(round.is_judged());
        assert!(round.blockers().len() <= tolerance);
        assert!(round.blockers().iter().all(|finding| finding.severity == Severity::P1));
    }
    let last = state.rounds.last().unwrap();
    let is_reviewed = last.subject == world.tree().as_str();
    assert!(if last.blockers().is_empty() { is_reviewed } else { state.final_fix.is_some() });
    assert_eq!(state.verification.checked_tree, Some(world.tree()));
    for check in config.checks(None) {
        let ran = state.verification.checks.iter().find(|ran| ran.name == check.name).unwrap();
        assert_eq!((ran.passes, ran.failures), (check.runs, 0));
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn any_run_ends_within_its_caps_and_earns_its_success(config in config(), throws in prop::collection::vec(any::<u8>(), 60), order in any::<u64>()) {
        let mut world = World::new(config);
        let (mut throws, mut order) = (throws.into_iter().cycle(), order);
        let mut pick = |running: usize| {
            order = order.rotate_left(3);
            (order % running as u64) as usize
        };
        let stop = world.run(&mut |step| reply(step, throws.next().unwrap()), &mut pick);

        let (state, caps) = (&world.state, &world.config.rounds);
        let is_blocked = |round: &&Round| round.outcome == Some(Outcome::Blocked);
        prop_assert!(state.plan.critiques().filter(is_blocked).count() as u32 <= *caps.max_plan_rounds);
        prop_assert!(state.rounds.iter().filter(is_blocked).count() as u32 <= *caps.max_review_rounds);
        prop_assert!(state.verify_round() <= *caps.max_verify_rounds && state.plan.question_round() <= *caps.max_question_rounds);
        prop_assert!(world.most_turns_at_once as u32 <= *caps.max_parallel);
        prop_assert!(state.agents.in_flight.is_empty());
        if stop.is_finish() {
            assert_earned(&world);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    /// Each reply is chosen by the turn's label, so that the order of the turns does not matter.
    #[test]
    fn neither_a_kill_nor_overlap_changes_the_outcome(config in config(), salt in any::<u64>(), kill_after in 0..40usize) {
        let outcome = |config: Value, kill_after: Option<usize>| {
            let mut world = World::new(config);
            let mut by_label = |step: &Step| match step {
                Step::Turn(turn) => reply(step, u8::from_str_radix(&text::digest([&*format!("{salt}{turn}")])[..2], 16).unwrap() % 200),
                _ => Reply::Fine,
            };
            let early = (0..kill_after.unwrap_or(0)).find_map(|_| world.advance(&mut by_label, &mut |_| 0));
            if early.is_none() && kill_after.is_some() {
                world.resume(Reentry::default());
            }
            let stop = early.unwrap_or_else(|| world.run(&mut by_label, &mut |_| 0));
            let mut turns: Vec<String> = world.log.into_iter().filter(|label| label != "check" && !label.starts_with('~')).collect();
            turns.sort();
            (stop.exit, turns)
        };
        let undisturbed = outcome(config.clone(), None);
        prop_assert_eq!(&outcome(config.clone(), Some(kill_after)), &undisturbed);
        let mut serial = config;
        serial["loop"]["maxParallel"] = 1.into();
        prop_assert_eq!(&outcome(serial, None), &undisturbed);
    }
}
