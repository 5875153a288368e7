//! Looks processes up in the system's table.

use std::path::Path;

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

/// A process, told apart from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
        system.process(key).filter(|found| found.status() != ProcessStatus::Zombie).map(Self::from)
    }
}

impl From<&Process> for Identity {
    fn from(process: &Process) -> Self {
        Self { pid: process.pid().as_u32(), start_time: process.start_time() }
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

pub(super) fn load(
    processes: ProcessesToUpdate<'_>,
    details: ProcessRefreshKind,
) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(processes, false, details.without_tasks());
    Some(system)
}
