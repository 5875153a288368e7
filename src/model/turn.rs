//! Agent turns, the conversations that they belong to, and what they cost.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, Answer, Judge, Judgement, Plan, Provider, Role, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Turn {
    /// The first plan, or a revision.
    Plan {
        round: u32,
    },
    Answers {
        round: u32,
    },
    /// `part` counts from 1, and is `None` for a review in one piece.
    Judge {
        #[serde(rename = "gate")]
        judge: Judge,
        round: u32,
        part: Option<u32>,
    },
    Write(Write),
    /// Asks the writer about changes that its report does not list.
    Files(Write),
    /// Sends files or a commit message that cannot be used back to the writer.
    Amend(Write),
    /// The summary that lets an author carry on in a fresh conversation.
    Handoff {
        of: Role,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Write {
    Implement,
    /// Brings a draft into line with the plan that has passed.
    Align,
    /// Does what the user's request of this number asks.
    FollowUp(u32),
    /// Resolves the conflicts of a merge.
    Resolve(u32),
    VerifyFix(u32),
    Fix(u32),
    FinalFix(u32),
}

impl Turn {
    /// The role whose seat and conversation the turn uses.
    pub fn role(self) -> Role {
        match self {
            Self::Plan { .. } => Role::Planner,
            Self::Answers { .. } => Role::Answerer,
            Self::Judge { judge, .. } => judge.row().role,
            Self::Write(_) | Self::Files(_) | Self::Amend(_) => Role::Implementer,
            Self::Handoff { of } => of,
        }
    }

    /// The role that prompts, children and events name.
    pub fn role_name(self) -> String {
        match self {
            Self::Handoff { .. } => "compactor".to_owned(),
            _ => self.role().to_string(),
        }
    }

    /// Whether the turn is about the plan and not its author's: the critic's, or the answerer's.
    pub fn examines_plan(self) -> bool {
        matches!(self.role(), Role::Critic | Role::Answerer)
    }

    /// The user's note is kept for a turn that can act on it.
    pub fn is_shown_the_note(self) -> bool {
        !matches!(self, Self::Handoff { .. } | Self::Files(_))
    }

    /// The turn may edit files, so it is not taken again merely because its answer is unusable.
    pub fn does_work(self) -> bool {
        matches!(self, Self::Write(_) | Self::Amend(_))
    }

    /// The turn runs with the writer's tools.
    pub fn writes(self) -> bool {
        matches!(self, Self::Write(_) | Self::Files(_) | Self::Amend(_))
    }
}

/// The turn's label.
impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Plan { round: 0 } => f.write_str("plan"),
            Self::Plan { round } => write!(f, "revise-{round}"),
            Self::Answers { round } => write!(f, "answers-{round}"),
            Self::Judge { judge, round, part } => {
                write!(f, "{}-{round}", judge.row().label)?;
                part.map_or(Ok(()), |part| write!(f, "-part{part}"))
            }
            Self::Write(write) => write!(f, "{write}"),
            Self::Files(write) => write!(f, "{write}-files"),
            Self::Amend(write) => write!(f, "{write}-amend"),
            Self::Handoff { .. } => f.write_str("compact"),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Implement => f.write_str("implement"),
            Self::Align => f.write_str("align"),
            Self::FollowUp(number) => write!(f, "follow-up-{number}"),
            Self::Resolve(number) => write!(f, "resolve-{number}"),
            Self::VerifyFix(round) => write!(f, "verify-fix-{round}"),
            Self::Fix(round) => write!(f, "fix-{round}"),
            Self::FinalFix(round) => write!(f, "final-fix-{round}"),
        }
    }
}

impl Write {
    /// The artifact that holds this turn's report.
    pub fn report_name(self) -> String {
        match self {
            Self::Implement => "implementation-report.md".to_owned(),
            Self::Align | Self::FollowUp(_) | Self::Resolve(_) | Self::VerifyFix(_) => {
                format!("{self}.md")
            }
            Self::Fix(round) | Self::FinalFix(round) => format!("fix-report-{round}.md"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub tokens: u64,
    /// Only Claude reports a cost, and only for a turn that ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl std::ops::Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b);
        Self { tokens: self.tokens.saturating_add(other.tokens), cost_usd }.rounded()
    }
}

impl Spend {
    /// Keeps sums such as 0.1 + 0.2 readable in the records.
    pub fn rounded(self) -> Self {
        Self { cost_usd: self.cost_usd.map(|dollars| (dollars * 1e6).round() / 1e6), ..self }
    }
}

/// What a CLI said about spending. Either figure may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub this_turn: Option<Spend>,
    pub whole_conversation: Option<Spend>,
}

/// The size of a conversation's last request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextSize {
    pub tokens: u64,
    pub window: Option<u64>,
    /// The model setting under which it was measured.
    pub model: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    pub provider: Provider,
    /// The CLI's id for it, once there is something to resume.
    pub id: Option<String>,
    /// The roles that have been told the task and the plan in it.
    pub briefed: Vec<Role>,
    /// How many of the user's follow-ups it has been shown.
    #[serde(default)]
    pub follow_ups_seen: usize,
    /// The running total that has been charged so far.
    pub charged: Spend,
    pub context: Option<ContextSize>,
    /// The number of the handoff that it starts from.
    pub handoff: Option<usize>,
    /// A handoff was tried since its last turn, and failed.
    pub handoff_failed: bool,
    /// The last round that it judged.
    pub judged_round: Option<u32>,
}

impl Conversation {
    pub fn new(provider: Provider) -> Self {
        Self { provider, ..Self::default() }
    }

    pub fn start_afresh(&mut self, handoff: Option<usize>) {
        *self = Self { handoff, ..Self::new(self.provider) };
    }
}

/// A turn that has started and whose result is not yet in the state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InFlight {
    pub turn: Turn,
    /// Counts the run's turns, retries included, and so names this attempt's files.
    pub sequence: u32,
    pub provider: Provider,
    pub model: String,
    pub conversation: String,
    pub started_at: Timestamp,
    pub last_output_at: Option<Timestamp>,
    pub tokens: Option<u64>,
    /// It works on the code, and began before the plan had passed.
    #[serde(default)]
    pub is_draft: bool,
}

/// What a turn has done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// Stream items by kind.
    pub items: BTreeMap<String, u32>,
    pub tool_items: u32,
    /// Those of them that the CLI's permissions refused.
    #[serde(skip)]
    pub denied_items: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
}

impl Activity {
    /// A turn that reported no items at all may have used tools, so it does not count.
    pub fn used_no_tool(&self) -> bool {
        !self.items.is_empty() && self.tool_items == 0
    }

    pub fn was_denied_everything(&self) -> bool {
        self.denied_items > 0 && self.denied_items >= self.tool_items
    }

    pub fn context_ratio(&self) -> Option<f64> {
        Some(self.context_tokens? as f64 / self.context_window.filter(|&window| window > 0)? as f64)
    }
}

/// How a turn ended. `A` is the agent's text until it has been checked, and then a [`Product`].
#[derive(Clone, Debug)]
pub struct TurnResult<A = Product> {
    /// The conversation's id, if it can be resumed.
    pub conversation_id: Option<String>,
    pub usage: Usage,
    pub activity: Activity,
    /// What the user should hear of, such as a swapped model.
    pub notices: Vec<String>,
    pub answer: Result<A, Failure>,
}

impl<A> TurnResult<A> {
    /// A turn that ended before its agent did anything.
    pub fn failed(failure: Failure) -> Self {
        Self {
            conversation_id: None,
            usage: Usage::default(),
            activity: Activity::default(),
            notices: Vec::new(),
            answer: Err(failure),
        }
    }

    pub fn and_then<B>(self, check: impl FnOnce(A) -> Result<B, Failure>) -> TurnResult<B> {
        let Self { conversation_id, usage, activity, notices, answer } = self;
        TurnResult { conversation_id, usage, activity, notices, answer: answer.and_then(check) }
    }
}

#[derive(Clone, Debug)]
pub enum Product {
    Plan(Plan),
    Answers(Vec<Answer>),
    Judgement(Judgement),
    Account(Account),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// vibe ended the turn, or died during it.
    Cancelled,
    RateLimited {
        resets_at: Option<Timestamp>,
    },
    /// The service is overloaded, or cannot be reached.
    Outage,
    /// The CLI ended without a result, or with an error that vibe does not know.
    Crashed,
    Silent,
    Malformed,
    /// The answer was cut at the model's output limit.
    AnswerTooLong,
    /// The model, or a filter in front of it, declined to answer.
    Refused,
    /// The service calls the request invalid, which may be the fault of the conversation's history.
    Rejected,
    /// The account's plan or credits do not cover the request, and waiting will not change that.
    NotPaidFor,
    /// The conversation is gone, or too full to go on.
    ConversationLost,
    TimedOut,
    Login,
    UnknownModel,
    /// None of its commands could start, so its answer rests on nothing.
    ToolsBroken,
    /// A judge of the code was refused every tool that it asked for.
    ToolsDenied,
    /// A judge asked for changes, and named none.
    EmptyRejection,
    Fatal,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into() }
    }
}

/// The fullest of a provider's rate-limit windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LimitWindow {
    pub used_percent: f64,
    pub window_duration_mins: Option<u64>,
    pub resets_at: Option<Timestamp>,
    pub reached_type: Option<String>,
    pub captured_at: Timestamp,
}
