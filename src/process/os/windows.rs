use std::io;
use std::path::{Path, PathBuf};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject};
use sysinfo::Process;
use tokio::signal::windows::{CtrlC, ctrl_c};

use super::git_shell;
use crate::model::Exit;
use crate::process::locate;

/// The folder of a Python virtual environment that holds its programs.
pub const VENV_PROGRAMS: &str = "Scripts";
pub const PYTHON: &str = "python";
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Git for Windows ships a POSIX shell, so one config serves every platform.
pub fn shell() -> PathBuf {
    let of_git = || git_shell::beside(&locate("git").ok()?, Path::is_file);
    locate("sh").ok().or_else(of_git).unwrap_or_else(|| "sh".into())
}

/// With a hidden console of its own, a child cannot prompt on ours or receive its Ctrl-C.
pub fn isolate(command: &mut CommandWrap) {
    command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(JobObject);
}

/// Kills the child, because Windows has no signal that asks a process to end.
pub fn ask_to_end(child: &mut dyn ChildWrapper) {
    let _ = child.start_kill();
}

/// Neither says whose a process is here. A parent's pid is kept after it has been reused, and a
/// session is a whole login.
pub fn parent_and_session(_process: &Process) -> (Option<u32>, Option<u32>) {
    (None, None)
}

pub fn pid_namespace() -> Option<u64> {
    None
}

/// A path as git prints it, which here is always UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Makes `dir` and any missing parents. Under the user's profile they are private already.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    std::fs::create_dir_all(dir)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    match link.with_file_name(target).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
}

/// The standard library gives no lasting identity of a file here.
pub fn file_id(_path: &Path) -> Option<(u64, u64)> {
    None
}

/// The machine stays awake until this is dropped, if the system allows it. The request belongs to
/// the calling thread, so Windows drops it with the process.
pub struct KeepAwake {
    _request: Option<keepawake::KeepAwake>,
}

impl KeepAwake {
    pub fn start() -> Self {
        Self { _request: keepawake::Builder::default().idle(true).create().ok() }
    }
}

pub struct Interrupts(CtrlC);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        ctrl_c().map(Self)
    }

    pub async fn next(&mut self) -> Exit {
        self.0.recv().await;
        Exit::Interrupted
    }
}

/// The temporary directory of a Windows user is private already.
pub fn make_private(_dir: &Path) {}
