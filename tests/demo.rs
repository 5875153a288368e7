//! `cargo run --example demo`: the real vibe on a small project, with scripted agents.

mod support;

use std::process::{Command, ExitCode};

use serde_json::{Value, json};
use support::{TASK, World, appends, plan_json, quoted, says, verdict, verdict_json, writes};

fn main() -> ExitCode {
    let world = World::with_binary(build_vibe(), &std::env::temp_dir());
    script(&world);
    println!(
        "\nThe agents in this demo are SCRIPTED: no model is called, no account is needed, and the token\n\
         counts are made up. The loop, the gate and the commits are real, in a temporary repository.\n"
    );
    println!("$ vibe run \"{TASK}\"");
    let vibe = |args: &[&str]| {
        let mut command = world.vibe_command(args);
        command.envs(
            ["TERM", "NO_COLOR"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command.status().expect("vibe starts").success()
    };
    let succeeded = vibe(&["run", TASK]);
    println!("\n$ git log --oneline\n{}\n\n$ vibe show", world.sh("git log --oneline"));
    vibe(&["show"]);
    // A page to look at, if a place for one is given.
    if let Some(page) = std::env::args().nth(1) {
        vibe(&[
            "show",
            "--html",
            std::path::absolute(page).expect("a path").to_str().expect("a UTF-8 path"),
        ]);
    }
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn script(world: &World) {
    let finding = json!({
        "id": "no-argument", "severity": "P0", "title": "double with no argument is a syntax error",
        "detail": "`double` expands to `$(( * 2))`, which ends the calling script.",
        "suggested_fix": "Fail with a usage message.", "defer": false,
        "evidence": [{"path": "calc.sh", "line": 4, "excerpt": "double()", "ref": null, "kind": "code"}],
    });
    let mut plan = plan_json("Add `double` to `calc.sh`, with a test in `test_calc.sh`.", &[]);
    plan["acceptance_criteria"] = json!([
        {"id": "doubles", "criterion": "double 21 prints 42", "check": "command",
         "command": ". ./calc.sh; double 21 | grep -x 42", "how": "It calls the function."},
        {"id": "style", "criterion": "double is written like add", "check": "inspection",
         "command": null, "how": "Read calc.sh."},
    ]);
    let mut approval = verdict_json(&[]);
    approval["criteria"] =
        json!([{"id": "style", "status": "met", "reason": "Both use $((...))."}]);
    let test = quoted("expect \"$(double 3)\" 6");
    let mend = |from: &str, to: &str, subject: &str| {
        writes(&format!("sed 's/{from}/{to}/' calc.sh > calc.new && mv calc.new calc.sh"))
            .reporting(json!({"commit_subject": subject, "summary": format!("{subject}.")}))
    };
    let turns = [
        ("planner", says(&plan.to_string()), 310_000, 2),
        ("critic", verdict(&[]), 420_000, 2),
        (
            "implement",
            appends("double() { echo $(($1 + 2)); }")
                .doing(&format!("echo {test} >> test_calc.sh"))
                .reporting(json!({
                    "summary": "Adds `double` to calc.sh, with a test.", "files": ["calc.sh", "test_calc.sh"],
                })),
            940_000,
            2,
        ),
        (
            "verify-fix-1",
            mend("$1 + 2", "$1 * 2", "Multiply in double instead of adding"),
            180_000,
            1,
        ),
        ("review-0", verdict(&[finding]), 510_000, 2),
        (
            "fix-1",
            mend(
                "$1 \\* 2",
                "${1:?usage: double N} * 2",
                "Print the usage when double has no argument",
            ),
            220_000,
            1,
        ),
        ("review-1", says(&approval.to_string()), 90_000, 1),
    ];
    for (name, turn, tokens, seconds) in turns {
        world.script(
            name,
            turn.spending(tokens).doing(&format!("open_tool 60000; sleep {seconds}")),
        );
    }
    world.commit("test_calc.sh", format!("sleep 0.4\n{}\n", world.sh("cat test_calc.sh")));
}

/// An example is not given the path of its package's binary.
fn build_vibe() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--bin", "vibe", "--message-format=json"])
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let messages =
        cargo.stderr(std::process::Stdio::inherit()).output().expect("cargo starts").stdout;
    let mut messages =
        serde_json::Deserializer::from_slice(&messages).into_iter::<Value>().flatten();
    messages
        .find_map(|message| Some(message["executable"].as_str()?.to_owned()))
        .expect("vibe builds")
}
