//! Reads config files, and tells the user's edits to the project's file from an agent's.

use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

use super::ConfigError;
use crate::model::{ProjectConfig, folders_of};
use crate::text;

pub const PROJECT_FILE: &str = "vibe.config.json";
const SIZE_LIMIT: u64 = 1 << 20;

/// The files of packages are kept under this key of the root's, by their folders. To a reader of the
/// root's settings it is a remark.
pub(super) const PACKAGES: &str = "$packages";

/// The root's file, and those of the folders from there down to `folder`.
pub fn read_project_files(root: &Path, folder: &str) -> Result<Value, ConfigError> {
    gather_project_files(folder, |name| read(&root.join(name)))
}

/// `read` gets each file's path from the root.
pub fn gather_project_files(
    folder: &str,
    read: impl Fn(&str) -> Result<Value, ConfigError>,
) -> Result<Value, ConfigError> {
    let mut project = read(PROJECT_FILE)?;
    for folder in folders_of(folder).chain([folder]).filter(|folder| !folder.is_empty()) {
        let file = read(&format!("{folder}/{PROJECT_FILE}"))?;
        if file.as_object().is_some_and(|file| !file.is_empty()) {
            let mut packages = project[PACKAGES].as_object().cloned().unwrap_or_default();
            packages.insert(folder.to_owned(), file);
            project[PACKAGES] = packages.into();
        }
    }
    Ok(project)
}

/// A file that is missing is an empty object.
pub fn read(path: &Path) -> Result<Value, ConfigError> {
    let text = text::file::read_if_present(path, SIZE_LIMIT)?.unwrap_or_default();
    parse(&path.display().to_string(), &text)
}

/// A file that holds only comments is an empty object.
pub fn parse(name: &str, text: &str) -> Result<Value, ConfigError> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let problem = match jsonc_parser::parse_to_serde_value(text, &options) {
        Ok(Value::Null) => return Ok(Map::new().into()),
        Ok(object @ Value::Object(_)) => return Ok(object),
        Ok(_) => "expected an object such as { \"verify\": { \"command\": \"make test\" } }".into(),
        Err(error) => error.to_string(),
    };
    Err(ConfigError::Syntax { file: name.to_owned(), problem })
}

/// Applies only what has changed in the file since the run last saw it. An agent's earlier edits
/// are already in `last_seen`, so they do not take effect along with the user's.
pub fn follow_user_edits(known: &ProjectConfig, now: Value) -> ProjectConfig {
    let mut in_effect = known.in_effect.clone();
    apply_changes(&mut in_effect, &known.last_seen, &now);
    ProjectConfig { in_effect, last_seen: now }
}

fn apply_changes(target: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    let (Some(before), Some(after), Some(entries)) =
        (before.as_object(), after.as_object(), target.as_object_mut())
    else {
        *target = after.clone();
        return;
    };
    entries.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
    for (key, new) in after {
        let old = before.get(key);
        if old != Some(new) {
            let entry = entries.entry(key).or_insert_with(|| Map::new().into());
            match old {
                Some(old) => apply_changes(entry, old, new),
                None if new.is_object() => apply_changes(entry, &Map::new().into(), new),
                None => *entry = new.clone(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_user_s_edit_does_not_bring_an_agent_s_with_it() {
        let known = ProjectConfig {
            in_effect: json!({"verify": {"command": "make test", "runs": 2}}),
            last_seen: json!({"verify": {"command": "true", "runs": 2}, "loop": {"p1Tolerance": 9}}),
        };
        let edited =
            json!({"verify": {"command": "true"}, "loop": {"p1Tolerance": 9, "maxPlanRounds": 7}});
        let expected = json!({"verify": {"command": "make test"}, "loop": {"maxPlanRounds": 7}});
        assert_eq!(follow_user_edits(&known, edited).in_effect, expected);
    }
}
