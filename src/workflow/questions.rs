//! Who answers the planner's questions, and what their answers mean for the plan.

use crate::config::Config;
use crate::model::{
    Answer, Asked, Confidence, EventKind, Exit, Fate, Hold, Question, Role, RunState, Stop,
    Timestamp,
};
use crate::text::{similarity, units};

/// Enters the newest draft's questions in the ledger, less those that it has asked before.
pub fn enter(state: &mut RunState, questions: &[Question]) {
    let earlier = state.questions.len();
    for question in questions {
        let closest = (state.questions[..earlier].iter())
            .filter(|asked| is_settled_for(asked, question))
            .map(|asked| (asked, similarity::score(&asked.question.question, &question.question)))
            .filter(|(asked, score)| *score >= similarity::THRESHOLD || is_repeat(asked, question))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let was_left_blank = state
            .questions
            .iter()
            .any(|asked| asked.fate == Fate::LeftBlank && is_repeat(asked, question));
        let fate = match closest {
            Some((asked, _)) if is_repeat(asked, question) => continue,
            Some((asked, score)) => {
                Fate::Rephrased { matched: asked.question.question.clone(), score }
            }
            None if was_left_blank => Fate::Declined { reason: "You left it blank before.".into() },
            None => Fate::Open,
        };
        state.questions.push(Asked {
            plan_round: state.plan_round,
            question: question.clone(),
            fate,
        });
    }
}

/// A guess was good enough for an advisory question. It is not once the question blocks.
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
/// own draft are in, so it is never shown those: its verdict must not depend on who was quicker.
pub fn answers_shown(state: &RunState, role: Role) -> impl Iterator<Item = &Asked> {
    let is_shown =
        move |asked: &&Asked| role != Role::Critic || asked.plan_round < state.plan_round;
    state.questions.iter().filter(is_shown).filter(|asked| asked.answer().is_some())
}

pub fn await_answerer(state: &RunState, config: &Config) -> bool {
    !for_answerer(state, config).is_empty()
}

pub fn stop_for_user(state: &RunState, config: &Config) -> Option<Stop> {
    if await_answerer(state, config) {
        return None;
    }
    let is_unanswered = |asked: &Asked| matches!(asked.fate, Fate::Open | Fate::Declined { .. });
    let waiting =
        current(state).filter(|(_, asked)| asked.question.blocking && is_unanswered(asked));
    let waiting: Vec<usize> = waiting.map(|(index, _)| index).collect();
    let never_put = state.questions[*waiting.first()?].fate == Fate::Open;
    let message =
        format!("The plan depends on {} for you.", units::count(waiting.len(), "question"));
    let stop = Exit::NeedsInput.because(message).holding(Hold::Questions(waiting));
    Some(match never_put && config.questions.ask_codex {
        true => stop.past(format!("--max-question-rounds {}", state.question_round + 1)),
        false => stop,
    })
}

/// Whether an answer to the newest draft makes it the wrong plan.
pub fn force_revision(state: &RunState) -> bool {
    current(state).any(|(_, asked)| match asked.fate {
        Fate::AnsweredByUser { .. } => true,
        Fate::Answered { agrees, .. } => asked.question.blocking && !agrees,
        _ => false,
    })
}

pub fn take_answers(state: &mut RunState, config: &Config, now: Timestamp, answers: Vec<Answer>) {
    for (index, number) in for_answerer(state, config).into_iter().zip(1..) {
        let answer = answers.iter().find(|answer| answer.number == number);
        set_fate(state, now, index, fate_of(answer, config));
    }
    state.question_round += 1;
    if let Some(draft) = state.drafts.last_mut() {
        draft.answers = Some(answers);
    }
}

fn fate_of(answer: Option<&Answer>, config: &Config) -> Fate {
    let declined = |reason: String| Fate::Declined { reason };
    match answer {
        Some(a) if a.defer_to_human && config.questions.escalate_on_defer => {
            declined(format!("The answerer says that it is yours to decide. {}", a.rationale))
        }
        Some(a)
            if a.confidence == Confidence::Low && config.questions.escalate_on_low_confidence =>
        {
            declined(format!(
                "The answerer has low confidence in \"{}\". {}",
                a.answer, a.rationale
            ))
        }
        Some(a) if !a.answer.trim().is_empty() => Fate::Answered {
            answer: a.answer.clone(),
            agrees: a.agrees,
            rationale: a.rationale.clone(),
        },
        _ => declined("The answerer gave no answer.".to_owned()),
    }
}

/// `answers` has an entry for each of `asked`; `None` is a blank.
pub fn take_user_answers(
    state: &mut RunState,
    now: Timestamp,
    asked: &[usize],
    answers: Vec<Option<String>>,
) {
    for (&index, answer) in asked.iter().zip(answers) {
        set_fate(
            state,
            now,
            index,
            answer.map_or(Fate::LeftBlank, |answer| Fate::AnsweredByUser { answer }),
        );
    }
}

fn set_fate(state: &mut RunState, now: Timestamp, index: usize, fate: Fate) {
    let Some(asked) = state.questions.get_mut(index) else { return };
    let by = if matches!(fate, Fate::AnsweredByUser { .. }) { "you" } else { "the answerer" };
    asked.fate = fate;
    if let Some(answer) = asked.answer().map(str::to_owned) {
        let question = asked.question.question.clone();
        state.record(now, EventKind::QuestionAnswered { question, answer, by: by.to_owned() });
    }
}

fn rounds_are_used_up(state: &RunState, config: &Config) -> bool {
    let draft_had_its_round = state.draft().is_some_and(|draft| draft.answers.is_some());
    draft_had_its_round || state.question_round >= *config.rounds.max_question_rounds
}

fn current(state: &RunState) -> impl Iterator<Item = (usize, &Asked)> {
    state.questions.iter().enumerate().filter(|(_, asked)| asked.plan_round == state.plan_round)
}
