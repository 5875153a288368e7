//! `vibe show`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::Global;
use crate::config::Config;
use crate::engine::Workspace;
use crate::model::{Event, EventKind, Exit};
use crate::process::Tail;
use crate::store::{Document, Listing, Liveness, RunDir};
use crate::text::secrets::Secrets;
use crate::view::summary::Scene;
use crate::view::{Console, EVENT_LOG, Screen, html, print_json, show};

const FOLLOW_POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct ShowArgs {
    /// The run's id, or any unique part of it [default: the latest run]
    run: Option<String>,
    /// Watch a live run until it stops
    #[arg(short, long, conflicts_with = "html")]
    follow: bool,
    /// Write a self-contained web page instead
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    /// Print the state as one JSON document or, with --follow, one event a line
    #[arg(long)]
    json: bool,
}

pub async fn show(global: &Global, args: ShowArgs) -> Result<Exit> {
    let workspace = global.workspace()?;
    let archive = &workspace.archive;
    let is_running = |run: &Listing| run.liveness == Liveness::Running;
    let live_run = if args.follow { archive.latest(is_running)? } else { None };
    let run = match (&args.run, live_run) {
        (Some(wanted), _) => archive.find(wanted)?,
        (None, Some(live)) => live,
        _ => {
            archive.latest(|_| true)?.context("there are no runs yet. Start one with `vibe run`")?
        }
    };
    if args.follow && (args.json || run.liveness() == Liveness::Running) {
        follow(&run, Console::new(global.mode(args.json), true)).await?;
        if args.json {
            return Ok(Exit::Done);
        }
        Screen::say("");
    }
    let (state, liveness) = (run.load()?, run.liveness());
    let config = Config::of_run(&state)?;
    let scene = global.scene(&state, &config, &run);
    if let Some(path) = &args.html {
        write_page(&workspace, &scene, path).await?;
    } else if args.json {
        let mut document = serde_json::to_value(Document::of(&state))?;
        document["liveness"] = liveness.to_string().into();
        print_json(&document);
    } else {
        show::render(&scene, liveness).print();
    }
    Ok(Exit::Done)
}

/// Replays the live invocation's events, and then keeps up with them.
async fn follow(run: &RunDir, mut console: Console) -> Result<()> {
    let mut log = Tail::new(run.open(EVENT_LOG)?);
    loop {
        let is_live = run.liveness() == Liveness::Running;
        let mut events: Vec<Event> = Vec::new();
        log.drain(|line| events.extend(serde_json::from_str(line)))?;
        let is_start = |event: &Event| matches!(event.kind, EventKind::RunStarted { .. });
        let start = events.iter().rposition(is_start).unwrap_or(0);
        events[start..].iter().for_each(|event| console.show(event));
        if !is_live {
            return Ok(());
        }
        tokio::time::sleep(FOLLOW_POLL).await;
    }
}

async fn write_page(workspace: &Workspace, scene: &Scene<'_>, path: &Path) -> Result<()> {
    let diff = match (&workspace.repo, &scene.state.work) {
        (Some(repo), Some(work)) => repo.diff(&work.base, &work.tree, &work.base).await.ok(),
        _ => Some(Vec::new()),
    };
    let page = html::render(scene, diff.as_deref(), &Secrets::of_project(&workspace.root))?;
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
    Screen::say(format!("Wrote {}", path.display()));
    Ok(())
}
