//! Runs a turn's process and follows its output.
//!
//! The agent writes to a file, not to a pipe. Its output therefore survives if vibe is killed, and
//! a process that it leaves behind cannot hold the stream open.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use tokio::time::sleep;

use super::{Transcript, cancelled, fatal, transcript};
use crate::model::{Activity, Failure, FailureKind, Provider, Timestamp, TurnResult};
use crate::process::{Command, Ending, Stopwatch, Tail};
use crate::text::{self, units};

/// Polling slows down while the agent does nothing new. An exit is noticed at once.
const BRISK_POLL: Duration = Duration::from_millis(100);
const IDLE_POLL: Duration = Duration::from_secs(1);
/// How long an agent may go on after its outcome is known.
const LINGER: Duration = Duration::from_secs(3);

pub struct TurnFiles {
    pub prompt: File,
    /// Each output file is opened twice: for the agent to write, and for vibe to read.
    pub stdout: (File, File),
    pub stderr: (File, File),
}

pub(super) async fn watch(
    command: Command,
    TurnFiles { prompt, stdout, stderr }: TurnFiles,
    mut transcript: Box<dyn Transcript>,
    max_quiet: Option<Duration>,
    mut on_activity: impl FnMut(&Activity),
) -> TurnResult<String> {
    let mut child = match command.spawn(prompt.into(), stdout.0.into(), stderr.0.into()) {
        Ok(child) => child,
        Err(error) => return TurnResult::failed(fatal(error)),
    };
    let mut tail = Tail::new(stdout.1);
    let (mut silence, mut lingering, mut pause) = (Stopwatch::start(), None, BRISK_POLL);
    let mut reported = Activity::default();
    let ending = loop {
        tokio::select! {
            ending = child.wait() => break ending.map_err(fatal),
            () = sleep(pause) => {}
        }
        let has_spoken = tail.drain(|line| transcript.read_line(line)).unwrap_or(false);
        pause = (pause * 2).min(IDLE_POLL);
        if transcript.poll() | has_spoken {
            silence = Stopwatch::start();
            if *transcript.activity() != reported {
                (reported, pause) = (transcript.activity().clone(), BRISK_POLL);
            }
            on_activity(&reported);
        }
        lingering = transcript.is_decided().then(|| lingering.unwrap_or_else(Stopwatch::start));
        if lingering.as_mut().is_some_and(|watch| watch.elapsed() >= LINGER) {
            break Ok(Ending::Cancelled);
        }
        let is_too_long =
            |limit: &Duration| silence.elapsed() >= *limit && !transcript.is_in_tool();
        if let Some(limit) = max_quiet.filter(is_too_long).map(units::duration) {
            let silence = format!("it was silent for {limit} (progress.maxQuietMs)");
            break Err(FailureKind::Silent.because(silence));
        }
    };
    child.end().await;

    let stderr = last_words(stderr.1);
    let undecided = match ending {
        Ok(Ending::Cancelled) => cancelled(),
        Ok(ending @ Ending::TimedOut(_)) => FailureKind::TimedOut.because(format!("it {ending}")),
        Ok(ending) => {
            let said = if stderr.is_empty() { String::new() } else { format!(": {stderr}") };
            FailureKind::Crashed.because(format!("it ended without a result ({ending}){said}"))
        }
        Err(failure) => failure,
    };
    conclude(tail, transcript, &stderr, undecided)
}

/// Recovers a turn's result from its saved output, after vibe was killed during the turn.
pub fn replay(provider: Provider, started_at: Timestamp, stdout: File) -> TurnResult<String> {
    conclude(Tail::new(stdout), transcript(provider, started_at), "", cancelled())
}

fn conclude(
    mut tail: Tail,
    mut transcript: Box<dyn Transcript>,
    stderr: &str,
    undecided: Failure,
) -> TurnResult<String> {
    if let Err(error) = tail.finish(|line| transcript.read_line(line)) {
        tracing::warn!(%error, "cannot read an agent's output");
    }
    transcript.poll();
    transcript.finish(stderr).and_then(|answer| answer.ok_or(undecided))
}

fn last_words(mut stderr: File) -> String {
    const LIMIT: u64 = 600;
    let mut bytes = Vec::new();
    let length = stderr.metadata().map_or(0, |file| file.len());
    if stderr.seek(SeekFrom::Start(length.saturating_sub(LIMIT))).is_ok() {
        let _ = stderr.take(LIMIT).read_to_end(&mut bytes);
    }
    text::one_line(&String::from_utf8_lossy(&bytes))
}
