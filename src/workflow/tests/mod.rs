//! The workflow in a simulated world: no process, no file, and a clock that is only a number.

mod ownership;
mod properties;
mod tables;

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::ownership::Ruling;
use super::*;
use crate::config::Sources;
use crate::model::*;
use crate::text;

/// What the world says when a turn or a gate's attempt ends.
#[derive(Clone, Debug)]
enum Reply {
    /// An empty verdict, a plan with no questions, a change, a gate that passes.
    Fine,
    /// Ids with their severities, such as `P0:leak P2:typo`. `P0:id/title` sets a title.
    Findings(String),
    /// Each question's text, and whether it blocks.
    Questions(Vec<(&'static str, bool)>),
    /// For each question, from `agree`, `differ`, `defer` and `unsure`.
    Answers(Vec<&'static str>),
    Unchanged,
    /// A writer answers without a report.
    Prose,
    /// The scan after a writer rules so on one of its files.
    Leaves(Ruling),
    /// A gate fails with this output.
    Red(&'static str),
    Fails(FailureKind),
    /// `Fine`, though its one tool call was refused.
    Denied,
    /// `Fine`, with this many tokens spent and in the context.
    Heavy(u64),
}

fn findings(list: &str) -> Reply {
    Reply::Findings(list.to_owned())
}

struct World {
    state: RunState,
    config: Config,
    now: Timestamp,
    running: Vec<Step>,
    /// Turns and gate attempts as they end; a cancelled one has `~` before it.
    log: Vec<String>,
    rulings: Vec<(String, Ruling)>,
    trees: u32,
    tree: ObjectId,
    most_turns_at_once: usize,
}

fn object(number: u32) -> ObjectId {
    format!("{number:040}").try_into().unwrap()
}

impl World {
    fn new(overrides: Value) -> Self {
        let mut project =
            json!({"verify": {"command": "check", "runs": 1}, "codex": {"readRateLimits": false}});
        for (section, entries) in overrides.as_object().unwrap() {
            for (key, value) in entries.as_object().unwrap() {
                project[section][key] = value.clone();
            }
        }
        let config =
            Sources { user_file: None, project: &project, flags: &[] }.resolve().unwrap().config;
        let now = Timestamp::default();
        let mut state = RunState::new("task".into(), Goal::Change, now);
        state.id = "run".to_owned().try_into().unwrap();
        state.agents.seats = Role::ALL.map(|role| config.seat(role));
        Self {
            state,
            config,
            now,
            running: Vec::new(),
            log: Vec::new(),
            rulings: Vec::new(),
            trees: 0,
            tree: object(0),
            most_turns_at_once: 0,
        }
    }

    /// Runs to a stop. `pick` chooses which of the running steps ends next.
    fn run(
        &mut self,
        reply: &mut impl FnMut(&Step) -> Reply,
        pick: &mut impl FnMut(usize) -> usize,
    ) -> Stop {
        for _ in 0..2000 {
            if let Some(stop) = self.advance(reply, pick) {
                return stop;
            }
        }
        panic!("the run does not end: {:?}", self.log);
    }

    /// Replies by label; a list is used up in order, and what is not listed is fine.
    fn play(&mut self, script: &[(&str, Reply)]) -> Stop {
        let mut queues: HashMap<&str, Vec<Reply>> = HashMap::new();
        script
            .iter()
            .rev()
            .for_each(|(label, reply)| queues.entry(label).or_default().push(reply.clone()));
        self.run(
            &mut |step| {
                queues.get_mut(label(step).as_str()).and_then(Vec::pop).unwrap_or(Reply::Fine)
            },
            &mut |_| 0,
        )
    }

    fn advance(
        &mut self,
        reply: &mut impl FnMut(&Step) -> Reply,
        pick: &mut impl FnMut(usize) -> usize,
    ) -> Option<Stop> {
        let due = match next(&self.state, &self.config, self.now) {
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
        for step in due.into_iter().filter(|step| !self.running.contains(step)).collect::<Vec<_>>()
        {
            begin(&mut self.state, self.now, &step);
            self.running.push(step);
        }
        self.most_turns_at_once = self.most_turns_at_once.max(self.state.agents.in_flight.len());
        assert!(!self.running.is_empty(), "nothing is due, and the run has not stopped");
        // Bookkeeping takes no time beside a turn.
        let instant = self.running.iter().position(|step| label(step).is_empty());
        let step = self.running.remove(instant.unwrap_or_else(|| pick(self.running.len())));
        let result = self.perform(&step, reply);
        self.now = self.now.plus(Duration::from_secs(1));
        apply(&mut self.state, &self.config, self.now, &step, result);
        None
    }

    /// As a new process would find it.
    fn resume(&mut self, reentry: Reentry) {
        self.state = serde_json::from_value(json!(self.state)).unwrap();
        self.running.clear();
        for flight in self.state.agents.in_flight.clone() {
            let lost = TurnResult::failed(FailureKind::Cancelled.because("killed"));
            recover(&mut self.state, &self.config, self.now, &flight, lost, true);
        }
        reenter(&mut self.state, &self.config, self.now, reentry);
    }

    fn perform(&mut self, step: &Step, reply: &mut impl FnMut(&Step) -> Reply) -> StepResult {
        let (tree, head) = (self.tree.clone(), Some(self.tree.clone()));
        if !label(step).is_empty() {
            self.log.push(label(step));
        }
        match step {
            Step::Checkout => StepResult::CheckedOut {
                target: Head::Detached,
                branch: None,
                head,
                detected_command: None,
            },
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
                rulings: std::mem::take(&mut self.rulings),
                exposed: Vec::new(),
                nested: PathSet::default(),
                detected_command: None,
                late_changes: self.state.final_fix.clone(),
                project_config: None,
            })),
            Step::Commit => StepResult::Committed { head, tree, subject: None },
            Step::Check { attempt, .. } => {
                let red = if let Reply::Red(output) = reply(step) { Some(output) } else { None };
                let (attempt, blank) = (*attempt, CheckFailure::default());
                let failure =
                    red.map(|red| CheckFailure { attempt, fingerprint: red.into(), ..blank });
                StepResult::CheckRan { duration_ms: 1, failure }
            }
            Step::OpenCritique => self.open(self.state.plan.round(), &[Judge::ArchitecturePlan]),
            Step::OpenReview => self.open(
                self.state.next_round_number(),
                &[Judge::FinalDiff, Judge::ValidationAdequacy],
            ),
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
        StepResult::Opened(Round {
            number,
            subject,
            reviews: judges.iter().map(review).collect(),
            ..Round::default()
        })
    }

    fn take(&mut self, turn: Turn, reply: Reply) -> TurnResult {
        let tokens = if let Reply::Heavy(tokens) = reply { tokens } else { 1000 };
        let denied_items = u32::from(matches!(reply, Reply::Denied));
        let answer = match (turn, reply) {
            (_, Reply::Fails(kind)) => Err(kind.because("scripted")),
            (Turn::Plan { round }, reply) => Ok(Product::Plan(plan(round, reply))),
            (Turn::Answers { .. }, Reply::Answers(answers)) => {
                Ok(Product::Answers(answers.into_iter().zip(1..).map(answer).collect()))
            }
            (Turn::Answers { .. }, _) => Ok(Product::Answers(Vec::new())),
            (Turn::Judge { .. }, reply) => {
                let list = if let Reply::Findings(list) = reply { list } else { String::new() };
                Ok(Product::Judgement(Judgement {
                    findings: list.split_whitespace().map(finding).collect(),
                    ..Judgement::default()
                }))
            }
            (Turn::Handoff { .. }, _) => Ok(Product::Text("Notes.".into())),
            (_, reply) => {
                if let Turn::Write(_) = turn
                    && !matches!(reply, Reply::Unchanged)
                {
                    self.trees += 1;
                    self.tree = object(self.trees);
                }
                Ok(match reply {
                    Reply::Prose => Product::Text("Done.".into()),
                    Reply::Leaves(ruling) => {
                        self.rulings.push(("file".into(), ruling));
                        Product::Account(Account::default())
                    }
                    _ => Product::Account(Account::default()),
                })
            }
        };
        TurnResult {
            conversation_id: Some("id".into()),
            usage: Usage {
                this_turn: Some(Spend { tokens, cost_usd: None }),
                whole_conversation: None,
            },
            activity: Activity {
                context_tokens: Some(tokens),
                context_window: Some(1_000_000),
                tool_items: denied_items,
                denied_items,
                ..Activity::default()
            },
            notices: Vec::new(),
            answer,
        }
    }
}

/// Empty for a step that is only bookkeeping.
fn label(step: &Step) -> String {
    match step {
        Step::Turn(turn) => turn.to_string(),
        Step::Check { .. } => "gate".into(),
        Step::Wait(..) => "wait".into(),
        _ => String::new(),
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
    let asked = if let Reply::Questions(questions) = reply { questions } else { Vec::new() };
    Plan {
        plan_md: format!("Version {round}"),
        open_questions: asked.into_iter().map(question).collect(),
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
    Finding {
        id: id.into(),
        severity: serde_json::from_value(severity.into()).unwrap(),
        title: text::one_line(title),
        detail: String::new(),
        suggested_fix: String::new(),
        defer: false,
        evidence: vec![Evidence {
            resolves: id != "ungrounded",
            ..Evidence::at(EvidenceKind::Code, "file")
        }],
        downgraded: None,
    }
}
