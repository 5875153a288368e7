//! The checks that come before any turn. They run side by side, and spend nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::context::RunContext;
use super::guards::{NOT_A_REPOSITORY, dirty_tree, unfinished_operation};
use super::workspace::Workspace;
use crate::agents::{Agents, Health, Probe, Readiness, Setup};
use crate::config::{Check, Config, Tool, ToolPhase};
use crate::model::{Goal, Provider, Role, RunState, Seat, Suite, Verification};
use crate::process::{self, Launcher};
use crate::repo::RepoError;
use crate::{text, verify};

const TOOL_TIMEOUT: Duration = Duration::from_secs(30);
const SIGNING_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Report {
    pub probes: Vec<Probe>,
    pub setup: Setup,
    pub unfit_to_stand_in: Vec<Provider>,
    pub suites: Vec<Suite>,
}

pub struct Preflight<'a> {
    pub workspace: &'a Workspace,
    pub config: &'a Config,
    pub launcher: &'a Launcher,
    /// The seats that have turns ahead of them.
    pub seats: Vec<Seat>,
    pub goal: Goal,
    /// How much uncommitted changes matter.
    pub if_dirty: Option<Health>,
    pub skip_probe: bool,
    /// What the run knows already.
    pub verification: &'a Verification,
}

pub async fn for_run(context: &RunContext, state: &RunState, skip_probe: bool) -> Report {
    let RunContext { workspace, config, launcher, .. } = context;
    let mut seats = config.seats(state.goal);
    seats.retain(|seat| {
        !(state.plan.is_approved()
            && matches!(seat.role, Role::Planner | Role::Critic | Role::Answerer))
    });
    // Once the run has written, uncommitted changes are either its own or the user's edits to it.
    let is_the_users_tree = state.work.is_none()
        || (state.forked_from.is_some()
            && state.checkout.target.is_none()
            && config.git.use_branch);
    let needs_clean_tree = state.goal.implements()
        && is_the_users_tree
        && !state.checkout.in_worktree
        && !state.checkout.allow_dirty;
    let if_dirty = needs_clean_tree.then_some(Health::Failed);
    let (goal, verification) = (state.goal, &state.verification);
    let preflight =
        Preflight { workspace, config, launcher, seats, goal, if_dirty, skip_probe, verification };
    preflight.run().await
}

impl Preflight<'_> {
    pub async fn run(self) -> Report {
        let root = &self.workspace.root;
        let detects = self.goal.has_code() && self.config.detects_check();
        let found = if detects { verify::detect(root) } else { Vec::new() };
        let suites = verify::suites::with_new(&self.verification.suites, &found);
        let tools = self.tools(found);
        let wanted = tools.iter().filter(|_| !self.skip_probe);
        // A change may never touch a suite that is one of several, so that one's tools may be missing.
        let is_optional =
            |name: &str| suites.len() > 1 && !self.config.toolchain.contains_key(name);
        let tools =
            join_all(wanted.map(|(name, tool)| self.probe_tool(name, tool, is_optional(name))));
        let Self { launcher, config, .. } = self;
        let agents = Agents { launcher, config, dir: root, setup: &Setup::default() };
        let stand_ins = Vec::from_iter(self.seats.iter().filter_map(|it| config.stand_in(it.role)));
        let agents = agents.prepare(&self.seats, &stand_ins, self.skip_probe);
        let (Readiness { setup, probes: agents, unfit_to_stand_in }, tools, repository) =
            tokio::join!(agents, tools, self.probe_repository());
        let checks = self.probe_checks(&suites);
        Report {
            probes: [agents, tools, repository, checks].concat(),
            setup,
            unfit_to_stand_in,
            suites,
        }
    }

    /// The contract for the phases ahead: what the config lists, and what the detected suites need.
    fn tools(&self, found: Vec<verify::Project>) -> BTreeMap<String, Tool> {
        let needed = found.into_iter().flat_map(|project| project.tools);
        let phases = [ToolPhase::Implement, ToolPhase::Review];
        let needed =
            needed.map(|(name, probe)| (name.into(), Some(Tool::probed_by(&probe, &phases))));
        let mut tools: BTreeMap<String, Option<Tool>> = needed.collect();
        tools.extend(self.config.toolchain.clone());
        let is_ahead = |phase: &ToolPhase| match phase {
            ToolPhase::Plan => self.seats.iter().any(|seat| seat.role == Role::Planner),
            ToolPhase::Implement => self.goal.writes(),
            ToolPhase::Review => self.goal.has_code(),
        };
        let is_seated =
            |provider: &Provider| self.seats.iter().any(|seat| seat.provider == *provider);
        let applies = |tool: &Tool| {
            tool.phases.iter().any(is_ahead)
                && tool.agents.as_ref().is_none_or(|agents| agents.iter().any(is_seated))
        };
        tools.into_iter().filter_map(|(name, tool)| Some((name, tool.filter(applies)?))).collect()
    }

    /// Agents inherit our PATH, so a tool that works in our shell works in theirs.
    async fn probe_tool(&self, name: &str, tool: &Tool, is_optional: bool) -> Probe {
        let only_readers_need_it = tool
            .agents
            .as_ref()
            .is_some_and(|agents| !agents.contains(&self.config.provider(Role::Implementer)));
        let health =
            if is_optional || only_readers_need_it { Health::Warning } else { Health::Failed };
        let problem = |problem: String| {
            health.of(name, format!("{problem}. Install it, or change toolchain.{name}."))
        };
        let command = match (tool.probe.strip_prefix("git "), process::locate("git")) {
            (Some("--version"), Ok(git)) => self.launcher.command(git).arg("--version"),
            (Some("--version"), Err(error)) => return health.of(name, format!("{error}.")),
            _ => self.launcher.shell(&tool.probe),
        };
        let command = command.dir(&self.workspace.root).timeout(TOOL_TIMEOUT).sparing_leftovers();
        let probe = &*tool.probe;
        let said = match command.output().await {
            Ok(output) if output.ending.is_success() => output.text(),
            Ok(output) => {
                let complaint = text::headline(&output.complaint(), 200);
                return problem(format!("`{probe}` failed: {complaint}"));
            }
            Err(error) => return problem(error.to_string()),
        };
        let headline = text::headline(&said, 80);
        match tool.min_version.as_deref().filter(|minimum| !is_at_least(&said, minimum)) {
            Some(needed) => {
                problem(format!("version {needed} is needed, and `{probe}` says {headline:?}"))
            }
            None => Health::Ok.of(name, headline),
        }
    }

    async fn probe_repository(&self) -> Vec<Probe> {
        let name = "repository";
        let Some(repo) = self.workspace.repo.as_ref().map(|repo| repo.launched_by(self.launcher))
        else {
            let health = self.if_dirty.or(self.goal.has_code().then_some(Health::Failed));
            return Vec::from_iter(health.map(|health| health.of(name, NOT_A_REPOSITORY)));
        };
        let tree = async {
            let Some(health) = self.if_dirty else { return Ok(None) };
            let mut dirty = repo.dirty_paths().await?;
            dirty.retain(|path| !self.verification.baseline_wrote.covers(path));
            let problem =
                unfinished_operation(&repo).or((!dirty.is_empty()).then(|| dirty_tree(&dirty)));
            Ok::<_, RepoError>(Some(match problem {
                Some(problem) => health.of(name, problem),
                None => Health::Ok.of(name, format!("clean, on {}", repo.head()?)),
            }))
        };
        let identity = async {
            let remedy = "Set user.name and user.email with `git config --global`.";
            match crate::repo::identity(self.launcher, &repo.root).await {
                Ok(identity) => Health::Ok.of("git identity", identity),
                Err(RepoError::Git { .. }) => Health::Failed
                    .of("git identity", format!("git cannot commit without one. {remedy}")),
                Err(error) => Health::Failed.of("git identity", format!("{error}.")),
            }
        };
        // Only a warning: the first commit is minutes away, and the key may be unlocked by then.
        let signing = async {
            let risk = "The run will stop at its first commit unless the key is unlocked by then.";
            match repo.try_signing(SIGNING_TIMEOUT).await {
                Ok(signs) => signs.then(|| Health::Ok.of("git signing", "works")),
                Err(error) => Some(Health::Warning.of(
                    "git signing",
                    format!("{}. {risk}", text::headline(&error.to_string(), 200)),
                )),
            }
        };
        let committing = async {
            let (identity, signing) = tokio::join!(identity, signing);
            [Some(identity), signing].into_iter().flatten().collect()
        };
        let commits = self.goal.writes() && self.config.git.commit_each_round && !self.skip_probe;
        let (tree, committing) =
            tokio::join!(tree, async { if commits { committing.await } else { Vec::new() } });
        let tree = tree.unwrap_or_else(|error| Some(Health::Failed.of(name, error.to_string())));
        tree.into_iter().chain(committing).collect()
    }

    fn probe_checks(&self, suites: &[Suite]) -> Vec<Probe> {
        let describe = |check: Check| {
            let name = format!("gate {}", check.name);
            match &check.command {
                _ if !self.config.verify.enabled => Health::Ok.of(name, "off"),
                Some(_) => Health::Ok.of(name, format!("{}, {}", check.describe(), text::units::count(check.runs as usize, "run"))),
                None if !check.required => Health::Ok.of(name, "no command, and optional"),
                None if self.config.detects_check() => Health::Warning.of(
                    name,
                    "no test command was found. Unless the change brings one, the run will end unverified \
                     (exit 7). Give one with --verify-command, or pass --no-verify.",
                ),
                None => Health::Warning.of(name, "it is required and has no command, so the run will end unverified (exit 7)."),
            }
        };
        let checks = self.config.checks(suites).into_iter();
        checks.filter(|_| self.goal.has_code()).map(describe).collect()
    }
}

/// Whether the first version number in `output` is `minimum` or later.
fn is_at_least(output: &str, minimum: &str) -> bool {
    let numbers = output
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    // A dotted number is preferred, so that the 3 of `python3` is not taken for the version.
    let number = numbers.min_by_key(|word| !word.contains('.')).unwrap_or_default();
    let mut parts = number.split('.').map(|part| part.parse().unwrap_or(0));
    let mut part = || parts.next().unwrap_or(0);
    let found = semver::Version::new(part(), part(), part());
    semver::VersionReq::parse(&format!(">={minimum}")).is_ok_and(|needed| needed.matches(&found))
}

#[cfg(test)]
mod tests {
    use super::is_at_least;

    #[test]
    fn versions_are_found_in_any_wording() {
        assert!(is_at_least("v20.20.2", "20"));
        assert!(is_at_least("go version go1.22.3 linux/amd64", "1.9"));
        assert!(is_at_least("python3 is Python 3.11.7", "3.10"));
        assert!(!is_at_least("v18.19.0", "20"));
        assert!(!is_at_least("no idea", "1"));
    }
}
