//! `vibe show`: a run's story on one screen.

use super::screen::{self, ACCENT, BAD, CAUTION, DIM, PLAIN, Screen};
use super::story::{self, Span};
use super::summary::Scene;
use crate::model::{Fate, Severity};
use crate::store::Liveness;
use crate::text::{self, units};

/// Of each list, so that the story stays on one screen.
const MOST_ROWS: usize = 8;

pub fn render(scene: &Scene, liveness: Liveness) -> Screen {
    let (state, width) = (scene.state, screen::width().unwrap_or(100));
    let mut screen = Screen::default();
    screen.line(PLAIN.bold(), screen::fit(&text::headline(&state.task, 400), width));
    match (&state.stop, liveness) {
        (Some(_), _) | (None, Liveness::Running) => scene.put_outcome(&mut screen, |_| true),
        (None, _) => drop(
            screen
                .put(CAUTION.bold(), "Interrupted")
                .line(PLAIN, format!(" while {}.", state.phase())),
        ),
    }
    screen.put(PLAIN, "\n");
    scene.put_facts(&mut screen);

    let spans = story::timeline(state);
    if !spans.is_empty() {
        put_timeline(screen.heading("Timeline"), &spans, width);
        screen.heading("Spend by role");
    }
    for (role, turns, millis, spend) in story::spend_by_role(&spans) {
        let (turns, tokens) = (units::count(turns, "turn"), units::tokens(spend.tokens));
        let cost = spend.cost_usd.map(|cost| format!("  ${cost:.2}")).unwrap_or_default();
        screen.line(
            PLAIN,
            format!("  {role:12} {turns:8} {:>7} {tokens:>6} tok{cost}", units::millis(millis)),
        );
    }

    let findings = story::findings(state);
    if !findings.is_empty() {
        screen.heading("Findings");
    }
    let unlisted = findings.len().saturating_sub(MOST_ROWS);
    for finding in findings.into_iter().take(MOST_ROWS) {
        let style = match finding.severity {
            Severity::P0 => BAD,
            Severity::P1 => CAUTION,
            _ => PLAIN,
        };
        let place = finding.location.map(|place| format!("{place} ")).unwrap_or_default();
        let fate = format!("  {}: {}", finding.round, finding.fate);
        let what = screen::fit(
            &text::one_line(&format!("{place}{}", finding.title)),
            width.saturating_sub(fate.len() + 6).max(20),
        );
        screen.put(style, format!("  {} ", finding.severity)).put(PLAIN, what).line(DIM, fate);
    }

    put_unlisted(&mut screen, unlisted);

    let declared = state
        .plan
        .latest()
        .into_iter()
        .flat_map(|version| &version.plan.assumptions)
        .map(|item| item.assumption.clone());
    let asked =
        state.plan.questions.iter().filter_map(|asked| match (&asked.fate, asked.answer()) {
            (Fate::Rephrased { .. }, _) => None,
            (_, Some(answer)) => Some(format!("{} Answered: {answer}", asked.question.question)),
            (_, None) => {
                Some(format!("{} Assumed: {}", asked.question.question, asked.question.recommended))
            }
        });
    let assumptions: Vec<String> = asked.chain(declared).collect();
    if !assumptions.is_empty() {
        screen.heading("Answers and assumptions");
    }
    for assumption in assumptions.iter().take(MOST_ROWS) {
        screen.line(PLAIN, screen::fit(&format!("  - {}", text::one_line(assumption)), width));
    }
    put_unlisted(&mut screen, assumptions.len().saturating_sub(MOST_ROWS));
    screen.put(PLAIN, "\n");
    match (&state.stop, liveness) {
        (Some(_), _) | (None, Liveness::Running) => scene.put_next_steps(&mut screen),
        (None, _) => drop(screen.rows("Next", ACCENT, [format!("vibe resume {}", state.id)])),
    }
    screen
}

fn put_unlisted(screen: &mut Screen, count: usize) {
    if count > 0 {
        screen.line(DIM, format!("  and {count} more, which --html and --json have"));
    }
}

/// A gate's attempts share a row with those just before them, to keep the story on one screen.
fn put_timeline(screen: &mut Screen, spans: &[Span], width: usize) {
    let gate_of = |span: &Span| {
        span.label
            .split_once(" #")
            .filter(|_| span.actor == "gate")
            .map(|(gate, _)| gate.to_owned())
    };
    let mut rows: Vec<(String, Vec<&Span>)> = Vec::new();
    for span in spans {
        let is_repeat = gate_of(span).is_some() && !span.label.ends_with("#1");
        let label = gate_of(span).unwrap_or(span.label.clone());
        match rows.iter_mut().rfind(|(known, _)| is_repeat && *known == label) {
            Some((_, attempts)) => attempts.push(span),
            None => rows.push((label, vec![span])),
        }
    }
    let label_width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    // A chart of only a few columns would say nothing.
    let columns = Some(width.saturating_sub(label_width + 31).min(50))
        .filter(|columns| *columns >= 10)
        .unwrap_or(0);
    let total = spans.iter().map(|span| span.start_ms + span.duration_ms).max().unwrap_or(0).max(1);
    let column =
        |millis: u64| ((millis * columns as u64 / total) as usize).min(columns.saturating_sub(1));
    for (label, spans) in rows {
        let covers = |at: usize| {
            spans.iter().any(|span| {
                (column(span.start_ms)
                    ..column(span.start_ms + span.duration_ms).max(column(span.start_ms) + 1))
                    .contains(&at)
            })
        };
        let bar: String = (0..columns).map(|at| if covers(at) { '█' } else { ' ' }).collect();
        let failed = spans.iter().any(|span| !span.succeeded);
        let time = units::millis(spans.iter().map(|span| span.duration_ms).sum());
        let amount = match spans[0].actor.as_str() {
            "gate" => units::count(spans.len(), "run"),
            _ => spans[0]
                .tokens
                .map(|tokens| format!("{} tok", units::tokens(tokens)))
                .unwrap_or_default(),
        };
        screen
            .put(PLAIN, format!("  {label:label_width$} "))
            .put(if failed { BAD } else { ACCENT }, bar);
        screen
            .put(PLAIN, format!(" {time:>7} {amount:>10}"))
            .line(BAD, if failed { " failed" } else { "" });
    }
}
