//! When the code is written beside the plan's critique, and what becomes of it.

use super::{Next, Step, questions, verification};
use crate::config::{Config, DraftMode, JudgeMode};
use crate::model::{
    Asked, Boundary, Change, CodeStage, Draft, DraftFate, EventKind, Evidence, EvidenceKind, Fate,
    Finding, Goal, Judge, PlanStage, QuestionKind, Role, Round, RunState, Severity, Size,
    Timestamp, Verification, Write, WritingStep,
};
use crate::text;

/// Starts a draft, or sets it aside, as the plan's stage calls for.
pub fn refresh(state: &mut RunState, config: &Config, now: Timestamp) {
    let Some(version) = state.plan.latest().filter(|_| state.plan.is_pending()) else { return };
    let (plan, criteria) = (version.document(), version.criteria());
    let is_unexamined = version.critique.is_none() && version.answers.is_none();
    let is_judging = matches!(state.plan.stage, PlanStage::Judging) && state.plan.round() == 0;
    let may_run = is_judging && is_allowed(state, config);
    let fate = match state.plan.draft.as_ref() {
        // Only before anything reads the checkout can the readers be sent to a copy instead.
        None if may_run && is_unexamined && state.agents.in_flight.is_empty() => {
            state.plan.draft = Some(Draft { plan, criteria, ..Draft::default() });
            DraftFate::Open
        }
        Some(draft) if draft.fate == DraftFate::Open && !(may_run && draft.plan == plan) => {
            DraftFate::SetAside
        }
        _ => return,
    };
    set_fate(state, now, fate);
}

fn is_allowed(state: &RunState, config: &Config) -> bool {
    let is_worth_it = match config.rounds.draft {
        DraftMode::Small => state.plan.latest().is_some_and(|it| it.plan.size == Size::Small),
        DraftMode::Always => true,
        DraftMode::Never => false,
    };
    let may_turn_on_intent = |Asked { question, fate, .. }: &Asked| {
        question.blocking && question.kind == QuestionKind::Product && *fate == Fate::Open
    };
    // The CLIs find a project's MCP servers by its folder, so a copy would not have them.
    let needs_checkout = |role| !state.agents.seat(role).mcp_servers.is_empty();
    is_worth_it
        && state.goal == Goal::Change
        && config.judge_mode(Judge::ArchitecturePlan) != JudgeMode::Off
        && *config.rounds.max_parallel > 1
        && !config.pauses_at(Boundary::PlanApproved)
        && !state.plan.questions.iter().any(may_turn_on_intent)
        && ![Role::Critic, Role::Answerer].into_iter().any(needs_checkout)
}

fn set_fate(state: &mut RunState, now: Timestamp, fate: DraftFate) {
    state.plan.draft.iter_mut().for_each(|draft| draft.fate = fate);
    state.record(now, EventKind::Draft { fate });
}

/// Whether the draft has work to do that need not wait for the plan. A review's fix does wait, so
/// that one turn deals with the critique's findings too.
pub fn is_under_way(state: &RunState) -> bool {
    let must_wait = |stage: &CodeStage| {
        matches!(
            stage,
            CodeStage::Wanting(Write::Fix(_) | Write::FinalFix(_)) | CodeStage::Accepted
        )
    };
    state.plan.draft.as_ref().is_some_and(|draft| draft.fate == DraftFate::Open)
        && state.pause.is_none()
        && !state
            .work
            .as_ref()
            .is_some_and(|work| must_wait(&work.stage) && work.unscanned.is_none())
}

/// Counts the time for which the draft and the critique have run side by side.
pub fn keep_time(state: &mut RunState, now: Timestamp) {
    let is_running = is_under_way(state) && state.invocation.checked_out;
    let since = std::mem::replace(&mut state.invocation.drafting_since, is_running.then_some(now));
    if let (Some(draft), Some(since)) = (&mut state.plan.draft, since) {
        draft.overlap_ms += now.millis_since(since);
    }
}

/// Joins what the plan needs with what its draft does. Whatever would stop the draft has to wait,
/// since the plan's verdict may make it moot.
pub fn beside(state: &RunState, config: &Config, planning: Next, coding: Next) -> Next {
    let mut coding = if let Next::Steps(steps) = coding { steps } else { Vec::new() };
    if !is_under_way(state) {
        // What costs no tokens and leaves the checkout in order goes on.
        coding.retain(|step| matches!(step, Step::Baseline | Step::Scan(_) | Step::Commit));
        if coding.is_empty() {
            coding.extend(verification::after_trial(state, config));
        }
    }
    let examines_plan = |step: &Step| match step {
        Step::Turn(turn) => turn.examines_plan(),
        _ => *step == Step::OpenCritique,
    };
    let planning = match planning {
        Next::Stop(stop) if coding.is_empty() => return stop.into(),
        Next::Stop(_) => Vec::new(),
        Next::Steps(steps) if state.invocation.has_copy || !steps.iter().any(examines_plan) => {
            steps
        }
        Next::Steps(_) if state.checkout.start_kept => vec![Step::Copy],
        Next::Steps(_) => return Step::Baseline.into(),
    };
    Next::Steps([planning, coding].concat())
}

/// Follows the approval of a plan, in `critique`.
pub fn settle(state: &mut RunState, now: Timestamp, critique: &Round) {
    let is_undecided = |draft: &&Draft| matches!(draft.fate, DraftFate::Open | DraftFate::SetAside);
    let Some(draft) = state.plan.draft.as_ref().filter(is_undecided) else { return };
    if !state.has_begun_writing() {
        state.plan.draft = None;
    } else if state.plan.latest().is_some_and(|version| version.document() == draft.plan) {
        let open = critique.findings().into_iter().filter(|finding| !finding.defer);
        let late_findings = open.chain(differing_answers(state)).collect();
        state.plan.draft = Some(Draft { late_findings, ..draft.clone() });
        set_fate(state, now, DraftFate::Kept);
    } else {
        rework(state);
        set_fate(state, now, DraftFate::Reworked);
    }
}

/// Without a draft, the writer would have been told these answers with the plan.
fn differing_answers(state: &RunState) -> Vec<Finding> {
    let as_finding = |(Asked { question, fate, .. }, number): (&Asked, u32)| {
        let Fate::Answered { answer, agrees: false, rationale } = fate else { return None };
        Some(Finding {
            id: format!("answer-{number}-differs"),
            severity: Severity::P1,
            title: format!(
                "The plan assumed another answer to: {}",
                text::one_line(&question.question)
            ),
            detail: format!(
                "It assumed \"{}\". The answer is \"{answer}\". {rationale}",
                question.recommended
            ),
            suggested_fix: "Make the change fit the answer.".into(),
            defer: false,
            evidence: vec![Evidence::at(EvidenceKind::Artifact, "PLAN.md")],
            downgraded: None,
        })
    };
    questions::answers_shown(state, Role::Implementer).zip(1..).filter_map(as_finding).collect()
}

fn rework(state: &mut RunState) {
    let stage = state.work.as_mut().map(|work| &mut work.stage);
    // A turn that was cut short is taken again anyway, so it becomes the one that does this.
    let cut_short = match stage {
        Some(CodeStage::Writing(writing)) if matches!(writing.step, WritingStep::Work { .. }) => {
            Some(writing)
        }
        _ => None,
    };
    match cut_short {
        Some(writing) if writing.write == Write::Implement => {}
        Some(writing) => {
            (writing.write, writing.commit.change) = (Write::Align, Change::Written(Write::Align))
        }
        None => state.owed.push(Write::Align),
    }
    // What was said of the draft is void, and uses up no round. Its judges are shown the new plan.
    state.rounds.last_mut().into_iter().for_each(|round| round.lapsed = true);
    let used = state.used_in_all();
    (state.used_before.rounds, state.used_before.verify_fixes) = (used.rounds, used.verify_fixes);
    (state.verification.excused, state.verification.failure_streak) = Default::default();
    state.agents.conversations.retain(|_, it| {
        !it.briefed.iter().any(|role| matches!(role, Role::Reviewer | Role::Auditor))
    });
    state.pause = None;
}

/// Adds the late findings to the review of the code, once there is one.
pub fn join_review(state: &mut RunState) {
    let has_review = state.current_round().is_some();
    if let (Some(draft), Some(round), true) =
        (&mut state.plan.draft, state.rounds.last_mut(), has_review)
    {
        round.own_findings.append(&mut draft.late_findings);
    }
}

/// A checkpoint of the plan is there to be implemented anew, so a fork of it starts without the draft.
pub fn leave_behind(state: &mut RunState) {
    let is_of_plan = |boundary| matches!(boundary, Boundary::PlanRound | Boundary::PlanApproved);
    if state.checkpoint.as_ref().is_some_and(|it| is_of_plan(it.boundary))
        && state.plan.draft.take().is_some()
    {
        let suites = std::mem::take(&mut state.verification.suites);
        state.verification = Verification { suites, ..Verification::default() };
        (state.work, state.reports, state.rounds, state.owed, state.used_before) =
            Default::default();
        state.checkout.head_sha = state.checkout.base_sha.clone();
    }
}
