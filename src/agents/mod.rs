//! Claude Code and Codex behind one interface. Nothing outside this module knows either's JSON.

mod claude;
mod codex;
mod watch;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use claude::Billing;
use serde_json::Value;
pub use watch::{TurnFiles, replay};

use crate::config::Config;
use crate::model::{
    Activity, Failure, FailureKind, LimitWindow, Provider, Seat, Timestamp, Turn, TurnResult,
};
use crate::process::{Command, Launcher, Output, ProcessError, locate};
use crate::text;

/// What all calls to an agent's CLI have in common.
#[derive(Clone, Copy)]
pub struct Agents<'a> {
    pub launcher: &'a Launcher,
    pub config: &'a Config,
    /// Where the agent works.
    pub dir: &'a Path,
    pub billing: Billing,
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
    pub started_at: Timestamp,
}

impl<'a> Request<'a> {
    fn for_probe(turn: Turn, seat: &'a Seat, schema: Option<&'a Value>) -> Self {
        let started_at = Timestamp::default();
        Self { turn, seat, resume: None, schema, files: None, records: None, started_at }
    }
}

/// The result of a test, which spends no tokens, of whether a run could start.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Probe {
    pub name: String,
    pub health: Health,
    /// What was found or, for a problem, its cause and remedy.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

impl Health {
    pub fn of(self, name: impl Into<String>, detail: impl Into<String>) -> Probe {
        Probe { name: name.into(), health: self, detail: detail.into() }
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
        let transcript = transcript(request.seat.provider, request.started_at);
        watch::watch(command, files, transcript, self.config.max_quiet(), on_activity).await
    }

    pub async fn read_limits(self, provider: Provider) -> Result<LimitWindow, String> {
        match provider {
            Provider::Claude => Err("it has no call for that".to_owned()),
            Provider::Codex => codex::read_limits(self).await,
        }
    }

    /// Decides how Claude is billed and, unless `skip_probe`, probes the CLIs that `seats` use.
    pub async fn prepare(self, seats: &[Seat], skip_probe: bool) -> (Billing, Vec<Probe>) {
        let seats_on = |provider| Vec::from_iter(seats.iter().filter(|s| s.provider == provider));
        let probe = async |provider, billing| match &seats_on(provider)[..] {
            seats if seats.is_empty() || skip_probe => Vec::new(),
            seats => Self { billing, ..self }.probe(provider, seats).await,
        };
        let claude = async {
            let billing = match seats_on(Provider::Claude).is_empty() {
                true => Billing::Login,
                false => Billing::decide(self.launcher, self.config, self.dir).await,
            };
            (billing, probe(Provider::Claude, billing).await)
        };
        let ((billing, claude), codex) =
            tokio::join!(claude, probe(Provider::Codex, Billing::Login));
        (billing, [claude, codex].concat())
    }

    async fn probe(self, provider: Provider, seats: &[&Seat]) -> Vec<Probe> {
        let name = provider.to_string();
        let program = match locate(&name) {
            Ok(program) => program,
            Err(error) => {
                let other = provider.other();
                let advice = format!(", or seat every role on {other} with --only {other}");
                let advice = if locate(&other.to_string()).is_ok() { &advice } else { "" };
                return vec![Health::Failed.of(name, format!("{error}{advice}."))];
            }
        };
        let version = quick(self.launcher.command(&program).dir(self.dir).arg("--version"));
        let rest = async {
            match provider {
                Provider::Claude => claude::probe(self, seats).await,
                Provider::Codex => codex::probe(self, seats).await,
            }
        };
        let (version, rest) = tokio::join!(version, rest);
        let program = program.display();
        let Some(output) = version.as_ref().ok().filter(|output| output.ending.is_success()) else {
            // The other probes are dropped, because they mean nothing if the program cannot run.
            let problem = format!("{program} --version failed: {}", complaint(&version));
            return vec![Health::Failed.of(name, format!("{problem}. Reinstall it."))];
        };
        let found = format!("{} at {program}", text::headline(&output.text(), 60));
        [vec![Health::Ok.of(name, found)], rest].concat()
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
        let withholds_key = self.billing == Billing::Subscription;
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
        const SIGNS: &str =
            "bwrap: |sandbox-exec: |exec_command failed|execution error: |No suitable shell found";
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
    command.timeout(std::time::Duration::from_secs(20)).sparing_leftovers().output().await
}

fn complaint(result: &Result<Output, ProcessError>) -> String {
    let said = result.as_ref().map_or_else(ProcessError::to_string, Output::complaint);
    text::clip(text::one_line(&said).trim_end_matches('.'), 300)
}

/// Runs a turn's real command line with no prompt: the CLI checks its flags, then gives up.
async fn probe_flags(
    provider: Provider,
    command: Result<Command, Failure>,
    wanted_prompt: &str,
) -> Probe {
    const REJECTIONS: &str = "unknown option|unknown configuration|unknown feature|\
        unexpected argument|invalid|error loading|root/sudo";
    let name = format!("{provider} flags");
    let result = match command {
        Ok(command) => quick(command).await,
        Err(failure) => return Health::Failed.of(name, failure.message),
    };
    let said = complaint(&result);
    // The whole output is searched, because `said` is clipped and may hold only earlier warnings.
    let wants_prompt = |said: &[u8]| String::from_utf8_lossy(said).contains(wanted_prompt);
    let is_accepted = |output: Output| {
        output.ending.is_success() || wants_prompt(&output.stderr) || wants_prompt(&output.stdout)
    };
    let is_rejected = REJECTIONS.split('|').any(|sign| said.to_lowercase().contains(sign));
    if result.is_ok_and(is_accepted) {
        Health::Ok.of(name, "accepted")
    } else if said.contains("root/sudo") {
        let problem = "Claude refuses bypass mode for root, and the implementer needs it. Run vibe \
            as an ordinary user, or move that role with --role implementer:provider=codex.";
        Health::Failed.of(name, problem)
    } else if is_rejected {
        Health::Failed.of(name, format!("{said}. Update {provider}, or mend its config."))
    } else {
        Health::Warning.of(name, format!("could not be checked: {said}"))
    }
}

fn unknown_server(seat: &Seat, name: &str) -> Failure {
    let key = format!("roles.{}.mcpServers", seat.role);
    fatal(format!("{key} names {name:?}, which `{} mcp list` does not have", seat.provider))
}

fn not_logged_in(provider: Provider) -> String {
    format!("not logged in. Run `{}`.", provider.login_command())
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
