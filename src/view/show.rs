//! `vibe show`: a run's story on one screen.

use super::screen::{self, ACCENT, BAD, CAUTION, DIM, PLAIN, Screen};
use super::story::{self, CHECK_ACTOR, Span};
use super::summary::Scene;
use crate::model::{Asked, Fate, Severity};
use crate::store::Liveness;
use crate::store::records::{self, FindingRecord};
use crate::text::{self, units};

/// The most rows that each list shows, so that the story fits on one screen.
const MOST_ROWS: usize = 8;

pub fn render(scene: &Scene, liveness: Liveness) -> Screen {
    let (state, width) = (scene.state, screen::width().unwrap_or(100));
    let mut screen = Screen::default();
    screen.line(PLAIN.bold(), screen::fit(&text::headline(&state.task, 400), width));
    let is_interrupted = state.stop.is_none() && liveness != Liveness::Running;
    if is_interrupted {
        screen.put(CAUTION.bold(), "Interrupted").line(PLAIN, format!(" while {}.", state.phase()));
    } else {
        scene.put_outcome(&mut screen, |_| true);
    }
    screen.put(PLAIN, "\n");
    scene.put_facts(&mut screen, true);

    let spans = story::timeline(state);
    if !spans.is_empty() {
        put_timeline(screen.heading("Timeline"), &spans, width);
        screen.heading("Spend by role");
    }
    for (role, turns, millis, spend) in story::spend_by_role(&spans) {
        let (turns, tokens) = (units::count(turns, "turn"), units::tokens(spend.tokens));
        let cost = spend.cost_usd.map(|cost| format!("  ${cost:.2}")).unwrap_or_default();
        let time = units::millis(millis);
        screen.line(PLAIN, format!("  {role:12} {turns:8} {time:>7} {tokens:>6} tok{cost}"));
    }

    let findings = records::findings(state);
    if !findings.is_empty() {
        screen.heading("Findings");
    }
    let unlisted = findings.len().saturating_sub(MOST_ROWS);
    for FindingRecord { round, finding, fate, .. } in findings.into_iter().take(MOST_ROWS) {
        let style = match finding.severity {
            Severity::P0 => BAD,
            Severity::P1 => CAUTION,
            _ => PLAIN,
        };
        let place = finding.location().map(|place| format!("{place} ")).unwrap_or_default();
        let fate = format!("  {round}: {fate}");
        let room = width.saturating_sub(fate.len() + 6).max(20);
        let what = screen::fit(&text::one_line(&format!("{place}{}", finding.title)), room);
        screen.put(style, format!("  {} ", finding.severity)).put(PLAIN, what).line(DIM, fate);
    }

    put_unlisted(&mut screen, unlisted);

    let mut assumptions: Vec<String> = state.plan.questions.iter().filter_map(answer_to).collect();
    let declared = state.plan.latest().into_iter().flat_map(|version| &version.plan.assumptions);
    assumptions.extend(declared.map(|item| item.assumption.clone()));
    if !assumptions.is_empty() {
        screen.heading("Answers and assumptions");
    }
    for assumption in assumptions.iter().take(MOST_ROWS) {
        screen.line(PLAIN, screen::fit(&format!("  - {}", text::one_line(assumption)), width));
    }
    put_unlisted(&mut screen, assumptions.len().saturating_sub(MOST_ROWS));
    screen.put(PLAIN, "\n");
    if is_interrupted {
        screen.rows("Next", ACCENT, [scene.commands.resume("")]);
    } else {
        scene.put_next_steps(&mut screen);
    }
    screen
}

fn answer_to(asked: &Asked) -> Option<String> {
    let question = &asked.question.question;
    match (&asked.fate, asked.answer()) {
        (Fate::Rephrased { .. }, _) => None,
        (_, Some(answer)) => Some(format!("{question} Answered: {answer}")),
        (_, None) => Some(format!("{question} Assumed: {}", asked.question.recommended)),
    }
}

fn put_unlisted(screen: &mut Screen, count: usize) {
    if count > 0 {
        screen.line(DIM, format!("  and {count} more, which --html and --json have"));
    }
}

/// Repeated attempts of a check share a row with its first attempt, to keep the timeline short.
fn put_timeline(screen: &mut Screen, spans: &[Span], width: usize) {
    let mut rows: Vec<(&str, Vec<&Span>)> = Vec::new();
    for span in spans {
        let attempt = span.label.split_once(" #").filter(|_| span.actor == CHECK_ACTOR);
        let (label, number) = attempt.unwrap_or((&span.label, "1"));
        match rows.iter_mut().rfind(|(known, _)| number != "1" && *known == label) {
            Some((_, attempts)) => attempts.push(span),
            None => rows.push((label, vec![span])),
        }
    }
    let label_width = rows.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    // In a narrow window the chart is left out, because a few columns would show nothing useful.
    let room = width.saturating_sub(label_width + 31);
    let columns = if room < 10 { 0 } else { room.min(50) };
    let total = story::length_millis(spans);
    let column =
        |millis: u64| ((millis * columns as u64 / total) as usize).min(columns.saturating_sub(1));
    let covers = |span: &Span, at: usize| {
        let (start, end) = (column(span.start_ms), column(span.start_ms + span.duration_ms));
        at == start || (start..end).contains(&at)
    };
    for (label, spans) in rows {
        let cell = |at| if spans.iter().any(|span| covers(span, at)) { '█' } else { ' ' };
        let bar: String = (0..columns).map(cell).collect();
        let failed = spans.iter().any(|span| !span.succeeded);
        let (style, mark) = if failed { (BAD, " failed") } else { (ACCENT, "") };
        let time = units::millis(spans.iter().map(|span| span.duration_ms).sum());
        let amount = match (spans[0].actor.as_str(), spans[0].tokens) {
            (CHECK_ACTOR, _) => units::count(spans.len(), "run"),
            (_, Some(tokens)) => format!("{} tok", units::tokens(tokens)),
            (_, None) => String::new(),
        };
        screen.put(PLAIN, format!("  {label:label_width$} ")).put(style, bar);
        screen.put(PLAIN, format!(" {time:>7} {amount:>10}")).line(BAD, mark);
    }
}
