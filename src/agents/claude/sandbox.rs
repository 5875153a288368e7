//! Claude's OS sandbox, in which a role that reads may run any command.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::settings::{Settings, main_checkout};
use super::{asking, printing};
use crate::agents::{Agents, Health, Probe, Scratch, complaint, quick};
use crate::model::{FailureKind, Role, Seat, TurnResult};
use crate::process::locate;

/// The user's and the project's settings as Claude has merged them, for as long as its sandbox works.
/// Lists in those cannot be overridden, so whatever they open has to be closed by name.
#[derive(Default)]
pub struct Sandbox(RefCell<Option<Value>>);

impl Sandbox {
    /// Tries the sandbox, unless none of `seats` only reads.
    pub async fn ask(agents: Agents<'_>, seats: &[Seat]) -> (Self, Option<Probe>) {
        let name = "claude sandbox";
        if seats.iter().all(|seat| seat.role == Role::Implementer) {
            return (Self::default(), None);
        }
        match tokio::try_join!(effective_settings(agents), try_bubblewrap(agents)) {
            Ok((settings, ())) => (Self(Some(settings).into()), Some(Health::Ok.of(name, "works"))),
            Err(cause) => {
                let remedy = match cfg!(target_os = "linux") {
                    true => " Install bubblewrap and socat, and allow user namespaces.",
                    false => "",
                };
                let loss = "so the roles that read on Claude cannot run tests or try things";
                let problem = format!("it cannot start, {loss}: {cause}.{remedy}");
                (Self::default(), Some(Health::Warning.of(name, problem)))
            }
        }
    }

    pub fn works(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// The settings for a turn in `dir` that may write only to `scratch`.
    pub fn settings(&self, dir: &Path, scratch: &Path) -> Option<Settings> {
        let effective = self.0.borrow().clone()?;
        let list = |pointer| {
            let items = effective.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
            items.filter_map(Value::as_str)
        };
        let opened = list("/sandbox/filesystem/allowWrite");
        let opened = opened.chain(list("/permissions/additionalDirectories")).map(PathBuf::from);
        let elsewhere = opened.chain(std::env::home_dir()).filter(|it| !scratch.starts_with(it));
        let closed = [dir.to_owned()].into_iter().chain(main_checkout(dir)).chain(elsewhere);
        // A command that the user has excluded from the sandbox would run outside it.
        let rules = |command| [format!("Bash({command})"), format!("Bash({command} *)")];
        let excluded = list("/sandbox/excludedCommands").flat_map(rules);

        let mut settings = strict();
        settings["sandbox"]["filesystem"] =
            json!({ "denyWrite": Vec::from_iter(closed.map(|it| it.display().to_string())) });
        settings.insert("permissions".into(), json!({ "deny": Vec::from_iter(excluded) }));
        Some(settings)
    }

    /// If a turn has shown that the sandbox does not work after all, that turn is taken again, and
    /// all later ones are taken, without it.
    pub fn give_up_if_broken(&self, result: &mut TurnResult<String>) {
        if let Err(failure) = &mut result.answer
            && failure.kind == FailureKind::ToolsBroken
        {
            self.0.take();
            failure.kind = FailureKind::ConversationLost;
            let notice =
                "Claude's sandbox does not work, so its readers go on with read-only commands.";
            result.notices.push(notice.to_owned());
        }
    }
}

/// Hooks are off because they run outside the sandbox.
fn strict() -> Settings {
    let sandbox = json!({
        "enabled": true,
        "failIfUnavailable": true,
        "allowUnsandboxedCommands": false,
        "autoAllowBashIfSandboxed": true,
        "network": { "deniedDomains": ["*"], "strictAllowlist": true },
    });
    Settings::from_iter([("disableAllHooks".into(), true.into()), ("sandbox".into(), sandbox)])
}

/// Claude refuses to start if it lacks what the sandbox needs. Otherwise it says which settings are
/// in effect, where those that an administrator manages outrank ours.
async fn effective_settings(agents: Agents<'_>) -> Result<Value, String> {
    let claude = printing(agents).map_err(|failure| failure.message)?.arg("--strict-mcp-config");
    let claude = claude.args(["--settings", &Value::from(strict()).to_string()]);
    let scratch = Scratch::of(&[&agents.launcher.mark.token.to_string()]);
    scratch.create().await?;
    let claude = claude.env("TMPDIR", scratch.path()).env("CLAUDE_CODE_TMPDIR", scratch.path());
    let result = quick(asking(claude, json!({ "subtype": "get_settings" }))).await;
    scratch.remove().await;
    let said = result.as_ref().map(|output| output.text()).unwrap_or_default();
    let mut lines = said.lines().filter_map(|line| line.parse::<Value>().ok());
    let effective = lines.find_map(|line| line.pointer("/response/response/effective").cloned());
    let Some(effective) = effective else {
        // The rest is advice about a setting that is vibe's own.
        return Err(complaint(&result).split(" · ").next().unwrap_or_default().to_owned());
    };
    let sandbox = &effective["sandbox"];
    let is_strict = sandbox["enabled"] == true
        && sandbox["allowUnsandboxedCommands"] == false
        && sandbox["filesystem"]["disabled"] != true;
    if is_strict { Ok(effective) } else { Err("Claude's settings let commands out of it".into()) }
}

/// Claude checks only that bubblewrap is installed. In a container it often is, and cannot start.
async fn try_bubblewrap(agents: Agents<'_>) -> Result<(), String> {
    let (true, Ok(bubblewrap)) = (cfg!(target_os = "linux"), locate("bwrap")) else {
        return Ok(());
    };
    let trial = ["--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "true"];
    match quick(agents.launcher.command(bubblewrap).args(trial)).await {
        Ok(output) if output.ending.is_success() => Ok(()),
        failed => Err(complaint(&failed)),
    }
}
