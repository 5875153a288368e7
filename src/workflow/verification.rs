//! Which check runs next, and what its attempts add up to.

use super::{Attempt, Step, judging, trials};
use crate::config::{Check, Config};
use crate::model::{
    Attempts, CheckFailure, CheckKind, CheckOutcome, CheckStatus, EventKind, Footprint, Round,
    RunState, Timestamp, Trial,
};

/// The name under which a refused commit is treated as a failed check.
pub const HOOK: &str = "pre-commit hook";

/// The next step that has to be taken before the code may be judged or fixed.
pub fn before_review(state: &RunState, config: &Config) -> Option<Step> {
    let (work, verification) = (state.work.as_ref()?, &state.verification);
    let is_current = |known: &Footprint| (&known.base, &known.tree) == (&work.base, &work.tree);
    if config.verify.enabled && !verification.footprint.as_ref().is_some_and(is_current) {
        return Some(Step::Survey);
    }
    // What is owed runs beside a review that has begun, and does not interrupt it. No review goes on
    // once a first attempt has failed.
    let failure = verification.failed_check().and_then(|check| check.failure.as_ref());
    let is_under_review =
        state.current_round().is_some() && failure.is_none_or(|it| it.attempt > 1);
    let owed = |which| owed(state, config, which, false).filter(|_| !is_under_review);
    for check in config.runnable_checks(state) {
        // A criterion runs again straight after its trial, because a failure now would void that.
        let is_owed = !check.kind.is_gate() && verification.stale.contains(&check.name);
        let Some(made) = verification.attempts_of(&check.name).filter(|_| !is_owed) else {
            return Some(next_attempt(state, &check, false));
        };
        // A gate's failure ends the sequence. All criteria run, so that one turn can fix them all.
        if check.kind.is_gate() && made.failure.is_some() {
            let step = explain_failure(state, config, &check, made);
            if step.is_some() || verification.failed_checks().any(|it| it.name == check.name) {
                return step.or_else(|| owed(Owed::AfterTrial));
            }
        }
    }
    if verification.failed_check().is_some() {
        return owed(Owed::AfterTrial);
    }
    trials::next(state, config).or_else(|| match () {
        // Repeats run beside the review, unless they would change the files under it.
        _ if !work.others.rewritten.0.is_empty() => owed(Owed::All),
        _ if *config.rounds.max_parallel == 1 => owed(Owed::AfterTrial),
        _ => None,
    })
}

/// The step that tells whether a gate's failure is the change's doing, an old one or a flaky one.
fn explain_failure(
    state: &RunState,
    config: &Config,
    check: &Check,
    made: &Attempts,
) -> Option<Step> {
    let failure = made.failure.as_ref().filter(|_| made.passes == 0)?;
    match trials::baseline(state, &made.command) {
        None if trials::are_on(state, config) => {
            Some(Step::Trial(Trial::Baseline, vec![check.name.clone()]))
        }
        Some(before) if before.failure().is_some() => None,
        _ if failure.timed_out || failure.cannot_start.is_some() => None,
        _ => (made.attempts() < check.runs).then(|| next_attempt(state, check, false)),
    }
}

/// The attempt that runs beside `round`. Repeats are pointless on a tree that is about to be fixed.
pub fn beside_review(state: &RunState, config: &Config, round: &Round) -> Option<Step> {
    let may_be_the_last = judging::lets_through(round, judging::outcome(state, config, round))
        && state.verification.failed_check().is_none();
    owed(state, config, if may_be_the_last { Owed::All } else { Owed::AfterTrial }, true)
}

/// The run on the real tree that a trial has left owing.
pub fn after_trial(state: &RunState, config: &Config) -> Option<Step> {
    owed(state, config, Owed::AfterTrial, false)
}

#[derive(Clone, Copy, PartialEq)]
enum Owed {
    /// The runs on the real tree that have to follow a trial.
    AfterTrial,
    /// Those, and then the repeats.
    All,
}

fn owed(state: &RunState, config: &Config, which: Owed, repeat: bool) -> Option<Step> {
    let verification = &state.verification;
    let is_stale = |check: &Check| verification.stale.contains(&check.name);
    let lacks_runs = |check: &Check| {
        let made = verification.attempts_of(&check.name);
        which == Owed::All && made.is_none_or(|it| it.failures == 0 && it.passes < check.runs)
    };
    let checks = || config.runnable_checks(state);
    let check = checks().find(is_stale).or_else(|| checks().find(lacks_runs))?;
    Some(next_attempt(state, &check, repeat))
}

fn next_attempt(state: &RunState, check: &Check, repeat: bool) -> Step {
    let made = state.verification.attempts_of(&check.name).map_or(0, Attempts::attempts);
    Step::Check { name: check.name.clone(), attempt: made + 1, repeat }
}

/// Follows a writing turn. If it was asked to fix the failing checks and has changed nothing, those
/// that may not be the change's fault are excused. All run again, since a fix may lie outside the tree.
pub fn after_writing(state: &mut RunState, was_asked_to_fix: bool) {
    let may_be_wrong = |check: &&Attempts| {
        let failed_before = trials::baseline(state, &check.command).and_then(|it| it.failure());
        let is_suspect = check.kind == CheckKind::Criterion || failed_before.is_some();
        was_asked_to_fix && is_suspect && !check.is_flaky()
    };
    // If the tree had changed, its attempts would be gone.
    let left = state.verification.failed_checks().filter(may_be_wrong);
    let left: Vec<String> = left.map(|check| check.command.clone()).collect();
    state.verification.excused.extend(left);
    state.verification.checks.retain(|check| check.failure.is_none());
}

pub fn record_attempt(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    name: &str,
    Attempt { duration_ms, failure, has_no_tests }: Attempt,
) {
    let check = config.runnable_checks(state).find(|check| check.name == name);
    let Some(Check { name: gate, kind, command: Some(command), runs, .. }) = check else { return };
    state.verification.stale.remove(name);
    let has_passed = state.verification.attempts_of(name).is_some_and(|made| made.passes > 0);
    if kind == CheckKind::Criterion && has_passed && failure.is_some() {
        return trials::do_without(state, command);
    }
    let all = &mut state.verification.checks;
    let index = all.iter().position(|check| check.name == name).unwrap_or_else(|| {
        let (name, command) = (gate.clone(), command.clone());
        let (passes, failures, failure) = (0, 0, None);
        all.push(Attempts { name, kind, command, passes, failures, failure, has_no_tests });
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
        // The machine may have changed since the baseline, so only a new one can say who is at fault.
        if failure.cannot_start.is_some() {
            trials::forget_baseline(state, &command);
        }
    } else if passed {
        state.verification.excused.remove(&command);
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
    streak.retain(|print| print.rsplit_once(':').is_none_or(|(name, _)| name != check));
}

/// Drops the attempts of checks that are gone or now run something else, and restates the outcomes.
pub fn refresh(state: &mut RunState, config: &Config, now: Timestamp) {
    let checks: Vec<Check> = config.runnable_checks(state).collect();
    let is_current = |made: &Attempts| {
        let command = Some(&made.command);
        checks.iter().any(|check| check.name == made.name && check.command.as_ref() == command)
    };
    state.verification.checks.retain(is_current);
    state.verification.stale.retain(|name| checks.iter().any(|check| check.name == *name));
    // Which suites have to run is not known until the change has been surveyed.
    let is_surveyed = state.verification.footprint.is_some() || !config.detects_check();
    if !is_surveyed || (!state.goal.is_review() && state.reports.is_empty()) {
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
    let made = state.verification.attempts_of(&check.name);
    let (runs, failed) = (made.map_or(0, Attempts::attempts), made.filter(|it| it.failures > 0));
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
