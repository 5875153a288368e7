//! Starts a child, feeds it and collects its output.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::CommandWrap;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Child, Mark, ProcessError, os};
use crate::text::{self, units};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long the pipes are read after the child has ended. A leftover process may hold them open.
const DRAIN: Duration = Duration::from_millis(200);
const STDOUT_LIMIT: usize = 64 << 20;
const STDERR_LIMIT: usize = 64 << 10;

pub struct Command {
    inner: tokio::process::Command,
    mark: Mark,
    cancel: CancellationToken,
    timeout: Duration,
    input: Option<Vec<u8>>,
    ends_leftovers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Command {
    pub(super) fn new(program: &OsStr, mark: Mark, cancel: CancellationToken) -> Self {
        let mut inner = tokio::process::Command::new(program);
        let (name, value) = mark.variable();
        inner.env(name, value);
        Self { inner, mark, cancel, timeout: DEFAULT_TIMEOUT, input: None, ends_leftovers: true }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(args);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn dir(mut self, dir: &Path) -> Self {
        self.inner.current_dir(dir);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.inner.env_remove(name);
        self
    }

    pub fn input(self, bytes: Vec<u8>) -> Self {
        Self { input: Some(bytes), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// If the child exits by itself, leaves running the processes that it started. git's helpers
    /// and a hook's background jobs expect to outlive their parent.
    pub fn sparing_leftovers(self) -> Self {
        Self { ends_leftovers: false, ..self }
    }

    pub fn spawn(self, stdin: Stdio, stdout: Stdio, stderr: Stdio) -> Result<Child, ProcessError> {
        let program = self.program();
        let Self { mut inner, mark, cancel, timeout, ends_leftovers, .. } = self;
        tracing::debug!(program, args = ?inner.as_std().get_args().collect::<Vec<_>>(), "starting");
        inner.stdin(stdin).stdout(stdout).stderr(stderr);
        let mut wrapped = CommandWrap::from(inner);
        os::isolate(&mut wrapped);
        let inner = wrapped.spawn().map_err(|cause| ProcessError::io(&program, cause))?;
        Ok(Child::new(inner, program, mark, cancel, timeout, ends_leftovers))
    }

    fn program(&self) -> String {
        self.inner.as_std().get_program().to_string_lossy().into_owned()
    }

    /// Hands the terminal to the child, which therefore stays in our session, until it exits.
    pub async fn interactive(mut self) -> Result<ExitStatus, ProcessError> {
        self.inner.status().await.map_err(|cause| ProcessError::io(&self.program(), cause))
    }

    /// Runs to the end, handing output to `sink` as it comes. An error from `sink` ends the child.
    pub async fn stream(
        mut self,
        mut sink: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> Result<Ending, ProcessError> {
        let input = self.input.take();
        let stdin = if input.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut child = self.spawn(stdin, Stdio::piped(), Stdio::piped())?;
        let (stdin, mut out) = (child.stdin(), child.stdout());
        let mut err = child.stderr();
        let feed = async {
            if let Some((mut stdin, input)) = stdin.zip(input) {
                // A write error is ignored: a child that stops reading says why in its output.
                let _ = stdin.write_all(&input).await;
            }
            Ok(())
        };
        let pump = async {
            let (mut out_buffer, mut err_buffer) =
                (Vec::with_capacity(32 << 10), Vec::with_capacity(4 << 10));
            while out.is_some() || err.is_some() {
                tokio::select! {
                    read = refill(&mut out, &mut out_buffer) => read.and_then(|()| sink(Stream::Out, &out_buffer))?,
                    read = refill(&mut err, &mut err_buffer) => read.and_then(|()| sink(Stream::Err, &err_buffer))?,
                }
            }
            Ok::<(), io::Error>(())
        };
        let mut transfer = std::pin::pin!(async { tokio::try_join!(feed, pump).map(drop) });
        let (mut transferred, mut ending) = (None, None);
        while ending.is_none() && !matches!(transferred, Some(Err(_))) {
            tokio::select! {
                result = &mut transfer, if transferred.is_none() => transferred = Some(result),
                result = child.wait() => ending = Some(result?),
            }
        }
        child.end().await;
        let transferred = match transferred {
            Some(result) => result,
            None => timeout(DRAIN, transfer).await.unwrap_or(Ok(())),
        };
        transferred.map_err(|cause| ProcessError::io(&child.program, cause))?;
        Ok(ending.unwrap_or(Ending::Cancelled))
    }

    /// Runs to the end and keeps the output: all of stdout, and the end of stderr.
    pub async fn output(self) -> Result<Output, ProcessError> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let keep = |stream, bytes: &[u8]| {
            if stream == Stream::Err {
                stderr.extend_from_slice(bytes);
                stderr.drain(..stderr.len().saturating_sub(STDERR_LIMIT));
            } else if stdout.len() + bytes.len() <= STDOUT_LIMIT {
                stdout.extend_from_slice(bytes);
            } else {
                let limit = units::bytes(STDOUT_LIMIT as u64);
                return Err(io::Error::other(format!("its output is over the limit of {limit}")));
            }
            Ok(())
        };
        let ending = self.stream(keep).await?;
        Ok(Output { ending, stdout, stderr })
    }
}

/// Reads the next bytes into `buffer`. Closes `pipe` at its end, after which a call waits forever.
async fn refill(pipe: &mut Option<impl AsyncRead + Unpin>, buffer: &mut Vec<u8>) -> io::Result<()> {
    let Some(reader) = pipe else { return std::future::pending().await };
    buffer.clear();
    if reader.read_buf(buffer).await? == 0 {
        *pipe = None;
    }
    Ok(())
}

impl Ending {
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            _ => None,
        }
    }

    pub fn is_success(self) -> bool {
        self.code() == Some(0)
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "{status}"),
            Self::TimedOut(limit) => write!(f, "timed out after {}", units::duration(*limit)),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim().to_owned()
    }

    /// What the child said about its failure or, if nothing, how it ended.
    pub fn complaint(&self) -> String {
        let said = [&self.stderr, &self.stdout].map(|bytes| String::from_utf8_lossy(bytes));
        match said.iter().map(|text| text.trim()).find(|text| !text.is_empty()) {
            Some(text) if matches!(self.ending, Ending::Exited(_)) => text::clip(text, 1000),
            _ => self.ending.to_string(),
        }
    }
}
