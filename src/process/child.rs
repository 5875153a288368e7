//! Watches a running child, and ends it with all that it started.

use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::sessions::OpenSession;
use super::{Ending, Mark, ProcessError, Stopwatch, os};

/// How long a child has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// How often a running child's stopwatch is read and its session is confirmed. It is longer than
/// the pause of a caller who polls an idle agent, so that it adds no wake-up there.
const TICK: Duration = Duration::from_millis(1500);

pub struct Child {
    inner: Box<dyn ChildWrapper>,
    pub(super) program: String,
    mark: Mark,
    session: Option<OpenSession>,
    cancel: CancellationToken,
    stopwatch: Stopwatch,
    timeout: Duration,
    ends_leftovers: bool,
    is_over: bool,
}

impl Child {
    pub(super) fn new(
        inner: Box<dyn ChildWrapper>,
        program: String,
        mark: Mark,
        cancel: CancellationToken,
        timeout: Duration,
        ends_leftovers: bool,
    ) -> Self {
        Self {
            session: inner.id().map(|pid| mark.open_session(pid)),
            inner,
            program,
            mark,
            cancel,
            stopwatch: Stopwatch::start(),
            timeout,
            ends_leftovers,
            is_over: false,
        }
    }

    pub fn stdin(&mut self) -> Option<ChildStdin> {
        self.inner.stdin().take()
    }

    pub fn stdout(&mut self) -> Option<ChildStdout> {
        self.inner.stdout().take()
    }

    pub(super) fn stderr(&mut self) -> Option<ChildStderr> {
        self.inner.stderr().take()
    }

    /// Waits for the child's exit, its deadline or a cancellation. [`Self::end`] must follow.
    /// Time for which vibe was suspended does not bring the deadline nearer.
    pub async fn wait(&mut self) -> Result<Ending, ProcessError> {
        let cancel = self.cancel.clone();
        loop {
            self.session.iter_mut().for_each(OpenSession::confirm);
            let left = self.timeout.saturating_sub(self.stopwatch.elapsed());
            tokio::select! {
                biased;
                status = self.exit() => return status.map(Ending::Exited),
                () = cancel.cancelled() => return Ok(Ending::Cancelled),
                () = sleep(left.min(TICK)) => if left.is_zero() {
                    return Ok(Ending::TimedOut(self.timeout));
                },
            }
        }
    }

    /// Waits for the child alone, with no deadline. On Windows its wrapper would wait for all that
    /// the child has left running too, such as a build server.
    pub(super) async fn exit(&mut self) -> Result<ExitStatus, ProcessError> {
        self.inner.inner_mut().wait().await.map_err(|cause| ProcessError::io(&self.program, cause))
    }

    /// Ends the child if it still runs, and then whatever it started.
    pub async fn end(&mut self) {
        self.session.iter_mut().for_each(OpenSession::confirm);
        let mut sweep = self.mark.sweep(self.session.iter().map(|open| open.session).collect());
        let has_exited = matches!(timeout(Duration::ZERO, self.exit()).await, Ok(Ok(_)));
        if !has_exited {
            sweep.look();
            os::ask_to_end(self.inner.as_mut());
            let _ = timeout(GRACE, self.exit()).await;
        }
        if self.ends_leftovers || !has_exited {
            // This fails if the group is already empty, which is the usual case.
            let _ = self.inner.start_kill();
            sweep.end(GRACE).await;
        }
        self.is_over = true;
        tracing::debug!(program = self.program, elapsed = ?self.stopwatch.elapsed(), "ended");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_over {
            let _ = self.inner.start_kill();
        }
    }
}
