//! Finds out, without spending a token, whether and how the CLIs can take turns here.

use super::claude::{self, Billing};
use super::{Agents, Setup, codex, complaint, quick};
use crate::model::{Failure, Provider, Seat};
use crate::process::{Command, Output, locate};
use crate::text;

/// The result of a test, which spends no tokens, of whether a run could start.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Probe {
    pub name: String,
    pub health: Health,
    /// What was found or, for a problem, its cause and remedy.
    pub detail: String,
    /// `detail` says who pays, which every run tells its user.
    #[serde(skip)]
    pub names_payer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

impl Health {
    pub fn of(self, name: impl Into<String>, detail: impl Into<String>) -> Probe {
        Probe { name: name.into(), health: self, detail: detail.into(), names_payer: false }
    }
}

impl Probe {
    pub(super) fn of_payer(provider: Provider, sentence: impl Into<String>) -> Self {
        Self { names_payer: true, ..Health::Ok.of(format!("{provider} login"), sentence) }
    }
}

pub struct Readiness {
    pub setup: Setup,
    pub probes: Vec<Probe>,
    /// The providers that cannot take over the other's roles here.
    pub unfit_to_stand_in: Vec<Provider>,
}

impl Agents<'_> {
    /// The setup for a conversation with the user, in which no sandbox is needed.
    pub async fn plain_setup(self) -> Setup {
        Setup { billing: Billing::decide(self).await, ..Setup::default() }
    }

    /// Works out the setup and, unless `skip_probe`, probes the CLIs for `seats` and for the
    /// `stand_ins` that failover would move them to.
    pub async fn prepare(self, seats: &[Seat], stand_ins: &[Seat], skip_probe: bool) -> Readiness {
        let on = |provider, seats: &[Seat]| -> Vec<Seat> {
            seats.iter().filter(|seat| seat.provider == provider).cloned().collect()
        };
        let probe = async |provider, setup: &Setup| {
            let agents = Agents { setup, ..self };
            let of = async |seats| match &on(provider, seats)[..] {
                seats if seats.is_empty() || skip_probe => Vec::new(),
                seats => agents.probe(provider, seats).await,
            };
            let (own, standing_in) = tokio::join!(of(seats), of(stand_ins));
            with_failover(provider, own, standing_in)
        };
        let claude = async {
            let all = on(Provider::Claude, &[seats, stand_ins].concat());
            let setup = if all.is_empty() { Setup::default() } else { self.plain_setup().await };
            let agents = Agents { setup: &setup, ..self };
            let ((sandbox, reach), (mut probes, is_fit)) =
                tokio::join!(claude::Sandbox::ask(agents, &all), probe(Provider::Claude, &setup));
            // Which account pays is too important to skip, where vibe has had a say in it.
            if skip_probe && setup.billing != Billing::Login {
                probes.extend(
                    Some(claude::probe_login(agents, &all).await).filter(|it| it.names_payer),
                );
            }
            probes.extend(reach.filter(|_| !skip_probe));
            (Setup { sandbox, ..setup }, probes, is_fit)
        };
        let ((setup, claude, claude_is_fit), (codex, codex_is_fit)) =
            tokio::join!(claude, probe(Provider::Codex, self.setup));
        let fitness = [(Provider::Claude, claude_is_fit), (Provider::Codex, codex_is_fit)];
        let unfit_to_stand_in = fitness.iter().filter(|(_, fit)| !fit).map(|it| it.0).collect();
        Readiness { setup, probes: [claude, codex].concat(), unfit_to_stand_in }
    }

    async fn probe(self, provider: Provider, seats: &[Seat]) -> Vec<Probe> {
        let name = provider.to_string();
        let program = match locate(&name) {
            Ok(program) => program,
            Err(error) => {
                let other = provider.other();
                let advice = format!(", or seat every role on {other} with --only {other}");
                let advice = if locate(&other.to_string()).is_ok() { &advice } else { "" };
                return vec![Health::Failed.of(name, format!("{error}{advice}."))];
            }
        };
        let version = quick(self.launcher.command(&program).dir(self.dir).arg("--version"));
        let rest = async {
            match provider {
                Provider::Claude => claude::probe(self, seats).await,
                Provider::Codex => codex::probe(self, seats).await,
            }
        };
        let (version, rest) = tokio::join!(version, rest);
        let program = program.display();
        let Some(output) = version.as_ref().ok().filter(|output| output.ending.is_success()) else {
            // The other probes are dropped, because they mean nothing if the program cannot run.
            let problem = format!("{program} --version failed: {}", complaint(&version));
            return vec![Health::Failed.of(name, format!("{problem}. Reinstall it."))];
        };
        let found = format!("{} at {program}", text::headline(&output.text(), 60));
        [vec![Health::Ok.of(name, found)], rest].concat()
    }
}

/// Adds what the user has to know of `provider` as a stand-in. Returns whether it can be one.
fn with_failover(
    provider: Provider,
    mut own: Vec<Probe>,
    standing_in: Vec<Probe>,
) -> (Vec<Probe>, bool) {
    let Some(problem) = standing_in.iter().find(|probe| probe.health == Health::Failed) else {
        let is_payer_known = own.iter().any(|probe| probe.names_payer);
        own.extend(standing_in.into_iter().filter(|probe| probe.names_payer && !is_payer_known));
        return (own, true);
    };
    let detail = format!("no role can move to {provider}. {}: {}", problem.name, problem.detail);
    own.push(Health::Warning.of("failover", detail));
    (own, false)
}

/// Runs a turn's real command line with no prompt: the CLI checks its flags, then gives up.
pub(super) async fn probe_flags(
    provider: Provider,
    command: Result<Command, Failure>,
    wanted_prompt: &str,
) -> Probe {
    const REJECTIONS: &str = "unknown option|unknown configuration|unknown feature|\
        unexpected argument|invalid|error loading|root/sudo";
    let name = format!("{provider} flags");
    let result = match command {
        Ok(command) => quick(command).await,
        Err(failure) => return Health::Failed.of(name, failure.message),
    };
    let said = complaint(&result);
    // The whole output is searched, because `said` is clipped and may hold only earlier warnings.
    let wants_prompt = |said: &[u8]| String::from_utf8_lossy(said).contains(wanted_prompt);
    let is_accepted = |output: Output| {
        output.ending.is_success() || wants_prompt(&output.stderr) || wants_prompt(&output.stdout)
    };
    let is_rejected = REJECTIONS.split('|').any(|sign| said.to_lowercase().contains(sign));
    if result.as_ref().is_ok_and(|output| output.text().contains("bypass_disabled")) {
        let problem = "Claude's settings disable bypass mode \
            (permissions.disableBypassPermissionsMode), and the implementer needs it. Allow it, or \
            move that role with --role implementer:provider=codex.";
        Health::Failed.of(name, problem)
    } else if result.is_ok_and(is_accepted) {
        Health::Ok.of(name, "accepted")
    } else if said.contains("root/sudo") {
        let problem = "Claude refuses bypass mode for root, and the implementer needs it. Run vibe \
            as an ordinary user, or move that role with --role implementer:provider=codex.";
        Health::Failed.of(name, problem)
    } else if is_rejected {
        Health::Failed.of(name, format!("{said}. Update {provider}, or mend its config."))
    } else {
        Health::Warning.of(name, format!("could not be checked: {said}"))
    }
}

pub(super) fn not_logged_in(provider: Provider, seats: &[Seat]) -> Probe {
    let (command, roles) = (provider.login_command(), roles_of(seats));
    let problem = format!("not logged in, which the {roles} cannot do without. Run `{command}`.");
    Health::Failed.of(format!("{provider} login"), problem)
}

/// Such as `reviewer and auditor`.
pub(super) fn roles_of(seats: &[Seat]) -> String {
    text::listed(&Vec::from_iter(seats.iter().map(|seat| seat.role.to_string())))
}
