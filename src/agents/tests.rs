//! Tests the parsers on output that was recorded from the real CLIs.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;
use crate::model::Provider::{Claude, Codex};
use crate::model::Spend;

fn captures(provider: Provider) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/captures/{provider}"))
}

fn capture(provider: Provider, name: &str) -> String {
    fs::read_to_string(captures(provider).join(format!("{name}.jsonl"))).unwrap()
}

fn parser(provider: Provider) -> Box<dyn Transcript> {
    match provider {
        Claude => Box::new(claude::Stream::default()),
        Codex => Box::new(codex::Stream::new(None, Timestamp::default())),
    }
}

fn read(mut parser: Box<dyn Transcript>, output: &str) -> TurnResult<Option<String>> {
    output.lines().for_each(|line| parser.read_line(line));
    parser.poll();
    parser.finish("")
}

fn describe_all(provider: Provider) -> String {
    let mut names: Vec<String> = (fs::read_dir(captures(provider)).unwrap())
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .filter(|name| !name.starts_with("app-server") && !name.starts_with("rollout"))
        .collect();
    names.sort();
    let spend = |spend: Option<Spend>| match spend {
        Some(Spend { tokens, cost_usd: Some(cost) }) => format!("{tokens}/${cost:.6}"),
        Some(Spend { tokens, .. }) => tokens.to_string(),
        None => "-".into(),
    };
    let describe = |name: &String| {
        let TurnResult { conversation_id, usage, activity, notices, answer } =
            read(parser(provider), &capture(provider, name));
        let answer = match answer {
            Ok(answer) => format!("{answer:?}"),
            // Codex gives the reset in local time, so its value depends on the machine's zone.
            Err(Failure { kind: FailureKind::RateLimited { resets_at: Some(_) }, .. })
                if provider == Codex =>
            {
                "RateLimited, with a reset".into()
            }
            Err(Failure { kind, message }) => format!("{kind:?}: {}", text::clip(&message, 60)),
        };
        let (turn, total) = (spend(usage.this_turn), spend(usage.whole_conversation));
        let context = format!("{:?} of {:?}", activity.context_tokens, activity.context_window);
        let (tools, resumable) = (activity.tool_items, conversation_id.is_some());
        let figures = format!("turn {turn}, total {total}, context {context}, tools {tools}");
        let notices = notices.iter().map(|notice| format!("  {}\n", text::clip(notice, 80)));
        format!("{name}\n  {answer}\n  {figures}, resumable {resumable}\n")
            + &String::from_iter(notices)
    };
    names.iter().map(describe).collect()
}

#[test]
fn claude_captures() {
    insta::assert_snapshot!(describe_all(Provider::Claude));
}

#[test]
fn codex_captures() {
    insta::assert_snapshot!(describe_all(Provider::Codex));
}

#[test]
fn a_login_is_given_up_only_when_it_has_had_time_to_be_refreshed() {
    let output = capture(Claude, "error-401-default-retries");
    let mut retries = output.lines().filter(|line| line.contains("api_retry"));
    let mut parser = parser(Claude);
    retries.by_ref().take(3).for_each(|line| parser.read_line(line));
    parser.read_line(r#"{"type": "stream_event", "event": {"type": "message_start"}}"#);
    retries.by_ref().take(3).for_each(|line| parser.read_line(line));
    assert!(!parser.is_decided());
    parser.read_line(retries.next().unwrap());
    assert!(parser.is_decided());
    assert_eq!(parser.finish("").answer.unwrap_err().kind, FailureKind::Login);
}

fn codex_with_rollout(rollout: &str, since: &str) -> (tempfile::TempDir, Box<dyn Transcript>) {
    let home = tempfile::tempdir().unwrap();
    let day = home.path().join("sessions/2027/01/02");
    fs::create_dir_all(&day).unwrap();
    let name = "rollout-2027-01-02T14-41-37-01a2d6d9-5623-7e10-b93c-77b0c1264c44.jsonl";
    fs::write(day.join(name), rollout).unwrap();
    let since = serde_json::from_value(since.into()).unwrap();
    let parser = codex::Stream::new(Some(home.path().into()), since);
    (home, Box::new(parser))
}

#[test]
fn the_rollout_knows_what_a_killed_turn_spent() {
    let rollout = capture(Codex, "rollout-usage-lines");
    let (_home, parser) = codex_with_rollout(&rollout, "2027-01-02T14:41:37.900Z");
    let third_turn = capture(Codex, "thread-turn3-resume");
    let result = read(parser, third_turn.lines().next().unwrap());
    assert_eq!(result.answer, Ok(None));
    assert_eq!(result.usage.this_turn.unwrap().tokens, 8080);
    assert_eq!(result.activity.context_tokens, Some(8000));
    assert_eq!(result.activity.context_window, Some(258_400));
}

#[test]
fn a_sandbox_that_cannot_start_voids_the_answer_though_stdout_is_silent() {
    let complaint = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted";
    let output = format!("Chunk ID: 1\nProcess exited with code 1\nOutput:\n{complaint}\n");
    let payload = serde_json::json!({"type": "function_call_output", "output": output});
    let line = serde_json::json!({"timestamp": "2027-01-02T15:00:00Z", "payload": payload});
    let (_home, parser) = codex_with_rollout(&format!("{line}\n"), "2027-01-02T14:00:00Z");
    let answer = read(parser, &capture(Codex, "thread-turn3-resume")).answer;
    assert_eq!(answer, Err(FailureKind::ToolsBroken.because(complaint)));
}

#[test]
fn the_fuller_rate_limit_window_is_read() {
    let reply = |name| {
        let output = capture(Codex, name);
        let mut messages = output.lines().map(|line| line.parse::<Value>().unwrap());
        let reply = messages.find(|message| message["id"] == 2).unwrap();
        codex::app_server::window_in(&reply, Timestamp::default())
    };
    let window = reply("app-server-rate-limits").unwrap();
    assert_eq!(window.used_percent, 42.0);
    assert_eq!(window.resets_at, Timestamp::from_epoch(1_798_904_761));
    assert!(reply("app-server-logged-out").unwrap_err().contains("authentication required"));
}

fn noise() -> impl Strategy<Value = String> {
    prop_oneof![
        "\\PC{0,40}",
        r#"\{"type":"[a-z]{1,3}_event","x":[0-9]\}"#,
        r#"\{"type":(1|null|\[\]),"message":"rate limit 429"\}"#,
        r#"\{"type":"(result|turn\.completed)","usage":\{"#,
    ]
}

fn turns() -> impl Strategy<Value = (Provider, &'static str)> {
    prop::sample::select(vec![
        (Claude, "plan-structured"),
        (Claude, "implement-resume"),
        (Claude, "limit-five-hour"),
        (Codex, "thread-turn1"),
        (Codex, "error-after-message"),
    ])
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn noise_between_lines_changes_nothing((provider, name) in turns(), noise in prop::collection::vec((any::<prop::sample::Index>(), noise()), 1..6)) {
        let output = capture(provider, name);
        let mut lines: Vec<&str> = output.lines().collect();
        for (index, line) in &noise {
            lines.insert(index.index(lines.len() + 1), line);
        }
        let (clean, noisy) = (read(parser(provider), &output), read(parser(provider), &lines.join("\n")));
        prop_assert_eq!((clean.answer, clean.usage, clean.activity), (noisy.answer, noisy.usage, noisy.activity));
    }

    #[test]
    fn output_that_is_cut_short_is_never_an_answer((provider, name) in turns(), cut in any::<prop::sample::Index>()) {
        let output = capture(provider, name);
        let whole = output.trim_end();
        let result = read(parser(provider), &whole[..whole.floor_char_boundary(cut.index(whole.len()))]);
        prop_assert_eq!(result.answer, Ok(None));
    }
}
