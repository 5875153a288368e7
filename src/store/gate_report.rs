//! A judge's report in Markdown, which is written for every verdict and read when one is imported.

use clap::ValueEnum;

use super::LineError;
use crate::model::{
    Decision, Evidence, EvidenceKind, Exception, Finding, Judge, Judgement, Need, Review, Round,
    RunState, Severity, Source, Verdict,
};
use crate::text::markdown::{inline, list_section};
use crate::text::{self, similarity, slug};
use crate::workflow;

pub fn name(judge: Judge) -> String {
    format!("reviews/{judge}-review.md")
}

/// The report of the judge's last verdict, if it has given one.
pub fn latest(state: &RunState, judge: Judge) -> Option<String> {
    let rounds = state.plan.critiques().chain(&state.rounds);
    rounds.rev().find_map(|round| render(round, round.review(judge)?))
}

fn render(round: &Round, review: &Review) -> Option<String> {
    let decision = workflow::decision(round, review)?;
    let Judgement { summary, mut findings, .. } = review.judgement();
    findings.splice(0..0, round.own_findings.iter().cloned());
    let summary = if summary.trim().is_empty() { "None given.".into() } else { inline(&summary) };
    let Review { judge, request_id, .. } = review;
    let mut page = format!("Gate: {judge}\nRequest: {request_id}\nDecision: {decision}\n");
    page += &format!("Summary: {summary}\n\n## Findings\n");
    if findings.is_empty() {
        page.push_str("\nNone.\n");
    }
    page.extend(findings.iter().map(render_finding));

    findings.retain(|finding| decision == Decision::Approve || !finding.is_blocker());
    let mut risks = Vec::from_iter(findings.into_iter().map(|finding| finding.title));
    let too_large = |file| format!("{file} was too large to be shown whole.");
    risks.extend(round.truncated.iter().map(too_large));
    if let Need::Waived(Exception { kind, by, reason, .. }) = &review.need {
        risks.push(format!("The gate was {kind} by {by}: {reason}"));
    }
    if risks.is_empty() {
        risks.push("None identified".into());
    }
    let mut inputs = vec![match review.judge {
        Judge::ArchitecturePlan => format!("The task, and the plan of round {}", round.number),
        _ => format!("Tree {}: {}", round.subject, text::some_of(&review.files())),
    }];
    inputs.push(format!("Input hash {}", review.input_hash));
    let judged_by = review.judged_by();
    if !judged_by.is_empty() && !matches!(review.source, Source::Imported { .. }) {
        inputs.push(format!("Judged by {judged_by}"));
    }
    inputs.extend(match &review.source {
        Source::Judge => None,
        Source::Reused { run } => {
            Some(format!("The verdict is from run {run}, which had the same input"))
        }
        Source::Imported { by, .. } => Some(format!("Imported by {by}")),
    });
    for (title, items) in [("Residual Risks", risks), ("Inputs Reviewed", inputs)] {
        page += &list_section(title, items.iter().map(|item| inline(item)).collect());
    }
    Some(page)
}

fn render_finding(finding: &Finding) -> String {
    let cited = finding.evidence.iter().find(|evidence| evidence.path.is_some());
    let describe = |evidence: &Evidence| match &evidence.excerpt {
        Some(excerpt) => format!("{} {} \"{excerpt}\"", evidence.kind, evidence.place()),
        None => format!("{} {}", evidence.kind, evidence.place()),
    };
    let line = cited.and_then(|evidence| evidence.line);
    let mut fields = vec![
        ("Id", finding.id.clone()),
        ("File", cited.and_then(|evidence| evidence.path.clone()).unwrap_or_default()),
        ("Line", line.map(|line| line.to_string()).unwrap_or_default()),
        ("Evidence", finding.evidence.iter().map(describe).collect::<Vec<_>>().join("; ")),
        ("Expected", finding.suggested_fix.clone()),
        ("Gap", finding.detail.clone()),
    ];
    if let Some(down) = &finding.downgraded {
        fields.push(("Downgraded", format!("from {}, because {}", word(down.from), down.reason)));
    }
    let mut section = format!("\n### {}: {}\n\n", word(finding.severity), inline(&finding.title));
    for (field, value) in fields {
        let value = if value.trim().is_empty() { "none".into() } else { inline(&value) };
        section += &format!("- {field}: {value}\n");
    }
    section
}

fn word(severity: Severity) -> &'static str {
    match severity {
        Severity::P0 => "critical",
        Severity::P1 => "high",
        Severity::P2 => "medium",
        Severity::P3 => "low",
    }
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
    let mut lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let mut header = |field: &str| {
        let (line, number) = lines.next().unwrap_or(("", text.lines().count() + 1));
        match labelled(line, field).filter(|value| !value.is_empty()) {
            Some(value) => Ok((value, number)),
            None => Err(LineError::new(number, format!("expected `{field}: ...`, found {line:?}"))),
        }
    };
    let (named, line) = header("Gate")?;
    if Judge::from_str(named, true) != Ok(judge) {
        return Err(LineError::new(line, format!("the report is for {named:?}, not {judge}")));
    }
    let request = header("Request")?.0.to_owned();
    let (decided, line) = header("Decision")?;
    let refuse = |problem: String| Err(LineError::new(line, problem));
    let (decision, verdict) = match decided.to_lowercase().as_str() {
        "approve" => (Decision::Approve, Verdict::Approve),
        "request_changes" => (Decision::RequestChanges, Verdict::Revise),
        _ => return refuse(format!("expected approve or request_changes, found {decided:?}")),
    };
    let summary = header("Summary")?.0.to_owned();
    let mut judgement = Judgement { verdict, summary, ..Judgement::default() };
    let mut section = Section::Summary;
    for (line, number) in lines {
        let next = read_line(&mut judgement, section, line);
        section = next.map_err(|problem| LineError::new(number, problem))?;
    }
    let is_critical = judgement.findings.iter().any(|finding| finding.severity == Severity::P0);
    if decision == Decision::Approve && is_critical {
        return refuse("a report with a critical finding cannot approve".into());
    }
    Ok(Imported { request, decision, judgement })
}

/// Adds a line of the report's body to `judgement`, and returns the section of the next line.
fn read_line(judgement: &mut Judgement, section: Section, line: &str) -> Result<Section, String> {
    if let Some(finding) = line.strip_prefix("### ").and_then(new_finding) {
        judgement.findings.push(finding);
        return Ok(Section::Findings);
    }
    // A finding in any other form is refused, because it would be read as prose and block nothing.
    let malformed = format!("expected `### <critical|high|medium|low>: <title>`, found {line:?}");
    let unformatted = line.trim_start_matches(['#', '-', ' ']).replace(['*', '_'], "");
    if new_finding(&unformatted).is_some() && (section != Section::Other || line.starts_with('#')) {
        return Err(malformed);
    }
    if let Some(title) = line.strip_prefix("## ") {
        let is_findings = title.trim().eq_ignore_ascii_case("findings");
        return Ok(if is_findings { Section::Findings } else { Section::Other });
    }
    match (section, judgement.findings.last_mut()) {
        (Section::Other, _) => {}
        (Section::Summary, _) => judgement.summary += &format!(" {line}"),
        (_, Some(finding)) if !line.starts_with("### ") => add_line(finding, line)?,
        (_, None) if says_none(line) => {}
        _ => return Err(malformed),
    }
    Ok(section)
}

/// Any other prose under the heading may be a finding, and must not be passed over.
fn says_none(line: &str) -> bool {
    let words = similarity::words(line).join(" ");
    let none = ["none", "none identified", "nothing", "no findings", "no issues"];
    none.contains(&words.trim_end_matches(" found"))
}

/// The value of a line such as `Field: value`. The field's name may be in upper or lower case.
fn labelled<'a>(line: &'a str, field: &str) -> Option<&'a str> {
    let (label, value) = line.split_once(':')?;
    label.trim().eq_ignore_ascii_case(field).then(|| value.trim())
}

fn new_finding(heading: &str) -> Option<Finding> {
    let severities = [Severity::P0, Severity::P1, Severity::P2, Severity::P3];
    let titled = |severity| Some((severity, labelled(heading, word(severity))?));
    let (severity, title) = severities.into_iter().find_map(titled)?;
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
        let cited = citation(finding, |it| it.path.is_none());
        finding.evidence.push(Evidence { path: Some(path.trim_matches('`').into()), ..cited });
    } else if let Some(lines) = field("Line") {
        let first = lines.split(['-', ',']).next().and_then(|first| first.trim().parse().ok());
        let first = first.ok_or(format!("expected a line number or none, found {lines:?}"))?;
        let cited = citation(finding, |it| it.line.is_none());
        finding.evidence.push(Evidence { line: Some(first), ..cited });
    } else if let Some(expected) = field("Expected") {
        finding.suggested_fix = expected.to_owned();
    } else {
        finding.detail =
            format!("{}\n{}", finding.detail, field("Gap").unwrap_or(item)).trim().to_owned();
    }
    Ok(())
}

/// Takes the finding's last citation if it has room for a field, or else begins another. `File:`
/// and `Line:` therefore pair up in either order.
fn citation(finding: &mut Finding, has_room: fn(&Evidence) -> bool) -> Evidence {
    let blank = Evidence { path: None, ..Evidence::at(EvidenceKind::Code, "") };
    finding.evidence.pop_if(|last| has_room(last)).unwrap_or(blank)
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
    fn each_line_number_belongs_to_the_file_beside_it() {
        for (fields, places) in [
            ("- Line: 3\n- File: a.py", &["a.py:3"][..]),
            ("- File: a.py\n- Line: 3\n- File: b.py\n- Line: 9", &["a.py:3", "b.py:9"]),
            ("- Line: 3\n- File: a.py\n- Line: 9\n- File: b.py", &["a.py:3", "b.py:9"]),
        ] {
            let text = REPORT.replace("- File: calc.py\n- Line: 3-4", fields);
            let findings = parse(&text, Judge::FinalDiff).unwrap().judgement.findings;
            assert_eq!(Vec::from_iter(findings[0].evidence.iter().map(Evidence::place)), places);
        }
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
            (REPORT.replace("### High: Off by one", "Nothing checks the last item."), 8),
            (REPORT.replace("- Risk:", "**Critical:**"), 16),
            (REPORT.replace("3-4", "three"), 11),
        ] {
            assert_eq!(parse(&text, Judge::FinalDiff).unwrap_err().line, line, "{text}");
        }
    }
}
