//! Answer schemas, generated from the model's types and cut down to what both vendors accept.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Account, Answers, Failure, FailureKind, Judgement, Plan, Product, Turn};
use crate::text::{self, secrets::Secrets};

/// The schema that the answer to `turn` has to fit, or `None` for a turn that answers in prose.
pub fn answer_schema(turn: Turn) -> Option<&'static Value> {
    static PLAN: LazyLock<Value> = LazyLock::new(schema_of::<Plan>);
    static ANSWERS: LazyLock<Value> = LazyLock::new(schema_of::<Answers>);
    static JUDGEMENT: LazyLock<Value> = LazyLock::new(schema_of::<Judgement>);
    static ACCOUNT: LazyLock<Value> = LazyLock::new(schema_of::<Account>);
    match turn {
        Turn::Plan { .. } => Some(&PLAN),
        Turn::Answers { .. } => Some(&ANSWERS),
        Turn::Judge { .. } => Some(&JUDGEMENT),
        Turn::Write(_) | Turn::Files(_) | Turn::Amend(_) => Some(&ACCOUNT),
        Turn::Handoff { .. } => None,
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_plain));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// Validates the answer, because Codex passes the schema to its model but does not enforce it.
/// Secrets are masked here, because the answer goes on into other prompts and into reports.
pub fn parse_answer(turn: Turn, text: &str, secrets: &Secrets) -> Result<Product, Failure> {
    let prose = || Product::Text(text::printable(&secrets.mask(text)));
    let account = || parse(text, secrets).map(Product::Account);
    let product = match turn {
        Turn::Plan { .. } => parse(text, secrets).map(Product::Plan),
        Turn::Answers { .. } => {
            parse(text, secrets).map(|all: Answers| Product::Answers(all.answers))
        }
        Turn::Judge { .. } => parse(text, secrets).map(Product::Judgement),
        Turn::Files(_) => account(),
        Turn::Write(_) | Turn::Amend(_) => Ok(account().unwrap_or_else(|_| prose())),
        Turn::Handoff { .. } => Ok(prose()),
    };
    let headline = |problem: String| text::headline(&secrets.mask(&problem), 300);
    product.map_err(|problem| FailureKind::Malformed.because(headline(problem)))
}

fn parse<T: JsonSchema + DeserializeOwned>(text: &str, secrets: &Secrets) -> Result<T, String> {
    const MISFIT: &str = "the answer does not fit the schema";
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let json = fenced.map_or(text, |inside| inside.trim_start_matches("json"));
    let mut answer: Value = serde_json::from_str(json).map_err(|error| {
        format!("the answer is not JSON ({error}): {:?}", text::headline(text, 80))
    })?;
    if let Err(error) = jsonschema::draft7::validate(&schema_of::<T>(), &answer) {
        let place = error.instance_path().to_string();
        let place = if place.is_empty() { place } else { format!(" at {place}") };
        return Err(format!("{MISFIT}{place}: {}", error.masked()));
    }
    mask(&mut answer, secrets);
    serde_json::from_value(answer).map_err(|error| format!("{MISFIT}: {error}"))
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        // Paths are not masked, or they could not be found and their finding or file would be lost.
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| !["path", "files"].contains(&key.as_str()))
            .for_each(|(_, field)| mask(field, secrets)),
        _ => {}
    }
}

/// OpenAI's strict mode wants closed objects with every key required, and few keywords.
fn make_plain(schema: &mut Schema) {
    for keyword in ["title", "format", "default", "minimum"] {
        schema.remove(keyword);
    }
    if let Some(properties) = schema.get("properties").and_then(Value::as_object) {
        let required = properties.keys().cloned().collect();
        schema.insert("required".into(), required);
        schema.insert("additionalProperties".into(), false.into());
    }
}
