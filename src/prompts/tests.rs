//! The answer schemas. The prompts are pinned as agents receive them, in `tests/cli/prompts.rs`.

use serde_json::{Value, json};

use super::answer_schema;
use crate::model::{Judge, Turn, Write};

const REVIEW: Turn = Turn::Judge { judge: Judge::FinalDiff, round: 0, part: None };

const SCHEMAS: [(&str, Turn); 4] = [
    ("plan", Turn::Plan { round: 0 }),
    ("answers", Turn::Answers { round: 0 }),
    ("findings", REVIEW),
    ("report", Turn::Write(Write::Implement)),
];

#[test]
fn schemas_are_pinned() {
    for (name, turn) in SCHEMAS {
        insta::assert_snapshot!(name, format!("{:#}", answer_schema(turn).unwrap()));
    }
}

#[test]
fn schemas_keep_to_what_both_vendors_accept() {
    fn check(schema: &Value) {
        let keywords = "type description enum items properties required additionalProperties";
        let is_known = |key: &String| keywords.split(' ').any(|keyword| keyword == key);
        assert!(schema.as_object().unwrap().keys().all(is_known), "{schema}");
        if let Some(properties) = schema["properties"].as_object() {
            assert_eq!(schema["required"], json!(properties.keys().collect::<Vec<_>>()));
            assert_eq!(schema["additionalProperties"], false);
            let last = properties.values().next_back().unwrap();
            assert!(last["type"].is_string(), "ends in a nullable key: {schema}");
            properties.values().for_each(check);
        }
        schema.get("items").into_iter().for_each(check);
    }
    SCHEMAS.iter().for_each(|(_, turn)| check(answer_schema(*turn).unwrap()));
}

#[test]
fn only_an_answer_that_fits_is_taken() {
    let parse = |text: &str| super::parse_answer(REVIEW, text, &Default::default());
    let good = r#"{"verdict": "APPROVE", "summary": "Fine.", "criteria": [], "findings": []}"#;
    assert!(parse(good).is_ok());
    assert!(parse(&format!("```json\n{good}\n```")).is_ok());
    let (bad_verdict, bad_finding) = (good.replace("APPROVE", "YES"), good.replace("[]", "[{}]"));
    for bad in ["", "Looks good!", "{}", "[]", &bad_verdict, &bad_finding] {
        assert!(parse(bad).is_err(), "{bad}");
    }
}
