//! Answer schemas, generated from the model's types and cut down to what both vendors accept.

use std::sync::LazyLock;

use jsonschema::Validator;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Account, Answers, Failure, FailureKind, Judgement, Plan, Product, Turn};
use crate::text::{self, secrets::Secrets};

/// The form of one kind of answer.
struct Form {
    schema: Value,
    validator: Result<Validator, String>,
}

impl Form {
    /// `None` for a turn that answers in prose.
    fn of(turn: Turn) -> Option<&'static Self> {
        static PLAN: LazyLock<Form> = LazyLock::new(Form::new::<Plan>);
        static ANSWERS: LazyLock<Form> = LazyLock::new(Form::new::<Answers>);
        static JUDGEMENT: LazyLock<Form> = LazyLock::new(Form::new::<Judgement>);
        static ACCOUNT: LazyLock<Form> = LazyLock::new(Form::new::<Account>);
        match turn {
            Turn::Plan { .. } => Some(&PLAN),
            Turn::Answers { .. } => Some(&ANSWERS),
            Turn::Judge { .. } => Some(&JUDGEMENT),
            Turn::Write(_) | Turn::Files(_) | Turn::Amend(_) => Some(&ACCOUNT),
            Turn::Handoff { .. } => None,
        }
    }

    fn new<T: JsonSchema>() -> Self {
        let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_plain));
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
        let schema = settings.into_generator().into_root_schema_for::<T>().into();
        let validator = jsonschema::draft7::new(&schema).map_err(|error| error.to_string());
        Self { schema, validator }
    }
}

/// `None` for a turn that answers in prose.
pub fn answer_schema(turn: Turn) -> Option<&'static Value> {
    Form::of(turn).map(|form| &form.schema)
}

/// Codex passes the schema to its model, but does not hold the answer to it. An answer goes on
/// into other prompts and into reports, so the secrets that it quotes are masked here.
pub fn parse_answer(turn: Turn, text: &str, secrets: &Secrets) -> Result<Product, Failure> {
    let prose = || Product::Text(text::printable(&secrets.mask(text)));
    let product = match turn {
        Turn::Plan { .. } => parse(turn, text, secrets).map(Product::Plan),
        Turn::Answers { .. } => {
            parse(turn, text, secrets).map(|Answers { answers }| Product::Answers(answers))
        }
        Turn::Judge { .. } => parse(turn, text, secrets).map(Product::Judgement),
        Turn::Files(_) => parse(turn, text, secrets).map(Product::Account),
        Turn::Write(_) | Turn::Amend(_) => {
            Ok(parse(turn, text, secrets).map_or_else(|_| prose(), Product::Account))
        }
        Turn::Handoff { .. } => Ok(prose()),
    };
    product.map_err(|problem| {
        FailureKind::Malformed.because(text::headline(&secrets.mask(&problem), 300))
    })
}

fn parse<T: DeserializeOwned>(turn: Turn, text: &str, secrets: &Secrets) -> Result<T, String> {
    let text = text.trim();
    let fenced = text
        .strip_prefix("```")
        .and_then(|rest| rest.trim_start_matches("json").strip_suffix("```"));
    let mut answer: Value = serde_json::from_str(fenced.unwrap_or(text)).map_err(|error| {
        format!("the answer is not JSON ({error}): {:?}", text::headline(text, 80))
    })?;
    let validator = Form::of(turn).ok_or("the turn has no schema")?.validator.as_ref()?;
    validator.validate(&answer).map_err(|error| {
        format!(
            "the answer does not fit the schema at \"{}\": {}",
            error.instance_path(),
            error.masked()
        )
    })?;
    mask(&mut answer, secrets);
    serde_json::from_value(answer)
        .map_err(|error| format!("the answer does not fit the schema: {error}"))
}

fn mask(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        // A masked path could not be looked up, so a finding or a file would be dropped.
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
