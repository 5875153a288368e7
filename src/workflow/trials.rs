//! Which trial is made next, and what is kept of its result.

use super::{Step, TrialRun, proof};
use crate::config::{Check, Config};
use crate::model::{
    Actor, EventKind, Footprint, Goal, RunState, Timestamp, Trial, TrialOutcome, Tried,
};
use crate::text;

/// A trial edits files, which a stand-alone review without `--fix` never does.
pub fn are_on(state: &RunState, config: &Config) -> bool {
    config.verify.enabled && config.verify.trials && state.goal.writes()
}

/// What `command` did on the tree that the change started from, if that is known.
pub fn baseline<'a>(state: &'a RunState, command: &str) -> Option<&'a Tried> {
    let is_of_base =
        |tried: &Tried| state.work.as_ref().is_none_or(|it| it.base.as_str() == tried.about);
    let mut all = state.verification.trials.iter();
    all.find(|tried| {
        tried.trial == Trial::Baseline && tried.command == command && is_of_base(tried)
    })
}

pub fn forget_baseline(state: &mut RunState, command: &str) {
    state.verification.trials.retain(|it| it.trial != Trial::Baseline || it.command != command);
}

/// Voids what `command` has shown in a trial, since it fails on the real tree too when it runs again.
pub fn do_without(state: &mut RunState, command: String) {
    state
        .verification
        .trials
        .retain(|tried| tried.trial == Trial::Baseline || tried.command != command);
    state.verification.unrepeatable.insert(command);
}

/// The baseline costs no time while the plan is made, and needs no variant then.
pub fn beside_planning(state: &RunState, config: &Config) -> Option<Step> {
    let may_overlap = *config.rounds.max_parallel > 1 && state.goal == Goal::Change;
    let is_untried =
        |gate: &Check| gate.command.as_ref().is_some_and(|it| baseline(state, it).is_none());
    let gate = config.runnable_gates(state).find(is_untried)?;
    (may_overlap && are_on(state, config)).then(|| Step::Trial(Trial::Baseline, vec![gate.name]))
}

/// The results that hold for the change as it is now. Baselines are not among them.
pub fn current<'a>(state: &'a RunState, config: &Config) -> Vec<&'a Tried> {
    let holds = |tried: &&Tried| about(state, config, tried).is_some_and(|it| it == tried.about);
    state.verification.trials.iter().filter(holds).collect()
}

/// A digest of all that the result of `tried` depends on.
fn about(state: &RunState, config: &Config, tried: &Tried) -> Option<String> {
    let (work, footprint) = (state.work.as_ref()?, state.verification.footprint.as_ref()?);
    let depends_on_source = match tried.trial {
        Trial::Baseline => return None,
        Trial::WithoutChange => false,
        // Old tests that are still part of the suite run on each new version of the source anyway.
        Trial::OldTests => !tried.is_reassuring() || footprint.rewrites_old_tests,
        Trial::Broken(_) => !tried.is_reassuring(),
        Trial::CommitAlone => true,
    };
    let uncommitted =
        work.others.uncommitted_code.iter().filter(|_| tried.trial == Trial::CommitAlone);
    let source = depends_on_source.then_some(footprint.tree.as_str());
    let commands = Vec::from_iter(config.runnable_checks(state).filter_map(|check| check.command));
    let details = commands.iter().chain(uncommitted).map(String::as_str).chain(source);
    Some(text::digest([footprint.base.as_str(), &footprint.kind].into_iter().chain(details)))
}

/// The next trial, once every check has had an attempt on the real tree.
pub fn next(state: &RunState, config: &Config) -> Option<Step> {
    let verification = &state.verification;
    let footprint = verification.footprint.as_ref().filter(|_| are_on(state, config))?;
    // A failure on a variant means something only if the check passes on the real tree.
    let passes =
        |check: &Check| verification.attempts_of(&check.name).is_some_and(|it| it.failures == 0);
    let (gates, mut criteria): (Vec<Check>, Vec<Check>) =
        config.runnable_checks(state).partition(|check| check.kind.is_gate());
    if gates.is_empty() || !gates.iter().all(passes) || proof::has_no_tests(state) {
        return None;
    }
    let made = current(state, config);
    let trial = wanted(state, footprint, &made)
        .into_iter()
        .find(|it| made.iter().all(|m| m.trial != *it))?;
    // Criteria come first because they are quicker, wherever their failure settles the question.
    let runs_a_new_test = |check: &Check| {
        footprint.tests.iter().any(|path| check.command.iter().any(|it| it.contains(path)))
    };
    criteria.retain(|check| {
        check.command.as_ref().is_some_and(|it| !verification.unrepeatable.contains(it))
    });
    let alone =
        criteria.iter().find(|it| passes(it) && runs_old_tests_alone(it, &gates, footprint, &made));
    if let (Trial::OldTests, Some(check)) = (&trial, alone) {
        return Some(Step::Trial(trial, vec![check.name.clone()]));
    }
    criteria.retain(|check| match trial {
        Trial::Broken(_) => passes(check),
        Trial::WithoutChange => passes(check) && runs_a_new_test(check),
        Trial::Baseline | Trial::OldTests | Trial::CommitAlone => false,
    });
    Some(Step::Trial(trial, criteria.into_iter().chain(gates).map(|check| check.name).collect()))
}

/// Whether `criterion` can stand in for the gates, so that the review need not wait for a whole suite.
/// The other tests are unchanged, and have passed on the new code already. Its failure without the
/// change shows that it does run the file, and it may have no word that could pick only some tests.
fn runs_old_tests_alone(
    criterion: &Check,
    gates: &[Check],
    footprint: &Footprint,
    made: &[&Tried],
) -> bool {
    const HARMLESS: [&str; 5] = ["--", "-q", "-v", "-x", "npx"];
    let (Some(command), [path]) = (&criterion.command, &footprint.old_tests[..]) else {
        return false;
    };
    let is_in_a_gate = |word| {
        gates.iter().flat_map(|it| &it.command).any(|it| it.split_whitespace().any(|it| it == word))
    };
    let is_plain = |word| word == path || HARMLESS.contains(&word) || is_in_a_gate(word);
    let has_failed = |it: &&Tried| {
        it.trial == Trial::WithoutChange && it.is_reassuring() && it.command == *command
    };
    let words = || command.split_whitespace();
    words().any(|word| word == path) && words().all(is_plain) && made.iter().any(has_failed)
}

fn wanted(state: &RunState, footprint: &Footprint, made: &[&Tried]) -> Vec<Trial> {
    let changes_source = !footprint.sources.is_empty() || footprint.deletes_source;
    let mut trials = Vec::new();
    trials.extend((changes_source && !footprint.tests.is_empty()).then_some(Trial::WithoutChange));
    trials.extend((!footprint.old_tests.is_empty()).then_some(Trial::OldTests));
    // Tests that fail without the change have shown that they run it, unless it has other parts.
    let is_shown = made.iter().any(|it| it.trial == Trial::WithoutChange && it.is_reassuring());
    if !is_shown || footprint.sources.len() > 1 {
        trials.extend(footprint.sources.keys().cloned().map(Trial::Broken));
    }
    let is_mixed = state.work.as_ref().is_some_and(|work| !work.others.uncommitted_code.is_empty());
    trials.extend(is_mixed.then_some(Trial::CommitAlone));
    trials
}

pub fn record(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    (trial, checks): (&Trial, &[String]),
    TrialRun { outcome, started, duration_ms, start }: TrialRun,
) {
    let last = checks.get(started.saturating_sub(1));
    let last = config.runnable_checks(state).find(|check| Some(&check.name) == last);
    let base = state.work.as_ref().map(|work| &work.base);
    let base = base.or(start.as_ref().map(|(tree, _)| tree)).map(ToString::to_string);
    state.verification.on_trial.clear();
    if let Some(work) = &mut state.work {
        work.unscanned = Some(Actor::Checks);
        state.verification.stale.extend(checks.iter().take(started).cloned());
    }
    state.verification.baseline_wrote.0.extend(start.into_iter().flat_map(|(_, wrote)| wrote));
    let (Some(mut outcome), Some(base), Some(Check { command: Some(command), .. })) =
        (outcome, base, last)
    else {
        return;
    };
    // Nobody is shown the output of a failure that was hoped for.
    if let (Trial::WithoutChange | Trial::Broken(_), TrialOutcome::Failed(failure)) =
        (trial, &mut outcome)
    {
        failure.excerpt.clear();
    }
    let mut tried = Tried { trial: trial.clone(), about: base, command, outcome };
    tried.about = about(state, config, &tried).unwrap_or(tried.about);
    let (label, reassuring, mut message) =
        (trial.to_string(), tried.is_reassuring(), tried.describe());
    if let Some(failure) = tried.failure().filter(|_| !reassuring) {
        message += &format!(": .vibe/runs/{}/{}", state.id, failure.log);
    }
    state.record(now, EventKind::TrialRan { label, reassuring, message, duration_ms });
    if *trial == Trial::Baseline {
        forget_baseline(state, &tried.command);
        // The base may have moved to one on which the gate passes.
        state.verification.excused.retain(|it| *it != tried.command || tried.failure().is_some());
    } else {
        state.verification.trials.retain(|old| old.trial != *trial);
    }
    state.verification.trials.push(tried);
}

/// Follows a trial that was killed, or that stopped the run. The user has the working tree next.
pub fn abandon(state: &mut RunState) {
    let checks = std::mem::take(&mut state.verification.on_trial);
    if let Some(work) = state.work.as_mut().filter(|_| !checks.is_empty()) {
        work.unscanned = Some(Actor::ChecksOrUser);
    }
    state.verification.stale.extend(checks);
}
