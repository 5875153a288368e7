//! The two or three commands that fit a run as it stands.

use std::path::Path;

use super::summary::Scene;
use crate::landing::pull_request;
use crate::landing::route::{self, Distance, Obstacle};
use crate::model::{Exit, Goal, Hold};
use crate::repo::{Repo, RepoError};
use crate::store::records::INTENT;
use crate::text;

pub fn commands(scene: &Scene) -> Vec<String> {
    let Scene { state, commands, .. } = scene;
    let Some(stop) = &state.stop else { return vec![commands.with("show", "--follow")] };
    let has_change = state.work.as_ref().is_some_and(|work| work.base != work.tree);
    let diff = has_change.then(|| commands.to("diff")).into_iter();
    let (show, resume) = (commands.to("show"), commands.go_on(state));
    let landing = || {
        let repo = Repo::discover(&scene.run.archive.root).ok()??;
        ways_to_land(scene, &repo).ok().filter(|ways| !ways.is_empty())
    };
    match (stop.exit, &stop.hold, state.goal) {
        (Exit::Done, _, Goal::Plan) => vec![show, commands.resume("--implement")],
        (Exit::Done, _, Goal::Review) => diff.chain([show]).collect(),
        (Exit::Done, ..) => diff.chain(landing().unwrap_or(vec![show])).take(3).collect(),
        (Exit::Unverified, ..) => {
            let other = landing().into_iter().flatten().find(|way| *way != commands.resume(""));
            diff.chain([resume]).chain(other).collect()
        }
        (_, Some(Hold::Questions(_)), _) => vec![commands.to("answer"), resume],
        (Exit::NoConvergence, _, Goal::Review) => vec![show, review_and_fix(scene)],
        (_, _, Goal::Review) => vec![resume],
        _ => diff.chain([resume]).collect(),
    }
}

/// The commands that would take a finished run further, best first.
fn ways_to_land(scene: &Scene, repo: &Repo) -> Result<Vec<String>, RepoError> {
    let Scene { state, commands, run, .. } = scene;
    let (show, discard) = (commands.to("show"), commands.to("discard"));
    let has_own_branch = state.checkout.branch.is_some();
    let onto = route::destination(repo, &run.archive, state).filter(|_| has_own_branch);
    let source = match route::source(repo, state)? {
        Ok(source) => source,
        Err(Obstacle::Amended(_)) if has_own_branch => return Ok(vec![commands.resume("")]),
        Err(_) => return Ok(Vec::new()),
    };
    let pr = pull_request::proposal(repo, state, &source).ok().map(|_| commands.to("pr"));
    let tip = onto.as_ref().map(|onto| repo.branch_tip(onto)).transpose()?.flatten();
    let Some(onto) = onto.filter(|_| tip.is_some() || route::began_unborn(repo, state)) else {
        return Ok(pr.into_iter().collect());
    };
    let merge = match route::distance(repo, state, &source, tip.as_ref())? {
        _ if route::has_landed(repo, state, &onto) => return Ok(vec![show]),
        Distance::Landed => return Ok(vec![show]),
        Distance::Diverged if state.checkout.origin.as_ref() == Some(&onto) => {
            commands.resume("--update")
        }
        _ if state.exit() == Some(Exit::Unverified) => commands.with("merge", "--unverified"),
        _ => commands.to("merge"),
    };
    Ok(vec![merge, pr.unwrap_or(discard)])
}

/// The same review with `--fix`. It is a new run, so it has to be given this one's flags again.
fn review_and_fix(scene: &Scene) -> String {
    let Scene { state, commands, flags, run, .. } = scene;
    let checkout = &state.checkout;
    let base = checkout.origin.as_deref().or(checkout.base_sha.as_ref().map(|sha| sha.short()));
    let base = base.map(|base| format!(" --base {}", text::shell_word(base))).unwrap_or_default();
    let path = |path: &Path| text::shell_word(&scene.path(path));
    let context = state.context_file.as_ref().map(|it| format!(" --context {}", path(it.as_ref())));
    let (intent, input) = match &state.intent {
        None => Default::default(),
        Some(intent) if *intent == text::headline(intent, 80) && !intent.starts_with('-') => {
            (format!(" {}", text::shell_word(intent)), String::new())
        }
        Some(_) => (" -".to_owned(), format!(" < {}", path(&run.path().join(INTENT)))),
    };
    let context = context.unwrap_or_default();
    commands.invocation(&format!("review{intent}{base}{context} --fix {flags}")) + &input
}
