//! `cargo run --example demo`: the real vibe on a small project, with scripted agents.

mod support;

use std::process::{Command, ExitCode};

use serde_json::{Value, json};
use support::{World, quoted, says, source, verdict, verdict_json, writes};

const TASK: &str = "Add rate limiting to the upload endpoint";

fn main() -> ExitCode {
    let mut world = World::with_binary(build_vibe(), &std::env::temp_dir());
    set_up(&mut world);
    script(&world);
    println!(
        "\nThe agents in this demo are SCRIPTED: no model is called, no account is needed, and the token\n\
         counts are made up. The loop, the tests and the commits are real, in a temporary repository.\n"
    );
    println!("$ vibe run \"{TASK}\"");
    let vibe = |args: &[&str]| world.vibe_command(args).status().expect("vibe starts").success();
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

/// Replaces the world's project by an upload service. It is in Rust, which whoever runs this has.
fn set_up(world: &mut World) {
    let project = quoted(source("fixtures/filedrop/project").to_str().expect("a UTF-8 path"));
    world.sh(&format!(
        "rm -rf .git ./* && cp -R {project}/. . && git init -qb main && git add . && git commit -qm 'Store uploads'"
    ));
    for name in ["TERM", "NO_COLOR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        if let Some(value) = std::env::var_os(name) {
            world.set_env(name, value);
        }
    }
}

fn script(world: &World) {
    let plan = json!({
        "plan_md": "# Rate limiting for uploads\n\nAdd a `Limiter` in `src/limit.rs` that admits five \
                    uploads a minute from each client. `Uploads::post` asks it first, and answers 429.",
        "assumptions": [], "open_questions": [], "size": "small",
        "out_of_scope": [{"item": "Limits across servers", "why": "There is one process."}],
        "acceptance_criteria": [
            {"id": "sixth", "criterion": "The sixth upload in a minute gets 429", "check": "command",
             "command": "cargo test sixth_upload", "how": "It posts six times."},
            {"id": "per-client", "criterion": "One client cannot use up another's limit",
             "check": "inspection", "command": null, "how": "Read src/limit.rs."},
        ],
    });
    let finding = json!({
        "id": "retries-count", "severity": "P0", "title": "A client that retries is locked out for good",
        "detail": "Refused uploads are recorded too, so the window never empties while a client retries.",
        "suggested_fix": "Record only the uploads that are admitted.", "defer": false,
        "evidence": [{"path": "src/limit.rs", "line": 17, "excerpt": "recent.push(now);", "ref": null, "kind": "code"}],
    });
    let reviews = |findings: &[Value]| {
        let mut verdict = verdict_json(findings);
        verdict["criteria"] = json!([{"id": "per-client", "status": "met", "reason": "Each address has its own window."}]);
        says(&verdict.to_string())
    };
    let applies = |patch: &str, subject: &str, summary: &str, findings: Value| {
        let patch = source(&format!("fixtures/filedrop/{patch}.patch"));
        writes(&format!("git apply {}", quoted(patch.to_str().expect("a UTF-8 path")))).reporting(
            json!({
                "commit_subject": subject, "summary": summary, "findings": findings,
                "files": ["src/lib.rs", "src/limit.rs", "src/upload.rs", "tests/upload.rs"],
            }),
        )
    };
    let implement = applies(
        "implement",
        "Limit each client to five uploads a minute",
        "Each client may upload five files a minute, and gets 429 after that.",
        json!([]),
    );
    let fix = applies(
        "fix",
        "Count only the uploads that are admitted",
        "A refused upload no longer counts against the client.",
        json!([{"id": "retries-count", "outcome": "fixed", "reason": "It is recorded after the check."}]),
    );
    let turns = [
        ("planner", says(&plan.to_string()), "cat src/upload.rs", 310_000, 2),
        ("critic", verdict(&[]), "rg Uploads::post", 420_000, 4),
        ("implement", implement, "cargo test", 940_000, 3),
        ("review-0", reviews(&[finding]), "cat src/limit.rs", 510_000, 2),
        ("fix-1", fix, "cargo test retrying", 220_000, 1),
        ("audit-1", verdict(&[]), "cat tests/upload.rs", 120_000, 1),
        ("review-1", reviews(&[]), "git diff HEAD~", 90_000, 1),
    ];
    for (name, turn, command, tokens, seconds) in turns {
        let works = format!("open_tool 60000 {}; sleep {seconds}", quoted(command));
        world.script(name, turn.spending(tokens).doing(&works));
    }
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
