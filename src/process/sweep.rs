//! Finds and ends the processes that a child, or a whole invocation, has left running.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::Duration;

use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, UpdateKind};
use tokio::time::{Instant, sleep};

use super::sessions::Session;
use super::{Identity, os, table};

const POLL: Duration = Duration::from_millis(20);

pub(super) struct Sweep {
    /// How the mark's entry in an environment begins.
    variable: String,
    sessions: Vec<Session>,
    /// These are remembered, because what shows that a process is ours may end before it does.
    found: HashSet<Identity>,
}

/// What is known of one live process.
struct Sighting {
    identity: Identity,
    parent: Option<u32>,
    session: Option<u32>,
    has_variable: bool,
}

impl Sweep {
    pub fn new(variable: String, sessions: Vec<Session>) -> Self {
        Self { variable, sessions, found: HashSet::new() }
    }

    /// Notes the processes without signalling them, while their parents are still alive.
    pub fn look(&mut self) {
        self.signal(None);
    }

    pub fn kill(mut self) {
        self.signal(Some(Signal::Kill));
    }

    /// Asks the processes to end, and kills those that are left after `grace`. Returns how many
    /// there were.
    pub async fn end(mut self, grace: Duration) -> usize {
        let found = self.signal(Some(Signal::Term));
        let kill_at = Instant::now() + grace;
        let mut left = found;
        // A process stuck in the kernel cannot be ended, and must not hold up the run.
        while left > 0 && Instant::now() < kill_at + grace {
            sleep(POLL).await;
            left = self.signal((Instant::now() >= kill_at).then_some(Signal::Kill));
        }
        found
    }

    fn signal(&mut self, signal: Option<Signal>) -> usize {
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let Some(system) = table::load(ProcessesToUpdate::All, details) else { return 0 };
        let mut live: Vec<&Process> = system.processes().values().collect();
        live.retain(|it| it.status() != ProcessStatus::Zombie);
        live.retain(|it| it.pid().as_u32() != std::process::id());
        self.recognise(&live.iter().map(|process| self.sight(process)).collect::<Vec<_>>());
        live.retain(|process| self.found.contains(&Identity::from(*process)));
        // The oldest are signalled first, because an agent that saw its tool die would carry on and
        // might report success.
        live.sort_by_key(|process| (process.start_time(), process.pid()));
        for process in &live {
            if signal.is_some_and(|signal| process.kill_with(signal).is_none()) {
                process.kill();
            }
        }
        live.len()
    }

    fn sight(&self, process: &Process) -> Sighting {
        let is_mark =
            |pair: &OsString| pair.as_encoded_bytes().starts_with(self.variable.as_bytes());
        let (parent, session) = os::parent_and_session(process);
        let has_variable = process.environ().iter().any(is_mark);
        Sighting { identity: process.into(), parent, session, has_variable }
    }

    /// Adds the processes that have the variable or are in a child's session, and then those whose
    /// parent, or whose session's leader, is ours.
    fn recognise(&mut self, live: &[Sighting]) {
        let is_proved = |session: &&Session| {
            let mut members = live.iter().filter(|it| it.session == Some(session.id));
            members.any(|member| session.is_proved_by(member.identity.start_time))
        };
        let mut our_ids: HashSet<u32> =
            self.sessions.iter().filter(is_proved).map(|session| session.id).collect();
        let mut undecided: Vec<&Sighting> = live.iter().collect();
        loop {
            let is_ours = |it: &mut &Sighting| {
                it.has_variable
                    || self.found.contains(&it.identity)
                    || [it.parent, it.session].iter().flatten().any(|id| our_ids.contains(id))
            };
            let ours: Vec<Identity> =
                undecided.extract_if(.., is_ours).map(|it| it.identity).collect();
            if ours.is_empty() {
                return;
            }
            our_ids.extend(ours.iter().map(|it| it.pid));
            self.found.extend(ours);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process's pid, parent, session and start time, and whether it has the variable.
    type Row = (u32, u32, u32, u64, bool);

    fn recognised(sweep: &mut Sweep, rows: &[Row]) -> Vec<u32> {
        let sight = |&(pid, parent, session, start_time, has_variable): &Row| Sighting {
            identity: Identity { pid, start_time },
            parent: Some(parent),
            session: Some(session),
            has_variable,
        };
        let live: Vec<Sighting> = rows.iter().map(sight).collect();
        sweep.recognise(&live);
        let ours = live.iter().filter(|it| sweep.found.contains(&it.identity));
        ours.map(|it| it.identity.pid).collect()
    }

    fn sweep() -> Sweep {
        Sweep::new(String::new(), vec![Session { id: 50, began: 1000, confirmed: 1100 }])
    }

    #[test]
    fn a_process_is_ours_only_on_evidence() {
        let cases: [(&str, &[Row], &[u32]); 7] = [
            ("the child itself", &[(50, 1, 50, 1000, false), (9, 1, 9, 1000, false)], &[50]),
            ("its orphans", &[(51, 1, 50, 1050, false), (52, 1, 50, 9000, false)], &[51, 52]),
            (
                "a stranger with its pid",
                &[(50, 1, 50, 1200, false), (51, 50, 50, 1200, false)],
                &[],
            ),
            ("the orphan of such a stranger", &[(51, 1, 50, 1200, false)], &[]),
            ("a stranger after the clock was reset", &[(50, 1, 50, 20, false)], &[]),
            (
                "a tool in a session of its own, and the tool's orphan",
                &[(61, 1, 60, 1300, false), (60, 50, 60, 1200, false), (50, 1, 50, 1000, false)],
                &[61, 60, 50],
            ),
            (
                "a marked process in the user's session",
                &[(9, 1, 9, 10, false), (70, 9, 9, 1200, true), (71, 9, 9, 1200, false)],
                &[70],
            ),
        ];
        for (name, rows, ours) in cases {
            assert_eq!(recognised(&mut sweep(), rows), ours, "{name}");
        }
    }

    #[test]
    fn a_process_stays_ours_after_its_parent_has_ended_but_its_pid_does_not() {
        let mut sweep = sweep();
        recognised(&mut sweep, &[(50, 1, 50, 1000, false), (60, 50, 60, 1200, false)]);
        assert_eq!(recognised(&mut sweep, &[(60, 1, 60, 1200, false)]), [60]);
        assert!(recognised(&mut sweep, &[(60, 1, 60, 1300, false)]).is_empty());
    }
}
