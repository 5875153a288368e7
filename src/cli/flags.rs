//! The flags that set config keys. Each is one row here, and is validated like its key in a file.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use crate::config::ONLY_KEY;
use crate::model::Setting;
use crate::text;

enum Kind {
    Text(&'static str),
    /// A number, and the factor that turns it into the key's unit.
    Number(&'static str, f64),
    Switch(bool),
    /// `NAME=VALUE`, where the name completes the key.
    Assignment(&'static str),
}

use Kind::{Assignment, Number, Switch, Text};

const COUNT: Kind = Number("N", 1.0);
const MINUTES: Kind = Number("MINUTES", 60_000.0);

/// The flag, its key, its kind and its help.
type Flag = (&'static str, &'static str, Kind, &'static str);

#[rustfmt::skip]
const FLAGS: [(&str, &[Flag]); 6] = [
    ("Agents", &[
        ("claude-model", "claude.model", Text("MODEL"), "Claude's model; \"default\" leaves it to the CLI"),
        ("claude-effort", "claude.effort", Text("EFFORT"), "low, medium, high, xhigh or max"),
        ("codex-model", "codex.model", Text("MODEL"), "Codex's model; \"default\" leaves it to the CLI"),
        ("codex-effort", "codex.effort", Text("EFFORT"), "low, medium, high, xhigh or max"),
        ("codex-sandbox", "codex.sandbox", Text("MODE"), "read-only, workspace-write or danger-full-access"),
        ("role", "roles.", Assignment("ROLE:KEY=VALUE"), "Set one role's provider, model, effort, timeoutMs, mcpServers, baseUrl or apiKeyEnv"),
        ("only", ONLY_KEY, Text("PROVIDER"), "Seat every role on claude, or on codex"),
        ("plan-timeout", "claude.planTimeoutMs", MINUTES, "Time limit of a Claude turn that reads"),
        ("implement-timeout", "claude.implementTimeoutMs", MINUTES, "Time limit of a Claude turn that writes"),
        ("codex-timeout", "codex.timeoutMs", MINUTES, "Time limit of a Codex turn that reads"),
        ("no-codex-session", "codex.persistSession", Switch(false), "Start a fresh Codex thread for every turn"),
        ("compact-above", "context.compactAboveRatio", Number("RATIO", 1.0), "Start the author's conversation afresh at this share of its window"),
        ("no-compact", "context.enabled", Switch(false), "Never start it afresh"),
        ("codex-context-window", "codex.contextWindow", Number("TOKENS", 1.0), "Override the context window that Codex reports"),
    ]),
    ("Rounds", &[
        ("max-plan-rounds", "loop.maxPlanRounds", COUNT, "Most critiques that may block the plan"),
        ("max-review-rounds", "loop.maxReviewRounds", COUNT, "Most reviews that may block the change"),
        ("max-verify-rounds", "loop.maxVerifyRounds", COUNT, "Most fixes for failing gates"),
        ("max-question-rounds", "loop.maxQuestionRounds", COUNT, "Most turns of the answerer"),
        ("p1-tolerance", "loop.p1Tolerance", COUNT, "P1 findings that a round may have and still pass"),
        ("oscillation-threshold", "loop.oscillationThreshold", COUNT, "Stop after this many identical rounds"),
        ("convergence-window", "loop.convergenceWindow", COUNT, "Rounds over which blockers must fall; 1 is off"),
        ("max-parallel", "loop.maxParallel", COUNT, "Most agent turns at one time"),
        ("draft", "loop.draft", Text("WHEN"), "Implement a first plan while it is judged: small, always or never"),
        ("no-codex-answers", "questions.askCodex", Switch(false), "Bring blocking questions straight to you"),
        ("blocking-questions-only", "questions.answerNonBlocking", Switch(false), "Put only blocking questions to the answerer"),
    ]),
    ("Budget", &[
        ("budget", "budget.maxCostUsd", Number("USD", 1.0), "Ceiling on Claude's cost"),
        ("max-tokens", "budget.maxTokens", Number("TOKENS", 1.0), "Ceiling on both agents' tokens; 0 is off"),
        ("plan-share", "budget.planShare", Number("SHARE", 1.0), "Share of each ceiling that a blocked plan may use; 0 is off"),
        ("max-wait-minutes", "budget.maxWaitMinutes", Number("MINUTES", 1.0), "Most time spent waiting for rate limits and outages"),
        ("failover", "budget.failover", Switch(true), "Move a role whose vendor is limited or away to the other"),
        ("no-wait-on-limit", "budget.waitOnRateLimit", Switch(false), "Stop at a rate limit instead of waiting"),
        ("codex-limit-percent", "budget.codexLimitPercent", Number("PERCENT", 1.0), "Start no Codex turn with its window this full; 0 is off"),
        ("no-codex-limits", "codex.readRateLimits", Switch(false), "Do not read Codex's rate-limit window"),
    ]),
    ("Gates", &[
        ("verify-command", "verify.command", Text("COMMAND"), "The shell command that checks the project"),
        ("verify-runs", "verify.runs", COUNT, "Times that a gate has to pass"),
        ("verify-timeout", "verify.timeoutMs", MINUTES, "Time limit of one attempt"),
        ("no-verify", "verify.enabled", Switch(false), "Run no verification gate"),
        ("review-gate", "reviewGates.", Assignment("GATE=MODE"), "Set architecture-plan, validation-adequacy or final-diff to on, off or auto"),
        ("gate", "gates.", Assignment("BOUNDARY=stop"), "Pause at plan-approved, implemented or review-round"),
    ]),
    ("Git", &[
        ("no-branch", "git.useBranch", Switch(false), "Commit on the current branch"),
        ("worktree", "git.worktree", Switch(true), "Work in a worktree, and leave this checkout alone"),
    ]),
    ("Other settings", &[
        ("progress-interval", "progress.intervalMs", Number("SECONDS", 1000.0), "Time between heartbeat lines"),
        ("no-progress", "progress.enabled", Switch(false), "Show no heartbeat and no live lines"),
        ("set", "", Assignment("KEY=VALUE"), "Set any config key, such as git.useBranch=true"),
    ]),
];

/// The settings on the command line, in the order in which they were typed.
#[derive(Default)]
pub struct Flags(pub Vec<Setting>);

impl Flags {
    pub fn has_no_branch(&self) -> bool {
        self.0.iter().any(|flag| flag.key == "git.useBranch" && flag.value == false)
    }
}

/// The flags that make `settings`, quoted for a shell.
pub fn spell(settings: &[Setting]) -> String {
    let spell_one = |Setting { flag, key, value }: &Setting| {
        let mut rows = FLAGS.iter().flat_map(|(_, flags)| *flags);
        let row = rows.find(|(name, ..)| flag.strip_prefix("--") == Some(name));
        let plain = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (flag, text) = match (row, value.as_f64()) {
            (Some((_, _, Switch(_), _)), _) => return flag.clone(),
            (Some((_, _, Number(_, factor), _)), Some(number)) => {
                (flag.as_str(), (number / factor).to_string())
            }
            (Some((_, _, Text(_) | Number(..), _)), _) => (flag.as_str(), plain),
            (Some((_, prefix, Assignment(form), _)), _) => {
                let name = key.strip_prefix(prefix).unwrap_or(key);
                let name = name.replacen('.', ":", usize::from(form.contains(':')));
                // Text that reads as JSON needs its quotes, or it would come back as that JSON.
                let is_json = serde_json::from_str::<Value>(&plain).is_ok();
                let text =
                    if is_json && !key.ends_with(".model") { value.to_string() } else { plain };
                (flag.as_str(), format!("{name}={text}"))
            }
            (None, _) => ("--set", format!("{key}={value}")),
        };
        let joint = if text.starts_with('-') { '=' } else { ' ' };
        format!("{flag}{joint}{}", text::shell_word(&text))
    };
    Vec::from_iter(settings.iter().map(spell_one)).join(" ")
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        FLAGS.iter().fold(command, |command, (heading, flags)| {
            command.args(flags.iter().map(|flag| argument(flag).help_heading(heading)))
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Vec::new();
        for flag @ (name, ..) in FLAGS.iter().flat_map(|(_, flags)| *flags) {
            let positions = matches.indices_of(name).into_iter().flatten();
            let texts = matches.get_many::<String>(name).into_iter().flatten();
            for (position, text) in positions.zip(texts) {
                settings.push((position, setting(flag, text)?));
            }
        }
        settings.sort_by_key(|(position, _)| *position);
        Ok(Self(settings.into_iter().map(|(_, setting)| setting).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

fn argument((name, _, kind, help): &Flag) -> Arg {
    let arg = Arg::new(name).long(name).help(help).action(ArgAction::Append);
    match kind {
        Switch(_) => arg.num_args(0).default_missing_value(""),
        Text(value) | Number(value, _) | Assignment(value) => {
            arg.value_name(value).allow_negative_numbers(true)
        }
    }
}

fn setting((name, key, kind, _): &Flag, text: &str) -> Result<Setting, clap::Error> {
    let (key, value) = match kind {
        Switch(value) => (key.to_string(), Value::from(*value)),
        Text(_) => (key.to_string(), text.into()),
        // Anything but a number is passed on as text, for the config's validation to refuse.
        Number(_, factor) => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            (key.to_string(), number.map_or(text.into(), |number| (number * factor).into()))
        }
        Assignment(form) => {
            let Some((rest, value)) = text.split_once('=') else {
                let problem = format!("--{name} takes {form}, not {text:?}\n");
                return Err(clap::Error::raw(ErrorKind::InvalidValue, problem));
            };
            let key = format!("{key}{}", rest.replacen(':', ".", 1));
            let value = match key.rsplit('.').next() {
                Some("model") => value.into(),
                Some("mcpServers") if !value.starts_with('[') => {
                    value.split_terminator(',').collect()
                }
                _ => serde_json::from_str(value).unwrap_or(value.into()),
            };
            (key, value)
        }
    };
    Ok(Setting { flag: format!("--{name}"), key, value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Sources;

    #[test]
    fn every_flag_changes_its_key() {
        for flag @ (name, _, kind, _) in FLAGS.iter().flat_map(|(_, flags)| *flags) {
            let text = match (*name, kind) {
                ("claude-effort" | "codex-effort", _) => "low",
                ("codex-sandbox", _) => "workspace-write",
                ("only", _) => "codex",
                ("draft", _) => "never",
                ("role", _) => "critic:model=4=a:b",
                ("review-gate", _) => "final-diff=off",
                ("gate", _) => "implemented=stop",
                ("set", _) => "git.commitEachRound=false",
                ("compact-above" | "plan-share", _) => "0.25",
                (_, Number(..)) => "7",
                _ => "x",
            };
            let flags = [setting(flag, text).unwrap()];
            let typed = match kind {
                Switch(_) => format!("--{name}"),
                _ => format!("--{name} {}", text::shell_word(text)),
            };
            assert_eq!(spell(&flags), typed);
            let sources = Sources { user_file: None, project: &Value::Null, flags: &flags };
            let resolved = sources.resolve().unwrap();
            assert!(resolved.changes().any(|(_, _, origin)| origin == flags[0].flag), "--{name}");
        }
    }
}
