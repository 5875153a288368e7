//! What the agents are started with, and what happens when they fail.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

#[test]
fn every_turn_gets_its_whole_command_line() {
    let world = world();
    world.write(
        "../home/.claude/settings.json",
        json!({"permissions": {"allow": ["Bash(touch *)", "Read"]}}).to_string(),
    );
    world
        .script_every_loop()
        .run(&["--role", "critic:model=default", "--role", "implementer:effort=max"], 0);
    let lines = ["revise-1", "implement", "critique-1", "review-0"]
        .map(|turn| world.args(turn).trim().to_owned())
        .join("\n\n");
    let schema = regex::Regex::new(r"--json-schema .*?\} --model").unwrap();
    insta::assert_snapshot!(
        world.steady(&schema.replace(&lines, "--json-schema [SCHEMA] --model"))
    );
}

#[test]
fn one_provider_can_hold_every_seat_in_separate_conversations() {
    let mut world = world();
    world.set_env("VIBE_CLAUDE_BIN", "/nonexistent");
    assert_has(&world.run(&[], 6), &["VIBE_CLAUDE_BIN", "--only codex"]);
    assert_has(&world.resume(&["--only", "codex"], 0), &["less independent"]);
    assert_has(&world.args("implement"), &["codex ", "-s workspace-write", "resume plan-1 "]);
    assert_has(&world.args("review-0"), &["default_permissions=vibe-reader"]);
    assert_lacks(&world.args("review-0"), &["resume"]);
    assert_has(&world.sh("git branch --show-current"), &["vibe/"]);
}

#[test]
fn preflight_names_each_problem_and_spends_nothing() {
    let world = world();
    let fails = |message: &str| says("").doing(&format!("echo {} >&2; exit 1", quoted(message)));
    world
        .script("claude.auth", says("").doing("echo '{\"loggedIn\": false}'; exit 1"))
        .script("claude.-p", says("").doing(r#"case "$*" in *bypass*) echo '--dangerously-skip-permissions cannot be used with root/sudo privileges' >&2;; *) echo 'Error: sandbox required but unavailable: socat not installed · more' >&2;; esac; exit 1"#))
        .script("codex.exec", fails("error: unexpected argument '--ignore-rules'"))
        .script("codex.login", fails("Not logged in"))
        .script("codex.sandbox", fails("bwrap: No permissions to create a new namespace"))
        .configure(json!({"toolchain": {"old": {"probe": "echo v1.9", "minVersion": "1.10"}}, "codex": {"sandbox": "danger-full-access"}}));
    world.sh("git config user.useConfigOnly true; rm ../home/.gitconfig; echo edit >> calc.sh");
    insta::assert_snapshot!(world.transcript(&[&["doctor"], &["run", TASK]]));
    assert_eq!(world.turns(), "");
}

#[test]
fn the_subscription_pays_unless_the_user_says_otherwise() {
    let mut world = world();
    world.set_env("ANTHROPIC_API_KEY", "made-up");
    world.script(
        "planner",
        plan("Add double.", &[]).doing("echo \"${ANTHROPIC_API_KEY:-withheld}\" >> ../keys"),
    );
    assert_has(&world.vibe(&["plan", TASK, "--skip-probe"], 0), &["Your subscription pays"]);
    assert_has(
        &world.vibe(&["plan", TASK, "--set", "claude.auth=api"], 0),
        &["API key in ANTHROPIC_API_KEY pays"],
    );
    let only_by_key = r#"[ "$ANTHROPIC_API_KEY" ] || { echo '{"loggedIn": false}'; exit 1; }"#;
    world.script("claude.auth", says("").doing(only_by_key)).vibe(&["plan", TASK], 0);
    assert_eq!(world.log("keys"), ["withheld", "made-up", "made-up"]);
}

#[test]
fn passing_troubles_are_retried() {
    let world = world();
    world
        .configure(json!({"progress": {"maxQuietMs": 1500}}))
        .script("plan.1", replays("claude/error-529"))
        .script("critique-0.1", says("Looks good to me!"))
        .script("implement.1", says("").doing("sleep 300"))
        .script("review-0.1", says("").doing("kill -9 $$"));
    assert_has(
        &world.run(&[], 0),
        &["Overloaded", "claude is not answering", "not JSON", "silent for", "without a result"],
    );
    let again = ["Your last answer to this could not be used", r#""suggested_fix":{"type""#];
    assert_has(&world.prompt("critique-0.2"), &again);
    assert_lacks(&world.prompt("critique-0.1"), &again);
}

#[test]
fn an_open_tool_call_is_not_silence_and_the_heartbeat_shows_it() {
    let world = world();
    world.configure(json!({"progress": {"maxQuietMs": 1500, "intervalMs": 1000}}));
    let wait_for_beats = "open_tool 5000; until [ $(grep -c 'DEBUG implement: .*Bash ls' .vibe/runs/*/transcript.log) -ge 3 ]; do sleep 0.1; done";
    assert_has(
        &world.script("implement", appends(DOUBLE).doing(wait_for_beats)).run(&[], 0),
        &["5.0k tok · ctx 0% · 1 tool use · Bash ls"],
    );
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn lasting_troubles_stop_with_their_cause() {
    for (turn, flags, attempts, cause) in [
        (says("Looks good to me!"), &[][..], 3, "attempt 3 of 3"),
        (
            replays("codex/error-model-404"),
            &["--role", "critic:model=nope"],
            1,
            "roles.critic.model is \"nope\"",
        ),
        (replays("codex/error-model-404"), &["--codex-model", "nope"], 1, "--codex-model default"),
        (replays("codex/error-401"), &[], 1, "codex login"),
        (replays("codex/error-not-in-plan"), &[], 1, "--only claude"),
        (replays("codex/error-flagged"), &[], 1, "--role critic:provider=claude"),
        (replays("codex/error-output-limit"), &[], 2, "asked for a shorter answer"),
        (
            says("").doing("sleep 300"),
            &["--role", "critic:timeoutMs=1500"],
            1,
            "The limit is roles.critic.timeoutMs",
        ),
    ] {
        let world = world();
        assert_has(&world.script("critic", turn).run(flags, 1), &[cause]);
        assert_eq!(world.turns(), format!("plan{}", " critique-0".repeat(attempts)));
        assert_eq!(world.json("reviews/index.json")["gates"][0]["status"], "failed");
    }
}

#[test]
fn a_lost_conversation_is_started_afresh_with_all_that_it_needs() {
    let world = world();
    world.script(
        "review-0",
        verdict(&[finding("P0", "wrong-result")])
            .doing("rm ../sessions/plan-1")
            .and_afterwards("rm ../sessions/review-0-1"),
    );
    world.script("fix-1", appends("# Fixed.")).run(&[], 0);
    assert_has(&world.prompt("fix-1.2"), &[TASK, "Add double to calc.sh.", "wrong-result"]);
    assert_has(&world.prompt("review-1.2"), &[TASK, "wrong-result", &format!("+{DOUBLE}")]);
}

#[test]
fn rate_limits_are_waited_out_or_stop_resumably() {
    let world = world();
    let limit = |seconds: u32| {
        let event = format!(
            r#"{{"type":"rate_limit_event","rate_limit_info":{{"status":"rejected","resetsAt":'$(($(date +%s) + {seconds}))'}}}}"#
        );
        says("").doing(&format!(r#"echo '{event}'; echo '{{"type":"result","is_error":true,"api_error_status":429}}'; exit 1"#))
    };
    world
        .script("plan.1", limit(86_400))
        .script("plan.2", limit(0))
        .script("review-0.1", replays("codex/error-usage-limit-no-reset"));
    assert_has(&world.run(&[], 5), &["It resets on", "+00:00", "--max-wait-minutes"]);
    assert_has(
        &world.vibe(&["resume", "--gate", "implemented=stop"], 2),
        &["claude is rate limited. Waiting"],
    );
    world.resume(&["--no-wait-on-limit"], 5);
    world.script("codex.app-server", says("").doing("used=97"));
    assert_has(&world.resume(&[], 5), &["97% used", "--codex-limit-percent 0"]);
    world.resume(&["--no-codex-limits"], 0);
    assert_eq!(world.turns(), "plan plan plan critique-0 implement review-0 review-0");
}

#[test]
fn huge_and_broken_lines_are_survived() {
    let world = world_without_trials();
    let noise = r"head -c 20000000 /dev/zero | tr '\0' x; printf '\n\377\376{\n'";
    world
        .script("critic", verdict(&[]).doing(noise))
        .run(&["--verify-command", noise, "--verify-runs", "1"], 0);
    assert_eq!(world.turns(), "plan critique-0 implement review-0");
}

#[test]
fn a_long_warning_does_not_hide_that_the_flags_were_accepted() {
    let world = world();
    world.script("codex.exec", says("").doing("printf 'warning: %0400d\\n' 0 >&2"));
    assert_lacks(&world.run(&[], 0), &["could not be checked"]);
}

#[test]
fn a_slow_turn_gets_twice_as_long_and_partial_messages_are_life() {
    let world = world();
    let pings =
        r#"for _ in 1 2 3 4 5 6 7 8 9 0; do echo '{"type":"stream_event"}'; sleep 0.4; done"#;
    world
        .configure(json!({"progress": {"maxQuietMs": 3000}}))
        .script("plan", plan("Add double.", &[]).doing(pings))
        .script("critique-0.1", says("").doing("sleep 300"))
        .script("critique-0.2", says("").doing("sleep 300"));
    assert_has(&world.vibe(&["plan", TASK], 0), &["silent for 3s", "silent for 6s"]);
    assert_eq!(world.turns(), "plan critique-0 critique-0 critique-0");
}

#[test]
fn a_rejected_history_gets_a_fresh_conversation_and_a_long_answer_a_word() {
    let world = world();
    world
        .script("implement.1", replays("claude/error-history"))
        .script("implement.2", replays("claude/error-output-limit"))
        .run(&[], 0);
    assert_lacks(&world.args("implement.2"), &["--resume"]);
    assert_has(&world.prompt("implement.2"), &[TASK, "Add double to calc.sh."]);
    assert_has(&world.prompt("implement.3"), &["cut off at the output limit"]);
}

#[test]
fn failover_says_when_author_and_judge_shared_a_vendor() {
    let world = world();
    world.script("review-0.1", replays("codex/error-usage-limit-no-reset"));
    let caveat = "judged by the author's own vendor: final-diff (claude)";
    assert_has(&world.run(&["--failover"], 0), &["the reviewer takes this turn on claude", caveat]);
    assert_has(&world.read("PR.md"), &[caveat]);
    assert_has(&world.args("review-0.2"), &["claude -p", "--model opus"]);
}

#[test]
fn a_vendor_that_cannot_stand_in_is_only_a_warning() {
    let mut world = world();
    world.set_env("VIBE_CODEX_BIN", "/nonexistent");
    assert_has(&world.run(&["--only", "claude", "--failover"], 0), &["no role can move to codex"]);
}

#[test]
fn a_reader_s_temporary_directory_is_its_own_and_goes_with_the_turn() {
    let world = world();
    let uses_it =
        "echo $TMPDIR >> ../dirs; mkdir $TMPDIR/a; touch $TMPDIR/a/b; chmod 500 $TMPDIR/a";
    world.script("planner", plan("Add double.", &[]).doing(uses_it));
    world.script("critic", verdict(&[]).doing(uses_it)).vibe(&["plan", TASK], 0);
    let dirs = world.log("dirs");
    assert_ne!(dirs[0], dirs[1]);
    assert!(dirs.iter().all(|dir| dir.contains("/vibe-") && !std::path::Path::new(dir).exists()));
}

#[test]
fn without_its_sandbox_a_reader_on_claude_is_kept_to_harmless_commands() {
    let missing =
        r#"case "$*" in *failIfUnavailable*) echo 'socat not installed' >&2; exit 1;; esac"#;
    let unable = r#"open_tool 1
        echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t1","is_error":true,"content":"bwrap: no"}]}}'
        echo '{"type":"result","subtype":"success","structured_output":{}}'; exit"#;
    for (script, turn, said, restricted) in [
        ("claude.-p", missing, "socat not installed", "plan.1"),
        ("plan.1", unable, "sandbox does not work", "plan.2"),
    ] {
        let world = world();
        world.write(
            "../home/.claude/settings.json",
            r#"{"permissions": {"allow": ["Bash(rm *)"]}}"#,
        );
        assert_has(&world.script(script, says("").doing(turn)).vibe(&["plan", TASK], 0), &[said]);
        let args = [r#""ask":["Bash(rm *)"]"#, "--allowedTools Read,Glob,Grep,WebSearch,WebFetch "];
        assert_has(&world.args(restricted), &args);
        assert_has(&world.prompt(restricted), &["Anything else, tests included, is denied"]);
    }
}

#[test]
fn preflight_names_who_pays() {
    let status = |fields: &str| format!(r#"echo '{{"loggedIn": true, {fields}}}'; exit"#);
    for (variable, script, said, payer) in [
        ("ANTHROPIC_AUTH_TOKEN", "none", String::new(), "The token in ANTHROPIC_AUTH_TOKEN pays"),
        ("CODEX_API_KEY", "none", String::new(), "CODEX_API_KEY pays for Codex"),
        ("X", "claude.auth", status(r#""apiProvider": "bedrock""#), "Your bedrock account pays"),
        ("X", "claude.auth", status(r#""authMethod": "api_key_helper""#), "apiKeyHelper pays"),
        (
            "OPENAI_API_KEY",
            "codex.login",
            "echo Logged in using ChatGPT >&2".into(),
            "ChatGPT plan pays",
        ),
        // The first to ask loses the race for a new home.
        ("X", "codex.login", "mkdir ../asked && exit 1".into(), "logged in to pays for Codex"),
    ] {
        let mut world = world();
        world.set_env(variable, "made-up");
        assert_has(&world.script(script, says("").doing(&said)).vibe(&["plan", TASK], 0), &[payer]);
    }
}

#[test]
fn a_local_reviewer_needs_no_login_and_is_shown_the_schema() {
    let world = world();
    world.script("codex.login", says("").doing("exit 1")).sh("echo '# More.' >> test_calc.sh");
    assert_has(&world.vibe(&["review"], 6), &["which the reviewer and auditor cannot do without"]);
    let local = "reviewer:baseUrl=http://localhost:8080/v1";
    world.vibe(&["review", "--role", local, "--review-gate", "validation-adequacy=on"], 0);
    for turn in ["review-0", "audit-0"] {
        assert_has(&world.args(turn), &["localhost:8080"]);
        assert_has(&world.prompt(turn), &["fits this schema", r#""suggested_fix""#]);
    }
}
