//! Keeps a Mac or a Linux machine from going to sleep, through the system's own program for that.

use std::path::Path;
use std::process::Stdio;

use tokio::task::JoinHandle;

use crate::process::{Launcher, ProcessError, locate};

/// The program, and the sets of arguments to try in turn.
#[cfg(target_os = "macos")]
const INHIBITOR: (&str, &[&[&str]]) = ("caffeinate", &[&["-i"]]);

/// Blocking sleep may need a password, and older versions have no flag that keeps them from asking.
/// Any user may block idleness, but fewer desktops take notice of that.
#[cfg(not(target_os = "macos"))]
const INHIBITOR: (&str, &[&[&str]]) = (
    "systemd-inhibit",
    &[
        &["--what=sleep", "--no-ask-password", "--who=vibe", "--why=A run is working"],
        &["--what=idle", "--who=vibe", "--why=A run is working"],
    ],
);

/// The machine stays awake until this is dropped, if the system allows it.
pub struct KeepAwake(JoinHandle<()>);

impl KeepAwake {
    pub fn start() -> Self {
        Self(tokio::spawn(async {
            if let Err(error) = inhibit().await {
                tracing::debug!(%error, "cannot keep the machine awake");
            }
        }))
    }
}

impl Drop for KeepAwake {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The inhibitor holds for as long as its command runs. That command is `cat`, reading a pipe that
/// only vibe has open, so it ends with vibe even after SIGKILL.
async fn inhibit() -> Result<(), ProcessError> {
    let (name, attempts) = INHIBITOR;
    let program = locate(name)?;
    for args in attempts {
        // The launcher is not the run's, so that this is never counted among the run's children.
        let command = Launcher::default().command(&program).args(*args).arg("cat");
        let command = command.dir(Path::new("/"));
        let mut child = command.spawn(Stdio::piped(), Stdio::null(), Stdio::null())?;
        let _pipe = child.stdin();
        let status = child.exit().await;
        child.end().await;
        if status.is_ok_and(|status| status.success()) {
            break;
        }
    }
    Ok(())
}
