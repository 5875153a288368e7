//! `vibe review`.

use anyhow::{Context, Result, bail};
use clap::Args;

use super::invocation::{Invocation, InvocationArgs};
use super::{Global, unmet};
use crate::engine::{self, preflight};
use crate::model::{EventKind, Exit, Goal, Head, Judge, ObjectId};
use crate::repo::Repo;
use crate::text;

#[derive(Args)]
pub struct ReviewArgs {
    /// Review all since the merge base with this [default: the default branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Fix what is found, on a new branch
    #[arg(long)]
    fix: bool,
    /// Judge again, even if this very input has been judged before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    pub invocation: InvocationArgs,
}

pub async fn review(global: &Global, args: ReviewArgs) -> Result<Exit> {
    let workspace = global.checkout()?;
    let repo = workspace.repo.clone().ok_or_else(|| unmet(preflight::NOT_A_REPOSITORY))?;
    if let Some(problem) = preflight::unfinished_operation(&repo)? {
        return Err(unmet(problem));
    }
    let (name, base) = find_base(&repo, args.base)?;
    let work = engine::collect(&repo, base.as_ref()).await?;
    if work.tree == work.base {
        return Err(unmet(format!(
            "There is nothing to review: nothing has changed since {name}. Name an earlier --base."
        )));
    }
    let logs: Vec<String> = work.outsiders.keys().cloned().collect();
    let task = format!("Review {} against {name}", repo.head()?);
    let goal = if args.fix { Goal::ReviewAndFix } else { Goal::Review };
    let invocation = Invocation::create(workspace, task, goal, &args.invocation, |state| {
        (state.base_sha, state.work) = (base, Some(work));
        if args.again {
            state.rejudge = Judge::ALL.into();
        }
    });
    let mut invocation = invocation.await?;
    invocation.start.remarks.extend((!logs.is_empty()).then(|| {
        EventKind::warning(format!(
            "These seem to take vibe's output, and are left out unless you `git add` them: {}.",
            text::some_of(&logs)
        ))
    }));
    invocation.drive(global, args.invocation.json).await
}

/// The base's name, and the commit at which the work left it.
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
    let mut latest: Option<(String, ObjectId)> = None;
    for name in names {
        let tip =
            repo.commit_named(&name)?.with_context(|| format!("--base {name} names no commit"))?;
        let base = repo.merge_base(&head, &tip).unwrap_or(tip);
        if latest.as_ref().is_none_or(|(_, known)| !repo.contains(known, &base)) {
            latest = Some((name, base));
        }
    }
    let Some((name, base)) = latest else {
        bail!("this repository has no main or master. Name the base with --base")
    };
    Ok((name, Some(base)))
}
