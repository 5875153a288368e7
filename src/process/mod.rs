//! The one way to run a child: with no terminal, and with a deadline and bounded buffers.

mod child;
mod command;
mod isolation;
mod machine;
mod mark;
pub mod os;
mod sessions;
mod shim;
mod stopwatch;
mod sweep;
mod table;
mod tail;

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

pub use child::Child;
pub use command::{Command, Ending, Output};
pub use isolation::{Isolation, is_venv};
pub use machine::{host_name, machine_id};
pub use mark::Mark;
pub use os::KeepAwake;
use same_file::Handle;
pub use stopwatch::Stopwatch;
pub use table::{Identity, is_running_in};
pub use tail::Tail;
use tokio_util::sync::CancellationToken;

use crate::model::RunId;

/// What the shell of [`Launcher::shell`] calls itself in its own error messages.
pub const SHELL_NAME: &str = "vibe-sh";

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("{program} is not on PATH. Install it, or point {variable} at it")]
    NotOnPath { program: String, variable: String },
    #[error("{variable} is {value:?}, which is not a program that can be run")]
    BadOverride { variable: String, value: String },
    #[error("cannot run {program}: {cause}")]
    Io { program: String, cause: io::Error },
}

impl ProcessError {
    fn io(program: &str, cause: io::Error) -> Self {
        Self::Io { program: program.to_owned(), cause }
    }
}

/// `$VIBE_<NAME>_BIN` if that is set, else `name` on PATH.
pub fn locate(name: &str) -> Result<PathBuf, ProcessError> {
    let variable = format!("VIBE_{}_BIN", name.to_uppercase().replace('-', "_"));
    let value = std::env::var_os(&variable).filter(|value| !value.is_empty());
    let found =
        which::which(value.as_deref().unwrap_or(name.as_ref())).map_err(|_| match value {
            Some(value) => {
                ProcessError::BadOverride { variable, value: value.display().to_string() }
            }
            None => ProcessError::NotOnPath { program: name.into(), variable },
        })?;
    // The path has to be absolute, because children start in other directories.
    std::path::absolute(found).map_err(|cause| ProcessError::io(name, cause))
}

/// Makes commands that carry a run's marks and end when it is cancelled.
#[derive(Clone, Debug, Default)]
pub struct Launcher {
    pub run_id: Option<RunId>,
    pub mark: Mark,
    pub cancel: CancellationToken,
    /// Set for the children that work in a run's worktree.
    pub isolation: Option<Arc<Isolation>>,
}

impl Launcher {
    pub fn cancelled_by(&self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self.clone() }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        static CHILDREN: AtomicU32 = AtomicU32::new(0);
        let mark = self.mark.for_child(CHILDREN.fetch_add(1, Ordering::Relaxed));
        let shim::Target { program, args } = shim::resolve(Path::new(&program));
        let command = Command::new(program.as_ref(), mark, self.cancel.clone()).args(args);
        // A git hook or an agent that started vibe sets these, and they would mislead its children.
        let inherited = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE CLAUDECODE VIBE_ROLE VIBE_TURN";
        let command = inherited.split(' ').fold(command, Command::env_remove);
        let command = match &self.isolation {
            Some(isolation) => isolation.apply(command),
            None => command,
        };
        match &self.run_id {
            Some(id) => command.env("VIBE_RUN_ID", id.as_str()),
            None => command,
        }
    }

    /// A shell script whose two output streams arrive as one, in order.
    pub fn shell(&self, script: &str) -> Command {
        self.command(os::shell()).args(["-c", &format!("exec 2>&1; {script}"), SHELL_NAME])
    }
}

/// Whether vibe's output may be redirected to this file. If the output goes into a pipe, an empty
/// file in the current directory counts too, because `tee` may have just created it.
pub fn may_take_our_output(path: &Path) -> bool {
    let Some(Ok(file)) = path.is_file().then(|| Handle::from_path(path)) else { return false };
    let is_it = |other: io::Result<Handle>| other.is_ok_and(|other| other == file);
    let awaits_a_pipe = !io::stdout().is_terminal()
        && path.metadata().is_ok_and(|file| file.len() == 0)
        && std::env::current_dir().ok().as_deref() == path.parent();
    awaits_a_pipe || is_it(Handle::stdout()) || is_it(Handle::stderr())
}
