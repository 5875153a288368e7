use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use sysinfo::{Pid, Process};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use super::inhibitor::KeepAwake;
use crate::model::Exit;

/// The folder of a Python virtual environment that holds its programs.
pub const VENV_PROGRAMS: &str = "bin";
pub const PYTHON: &str = "python3";

pub fn shell() -> PathBuf {
    "/bin/sh".into()
}

/// In a session of its own, a child cannot prompt on the terminal or be stopped by it.
pub fn isolate(command: &mut CommandWrap) {
    command.wrap(ProcessSession);
}

pub fn ask_to_end(child: &mut dyn ChildWrapper) {
    let _ = child.signal(libc::SIGTERM);
}

pub fn parent_and_session(process: &Process) -> (Option<u32>, Option<u32>) {
    (process.parent().map(Pid::as_u32), process.session_id().map(Pid::as_u32))
}

/// Only Linux has pid namespaces. Elsewhere there is no such file.
pub fn pid_namespace() -> Option<u64> {
    file_id(Path::new("/proc/self/ns/pid")).map(|(_, inode)| inode)
}

/// A path as git prints it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Makes `dir` and any missing parents, for their owner alone.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// The device and the inode.
pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// The signals that ask vibe to stop.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Exit::HungUp,
        }
    }
}

/// Whether SIGHUP is ignored. If so, vibe must not listen for it, as that would undo `nohup`.
#[expect(unsafe_code, reason = "std cannot read a signal's disposition")]
fn is_under_nohup() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Gives this user, and no other, every right to a directory, if that is allowed.
pub fn make_private(dir: &Path) {
    let _ = std::fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
}
