//! `vibe doctor`.

use anyhow::Result;
use clap::Args;

use super::flags::Flags;
use super::{Global, invocation, print};
use crate::agents::{Agents, Health, Probe, Setup};
use crate::config;
use crate::engine::preflight::Preflight;
use crate::model::{Exit, Goal, Provider, Verification};
use crate::process::Launcher;
use crate::view::doctor::Diagnosis;

#[derive(Args)]
pub struct DoctorArgs {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Skip the checks on the agents and the toolchain
    #[arg(long)]
    skip_probe: bool,
    #[command(flatten)]
    flags: Flags,
}

pub async fn doctor(global: &Global, args: DoctorArgs) -> Result<Exit> {
    let workspace = global.checkout()?;
    let project = config::read_project_files(&workspace.root, &workspace.folder)?;
    let resolved = invocation::resolve(&project, &args.flags.0)?;
    let (config, launcher) = (&resolved.config, &Launcher::default());
    let seats = config.seats(Goal::Change);
    let watched = seats.iter().find(|seat| seat.watches_limit && !args.skip_probe);
    let watched = watched.map(|seat| seat.provider);
    let limits = async {
        let agents = Agents { launcher, config, dir: &workspace.root, setup: &Setup::default() };
        probe_limits(agents, watched?).await
    };
    let preflight = Preflight {
        workspace: &workspace,
        config,
        launcher,
        seats,
        goal: Goal::Change,
        if_dirty: Some(Health::Warning),
        skip_probe: args.skip_probe,
        verification: &Verification::default(),
    };
    let (report, limits) = tokio::join!(preflight.run(), limits);

    let probes: Vec<Probe> = report.probes.into_iter().chain(limits).collect();
    let diagnosis = Diagnosis::new(&resolved, &probes);
    print(args.json, &diagnosis, Diagnosis::render);
    Ok(if diagnosis.ok { Exit::Done } else { Exit::Error })
}

/// A run works without knowing the rate-limit window, so a failure to read it is not reported.
async fn probe_limits(agents: Agents<'_>, provider: Provider) -> Option<Probe> {
    let window = agents.read_limits(provider).await.ok()?;
    let used = window.used_percent;
    let is_full = window.reached_type.is_some() || agents.config.is_too_full(&window);
    let health = if is_full { Health::Warning } else { Health::Ok };
    let reset = window.resets_at.map(|time| format!(", resets on {}", time.local()));
    let detail = format!("{used:.0}% used{}", reset.unwrap_or_default());
    Some(health.of(format!("{provider} limits"), detail))
}
