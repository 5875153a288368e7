//! `claude -p`: its command line.

mod billing;
mod sandbox;
mod settings;
mod stream;

pub use billing::{Billing, probe_login};
pub use sandbox::Sandbox;
use serde_json::{Value, json};
use settings::{Settings, billing_settings, granted_servers, restrictions, with_settings};
pub use stream::Stream;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::probe::probe_flags;
use super::{Agents, Probe, Request};
use crate::model::{Failure, Provider, Role, Seat, Turn, Write};
use crate::process::Command;

pub const API_KEY: &str = "ANTHROPIC_API_KEY";

/// Listing the tools leaves out sub-agents and timers, which would keep the process from exiting.
const WRITER_TOOLS: &str = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,Skill,WebSearch,WebFetch";
const READER_TOOLS: &str = "Bash,Read,Glob,Grep,Skill,WebSearch,WebFetch";
/// Those that need no sandbox. A skill may grant itself commands, so it is not among them.
const HARMLESS_TOOLS: &str = "Read,Glob,Grep,WebSearch,WebFetch";

/// What a turn may do.
enum Reach {
    Everything,
    /// Any command, in the OS sandbox that these settings describe.
    Sandbox(Settings),
    /// The commands that Claude knows to be read-only.
    HarmlessCommands,
}

/// The command, and the temporary MCP config file that must exist until the command ends.
type Prepared = (Command, Option<NamedTempFile>);

pub fn command(agents: Agents, request: &Request) -> Result<Prepared, Failure> {
    // Without partial messages, Claude prints nothing while it thinks or writes a long answer.
    let print = printing(agents)?.arg("--include-partial-messages");
    // A new conversation always gets a fresh id, because Claude may refuse the id of a failed
    // attempt both as a new session and as one to resume.
    let mut command = match request.resume {
        Some(id) => print.args(["--resume", id]),
        None => print.args(["--session-id", &Uuid::new_v4().to_string()]),
    };
    if let Some(schema) = request.schema {
        command = command.args(["--json-schema", &schema.to_string()]);
    }
    let reach = match request.scratch.and_then(|dir| agents.setup.sandbox.settings(agents.dir, dir))
    {
        _ if request.turn.writes() => Reach::Everything,
        Some(settings) => Reach::Sandbox(settings),
        None => Reach::HarmlessCommands,
    };
    // The sandbox would take an added directory for one that may be written to.
    if let (Some(dir), false) = (&request.records, matches!(reach, Reach::Sandbox(_))) {
        command = command.arg("--add-dir").arg(dir);
    }
    if let Some(dir) = request.scratch {
        command = command.env("CLAUDE_CODE_TMPDIR", dir);
    }
    let command = command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    seated(agents, command, request.seat, reach)
}

fn printing(agents: Agents) -> Result<Command, Failure> {
    Ok(agents.cli(Provider::Claude)?.args(["-p", "--output-format", "stream-json", "--verbose"]))
}

/// Has Claude answer one request about itself, which involves no model.
fn asking(command: Command, request: Value) -> Command {
    let line = json!({ "type": "control_request", "request_id": "1", "request": request });
    let command = command.args(["--input-format", "stream-json", "--no-session-persistence"]);
    command.input(format!("{line}\n").into())
}

pub fn discussion(agents: Agents, seat: &Seat, conversation: &str) -> Result<Prepared, Failure> {
    let fork = agents.cli(Provider::Claude)?.args(["--resume", conversation, "--fork-session"]);
    seated(agents, fork, seat, Reach::HarmlessCommands)
}

/// Adds the seat's model and permissions. Every turn needs them, as a resumed session forgets them.
fn seated(agents: Agents, base: Command, seat: &Seat, reach: Reach) -> Result<Prepared, Failure> {
    let mut command = base
        .args(seat.model_flag().into_iter().flat_map(|model| ["--model", model]))
        .args(["--effort", &seat.effort.to_string(), "--strict-mcp-config"]);
    let mcp_config = granted_servers(agents, seat)?;
    if let Some(file) = &mcp_config {
        command = command.arg("--mcp-config").arg(file.path());
    }
    // The settings are merged into one flag, because Claude only reads the last `--settings`.
    let mut settings = billing_settings(agents);
    let (own_settings, allowed) = match reach {
        Reach::Everything => {
            let command = with_settings(command, settings)
                .args(["--permission-mode", "bypassPermissions", "--tools", WRITER_TOOLS])
                .args(["--disallowedTools", "Bash(git push *)"]);
            return Ok((command, mcp_config));
        }
        // Unless Bash is allowed outright, loops and substitutions are denied even in the sandbox.
        Reach::Sandbox(settings) => (settings, READER_TOOLS),
        Reach::HarmlessCommands => (restrictions(agents.dir), HARMLESS_TOOLS),
    };
    settings.extend(own_settings);
    let servers: String = seat.mcp_servers.iter().map(|name| format!(",mcp__{name}")).collect();
    // Plan mode would let a classifier decide which commands run, whereas `dontAsk` denies whatever
    // is neither allowed nor known to be read-only.
    let command = with_settings(command, settings)
        .args(["--permission-mode", "dontAsk", "--tools", READER_TOOLS])
        .args(["--allowedTools", &format!("{allowed}{servers}")]);
    Ok((command, mcp_config))
}

pub async fn probe(agents: Agents<'_>, seats: &[Seat]) -> Vec<Probe> {
    let writer = seats.iter().find(|seat| seat.role == Role::Implementer);
    let Some(seat) = writer.or(seats.first()) else { return Vec::new() };
    let turn =
        if writer.is_some() { Turn::Write(Write::Implement) } else { Turn::Plan { round: 0 } };
    let schema = json!({ "type": "object" });
    let request = Request::for_probe(turn, seat, Some(&schema));
    let grants = seats.iter().try_for_each(|seat| granted_servers(agents, seat).map(drop));
    let (command, _mcp_config) = match grants.and_then(|()| command(agents, &request)) {
        // Hooks run even without a prompt, so turn them off. Reading roles already have them off.
        Ok((command, file)) if turn.writes() => {
            let command = command.args(["--settings", r#"{"disableAllHooks":true}"#]);
            // Where bypass mode is disabled, Claude starts in another and says nothing unless asked.
            let bypass = json!({ "subtype": "set_permission_mode", "mode": "bypassPermissions" });
            (Ok(asking(command, bypass)), file)
        }
        Ok((command, file)) => (Ok(command), file),
        Err(failure) => (Err(failure), None),
    };
    let flags = probe_flags(Provider::Claude, command, "Input must be provided");
    let (flags, login) = tokio::join!(flags, probe_login(agents, seats));
    vec![login, flags]
}
