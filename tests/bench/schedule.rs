//! Wall-clock and tokens against the TypeScript tool, which takes the same turns one after another.
//!
//! Turns are from its published run records, played at 1/100. Its schedule is their sum; it is
//! computed, not run. `docs/performance.md` lists what is assumed.

use serde_json::{Value, json};

use crate::support::*;
use crate::{report, time, world};

/// A turn's label, its seconds, and its millions of tokens.
type Cost = (&'static str, u32, f64);

/// The turns that only the TypeScript tool takes: two probes, and a revision on answers that agree.
const SMALL_EXTRAS: [Cost; 2] = [("probes", 67, 0.06), ("revision", 90, 0.07)];
const SMALL_PLANNING: [Cost; 3] =
    [("plan", 285, 0.30), ("answers-0", 143, 0.34), ("critique-0", 359, 0.67)];
const SMALL_CODING: [Cost; 2] = [("implement", 262, 2.51), ("review-0", 174, 0.99)];

struct Case {
    name: &'static str,
    size: &'static str,
    suite_seconds: u32,
    /// How often the TypeScript tool runs the suite.
    suite_runs: u32,
    /// The turns that both take, and those that only one of them may.
    turns: Vec<Cost>,
    theirs: Vec<Cost>,
    ours: Vec<Cost>,
    findings: Vec<(&'static str, &'static str)>,
    adds_test: bool,
    /// A criterion's command runs the test file alone.
    names_test: bool,
    /// The flags of each run.
    variants: &'static [&'static str],
}

pub fn against_the_original() {
    let small = |name| Case {
        name,
        size: "small",
        suite_seconds: 7,
        suite_runs: 3,
        turns: [&SMALL_PLANNING[..], &SMALL_CODING].concat(),
        theirs: SMALL_EXTRAS.into(),
        ours: Vec::new(),
        findings: Vec::new(),
        adds_test: false,
        names_test: false,
        variants: &["", "--draft=never"],
    };
    let parts = |labels: [&'static str; 4], seconds, tokens| labels.map(|it| (it, seconds, tokens));
    let large = |name, variants| Case {
        size: "large",
        suite_seconds: 180,
        suite_runs: 6,
        turns: [
            &SMALL_PLANNING[..],
            &[("implement", 698, 19.13), ("fix-1", 268, 6.39)],
            &parts(
                ["review-0-part1", "review-0-part2", "review-0-part3", "review-0-part4"],
                314,
                1.79,
            ),
            &parts(
                ["review-1-part1", "review-1-part2", "review-1-part3", "review-1-part4"],
                103,
                0.07,
            ),
        ]
        .concat(),
        findings: vec![("review-0-part1", "P0")],
        variants,
        ..small(name)
    };
    let cases = [
        Case { variants: &["", "--draft=never", "--no-plan"], ..small("Small") },
        Case { adds_test: true, ..small("Small, with a new test") },
        Case {
            ours: vec![("final-fix-1", 262, 2.51), ("review-1", 103, 0.07)],
            findings: vec![("critique-0", "P1")],
            ..small("Small, with a P1 carried from the plan")
        },
        Case {
            turns: [
                &SMALL_PLANNING[..],
                &SMALL_CODING,
                &[("revise-1", 90, 0.07), ("critique-1", 359, 0.67)],
            ]
            .concat(),
            ours: vec![("align", 262, 2.51), ("review-1", 174, 0.99)],
            findings: vec![("critique-0", "P0")],
            ..small("Small, with its first plan rejected")
        },
        Case {
            size: "large",
            suite_runs: 9,
            turns: vec![
                ("plan", 596, 1.87),
                ("answers-0", 162, 0.65),
                ("critique-0", 665, 2.19),
                ("implement", 698, 19.13),
                ("review-0", 314, 1.79),
                ("fix-1", 268, 6.39),
                ("review-1", 103, 0.07),
                ("final-fix-2", 453, 7.52),
            ],
            theirs: vec![("probes", 47, 0.04), ("revision", 198, 0.54)],
            ours: vec![("review-2", 103, 0.07)],
            findings: vec![("review-0", "P0"), ("review-1", "P1")],
            variants: &["", "--draft=always"],
            ..small("Medium")
        },
        large("Large, slow suite", &["", "--draft=always"]),
        Case { adds_test: true, ..large("Large, with a new test", &[""]) },
        Case {
            adds_test: true,
            names_test: true,
            ..large("Large, with a new test run alone", &[""])
        },
    ];
    for case in cases {
        case.variants.iter().for_each(|flags| case.race(flags));
    }
}

fn pause(seconds: u32) -> String {
    format!("sleep {}", f64::from(seconds) / 100.0)
}

impl Case {
    fn race(&self, flags: &str) {
        let theirs = || self.turns.iter().chain(&self.theirs);
        let seconds =
            theirs().map(|turn| turn.1).sum::<u32>() + self.suite_seconds * self.suite_runs;
        let (their_time, their_tokens) =
            (f64::from(seconds) / 100.0, theirs().map(|turn| turn.2).sum::<f64>());

        let (world, args) = (
            self.world(),
            Vec::from_iter(["run", TASK].into_iter().chain(flags.split_whitespace())),
        );
        let our_time = time(world.vibe_command(&args)).as_secs_f64();
        let events = world.state()["events"].as_array().unwrap().clone();
        let our_tokens: f64 = events.iter().filter_map(|event| self.tokens_of(event)).sum();
        report(
            &format!("{} {flags}", self.name),
            format!("{our_time:.2} s"),
            format!(
                "{their_time:.2} s ({:.2}x); tokens: {our_tokens:.2}M against {their_tokens:.2}M",
                their_time / our_time
            ),
        );
    }

    /// A turn costs what it did in the record. One that is cancelled costs its share of that.
    fn tokens_of(&self, event: &Value) -> Option<f64> {
        let label = event["provider"].as_str().and(event["label"].as_str())?;
        let (_, seconds, tokens) =
            self.turns.iter().chain(&self.ours).find(|turn| turn.0 == label).unwrap();
        Some(tokens * (event["durationMs"].as_f64()? / 10.0 / f64::from(*seconds)).min(1.0))
    }

    fn world(&self) -> World {
        let world = world();
        // The suite fails at once on code that cannot be loaded, and otherwise only at its end.
        let gate = format!(". ./calc.sh; {}; sh test_calc.sh", pause(self.suite_seconds));
        world.configure(json!({"verify": {"command": gate}}));
        for (label, seconds, _) in self.turns.iter().chain(&self.ours) {
            world.script(label, self.turn(label).doing(&pause(*seconds)));
        }
        world
    }

    fn turn(&self, label: &str) -> Turn {
        match label.split('-').next().unwrap() {
            "plan" => {
                let mut asked = question("Integers only?", true);
                asked["kind"] = "technical".into();
                let mut plan = plan_json("Add double.", &[asked]);
                plan["size"] = self.size.into();
                plan["acceptance_criteria"][0]["command"] =
                    json!(self.names_test.then_some("sh test_calc.sh"));
                says(&plan.to_string())
            }
            "revise" => plan("Add double, for zero too.", &[]),
            "answers" => answers(&[Some("yes")]),
            "critique" | "review" => {
                let raised = self.findings.iter().filter(|(turn, _)| *turn == label);
                verdict(&Vec::from_iter(raised.map(|(turn, severity)| finding(severity, turn))))
            }
            "implement" => {
                let test = format!("echo {} >> test_calc.sh", quoted("expect \"$(double 2)\" 4"));
                let parts = "for n in 1 2 3 4; do yes 'a line of thirty-two characters' | head -n 9000 > part$n.txt; done";
                let has_parts = self.turns.iter().any(|turn| turn.0.contains("part"));
                appends(DOUBLE)
                    .doing(if self.adds_test { &test } else { ":" })
                    .doing(if has_parts { parts } else { ":" })
                    .listing(&[
                        "calc.sh",
                        "test_calc.sh",
                        "part1.txt",
                        "part2.txt",
                        "part3.txt",
                        "part4.txt",
                    ])
            }
            _ => appends(&format!("# {label}")),
        }
    }
}
