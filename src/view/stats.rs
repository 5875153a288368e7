//! `vibe stats`: what the archive says about rounds, time and tokens.

use std::collections::BTreeMap;

use serde::Serialize;

use super::screen::{BOLD, DIM, PLAIN, Screen};
use super::story;
use crate::model::{Exit, RunState};
use crate::text::units;

/// What one run contributes.
pub struct Sample {
    outcome: String,
    /// In the order of `TOTALS`. Only for a run that has finished: a stopped one has not had all its rounds.
    totals: Option<Vec<u64>>,
    /// Kind, milliseconds and tokens of each turn.
    turns: Vec<(String, u64, Option<u64>)>,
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
        Self {
            n: values.len(),
            median: values.get(values.len() / 2).copied(),
            max: values.last().copied(),
            total,
        }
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
        let exit = state.exit();
        let rounds = [
            state.plan.round(),
            state.plan.question_round(),
            state.verify_round(),
            state.review_round(),
        ]
        .map(u64::from);
        let values =
            [&rounds[..], &[story::working_millis(state), state.agents.spent().tokens]].concat();
        // A fork carries its parent's events, which are counted with the parent.
        let own_turns = state
            .events
            .iter()
            .filter(|event| event.at >= state.created_at)
            .filter_map(|event| event.kind.turn());
        let kind = |label: &str| {
            label
                .split(|c: char| c.is_ascii_digit())
                .next()
                .unwrap_or(label)
                .trim_end_matches('-')
                .to_owned()
        };
        Self {
            outcome: if exit == Some(Exit::Unverified) {
                "unverified".to_owned()
            } else {
                state.status().to_string()
            },
            totals: state.is_finished().then_some(values),
            turns: own_turns
                .map(|turn| (kind(&turn.label), turn.duration_ms, turn.tokens))
                .collect(),
        }
    }
}

impl Stats {
    /// `None` stands for a run that cannot be read.
    pub fn of(runs: &[Option<Sample>]) -> Self {
        let samples: Vec<&Sample> = runs.iter().flatten().collect();
        let mut outcomes = BTreeMap::new();
        let mut by_kind: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (run, sample) in samples.iter().enumerate() {
            *outcomes.entry(sample.outcome.clone()).or_default() += 1;
            sample.turns.iter().for_each(|(kind, millis, tokens)| {
                by_kind.entry(kind).or_default().push((run, *millis, *tokens))
            });
        }
        let summarise = |turns: Vec<(usize, u64, Option<u64>)>| TurnStats {
            runs: turns.chunk_by(|a, b| a.0 == b.0).count(),
            duration_ms: Spread::of(turns.iter().map(|turn| turn.1)),
            tokens: Spread::of(turns.iter().filter_map(|turn| turn.2)),
        };
        let total = |index: usize| {
            Spread::of(samples.iter().filter_map(|sample| Some(sample.totals.as_ref()?[index])))
        };
        Self {
            runs: samples.len(),
            unreadable_runs: runs.len() - samples.len(),
            outcomes,
            finished: TOTALS
                .iter()
                .enumerate()
                .map(|(index, (key, ..))| (*key, total(index)))
                .collect(),
            turns: by_kind
                .into_iter()
                .map(|(kind, turns)| (kind.to_owned(), summarise(turns)))
                .collect(),
        }
    }

    pub fn render(&self) -> Screen {
        let mut screen = Screen::default();
        screen.line(BOLD, format!("Outcomes of {}", units::count(self.runs, "run")));
        for (outcome, runs) in &self.outcomes {
            screen.line(PLAIN, format!("  {outcome:16} {runs:>6}"));
        }
        if self.unreadable_runs > 0 {
            screen.line(
                DIM,
                format!(
                    "  Left out: {}, damaged or of another format",
                    units::count(self.unreadable_runs, "run")
                ),
            );
        }
        let show = |value: Option<u64>, format: Format| value.map_or("-".to_owned(), format);
        if let Some(finished) =
            self.finished.values().next().map(|spread| spread.n).filter(|n| *n > 0)
        {
            screen.heading(&format!(
                "{:18} {:>8} {:>8}",
                units::count(finished, "finished run"),
                "median",
                "most"
            ));
            for (key, name, format) in TOTALS {
                let Spread { median, max, .. } = self.finished[key];
                screen.line(
                    PLAIN,
                    format!("  {name:16} {:>8} {:>8}", show(median, format), show(max, format)),
                );
            }
        }
        if !self.turns.is_empty() {
            screen.heading(
                "Turns                runs  turns  median time  median tokens  all tokens",
            );
        }
        for (kind, TurnStats { runs, duration_ms, tokens }) in &self.turns {
            let (time, each, all) = (
                show(duration_ms.median, units::millis),
                show(tokens.median, units::tokens),
                units::tokens(tokens.total),
            );
            screen.line(
                PLAIN,
                format!(
                    "  {kind:16} {runs:>6} {:>6} {time:>12} {each:>14} {all:>11}",
                    duration_ms.n
                ),
            );
        }
        screen
    }
}
