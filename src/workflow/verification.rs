//! Which gate runs next, and what its attempts add up to.

use super::Step;
use crate::config::{Check, Config};
use crate::model::{
    Attempts, CheckFailure, CheckOutcome, CheckStatus, EventKind, RunState, Timestamp,
};

/// The name under which a refused commit is treated as a failed gate.
pub const HOOK: &str = "pre-commit hook";

/// The next attempt that has to be made before the code may be judged or fixed.
pub fn before_review(state: &RunState, config: &Config) -> Option<Step> {
    // There is no review to run beside, or a gate would change the files under it.
    let repeats_come_first =
        state.final_fix_done || state.work.as_ref().is_some_and(|work| work.gates_rewrite);
    for gate in runnable(state, config) {
        let (attempts, failure) = standing(state, &gate);
        let attempt = Step::Check { name: gate.name.clone(), attempt: attempts + 1, repeat: false };
        if let Some(check) = failure {
            // Only more attempts can tell a flaky gate from a broken one; a hang is not retried.
            let hung = check.failure.as_ref().is_some_and(|failure| failure.timed_out);
            return (check.passes == 0 && !hung && attempts < gate.runs).then_some(attempt);
        }
        if attempts < if repeats_come_first { gate.runs } else { 1 } {
            return Some(attempt);
        }
    }
    None
}

pub fn repeat(state: &RunState, config: &Config) -> Option<Step> {
    let owed = |gate: Check| {
        let (attempts, _) = standing(state, &gate);
        (attempts < gate.runs).then_some(Step::Check {
            name: gate.name,
            attempt: attempts + 1,
            repeat: true,
        })
    };
    runnable(state, config).find_map(owed).filter(|_| failed_check(state).is_none())
}

pub fn failed_check(state: &RunState) -> Option<&Attempts> {
    state.checks.iter().find(|check| check.failure.is_some())
}

pub fn record_attempt(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    name: &str,
    duration_ms: u64,
    failure: Option<CheckFailure>,
) {
    let Some(Check { command: Some(command), runs, .. }) =
        runnable(state, config).find(|g| g.name == name)
    else {
        return;
    };
    let gate = name.to_owned();
    let index = state.checks.iter().position(|check| check.name == name).unwrap_or_else(|| {
        let (name, command) = (gate.clone(), command.clone());
        state.checks.push(Attempts { name, command, passes: 0, failures: 0, failure: None });
        state.checks.len() - 1
    });
    let check = &mut state.checks[index];
    let (attempt, passed) = (check.attempts() + 1, failure.is_none());
    let first_failure = failure.filter(|_| check.failure.is_none());
    check.passes += u32::from(passed);
    check.failures += u32::from(!passed);
    check.failure = check.failure.take().or(first_failure.clone());
    let Attempts { passes, failures, .. } = *check;

    state.record(now, EventKind::GateRan { gate: gate.clone(), attempt, passed, duration_ms });
    if let Some(failure) = first_failure {
        note_failure(state, now, name, command.clone(), &failure);
    } else if passed {
        forget_failures(&mut state.failure_streak, name);
    }
    match (passes, failures) {
        (1.., 1..) => state.record(now, EventKind::VerifyFlaky { gate, passes, failures }),
        _ if passes == runs => state.record(now, EventKind::VerifyPassed { gate, command, runs }),
        _ => {}
    }
}

pub fn note_failure(
    state: &mut RunState,
    now: Timestamp,
    gate: &str,
    command: String,
    failure: &CheckFailure,
) {
    state.failure_streak.push(format!("{gate}:{}", failure.fingerprint));
    let CheckFailure { attempt, exit_code, log, artifacts, .. } = failure.clone();
    let log = format!(".vibe/runs/{}/{log}", state.id);
    let failed =
        EventKind::VerifyFailed { gate: gate.into(), command, failed_run: attempt, exit_code, log };
    let kept = artifacts.map(|kept| EventKind::GateArtifacts { gate: gate.into(), kept });
    state.record_all(now, [failed].into_iter().chain(kept));
}

pub fn forget_failures(streak: &mut Vec<String>, gate: &str) {
    streak.retain(|print| print.split_once(':').is_none_or(|(name, _)| name != gate));
}

/// Drops the attempts of gates that are gone or now run something else, and restates
/// `gateOutcomes`.
pub fn refresh(state: &mut RunState, config: &Config, now: Timestamp) {
    let gates: Vec<Check> = runnable(state, config).collect();
    state.checks.retain(|check| {
        gates
            .iter()
            .any(|gate| gate.name == check.name && gate.command.as_ref() == Some(&check.command))
    });
    if state.goal.has_plan() && state.reports.is_empty() {
        return;
    }
    let all = config.checks(state.detected_command.as_deref());
    let outcomes: Vec<_> =
        all.into_iter().filter_map(|gate| outcome(state, config, gate)).collect();
    let is_news = |new: &&CheckOutcome| {
        !state.gate_outcomes.iter().any(|old| old.name == new.name && old.status == new.status)
    };
    let news = |status| outcomes.iter().filter(is_news).filter(move |gate| gate.status == status);
    let mut events: Vec<_> = news(CheckStatus::Unavailable)
        .map(|gate| EventKind::VerifyUnavailable {
            gate: gate.name.clone(),
            required: gate.required,
        })
        .collect();
    let gates: Vec<_> = news(CheckStatus::Disabled).map(|gate| gate.name.clone()).collect();
    events.extend((!gates.is_empty()).then_some(EventKind::VerifyDisabled { gates }));
    state.record_all(now, events);
    state.gate_outcomes = outcomes;
}

/// `None` for a gate that is still owed attempts.
fn outcome(state: &RunState, config: &Config, gate: Check) -> Option<CheckOutcome> {
    let (runs, failed) = standing(state, &gate);
    let status = match () {
        _ if !config.verify.enabled => CheckStatus::Disabled,
        _ if gate.command.is_none() => CheckStatus::Unavailable,
        _ if failed.is_some() => CheckStatus::Failed,
        _ if runs >= gate.runs => CheckStatus::Passed,
        _ => return None,
    };
    let artifacts = failed.and_then(|check| check.failure.as_ref()?.artifacts.clone());
    Some(CheckOutcome {
        name: gate.name,
        status,
        command: gate.command,
        runs,
        required: gate.required,
        artifacts,
    })
}

fn runnable(state: &RunState, config: &Config) -> impl Iterator<Item = Check> + use<> {
    let enabled = config.verify.enabled;
    let gates = config.checks(state.detected_command.as_deref());
    gates.into_iter().filter(move |gate| enabled && gate.command.is_some())
}

/// The attempts that `gate` has had, and its check if one of them failed.
fn standing<'a>(state: &'a RunState, gate: &Check) -> (u32, Option<&'a Attempts>) {
    let check = state.checks.iter().find(|check| check.name == gate.name);
    (check.map_or(0, Attempts::attempts), check.filter(|check| check.failure.is_some()))
}
