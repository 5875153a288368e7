//! The command line: one file for each command, and errors turned into exit codes.

mod answer;
mod clean;
mod diff;
mod doctor;
mod flags;
mod fork;
mod gate;
mod init;
mod input;
mod invocation;
mod landing;
mod list;
mod reopening;
mod resume;
mod review;
mod run;
mod show;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use serde::Serialize;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::engine::Workspace;
use crate::landing::LandingError;
use crate::model::{Event, EventKind, Exit, Goal, RunState, Spend, Status, Stop, Timestamp};
use crate::store::{Commands, RunDir};
use crate::view::summary::Scene;
use crate::view::{Console, Mode, Screen, print_json};

const EXAMPLES: &str = "\
Examples:
  vibe run \"Add rate limiting to the upload endpoint\"
  gh issue view 12 | vibe run -
  vibe plan \"Move sessions to Redis\"     then: vibe resume --implement
  vibe review --base main                judge work that you already have
  vibe diff                              then: vibe merge, or vibe pr
  vibe doctor                            check the setup, for free

Exit codes:
  0  done                        4  over budget
  1  error                       5  rate limited
  2  needs your input            6  a precondition is not met
  3  not converging              7  done, but unverified
  130  interrupted. Every stop can be resumed.";

/// Takes a task through plan, critique, implement, verify and review with Claude Code and Codex,
/// and stops only when it needs you.
#[derive(Parser)]
#[command(name = "vibe", version, after_help = EXAMPLES, args_override_self = true, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args)]
#[command(next_display_order = 900)]
struct Global {
    /// Work in this directory, which may be anywhere in the repository
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Print only warnings and the summary
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Print every detail, with diagnostics on stderr (VIBE_LOG filters them)
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Take a task to a verified and reviewed change on its own branch
    Run(run::RunArgs),
    /// Stop once the plan has passed its critique
    Plan(run::RunArgs),
    /// Verify and review work that already exists
    Review(review::ReviewArgs),
    /// Carry on with a run that has stopped
    Resume(resume::ResumeArgs),
    /// Answer a run's open questions
    Answer(answer::AnswerArgs),
    /// Show a run's change through git's pager
    Diff(diff::DiffArgs),
    /// Land a finished run on the branch that it started from
    Merge(landing::MergeArgs),
    /// Push a run's branch, and open or update its pull request with gh
    Pr(landing::PrArgs),
    /// Remove a run with its branch and worktree, and put your files back
    Discard(landing::DiscardArgs),
    /// Start a new run from a checkpoint of another
    Fork(fork::ForkArgs),
    /// See, waive, retry or take over a run's review gates
    #[command(subcommand)]
    Gate(gate::GateCommand),
    /// Tell a run's story
    Show(show::ShowArgs),
    /// List the runs, newest first
    List(JsonFlag),
    /// Sum up rounds, time and tokens over all runs
    Stats(JsonFlag),
    /// Preview the config, and check that a run could start
    Doctor(doctor::DoctorArgs),
    /// Write a vibe.config.json with the gates that are detected
    Init,
    /// Remove the worktrees of finished runs, and the refs of deleted ones
    Clean,
    /// Print the JSON Schema of the config
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct JsonFlag {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// An error that ends the process with an exit code other than 1.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
struct Refusal(Stop);

/// The error for a precondition that is not met.
fn unmet(problem: impl Into<String>) -> anyhow::Error {
    Refusal(Exit::Precondition.because(problem)).into()
}

/// Prints `document` as JSON if that was asked for, and otherwise as `render` lays it out.
fn print<T: Serialize>(json: bool, document: &T, render: impl FnOnce(&T) -> Screen) {
    if json { print_json(document) } else { render(document).print() }
}

/// Reads one line from the user. Returns `None` at the end of the input.
fn ask(prompt: &str) -> Result<Option<String>> {
    loop {
        Screen::prompt(prompt);
        let line =
            std::io::stdin().lines().next().transpose().context("cannot read your answer")?;
        match line {
            // The terminal passes such keys on as escapes, so the line is not what the user meant.
            Some(line) if line.contains('\x1b') => Screen::say(
                "Arrow keys do not work here, but Backspace does. Please type that again.",
            ),
            line => return Ok(line.map(|line| line.trim().to_owned())),
        }
    }
}

pub fn main() -> Exit {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // clap would exit with 2 for a usage error, but for vibe that means "needs your input".
            return if error.use_stderr() { Exit::Error } else { Exit::Done };
        }
    };
    let Some(command) = cli.command else {
        let _ = Cli::command().print_help();
        return Exit::Done;
    };
    start_diagnostics(cli.global.verbose);
    let streams_json = command.streams_json();
    execute(&cli.global, command).unwrap_or_else(|error| {
        let exit = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(Refusal(stop)), _) => stop.exit,
            (_, Some(LandingError::Refused(_))) => Exit::Precondition,
            _ => Exit::Error,
        };
        let message = format!("{error:#}");
        Screen::complain(&message);
        if streams_json {
            let (exit_code, status, spent) = (exit.code(), Status::Error, Spend::default());
            let (run_id, branch, questions) = (None, None, Vec::new());
            let kind = EventKind::RunEnded {
                run_id,
                exit_code,
                status,
                message,
                branch,
                questions,
                spent,
            };
            Console::new(Mode::Json, false).show(&Event { at: Timestamp::now(), kind });
        }
        exit
    })
}

fn execute(global: &Global, command: Command) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(global, args, Goal::Change).await,
            Command::Plan(args) => run::run(global, args, Goal::Plan).await,
            Command::Review(args) => review::review(global, args).await,
            Command::Resume(args) => resume::resume(global, args).await,
            Command::Answer(args) => answer::answer(global, args).await,
            Command::Diff(args) => diff::diff(global, args).await,
            Command::Merge(args) => landing::merge(global, args).await,
            Command::Pr(args) => landing::pr(global, args).await,
            Command::Discard(args) => landing::discard(global, args).await,
            Command::Fork(args) => fork::fork(global, args).await,
            Command::Gate(command) => gate::gate(global, command).await,
            Command::Show(args) => show::show(global, args).await,
            Command::List(JsonFlag { json }) => list::list(global, json),
            Command::Stats(JsonFlag { json }) => list::stats(global, json),
            Command::Doctor(args) => doctor::doctor(global, args).await,
            Command::Init => init::init(global),
            Command::Clean => clean::clean(global).await,
            Command::Schema => {
                print_json(&Config::schema());
                Ok(Exit::Done)
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "vibe", &mut script);
                Screen::say(String::from_utf8_lossy(&script).trim_end());
                Ok(Exit::Done)
            }
        }
    });
    // Mirroring a large archive may still be going on, and is safe to abandon.
    runtime.shutdown_background();
    result
}

impl Command {
    fn streams_json(&self) -> bool {
        match self {
            Self::Run(args) | Self::Plan(args) => args.invocation.json,
            Self::Review(args) => args.invocation.json,
            Self::Resume(args) => args.invocation.json,
            _ => false,
        }
    }
}

impl Global {
    /// Opens the checkout that the directory is in, for commands that work on the code.
    fn checkout(&self) -> Result<Workspace> {
        Ok(Workspace::open(self.dir())?)
    }

    /// Opens the checkout that holds the runs, even from inside a run's worktree.
    fn workspace(&self) -> Result<Workspace> {
        Ok(Workspace::with_runs(self.dir())?)
    }

    /// The commands for `run`, as they have to be typed where the user is.
    fn commands(&self, run: &RunDir) -> Commands {
        run.commands().in_dir(self.cwd.as_deref())
    }

    fn scene<'a>(&self, state: &'a RunState, config: &'a Config, run: &'a RunDir) -> Scene<'a> {
        let (commands, flags) = (self.commands(run), flags::spell(&state.flags));
        let cwd = std::env::current_dir().unwrap_or_default();
        Scene { state, config, run, cwd, commands, flags }
    }

    fn dir(&self) -> &Path {
        self.cwd.as_deref().unwrap_or(".".as_ref())
    }

    fn mode(&self, json: bool) -> Mode {
        match () {
            _ if json => Mode::Json,
            _ if self.quiet => Mode::Quiet,
            _ if self.verbose => Mode::Verbose,
            _ => Mode::Normal,
        }
    }
}

fn start_diagnostics(verbose: bool) {
    let filter = std::env::var("VIBE_LOG").ok().filter(|filter| !filter.is_empty());
    let Some(filter) = filter.or(verbose.then(|| "debug".into())) else { return };
    match filter.parse::<Targets>() {
        Ok(targets) => {
            let layer = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
            tracing_subscriber::registry().with(layer).with(targets).init();
        }
        Err(error) => {
            Screen::complain(format!("VIBE_LOG is ignored: {error}. Try VIBE_LOG=debug."))
        }
    }
}
