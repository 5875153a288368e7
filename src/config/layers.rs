//! Lays files and flags over the defaults, and remembers where each value came from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::project::{self, PACKAGES, PROJECT_FILE};
use super::settings::{Config, Sandbox};
use crate::model::{Role, Setting};
use crate::text;

/// The pseudo-key of `--only`, which moves every role at once.
pub const ONLY_KEY: &str = "roles.*.provider";
const AUDITOR: &str = "roles.auditor";

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Unreadable(#[from] text::file::ReadError),
    #[error("{file}: {problem}")]
    Syntax { file: String, problem: String },
    #[error("{origin}: {key}: {problem}")]
    Value { origin: String, key: String, problem: String },
}

pub struct Sources<'a> {
    pub user_file: Option<PathBuf>,
    /// The contents of the project's file.
    pub project: &'a Value,
    pub flags: &'a [Setting],
}

#[derive(Debug)]
pub struct Resolved {
    pub config: Config,
    /// The file or flag that last set each `section.key`.
    pub origins: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    merged: Value,
}

pub fn user_file() -> Option<PathBuf> {
    let xdg =
        std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("vibe/config.json"))
}

/// The saved flags followed by the new ones, without the saved flags that a new one replaces.
pub fn merge_flags(saved: &[Setting], new: &[Setting]) -> Vec<Setting> {
    let is_set_again = |old: &Setting| {
        // Flags that set a provider are never dropped. Their order matters, because `--only` also
        // clears the model and server of each role whose provider it changes.
        let moves_a_role = old.key.ends_with(".provider");
        !moves_a_role && new.iter().any(|setting| setting.key == old.key)
    };
    saved.iter().filter(|old| !is_set_again(old)).chain(new).cloned().collect()
}

/// The keys whose values differ between two resolved configs. Empty if `before` is null.
pub fn changed_keys(before: &Value, after: &Value) -> Vec<String> {
    let mut changed = Vec::new();
    for (section, values) in entries_of(after).filter(|_| !before.is_null()) {
        // A key that an earlier release did not have has not been changed by anyone.
        let is_new = |key: &String| section != "toolchain" && before[section].get(key).is_none();
        let differing = entries_of(values)
            .filter(|(key, value)| !is_new(key) && before[section][key] != **value);
        changed.extend(differing.map(|(key, _)| format!("{section}.{key}")));
    }
    changed
}

fn entries_of(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The gates that a package's file names run in its `folder`.
fn with_own_folder(mut file: Value, folder: Option<&String>) -> Value {
    let verify = &file["verify"];
    if let Some(folder) =
        folder.filter(|_| !verify["command"].is_null() || !verify["gates"].is_null())
    {
        let below = verify["folder"].as_str().map(|below| format!("/{below}")).unwrap_or_default();
        file["verify"]["folder"] = format!("{folder}{below}").into();
    }
    file
}

impl Sources<'_> {
    pub fn resolve(&self) -> Result<Resolved, ConfigError> {
        let config = Config::default();
        let merged = json!(config);
        let mut resolved =
            Resolved { config, origins: BTreeMap::new(), warnings: Vec::new(), merged };
        if let Some(path) = &self.user_file {
            resolved.lay_file(&path.display().to_string(), &project::read(path)?)?;
        }
        let mut files =
            Vec::from_iter(entries_of(&self.project[PACKAGES]).map(|(at, file)| (Some(at), file)));
        files.push((None, self.project));
        files.sort_by_key(|(folder, _)| *folder);
        for (folder, file) in files {
            let name = folder.map_or(PROJECT_FILE.to_owned(), |at| format!("{at}/{PROJECT_FILE}"));
            let file = resolved.without_privileged_keys(&name, file.clone());
            resolved.lay_file(&name, &with_own_folder(file, folder))?;
        }
        for setting in self.flags {
            resolved.lay_flag(setting)?;
        }
        resolved.seat_auditor()?;
        let conflict = resolved.config.check_conflict().or(resolved.config.role_conflict());
        let Some((key, problem)) = conflict else { return Ok(resolved) };
        let origin = resolved.origins.iter().find(|(known, _)| key.starts_with(*known));
        Err(invalid(origin.map_or(PROJECT_FILE, |(_, origin)| origin), &key, problem.to_owned()))
    }
}

impl Resolved {
    /// Each `section.key` that is not at its default, with its value and where that came from.
    pub fn changes(&self) -> impl Iterator<Item = (&str, &Value, &str)> {
        let defaults = json!(Config::default());
        self.origins.iter().filter_map(move |(name, origin)| {
            let (section, key) = name.split_once('.')?;
            let value = &self.merged[section][key];
            (*value != defaults[section][key]).then_some((name.as_str(), value, origin.as_str()))
        })
    }

    /// An auditor that nobody has named has the reviewer's seat. Whoever moves the reviewer to keep
    /// the code away from a vendor, or for want of a login there, means the auditor too.
    fn seat_auditor(&mut self) -> Result<(), ConfigError> {
        if self.origins.contains_key(AUDITOR) || !self.origins.contains_key("roles.reviewer") {
            return Ok(());
        }
        let mut options = self.role_options("reviewer");
        options.remove("mcpServers");
        self.set("roles", "auditor", options.into(), "the reviewer");
        self.validate("the reviewer")
    }

    /// Drops the keys that a repository's own file may not set. A repository that was just cloned
    /// must not be able to widen a sandbox, or to send code and API keys to another server.
    fn without_privileged_keys(&mut self, origin: &str, mut file: Value) -> Value {
        let mut refuse = |file: &mut Value, parent: &str, key: &str| {
            let section = file.pointer_mut(parent).and_then(Value::as_object_mut);
            if section.and_then(|section| section.remove(key)).is_some() {
                let name = format!("{}.{key}", parent[1..].replace('/', "."));
                self.warnings.push(format!(
                    "{origin}: {name} is ignored: only your own config or a flag may set that."
                ));
            }
        };
        let sandbox = Sandbox::deserialize(&file["codex"]["sandbox"]);
        if sandbox.is_ok_and(|sandbox| sandbox > self.config.codex.sandbox) {
            refuse(&mut file, "/codex", "sandbox");
        }
        for role in Role::ALL {
            refuse(&mut file, &format!("/roles/{role}"), "baseUrl");
            refuse(&mut file, &format!("/roles/{role}"), "apiKeyEnv");
        }
        file
    }

    fn lay_file(&mut self, origin: &str, file: &Value) -> Result<(), ConfigError> {
        let is_remark = |key: &str| key.starts_with(['$', '/', '_']);
        let mut changed = false;
        for (section, entries) in entries_of(file).filter(|(key, _)| !is_remark(key)) {
            if self.merged.get(section).is_none() {
                self.warnings.push(format!("{origin}: {section}: {}", self.unknown(section)));
                continue;
            }
            let Some(entries) = entries.as_object() else {
                let problem = format!("expected an object, found {entries}");
                return Err(invalid(origin, section, problem));
            };
            if section == "verify" {
                self.make_way_for_check_keys(entries);
            }
            for (key, value) in entries.iter().filter(|(key, _)| !is_remark(key)) {
                if self.accepts(section, key) {
                    self.set(section, key, value.clone(), origin);
                    changed = true;
                } else {
                    let name = format!("{section}.{key}");
                    self.warnings.push(format!("{origin}: {name}: {}", self.unknown(&name)));
                }
            }
        }
        if changed { self.validate(origin) } else { Ok(()) }
    }

    /// `verify.command` and `verify.gates` exclude each other, so a file that sets one of them
    /// clears the other, which an earlier file may have set.
    fn make_way_for_check_keys(&mut self, verify: &Map<String, Value>) {
        for (key, rival) in [("command", "gates"), ("gates", "command")] {
            if verify.get(key).is_some_and(|value| !value.is_null()) {
                self.merged["verify"][rival] = Value::Null;
            }
        }
    }

    fn lay_flag(&mut self, setting: &Setting) -> Result<(), ConfigError> {
        const VENDOR_KEYS: [&str; 3] = ["model", "baseUrl", "apiKeyEnv"];
        let Setting { flag, key: name, value } = setting;
        match name.splitn(3, '.').collect::<Vec<_>>()[..] {
            _ if name == ONLY_KEY => {
                let follows_reviewer = !self.origins.contains_key(AUDITOR);
                let roles =
                    Role::ALL.into_iter().filter(|it| *it != Role::Auditor || !follows_reviewer);
                for role in roles.map(|role| role.to_string()) {
                    let mut options = self.role_options(&role);
                    // A model or server that was chosen for one vendor means nothing to the other.
                    if options.insert("provider".into(), value.clone()).as_ref() != Some(value) {
                        options.retain(|key, _| !VENDOR_KEYS.contains(&key.as_str()));
                        self.set("roles", &role, options.into(), flag);
                    }
                }
            }
            ["roles", role, key] => {
                if role == "auditor" && key != "provider" {
                    self.seat_auditor()?;
                }
                let mut options = self.role_options(role);
                options.insert(key.to_owned(), value.clone());
                self.set("roles", role, options.into(), flag);
            }
            [section, key] if self.accepts(section, key) => {
                self.set(section, key, value.clone(), flag)
            }
            _ => return Err(invalid(flag, name, self.unknown(name))),
        }
        self.validate(flag)
    }

    fn set(&mut self, section: &str, key: &str, value: Value, origin: &str) {
        self.merged[section][key] = value;
        self.origins.insert(format!("{section}.{key}"), origin.to_owned());
    }

    /// The role in its object form, so that a flag can patch one key of it.
    fn role_options(&self, role: &str) -> Map<String, Value> {
        match &self.merged["roles"][role] {
            Value::Object(options) => options.clone(),
            provider => Map::from_iter([("provider".to_owned(), provider.clone())]),
        }
    }

    /// Any role name is accepted here, so that a misspelt one fails validation. A mere warning
    /// would let the wrong agent run.
    fn accepts(&self, section: &str, key: &str) -> bool {
        matches!(section, "toolchain" | "roles") || self.merged[section].get(key).is_some()
    }

    fn unknown(&self, name: &str) -> String {
        let mut known = Vec::new();
        for (section, values) in entries_of(&self.merged) {
            known.push((section.as_str(), section.clone()));
            let keys = entries_of(values).map(|(key, _)| key.as_str());
            known.extend(keys.map(|key| (key, format!("{section}.{key}"))));
        }
        // The right key in the wrong section is the likeliest mistake, then a typo.
        let (section, last) = name.rsplit_once('.').unwrap_or(("", name));
        let misplaced = known.iter().find(|(key, _)| *key == last);
        let siblings =
            known.iter().filter(|(key, full)| *full == format!("{section}.{key}") || full == key);
        let misspelt = text::nearest(last, siblings.clone().map(|(key, _)| *key));
        match misplaced.or(siblings.into_iter().find(|(key, _)| Some(*key) == misspelt)) {
            Some((_, meant)) => format!("unknown key. Did you mean {meant}?"),
            None => "unknown key. `vibe schema` lists them all.".to_owned(),
        }
    }

    fn validate(&mut self, origin: &str) -> Result<(), ConfigError> {
        self.config = serde_path_to_error::deserialize(&self.merged).map_err(|error| {
            let problem = error.inner().to_string().replace("unknown variant", "unknown value");
            invalid(origin, &error.path().to_string(), problem.replace(" field ", " key "))
        })?;
        // Serializing again normalizes the values, so that `25e6` equals the default `25000000`.
        self.merged = json!(self.config);
        Ok(())
    }
}

fn invalid(origin: &str, key: &str, problem: String) -> ConfigError {
    ConfigError::Value { origin: origin.to_owned(), key: key.to_owned(), problem }
}

#[cfg(test)]
mod tests;
