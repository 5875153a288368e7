//! Runs `notify.command`.

use std::time::Duration;

use super::context::RunContext;
use crate::model::{Event, EventKind};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(15);
/// Someone who has sent a signal is waiting for vibe to exit.
const TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(2);

/// Returns a warning if the command fails. The event reaches it only through stdin.
pub async fn send(context: &RunContext, event: &Event) -> Option<EventKind> {
    let command = context.config.notify.command.as_ref()?;
    let mut json = serde_json::to_value(event).ok()?;
    json["runId"] = context.run.id.as_str().into();
    let after_signal = matches!(event.kind, EventKind::RunEnded { exit_code: 129.., .. });
    let timeout = if after_signal { TIMEOUT_AFTER_SIGNAL } else { TIMEOUT };
    let shell = context.launcher.shell(command).dir(&context.workspace.root).timeout(timeout);
    let shell = shell.input(format!("{json}\n").into()).sparing_leftovers();
    let complaint = match shell.output().await {
        Ok(output) if output.ending.is_success() => return None,
        Ok(output) => output.complaint(),
        Err(error) => error.to_string(),
    };
    Some(EventKind::warning(format!("notify.command failed: {}", text::headline(&complaint, 200))))
}
