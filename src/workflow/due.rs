//! What each stage needs next, before budgets and limits have their say.

use std::collections::BTreeMap;

use super::{
    Next, Step, brakes, conversations, drafts, judging, merging, proof, questions, trials,
    verification,
};
use crate::config::Config;
use crate::model::{
    Actor, Boundary, CodeStage, Contest, Exit, Goal, Hold, ObjectId, PlanStage, Role, Round,
    RunState, Stop, Turn, Work, Write, Writing, WritingStep,
};
use crate::text;

pub fn wanted(state: &RunState, config: &Config) -> Next {
    if needs_checkout(state) {
        return Step::Checkout.into();
    }
    match (planning(state, config), state.pause) {
        (Some(planning), _) if state.plan.is_drafted() => {
            drafts::beside(state, config, planning, change(state, config))
        }
        (_, Some(boundary)) => pause(boundary).into(),
        (Some(Next::Steps(steps)), _) => {
            Next::Steps(steps.into_iter().chain(trials::beside_planning(state, config)).collect())
        }
        (Some(stop), _) => stop,
        _ if state.goal == Goal::Plan => Exit::Done.because("The plan is ready.").into(),
        _ => change(state, config),
    }
}

fn change(state: &RunState, config: &Config) -> Next {
    match &state.work {
        Some(work) if state.checkout.start_kept || !is_writing(state) => {
            coding(state, config, work)
        }
        _ => Step::Baseline.into(),
    }
}

pub fn needs_checkout(state: &RunState) -> bool {
    !state.invocation.checked_out && is_writing(state)
}

/// A stand-alone review leaves the checkout alone until it has something to fix.
fn is_writing(state: &RunState) -> bool {
    let has_begun =
        state.checkout.start_kept || !state.reports.is_empty() || !state.owed.is_empty();
    state.goal.implements()
        || (state.goal == Goal::ReviewAndFix && (has_begun || state.checkout.in_worktree))
}

/// `None` if the plan needs nothing more.
fn planning(state: &RunState, config: &Config) -> Option<Next> {
    let round = state.plan.round();
    let plan = |round| conversations::author_turn(state, config, Turn::Plan { round }).into();
    Some(match &state.plan.stage {
        PlanStage::Skipped | PlanStage::Approved(_) => return None,
        PlanStage::Unwritten => plan(0),
        PlanStage::Asking(asked) => questions::stop_for_user(state, config, asked).into(),
        PlanStage::Outdated => plan(round + 1),
        PlanStage::Blocked => {
            brakes::for_plan(state, config).map_or_else(|| plan(round + 1), Next::Stop)
        }
        // The answerer and the critic start together, because most answers leave the plan as it is.
        PlanStage::Judging => {
            let answers =
                questions::await_answerer(state, config).then_some(Turn::Answers { round });
            let critique = match &state.plan.latest()?.critique {
                None => vec![Step::OpenCritique],
                Some(round) => judge_turns(state, config, round, Role::Planner),
            };
            Next::Steps(answers.map(Step::Turn).into_iter().chain(critique).collect())
        }
    })
}

fn coding(state: &RunState, config: &Config, work: &Work) -> Next {
    // This comes before any scan, which would take the files of a merge that was killed for edits.
    if merging::is_due(work) {
        return Step::Merge.into();
    }
    // What hooks, checks and judges do is scanned once their stage has no more for them to do.
    let can_wait = |actor: &Actor| match work.stage {
        CodeStage::Committing(_) => *actor == Actor::Hooks,
        CodeStage::Verifying | CodeStage::Reviewing => {
            !matches!(actor, Actor::User | Actor::ChecksOrUser)
        }
        _ => false,
    };
    if let Some(actor) = work.unscanned.filter(|actor| !can_wait(actor)) {
        return Step::Scan(actor).into();
    }
    match &work.stage {
        CodeStage::Wanting(write) => write_unless_braked(state, config, *write),
        CodeStage::Writing(writing) => writer_step(state, config, writing),
        CodeStage::Committing(_) => Step::Commit.into(),
        CodeStage::Refused(..) => {
            write_unless_braked(state, config, Write::VerifyFix(state.verify_round() + 1))
        }
        CodeStage::Contested(paths) => contest(paths, &work.tree).into(),
        CodeStage::Verifying => verifying(state, config, work),
        CodeStage::Reviewing => reviewing(state, config),
        CodeStage::Accepted => proof::finish(state, config).into(),
    }
}

fn verifying(state: &RunState, config: &Config, work: &Work) -> Next {
    Next::from(match (verification::before_review(state, config), work.unscanned) {
        // What the checks have done to the real tree has to be known before a variant replaces it,
        // and before the review opens, since a gate that rewrites files may not run beside that.
        (Some(Step::Trial(..)) | None, Some(actor)) => Step::Scan(actor),
        (Some(step), _) => step,
        (None, None) => Step::OpenReview,
    })
}

fn reviewing(state: &RunState, config: &Config) -> Next {
    let Some(round) = state.current_round() else { return Step::OpenReview.into() };
    let mut steps = judge_turns(state, config, round, Role::Implementer);
    if steps.is_empty() || *config.rounds.max_parallel > 1 {
        steps.extend(verification::beside_review(state, config, round));
    }
    if steps.is_empty() { Step::Scan(Actor::Judges).into() } else { Next::Steps(steps) }
}

/// The turns that `round` still needs, and beside them the handoff that `author` would need next.
fn judge_turns(state: &RunState, config: &Config, round: &Round, author: Role) -> Vec<Step> {
    let mut steps: Vec<Step> = judging::awaited_turns(round).map(Step::Turn).collect();
    // Beside a draft, the authors' conversation may be needed at any moment.
    if !steps.is_empty() && !state.plan.is_drafted() {
        steps.extend(conversations::handoff_beside_judges(state, config, author));
    }
    steps
}

fn write_unless_braked(state: &RunState, config: &Config, write: Write) -> Next {
    match brakes::for_write(state, config, write) {
        Some(stop) => stop.into(),
        None if !state.invocation.checked_out => Step::Checkout.into(),
        None if !state.checkout.start_kept => Step::Baseline.into(),
        None => conversations::author_turn(state, config, Turn::Write(write)).into(),
    }
}

/// Only the turn itself may begin with a handoff: the others rely on what the writer remembers.
fn writer_step(state: &RunState, config: &Config, Writing { write, step, .. }: &Writing) -> Next {
    Next::from(match step {
        WritingStep::Work { .. } => conversations::author_turn(state, config, Turn::Write(*write)),
        WritingStep::Scan(_) => Step::Scan(Actor::Writer),
        WritingStep::Ask { .. } => Step::Turn(Turn::Files(*write)),
        WritingStep::AmendFiles(_) | WritingStep::AmendMessage(_) => {
            Step::Turn(Turn::Amend(*write))
        }
    })
}

fn contest(paths: &BTreeMap<String, Contest>, tree: &ObjectId) -> Stop {
    let (mut unclaimed, mut insisted) = (Vec::new(), Vec::new());
    for (path, contest) in paths {
        match contest {
            Contest::Unclaimed => unclaimed.push(path.clone()),
            Contest::Insisted(hazard) => insisted.push(format!("{path} ({})", hazard.reason())),
        }
    }
    let mut message = Vec::new();
    if !unclaimed.is_empty() {
        message.push(format!(
            "Tracked files changed during the implementer's turn, and it says that they are not its \
             work: {}. Resume to have them committed as your edit, or first undo them with \
             `git restore --source {} -- <path>`.",
            text::some_of(&unclaimed),
            tree.short()
        ));
    }
    if !insisted.is_empty() {
        message.push(format!(
            "The implementer insists on what vibe does not commit by itself: {}. Use `git add -f` \
             on whatever belongs in the change. A resume goes on without the rest.",
            text::some_of(&insisted)
        ));
    }
    Exit::Precondition.because(message.join("\n")).holding(Hold::Contest)
}

fn pause(boundary: Boundary) -> Stop {
    let editable = match boundary {
        Boundary::PlanApproved => "PLAN.md",
        _ => "PLAN.md or the code (`git add` any new file)",
    };
    let message =
        format!("Paused at {boundary}, as you asked. Your edits to {editable} will count.");
    Exit::NeedsInput.because(message).holding(Hold::Pause)
}
