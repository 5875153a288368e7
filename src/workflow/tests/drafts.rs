//! The code is written beside the critique.

use Reply::*;

use super::*;

fn drafting(more: Value) -> World {
    let mut config = json!({"loop": {"draft": "always"}});
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    World::new(config)
}

/// Plays `script`, with the first critique ending only once `steps` others have.
#[track_caller]
fn race(world: &mut World, steps: usize, script: &[(&str, Reply)], expected: &str) {
    let mut script = script.to_vec();
    let mut reply = |step: &Step| {
        let index = script.iter().position(|(name, _)| *name == label(step));
        index.map_or(Fine, |index| script.remove(index).1)
    };
    let stop = loop {
        world.last_to_end = (world.log.len() <= steps).then_some("critique-0");
        world.first_to_end.get_or_insert("critique-0");
        if let Some(stop) = world.advance(&mut reply, &mut |_| 0) {
            break stop;
        }
    };
    let log = std::mem::take(&mut world.log).join(" ");
    assert_eq!(format!("{log} => {}", stop.exit.code()), expected, "{}", stop.message);
}

#[test]
fn the_critique_decides_what_becomes_of_a_draft_whenever_it_ends() {
    let (p0, p1, p2) = (Findings("P0:a"), Findings("P1:a"), Findings("P2:a"));
    for (steps, critique, expected) in [
        (0, &Fine, "plan critique-0 implement check review-0 => 0"),
        (9, &Fine, "plan implement check review-0 critique-0 => 0"),
        (9, &p2, "plan implement check review-0 critique-0 => 0"),
        (0, &p1, "plan critique-0 implement check review-0 final-fix-1 check review-1 => 0"),
        (9, &p1, "plan implement check review-0 critique-0 final-fix-1 check review-1 => 0"),
        (0, &p0, "plan critique-0 ~implement revise-1 critique-1 implement check review-0 => 0"),
        (
            2,
            &p0,
            "plan implement check critique-0 ~review-0 revise-1 critique-1 align check review-0 => 0",
        ),
        (
            9,
            &p0,
            "plan implement check review-0 critique-0 revise-1 critique-1 align check review-1 => 0",
        ),
    ] {
        race(&mut drafting(json!({})), steps, &[("critique-0", critique.clone())], expected);
    }
}

#[test]
fn one_fix_answers_the_review_and_the_critique() {
    let mut world = drafting(json!({}));
    let script = [("review-0", Findings("P0:b")), ("critique-0", Findings("P1:a P2:c"))];
    race(
        &mut world,
        9,
        &script,
        "plan implement check review-0 critique-0 fix-1 check review-1 => 0",
    );
    assert_eq!(world.state.rounds[0].blocker_ids(), ["a", "b"]);
}

#[test]
fn an_answer_that_differs_reaches_the_draft() {
    for (blocks, expected) in [
        (
            true,
            "plan answers-0 ~implement ~critique-0 revise-1 critique-1 implement check review-0 => 0",
        ),
        (
            false,
            "plan answers-0 implement check review-0 critique-0 final-fix-1 check review-1 => 0",
        ),
    ] {
        let script =
            [("plan", Questions(vec![("Port?", blocks)])), ("answers-0", Answers(vec!["differ"]))];
        let mut world = drafting(json!({}));
        world.first_to_end = Some("answers-0");
        race(&mut world, 9, &script, expected);
    }
}

#[test]
fn there_is_no_draft_where_it_would_be_in_the_way() {
    let has_draft = |config: Value, size: Size, kind: QuestionKind| {
        let mut world = World::new(config);
        let mut plan = plan(0, Questions(vec![("Port?", true)]));
        (plan.size, plan.open_questions[0].kind) = (size, kind);
        world
            .state
            .plan
            .versions
            .push(PlanVersion { plan: plan.clone(), ..PlanVersion::default() });
        questions::enter(&mut world.state, &plan.open_questions);
        recompute(&mut world.state, &world.config, world.now);
        world.state.plan.draft.is_some()
    };
    assert!(has_draft(json!({}), Size::Small, QuestionKind::Technical));
    assert!(!has_draft(json!({}), Size::Large, QuestionKind::Technical));
    assert!(!has_draft(json!({}), Size::Small, QuestionKind::Product));
    for config in [
        json!({"loop": {"draft": "never"}}),
        json!({"loop": {"maxParallel": 1}}),
        json!({"gates": {"plan-approved": "stop"}}),
        json!({"reviewGates": {"architecture-plan": "off"}}),
    ] {
        assert!(!has_draft(config.clone(), Size::Small, QuestionKind::Technical), "{config}");
    }
}

#[test]
fn a_stop_waits_for_the_critique_and_says_if_the_branch_holds_a_draft() {
    let mut world = drafting(json!({"gates": {"implemented": "stop"}}));
    race(&mut world, 9, &[], "plan implement critique-0 => 2");
    assert!(!world.state.stop.unwrap().message.contains("draft"));

    let mut world = drafting(json!({}));
    race(
        &mut world,
        9,
        &[("critique-0", Fails(FailureKind::Fatal))],
        "plan implement check review-0 critique-0 => 1",
    );
    assert!(world.state.stop.as_ref().unwrap().message.contains("holds a draft"));
    world.resume(Reentry::default());
    world.expect(&[], "critique-0 => 0");
}

#[test]
fn a_late_finding_is_the_reviewer_s_to_recheck() {
    let auto = || json!({"reviewGates": {"final-diff": "auto"}});
    for (config, fix, expected) in [
        (
            json!({}),
            Rebuts("a"),
            "plan critique-0 implement check review-0 final-fix-1 review-1 => 0",
        ),
        (auto(), Rebuts("a"), "plan critique-0 implement check final-fix-1 review-1 => 0"),
        (auto(), Fine, "plan critique-0 implement check final-fix-1 check review-1 => 0"),
    ] {
        let script = [("critique-0", Findings("P1:a")), ("final-fix-1", fix)];
        race(&mut drafting(config), 0, &script, expected);
    }
}

#[test]
fn an_override_of_the_review_covers_the_late_findings() {
    let mut world = drafting(json!({}));
    let script =
        [("critique-0", Findings("P1:a")), ("review-0", Findings("P0:b")), ("fix-1", Unchanged)];
    race(&mut world, 0, &script, "plan critique-0 implement check review-0 fix-1 => 3");
    let what = (Judge::FinalDiff, ExceptionKind::Overridden);
    waive(&mut world.state, &world.config, world.now, what, "Fine.".into(), "me".into()).unwrap();
    assert!(world.state.rounds[0].blockers().is_empty());
}
