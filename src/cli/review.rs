//! `vibe review`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::invocation::{Invocation, InvocationArgs};
use super::{Global, input, unmet};
use crate::engine::{self, guards};
use crate::model::{Exit, Goal, Head, Judge, ObjectId, RunState, Timestamp};
use crate::repo::Repo;
use crate::text;

/// The judges are shown this many of the latest commit messages.
const MOST_MESSAGES: usize = 20;
const MESSAGE_LIMIT: usize = 1000;

#[derive(Args)]
pub struct ReviewArgs {
    /// What the change is for, or - to read that from stdin
    intent: Vec<String>,
    /// A file of background for the judges
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Review all since the merge base with this [default: the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Fix what is found, on a new branch unless you add --no-branch
    #[arg(long)]
    fix: bool,
    /// Judge again, even if this very input has been judged before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    pub invocation: InvocationArgs,
}

pub async fn review(global: &Global, args: ReviewArgs) -> Result<Exit> {
    let intent = (!args.intent.is_empty()).then(|| args.intent.join(" "));
    let intent = intent.map(|typed| input::request("intent", &typed)).transpose()?;
    let context = input::context(args.context.as_deref())?;
    let workspace = global.checkout()?;
    let repo = workspace.repo.clone().ok_or_else(|| unmet(guards::NOT_A_REPOSITORY))?;
    if let Some(problem) = guards::unfinished_operation(&repo) {
        return Err(unmet(problem));
    }
    if repo.holds_variant() {
        return Err(unmet(guards::ON_TRIAL));
    }
    let (name, base) = find_base(&repo, args.base)?;
    let work = engine::collect(&repo, base.as_ref(), args.fix).await?;
    if work.tree == work.base {
        let problem = format!("There is nothing to review: nothing has changed since {name}.");
        return Err(unmet(format!("{problem} Name an earlier --base.")));
    }
    let head = repo.head_commit()?;
    let task = format!("Review {} against {name}", repo.head()?);
    // Only a branch can be the origin, since a revision such as HEAD~3 moves with HEAD.
    let origin = repo.branch_tip(&name)?.map(|_| name);
    let goal = if args.fix { Goal::ReviewAndFix } else { Goal::Review };
    let mut state = RunState::new(task, goal, Timestamp::now());
    for commit in repo.commits_since(base.as_ref(), MOST_MESSAGES)? {
        let message = text::printable(repo.message_of(&commit)?.trim());
        state.commit_messages.push(text::clip(&message, MESSAGE_LIMIT));
    }
    (state.intent, state.extra_context, state.work) = (intent, context, Some(work));
    (state.checkout.base_sha, state.checkout.head_sha, state.checkout.origin) =
        (base, head, origin);
    let context_file = args.context.and_then(|path| std::path::absolute(path).ok());
    state.context_file = context_file.map(|path| path.display().to_string());
    if args.again {
        state.rejudge = Judge::ALL.into();
    }
    Invocation::create(workspace, state, &args.invocation)
        .await?
        .drive(global, &args.invocation)
        .await
}

/// Returns the name of the base, and the commit at which the work branched off from it.
fn find_base(repo: &Repo, named: Option<String>) -> Result<(String, Option<ObjectId>)> {
    let Some(head) = repo.head_commit()? else { return Ok(("the empty repository".into(), None)) };
    let mut names = match named {
        Some(name) => vec![name],
        None => repo.default_branches()?,
    };
    // On the default branch itself, the work is what has not been pushed.
    if names.len() > 1 && repo.head()? == Head::Branch(names[0].clone()) {
        names.remove(0);
    }
    let Some(first) = names.first().cloned() else {
        bail!("this repository has no main or master. Name the base with --base")
    };
    let Some(tip) = repo.commit_named(&first)? else { bail!("--base {first} names no commit") };
    // A base that shares no history with HEAD is compared as it is.
    let (name, base) = repo.fork_point(&head, names)?.unwrap_or((first, tip));
    Ok((name, Some(base)))
}
