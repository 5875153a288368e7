//! Finds processes in the system's table: by the mark in their environment, or by identity.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

const MARK_FAMILY: &str = "VIBE_MARK_";
const POLL: Duration = Duration::from_millis(20);

/// An environment variable that every descendant inherits, even one that starts its own session.
///
/// The token is random because a run id is not unique across repositories. It is part of the
/// variable's name, so that a vibe which runs under another adds its mark instead of replacing it.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub token: Uuid,
    child: Option<u32>,
}

impl Default for Mark {
    fn default() -> Self {
        Self::from(Uuid::new_v4())
    }
}

impl From<Uuid> for Mark {
    fn from(token: Uuid) -> Self {
        Self { token, child: None }
    }
}

impl Mark {
    pub(super) fn for_child(self, child: u32) -> Self {
        Self { child: Some(child), ..self }
    }

    pub(super) fn variable(self) -> (String, String) {
        let value = self.child.map(|child| format!("{child}.")).unwrap_or_default();
        (format!("{MARK_FAMILY}{}", self.token.simple()), value)
    }

    /// Asks every process with this mark to end, and kills those that are left after `grace`.
    /// Returns how many there were.
    pub async fn end_bearers(self, grace: Duration) -> usize {
        let found = self.signal_bearers(Some(Signal::Term));
        let kill_at = Instant::now() + grace;
        let mut left = found;
        // A process stuck in the kernel cannot be ended, and must not hold up the run.
        while left > 0 && Instant::now() < kill_at + grace {
            sleep(POLL).await;
            left = self.signal_bearers((Instant::now() >= kill_at).then_some(Signal::Kill));
        }
        found
    }

    pub fn kill_bearers(self) {
        self.signal_bearers(Some(Signal::Kill));
    }

    fn signal_bearers(self, signal: Option<Signal>) -> usize {
        let (name, value) = self.variable();
        let prefix = format!("{name}={value}");
        let is_mark = |pair: &OsString| pair.as_encoded_bytes().starts_with(prefix.as_bytes());
        let bears_mark = |process: &&Process| {
            process.pid().as_u32() != std::process::id() && process.environ().iter().any(is_mark)
        };
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let Some(system) = load(ProcessesToUpdate::All, details) else { return 0 };
        let mut bearers: Vec<&Process> = system.processes().values().filter(bears_mark).collect();
        // The oldest are signalled first, because an agent that saw its tool die would carry on and
        // might report success.
        bearers.sort_by_key(|process| (process.start_time(), process.pid()));
        for process in &bearers {
            if signal.is_some_and(|signal| process.kill_with(signal).is_none()) {
                process.kill();
            }
        }
        bearers.len()
    }
}

/// A process, told apart from a later one with the same pid.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub pid: u32,
    /// Seconds since the epoch.
    pub start_time: u64,
}

impl Identity {
    pub fn own() -> Self {
        let pid = std::process::id();
        Self::of(pid).unwrap_or(Self { pid, start_time: 0 })
    }

    /// The live process with this pid, if there is one.
    pub fn of(pid: u32) -> Option<Self> {
        let key = Pid::from_u32(pid);
        let system = load(ProcessesToUpdate::Some(&[key]), ProcessRefreshKind::nothing())?;
        let process =
            system.process(key).filter(|found| found.status() != ProcessStatus::Zombie)?;
        Some(Self { pid, start_time: process.start_time() })
    }
}

/// Whether a process of `program` is at work in `dir` or below it.
pub fn is_running_in(program: &str, dir: &Path) -> bool {
    let is_there = |process: &Process| {
        Path::new(process.name()).file_stem().is_some_and(|name| name == program)
            && process.cwd().is_some_and(|cwd| cwd.starts_with(dir))
    };
    load(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always))
        .is_none_or(|system| system.processes().values().any(is_there))
}

pub fn host_name() -> String {
    System::host_name().unwrap_or_default()
}

fn load(processes: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(processes, false, details.without_tasks());
    Some(system)
}
