//! The answer schemas. The prompts are pinned as agents receive them, in `tests/cli/prompts.rs`.

use serde_json::{Value, json};

use super::answer_schema;
use crate::model::{Judge, Turn, Write};

const REVIEW: Turn = Turn::Judge { judge: Judge::FinalDiff, round: 0, part: None };

fn schemas() -> [(&'static str, Value); 4] {
    [
        ("plan", Turn::Plan { round: 0 }),
        ("answers", Turn::Answers { round: 0 }),
        ("findings", REVIEW),
        ("report", Turn::Write(Write::Implement)),
    ]
    .map(|(name, turn)| (name, answer_schema(turn).unwrap().clone()))
}

#[test]
fn schemas_are_pinned() {
    for (name, schema) in schemas() {
        insta::assert_snapshot!(name, format!("{schema:#}"));
    }
}

#[test]
fn schemas_keep_to_what_both_vendors_accept() {
    fn check(schema: &Value) {
        const KEYWORDS: [&str; 7] = [
            "type",
            "description",
            "enum",
            "items",
            "properties",
            "required",
            "additionalProperties",
        ];
        assert!(
            schema.as_object().unwrap().keys().all(|key| KEYWORDS.contains(&key.as_str())),
            "{schema}"
        );
        if let Some(properties) = schema["properties"].as_object() {
            assert_eq!(schema["required"], json!(properties.keys().collect::<Vec<_>>()));
            assert_eq!(schema["additionalProperties"], false);
            assert!(
                properties.values().next_back().unwrap()["type"].is_string(),
                "ends in a nullable key: {schema}"
            );
            properties.values().for_each(check);
        }
        schema.get("items").into_iter().for_each(check);
    }
    schemas().iter().for_each(|(_, schema)| check(schema));
}

#[test]
fn only_an_answer_that_fits_is_taken() {
    let parse = |text: &str| super::parse_answer(REVIEW, text, &Default::default());
    let good = r#"{"verdict": "APPROVE", "summary": "Fine.", "findings": []}"#;
    assert!(parse(good).is_ok());
    assert!(parse(&format!("```json\n{good}\n```")).is_ok());
    for bad in [
        "",
        "Looks good!",
        "{}",
        "[]",
        &good.replace("APPROVE", "YES"),
        &good.replace("[]", "[{}]"),
    ] {
        assert!(parse(bad).is_err(), "{bad}");
    }
}
