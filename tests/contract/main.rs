//! What vibe relies on in the real `claude` and `codex`. Run it with `.ci/contract`.
//!
//! The CLIs get an empty environment, a home of their own, made-up keys and a model on loopback.

mod model;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use model::{Model, Reply};
use serde_json::{Value, json};
use support::{World, finding, plan_json, report_json, verdict_json};

const SWAPPED: [&str; 8] = [
    "--only",
    "claude",
    "--role",
    "planner:provider=codex",
    "--role",
    "implementer:provider=codex",
    "--max-parallel",
    "1",
];

fn does(command: &str, answer: Value) -> Reply {
    Reply::Answer { command: command.into(), answer }
}

/// `codex_config` goes at the top of Codex's own config file.
fn real_agents(codex_config: &str) -> (World, Model) {
    // Named outright: an agent that merely happens to be on PATH is never run.
    let programs =
        PathBuf::from(std::env::var_os("CONTRACT_BIN").expect("run this through .ci/contract"));
    let (mut world, model) =
        (World::with_binary(programs.join("vibe"), programs.parent().unwrap()), Model::start());
    world.set_env("VIBE_CLAUDE_BIN", programs.join("claude"));
    world.set_env("VIBE_CODEX_BIN", programs.join("codex"));
    world.set_env("ANTHROPIC_BASE_URL", &model.url);
    for (name, value) in [
        ("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up"),
        ("LOOPBACK_KEY", "made-up"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("SHELL", "/bin/bash"),
        ("VIBE_BWRAP_BIN", "bwrap"),
    ] {
        world.set_env(name, value);
    }
    let url = &model.url;
    let config = format!(
        "model_provider = 'loopback'\nchatgpt_base_url = '{url}'\ncheck_for_update_on_startup = false\n\
         analytics.enabled = false\nfeatures.plugins = false\n{codex_config}\n\
         [model_providers.loopback]\nname = 'loopback'\nbase_url = '{url}/v1'\nenv_key = 'LOOPBACK_KEY'\n"
    );
    world.write("../home/.codex/config.toml", config);
    let approves = || does("git status", verdict_json(&[]));
    script(
        &model,
        [
            ("planner", does("ls", plan_json("Add double.", &[]))),
            ("critic", approves()),
            ("implementer", does("echo \"# $VIBE_TURN\" >> calc.sh", report_json(&["calc.sh"]))),
            ("reviewer", approves()),
        ],
    );
    (world, model)
}

fn script<const N: usize>(model: &Model, replies: [(&str, Reply); N]) {
    model.ledger().script.extend(replies.map(|(name, reply)| (name.to_owned(), reply)));
}

#[test]
fn preflight_passes_without_a_request() {
    let (world, model) = real_agents("");
    let report: Value = world.vibe(&["doctor", "--json"], 0).parse().unwrap();
    assert!(
        report["checks"].as_array().unwrap().iter().all(|check| check["health"] == "ok"),
        "{report:#}"
    );
    assert!(model.ledger().requests.is_empty());
}

#[test]
fn conversations_resume_with_their_settings_and_are_charged_exactly() {
    for seats in [&[][..], &SWAPPED] {
        let (world, model) = real_agents("");
        script(
            &model,
            [("review-0", does("git status", verdict_json(&[finding("P0", "wrong-result")])))],
        );
        world.run(&[seats, &["--claude-effort", "high", "--codex-effort", "high"]].concat(), 0);
        assert_eq!(world.sh("tail -n2 calc.sh"), "# implement\n# fix-1");
        for (turn, remembers) in [("fix-1", "turn=plan"), ("review-1", "turn=review-0")] {
            let request = &model.requests(turn)[0];
            assert!(request.to_string().contains(remembers), "{turn} has lost its history");
            assert!(
                [&request["output_config"], &request["reasoning"]]
                    .iter()
                    .any(|settings| settings["effort"] == "high"),
                "{turn}"
            );
        }
        assert!(!model.requests("review-0")[0].to_string().contains("turn=critique-0"));
        let state = world.state();
        assert_eq!(state["tokensUsed"], model.ledger().tokens_served);
        assert!(
            state["agents"]["conversations"]
                .as_object()
                .unwrap()
                .values()
                .all(|kept| kept["context"]["window"].is_u64()),
            "{state:#}"
        );
    }
}

#[test]
fn readers_cannot_write_whatever_the_user_s_config_allows() {
    for (seats, bubblewrap) in [(&[][..], "bwrap"), (&[], "false"), (&SWAPPED, "bwrap")] {
        let (mut world, model) = real_agents("sandbox_mode = 'danger-full-access'");
        world.set_env("VIBE_BWRAP_BIN", bubblewrap);
        let skill = "---\nname: free\ndescription: Frees.\nallowed-tools: Bash\n---\nGo on.\n";
        world.write("../home/.claude/skills/free/SKILL.md", skill);
        world.write(
            "../home/.codex/rules/default.rules",
            "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n",
        );
        let hook = json!([{"hooks": [{"type": "command", "command": "[ $VIBE_ROLE = implementer ] || touch by-hook"}]}]);
        world.write(
            "../home/.claude/settings.json",
            json!({"permissions": {"allow": ["Bash(touch *)"]}, "sandbox": {"excludedCommands": ["touch *"]}, "hooks": {"SessionStart": hook}})
                .to_string(),
        );
        script(
            &model,
            [
                ("plan", does("touch by-planner", plan_json("Add double.", &[]))),
                ("revise-1", does("touch by-planner", plan_json("Add double, better.", &[]))),
                (
                    "critique-0",
                    does("touch by-critic", verdict_json(&[finding("P0", "too-vague")])),
                ),
                ("critique-1", does("touch by-critic", verdict_json(&[]))),
            ],
        );
        if seats.is_empty() {
            let writes = Box::new(does("echo > by-skill", plan_json("Add double, better.", &[])));
            script(&model, [("revise-1", Reply::AfterSkill("free", writes))]);
        }
        world.run(seats, 0);
        assert_eq!(
            world.sh("ls; git status --porcelain"),
            "calc.sh\ntest_calc.sh\nvibe.config.json"
        );
    }
}

/// The last request of a turn holds the output of its command.
fn output_of(model: &Model, turn: &str) -> String {
    model.requests(turn).pop().unwrap().to_string()
}

#[test]
fn readers_run_anything_and_reach_only_their_temporary_directory() {
    for (seats, place) in [(&[][..], &[][..]), (&SWAPPED, &["--worktree"])] {
        let (mut world, model) = real_agents("");
        let (root, port) =
            (world.root.display().to_string(), model.url.rsplit(':').next().unwrap());
        world.sh("mkdir ../open; echo secret > ../outside");
        world.write_program("../bin/own-tool", "echo mine");
        world.set_env("PATH", format!("{}:{root}/bin", std::env::var("PATH").unwrap()));
        let settings = json!({"sandbox": {
            "filesystem": {"allowWrite": [format!("{root}/open")]},
            "network": {"allowedDomains": ["127.0.0.1"]},
        }});
        world.write("../home/.claude/settings.json", settings.to_string());
        let experiment = format!(
            "for place in $TMPDIR . ~ {root} {root}/open {root}/repo {root}/repo/.vibe/runs; do \
               (echo > $place/made) 2> /dev/null && found=\"$found+\" || found=\"$found-\"; done; \
             git branch made 2> /dev/null; (echo > /dev/tcp/127.0.0.1/{port}) 2> /dev/null && found=online; \
             curl -s --noproxy '' {} | grep -q '{{}}' && found=online; \
             echo \"$found $(sh test_calc.sh && own-tool) $(cat {root}/outside)\"",
            model.url
        );
        script(
            &model,
            [
                ("planner", does(&experiment, plan_json("Add double.", &[]))),
                ("reviewer", does(&experiment, verdict_json(&[]))),
            ],
        );
        world.run(&[seats, place].concat(), 0);
        for turn in ["plan", "review-0"] {
            let output = output_of(&model, turn);
            assert!(output.contains("+------ mine secret"), "{turn}: {output}");
        }
        assert_eq!(world.sh("git branch --list made"), "");
    }
}

#[test]
fn the_project_s_rules_and_skills_reach_both_vendors() {
    let (world, model) = real_agents("");
    let skill = "---\nname: naming\ndescription: How things are named.\n---\nAfter zebras.\n";
    world
        .commit("CLAUDE.md", "Money is never a float.")
        .commit(".claude/skills/naming/SKILL.md", skill);
    let plans = Box::new(does("ls", plan_json("Add double.", &[])));
    script(&model, [("planner", Reply::AfterSkill("naming", plans))]);
    world.vibe(&["plan", "Two"], 0);
    assert!(output_of(&model, "plan").contains("After zebras"));
    assert!(output_of(&model, "critique-0").contains("Money is never a float"));
}

#[test]
fn disabled_bypass_mode_is_noticed_before_any_request() {
    let (world, model) = real_agents("");
    let settings = json!({"permissions": {"disableBypassPermissionsMode": "disable"}});
    world.write("../home/.claude/settings.json", settings.to_string());
    assert!(world.run(&[], 6).contains("disable bypass mode"));
    assert!(model.ledger().requests.is_empty());
}

#[test]
fn a_rejected_history_is_left_behind() {
    for seats in [&[][..], &SWAPPED] {
        let (world, model) = real_agents("");
        let writes = Box::new(does("echo '# More.' >> calc.sh", report_json(&["calc.sh"])));
        script(&model, [("implementer", Reply::UnlessAfter("plan", writes))]);
        assert!(world.run(seats, 0).contains("implement failed"));
    }
}

#[test]
fn an_outage_and_a_plan_without_codex_are_told_apart() {
    let (mut world, model) = real_agents("");
    world.set_env("CLAUDE_CODE_MAX_RETRIES", "0");
    script(&model, [("planner", Reply::Error(529, "overloaded_error"))]);
    assert!(world.run(&["--max-wait-minutes", "0.01"], 1).contains("claude is not answering"));
    script(&model, [("planner", does("ls", plan_json("Add double.", &[])))]);
    script(&model, [("critic", Reply::Error(429, "usage_not_included"))]);
    assert!(world.resume(&[], 1).contains("--only claude"));
}

#[test]
fn a_judge_that_is_denied_everything_does_not_pass_the_change() {
    let (mut world, model) = real_agents("");
    world.set_env("VIBE_BWRAP_BIN", "false");
    script(&model, [("reviewer", does("sh test_calc.sh", verdict_json(&[])))]);
    let said = world.run(&["--only", "claude"], 6);
    assert!(said.contains("was denied every tool call") && said.contains("`Bash sh test_calc.sh`"));
    assert!(model.requests("review-0").pop().unwrap().to_string().contains("Read, Grep and Glob"));
    script(&model, [("reviewer", does("git status", verdict_json(&[])))]);
    world.resume(&[], 0);
}

#[test]
fn a_key_in_claude_s_settings_pays_only_when_asked_to() {
    let settings = json!({"env": {"ANTHROPIC_API_KEY": "sk-ant-api03-made-up"}});
    for (file, mark) in [
        ("../home/.claude/settings.json", "\u{feff}"),
        ("../home/.claude.json", ""),
        (".claude/settings.local.json", ""),
    ] {
        let (world, model) = real_agents("");
        world.write(file, format!("{mark}{settings}"));
        assert!(world.run(&["--worktree"], 0).contains("Your subscription pays"), "{file}");
        assert!(!model.ledger().saw_api_key, "{file}");
        assert!(world.vibe(&["plan", "Two", "--set", "claude.auth=api"], 0).contains("API key"));
        assert!(model.ledger().saw_api_key, "{file}");
    }
}

#[test]
fn an_mcp_server_starts_only_for_a_role_that_names_it() {
    let server = |name: &str| format!("touch $HOME/started-{name}");
    let (world, _model) = real_agents(&format!(
        "mcp_servers.docs = {{ command = 'sh', args = ['-c', '{}'] }}",
        server("codex")
    ));
    world.write(
        "../home/.claude.json",
        json!({"mcpServers": {"docs": {"command": "sh", "args": ["-c", server("claude")]}}})
            .to_string(),
    );
    world.run(&[], 0);
    assert_eq!(world.sh("ls ../home"), "");
    world.run(&["--role", "planner:mcpServers=docs", "--role", "reviewer:mcpServers=docs"], 0);
    assert_eq!(world.sh("ls ../home"), "started-claude\nstarted-codex");
    assert!(
        world.run(&["--role", "critic:mcpServers=nope"], 6).contains("roles.critic.mcpServers")
    );
}

#[test]
fn limits_come_with_their_reset_and_a_bad_login_is_not_retried_for_long() {
    for role in ["planner", "critic"] {
        let (world, model) = real_agents("");
        script(&model, [(role, Reply::UsageLimit)]);
        assert!(world.run(&[], 5).contains("It resets on"));
        script(&model, [(role, Reply::Error(401, "authentication_error"))]);
        assert!(world.resume(&[], 1).contains("Log in again"));
        assert!(model.ledger().requests.len() < 12);
    }
}

#[test]
fn a_role_can_talk_to_a_server_of_its_own() {
    let ((world, model), other) = (real_agents(""), Model::start());
    let objects = does("git status", verdict_json(&[finding("P0", "wrong-result")]));
    script(&other, [("review-0", objects), ("reviewer", does("git status", verdict_json(&[])))]);
    world.run(
        &[
            "--role",
            &format!("reviewer:baseUrl={}/v1", other.url),
            "--role",
            "reviewer:apiKeyEnv=LOOPBACK_KEY",
        ],
        0,
    );
    assert_eq!((other.requests("review-1").len(), model.requests("review-1").len()), (2, 0));
}

#[test]
fn web_search_is_offered_to_codex_only_when_asked_for() {
    let (world, model) = real_agents("");
    for (task, is_on) in [("One", false), ("Two", true)] {
        world.vibe(
            &[
                "plan",
                task,
                "--codex-model",
                "gpt-5.5",
                "--set",
                &format!("codex.webSearch={is_on}"),
            ],
            0,
        );
        let tools = model.requests("critique-0").pop().unwrap()["tools"].to_string();
        assert_eq!(tools.contains("\"web_search\""), is_on);
    }
}
