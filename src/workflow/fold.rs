//! Folds the start and the result of any step into the state.

use super::{Scan, Step, StepResult, judging, recompute, retry, turns, verification};
use crate::config::{Config, PROJECT_FILE};
use crate::model::{
    Actor, Boundary, Change, EventKind, Exit, FailureKind, Goal, LimitReading, ObjectId, Outsider,
    Revision, Round, RunState, Timestamp, TurnResult, Work, Write,
};
use crate::text;

pub fn begin(state: &mut RunState, config: &Config, now: Timestamp, step: &Step) {
    match (step, &mut state.work) {
        (Step::Turn(turn), _) => turns::begin(state, config, now, *turn),
        (Step::Wait(provider, wait), _) => retry::begin_wait(state, now, *provider, *wait),
        (Step::Check { repeat, .. }, Some(work)) => {
            work.unsurveyed = Some(if *repeat { Actor::Judges } else { Actor::Gates });
            work.gates_idle_since = None;
            state.checked_tree = Some(work.tree.clone());
        }
        _ => {}
    }
}

pub fn apply(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    step: &Step,
    result: StepResult,
) {
    if let (Step::Check { .. } | Step::Commit(_), Some(work)) = (step, &mut state.work) {
        work.gates_idle_since = Some(now);
    }
    match (step, result) {
        (Step::Turn(turn), StepResult::Turn(result)) => {
            turns::apply(state, config, now, *turn, *result)
        }
        (Step::Turn(turn), result) => {
            let never_ran = TurnResult::failed(FailureKind::Cancelled.because("it did not start"));
            turns::apply(state, config, now, *turn, never_ran);
            if let StepResult::Stopped(stop) = result {
                state.invocation.halt.get_or_insert(stop);
            }
        }
        (_, StepResult::Stopped(stop)) => {
            state.invocation.scan_failed |= matches!(step, Step::Scan(_));
            state.invocation.halt.get_or_insert(stop);
        }
        (_, StepResult::Unsurveyable { seen, stop }) => {
            state.invocation.scan_failed = true;
            state.invocation.halt.get_or_insert(stop);
            state.work.iter_mut().for_each(|work| work.left_by_writer = Some(seen.clone()));
        }
        (_, StepResult::CheckedOut { target, branch, head, detected_command }) => {
            state.invocation.checked_out = true;
            state.detected_command = state.detected_command.take().or(detected_command);
            (state.target, state.branch, state.head_sha) = (Some(target), branch, head);
        }
        (_, StepResult::Baselined { head, tracked, seen, dirty, byproducts, outsiders }) => {
            state.start_kept = true;
            state.head_sha = head.clone();
            if state.work.is_none() {
                state.base_sha = head;
            }
            let work = state.work.get_or_insert(Work::new(
                tracked.clone(),
                tracked,
                seen.clone(),
                Vec::new(),
            ));
            work.seen = seen;
            work.byproducts.extend(byproducts);
            for (name, outsider) in outsiders {
                work.outsiders.entry(name).or_insert(outsider);
            }
            work.uncommitted = dirty.then_some(Change::Carried);
        }
        (Step::Scan(actor), StepResult::Scanned(scan)) => scanned(state, now, *actor, scan),
        (Step::Commit(change), StepResult::Committed { head, tree, seen, subject }) => {
            if let (Some(commit), Some(subject)) = (head.clone(), subject) {
                state.record(now, EventKind::Committed { commit, subject });
            }
            state.head_sha = head;
            if let Some(work) = state.work.as_mut().filter(|_| config.git.commit_each_round) {
                work.head = Some(tree.clone());
            }
            committed(state, config, now, *change, tree, seen);
        }
        (_, StepResult::CommitRefused(failure)) => {
            verification::note_failure(
                state,
                now,
                verification::HOOK,
                "git commit".into(),
                &failure,
            );
            if let Some(work) = &mut state.work {
                (work.refusal, work.unsurveyed) = (Some(failure), Some(Actor::Gates));
            }
        }
        (Step::Check { name, .. }, StepResult::CheckRan { duration_ms, failure }) => {
            verification::record_attempt(state, config, now, name, duration_ms, failure);
        }
        (Step::OpenCritique, StepResult::Opened(round)) => open_critique(state, config, now, round),
        (_, StepResult::Opened(round)) => open_review(state, config, now, round),
        (_, StepResult::Limits(Ok(window))) => {
            state.invocation.limits = LimitReading::ReadAt(now);
            state.codex_rate_limit = Some(window);
        }
        (_, StepResult::Limits(Err(reason))) => {
            state.invocation.limits = LimitReading::Unavailable;
            state.record(
                now,
                EventKind::note(format!("Codex's rate limits are not being read: {reason}")),
            );
        }
        (Step::Wait(provider, wait), StepResult::Waited) => {
            state.invocation.waits.retain(|key, pending| (key, &*pending) != (provider, wait));
            if wait.for_limit && state.invocation.limits != LimitReading::Unavailable {
                state.invocation.limits = LimitReading::Unread;
            }
        }
        _ => {}
    }
    recompute::recompute(state, config, now);
}

fn scanned(state: &mut RunState, now: Timestamp, actor: Actor, scan: Scan) {
    let Some(work) = &mut state.work else { return };
    let strays = text::some_of(&scan.strays);
    let mut warnings = Vec::new();
    if let Some(file) = scan.project_config.filter(|file| *file != state.project_config.last_seen) {
        state.project_config.last_seen = file;
        // At the start of a sitting the file has just been read, and differs only by a checkout.
        if !matches!(actor, Actor::User | Actor::GatesOrUser) {
            warnings.push(format!(
                "{PROJECT_FILE} has changed during the run. This run will not obey the change."
            ));
        }
    }
    if actor == Actor::Judges && !scan.strays.is_empty() {
        state.invocation.halt.get_or_insert(Exit::Precondition.because(format!(
            "Tracked files changed while the code was being judged, so the verdict is not for the \
             tree at hand: {strays}. Nothing was reverted. Restore them to use the verdict, or keep \
             them to have them committed, verified and reviewed."
        )));
        return;
    }
    work.gates_rewrite |= actor == Actor::Gates && !scan.strays.is_empty();
    let mut byproducts = scan.strays;
    byproducts.retain(|path| !work.byproducts.contains(path));
    if !byproducts.is_empty() {
        warnings.push(format!(
            "A gate or another program writes these, so they stay out of the commits: {}.",
            text::some_of(&byproducts)
        ));
    }
    work.byproducts = [scan.byproducts, byproducts].concat();
    work.outsiders = scan.outsiders;
    work.exposed.extend(scan.exposed);
    if work.unfinished.is_none() {
        work.outsiders.retain(|_, outsider| !matches!(outsider, Outsider::Disputed(_)));
        work.byproducts.extend(scan.doubtful);
    }
    (work.seen, work.head) = (scan.seen, Some(scan.head));
    (work.unsurveyed, work.stopped_at, work.left_by_writer) = (None, None, None);
    if scan.tree != work.tree {
        let last_write = work.unfinished.or(state.reports.last().map(|report| report.write));
        let change = match (actor, last_write) {
            (Actor::Writer, Some(write)) => Change::Written(write),
            (Actor::Gates, _) => Change::Tidied,
            _ => Change::Edited,
        };
        if matches!(change, Change::Edited | Change::Tidied) {
            state.final_fix_done &= change == Change::Tidied;
            work.uncommitted = work.uncommitted.or(state.start_kept.then_some(change));
        }
        work.advance(change, scan.tree);
    }
    if work.unfinished.is_none() && state.checked_tree.as_ref() != Some(&work.tree) {
        state.checks.clear();
    }
    state.detected_command = scan.detected_command;
    state.after_review = scan.after_review;
    state.record_all(now, warnings.into_iter().map(EventKind::warning));
}

fn committed(
    state: &mut RunState,
    config: &Config,
    now: Timestamp,
    change: Change,
    tree: ObjectId,
    seen: ObjectId,
) {
    verification::forget_failures(&mut state.failure_streak, verification::HOOK);
    let Some(work) = &mut state.work else { return };
    (work.uncommitted, work.seen) = (None, seen);
    if change == Change::Carried && state.goal == Goal::Change {
        // The user's own changes are not the run's to answer for.
        (work.base, work.tree) = (tree.clone(), tree);
        state.base_sha = state.head_sha.clone();
    } else if tree != work.tree {
        state.checks.clear();
        work.advance(change, tree);
    }
    if let Change::Written(write) = change {
        let boundary = match write {
            Write::Implement => Boundary::Implemented,
            Write::VerifyFix(_) => Boundary::VerifyRound,
            Write::Fix(_) => Boundary::ReviewRound,
            Write::FinalFix(_) => Boundary::FinalFix,
        };
        recompute::pass(state, config, now, boundary);
    }
}

fn open_critique(state: &mut RunState, config: &Config, now: Timestamp, mut round: Round) {
    let Some(draft) = state.draft() else { return };
    round
        .own_findings
        .extend(judging::placeholder_finding(draft.edited.as_ref().unwrap_or(&draft.plan.plan_md)));
    if !round.own_findings.is_empty() {
        state.record(
            now,
            EventKind::PlanPlaceholderRefused { artifact: format!("plan-{}.json", round.number) },
        );
    }
    announce(state, config, now, &mut round);
    if let Some(draft) = state.drafts.last_mut() {
        draft.critique = Some(round);
    }
}

fn open_review(state: &mut RunState, config: &Config, now: Timestamp, mut round: Round) {
    state.rounds.pop_if(|last| last.is_blank());
    for review in &mut round.reviews {
        let previous = state.rounds.last().and_then(|previous| previous.review(review.judge));
        let findings = previous.map(|previous| previous.judgement().findings).unwrap_or_default();
        if findings.iter().any(|finding| finding.is_blocker()) {
            review.reasons.push("it has findings of its own to recheck".to_owned());
        }
    }
    announce(state, config, now, &mut round);
    state.review_round = round.number;
    state.rounds.push(round);
}

fn announce(state: &mut RunState, config: &Config, now: Timestamp, round: &mut Round) {
    for review in &mut round.reviews {
        state.rejudge.retain(|judge| *judge != review.judge);
        review.need = judging::need(state, config, review.judge, !review.reasons.is_empty());
    }
    state.record_all(now, judging::opening_events(config, round));
}

impl Work {
    fn advance(&mut self, change: Change, to: ObjectId) {
        let from = std::mem::replace(&mut self.tree, to.clone());
        self.history.push(Revision { label: change.label(), from, to });
    }
}
