use proptest::prelude::*;

use super::*;
use crate::config::DraftMode;

fn config() -> impl Strategy<Value = Value> {
    let mode = prop::sample::select(vec!["on", "auto", "off"]);
    (1..5u32, 1..5u32, 1..4u32, 0..3u32, 1..4u32, 1..4u32, mode, any::<bool>()).prop_map(|(plan, review, verify, tolerance, parallel, runs, audit, failover)| {
        json!({
            "loop": {
                "maxPlanRounds": plan, "maxReviewRounds": review, "maxVerifyRounds": verify,
                "p1Tolerance": tolerance, "maxParallel": parallel,
            },
            "verify": {"trials": true, "command": null, "gates": [
                {"name": "lint", "command": "lint", "runs": 1}, {"name": "test", "command": "test", "runs": runs},
            ]},
            "budget": {"failover": failover},
            "reviewGates": {"validation-adequacy": audit},
        })
    })
}

/// Turns one throw of the dice into a reply that suits the step.
fn reply(step: &Step, dice: u8) -> Reply {
    const FAILURES: [FailureKind; 7] = [
        FailureKind::Crashed,
        FailureKind::Outage,
        FailureKind::Rejected,
        FailureKind::Malformed,
        FailureKind::ConversationLost,
        FailureKind::RateLimited { resets_at: None },
        FailureKind::Fatal,
    ];
    let findings = ["P0:a", "P0:b P2:c", "P1:a", "P1:b P1:d", "P3:e", "P0:ungrounded"];
    let one_of = |options: &[&'static str]| options[usize::from(dice) % options.len()];
    match (step, dice) {
        (Step::Check { .. }, 0..40) => Reply::Red(one_of(&["a", "b"])),
        (Step::Trial(..), 0..70) => Reply::Red("a"),
        (Step::Turn(_), 240..) => Reply::Fails(FAILURES[usize::from(dice) % FAILURES.len()]),
        (Step::Turn(Turn::Plan { .. }), 0..80) => {
            Reply::Questions(vec![(one_of(&["Port?", "Name?", "Size?"]), dice < 50)])
        }
        (Step::Turn(Turn::Plan { .. }), 80..170) => Reply::Criterion((dice < 130).then_some("try")),
        (Step::Turn(Turn::Answers { .. }), _) => {
            Reply::Answers(vec![one_of(&["agree", "agree", "differ", "defer"])])
        }
        (Step::Turn(Turn::Judge { .. }), 0..120) => Reply::Findings(one_of(&findings)),
        (Step::Turn(Turn::Judge { .. }), 120..130) => Reply::NotMet,
        (Step::Turn(Turn::Judge { .. }), 130..135) => Reply::Revise,
        (Step::Turn(Turn::Judge { .. }), 135..145) => Reply::Unread,
        (Step::Turn(Turn::Write(Write::Implement)), 0..5) => Reply::Unchanged,
        (Step::Turn(Turn::Write(write)), 0..40) if *write != Write::Implement => Reply::Unchanged,
        (Step::Turn(Turn::Write(write)), 40..70) if *write != Write::Implement => {
            Reply::Rebuts("a")
        }
        (Step::Turn(Turn::Write(_)), 70..90) => Reply::Prose,
        (Step::Turn(Turn::Write(_)), 90..170) => {
            Reply::Touches(one_of(&["", "js", "py test", "old-test"]))
        }
        (Step::Turn(_), 200..) => Reply::Heavy(300_000),
        _ => Reply::Fine,
    }
}

fn is_turn(label: &str) -> bool {
    !["~", "check", "criterion", "baseline", "without", "old", "broken"]
        .iter()
        .any(|it| label.starts_with(it))
}

/// Asserts that the judges of a finished run have passed its plan, and the very tree that it ends with.
fn assert_judged(world: &World) {
    let (state, tolerance) = (&world.state, *world.config.rounds.p1_tolerance as usize);
    let last = state.rounds.last().unwrap();
    assert_eq!(last.subject, world.tree().as_str());
    for round in [state.plan.critiques().next_back().unwrap(), last] {
        assert!(round.is_judged() && !round.is_rebutted());
        assert!(round.blockers().len() <= tolerance || round.judges_final_fix);
        assert!(round.blockers().iter().all(|finding| finding.severity == Severity::P1));
    }
    // The writer has seen the plan that passed, and has been given each blocker that it passed with.
    let critique = state.plan.critiques().next_back().unwrap();
    match state.plan.draft.as_ref().map(|draft| draft.fate) {
        Some(DraftFate::Kept) => {
            let answered = state.rounds.iter().filter(|round| round.fixes > 0);
            let answered = Vec::from_iter(answered.flat_map(Round::blocker_ids));
            assert!(critique.blocker_ids().iter().all(|id| answered.contains(id)));
        }
        Some(fate) => {
            let is_approval = |event: &&Event| matches!(event.kind, EventKind::PlanApproved { .. });
            let later = state.events.iter().skip_while(|event| !is_approval(event));
            let later =
                Vec::from_iter(later.filter_map(|event| Some(event.kind.turn()?.role.as_str())));
            assert!(
                fate == DraftFate::Reworked
                    && later.contains(&"implementer")
                    && later.contains(&"reviewer")
            );
        }
        None => {}
    }
    let had_final_fix = state.reports.iter().any(|it| matches!(it.write, Write::FinalFix(_)));
    assert!(last.blockers().is_empty() || had_final_fix);
    let verdict = last.review(Judge::FinalDiff).unwrap().judgement();
    assert!(verdict.verdict == Verdict::Approve || !verdict.findings.is_empty());
    let ruling = verdict.ruling_on("works").filter(|_| !state.plan.criteria().is_empty());
    assert!(ruling.is_none_or(|ruling| ruling.status != CriterionStatus::NotMet));
}

/// Asserts that every gate and criterion has passed on the last tree, that a trial has shown its
/// source to be run, and that the auditor has seen whatever a trial has put in doubt.
fn assert_proved(world: &World) {
    let (state, config) = (&world.state, &world.config);
    assert_eq!(state.verification.checked_tree, Some(world.tree()));
    let criteria = state.plan.criteria().iter().filter_map(|it| config.criterion_check(it));
    for check in config.checks([]).into_iter().chain(criteria) {
        let ran = state.verification.attempts_of(&check.name).unwrap();
        assert!(ran.passes >= check.runs && ran.failures == 0, "{ran:?}");
    }
    let (made, footprint) = (trials::current(state, config), world.footprint());
    let has = |trial: Trial| made.iter().any(|tried| tried.trial == trial);
    let shows_source_is_run =
        |tried: &&Tried| tried.trial != Trial::OldTests && tried.failure().is_some();
    assert!(footprint.sources.is_empty() || made.iter().any(shows_source_is_run));
    assert_eq!(
        has(Trial::WithoutChange),
        !footprint.sources.is_empty() && !footprint.tests.is_empty()
    );
    assert_eq!(has(Trial::OldTests), !footprint.old_tests.is_empty());
    let audit = state.rounds.last().unwrap().review(Judge::ValidationAdequacy).unwrap();
    assert!(
        made.iter().all(|it| it.is_reassuring())
            || audit.is_judged()
            || audit.need == Need::Disabled
    );
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn any_run_ends_within_its_caps_and_earns_its_success(config in config(), drafts in any::<bool>(), throws in prop::collection::vec(any::<u8>(), 60), order in any::<u64>()) {
        let mut world = World::new(config);
        if drafts {
            world.config.rounds.draft = DraftMode::Always;
        }
        let (mut throws, mut order) = (throws.into_iter().cycle(), order);
        let mut pick = |running: usize| {
            order = order.rotate_left(3);
            (order % running as u64) as usize
        };
        let stop = world.run(&mut |step| reply(step, throws.next().unwrap()), &mut pick);

        let (state, caps) = (&world.state, &world.config.rounds);
        let is_blocked = |round: &&Round| round.outcome == Some(Outcome::Blocked);
        prop_assert!(state.plan.critiques().filter(is_blocked).count() as u32 <= *caps.max_plan_rounds);
        prop_assert!(state.rounds.iter().skip(state.used_before.rounds).filter(is_blocked).count() as u32 <= *caps.max_review_rounds);
        prop_assert!(state.used().verify_fixes <= *caps.max_verify_rounds && state.plan.question_round() <= *caps.max_question_rounds);
        prop_assert!(world.most_turns_at_once as u32 <= *caps.max_parallel);
        prop_assert!(state.agents.in_flight.is_empty());
        prop_assert!(world.variant_output.is_empty(), "{:?}", world.log);
        if stop.is_finish() {
            assert_judged(&world);
        }
        if stop.exit == Exit::Done {
            assert_proved(&world);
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
                // A judge that fails stops the run, and then it matters which others had begun.
                Step::Turn(turn) => match reply(step, u8::from_str_radix(&text::digest([&*format!("{salt}{turn}")])[..2], 16).unwrap() % 200) {
                    Reply::Revise | Reply::NotMet => Reply::Fine,
                    reply => reply,
                },
                _ => Reply::Fine,
            };
            let early = (0..kill_after.unwrap_or(0)).find_map(|_| world.advance(&mut by_label, &mut |_| 0));
            if early.is_none() && kill_after.is_some() {
                world.resume(Reentry::default());
            }
            let stop = early.unwrap_or_else(|| world.run(&mut by_label, &mut |_| 0));
            let mut turns: Vec<String> = world.log.into_iter().filter(|label| is_turn(label)).collect();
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
