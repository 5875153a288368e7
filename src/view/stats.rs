//! `vibe stats`: what the archive says about rounds, time and tokens.

use std::collections::BTreeMap;

use serde::Serialize;

use super::screen::{BOLD, DIM, PLAIN, Screen};
use super::story;
use crate::model::{Draft, DraftFate, Exit, Round, RunState};
use crate::text::units;

/// What one run contributes.
pub struct Sample {
    outcome: String,
    /// In the order of `TOTALS`. `None` for an unfinished run, whose figures would be too low.
    totals: Option<Vec<u64>>,
    /// Kind, milliseconds and tokens of each turn.
    turns: Vec<(String, u64, Option<u64>)>,
    drafts: Drafts,
}

/// What writing the code beside the critique has gained and cost.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Drafts {
    kept: usize,
    reworked: usize,
    saved_ms: i64,
    lost_tokens: u64,
}

impl Drafts {
    /// A reworked draft counts as all lost, and as no gain. A kept one saves the time that it ran
    /// beside the critique, less any fix and review that only the critique's findings called for.
    fn of(state: &RunState) -> Self {
        let draft = state.plan.draft.as_ref().filter(|_| state.forked_from.is_none());
        let is_only_late = |round: &&Round| {
            let is_late = |id: &String| round.own_findings.iter().any(|finding| finding.id == *id);
            round.fixes > 0
                && !round.blockers().is_empty()
                && round.blocker_ids().iter().all(is_late)
        };
        let late_fix = state.rounds.iter().find(is_only_late).map(|round| round.number + 1);
        let labels = late_fix
            .into_iter()
            .flat_map(|n| ["fix", "final-fix", "review"].map(|it| format!("{it}-{n}")));
        let labels = Vec::from_iter(labels);
        let extra = || {
            state
                .events
                .iter()
                .filter_map(|it| it.kind.turn())
                .filter(|it| labels.contains(&it.label))
        };
        match draft {
            Some(Draft { fate: DraftFate::Kept, overlap_ms, .. }) => Self {
                kept: 1,
                saved_ms: *overlap_ms as i64
                    - extra().map(|turn| turn.duration_ms as i64).sum::<i64>(),
                lost_tokens: extra().filter_map(|turn| turn.tokens).sum(),
                ..Self::default()
            },
            Some(Draft { fate: DraftFate::Reworked, spent, .. }) => {
                Self { reworked: 1, lost_tokens: spent.tokens, ..Self::default() }
            }
            _ => Self::default(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            kept: self.kept + other.kept,
            reworked: self.reworked + other.reworked,
            saved_ms: self.saved_ms.saturating_add(other.saved_ms),
            lost_tokens: self.lost_tokens.saturating_add(other.lost_tokens),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    runs: usize,
    /// Damaged runs, and those of another format.
    unreadable_runs: usize,
    outcomes: BTreeMap<String, usize>,
    finished: BTreeMap<&'static str, Spread>,
    turns: BTreeMap<String, TurnStats>,
    drafts: Drafts,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TurnStats {
    runs: usize,
    duration_ms: Spread,
    tokens: Spread,
}

#[derive(Serialize)]
struct Spread {
    n: usize,
    median: Option<u64>,
    max: Option<u64>,
    total: u64,
}

impl Spread {
    fn of(values: impl Iterator<Item = u64>) -> Self {
        let mut values: Vec<u64> = values.collect();
        values.sort_unstable();
        let total = values.iter().copied().fold(0, u64::saturating_add);
        let n = values.len();
        Self { n, median: values.get(n / 2).copied(), max: values.last().copied(), total }
    }
}

type Format = fn(u64) -> String;

/// Each total's key, its name and how it is shown.
const TOTALS: [(&str, &str, Format); 6] = [
    ("planRound", "plan revisions", |n| n.to_string()),
    ("questionRound", "question rounds", |n| n.to_string()),
    ("verifyRound", "verify fixes", |n| n.to_string()),
    ("reviewRound", "review fixes", |n| n.to_string()),
    ("durationMs", "time", units::millis),
    ("tokensUsed", "tokens", units::tokens),
];

impl Sample {
    pub fn of(state: &RunState) -> Self {
        let outcome = match state.exit() {
            Some(Exit::Unverified) => "unverified".to_owned(),
            _ => state.status().to_string(),
        };
        let plan = &state.plan;
        let rounds =
            [plan.round(), plan.question_round(), state.verify_round(), state.review_round()];
        let mut totals = rounds.map(u64::from).to_vec();
        totals.extend([story::working_millis(state), state.agents.spent().tokens]);
        // A fork carries its parent's events, which are counted with the parent.
        let own_events = state.events.iter().filter(|event| event.at >= state.created_at);
        let turns = own_events.filter_map(|event| event.kind.turn()).map(|turn| {
            let kind = turn.label.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
            (kind.trim_end_matches('-').to_owned(), turn.duration_ms, turn.tokens)
        });
        Self {
            outcome,
            totals: state.is_finished().then_some(totals),
            turns: turns.collect(),
            drafts: Drafts::of(state),
        }
    }
}

impl Stats {
    /// `None` stands for a run that cannot be read.
    pub fn of(runs: &[Option<Sample>]) -> Self {
        let samples: Vec<&Sample> = runs.iter().flatten().collect();
        let mut outcomes = BTreeMap::new();
        let mut by_kind: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (run, sample) in samples.iter().enumerate() {
            *outcomes.entry(sample.outcome.clone()).or_default() += 1;
            for (kind, millis, tokens) in &sample.turns {
                by_kind.entry(kind.clone()).or_default().push((run, *millis, *tokens));
            }
        }
        let summarise = |turns: Vec<(usize, u64, Option<u64>)>| TurnStats {
            runs: turns.chunk_by(|a, b| a.0 == b.0).count(),
            duration_ms: Spread::of(turns.iter().map(|turn| turn.1)),
            tokens: Spread::of(turns.iter().filter_map(|turn| turn.2)),
        };
        let turns = by_kind.into_iter().map(|(kind, turns)| (kind, summarise(turns))).collect();
        let mut finished = BTreeMap::new();
        for (index, (key, ..)) in TOTALS.into_iter().enumerate() {
            let values = samples.iter().filter_map(|sample| Some(sample.totals.as_ref()?[index]));
            finished.insert(key, Spread::of(values));
        }
        let unreadable_runs = runs.len() - samples.len();
        let drafts =
            samples.iter().map(|sample| sample.drafts).fold(Drafts::default(), Drafts::plus);
        Self { runs: samples.len(), unreadable_runs, outcomes, finished, turns, drafts }
    }

    pub fn render(&self) -> Screen {
        let mut screen = Screen::default();
        screen.line(BOLD, format!("Outcomes of {}", units::count(self.runs, "run")));
        for (outcome, runs) in &self.outcomes {
            screen.line(PLAIN, format!("  {outcome:16} {runs:>6}"));
        }
        if self.unreadable_runs > 0 {
            let runs = units::count(self.unreadable_runs, "run");
            screen.line(DIM, format!("  Left out: {runs}, damaged or of another format"));
        }
        let show = |value: Option<u64>, format: Format| value.map_or("-".to_owned(), format);
        let finished = self.finished.values().next().map_or(0, |spread| spread.n);
        if finished > 0 {
            let title = units::count(finished, "finished run");
            screen.heading(&format!("{title:18} {:>8} {:>8}", "median", "most"));
            for (key, name, format) in TOTALS {
                let Spread { median, max, .. } = self.finished[key];
                let (median, max) = (show(median, format), show(max, format));
                screen.line(PLAIN, format!("  {name:16} {median:>8} {max:>8}"));
            }
        }
        if !self.turns.is_empty() {
            let columns = "runs  turns  median time  median tokens  all tokens";
            screen.heading(&format!("{:20} {columns}", "Turns"));
        }
        for (kind, TurnStats { runs, duration_ms, tokens }) in &self.turns {
            let (turns, time) = (duration_ms.n, show(duration_ms.median, units::millis));
            let (each, all) = (show(tokens.median, units::tokens), units::tokens(tokens.total));
            let row = format!("  {kind:16} {runs:>6} {turns:>6} {time:>12} {each:>14} {all:>11}");
            screen.line(PLAIN, row);
        }
        let Drafts { kept, reworked, saved_ms, lost_tokens } = self.drafts;
        if kept + reworked > 0 {
            let (time, sign) = (
                units::millis(saved_ms.unsigned_abs()),
                if saved_ms < 0 { "lost" } else { "saved" },
            );
            let (all, tokens) = (kept + reworked, units::tokens(lost_tokens));
            screen.heading("Drafts (loop.draft)");
            screen.line(
                PLAIN,
                format!("  {kept} of {all} kept, {time} {sign}, {tokens} tokens lost"),
            );
        }
        screen
    }
}
