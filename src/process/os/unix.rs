use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup, ProcessSession};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::model::Exit;

pub const SHELL: &str = "/bin/sh";
const TERMINAL: &str = "/dev/tty";

/// A child with no terminal cannot prompt on it or be stopped by it, so it gets a session. If there
/// is no terminal to lose, a group is the same thing, and std starts that without a slow `fork`.
pub fn isolate(command: &mut CommandWrap) {
    match fs::File::open(TERMINAL).is_ok() {
        true => command.wrap(ProcessSession),
        false => command.wrap(ProcessGroup::leader()),
    };
}

/// Gives up the controlling terminal, which makes [`isolate`] cheap. Output and Ctrl-C go on working,
/// since they belong to the open files and the process group. A session's leader would hang it up.
#[expect(unsafe_code, reason = "std has no call for this")]
pub fn leave_terminal() {
    let Ok(terminal) = fs::File::open(TERMINAL) else { return };
    // SAFETY: none of these calls takes a pointer, and the descriptor is open.
    unsafe {
        if cfg!(target_os = "linux") && libc::getsid(0) != libc::getpid() {
            libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _);
        }
    }
}

pub fn ask_to_end(child: &mut dyn ChildWrapper) {
    let _ = child.signal(libc::SIGTERM);
}

/// A path as git prints it.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// When a file was last written or moved. Unlike its mtime, `mv` and `cp -p` cannot keep this old.
pub fn changed_at(file: &Metadata) -> Option<SystemTime> {
    let since_epoch =
        Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_epoch)
}

/// The processes with a variable that begins with `prefix`, where that is cheaper to ask than sysinfo
/// is. This runs after every turn and gate, so one with no variable of the `family` is read only once.
pub fn processes_with(prefix: &str, family: &str) -> Option<Vec<u32>> {
    thread_local! {
        /// By pid and inode: /proc gives a reused pid a new one.
        static STRANGERS: RefCell<HashSet<(u32, u64)>> = RefCell::default();
    }
    let entries = fs::read_dir("/proc").ok().filter(|_| cfg!(target_os = "linux"))?;
    let (known, mut strangers, mut found) = (STRANGERS.take(), HashSet::new(), Vec::new());
    for entry in entries.flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        let key = (pid, entry.ino());
        let environment =
            (!known.contains(&key)).then(|| fs::read(entry.path().join("environ")).ok()).flatten();
        let has = |start: &str| {
            let mut pairs = environment.iter().flat_map(|bytes| bytes.split(|&byte| byte == 0));
            pairs.any(|pair| pair.starts_with(start.as_bytes()))
        };
        // An environment reads as empty in the middle of an exec.
        let is_in_doubt = environment.as_ref().is_some_and(Vec::is_empty);
        found.extend(has(prefix).then_some(pid));
        strangers.extend((!is_in_doubt && !has(family)).then_some(key));
    }
    STRANGERS.set(strangers);
    Some(found)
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

/// Listening for a hangup would undo what `nohup` arranged.
#[expect(unsafe_code, reason = "std cannot read a signal's disposition")]
fn is_under_nohup() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
