//! Who answers the planner's questions, and what their answers mean for the plan.

use crate::config::Config;
use crate::model::{
    Answer, Asked, Confidence, EventKind, Exit, Fate, Hold, PlanStage, Question, Role, RunState,
    Stop, Timestamp,
};
use crate::text::{similarity, units};

/// Enters the newest version's questions in the ledger, less those that it has asked before.
pub fn enter(state: &mut RunState, questions: &[Question]) {
    let (plan_round, ledger) = (state.plan.round(), &mut state.plan.questions);
    let earlier = ledger.len();
    for question in questions {
        let closest = (ledger[..earlier].iter())
            .filter(|asked| is_settled_for(asked, question))
            .map(|asked| (asked, similarity::score(&asked.question.question, &question.question)))
            .filter(|(asked, score)| *score >= similarity::THRESHOLD || is_repeat(asked, question))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let was_left_blank =
            ledger.iter().any(|old| old.fate == Fate::LeftBlank && is_repeat(old, question));
        let fate = match closest {
            Some((asked, _)) if is_repeat(asked, question) => continue,
            Some((asked, score)) => {
                Fate::Rephrased { matched: asked.question.question.clone(), score }
            }
            None if was_left_blank => Fate::Declined { reason: "You left it blank before.".into() },
            None => Fate::Open,
        };
        ledger.push(Asked { plan_round, question: question.clone(), fate });
    }
}

/// Whether `earlier` makes it needless to ask `question`. If it was never answered, that holds only
/// while the question does not block.
fn is_settled_for(earlier: &Asked, question: &Question) -> bool {
    let is_rewording = matches!(earlier.fate, Fate::Rephrased { .. });
    earlier.answer().is_some() || (!question.blocking && !is_rewording)
}

fn is_repeat(earlier: &Asked, question: &Question) -> bool {
    let (old, new) = (&earlier.question.question, &question.question);
    let words = similarity::words(new);
    old == new || (!words.is_empty() && similarity::words(old) == words)
}

/// The ledger indexes of the questions for the answerer, in the order in which they are numbered.
pub fn for_answerer(state: &RunState, config: &Config) -> Vec<usize> {
    let is_available = config.questions.ask_codex && !rounds_are_used_up(state, config);
    current(state)
        .filter(|(_, asked)| is_available && asked.fate == Fate::Open)
        .filter(|(_, asked)| asked.question.blocking || config.questions.answer_non_blocking)
        .map(|(index, _)| index)
        .collect()
}

/// The answered questions that `role` is told of. The critic may start before the answers to its
/// own version are in, so it is never shown those: its verdict must not depend on who was quicker.
pub fn answers_shown(state: &RunState, role: Role) -> impl Iterator<Item = &Asked> {
    let is_shown =
        move |asked: &&Asked| role != Role::Critic || asked.plan_round < state.plan.round();
    state.plan.questions.iter().filter(is_shown).filter(|asked| asked.answer().is_some())
}

pub fn await_answerer(state: &RunState, config: &Config) -> bool {
    !for_answerer(state, config).is_empty()
}

/// The stage that the latest version's questions put the plan in, whatever the critic says.
pub fn plan_stage(state: &RunState, config: &Config) -> Option<PlanStage> {
    let is_unanswered = |asked: &Asked| matches!(asked.fate, Fate::Open | Fate::Declined { .. });
    let waiting =
        current(state).filter(|(_, asked)| asked.question.blocking && is_unanswered(asked));
    let waiting: Vec<usize> = waiting.map(|(index, _)| index).collect();
    if !waiting.is_empty() && !await_answerer(state, config) {
        return Some(PlanStage::Asking(waiting));
    }
    let changes_the_plan = |(_, asked): (usize, &Asked)| match asked.fate {
        Fate::AnsweredByUser { .. } => true,
        Fate::Answered { agrees, .. } => asked.question.blocking && !agrees,
        _ => false,
    };
    let is_superseded = state.plan.latest().is_some_and(|version| version.is_superseded);
    (is_superseded || current(state).any(changes_the_plan)).then_some(PlanStage::Outdated)
}

pub fn stop_for_user(state: &RunState, config: &Config, waiting: &[usize]) -> Stop {
    let first = waiting.first().and_then(|index| state.plan.questions.get(*index));
    let never_put = first.is_some_and(|asked| asked.fate == Fate::Open);
    let message =
        format!("The plan depends on {} for you.", units::count(waiting.len(), "question"));
    let stop = Exit::NeedsInput.because(message).holding(Hold::Questions(waiting.to_vec()));
    match never_put && config.questions.ask_codex {
        true => stop.past(format!("--max-question-rounds {}", state.plan.question_round() + 1)),
        false => stop,
    }
}

pub fn take_answers(state: &mut RunState, config: &Config, now: Timestamp, answers: Vec<Answer>) {
    for (index, number) in for_answerer(state, config).into_iter().zip(1..) {
        let answer = answers.iter().find(|answer| answer.number == number);
        set_fate(state, now, index, fate_of(answer, config));
    }
    if let Some(version) = state.plan.versions.last_mut() {
        version.answers = Some(answers);
    }
}

fn fate_of(answer: Option<&Answer>, config: &Config) -> Fate {
    let rules = &config.questions;
    let reason = match answer.cloned() {
        Some(Answer { defer_to_human: true, rationale, .. }) if rules.escalate_on_defer => {
            format!("The answerer says that it is yours to decide. {rationale}")
        }
        Some(Answer { confidence: Confidence::Low, answer, rationale, .. })
            if rules.escalate_on_low_confidence =>
        {
            format!("The answerer has low confidence in \"{answer}\". {rationale}")
        }
        Some(Answer { answer, agrees, rationale, .. }) if !answer.trim().is_empty() => {
            return Fate::Answered { answer, agrees, rationale };
        }
        _ => "The answerer gave no answer.".to_owned(),
    };
    Fate::Declined { reason }
}

/// `answers` has an entry for each of `asked`; `None` is a blank.
pub fn take_user_answers(
    state: &mut RunState,
    now: Timestamp,
    asked: &[usize],
    answers: Vec<Option<String>>,
) {
    for (&index, answer) in asked.iter().zip(answers) {
        let fate = answer.map_or(Fate::LeftBlank, |answer| Fate::AnsweredByUser { answer });
        set_fate(state, now, index, fate);
    }
}

fn set_fate(state: &mut RunState, now: Timestamp, index: usize, fate: Fate) {
    let Some(asked) = state.plan.questions.get_mut(index) else { return };
    let by = if matches!(fate, Fate::AnsweredByUser { .. }) { "you" } else { "the answerer" };
    asked.fate = fate;
    if let Some(answer) = asked.answer().map(str::to_owned) {
        let question = asked.question.question.clone();
        state.record(now, EventKind::QuestionAnswered { question, answer, by: by.to_owned() });
    }
}

fn rounds_are_used_up(state: &RunState, config: &Config) -> bool {
    let version_had_its_round =
        state.plan.latest().is_some_and(|version| version.answers.is_some());
    version_had_its_round || state.plan.question_round() >= *config.rounds.max_question_rounds
}

fn current(state: &RunState) -> impl Iterator<Item = (usize, &Asked)> {
    let round = state.plan.round();
    state.plan.questions.iter().enumerate().filter(move |(_, asked)| asked.plan_round == round)
}
