//! What tells the processes of one invocation, or of one of its children, from all others.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::sessions::{OpenSession, Session, SessionLog};
use super::sweep::Sweep;

const MARK_FAMILY: &str = "VIBE_MARK_";

/// An environment variable that every descendant inherits, even one that starts its own session.
/// A process may clear its environment, and macOS hides that of its own programs, so the sessions
/// of the children count as part of the mark.
///
/// The token is random because a run id is not unique across repositories. It is part of the
/// variable's name, so that a vibe which runs under another adds its mark instead of replacing it.
#[derive(Clone, Debug)]
pub struct Mark {
    pub token: Uuid,
    child: Option<u32>,
    log: Option<Arc<SessionLog>>,
}

impl Default for Mark {
    fn default() -> Self {
        Self { token: Uuid::new_v4(), child: None, log: None }
    }
}

impl Mark {
    /// A mark whose sessions are logged under `parent` until the last of its clones is dropped.
    pub fn logged_in(parent: &Path, token: Uuid) -> Self {
        let dir = parent.join(format!("children-{}", token.simple()));
        Self { token, child: None, log: Some(Arc::new(SessionLog(dir))) }
    }

    pub(super) fn for_child(&self, child: u32) -> Self {
        Self { child: Some(child), ..self.clone() }
    }

    pub(super) fn variable(&self) -> (String, String) {
        let value = self.child.map(|child| format!("{child}.")).unwrap_or_default();
        (format!("{MARK_FAMILY}{}", self.token.simple()), value)
    }

    pub(super) fn open_session(&self, leader: u32) -> OpenSession {
        OpenSession::led_by(leader, self.log.as_deref())
    }

    /// A search for the processes that have this mark's variable, or are in one of `sessions`.
    pub(super) fn sweep(&self, sessions: Vec<Session>) -> Sweep {
        let (name, value) = self.variable();
        Sweep::new(format!("{name}={value}"), sessions)
    }

    /// Asks every process with this mark to end, and kills those that are left after `grace`.
    /// Returns how many there were.
    pub async fn end_bearers(&self, grace: Duration) -> usize {
        self.sweep(self.logged_sessions()).end(grace).await
    }

    pub fn kill_bearers(&self) {
        self.sweep(self.logged_sessions()).kill();
    }

    fn logged_sessions(&self) -> Vec<Session> {
        self.log.as_deref().map(SessionLog::read).unwrap_or_default()
    }
}
