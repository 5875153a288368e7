//! Types that validate their values, so that files and flags get the same error messages.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

macro_rules! checked {
    ($($name:ident($inner:ty): $allowed:literal $([$($keyword:literal = $bound:literal),+])?, |$value:ident| $is_valid:expr;)+) => {$(
        #[doc = $allowed]
        #[derive(Clone, Debug, PartialEq, JsonSchema)]
        $(#[schemars(extend($($keyword = $bound),+))])?
        pub struct $name(pub $inner);

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                whole_if_possible(self.0.clone().into()).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let found = whole_if_possible(Value::deserialize(deserializer)?);
                match <$inner>::deserialize(&found) {
                    Ok($value) if $is_valid => Ok(Self($value)),
                    _ => Err(de::Error::custom(format!("expected {}, found {found}", $allowed))),
                }
            }
        }
    )+};
}

checked! {
    Count(u32): "a whole number, 1 or more" ["minimum" = 1], |n| n >= 1;
    Amount(u64): "a whole number, 0 or more", |_n| true;
    Size(u64): "a whole number, 1 or more" ["minimum" = 1], |n| n >= 1;
    Positive(f64): "a number above 0" ["exclusiveMinimum" = 0], |n| n > 0.0;
    Millis(f64): "a length of time above 0" ["exclusiveMinimum" = 0], |n| n > 0.0;
    Interval(f64): "1 second (1000 ms) or more" ["minimum" = 1000], |n| n >= 1000.0;
    Ratio(f64): "a number above 0 and below 1" ["exclusiveMinimum" = 0, "exclusiveMaximum" = 1], |n| n > 0.0 && n < 1.0;
    Share(f64): "a number from 0 (off) up to but not including 1" ["minimum" = 0, "exclusiveMaximum" = 1], |n| (0.0..1.0).contains(&n);
    Percent(f64): "a number from 0 (off) to 100" ["minimum" = 0, "maximum" = 100], |n| (0.0..=100.0).contains(&n);
    Words(String): "text that is not blank" ["pattern" = "\\S"], |text| !text.trim().is_empty();
    Url(String): "an http:// or https:// address", |url| url.starts_with("http://") || url.starts_with("https://");
    Pattern(String): "a glob such as \"tests/**\"", |glob| globset::Glob::new(&glob).is_ok();
    Version(String): "a version such as \"20\" or \"1.2.3\"", |text| semver::VersionReq::parse(&format!(">={text}")).is_ok();
    BranchPrefix(String): "the start of a git branch name", |prefix| git2::Branch::name_is_valid(&format!("{prefix}x")).unwrap_or(false);
    CheckName(String): "lowercase letters, digits and hyphens, not starting with a hyphen", |name| is_check_name(&name);
    ProjectPath(String): "a path inside the project: not absolute, not its root, not under .vibe, and with no part that ends in a dot or a space", |path| is_project_path(&path);
}

/// Turns a whole float into an integer, so that `25e6` is a valid count and `25.0` prints as `25`.
fn whole_if_possible(value: Value) -> Value {
    const LARGEST_EXACT: f64 = 9e15;
    match value.as_f64() {
        Some(n) if value.is_f64() && n.fract() == 0.0 && n.abs() < LARGEST_EXACT => json!(n as i64),
        _ => value,
    }
}

/// The duration is capped at ten years, so that adding it to a clock cannot overflow.
pub fn millis(count: f64) -> Duration {
    Duration::from_secs_f64((count / 1000.0).clamp(0.0, 315_360_000.0))
}

impl Millis {
    pub fn minutes(count: u32) -> Self {
        Self(f64::from(count) * 60_000.0)
    }

    pub fn duration(&self) -> Duration {
        millis(self.0)
    }
}

impl ProjectPath {
    pub fn segments(&self) -> Vec<&str> {
        segments(&self.0)
    }
}

fn segments(path: &str) -> Vec<&str> {
    path.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | ".")).collect()
}

/// Windows' rules apply on every host, so that one file means the same everywhere.
fn is_project_path(path: &str) -> bool {
    let is_absolute = path.starts_with(['/', '\\']) || path.chars().nth(1) == Some(':');
    let segments = segments(path);
    !is_absolute
        && segments.first().is_some_and(|first| !first.eq_ignore_ascii_case(".vibe"))
        && !segments.iter().any(|segment| segment.ends_with(['.', ' ']))
}

fn is_check_name(name: &str) -> bool {
    let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    plain && !name.is_empty() && !name.starts_with('-')
}
