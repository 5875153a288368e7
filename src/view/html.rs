//! `vibe show --html`: one page that needs no network, and runs nothing.

use minijinja::value::Serde;
use minijinja::{Environment, Value as TemplateValue};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::story::{self, Span};
use super::summary::{self, Scene};
use crate::model::Exit;
use crate::repo::FileDiff;
use crate::store::gate_report;
use crate::store::records::{self, FindingRecord};
use crate::text::secrets::Secrets;
use crate::text::{self, units};

/// The most lines of diff on the page. Many more would make browsers slow.
const DIFF_LINES: usize = 20_000;

/// `diff` is `None` if the run's trees are no longer in the repository.
pub fn render(
    scene: &Scene,
    diff: Option<&[FileDiff]>,
    secrets: &Secrets,
) -> Result<String, minijinja::Error> {
    let state = scene.state;
    let spans = story::timeline(state);
    let total = story::length_millis(&spans);
    let most_tokens = spans.iter().filter_map(|span| span.tokens).max().unwrap_or(0).max(1);
    let percent = |part: u64, whole: u64| format!("{:.2}", part as f64 * 100.0 / whole as f64);
    let row = |span: &Span| {
        json!({
            "label": span.label,
            "actor": span.actor,
            "succeeded": span.succeeded,
            "left": percent(span.start_ms, total),
            "width": percent(span.duration_ms, total),
            "time": units::millis(span.duration_ms),
            "tokens": span.tokens.map(units::tokens),
            "share": percent(span.tokens.unwrap_or(0), most_tokens),
        })
    };
    let judges = scene.judges().map(|entry| {
        // The header's lines would otherwise run together as one paragraph.
        let report = gate_report::latest(state, entry.judge).map(|r| r.replacen('\n', "  \n", 3));
        json!({ "name": entry.judge, "standing": entry.describe(), "report": report })
    });
    let mut lines_left = DIFF_LINES;
    let context = json!({
        "id": state.id,
        "title": text::headline(&state.task, 160),
        "task": (text::one_line(&state.task) != text::headline(&state.task, 160)).then(|| text::printable(&state.task)),
        "outcome": summary::outcome(state).0,
        "is_done": state.stop.as_ref().is_some_and(|stop| stop.exit == Exit::Done),
        "message": state.stop.as_ref().map(|stop| text::printable(&stop.message)),
        "branch": state.checkout.target.as_ref().map(ToString::to_string),
        "spent": summary::spending(state),
        "evidence": records::evidence(state, scene.config),
        "account": state.account(),
        "caveats": records::caveats(state, scene.config),
        "spans": spans.iter().map(row).collect::<Vec<_>>(),
        "findings": records::findings(state).iter().map(finding_view).collect::<Vec<_>>(),
        "plan": state.plan.latest().map(|version| version.document()),
        "gates": judges.collect::<Vec<_>>(),
        "files": diff.map(|diff| diff.iter().map(|file| file_view(file, secrets, &mut lines_left)).collect::<Vec<_>>()),
    });
    let mut environment = Environment::new();
    environment
        .add_filter("markdown", |source: &str| TemplateValue::from_safe_string(markdown(source)));
    // The name's ending turns on HTML escaping.
    let page =
        environment.render_named_str("page.html", include_str!("page.html"), Serde(&context))?;
    Ok(text::printable(&page))
}

fn finding_view(FindingRecord { round, finding, fate, .. }: &FindingRecord) -> Value {
    json!({
        "round": round, "severity": finding.severity, "title": finding.title,
        "location": finding.location(), "fate": fate.to_string(), "reason": fate.reason(),
    })
}

fn file_view(file: &FileDiff, secrets: &Secrets, lines_left: &mut usize) -> Value {
    let patch = secrets.mask(&file.hunks().1.collect::<String>());
    let class = |line: &str| match line.as_bytes().first() {
        Some(b'+') => "add",
        Some(b'-') => "del",
        Some(b'@') => "hunk",
        _ => "",
    };
    let lines: Vec<_> =
        patch.lines().take(*lines_left).map(|line| (class(line), text::clip(line, 2000))).collect();
    *lines_left -= lines.len();
    let is_whole = file.omitted.is_none() && lines.len() == patch.lines().count();
    json!({ "path": file.path, "added": file.added, "removed": file.removed, "lines": lines, "is_whole": is_whole })
}

/// Escapes raw HTML and keeps only the text of links and images, so that nothing runs or loads.
fn markdown(source: &str) -> String {
    let events = Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| match event {
            Event::Html(raw) | Event::InlineHtml(raw) => Some(Event::Text(raw)),
            Event::Start(Tag::Link { .. } | Tag::Image { .. })
            | Event::End(TagEnd::Link | TagEnd::Image) => None,
            event => Some(event),
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

#[cfg(test)]
mod tests {
    #[test]
    fn markdown_cannot_run_or_fetch() {
        let source =
            "<script>x</script>\n\n**a** <img src=x> [b](javascript:y) ![c](http://host/i.png)";
        assert_eq!(
            super::markdown(source),
            "&lt;script&gt;x&lt;/script&gt;\n<p><strong>a</strong> &lt;img src=x&gt; b c</p>\n"
        );
    }
}
