//! The closing summary: what happened, what it cost, what to read and what to type next.

use std::path::{Path, PathBuf};

use anstyle::Style;

use super::screen::{ACCENT, BAD, CAUTION, GOOD, PLAIN, Screen};
use super::{next, story};
use crate::config::Config;
use crate::model::{Account, Exit, Goal, Provider, Round, RunState, Spend, Stop, Write};
use crate::store::records::{self, EvidenceRow, JudgeEntry, PLAN};
use crate::store::{Commands, RunDir, needs_input};
use crate::text::{self, markdown, units};

const WORTH_READING: [&str; 6] =
    [needs_input::NAME, "PR.md", "OUTSTANDING.md", "FOLLOW-UPS.md", "ASSUMED.md", "REPHRASED.md"];

/// A run, with all else that is needed to describe it.
pub struct Scene<'a> {
    pub state: &'a RunState,
    pub config: &'a Config,
    pub run: &'a RunDir,
    /// The directory that paths have to work from.
    pub cwd: PathBuf,
    pub commands: Commands,
    /// The run's settings, as flags for a shell.
    pub flags: String,
}

pub fn render(scene: &Scene) -> Screen {
    let mut screen = Screen::default();
    put_findings(&mut screen, scene.state);
    screen.put(PLAIN, "\n");
    scene.put_outcome(&mut screen, |stop| stop.exit != Exit::Error);
    screen.put(PLAIN, "\n");
    // `vibe show` has the path of the worktree, which is rarely needed once the run is done.
    scene.put_facts(&mut screen, scene.state.exit() != Some(Exit::Done));
    scene.put_next_steps(&mut screen);
    screen
}

/// What a review without `--fix` has found is its whole result, so that is printed in full.
fn put_findings(screen: &mut Screen, state: &RunState) {
    let round = state.current_round().filter(|_| state.goal == Goal::Review);
    let mut findings = round.map(Round::findings).unwrap_or_default();
    findings.sort_by_key(|finding| finding.severity);
    for finding in findings {
        let style = if finding.is_blocker() { CAUTION } else { PLAIN };
        let place = finding.location().map(|place| format!("{place}: ")).unwrap_or_default();
        let title = text::one_line(&format!("{} {place}{}", finding.severity, finding.title));
        screen.put(PLAIN, "\n").line(style.bold(), title);
        let fix = Some(finding.suggested_fix.trim()).filter(|fix| !fix.is_empty());
        for text in [finding.detail.trim().to_owned()]
            .into_iter()
            .chain(fix.map(|it| format!("Suggested fix: {it}")))
        {
            screen.put(PLAIN, "  ").hanging(2, PLAIN, &text);
        }
    }
}

/// A word for how the run stands.
pub fn outcome(state: &RunState) -> (&'static str, Style) {
    match state.exit() {
        None => ("In progress", ACCENT),
        Some(Exit::Done) => ("Done", GOOD),
        Some(Exit::Unverified) => ("Done, but unverified", CAUTION),
        Some(Exit::NeedsInput) => ("Needs your input", CAUTION),
        Some(Exit::Error) => ("Failed", BAD),
        Some(_) => ("Stopped", CAUTION),
    }
}

pub fn spending(state: &RunState) -> String {
    let share = |(provider, Spend { tokens, cost_usd }): (&Provider, &Spend)| {
        let cost = cost_usd.map(|cost| format!(", ${cost:.2}")).unwrap_or_default();
        (*tokens > 0).then(|| format!("{provider} {}{cost}", units::tokens(*tokens)))
    };
    let shares = state.agents.spend.iter().filter_map(share).collect::<Vec<_>>().join("; ");
    let shares = if shares.is_empty() { shares } else { format!(" ({shares})") };
    let tokens = units::tokens(state.agents.spent().tokens);
    format!("{tokens} tokens{shares} in {}", units::millis(story::working_millis(state)))
}

impl Scene<'_> {
    /// `repeats` says whether to show the stop's message, which may already have gone to stderr.
    pub(super) fn put_outcome(&self, screen: &mut Screen, repeats: impl Fn(&Stop) -> bool) {
        let (word, style) = outcome(self.state);
        screen.put(style.bold(), word);
        let stop = self.state.stop.as_ref();
        if let Some(stop) = stop.filter(|stop| stop.exit != Exit::Done) {
            screen.put(PLAIN, format!(" (exit {})", stop.exit.code()));
        }
        if let Some(stop) = stop.filter(|stop| repeats(stop)) {
            screen.put(PLAIN, format!(". {}", stop.message.replace('\n', "\n  ")));
        }
        screen.put(PLAIN, "\n");
    }

    /// The judges that have a say in this kind of run.
    pub(super) fn judges(&self) -> impl Iterator<Item = JudgeEntry> {
        let all = records::judge_index(self.state, self.config);
        all.into_iter().filter(|entry| entry.judge.applies_to(self.state.goal))
    }

    pub(super) fn put_facts(&self, screen: &mut Screen, with_worktree: bool) {
        let state = self.state;
        let fork = state.forked_from.iter();
        let fork = fork
            .map(|fork| format!("forked from {} at checkpoint {}", fork.run_id, fork.checkpoint));
        let worktree = self.run.archive.worktree(&state.id);
        let worktree =
            (with_worktree && worktree.exists()).then(|| format!("in {}", self.path(&worktree)));
        let window = state.agents.limits.iter().map(|(provider, window)| {
            format!("{provider}'s rate-limit window was {:.0}% used", window.used_percent)
        });
        let has_begun = !state.plan.versions.is_empty() || state.work.is_some();
        let judges = self.judges().filter(|_| has_begun);
        let reviews = judges.map(|entry| format!("{}: {}", entry.judge, entry.describe()));
        let asked = state.open_questions();
        let questions = asked.iter().map(|asked| text::headline(&asked.question.question, 200));
        let left_out = state.work.iter().map(|work| work.others.left_out.names());
        let left_out = left_out.filter(|names| !names.is_empty());
        let left_out = left_out
            .map(|names| format!("in the checkout, not in the change: {}", text::some_of(&names)));
        let Account { unverified, for_user, .. } = state.account();
        // The change as a whole comes first, and then what the user asked for last.
        let mut descriptions = state.descriptions();
        let first = descriptions.next().or(state.reports.first());
        let latest = descriptions.last().filter(|it| matches!(it.write, Write::FollowUp(_)));
        let summary = first.into_iter().chain(latest);
        let summary = summary.map(|report| text::clip(report.account.summary.trim(), 400));
        let summary = summary.filter(|summary| !summary.is_empty() && state.is_finished());
        let branch = state.checkout.target.iter().map(ToString::to_string);
        let branch = Vec::from_iter(branch);
        // A branch that is named after the run already shows its id.
        let id = Some(state.id.to_string()).filter(|id| !branch.iter().any(|it| it.ends_with(id)));
        screen
            .rows("Run", PLAIN, id.into_iter().chain(fork))
            .rows("Branch", PLAIN, branch.into_iter().chain(worktree))
            .rows("Spent", PLAIN, [spending(state)].into_iter().chain(window))
            .rows("Change", PLAIN, summary);
        put_evidence(screen, &records::evidence(state, self.config));
        screen
            .rows("Reviews", PLAIN, reviews)
            .rows("Left out", PLAIN, left_out)
            .rows("Unchecked", CAUTION, in_brief(&unverified))
            .rows("For you", CAUTION, in_brief(&for_user))
            .rows("Caveats", CAUTION, records::caveats(state, self.config))
            .rows("Questions", CAUTION, questions);
    }

    pub(super) fn put_next_steps(&self, screen: &mut Screen) {
        let plan = (self.state.goal == Goal::Plan || self.state.pause.is_some()).then_some(PLAN);
        let names = plan.into_iter().chain(WORTH_READING);
        let mut names = names.filter(|name| self.run.path().join(name).is_file());
        let first = names.next().map(|name| self.path(&self.run.path().join(name)));
        let others = Vec::from_iter(names);
        let others = (!others.is_empty()).then(|| format!("and beside it {}", others.join(", ")));
        screen.rows("Read", PLAIN, first.into_iter().chain(others));
        screen.rows("Next", ACCENT, next::commands(self));
    }

    pub(super) fn path(&self, path: &Path) -> String {
        path.strip_prefix(&self.cwd).unwrap_or(path).display().to_string()
    }
}

fn put_evidence(screen: &mut Screen, rows: &[EvidenceRow]) {
    let width = rows.iter().map(|row| row.basis.to_string().len()).max().unwrap_or(0);
    for (index, EvidenceRow { basis, holds, text }) in rows.iter().enumerate() {
        let (mark, style) = if *holds { ('+', GOOD) } else { ('!', CAUTION) };
        let label = if index == 0 { "Evidence" } else { "" };
        screen.marked_row(
            label,
            style,
            &format!("{mark} {basis:width$}  "),
            &markdown::plain(text),
        );
    }
}

/// The first few of an agent's sentences. `PR.md` and the reports have the rest.
fn in_brief(sentences: &[String]) -> Vec<String> {
    const MOST: usize = 6;
    let mut shown = Vec::from_iter(sentences.iter().take(MOST).map(|text| text::clip(text, 300)));
    shown.extend((sentences.len() > MOST).then(|| format!("and {} more", sentences.len() - MOST)));
    shown
}
