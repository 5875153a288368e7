//! Brings a state of format version 1 into the present format.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::{Config, ONLY_GATE};
use crate::model::Role;

pub fn from_version_1(mut old: Value) -> Value {
    let config = Config::deserialize(&old["config"]).unwrap_or_default();
    let tokens = |key: &str| old[key].as_u64().unwrap_or(0);
    let (all, on_codex) = (tokens("tokensUsed"), tokens("codexTokens"));
    let cost = old["costUsd"].as_f64().filter(|cost| *cost > 0.0);
    let mut agents = pick(&old, "inFlight turnsStarted conversations handoffs");
    agents["seats"] = json!(Role::ALL.map(|role| config.seat(role)));
    agents["spend"] = json!({
        "claude": { "tokens": all.saturating_sub(on_codex), "costUsd": cost },
        "codex": { "tokens": on_codex },
    });
    let window = &old["codexRateLimit"];
    agents["limits"] = if window.is_null() { json!({}) } else { json!({ "codex": window }) };

    let mut verification = pick(&old, "checks checkedTree failureStreak");
    let suite =
        |command| json!({ "name": ONLY_GATE, "command": command, "folder": "", "languages": [] });
    verification["suites"] = old["detectedCommand"].as_str().map(suite).into_iter().collect();
    verification["outcomes"] = old["gateOutcomes"].clone();
    let report = |report: &Value| {
        let account = json!({
            "summary": report["text"], "commit_subject": "",
            "files": [], "findings": [], "unverified": [], "for_user": [],
        });
        json!({ "write": report["write"], "account": account })
    };
    // Version 1 stored the status. It now follows from the stop, which has to say a little more.
    let hold = match (old["stop"]["exit"].as_str(), old["status"].as_str()) {
        (Some("precondition"), Some("error")) => json!("preflight"),
        (Some("needs-input"), status) if status != Some("needs-input") => json!("fork"),
        _ => old["stop"]["hold"].clone(),
    };
    let changed = json!({
        "followUps": [],
        "agents": agents,
        "checkout": pick(&old, "branch target inWorktree allowDirty baseSha headSha startKept"),
        "plan": { "stage": plan_stage(&old), "versions": old["drafts"], "questions": old["questions"] },
        "work": old["work"].is_object().then(|| work(&old)),
        "reports": items(&old["reports"]).iter().map(report).collect::<Value>(),
        "verification": verification,
    });
    if let Some(stop) = old.get_mut("stop").and_then(Value::as_object_mut) {
        stop.insert("hold".into(), hold);
    }
    if let (Value::Object(old), Value::Object(changed)) = (&mut old, changed) {
        old.extend(changed);
    }
    old
}

/// "judging" stands for every stage before approval. A resume works out which it is.
fn plan_stage(old: &Value) -> Value {
    match (old["goal"].as_str(), &old["acceptanceCriteria"]) {
        (Some("review" | "review-and-fix"), _) => json!("skipped"),
        (_, Value::Null) if items(&old["drafts"]).is_empty() => json!("unwritten"),
        (_, Value::Null) => json!("judging"),
        (_, criteria) => json!({ "approved": criteria }),
    }
}

fn work(old: &Value) -> Value {
    let stored = &old["work"];
    let mut work = pick(stored, "base tree seen head history");
    work["stage"] = code_stage(old);
    work["unscanned"] = match stored["unsurveyed"].as_str() {
        Some("gates") => json!("checks"),
        Some("gates-or-user") => json!("checks-or-user"),
        other => json!(other),
    };
    let outsiders = stored["outsiders"].as_object().into_iter().flatten();
    let generated = outsiders.filter(|(_, kind)| kind.is_string()).map(|(path, _)| json!(path));
    work["leftOut"] = json!(items(&stored["byproducts"]));
    work["byproducts"] = items(&stored["byproducts"]).iter().cloned().chain(generated).collect();
    work["exposed"] = json!(items(&stored["exposed"]));
    work["rewritten"] = work["leftOut"].clone();
    work
}

/// "verifying" stands for every stage after the commit. A resume works out which it is.
fn code_stage(old: &Value) -> Value {
    let work = &old["work"];
    let commit =
        |change: &Value| json!({ "change": change, "messageSentBack": false, "contested": {} });
    let in_flight = items(&old["inFlight"]).iter().find_map(|flight| flight["turn"].get("write"));
    let unfinished = in_flight.or(Some(&work["unfinished"]).filter(|write| !write.is_null()));
    let last = items(&old["reports"]).last().map(|report| &report["write"]);
    let (write, step) = match (unfinished, last.filter(|_| work["unsurveyed"] == "writer")) {
        (Some(write), _) => (write, json!({ "work": { "wasCutShort": true } })),
        // Version 1's reports were prose, so the writer will be asked which files are its work.
        (None, Some(write)) => (write, json!({ "scan": "without-report" })),
        _ if work["uncommitted"].is_null() => return json!("verifying"),
        _ if work["refusal"].is_null() => {
            return json!({ "committing": commit(&work["uncommitted"]) });
        }
        _ => return json!({ "refused": [commit(&work["uncommitted"]), work["refusal"]] }),
    };
    let owed = Some(work["uncommitted"].clone()).filter(|owed| owed.get("written").is_some());
    json!({ "writing": {
        "write": write,
        "step": step,
        "startedAt": old["turnStartedAt"].as_str().or(old["createdAt"].as_str()),
        "before": work["seen"],
        "listed": [],
        "commit": commit(&owed.unwrap_or(json!({ "written": write }))),
        "refusal": work["refusal"],
        "filesSentBack": false,
    } })
}

fn pick(from: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| (key, from[key].clone())).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
