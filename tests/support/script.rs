//! What the scripted agents do and say.

use serde_json::{Value, json};

/// One turn: shell commands to run, and then an answer.
#[derive(Clone)]
pub struct Turn(pub(super) String);

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn says(text: &str) -> Turn {
    Turn(format!("answer={}\n", quoted(&json!(text).to_string())))
}

impl Turn {
    /// `open_tool <tokens>` in `commands` shows a tool call under way. Their stdout is the CLI's.
    pub fn doing(self, commands: &str) -> Self {
        Self(format!("{}{commands}\n", self.0))
    }

    /// Replaces a writer's list of files.
    pub fn listing(self, files: &[&str]) -> Self {
        self.doing(&lists(files).0)
    }

    /// Replaces a writer's report by one with these fields, which lists calc.sh unless they say more.
    pub fn reporting(self, fields: Value) -> Self {
        let mut report = report_json(&["calc.sh"]);
        report.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.doing(&says(&report.to_string()).0)
    }

    /// Goes on only once the turn `label` has begun or, if `log` is "finished", has ended.
    pub fn once(self, label: &str, log: &str) -> Self {
        self.doing(&format!(
            "until grep -qx {label} $STAGE/{log} 2> /dev/null; do sleep 0.05; done"
        ))
    }

    pub fn spending(self, tokens: u64) -> Self {
        self.doing(&format!("tokens={tokens}"))
    }

    pub fn without_looking(self) -> Self {
        self.doing("looks=no")
    }

    /// Runs `commands` once the answer is out.
    pub fn and_afterwards(self, commands: &str) -> Self {
        self.doing(&format!("afterwards={}", quoted(commands)))
    }
}

/// Prints what a real CLI once printed, and fails.
pub fn replays(capture: &str) -> Turn {
    let path = super::source(&format!("fixtures/captures/{capture}.jsonl"));
    Turn(format!("cat {}; exit 1\n", quoted(path.to_str().unwrap())))
}

pub fn plan(text: &str, questions: &[Value]) -> Turn {
    says(&plan_json(text, questions).to_string())
}

/// A plan that is drafted while it is judged.
pub fn small_plan(text: &str, questions: &[Value]) -> Turn {
    let mut plan = plan_json(text, questions);
    plan["size"] = "small".into();
    says(&plan.to_string())
}

pub fn plan_json(text: &str, questions: &[Value]) -> Value {
    json!({
        "plan_md": format!("# Plan\n\n{text}"),
        "assumptions": [{"assumption": "Arguments are integers.", "why": "add assumes it", "blast_radius": "one function"}],
        "open_questions": questions,
        "out_of_scope": [{"item": "Fractions", "why": "The shell has none."}],
        "acceptance_criteria": [{"id": "doubles", "criterion": "double 2 prints 4", "check": "command", "command": null, "how": "sh test_calc.sh"}],
        "size": "large",
    })
}

pub fn question(text: &str, blocking: bool) -> Value {
    json!({"question": text, "options": ["yes", "no"], "recommended": "yes", "kind": "product", "blocking": blocking})
}

/// `None` leaves a question to the user.
pub fn answers(answers: &[Option<&str>]) -> Turn {
    let answer = |(answer, number): (&Option<&str>, u32)| {
        json!({
            "number": number, "question": "", "answer": answer.unwrap_or_default(), "agrees": *answer == Some("yes"),
            "confidence": "high", "defer_to_human": answer.is_none(), "rationale": "See calc.sh.",
        })
    };
    says(&json!({"answers": answers.iter().zip(1..).map(answer).collect::<Vec<_>>()}).to_string())
}

pub fn verdict(findings: &[Value]) -> Turn {
    says(&verdict_json(findings).to_string())
}

pub fn verdict_json(findings: &[Value]) -> Value {
    let verdict = if findings.is_empty() { "APPROVE" } else { "REVISE" };
    json!({"verdict": verdict, "summary": "Read it.", "findings": findings, "criteria": [{"id": "doubles", "status": "met", "reason": "It does."}]})
}

pub fn finding(severity: &str, id: &str) -> Value {
    json!({
        "id": id, "severity": severity, "title": id.replace('-', " "), "detail": format!("About {id}."),
        "suggested_fix": "Mend it.", "defer": false,
        "evidence": [{"path": "calc.sh", "line": 1, "excerpt": null, "ref": null, "kind": "code"}],
    })
}

pub fn report_json(files: &[&str]) -> Value {
    json!({
        "summary": "Changed calc.sh.", "commit_subject": "Add double", "files": files,
        "findings": [], "unverified": [], "for_user": [],
    })
}

/// A writer's turn that changes nothing, and lists `files`.
pub fn lists(files: &[&str]) -> Turn {
    says(&report_json(files).to_string())
}

/// A writer's turn that lists every word of its commands, and so the files that they name.
pub fn writes(commands: &str) -> Turn {
    let words = commands.split(|c: char| !c.is_alphanumeric() && !"./-_".contains(c));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    lists(&words).doing(&format!("{{ {commands}\n}} >&2"))
}

/// Safe to run twice, as a turn that was killed has to be.
pub fn appends(line: &str) -> Turn {
    writes(&format!("grep -qxF {0} calc.sh || echo {0} >> calc.sh", quoted(line)))
}
