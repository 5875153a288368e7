//! Watches a running child, and ends it with all that it started.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::sessions::OpenSession;
use super::{Ending, Mark, ProcessError, Stopwatch, os};

/// How long a child has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);
/// How often a running child's stopwatch is read and its session is confirmed.
const TICK: Duration = Duration::from_secs(1);

pub struct Child {
    inner: Box<dyn ChildWrapper>,
    pub(super) program: String,
    mark: Mark,
    session: Option<OpenSession>,
    cancel: CancellationToken,
    stopwatch: Stopwatch,
    /// This is kept here, because a caller may drop [`Self::wait`] and call it again at any rate.
    next_tick: Instant,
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
            next_tick: Instant::now() + timeout.min(TICK),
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
        loop {
            let ending = tokio::select! {
                biased;
                status = exit_of(self.inner.as_mut()) => Some(status.map(Ending::Exited)),
                () = self.cancel.cancelled() => Some(Ok(Ending::Cancelled)),
                () = sleep_until(self.next_tick) => None,
            };
            self.session.iter_mut().for_each(OpenSession::confirm);
            let left = self.timeout.saturating_sub(self.stopwatch.elapsed());
            match ending {
                Some(ending) => {
                    return ending.map_err(|cause| ProcessError::io(&self.program, cause));
                }
                None if left.is_zero() => return Ok(Ending::TimedOut(self.timeout)),
                None => self.next_tick = Instant::now() + left.min(TICK),
            }
        }
    }

    /// Ends the child if it still runs, and then whatever it started.
    pub async fn end(&mut self) {
        let mut sweep = self.mark.sweep(self.session.iter().map(|open| open.session).collect());
        let exit = timeout(Duration::ZERO, exit_of(self.inner.as_mut())).await;
        let has_exited = matches!(exit, Ok(Ok(_)));
        if !has_exited {
            sweep.look();
            os::ask_to_end(self.inner.as_mut());
            let _ = timeout(GRACE, exit_of(self.inner.as_mut())).await;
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

/// Waits for the child alone. On Windows its wrapper would wait for all that the child has left
/// running too, such as a build server.
async fn exit_of(child: &mut dyn ChildWrapper) -> io::Result<ExitStatus> {
    child.inner_mut().wait().await
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_over {
            let _ = self.inner.start_kill();
        }
    }
}
