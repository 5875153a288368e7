//! `vibe doctor`: the settings that a run would have, and whether it could start.

use serde::Serialize;
use serde_json::Value;

use super::lines::Level;
use super::screen::{BAD, BOLD, DIM, GOOD, PLAIN, Screen};
use crate::agents::{Health, Probe};
use crate::config::{Config, Resolved};
use crate::model::{Goal, Seat};
use crate::text::units;

#[derive(Serialize)]
pub struct Diagnosis<'a> {
    pub ok: bool,
    pub checks: &'a [Probe],
    pub config: &'a Config,
    /// The values that are not the defaults.
    pub changed: Vec<Change<'a>>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Change<'a> {
    key: &'a str,
    value: &'a Value,
    from: &'a str,
}

impl<'a> Diagnosis<'a> {
    pub fn new(resolved: &'a Resolved, checks: &'a [Probe]) -> Self {
        let changed =
            resolved.changes().map(|(key, value, from)| Change { key, value, from }).collect();
        let warnings = [resolved.warnings.clone(), resolved.config.cautions(Goal::Change)].concat();
        let ok = checks.iter().all(|check| check.health != Health::Failed);
        Self { ok, checks, config: &resolved.config, changed, warnings }
    }

    pub fn render(&self) -> Screen {
        let mut screen = Screen::default();
        screen.line(BOLD, "Config");
        if self.changed.is_empty() {
            screen.line(PLAIN, "  All defaults.");
        }
        for Change { key, value, from } in &self.changed {
            screen.put(PLAIN, format!("  {key} = {value}")).line(DIM, format!("  (from {from})"));
        }
        self.warnings.iter().for_each(|warning| Level::Warn.says(warning).put_on(&mut screen));

        screen.heading("Roles");
        for Seat { role, provider, model, effort, timeout, .. } in self.config.seats(Goal::Change) {
            let (agent, timeout) = (format!("{provider}@{model}"), units::duration(timeout));
            screen.line(PLAIN, format!("  {role:12} {agent:22} {effort:7} {timeout}"));
        }

        screen.heading("Checks");
        for Probe { name, health, detail, .. } in self.checks {
            let level = match health {
                Health::Ok => Level::Ok,
                Health::Warning => Level::Warn,
                Health::Failed => Level::Error,
            };
            level.says(format!("{name}: {detail}")).put_on(&mut screen);
        }
        match self.ok {
            true => screen.line(GOOD, "\nReady. No tokens were spent."),
            false => screen.line(BAD, "\nA run would not start. Mend what is marked x."),
        };
        screen
    }
}
