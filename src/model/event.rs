//! The one stream that the terminal, `--json`, the transcript and the reports render.

use serde::{Deserialize, Serialize};

use super::{
    Activity, Boundary, DraftFate, Exception, Exit, Judge, KeptArtifacts, ObjectId, Outcome,
    Provider, Question, Role, RunId, RunState, Severity, Spend, Status, Timestamp,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum EventKind {
    RunStarted {
        run_id: RunId,
        resumed: bool,
        roles: String,
        spent: Spend,
        max_tokens: u64,
    },
    Note {
        message: String,
    },
    Warning {
        message: String,
    },
    ResumeConfig {
        changed: Vec<String>,
    },
    #[serde(rename = "preflight-ok")]
    PreflightOk {
        checked: Vec<String>,
    },
    #[serde(rename = "preflight-failed")]
    PreflightFailed {
        reasons: Vec<String>,
    },

    StepStarted {
        label: String,
        doing: String,
        until: Option<Timestamp>,
    },
    /// Sent whenever a turn does something, for live displays.
    Progress(Pulse),
    /// Sent at the progress interval, for logs.
    Heartbeat(Pulse),
    StepEnded {
        label: String,
    },

    ClaudeTurn(TurnRecord),
    CodexTurn(TurnRecord),
    TurnFailed {
        #[serde(flatten)]
        turn: TurnRecord,
        error: String,
        cancelled: bool,
    },
    RecoveredSpend {
        label: String,
        provider: Provider,
        tokens: u64,
    },
    InterruptedTurn {
        label: String,
        provider: Provider,
    },
    ForcedRelease {
        label: String,
        tokens: Option<u64>,
    },
    SessionRotated {
        rotation: usize,
        context_tokens: u64,
    },
    RateLimited {
        provider: Provider,
        wait_ms: u64,
        resets_at: Timestamp,
    },
    /// `service` is a provider, or `<role>-server` for a role's `baseUrl`.
    Outage {
        service: String,
        wait_ms: u64,
        until: Timestamp,
    },
    /// A turn of `role` is taken on `to`, because the role's own provider is limited or away.
    Failover {
        role: Role,
        from: Provider,
        to: Provider,
    },
    StashNoticed {
        branch: String,
        refs: Vec<String>,
    },

    QuestionAnswered {
        question: String,
        answer: String,
        by: String,
    },
    PlanPlaceholderRefused {
        artifact: String,
    },
    /// The draft has come to this point.
    Draft {
        fate: DraftFate,
    },
    PlanApproved {
        findings: usize,
        carried: Vec<String>,
        criteria: Vec<String>,
        /// The critic was off, or was waived.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unjudged: bool,
    },
    Finding {
        label: String,
        id: String,
        severity: Severity,
        title: String,
        location: Option<String>,
    },
    FindingDowngraded {
        id: String,
        from: Severity,
        reason: String,
        kinds: Vec<String>,
    },
    GateRequired {
        gate: Judge,
        reasons: Vec<String>,
    },
    VerdictReused {
        gate: Judge,
        run: String,
    },
    GateWaived {
        exception: Exception,
    },
    ReviewChunked {
        chunks: usize,
        files: usize,
    },
    ReviewFileTruncated {
        file: String,
    },
    ChangesRequested {
        round: u32,
        blockers: Vec<String>,
    },
    ReviewApproved {
        findings: usize,
        outcome: Outcome,
        /// It was the review of the final fix, so no other follows.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_final: bool,
    },

    GateRan {
        gate: String,
        attempt: u32,
        passed: bool,
        duration_ms: u64,
    },
    TrialRan {
        label: String,
        /// Whether the result is what one would hope for, which for some trials is a failure.
        reassuring: bool,
        message: String,
        duration_ms: u64,
    },
    VerifyPassed {
        gate: String,
        command: String,
        runs: u32,
    },
    VerifyFailed {
        gate: String,
        command: String,
        failed_run: u32,
        exit_code: Option<i32>,
        log: String,
    },
    VerifyFlaky {
        gate: String,
        passes: u32,
        failures: u32,
    },
    VerifyUnavailable {
        gate: String,
        required: bool,
    },
    VerifyDisabled {
        gates: Vec<String>,
    },
    GateArtifacts {
        gate: String,
        #[serde(flatten)]
        kept: KeptArtifacts,
    },

    Committed {
        commit: ObjectId,
        subject: String,
    },
    Checkpoint {
        n: u32,
        boundary: Boundary,
    },
    Escalation {
        code: u8,
        message: String,
    },
    Error {
        message: String,
    },
    RunEnded {
        run_id: Option<RunId>,
        exit_code: u8,
        status: Status,
        message: String,
        #[serde(default)]
        branch: Option<String>,
        #[serde(default)]
        questions: Vec<OpenQuestion>,
        #[serde(flatten)]
        spent: Spend,
    },
}

/// A question that waits for the user. `vibe answer --answer` takes its number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub number: usize,
    pub question: String,
    pub options: Vec<String>,
    pub recommended: String,
}

/// A step in flight.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pulse {
    pub label: String,
    pub elapsed_ms: u64,
    /// Set for a wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining_ms: Option<u64>,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnRecord {
    pub label: String,
    pub role: String,
    pub provider: Provider,
    pub model: String,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_ratio: Option<f64>,
    /// It worked on the code, and began before the plan had passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft: bool,
    #[serde(flatten)]
    pub activity: Activity,
}

impl EventKind {
    pub fn note(message: impl Into<String>) -> Self {
        Self::Note { message: message.into() }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::Warning { message: message.into() }
    }

    /// The last event of an invocation.
    pub fn ended(state: &RunState) -> Self {
        let (exit, message) = state
            .stop
            .clone()
            .map_or((Exit::Error, String::new()), |stop| (stop.exit, stop.message));
        let questions = state.open_questions().into_iter().zip(1..).map(|(asked, number)| {
            let Question { question, options, recommended, .. } = asked.question.clone();
            OpenQuestion { number, question, options, recommended }
        });
        Self::RunEnded {
            run_id: Some(state.id.clone()),
            exit_code: exit.code(),
            status: state.status(),
            message,
            branch: state.checkout.branch.clone(),
            questions: questions.collect(),
            spent: state.agents.spent(),
        }
    }

    pub fn turn_succeeded(turn: TurnRecord) -> Self {
        match turn.provider {
            Provider::Claude => Self::ClaudeTurn(turn),
            Provider::Codex => Self::CodexTurn(turn),
        }
    }

    /// The record of any turn that ended, well or not.
    pub fn turn(&self) -> Option<&TurnRecord> {
        match self {
            Self::ClaudeTurn(turn) | Self::CodexTurn(turn) | Self::TurnFailed { turn, .. } => {
                Some(turn)
            }
            _ => None,
        }
    }
}
