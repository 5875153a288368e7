//! Claude Code and Codex behind one interface. Nothing outside this module knows either's JSON.

mod claude;
mod codex;
mod probe;
mod scratch;
mod watch;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use claude::Billing;
pub use probe::{Health, Probe, Readiness};
pub use scratch::Scratch;
use serde_json::Value;
pub use watch::{TurnFiles, replay};

use crate::config::Config;
use crate::model::{
    Activity, Failure, FailureKind, LimitWindow, Provider, Seat, Timestamp, Turn, TurnResult,
};
use crate::process::{Command, Launcher, Output, ProcessError, locate};
use crate::text;

/// The files that an agent reads in its working directory, and that git usually ignores.
pub const LOCAL_FILES: [&str; 3] =
    [".claude/settings.local.json", "CLAUDE.local.md", "AGENTS.override.md"];

/// What all calls to an agent's CLI have in common.
#[derive(Clone, Copy)]
pub struct Agents<'a> {
    pub launcher: &'a Launcher,
    pub config: &'a Config,
    /// Where the agent works.
    pub dir: &'a Path,
    pub setup: &'a Setup,
}

/// What has been found out about the CLIs on this machine, and holds for all their turns.
#[derive(Default)]
pub struct Setup {
    billing: Billing,
    sandbox: claude::Sandbox,
}

pub struct Request<'a> {
    pub turn: Turn,
    pub seat: &'a Seat,
    /// The conversation to continue.
    pub resume: Option<&'a str>,
    pub schema: Option<&'a Value>,
    /// The schema as a file, and the file for the answer, if [`wants_files`].
    pub files: Option<[PathBuf; 2]>,
    /// The folder of the run's records, if it lies outside the directory that the agent works in.
    pub records: Option<PathBuf>,
    /// The only folder that a role which reads may write to.
    pub scratch: Option<&'a Path>,
    /// How long it may be silent outside a tool call.
    pub max_quiet: Option<Duration>,
    pub started_at: Timestamp,
}

impl<'a> Request<'a> {
    fn for_probe(turn: Turn, seat: &'a Seat, schema: Option<&'a Value>) -> Self {
        let (started_at, scratch, max_quiet) = (Timestamp::default(), None, None);
        let (resume, files, records) = (None, None, None);
        Self { turn, seat, resume, schema, files, records, scratch, max_quiet, started_at }
    }
}

impl Agents<'_> {
    /// Takes one turn, and calls `on_activity` whenever the agent produces output.
    pub async fn take_turn(
        self,
        request: &Request<'_>,
        files: TurnFiles,
        on_activity: impl FnMut(&Activity),
    ) -> TurnResult<String> {
        let prepared = match request.seat.provider {
            Provider::Claude => claude::command(self, request),
            Provider::Codex => codex::command(self, request).await.map(|command| (command, None)),
        };
        let (command, _mcp_config) = match prepared {
            Ok(prepared) => prepared,
            Err(_) if self.launcher.cancel.is_cancelled() => return TurnResult::failed(cancelled()),
            Err(failure) => return TurnResult::failed(failure),
        };
        let command = command
            .timeout(request.seat.timeout)
            // This is how a scan tells an agent's commits from the user's.
            .env("GIT_REFLOG_ACTION", format!("vibe {}", request.turn))
            .env("VIBE_ROLE", request.turn.role_name())
            .env("VIBE_TURN", request.turn.to_string());
        let command = request.scratch.into_iter().fold(command, |it, dir| it.env("TMPDIR", dir));
        let transcript = transcript(request.seat.provider, request.started_at);
        let is_in_claude_s_sandbox = request.seat.provider == Provider::Claude
            && !request.turn.writes()
            && self.setup.sandbox.works();
        let mut result =
            watch::watch(command, files, transcript, request.max_quiet, on_activity).await;
        if is_in_claude_s_sandbox {
            self.setup.sandbox.give_up_if_broken(&mut result);
        }
        result
    }

    /// Whether a role that reads may run any command, and not only those known to be harmless.
    pub fn lets_readers_experiment(self, provider: Provider) -> bool {
        provider == Provider::Codex || self.setup.sandbox.works()
    }

    pub async fn read_limits(self, provider: Provider) -> Result<LimitWindow, String> {
        match provider {
            Provider::Claude => Err("it has no call for that".to_owned()),
            Provider::Codex => codex::read_limits(self).await,
        }
    }

    /// The command that opens a read-only copy of a conversation in the CLI's own interface.
    pub async fn discussion(
        self,
        seat: &Seat,
        conversation: &str,
    ) -> Result<(Command, impl Sized + use<>), Failure> {
        match seat.provider {
            Provider::Claude => claude::discussion(self, seat, conversation),
            Provider::Codex => Ok((codex::discussion(self, seat, conversation).await?, None)),
        }
    }

    fn cli(self, provider: Provider) -> Result<Command, Failure> {
        let program = locate(&provider.to_string()).map_err(fatal)?;
        let command = self.launcher.command(program).dir(self.dir);
        let withholds_key = self.setup.billing == Billing::Subscription;
        Ok(if withholds_key { command.env_remove(claude::API_KEY) } else { command })
    }
}

/// Whether the CLI takes its schema from a file and writes its answer to another.
pub fn wants_files(provider: Provider) -> bool {
    provider == Provider::Codex
}

/// Refuses a prompt that the CLI would refuse. Claude's limit is higher than any that vibe makes.
pub fn check_prompt(provider: Provider, prompt: &str) -> Result<(), Failure> {
    const CODEX_LIMIT: usize = 1 << 20;
    if provider == Provider::Codex && prompt.chars().count() > CODEX_LIMIT {
        let size = text::units::bytes(prompt.len() as u64);
        return Err(fatal(format!("its prompt of {size} is more than Codex takes")));
    }
    Ok(())
}

/// Follows one turn's output.
trait Transcript {
    fn read_line(&mut self, line: &str);
    /// Reads any other file that the CLI writes during a turn. Returns whether it has grown.
    fn poll(&mut self) -> bool {
        false
    }
    fn activity(&self) -> &Activity;
    /// Whether a tool call is running. The limit on silence does not apply during one.
    fn is_in_tool(&self) -> bool;
    /// Whether the turn's outcome is known, even if the process has not exited yet.
    fn is_decided(&self) -> bool;
    /// The answer is `Ok(None)` if the output does not say how the turn ended.
    fn finish(self: Box<Self>, stderr: &str) -> TurnResult<Option<String>>;
}

fn transcript(provider: Provider, started_at: Timestamp) -> Box<dyn Transcript> {
    match provider {
        Provider::Claude => Box::new(claude::Stream::default()),
        Provider::Codex => Box::new(codex::Stream::new(codex::home(), started_at)),
    }
}

/// Counts the commands that could not even start, such as in a sandbox that cannot be set up.
#[derive(Default)]
struct Launches {
    tried: u32,
    failed: u32,
    complaint: String,
}

impl Launches {
    fn note(&mut self, output_of_failure: Option<&str>) {
        const SIGNS: &str = "bwrap: |sandbox-exec: |Sandbox is required but|exec_command failed|\
            execution error: |No suitable shell found";
        self.tried += 1;
        let mut lines = output_of_failure.into_iter().flat_map(str::lines).take(10);
        if let Some(line) = lines.find(|line| SIGNS.split('|').any(|sign| line.starts_with(sign))) {
            self.failed += 1;
            self.complaint = text::headline(line, 200);
        }
    }

    fn failure(&self) -> Option<Failure> {
        (self.failed > 0 && self.failed == self.tried)
            .then(|| FailureKind::ToolsBroken.because(&self.complaint))
    }
}

/// Rejects an id that would be taken for a flag when it is passed back to resume a conversation.
fn usable_id(id: String) -> Option<String> {
    (!id.is_empty() && !id.starts_with('-')).then_some(id)
}

async fn quick(command: Command) -> Result<Output, ProcessError> {
    command.timeout(Duration::from_secs(20)).sparing_leftovers().output().await
}

fn complaint(result: &Result<Output, ProcessError>) -> String {
    let said = result.as_ref().map_or_else(ProcessError::to_string, Output::complaint);
    text::clip(text::one_line(&said).trim_end_matches('.'), 300)
}

fn unknown_server(seat: &Seat, name: &str) -> Failure {
    let key = format!("roles.{}.mcpServers", seat.role);
    fatal(format!("{key} names {name:?}, which `{} mcp list` does not have", seat.provider))
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn fatal(error: impl ToString) -> Failure {
    FailureKind::Fatal.because(error.to_string())
}

fn cancelled() -> Failure {
    FailureKind::Cancelled.because("cancelled")
}

fn read_json(path: &Path) -> Value {
    serde_json::from_str(&text::file::read_or_empty(path, 64 << 20)).unwrap_or_default()
}

/// The folder of a CLI's own files: the one that `variable` names, or `default` in the home folder.
fn cli_home(variable: &str, default: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(default)))
}
