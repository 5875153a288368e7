//! A gate's report in Markdown: written for every verdict, and read when one is imported.

use std::fmt::Write;

use clap::ValueEnum;

use super::LineError;
use crate::model::{
    Decision, Evidence, EvidenceKind, Finding, Judge, Judgement, Need, Review, Round, RunState,
    Severity, Source, Verdict,
};
use crate::text::markdown::inline;
use crate::text::{self, slug};
use crate::workflow;

const SEVERITIES: [(Severity, &str); 4] = [
    (Severity::P0, "critical"),
    (Severity::P1, "high"),
    (Severity::P2, "medium"),
    (Severity::P3, "low"),
];

pub fn name(judge: Judge) -> String {
    format!("reviews/{judge}-review.md")
}

/// The report of the gate's last verdict, if it has had one.
pub fn latest(state: &RunState, judge: Judge) -> Option<String> {
    state
        .plan
        .critiques()
        .chain(&state.rounds)
        .rev()
        .find_map(|round| render(round, round.review(judge)?))
}

fn render(round: &Round, review: &Review) -> Option<String> {
    let decision = workflow::decision(round, review)?;
    let Judgement { summary, mut findings, .. } = review.judgement();
    findings.splice(0..0, round.own_findings.iter().cloned());
    let summary = if summary.trim().is_empty() { "None given.".into() } else { inline(&summary) };
    let mut page = format!(
        "Gate: {}\nRequest: {}\nDecision: {decision}\nSummary: {summary}\n\n## Findings\n",
        review.judge, review.request_id
    );
    if findings.is_empty() {
        page.push_str("\nNone.\n");
    }
    page.extend(findings.iter().map(render_finding));

    let is_left = |finding: &&Finding| decision == Decision::Approve || !finding.is_blocker();
    let mut risks: Vec<String> =
        findings.iter().filter(is_left).map(|finding| finding.title.clone()).collect();
    risks.extend(
        round.truncated.iter().map(|file| format!("{file} was too large to be shown whole.")),
    );
    if let Need::Waived(exception) = &review.need {
        risks.push(format!(
            "The gate was {} by {}: {}",
            exception.kind, exception.by, exception.reason
        ));
    }
    if risks.is_empty() {
        risks.push("None identified".into());
    }
    let mut inputs = vec![match review.judge {
        Judge::ArchitecturePlan => format!("The task, and the plan of round {}", round.number),
        _ => format!("Tree {}: {}", round.subject, text::some_of(&review.files())),
    }];
    inputs.push(format!("Input hash {}", review.input_hash));
    inputs.extend(match &review.source {
        Source::Judge => None,
        Source::Reused { run } => {
            Some(format!("The verdict is from run {run}, which had the same input"))
        }
        Source::Imported { by, .. } => Some(format!("Imported by {by}")),
    });
    for (title, items) in [("Residual Risks", risks), ("Inputs Reviewed", inputs)] {
        let _ = write!(page, "\n## {title}\n\n");
        page.extend(items.iter().map(|item| format!("- {}\n", inline(item))));
    }
    Some(page)
}

fn render_finding(finding: &Finding) -> String {
    let cited = finding.evidence.iter().find(|evidence| evidence.path.is_some());
    let describe = |evidence: &Evidence| match &evidence.excerpt {
        Some(excerpt) => format!("{} {} \"{excerpt}\"", evidence.kind, evidence.place()),
        None => format!("{} {}", evidence.kind, evidence.place()),
    };
    let downgrade =
        finding.downgraded.as_ref().map(|d| format!("from {}, because {}", word(d.from), d.reason));
    let fields = [
        ("Id", Some(finding.id.clone())),
        ("File", Some(cited.and_then(|evidence| evidence.path.clone()).unwrap_or_default())),
        (
            "Line",
            Some(
                cited.and_then(|evidence| evidence.line).map(|n| n.to_string()).unwrap_or_default(),
            ),
        ),
        ("Evidence", Some(finding.evidence.iter().map(describe).collect::<Vec<_>>().join("; "))),
        ("Expected", Some(finding.suggested_fix.clone())),
        ("Gap", Some(finding.detail.clone())),
        ("Downgraded", downgrade),
    ];
    let mut section = format!("\n### {}: {}\n\n", word(finding.severity), inline(&finding.title));
    for (field, value) in fields.into_iter().filter_map(|(field, value)| Some((field, value?))) {
        let value = if value.trim().is_empty() { "none".into() } else { inline(&value) };
        let _ = writeln!(section, "- {field}: {value}");
    }
    section
}

fn word(severity: Severity) -> &'static str {
    SEVERITIES.iter().find(|(known, _)| *known == severity).map_or("", |(_, word)| word)
}

#[derive(Debug)]
pub struct Imported {
    pub request: String,
    pub decision: Decision,
    pub judgement: Judgement,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Summary,
    Findings,
    Other,
}

pub fn parse(text: &str, judge: Judge) -> Result<Imported, LineError> {
    let error = |line, problem: String| LineError { line, problem };
    let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let mut header = |field: &str| {
        let (line, number) = lines.next().unwrap_or(("", text.lines().count() + 1));
        let value = labelled(line, field).filter(|value| !value.is_empty());
        value
            .map(|value| (value, number))
            .ok_or(error(number, format!("expected `{field}: ...`, found {line:?}")))
    };
    let (named, line) = header("Gate")?;
    if Judge::from_str(named, true) != Ok(judge) {
        return Err(error(line, format!("the report is for {named:?}, not {judge}")));
    }
    let request = header("Request")?.0.to_owned();
    let (decided, decision_line) = header("Decision")?;
    let (decision, verdict) = match decided.to_lowercase().as_str() {
        "approve" => (Decision::Approve, Verdict::Approve),
        "request_changes" => (Decision::RequestChanges, Verdict::Revise),
        _ => {
            return Err(error(
                decision_line,
                format!("expected approve or request_changes, found {decided:?}"),
            ));
        }
    };
    let mut judgement =
        Judgement { verdict, summary: header("Summary")?.0.to_owned(), findings: Vec::new() };

    let mut section = Section::Summary;
    for (line, number) in lines {
        let not_a_finding = || {
            error(
                number,
                format!("expected `### <critical|high|medium|low>: <title>`, found {line:?}"),
            )
        };
        // A finding in any other form would be read as prose, and block nothing.
        let names_severity =
            new_finding(&line.trim_start_matches(['#', '-', ' ']).replace(['*', '_'], ""))
                .is_some();
        if let Some(finding) = line.strip_prefix("### ").and_then(new_finding) {
            judgement.findings.push(finding);
            section = Section::Findings;
        } else if names_severity && (section != Section::Other || line.starts_with('#')) {
            return Err(not_a_finding());
        } else if let Some(title) = line.strip_prefix("## ") {
            section = if title.trim().eq_ignore_ascii_case("findings") {
                Section::Findings
            } else {
                Section::Other
            };
        } else {
            match (section, judgement.findings.last_mut()) {
                (Section::Other, _) => {}
                (Section::Summary, _) => {
                    judgement.summary = format!("{} {line}", judgement.summary)
                }
                (_, Some(finding)) if !line.starts_with("### ") => {
                    add_line(finding, line).map_err(|problem| error(number, problem))?
                }
                (_, None)
                    if line.trim_start_matches(['-', ' ']).to_lowercase().starts_with("no") => {}
                _ => return Err(not_a_finding()),
            }
        }
    }
    if decision == Decision::Approve
        && judgement.findings.iter().any(|finding| finding.severity == Severity::P0)
    {
        return Err(error(decision_line, "a report with a critical finding cannot approve".into()));
    }
    Ok(Imported { request, decision, judgement })
}

/// The value of `Field: value`, in any case.
fn labelled<'a>(line: &'a str, field: &str) -> Option<&'a str> {
    let (label, value) = line.split_once(':')?;
    label.trim().eq_ignore_ascii_case(field).then(|| value.trim())
}

fn new_finding(heading: &str) -> Option<Finding> {
    let (severity, title) = SEVERITIES
        .iter()
        .find_map(|(severity, word)| Some((*severity, labelled(heading, word)?)))?;
    Some(Finding {
        id: slug(title, 48, "unnamed-finding"),
        severity,
        title: title.to_owned(),
        detail: String::new(),
        suggested_fix: String::new(),
        defer: false,
        evidence: Vec::new(),
        downgraded: None,
    })
}

/// Whatever is not a known field joins the detail, so nothing that a reviewer wrote is lost.
fn add_line(finding: &mut Finding, line: &str) -> Result<(), String> {
    let item = line.strip_prefix(['-', '*']).unwrap_or(line).trim();
    let field = |name| labelled(item, name);
    if item.split_once(':').is_some_and(|(_, value)| value.trim().eq_ignore_ascii_case("none")) {
        return Ok(());
    }
    if let Some(id) = field("Id") {
        finding.id = id.to_owned();
    } else if let Some(path) = field("File") {
        finding.evidence.push(Evidence::at(EvidenceKind::Code, path.trim_matches('`')));
    } else if let Some(lines) = field("Line") {
        let first = lines.split(['-', ',']).next().and_then(|first| first.trim().parse().ok());
        let first = first.ok_or(format!("expected a line number or none, found {lines:?}"))?;
        finding.evidence.iter_mut().for_each(|evidence| evidence.line = Some(first));
    } else if let Some(expected) = field("Expected") {
        finding.suggested_fix = expected.to_owned();
    } else {
        finding.detail =
            format!("{}\n{}", finding.detail, field("Gap").unwrap_or(item)).trim().to_owned();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "Gate: final-diff\nRequest: r1\nDecision: request_changes\nSummary: Not yet.\n\n\
        ## Findings\n\n### High: Off by one\n\n- File: calc.py\n- Line: 3-4\n- Evidence: none\n\
        - Expected: Use <=.\n- Gap: The last item is skipped,\n  always.\n- Risk: Lost data.\n\n\
        ## Residual Risks\n\n- None identified\n";

    #[test]
    fn a_person_s_report_is_read_whole() {
        let Imported { request, decision, judgement } = parse(REPORT, Judge::FinalDiff).unwrap();
        assert_eq!((request.as_str(), decision), ("r1", Decision::RequestChanges));
        let [finding] = &judgement.findings[..] else { panic!("{judgement:?}") };
        assert_eq!((finding.id.as_str(), finding.severity), ("off-by-one", Severity::P1));
        assert_eq!(finding.location().unwrap(), "calc.py:3");
        assert_eq!(finding.suggested_fix, "Use <=.");
        assert_eq!(finding.detail, "The last item is skipped,\nalways.\nRisk: Lost data.");
    }

    #[test]
    fn a_malformed_report_is_refused_by_line() {
        let approving = REPORT.replace("request_changes", "approve");
        for (text, line) in [
            (String::new(), 1),
            (REPORT.replace("final-diff", "architecture-plan"), 1),
            (REPORT.replace("Request: r1\n", ""), 2),
            (REPORT.replace("request_changes", "maybe"), 3),
            (approving.replace("High", "critical"), 3),
            (REPORT.replace("High", "Dire"), 8),
            (REPORT.replace("### High", "#### High"), 8),
            (REPORT.replace("### High: Off by one", "It is off by one."), 8),
            (REPORT.replace("- Risk:", "**Critical:**"), 16),
            (REPORT.replace("3-4", "three"), 11),
        ] {
            assert_eq!(parse(&text, Judge::FinalDiff).unwrap_err().line, line, "{text}");
        }
    }
}
