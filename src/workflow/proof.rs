//! What the checks and the trials have shown about the change, and so how an accepted run ends.

use super::trials;
use crate::config::{Config, ONLY_GATE};
use crate::model::{CheckKind, Exit, Goal, Review, RunState, SourceGroup, Stop, Trial, Tried};
use crate::text::{self, markdown::code, units};

/// This alone decides whether a run is unverified. All that reports on it reads the exit code.
pub fn finish(state: &RunState, config: &Config) -> Stop {
    let mut gaps = Vec::from_iter(missing_commands(state));
    gaps.extend(excused_failures(state));
    gaps.extend(unrun_source(state, config));
    gaps.extend(needs_uncommitted_code(state, config));
    let is_judged =
        state.rounds.last().is_some_and(|last| last.reviews.iter().any(Review::is_judged));
    match gaps.is_empty() {
        true if !is_judged => {
            Exit::Done.because("The change is ready, though no judge has read it.")
        }
        true if state.goal == Goal::Review => Exit::Done.because("The change is approved."),
        true => Exit::Done.because("The change is ready."),
        false => {
            let messages = Vec::from_iter(gaps.iter().map(|gap| gap.message.as_str()));
            let flags = gaps.iter().find_map(|gap| gap.flags.clone());
            Stop { flags, ..Exit::Unverified.because(messages.join("\n")) }
        }
    }
}

fn missing_commands(state: &RunState) -> Option<Stop> {
    let missing = state.verification.outcomes.iter().filter(|check| check.is_missing());
    let never_ran: Vec<&str> = missing.map(|check| check.name.as_str()).collect();
    Some(match never_ran[..] {
        [] => return None,
        [ONLY_GATE] => Exit::Unverified
            .because("No test suite has run the change: no command is set, and none was found.")
            .past("--verify-command '<your tests>'"),
        _ => Exit::Unverified.because(format!(
            "{} never ran, for want of a command in verify.gates: {}.",
            units::count(never_ran.len(), "required gate"),
            never_ran.join(", ")
        )),
    })
}

fn excused_failures(state: &RunState) -> impl Iterator<Item = Stop> {
    state.verification.checks.iter().filter(|check| check.failures > 0).map(|check| {
        let why = match check.kind {
            CheckKind::Gate => {
                "It failed before the change too, so it says nothing about the change"
            }
            CheckKind::Criterion => {
                "The implementer holds that it is wrong; if so, correct it in PLAN.md and resume"
            }
        };
        Exit::Unverified.because(format!("The {} fails. {why}.", check.title()))
    })
}

fn unrun_source(state: &RunState, config: &Config) -> Option<Stop> {
    let sources = &state.verification.footprint.as_ref()?.sources;
    let files = text::some_of(&Vec::from_iter(sources.values().flatten()));
    let problem = match () {
        _ if sources.is_empty() => return None,
        _ if has_no_tests(state) => "The project has no tests, so no test runs",
        _ if unreached(state, config).len() == sources.len() => {
            "Every check passes even with the changed code broken, so none runs"
        }
        _ => return None,
    };
    let advice = "Commit a test that does, or name the right command, and resume.";
    Some(Exit::Unverified.because(format!("{problem} {files}. {advice}")))
}

fn needs_uncommitted_code(state: &RunState, config: &Config) -> Option<Stop> {
    let tried =
        trials::current(state, config).into_iter().find(|it| it.trial == Trial::CommitAlone);
    tried?.failure()?;
    Some(Exit::Unverified.because(format!(
        "The gates pass only with edits that are not committed: {}. Commit those, and resume.",
        text::some_of(&state.work.as_ref()?.others.uncommitted_code)
    )))
}

/// The groups of changed source files that no check runs.
pub fn unreached<'a>(state: &'a RunState, config: &Config) -> Vec<&'a SourceGroup> {
    let group = |tried: &'a Tried| match &tried.trial {
        Trial::Broken(group) if tried.has_passed() => Some(group),
        _ => None,
    };
    trials::current(state, config).into_iter().filter_map(group).collect()
}

/// A compiler rejects broken code whether or not a test runs it, so no trial can show this.
pub fn has_no_tests(state: &RunState) -> bool {
    let checks = state.verification.checks.iter();
    let mut gates = checks.filter(|check| check.kind.is_gate()).peekable();
    gates.peek().is_some() && gates.all(|gate| gate.has_no_tests)
}

/// What makes a judge on `auto` required, of all that running the checks has shown.
pub fn reasons_to_look(state: &RunState, config: &Config) -> Vec<String> {
    let worrying = trials::current(state, config).into_iter().filter(|it| !it.is_reassuring());
    let mut reasons: Vec<String> = worrying.map(Tried::describe).collect();
    if has_no_tests(state) && unrun_source(state, config).is_some() {
        let commands = state.verification.checks.iter().filter(|check| check.has_no_tests);
        reasons.extend(commands.map(|check| format!("{} finds no tests", code(&check.command))));
    }
    reasons
}
