//! `vibe doctor`.

use anyhow::Result;
use clap::Args;

use super::flags::Flags;
use super::{Global, invocation};
use crate::agents::{Agents, Billing, Health, Probe};
use crate::config;
use crate::engine::preflight::Preflight;
use crate::model::{Exit, Goal, Provider};
use crate::process::Launcher;
use crate::view::doctor::Diagnosis;
use crate::view::print_json;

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
    let resolved =
        invocation::resolve(&config::read_project_file(&workspace.root)?, &args.flags.0)?;
    let (config, launcher, goal) = (&resolved.config, &Launcher::default(), Goal::Change);
    let seats = config.seats(goal);
    let watched = seats.iter().find(|seat| seat.watches_limit && !args.skip_probe);
    let watched = watched.map(|seat| seat.provider);
    let limits = async {
        let agents = Agents { launcher, config, dir: &workspace.root, billing: Billing::Login };
        probe_limits(agents, watched?).await
    };
    let (if_dirty, skip_probe) = (Some(Health::Warning), args.skip_probe);
    let preflight = Preflight {
        workspace: &workspace,
        config,
        launcher,
        seats,
        goal,
        if_dirty,
        skip_probe,
        detected_command: None,
    };
    let (report, limits) = tokio::join!(preflight.run(), limits);

    let billing = report.billing.describe().map(|who| Health::Ok.of("claude billing", who));
    let checks: Vec<Probe> = report.probes.into_iter().chain(billing).chain(limits).collect();
    let diagnosis = Diagnosis::new(&resolved, &checks);
    if args.json {
        print_json(&diagnosis)
    } else {
        diagnosis.render().print()
    }
    Ok(if diagnosis.ok { Exit::Done } else { Exit::Error })
}

/// The window is optional, so having no reading is no finding.
async fn probe_limits(agents: Agents<'_>, provider: Provider) -> Option<Probe> {
    let window = agents.read_limits(provider).await.ok()?;
    let ceiling = *agents.config.budget.codex_limit_percent;
    let is_full =
        window.reached_type.is_some() || (ceiling > 0.0 && window.used_percent >= ceiling);
    let reset =
        window.resets_at.map(|time| format!(", resets on {}", time.local())).unwrap_or_default();
    let health = if is_full { Health::Warning } else { Health::Ok };
    Some(
        health.of(format!("{provider} limits"), format!("{:.0}% used{reset}", window.used_percent)),
    )
}
