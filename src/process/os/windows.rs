use std::io;
use std::path::{Path, PathBuf};

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject};
use tokio::signal::windows::{CtrlC, ctrl_c};

use crate::model::Exit;

pub fn isolate(command: &mut CommandWrap) {
    command.wrap(JobObject);
}

/// Kills the child, because Windows has no signal that asks a process to end.
pub fn ask_to_end(child: &mut dyn ChildWrapper) {
    let _ = child.start_kill();
}

/// Git for Windows ships this shell, so one config serves every platform.
pub const SHELL: &str = "sh";
/// The folder of a Python virtual environment that holds its programs.
pub const VENV_PROGRAMS: &str = "Scripts";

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
