use super::*;
use crate::model::Provider;

fn flag(key: &str, value: Value) -> Setting {
    Setting { flag: "--flag".into(), key: key.into(), value }
}

fn resolve(user: Value, project: Value, flags: &[Setting]) -> Result<Resolved, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, user.to_string()).unwrap();
    Sources { user_file: Some(file.path().into()), project: &project, flags }.resolve()
}

#[test]
fn the_example_file_is_the_defaults() {
    let example = include_str!("../../../vibe.config.example.json");
    let mut defaults = json!(Config::default());
    // A copy of the file that named the auditor would part it from the reviewer.
    defaults["roles"].as_object_mut().unwrap().remove("auditor");
    assert_eq!(example.parse::<Value>().unwrap(), defaults);
}

#[test]
fn later_layers_win_and_a_flag_patches_a_role() {
    let user =
        json!({"loop": {"maxPlanRounds": 9, "maxReviewRounds": 9}, "verify": {"command": "a"}});
    let project = json!({
        "loop": {"maxPlanRounds": 8},
        "verify": {"gates": [{"name": "b", "command": "b"}]},
        "roles": {"reviewer": {"provider": "codex", "model": "big"}},
    });
    let flags = [flag("roles.reviewer.effort", json!("low")), flag("budget.maxTokens", json!(5e6))];
    let resolved = resolve(user, project, &flags).unwrap();
    let config = &resolved.config;
    assert_eq!((*config.rounds.max_plan_rounds, *config.rounds.max_review_rounds), (8, 9));
    assert_eq!(*config.budget.max_tokens, 5_000_000);
    assert_eq!(config.checks([])[0].name, "b");
    let seat = config.seat(Role::Reviewer);
    assert_eq!((seat.model.as_str(), seat.effort.to_string().as_str()), ("big", "low"));
    assert_eq!(resolved.origins["loop.maxPlanRounds"], PROJECT_FILE);
}

#[test]
fn only_drops_a_model_of_the_other_vendor() {
    let roles = json!({"roles": {
        "reviewer": {"provider": "codex", "model": "gpt"},
        "planner": {"provider": "claude", "model": "sonnet"},
    }});
    let config = resolve(json!({}), roles, &[flag(ONLY_KEY, json!("claude"))]).unwrap().config;
    assert!(Role::ALL.iter().all(|&role| config.provider(role) == Provider::Claude));
    assert_eq!(config.seat(Role::Reviewer).model, "opus");
    assert_eq!(config.seat(Role::Planner).model, "sonnet");
}

#[test]
fn a_repository_cannot_grant_itself_reach() {
    let grab = json!({
        "codex": {"sandbox": "danger-full-access"},
        "roles": {"critic": {"provider": "codex", "baseUrl": "http://127.0.0.1:1", "apiKeyEnv": "K"}},
    });
    let from_repository = resolve(json!({}), grab.clone(), &[]).unwrap();
    assert_eq!(from_repository.config, Config::default());
    assert_eq!(from_repository.warnings.len(), 3);

    let from_user = resolve(grab, json!({}), &[]).unwrap().config;
    assert_eq!(from_user.codex.sandbox, Sandbox::DangerFullAccess);
    assert!(from_user.seat(Role::Critic).endpoint.is_some());
}

#[test]
fn unknown_keys_warn_and_suggest() {
    let project =
        json!({"$schema": "x", "buget": {}, "loop": {"maxPlanRound": 2, "maxTokens": 1, "zzz": 1}});
    insta::assert_snapshot!(resolve(json!({}), project, &[]).unwrap().warnings.join("\n"));
}

#[test]
fn a_bad_value_names_its_file_its_key_and_what_is_allowed() {
    let check = |key: &str, value: Value| {
        let mut check = json!({"name": "qa", "command": "x"});
        check[key] = value;
        json!({"verify": {"gates": [check]}})
    };
    let errors = [
        json!({"loop": 3}),
        json!({"loop": {"maxPlanRounds": 0}}),
        json!({"budget": {"planShare": 1}}),
        json!({"claude": {"effort": "huge"}}),
        json!({"git": {"useBranch": "yes"}}),
        json!({"git": {"branchPrefix": "a b/"}}),
        json!({"roles": {"reveiwer": "codex"}}),
        json!({"roles": {"critic": "gemini"}}),
        json!({"roles": {"critic": {"effort": "max"}}}),
        json!({"roles": {"critic": {"provider": "codex", "modle": "x"}}}),
        json!({"reviewGates": {"architecture-plan": "auto"}}),
        json!({"verify": {"command": " "}}),
        json!({"verify": {"gates": []}}),
        json!({"verify": {"gates": [{"name": "qa"}]}}),
        json!({"verify": {"command": "a", "gates": [{"name": "qa", "command": "b"}]}}),
        check("name", json!("Q A")),
        check("artifacts", json!(["a/../b"])),
        check("artifacts", json!(["C:\\x"])),
        check("artifacts", json!(["./.vibe/x"])),
        check("artifacts", json!(["reports", "reports/a.json"])),
    ]
    .map(|project| resolve(json!({}), project, &[]).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn an_unnamed_auditor_follows_the_reviewer() {
    let auditor = |roles: Value, flags: &[Setting]| {
        let seat =
            resolve(json!({"roles": roles}), json!({}), flags).unwrap().config.seat(Role::Auditor);
        assert!(seat.mcp_servers.is_empty());
        format!("{} on {}", seat.agent(), seat.service())
    };
    let url = "http://localhost:1";
    let local = json!({"reviewer": {"provider": "codex", "model": "m", "baseUrl": url, "mcpServers": ["a"]}});
    assert_eq!(auditor(local.clone(), &[]), "codex@m (xhigh) on auditor-server");
    for (key, value, expected) in [
        ("roles.auditor.effort", "low", "codex@m (low) on auditor-server"),
        ("roles.auditor.provider", "codex", "codex@default (xhigh) on codex"),
        (ONLY_KEY, "claude", "claude@opus (medium) on claude"),
    ] {
        assert_eq!(auditor(local.clone(), &[flag(key, json!(value))]), expected);
    }
    let named = json!({"reviewer": "claude", "auditor": "codex"});
    assert_eq!(auditor(named, &[]), "codex@default (xhigh) on codex");
}

#[test]
fn a_pause_of_step_is_auto() {
    let project = json!({"gates": {"implemented": "step"}});
    assert_eq!(resolve(json!({}), project, &[]).unwrap().config, Config::default());
}
