//! What each event says, as lines of text.

use anstyle::Style;

use super::screen::{ACCENT, BAD, CAUTION, DIM, GOOD, PLAIN, Screen};
use crate::model::{
    Activity, DraftFate, EventKind, KeptStatus, Outcome, Pulse, Severity, TurnRecord,
};
use crate::text::{self, units};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    Debug,
    /// A heartbeat.
    Pulse,
    Step,
    Info,
    Ok,
    Warn,
    Error,
}

pub struct Line {
    pub level: Level,
    pub text: String,
}

impl Level {
    pub fn says(self, text: impl Into<String>) -> Line {
        Line { level: self, text: text.into() }
    }

    pub fn transcript_name(self) -> &'static str {
        match self {
            Self::Debug | Self::Pulse => "DEBUG",
            Self::Step => "STEP",
            Self::Info => "INFO",
            Self::Ok => "OK",
            Self::Warn => "WARN",
            Self::Error => "ERROR",
        }
    }

    /// The prefix, its style and the style of the text.
    fn look(self) -> (&'static str, Style, Style) {
        match self {
            Self::Debug | Self::Pulse => ("  ", DIM, DIM),
            Self::Step => ("> ", ACCENT, PLAIN),
            Self::Info => ("  ", PLAIN, PLAIN),
            Self::Ok => ("  OK ", GOOD, PLAIN),
            Self::Warn => ("  ! ", CAUTION, PLAIN),
            Self::Error => ("  x ", BAD, PLAIN),
        }
    }
}

impl Line {
    pub fn put_on(&self, screen: &mut Screen) {
        let (prefix, prefix_style, style) = self.level.look();
        screen.put(prefix_style, prefix).hanging(prefix.len().max(4), style, &self.text);
    }
}

pub fn of(event: &EventKind) -> Vec<Line> {
    use EventKind as E;
    use Level::{Debug, Error, Info, Ok, Step, Warn};
    let line = match event {
        E::RunStarted { run_id, resumed, roles, .. } => {
            let verb = if *resumed { "Resuming" } else { "Run" };
            return vec![Info.says(format!("{verb} {run_id}")), Info.says(format!("Roles: {roles}"))];
        }
        E::Note { message } => Info.says(message),
        E::Warning { message } => Warn.says(message),
        E::ResumeConfig { changed } => Info.says(format!("Settings changed since the run last ran: {}", text::some_of(changed))),
        E::PreflightOk { checked } => return checked.iter().map(|check| Debug.says(check)).collect(),
        // The closing summary reports these events.
        E::PreflightFailed { .. } | E::Escalation { .. } | E::RunEnded { .. } => return Vec::new(),
        E::Error { message } => Error.says(message),

        E::StepStarted { doing, .. } if doing.is_empty() => return Vec::new(),
        E::StepStarted { label, doing, .. } => Step.says(format!("{label} ({doing})")),
        E::Heartbeat(pulse) => Level::Pulse.says(format!("{}: {}", pulse.label, vitals(pulse).join(" · "))),
        E::Progress(_) | E::StepEnded { .. } => return Vec::new(),

        E::ClaudeTurn(turn) | E::CodexTurn(turn) => Ok.says(format!("{}: {}", turn.label, cost_of(turn))),
        E::TurnFailed { turn, cancelled: true, .. } => Info.says(format!("{}: cancelled after {}", turn.label, cost_of(turn))),
        E::TurnFailed { turn, error, .. } => Warn.says(format!("{} failed after {}: {error}", turn.label, cost_of(turn))),
        E::RecoveredSpend { label, tokens, .. } => Info.says(format!("Recovered {} tokens spent by {label}.", units::tokens(*tokens))),
        E::InterruptedTurn { label, .. } => Info.says(format!("{label} left no record of what it spent.")),
        E::ForcedRelease { label, tokens } => Warn.says(format!(
            "{label} is not charged ({} tokens seen): with --force, another process may still own it.",
            tokens.map_or("no".to_owned(), units::tokens)
        )),
        E::SessionRotated { rotation, context_tokens } => Info.says(format!(
            "The author's conversation of {} tokens starts afresh from handoff-{rotation}.md.",
            units::tokens(*context_tokens)
        )),
        E::RateLimited { provider, wait_ms, resets_at } => {
            Warn.says(format!("{provider} is rate limited. Waiting {}, until {}.", units::millis(*wait_ms), resets_at.local()))
        }
        E::Outage { service, wait_ms, .. } => Warn.says(format!("{service} is not answering. Trying again in {}.", units::millis(*wait_ms))),
        E::Failover { role, from, to } => Warn.says(format!("{from} is limited or away, so the {role} takes this turn on {to}.")),
        E::StashNoticed { branch, .. } => Warn.says(format!("The stash holds work made on {branch}. vibe leaves it there:")),

        E::QuestionAnswered { question, answer, by } => {
            Info.says(format!("{} Answered by {by}: {}", text::headline(question, 120), text::headline(answer, 120)))
        }
        E::PlanPlaceholderRefused { artifact } => Warn.says(format!("{artifact} holds a placeholder instead of a plan.")),
        E::Draft { fate } => Info.says(match fate {
            DraftFate::Open => "The implementer starts on a draft while the plan is judged.",
            DraftFate::SetAside => "The draft is set aside until a plan has passed. Its work is kept.",
            DraftFate::Kept => "The draft is kept, since its plan has passed.",
            DraftFate::Reworked => "The draft has to be brought into line with the plan.",
        }),
        E::PlanApproved { carried, criteria, unjudged, .. } => Ok.says(format!(
            "Plan {}, with {} acceptance criteri{}{}",
            if *unjudged { "taken without the critic's approval" } else { "approved" },
            criteria.len(),
            if criteria.len() == 1 { "on" } else { "a" },
            if carried.is_empty() { String::new() } else { format!("; P1 carried: {}", text::some_of(carried)) },
        )),
        E::Finding { severity, id, title, location, .. } => {
            let place = location.as_ref().map(|place| format!("{} ", text::headline(place, 120))).unwrap_or_default();
            let level = if *severity <= Severity::P1 { Warn } else { Info };
            let indent = if level == Info { "  " } else { "" };
            level.says(format!("{indent}{severity} {place}{} [{id}]", text::headline(title, 160)))
        }
        E::FindingDowngraded { id, from, reason, .. } => Warn.says(format!("{id} is downgraded from {from} to P2: {reason}.")),
        E::GateRequired { gate, reasons } => Info.says(format!("{gate} is required: {}", text::clip(&reasons.join("; "), 240))),
        E::VerdictReused { gate, run } => Info.says(format!("{gate}: this input was judged in run {run}, and that verdict stands.")),
        E::GateWaived { exception: e } => Warn.says(format!("{} was {} by {}: {}", e.judge, e.kind, e.by, e.reason)),
        E::ReviewChunked { chunks, files } => Info.says(format!("Reviewing {} in {chunks} parts.", units::count(*files, "file"))),
        E::ReviewFileTruncated { file } => Warn.says(format!("{} is too large to be shown whole.", text::one_line(file))),
        E::ChangesRequested { blockers, .. } => Info.says(format!("Changes requested: {}", units::count(blockers.len(), "blocker"))),
        E::ReviewApproved { outcome: Outcome::Tolerated, is_final: true, .. } => Ok.says("Review passed; what still stands is in OUTSTANDING.md"),
        E::ReviewApproved { outcome: Outcome::Tolerated, .. } => Ok.says("Review passed, with a final fix to come"),
        E::ReviewApproved { .. } => Ok.says("Review passed"),

        E::GateRan { gate, attempt, passed, duration_ms } => {
            let result = if *passed { "passed" } else { "failed" };
            Debug.says(format!("{gate}: attempt {attempt} {result} in {}", units::millis(*duration_ms)))
        }
        E::TrialRan { reassuring, message, .. } => (if *reassuring { Ok } else { Warn }).says(message),
        E::VerifyPassed { gate, command, runs } => {
            Ok.says(format!("{gate}: passed {} of `{}`", units::count(*runs as usize, "run"), text::headline(command, 80)))
        }
        E::VerifyFailed { gate, failed_run, exit_code, log, .. } => {
            let how = exit_code.map_or("killed".to_owned(), |code| format!("exit {code}"));
            Warn.says(format!("{gate} failed on attempt {failed_run} ({how}): {log}"))
        }
        E::VerifyFlaky { gate, passes, failures } => Warn.says(format!("{gate} is flaky: {passes} passed, {failures} failed.")),
        E::VerifyUnavailable { gate, .. } => Warn.says(format!("{gate} has no command, and does not run.")),
        E::VerifyDisabled { .. } => Info.says("Verification is off."),
        E::GateArtifacts { gate, kept } => {
            let mut lines = vec![Info.says(format!("Kept {} from {gate} in {}", units::bytes(kept.bytes), kept.dir))];
            for entry in &kept.entries {
                let reason = entry.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                lines.extend((entry.status != KeptStatus::Copied).then(|| Warn.says(format!("{} is {}{reason}", entry.path, entry.status))));
                let links = &entry.skipped_links;
                lines.extend((!links.is_empty()).then(|| Warn.says(format!("Links are not copied: {}", text::some_of(links)))));
            }
            return lines;
        }

        E::Committed { commit, subject } => Ok.says(format!("{} {subject}", commit.short())),
        E::Checkpoint { n, boundary } => Debug.says(format!("Checkpoint {n}: {boundary}")),
    };
    vec![line]
}

/// What is known of a step in flight. A figure that was not measured is left out.
pub fn vitals(Pulse { elapsed_ms, remaining_ms, activity, .. }: &Pulse) -> Vec<String> {
    let Activity { tool_items, last_tool, observed_tokens, .. } = activity;
    let time_left = remaining_ms.map(|left| format!("{} left", units::millis(left)));
    let vitals = [
        time_left.or(Some(units::millis(*elapsed_ms))),
        observed_tokens.map(|tokens| format!("{} tok", units::tokens(tokens))),
        activity.context_ratio().map(context),
        (*tool_items > 0).then(|| units::count(*tool_items as usize, "tool use")),
        last_tool.clone(),
    ];
    vitals.into_iter().flatten().collect()
}

fn cost_of(turn: &TurnRecord) -> String {
    let parts = [
        Some(units::millis(turn.duration_ms)),
        turn.tokens.map(|tokens| format!("{} tok", units::tokens(tokens))),
        turn.cost_usd.map(|cost| format!("${cost:.2}")),
        turn.context_ratio.map(context),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn context(ratio: f64) -> String {
    format!("ctx {:.0}%", ratio * 100.0)
}
