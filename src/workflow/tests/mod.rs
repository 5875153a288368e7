//! The workflow in a simulated world: no process, no file, and a clock that is only a number.

mod drafts;
mod ownership;
mod proof;
mod properties;
mod tables;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::ownership::Ruling;
use super::*;
use crate::config::Sources;
use crate::model::*;
use crate::text;

/// The scripted result of a turn, or of one attempt at a check.
#[derive(Clone, Debug)]
enum Reply {
    /// All goes well: a judge finds nothing, a plan asks nothing, a writer writes, a check passes.
    Fine,
    /// Ids with their severities, such as `P0:leak P2:typo`. `P0:id/title` sets a title.
    Findings(&'static str),
    /// Each question's text, and whether it blocks.
    Questions(Vec<(&'static str, bool)>),
    /// One of `agree`, `differ`, `defer` and `unsure` for each question.
    Answers(Vec<&'static str>),
    /// A plan has one acceptance criterion, `works`, with this command or none.
    Criterion(Option<&'static str>),
    /// A reviewer rules that the criterion is not met.
    NotMet,
    /// A judge asks for changes, and gives no finding.
    Revise,
    /// A judge approves without using a tool.
    Unread,
    Unchanged,
    /// A writer changes nothing, and rebuts the finding with this id.
    Rebuts(&'static str),
    /// A writer changes these kinds of file: `test`, `old-test`, or a language.
    Touches(&'static str),
    /// A writer answers without a report.
    Prose,
    /// The scan after the writer's turn gives this ruling for one of its files.
    Leaves(Ruling),
    /// A check fails with this output, or a trial has the result that was not hoped for.
    Red(&'static str),
    CannotStart,
    Fails(FailureKind),
    /// Like `Fine`, but the turn's only tool call was refused.
    Denied,
    /// Like `Fine`, with this many tokens spent and in the context.
    Heavy(u64),
}

type Replier<'a> = dyn FnMut(&Step) -> Reply + 'a;
/// Given how many steps are running, chooses the one that ends next.
type Picker<'a> = dyn FnMut(usize) -> usize + 'a;

#[derive(Default)]
struct World {
    state: RunState,
    config: Config,
    now: Timestamp,
    running: Vec<Step>,
    /// The labels of the turns and checks as they end. A cancelled one has `~` before it.
    log: Vec<String>,
    rulings: Vec<(String, Ruling)>,
    /// How often a writer has changed the working tree.
    changes: u32,
    /// The kinds of file that the writer has changed.
    touched: BTreeSet<&'static str>,
    /// A trial's build output has yet to be replaced by these checks.
    variant_output: BTreeSet<String>,
    most_turns_at_once: usize,
    /// The labels of the steps that end before and after all others that are running.
    first_to_end: Option<&'static str>,
    last_to_end: Option<&'static str>,
    /// The writer needs this many more turns to resolve a merge's conflicts.
    turns_to_resolve: u32,
}

impl World {
    fn new(overrides: Value) -> Self {
        let mut project = json!({"verify": {"command": "check", "runs": 1, "trials": false}, "codex": {"readRateLimits": false}});
        for (section, entries) in overrides.as_object().unwrap() {
            for (key, value) in entries.as_object().unwrap() {
                project[section][key] = value.clone();
            }
        }
        let sources = Sources { user_file: None, project: &project, flags: &[] };
        let config = sources.resolve().unwrap().config;
        let mut state = RunState::new("task".into(), Goal::Change, Timestamp::default());
        state.id = "run".to_owned().try_into().unwrap();
        state.agents.seats = Role::ALL.map(|role| config.seat(role));
        Self { state, config, ..Self::default() }
    }

    fn tree(&self) -> ObjectId {
        format!("{:040}", self.changes).try_into().unwrap()
    }

    fn run(&mut self, reply: &mut Replier, pick: &mut Picker) -> Stop {
        let stop = (0..2000).find_map(|_| self.advance(reply, pick));
        stop.unwrap_or_else(|| panic!("the run does not end: {:?}", self.log))
    }

    /// Runs to a stop. Each step uses up the first reply with its label, and is `Fine` without one.
    fn play(&mut self, script: &[(&str, Reply)]) -> Stop {
        let mut script = script.to_vec();
        let mut reply = |step: &Step| {
            let index = script.iter().position(|(name, _)| *name == label(step));
            index.map_or(Reply::Fine, |index| script.remove(index).1)
        };
        self.run(&mut reply, &mut |_| 0)
    }

    fn advance(&mut self, reply: &mut Replier, pick: &mut Picker) -> Option<Stop> {
        let mut due = match next(&self.state, &self.config, self.now) {
            Next::Stop(stop) if self.running.is_empty() => {
                conclude(&mut self.state, &self.config, self.now, stop.clone());
                return Some(stop);
            }
            Next::Stop(_) => Vec::new(),
            Next::Steps(steps) => steps,
        };
        if let Some(index) = self.running.iter().position(|step| !due.contains(step)) {
            let step = self.running.remove(index);
            self.log.push(format!("~{}", label(&step)));
            apply(&mut self.state, &self.config, self.now, &step, StepResult::Cancelled);
            return None;
        }
        due.retain(|step| !self.running.contains(step));
        for step in due {
            begin(&mut self.state, &self.config, self.now, &step);
            self.running.push(step);
        }
        self.most_turns_at_once = self.most_turns_at_once.max(self.state.agents.in_flight.len());
        assert!(!self.running.is_empty(), "nothing is due, and the run has not stopped");
        // Bookkeeping steps end first, because they take no time compared with a turn or a check.
        let instant = self.running.iter().position(|step| label(step).is_empty());
        let is = |step: &Step, name: Option<&str>| Some(label(step).as_str()) == name;
        let first = self
            .running
            .iter()
            .position(|it| is(it, self.first_to_end) && !is(it, self.last_to_end));
        let not_last =
            self.last_to_end.and(self.running.iter().position(|it| !is(it, self.last_to_end)));
        let index = instant.or(first).or(not_last).unwrap_or_else(|| pick(self.running.len()));
        let step = self.running.remove(index);
        let result = self.perform(&step, reply);
        self.now = self.now.plus(Duration::from_secs(1));
        apply(&mut self.state, &self.config, self.now, &step, result);
        None
    }

    /// Starts a new invocation from the saved state. Any turn that was in flight is lost.
    fn resume(&mut self, reentry: Reentry) {
        self.state = serde_json::from_value(json!(self.state)).unwrap();
        self.running.clear();
        for flight in self.state.agents.in_flight.clone() {
            let lost = TurnResult::failed(FailureKind::Cancelled.because("killed"));
            recover(&mut self.state, &self.config, self.now, &flight, lost, true);
        }
        reenter(&mut self.state, &self.config, self.now, reentry);
    }

    fn perform(&mut self, step: &Step, reply: &mut Replier) -> StepResult {
        let (tree, head) = (self.tree(), Some(self.tree()));
        if !label(step).is_empty() {
            self.log.push(label(step));
        }
        match step {
            Step::Checkout => {
                let target = Head::Detached;
                StepResult::CheckedOut { target, branch: None, head, suites: Vec::new() }
            }
            Step::Baseline => StepResult::Baselined(Baseline {
                commit: head,
                head: tree.clone(),
                tracked: tree.clone(),
                seen: tree,
                byproducts: Vec::new(),
                nested: PathSet::default(),
            }),
            Step::Scan(_) => StepResult::Scanned(Box::new(Scan {
                seen: tree.clone(),
                head: self.state.work.as_ref().and_then(|work| work.head.clone()).unwrap(),
                tree,
                commit: head,
                moved_base: None,
                // A file that is left out is still there at the next scan.
                rulings: std::mem::replace(&mut self.rulings, vec![("file".into(), Ruling::Leave)]),
                exposed: Vec::new(),
                uncommitted_code: Vec::new(),
                nested: PathSet::default(),
                project_config: None,
            })),
            Step::Copy => StepResult::Copied,
            Step::Merge => {
                self.changes += 1;
                let (tree, old, base) = (self.tree(), tree, self.state.work.clone().unwrap().base);
                let (commit, head, base) = (old.clone(), old, (base.clone(), base));
                let conflicts = Conflicts::default();
                StepResult::Merged(Box::new(Merged { commit, head, tree, base, conflicts }))
            }
            Step::Commit if self.turns_to_resolve > 0 => {
                StepResult::Unresolved(vec!["file".into()])
            }
            Step::Commit => StepResult::Committed { head, tree, subject: None },
            Step::Survey => StepResult::Surveyed(self.footprint(), Vec::new()),
            Step::Check { name, attempt, .. } => {
                self.variant_output.remove(name);
                let failure = failure(reply(step), *attempt);
                StepResult::CheckRan(Attempt { failure, ..Attempt::default() })
            }
            Step::Trial(trial, checks) => {
                let hopes_for_failure = matches!(trial, Trial::WithoutChange | Trial::Broken(_));
                let outcome = match (failure(reply(step), 1), hopes_for_failure) {
                    (None, true) => TrialOutcome::Failed(Box::default()),
                    (Some(failure), false) => TrialOutcome::Failed(Box::new(failure)),
                    _ => TrialOutcome::Passed,
                };
                let started =
                    if matches!(outcome, TrialOutcome::Passed) { checks.len() } else { 1 };
                let start = self.state.work.is_none().then(|| (tree, Vec::new()));
                self.variant_output
                    .extend(checks[..started].iter().filter(|_| start.is_none()).cloned());
                StepResult::Tried(TrialRun {
                    outcome: Some(outcome),
                    started,
                    duration_ms: 1,
                    start,
                })
            }
            Step::OpenCritique => self.open(self.state.plan.round(), &[Judge::ArchitecturePlan]),
            Step::OpenReview => {
                let judges = [Judge::FinalDiff, Judge::ValidationAdequacy];
                self.open(self.state.next_round_number(), &judges)
            }
            Step::Turn(turn)
                if turn.examines_plan() && self.changes > 0 && !self.state.invocation.has_copy =>
            {
                panic!("{turn} reads the draft")
            }
            Step::Turn(turn) => StepResult::Turn(Box::new(self.take(*turn, reply(step)))),
            Step::ReadLimits(provider) => StepResult::Limits(
                self.state.agents.limits.get(provider).cloned().ok_or(String::new()),
            ),
            Step::Wait(_, wait) => {
                self.now = self.now.max(wait.until);
                StepResult::Waited
            }
        }
    }

    fn footprint(&self) -> Footprint {
        let Work { base, tree, .. } = self.state.work.clone().unwrap();
        let (tests, languages): (Vec<&str>, Vec<&str>) =
            self.touched.iter().partition(|kind| kind.ends_with("test"));
        let source = |name: &str| (SourceGroup(name.into()), vec![format!("file.{name}")]);
        Footprint {
            base,
            tree,
            sources: languages.into_iter().map(source).collect(),
            deletes_source: false,
            rewrites_old_tests: false,
            old_tests: Vec::from_iter(tests.contains(&"old-test").then(|| "old-test".to_owned())),
            tests: tests.into_iter().map(str::to_owned).collect(),
            has_only_documents: self.touched.is_empty(),
            suites: Vec::new(),
            kind: format!("{:?}", self.touched),
        }
    }

    fn open(&self, number: u32, judges: &[Judge]) -> StepResult {
        let review = |judge: &Judge| Review {
            judge: *judge,
            request_id: format!("{judge}-{number}"),
            input_hash: String::new(),
            need: Need::Required,
            reasons: Vec::new(),
            parts: vec![Part::default()],
            source: Source::Judge,
            failure: None,
            requested_at: self.now,
            completed_at: None,
        };
        let subject = self.state.subject(judges[0]).unwrap();
        let reviews = judges.iter().map(review).collect();
        StepResult::Opened(Round { number, subject, reviews, ..Round::default() })
    }

    fn take(&mut self, turn: Turn, reply: Reply) -> TurnResult {
        let tokens = if let Reply::Heavy(tokens) = reply { tokens } else { 1000 };
        let denied_items = u32::from(matches!(reply, Reply::Denied));
        let items = matches!(reply, Reply::Unread).then(|| ("text".to_owned(), 1));
        let answer = match reply {
            Reply::Fails(kind) => Err(kind.because("scripted")),
            reply => Ok(self.produce(turn, reply)),
        };
        let this_turn = Some(Spend { tokens, cost_usd: None });
        let usage = Usage { this_turn, whole_conversation: None };
        let activity = Activity {
            context_tokens: Some(tokens),
            context_window: Some(1_000_000),
            tool_items: denied_items,
            denied_items,
            items: items.into_iter().collect(),
            ..Activity::default()
        };
        let conversation_id = Some("id".into());
        TurnResult { conversation_id, usage, activity, notices: Vec::new(), answer }
    }

    fn produce(&mut self, turn: Turn, reply: Reply) -> Product {
        if matches!(turn, Turn::Write(_)) && !matches!(reply, Reply::Unchanged | Reply::Rebuts(_)) {
            self.changes += 1;
            self.touched.extend(
                if let Reply::Touches(kinds) = reply { kinds } else { "py" }.split_whitespace(),
            );
        }
        if let Turn::Write(Write::Resolve(_)) = turn {
            self.turns_to_resolve -= 1;
        }
        if let Reply::Leaves(ruling) = reply {
            self.rulings.push(("file".into(), ruling));
        }
        match (turn, reply) {
            (Turn::Plan { round }, reply) => Product::Plan(plan(round, reply)),
            (Turn::Answers { .. }, Reply::Answers(answers)) => {
                Product::Answers(answers.into_iter().zip(1..).map(answer).collect())
            }
            (Turn::Answers { .. }, _) => Product::Answers(Vec::new()),
            (Turn::Judge { .. }, Reply::Findings(list)) => {
                let findings = list.split_whitespace().map(finding).collect();
                Product::Judgement(Judgement { findings, ..Judgement::default() })
            }
            (Turn::Judge { .. }, Reply::NotMet) => {
                let (status, reason) = (CriterionStatus::NotMet, String::new());
                let criteria = vec![CriterionRuling { id: "works".into(), status, reason }];
                Product::Judgement(Judgement {
                    verdict: Verdict::Revise,
                    criteria,
                    ..Judgement::default()
                })
            }
            (Turn::Judge { .. }, Reply::Revise) => {
                Product::Judgement(Judgement { verdict: Verdict::Revise, ..Judgement::default() })
            }
            (Turn::Judge { .. }, _) => Product::Judgement(Judgement::default()),
            (Turn::Handoff { .. }, _) => Product::Text("Notes.".into()),
            (_, Reply::Prose) => Product::Text("Done.".into()),
            (_, Reply::Rebuts(id)) => {
                let (outcome, reason) = (Disposal::Rebutted, String::new());
                let findings = vec![Response { id: id.into(), outcome, reason }];
                Product::Account(Account { findings, ..Account::default() })
            }
            _ => Product::Account(Account::default()),
        }
    }
}

impl World {
    /// Plays `script` and asserts how the run goes. `expected` is the log, `=>`, and the exit code.
    #[track_caller]
    fn expect(&mut self, script: &[(&str, Reply)], expected: &str) {
        let stop = self.play(script);
        let log = std::mem::take(&mut self.log).join(" ");
        assert_eq!(format!("{log} => {}", stop.exit.code()).trim(), expected, "{}", stop.message);
    }
}

#[track_caller]
fn expect(config: Value, script: &[(&str, Reply)], expected: &str) -> World {
    let mut world = World::new(config);
    world.expect(script, expected);
    world
}

/// The name of a step in scripts and in the log. It is empty for a step that is only bookkeeping.
fn label(step: &Step) -> String {
    match step {
        Step::Turn(turn) => turn.to_string(),
        Step::Check { name, .. } if name.starts_with("criterion") => "criterion".into(),
        Step::Check { .. } => "check".into(),
        Step::Trial(trial, _) => trial.to_string().replace("trial-", ""),
        Step::Wait(..) => "wait".into(),
        _ => String::new(),
    }
}

fn failure(reply: Reply, attempt: u32) -> Option<CheckFailure> {
    let blank = CheckFailure { attempt, ..CheckFailure::default() };
    match reply {
        Reply::Red(output) => Some(CheckFailure { fingerprint: output.into(), ..blank }),
        Reply::CannotStart => {
            Some(CheckFailure { cannot_start: Some("not found".into()), ..blank })
        }
        _ => None,
    }
}

fn plan(round: u32, reply: Reply) -> Plan {
    let question = |(text, blocking): (&str, bool)| Question {
        question: text.into(),
        options: Vec::new(),
        recommended: "yes".into(),
        kind: QuestionKind::Technical,
        blocking,
    };
    let criterion = |command: Option<&str>| Criterion {
        id: "works".into(),
        criterion: "It works".into(),
        check: CriterionKind::Command,
        command: command.map(str::to_owned),
        how: String::new(),
    };
    let criteria =
        if let Reply::Criterion(command) = reply { vec![criterion(command)] } else { Vec::new() };
    let asked = if let Reply::Questions(questions) = reply { questions } else { Vec::new() };
    let open_questions = asked.into_iter().map(question).collect();
    Plan {
        plan_md: format!("Version {round}"),
        open_questions,
        acceptance_criteria: criteria,
        ..Plan::default()
    }
}

fn answer((kind, number): (&str, u32)) -> Answer {
    Answer {
        number,
        question: "worded some other way".into(),
        answer: kind.into(),
        agrees: kind == "agree",
        confidence: if kind == "unsure" { Confidence::Low } else { Confidence::High },
        defer_to_human: kind == "defer",
        rationale: String::new(),
    }
}

fn finding(spec: &str) -> Finding {
    let (severity, name) = spec.split_once(':').unwrap();
    let (id, title) = name.split_once('/').unwrap_or((name, name));
    let cited = Evidence::at(EvidenceKind::Code, "file");
    Finding {
        id: id.into(),
        severity: serde_json::from_value(severity.into()).unwrap(),
        title: text::one_line(title),
        detail: String::new(),
        suggested_fix: String::new(),
        defer: false,
        evidence: vec![Evidence { resolves: id != "ungrounded", ..cited }],
        downgraded: None,
    }
}
