//! Pushes a run's branch, and opens or updates its pull request with `gh`.

use std::path::PathBuf;

use serde::Deserialize;

use super::route::{self, Source};
use super::{LandingError, Outcome, Result, StoppedRun, message, refuse};
use crate::config::Config;
use crate::model::{Exit, RunState};
use crate::process::{self, ProcessError};
use crate::repo::{self, LoggedCommit, Repo};
use crate::store::Durability;
use crate::store::records::Publisher;
use crate::text::{self, markdown, secrets, shell_word, units};

/// The ref of the commit that was last pushed.
const PUSHED: &str = "pushed";
/// The description of a run that has not finished, and so has no `PR.md`.
const DRAFT_BODY: &str = "PR-draft.md";

/// What would be pushed, and where.
pub struct Proposal {
    remote: String,
    /// The branch to merge into. Without one, `gh` takes the repository's default.
    base: Option<String>,
}

/// What `gh pr view` says of the branch's latest pull request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Existing {
    url: String,
    state: String,
    is_draft: bool,
    head_ref_name: Option<String>,
    head_ref_oid: String,
}

/// Where `source` would be proposed, or why it cannot be.
pub fn proposal(repo: &Repo, state: &RunState, source: &Source) -> Result<Proposal> {
    let branch = &source.branch;
    if repo.default_branches()?.contains(branch) {
        return refuse(format!(
            "The run committed to {branch} itself, and a pull request needs a branch of its own. \
             If that is where the commits belong, push them with git."
        ));
    }
    let mut base = state.checkout.origin.clone().filter(|origin| origin != branch);
    if base.as_ref().map(|base| repo.branch_tip(base)).transpose()? == Some(None) {
        base = None;
    }
    match repo.push_remote(branch, base.as_deref()) {
        Some(remote) => Ok(Proposal { remote, base }),
        None => refuse(
            "There is no remote to push to. Add one with `git remote add origin <url>`, or choose \
             among yours with `git config remote.pushDefault <name>`.",
        ),
    }
}

pub async fn propose(stopped: &mut StoppedRun) -> Result<Outcome> {
    let (repo, mut outcome) = (stopped.repo()?, stopped.outcome());
    let StoppedRun { state, commands, .. } = &*stopped;
    let source = route::source(&repo, state)?;
    let source = source.or_else(|obstacle| refuse(obstacle.explain(state, commands)))?;
    let proposal = proposal(&repo, state, &source)?;
    let commits = repo.log(&source.tip, &state.checkout.base_sha)?;
    require_no_secrets(&repo, state, &commits)?;
    let gh = match process::locate("gh") {
        Err(ProcessError::NotOnPath { .. }) => None,
        found => Some(Gh { program: found?, stopped }),
    };
    let head = head_name(&repo, &proposal, &source.branch);
    let existing = match &gh {
        Some(gh) => gh.view(&head, &source.branch).await?,
        None => Existing::default(),
    };
    if existing.state == "MERGED" && existing.head_ref_oid == source.tip.as_str() {
        outcome.news.push(format!("Its pull request has been merged: {}", existing.url));
        return Ok(outcome);
    }

    let body = write_body(stopped)?.to_string_lossy().into_owned();
    push(stopped, &repo, &source, &proposal.remote).await?;
    outcome.news.push(format!("Pushed {} to {}.", source.branch, proposal.remote));
    let unpushed = unpushed_base(&repo, &proposal, &source)?;
    outcome.warnings.extend(unpushed.clone());

    let is_draft = state.exit() != Some(Exit::Done);
    let title = message::title(state, &commits);
    let mut create = vec!["pr", "create", "--head", &head, "--title", &title, "--body-file", &body];
    create.extend(proposal.base.iter().flat_map(|base| ["--base", base]));
    create.extend(is_draft.then_some("--draft"));
    let kind = if is_draft { "draft pull request" } else { "pull request" };
    match gh {
        None => {
            outcome.news.push(format!(
                "gh is not installed, so no {kind} was opened. Open one on the web with the text \
                 of {body}, or install gh (https://cli.github.com) and type:"
            ));
            let words = Vec::from_iter(create.into_iter().map(shell_word));
            outcome.next.push(format!("gh {}", words.join(" ")));
        }
        Some(gh) if existing.state == "OPEN" => {
            let url = &existing.url;
            gh.run(&["pr", "edit", url, "--body-file", &body], None).await?;
            match (existing.is_draft, is_draft) {
                (true, false) => drop(gh.run(&["pr", "ready", url], None).await?),
                (false, true) => drop(gh.run(&["pr", "ready", url, "--undo"], None).await?),
                _ => {}
            }
            outcome.news.push(format!("Updated the {kind}: {url}"));
        }
        Some(gh) => {
            let said = gh.run(&create, unpushed).await?;
            let url = said.lines().last().unwrap_or_default();
            outcome.news.push(format!("Opened a {kind}: {url}"));
        }
    }
    Ok(outcome)
}

/// An agent may have committed such a file itself. It has left the tree, but a push would publish it.
fn require_no_secrets(repo: &Repo, state: &RunState, commits: &[LoggedCommit]) -> Result<()> {
    let mut exposed = Vec::from_iter(state.work.iter().flat_map(|work| &work.others.exposed.0));
    exposed.retain(|path| {
        secrets::is_secret_file(path) && commits.iter().any(|it| repo.has_path(&it.tree, path))
    });
    match exposed.is_empty() {
        true => Ok(()),
        false => refuse(format!(
            "Nothing was pushed, because the branch's history has files that usually hold \
             secrets: {}. Squash its commits, then try again.",
            text::some_of(&exposed)
        )),
    }
}

/// `gh` needs the account too if the branch goes to a fork of the repository that has its base.
fn head_name(repo: &Repo, Proposal { remote, base }: &Proposal, branch: &str) -> String {
    let base_remote = base.as_ref().and_then(|base| repo.remote_of(base));
    let base_account = base_remote.and_then(|remote| repo.account_of(&remote));
    match repo.account_of(remote).zip(base_account) {
        Some((own, theirs)) if own != theirs => format!("{own}:{branch}"),
        _ => branch.to_owned(),
    }
}

fn write_body(StoppedRun { run, state, .. }: &StoppedRun) -> Result<PathBuf> {
    if state.is_finished() {
        let path = run.path().join("PR.md");
        // It is only written if it is missing, since the user may have edited it.
        if !path.is_file() {
            let config =
                Config::of_run(state).map_err(|it| LandingError::Failed(it.to_string()))?;
            Publisher::sparing_plan().publish(run, state, &config)?;
        }
        return Ok(path);
    }
    let (phase, task) = (state.phase(), markdown::block(&text::clip(&state.task, 8000)));
    let body = format!(
        "**This change is not finished.** Its run stopped while {phase}.\n\n## Task\n\n{task}\n"
    );
    run.write(DRAFT_BODY, body.as_bytes(), Durability::Derived)?;
    Ok(run.path().join(DRAFT_BODY))
}

/// After a rebase the push has to replace commits. It may do so only if they are those that were
/// last pushed for this run, and the user is the author of them all.
async fn push(stopped: &StoppedRun, repo: &Repo, source: &Source, remote: &str) -> Result<()> {
    let (Source { branch, tip }, name) = (source, stopped.run.id.git_ref(PUSHED));
    let mut over = repo.commit_named(&name)?.filter(|pushed| !repo.contains(tip, pushed));
    if let Some(pushed) = &over {
        let user = repo::identity(&stopped.launcher, &repo.root).await?;
        let is_users = |it: &LoggedCommit| user.ends_with(&format!("<{}>", it.author_email));
        if !repo.log(pushed, [tip])?.iter().all(is_users) {
            over = None;
        }
    }
    if !repo.push(remote, branch, over.as_ref()).await? {
        return Err(LandingError::Failed(format!(
            "git could not push {branch}, for the reason above. If {remote} has commits that the \
             branch lacks, run `git pull --no-rebase {} {}` on it, and then {}",
            shell_word(remote),
            shell_word(branch),
            stopped.commands.resume("")
        )));
    }
    Ok(repo.set_ref(&name, tip)?)
}

/// A warning, if the remote lacks commits of the base that the run builds on.
fn unpushed_base(repo: &Repo, proposal: &Proposal, source: &Source) -> Result<Option<String>> {
    let Some(base) = &proposal.base else { return Ok(None) };
    let remote = repo.remote_of(base).unwrap_or(proposal.remote.clone());
    let push = format!("git push {} {}", shell_word(&remote), shell_word(base));
    let Some(theirs) = repo.commit_named(&format!("refs/remotes/{remote}/{base}"))? else {
        return Ok(Some(format!("{base} has not been pushed, as far as git knows here: {push}")));
    };
    let shared = repo.branch_tip(base)?.and_then(|tip| repo.merge_base(&tip, &source.tip));
    let count = shared.map(|shared| repo.log(&shared, [&theirs])).transpose()?.map(|it| it.len());
    Ok(count.filter(|count| *count > 0).map(|count| {
        let count = units::count(count, "commit");
        format!("The pull request includes {count} of {base} that {remote} lacks, until: {push}")
    }))
}

struct Gh<'a> {
    program: PathBuf,
    stopped: &'a StoppedRun,
}

impl Gh<'_> {
    fn command(&self, args: &[&str]) -> process::Command {
        let gh = self.stopped.launcher.command(&self.program).dir(&self.stopped.workspace.root);
        gh.args(args).env("GH_PROMPT_DISABLED", "1").env_remove("CLICOLOR_FORCE")
    }

    /// `gh` fails if there is none. If it fails for another reason, it will say so when asked to make one.
    async fn view(&self, head: &str, branch: &str) -> Result<Existing> {
        let fields = "url,state,isDraft,headRefName,headRefOid";
        let output = self.command(&["pr", "view", head, "--json", fields]).output().await?;
        // A branch whose name is a number is taken for the number of a pull request.
        let is_ours = |it: &Existing| it.head_ref_name.as_ref().is_none_or(|name| name == branch);
        Ok(serde_json::from_slice(&output.stdout).ok().filter(is_ours).unwrap_or_default())
    }

    /// `hint` is a likely cause of a failure.
    async fn run(&self, args: &[&str], hint: Option<String>) -> Result<String> {
        let output = self.command(args).output().await?;
        if output.ending.is_success() {
            return Ok(output.text());
        }
        let (action, hint) =
            (args[..2].join(" "), hint.map(|hint| hint + "\n").unwrap_or_default());
        Err(LandingError::Failed(format!(
            "The branch is pushed, but `gh {action}` failed: {}\n{hint}To try again: {}",
            output.complaint(),
            self.stopped.commands.to("pr")
        )))
    }
}
