//! Every key and its default. Doc comments become the descriptions in the JSON Schema.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::ConfigError;
use super::checks::{CheckEntry, Tool, ToolPhase};
use super::roles::Roles;
use super::values::{
    self, Amount, BranchPrefix, Count, Interval, Millis, Pattern, Percent, Positive, ProjectPath,
    Ratio, Share, Size, Words,
};
use crate::model::{Boundary, Effort, Judge, LimitWindow, RunState};

/// Declares a section with each key's default beside it.
macro_rules! sections {
    ($(
        $(#[$section_doc:meta])*
        $section:ident { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr,)+ }
    )+) => {$(
        $(#[$section_doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
        pub struct $section { $($(#[$doc])* pub $key: $type,)+ }

        impl Default for $section {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    )+};
}
pub(super) use sections;

sections! {
    /// Settings for vibe.
    Config {
        roles: Roles = Roles::default(),
        claude: Claude = Claude::default(),
        codex: Codex = Codex::default(),
        #[serde(rename = "loop")]
        rounds: Rounds = Rounds::default(),
        budget: Budget = Budget::default(),
        verify: Verify = Verify::default(),
        review_gates: ReviewGates = ReviewGates::default(),
        #[serde(rename = "gates")]
        pauses: Pauses = Pauses::default(),
        questions: Questions = Questions::default(),
        git: Git = Git::default(),
        context: Context = Context::default(),
        progress: Progress = Progress::default(),
        notify: Notify = Notify::default(),
        /// Programs that must work before a run starts. null drops an entry.
        toolchain: BTreeMap<String, Option<Tool>> =
            [("git".to_owned(), Some(Tool::probed_by("git --version", &ToolPhase::ALL)))].into(),
    }

    /// What a role seated on Claude Code gets unless it names its own.
    Claude {
        /// "default" leaves the choice to the CLI.
        model: Words = Words("opus".into()),
        effort: Effort = Effort::Medium,
        /// Which pays when there is both a subscription login and ANTHROPIC_API_KEY.
        auth: Auth = Auth::Subscription,
        /// Time limit of a turn that only reads.
        plan_timeout_ms: Millis = Millis::minutes(30),
        /// Time limit of a turn that writes.
        implement_timeout_ms: Millis = Millis::minutes(90),
    }

    /// What a role seated on Codex gets unless it names its own.
    Codex {
        /// "default" leaves the choice to the CLI.
        model: Words = Words("default".into()),
        effort: Effort = Effort::Xhigh,
        /// The sandbox of reading roles; a writer gets at least workspace-write. A repository's
        /// file cannot widen it.
        sandbox: Sandbox = Sandbox::ReadOnly,
        /// Keep each role's thread from round to round.
        persist_session: bool = true,
        /// Read the account's rate-limit window before Codex turns.
        read_rate_limits: bool = true,
        /// Let Codex roles search the web.
        web_search: bool = false,
        /// Overrides the context window that Codex reports, in tokens.
        context_window: Option<Size> = None,
        /// Time limit of a turn that only reads.
        timeout_ms: Millis = Millis::minutes(45),
        /// Time limit of a turn that writes.
        implement_timeout_ms: Millis = Millis::minutes(90),
    }

    /// How long the loop goes on.
    Rounds {
        /// Most critiques that may block the plan.
        max_plan_rounds: Count = Count(5),
        /// Most reviews that may block the change.
        max_review_rounds: Count = Count(5),
        /// Most fixes for failing gates.
        max_verify_rounds: Count = Count(3),
        /// Most turns of the answerer.
        max_question_rounds: Count = Count(3),
        /// P1 findings that a round may have and still pass.
        p1_tolerance: Amount = Amount(1),
        /// Stop after this many identical rounds in a row.
        oscillation_threshold: Count = Count(3),
        /// Rounds over which the number of blockers has to fall, late in a phase.
        convergence_window: Count = Count(3),
        /// Most agent turns at one time. 1 makes the run serial.
        max_parallel: Count = Count(4),
        /// Which first plans are implemented while they are still being judged.
        draft: DraftMode = DraftMode::Small,
    }

    /// What a run may spend.
    Budget {
        /// Ceiling in dollars. Only Claude reports a cost.
        max_cost_usd: Positive = Positive(25.0),
        /// Ceiling in tokens, both agents together. 0 is off.
        max_tokens: Amount = Amount(25_000_000),
        /// The share of each ceiling that a plan may use while it is still blocked. 0 is off.
        plan_share: Share = Share(0.4),
        /// Start no Codex turn once its rate-limit window is this full. 0 is off.
        codex_limit_percent: Percent = Percent(95.0),
        /// Wait for a rate limit to reset instead of stopping.
        wait_on_rate_limit: bool = true,
        /// Most minutes of waiting for rate limits and outages, in total, for each run or resume.
        max_wait_minutes: Positive = Positive(360.0),
        /// Move a role whose vendor is limited or away to the other, instead of waiting.
        failover: bool = false,
    }

    /// The project's own checks, which vibe runs itself.
    Verify {
        enabled: bool = true,
        /// The one gate's shell command. null detects the project's test suites.
        command: Option<Words> = None,
        /// Times that a gate has to pass.
        runs: Count = Count(3),
        /// Time limit of one attempt, and of a commit with its hooks.
        timeout_ms: Millis = Millis::minutes(15),
        /// Named gates, in order, instead of `command`.
        gates: Option<Vec<CheckEntry>> = None,
        /// Where `command` and `gates` run. A package's config file sets it to its own folder.
        folder: Option<ProjectPath> = None,
        /// Also run the gates on the code before the change, and on variants of the change.
        trials: bool = true,
        /// A gate artifact larger than this is not copied.
        artifact_max_bytes: Option<Size> = None,
        /// The files that are tests.
        test_paths: Vec<Pattern> = [
            "**/{test,tests,spec,__tests__,testdata,e2e}/**",
            "**/{test_*,tests.*,*_test.*,*_spec.*,*.test.*,*.spec.*,*Test.*,*Tests.*,*.snap}",
        ].map(|glob| Pattern(glob.into())).into(),
    }

    /// Which judges have a say.
    ReviewGates {
        #[serde(rename = "architecture-plan")]
        architecture_plan: Switch = Switch::On,
        #[serde(rename = "validation-adequacy")]
        validation_adequacy: JudgeMode = JudgeMode::Auto,
        #[serde(rename = "final-diff")]
        final_diff: JudgeMode = JudgeMode::On,
        /// A change to one of these makes a gate on "auto" required.
        risk_paths: Vec<Pattern> = Vec::new(),
    }

    /// Where the run stops so that you can look first.
    Pauses {
        #[serde(rename = "plan-approved")]
        plan_approved: Pause = Pause::Auto,
        implemented: Pause = Pause::Auto,
        #[serde(rename = "review-round")]
        review_round: Pause = Pause::Auto,
    }

    /// Who answers the planner's questions.
    Questions {
        /// Put them to the answerer before they reach you.
        ask_codex: bool = true,
        /// Put advisory questions to the answerer too.
        answer_non_blocking: bool = true,
        /// Do not use an answer that the answerer says is yours to give.
        escalate_on_defer: bool = true,
        /// Do not use an answer of low confidence.
        escalate_on_low_confidence: bool = true,
    }

    /// Branches and commits.
    Git {
        /// Work on a branch of the run's own.
        use_branch: bool = true,
        branch_prefix: BranchPrefix = BranchPrefix("vibe/".into()),
        /// Commit after each writing turn.
        commit_each_round: bool = true,
        /// The commit message. {subject}, which is the implementer's, and {summary}, {task}, {label}
        /// and {runId} are filled in.
        commit_message: Words = Words("{subject}".into()),
        /// Work in a worktree outside the project, and leave your checkout alone.
        worktree: bool = false,
        /// A shell command that prepares a new worktree, in place of the default install.
        worktree_command: Option<Words> = None,
    }

    /// When the author's conversation is summarised and started afresh.
    Context {
        enabled: bool = true,
        /// At this share of the model's context window.
        compact_above_ratio: Ratio = Ratio(0.5),
        /// At this many tokens, if that comes first. 0 is off.
        compact_above_tokens: Amount = Amount(150_000),
        /// Write the summary while a judge works.
        compact_during_codex: bool = true,
    }

    /// Signs of life.
    Progress {
        /// Print a heartbeat line for each step in flight.
        enabled: bool = true,
        interval_ms: Interval = Interval(30_000.0),
        /// Retry a turn that is silent for this long outside a tool call. Each retry doubles it. 0 is off.
        max_quiet_ms: Amount = Amount(600_000),
    }

    /// Hearing of a run that you are not watching.
    Notify {
        /// A shell command that gets the event as JSON on stdin when a run ends, stops or starts
        /// a long wait.
        command: Option<Words> = None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    Subscription,
    Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DraftMode {
    Small,
    Always,
    Never,
}

// The variants are compared, so they have to stay in order from narrowest to widest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JudgeMode {
    On,
    Off,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pause {
    // Later versions of the TypeScript tool write `step`.
    #[serde(alias = "step")]
    Auto,
    Stop,
}

crate::model::display_as_serialized!(Sandbox);

impl Config {
    /// The settings that a run last ran with.
    pub fn of_run(state: &RunState) -> Result<Self, ConfigError> {
        serde_path_to_error::deserialize(&state.config).map_err(|error| ConfigError::Syntax {
            file: format!("the config in state.json of run {}", state.id),
            problem: format!("{error}. Mend that value, or set \"config\" to {{}}"),
        })
    }

    /// The JSON Schema for editors. Like vibe, it allows keys such as `$schema` at the top level.
    pub fn schema() -> Schema {
        let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Self>();
        schema.insert("patternProperties".into(), serde_json::json!({ "^[$/_]": true }));
        schema
    }

    pub fn judge_mode(&self, judge: Judge) -> JudgeMode {
        match (judge, self.review_gates.architecture_plan) {
            (Judge::ArchitecturePlan, Switch::On) => JudgeMode::On,
            (Judge::ArchitecturePlan, Switch::Off) => JudgeMode::Off,
            (Judge::ValidationAdequacy, _) => self.review_gates.validation_adequacy,
            (Judge::FinalDiff, _) => self.review_gates.final_diff,
        }
    }

    pub fn pauses_at(&self, boundary: Boundary) -> bool {
        match boundary {
            Boundary::PlanApproved => self.pauses.plan_approved == Pause::Stop,
            Boundary::Implemented => self.pauses.implemented == Pause::Stop,
            Boundary::ReviewRound | Boundary::FinalFix => self.pauses.review_round == Pause::Stop,
            _ => false,
        }
    }

    /// Whether a turn might not finish within what is left of a rate-limit window.
    pub fn is_too_full(&self, window: &LimitWindow) -> bool {
        let ceiling = *self.budget.codex_limit_percent;
        ceiling > 0.0 && window.used_percent >= ceiling
    }

    pub fn max_wait(&self) -> Duration {
        values::millis(*self.budget.max_wait_minutes * 60_000.0)
    }

    pub fn max_quiet(&self) -> Option<Duration> {
        let quiet = *self.progress.max_quiet_ms;
        (quiet > 0).then(|| values::millis(quiet as f64))
    }

    pub fn heartbeat_interval(&self) -> Duration {
        values::millis(*self.progress.interval_ms)
    }
}
