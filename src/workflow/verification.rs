//! Which check runs next, and what its attempts add up to.

use super::Step;
use crate::config::{Check, Config};
use crate::model::{
    Attempts, CheckFailure, CheckOutcome, CheckStatus, EventKind, RunState, Timestamp,
};

/// The name under which a refused commit is treated as a failed check.
pub const HOOK: &str = "pre-commit hook";

/// The next attempt that has to be made before the code may be judged or fixed.
pub fn before_review(state: &RunState, config: &Config) -> Option<Step> {
    // Repeats run beside the review, unless there is none or they would change the files under it.
    let repeats_come_first = state.final_fix.is_some()
        || state.work.as_ref().is_some_and(|work| !work.others.rewritten.0.is_empty());
    for check in config.runnable_checks(state) {
        let (made, failed) = standing(state, &check);
        let attempt = Step::Check { name: check.name.clone(), attempt: made + 1, repeat: false };
        if let Some(Attempts { passes, failure: Some(failure), .. }) = failed {
            // Only more attempts can tell a flaky check from a broken one. A hang is not retried.
            return (*passes == 0 && !failure.timed_out && made < check.runs).then_some(attempt);
        }
        if made < if repeats_come_first { check.runs } else { 1 } {
            return Some(attempt);
        }
    }
    None
}

pub fn repeat(state: &RunState, config: &Config) -> Option<Step> {
    let owed = |check: Check| {
        let attempt = standing(state, &check).0 + 1;
        (attempt <= check.runs).then_some(Step::Check { name: check.name, attempt, repeat: true })
    };
    let has_failed = state.verification.failed_check().is_some();
    config.runnable_checks(state).find_map(owed).filter(|_| !has_failed)
}

pub fn record_attempt(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    name: &str,
    duration_ms: u64,
    failure: Option<CheckFailure>,
) {
    let check = config.runnable_checks(state).find(|check| check.name == name);
    let Some(Check { name: gate, command: Some(command), runs, .. }) = check else { return };
    let all = &mut state.verification.checks;
    let index = all.iter().position(|check| check.name == name).unwrap_or_else(|| {
        let (name, command) = (gate.clone(), command.clone());
        all.push(Attempts { name, command, passes: 0, failures: 0, failure: None });
        all.len() - 1
    });
    let check = &mut all[index];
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
        forget_failures(state, name);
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
    check: &str,
    command: String,
    failure: &CheckFailure,
) {
    state.verification.failure_streak.push(format!("{check}:{}", failure.fingerprint));
    let CheckFailure { attempt: failed_run, exit_code, log, artifacts, .. } = failure.clone();
    let (gate, log) = (check.to_owned(), format!(".vibe/runs/{}/{log}", state.id));
    let kept = artifacts.map(|kept| EventKind::GateArtifacts { gate: gate.clone(), kept });
    let failed = EventKind::VerifyFailed { gate, command, failed_run, exit_code, log };
    state.record_all(now, [failed].into_iter().chain(kept));
}

pub fn forget_failures(state: &mut RunState, check: &str) {
    let streak = &mut state.verification.failure_streak;
    streak.retain(|print| print.split_once(':').is_none_or(|(name, _)| name != check));
}

/// Drops the attempts of checks that are gone or now run something else, and restates the outcomes.
pub fn refresh(state: &mut RunState, config: &Config, now: Timestamp) {
    let checks: Vec<Check> = config.runnable_checks(state).collect();
    let is_current = |made: &Attempts| {
        let command = Some(&made.command);
        checks.iter().any(|check| check.name == made.name && check.command.as_ref() == command)
    };
    state.verification.checks.retain(is_current);
    if state.goal.has_plan() && state.reports.is_empty() {
        return;
    }
    let all = config.checks_of(state);
    let outcomes: Vec<_> =
        all.into_iter().filter_map(|check| outcome(state, config, check)).collect();
    let known = std::mem::take(&mut state.verification.outcomes);
    let mut disabled = Vec::new();
    for CheckOutcome { name: gate, status, required, .. } in outcomes.iter().cloned() {
        match status {
            _ if known.iter().any(|old| old.name == gate && old.status == status) => {}
            CheckStatus::Unavailable => {
                state.record(now, EventKind::VerifyUnavailable { gate, required })
            }
            CheckStatus::Disabled => disabled.push(gate),
            CheckStatus::Passed | CheckStatus::Failed => {}
        }
    }
    if !disabled.is_empty() {
        state.record(now, EventKind::VerifyDisabled { gates: disabled });
    }
    state.verification.outcomes = outcomes;
}

/// `None` for a check that is still owed attempts.
fn outcome(state: &RunState, config: &Config, check: Check) -> Option<CheckOutcome> {
    let (runs, failed) = standing(state, &check);
    let status = match () {
        _ if !config.verify.enabled => CheckStatus::Disabled,
        _ if check.command.is_none() => CheckStatus::Unavailable,
        _ if failed.is_some() => CheckStatus::Failed,
        _ if runs >= check.runs => CheckStatus::Passed,
        _ => return None,
    };
    let artifacts = failed.and_then(|check| check.failure.as_ref()?.artifacts.clone());
    let Check { name, command, required, .. } = check;
    Some(CheckOutcome { name, status, command, runs, required, artifacts })
}

/// The attempts that `check` has had, and their record if one of them failed.
fn standing<'a>(state: &'a RunState, check: &Check) -> (u32, Option<&'a Attempts>) {
    let made = state.verification.checks.iter().find(|made| made.name == check.name);
    (made.map_or(0, Attempts::attempts), made.filter(|made| made.failure.is_some()))
}
