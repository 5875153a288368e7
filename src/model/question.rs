//! The planner's questions and what became of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RunState, Stop};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
    /// The answer that the plan is written for.
    pub recommended: String,
    /// "product" if it turns on intent, priority or taste; "technical" if the code can settle it.
    pub kind: QuestionKind,
    /// True only if another answer would make this a different plan.
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QuestionKind {
    Technical,
    Product,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answers {
    pub answers: Vec<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The question's number, from 1.
    pub number: u32,
    pub question: String,
    pub answer: String,
    /// True if this is in substance the planner's recommended answer.
    pub agrees: bool,
    pub confidence: Confidence,
    /// True if only the person who set the task can decide.
    pub defer_to_human: bool,
    pub rationale: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    High,
    Medium,
    Low,
}

super::display_as_serialized!(QuestionKind);

/// A question in the run's ledger.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    /// The version of the plan that asked it.
    pub plan_round: u32,
    pub question: Question,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Fate {
    Open,
    Answered {
        answer: String,
        agrees: bool,
        rationale: String,
    },
    AnsweredByUser {
        answer: String,
    },
    /// Not answered by an agent. A blocking question waits for the user; an advisory one goes
    /// ahead on the recommendation.
    Declined {
        reason: String,
    },
    /// The user answered others and not this one.
    LeftBlank,
    /// A rewording of an earlier question, so not asked again.
    Rephrased {
        matched: String,
        score: f64,
    },
}

impl RunState {
    /// The questions that the run has stopped for, in the order in which the user is shown them.
    pub fn open_questions(&self) -> Vec<&Asked> {
        let indexes = self.stop.iter().flat_map(Stop::questions);
        indexes.filter_map(|&index| self.plan.questions.get(index)).collect()
    }
}

impl Asked {
    pub fn answer(&self) -> Option<&str> {
        match &self.fate {
            Fate::Answered { answer, .. } | Fate::AnsweredByUser { answer } => Some(answer),
            _ => None,
        }
    }
}
