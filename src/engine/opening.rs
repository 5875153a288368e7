//! Works out what judges are shown: the parts of a review, why it is needed, and whether the same
//! input has been judged before.

use super::job::Job;
use crate::model::{
    Exit, Goal, Judge, ObjectId, Part, Review, Revision, Round, Source, Stop, Subject, Timestamp,
    Turn, Work,
};
use crate::prompts::{ChangeView, Packing};
use crate::repo::{FileDiff, Repo};
use crate::store::Verdict;
use crate::text;
use crate::verify::{FileKinds, RiskRules};
use crate::workflow::{self, StepResult};

const HOUSE_RULES: &str = "REVIEW.md";
const HOUSE_RULES_LIMIT: usize = 64_000;
/// About 16 MB of diff, and far more tokens than the default budget.
const MOST_PARTS: usize = 40;
const LARGEST_SOURCE_FILE: usize = 8 << 20;

pub async fn critique(job: &Job<'_>) -> Result<StepResult, Stop> {
    let state = &job.state;
    let judge = Judge::ArchitecturePlan;
    // A plan is judged against the code. Outside git there is no way to tell that the code is the
    // same as in another run, so the run's id stands in for it and no verdict is shared.
    let code = match job.repo() {
        _ if state.plan.is_drafted() => match (&state.work, state.checkout.allow_dirty) {
            (Some(work), false) => work.base.to_string(),
            _ => state.id.to_string(),
        },
        Ok(repo) if state.goal == Goal::Change && !state.checkout.allow_dirty => {
            repo.head_tree()?.to_string()
        }
        Ok(repo) => repo.snapshot().await?.tree.to_string(),
        Err(_) => state.id.to_string(),
    };
    let reviews = vec![request(job, judge, &code, vec![Vec::new()], Vec::new())];
    let (number, subject) = (state.plan.round(), state.subject(judge).unwrap_or_default());
    Ok(StepResult::Opened(Round { number, subject, reviews, ..Round::default() }))
}

pub async fn review(job: &Job<'_>) -> Result<StepResult, Stop> {
    let state = &job.state;
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    let diff = job.diff(&work.base, &work.tree).await?;
    let packing = Packing::new(&diff);
    let parts = packing.files_by_part();
    if parts.len() > MOST_PARTS {
        return Err(Exit::Precondition.because(format!(
            "The change would need {} review turns, and the limit is {MOST_PARTS}. Take out or \
             ignore what is generated, or split the work.",
            parts.len()
        )));
    }
    let (repo, rules) = (job.repo()?, risk_rules(job));
    let mut reasons = Vec::new();
    for revision in history(&repo, work) {
        let old_text = |path: &str| repo.file_in(&revision.from, path, LARGEST_SOURCE_FILE);
        let found = rules.reasons(&job.diff(&revision.from, &revision.to).await?, &old_text);
        let labelled = |reason: &String| format!("{}: {}", revision.label, text::one_line(reason));
        reasons.extend(found.iter().take(20).map(labelled));
    }

    let trees = format!("{} {}", work.base, work.tree);
    let commands = job.config().runnable_checks(state).filter_map(|check| check.command);
    let results = commands.chain(workflow::proof::reasons_to_look(state, job.config()));
    let evidence = results.fold(trees.clone(), |input, line| input + "\n" + &line);
    let all_files = vec![diff.iter().map(|file| file.path.clone()).collect()];
    let open = |judge: Judge| match judge.row().subject {
        Subject::Plan => None,
        Subject::Diff => Some(request(job, judge, &trees, parts.clone(), reasons.clone())),
        Subject::Tests => Some(request(job, judge, &evidence, all_files.clone(), reasons.clone())),
    };
    // The judges start in this order, and the last in the table has the most to read.
    let reviews = Judge::ALL.into_iter().rev().filter_map(open).collect();
    let (number, subject, truncated) =
        (state.next_round_number(), work.tree.to_string(), packing.truncated);
    Ok(StepResult::Opened(Round { number, subject, reviews, truncated, ..Round::default() }))
}

/// `input` is what the judge is shown besides the task and the plan.
fn request(
    job: &Job<'_>,
    judge: Judge,
    input: &str,
    parts: Vec<Vec<String>>,
    reasons: Vec<String>,
) -> Review {
    let (state, now) = (&job.state, Timestamp::now());
    let plan = state.plan.latest().map(|plan| format!("{}\n{}", state.task, plan.document()));
    let plan = plan.unwrap_or_default();
    let answers =
        workflow::answers_shown(state, judge.row().role).filter_map(|asked| asked.answer());
    let (name, rules) = (judge.to_string(), house_rules(job).unwrap_or_default());
    let context = state.extra_context.as_deref().unwrap_or_default();
    let last = state.rounds.iter().rfind(|round| !round.is_blank());
    let rebuttals = last.map(|round| round.rebuttals(&round.blockers_of(judge)));
    let rebuttals = rebuttals.into_iter().flatten().map(|rebuttal| rebuttal.reason.as_str());
    let task = (state.goal == Goal::ChangeWithoutPlan).then_some(&state.task);
    let asked = task
        .into_iter()
        .chain(&state.follow_ups)
        .chain(&state.intent)
        .chain(&state.commit_messages);
    let inputs =
        [&name, input, &plan, context, &rules].into_iter().chain(asked.map(String::as_str));
    let input_hash = text::digest(inputs.chain(answers).chain(rebuttals));

    let parts = parts.into_iter().map(|files| Part { files, ..Part::default() }).collect();
    let mut review = Review::requested(judge, input_hash, parts, now);
    review.reasons = reasons;
    let agent = state.agents.seat(judge.row().role).agent();
    let earlier = job.context.run.recall_verdict(&review.input_hash, &agent);
    if let Some(Verdict { parts, source, run, .. }) = earlier
        && !state.rejudge.contains(&judge)
    {
        review.source = if source == Source::Judge { Source::Reused { run } } else { source };
        (review.parts, review.completed_at) = (parts, Some(now));
    }
    review
}

/// They are read as they were at the run's start, so that the change cannot rewrite its own rules.
pub fn house_rules(job: &Job<'_>) -> Option<String> {
    let limit = LARGEST_SOURCE_FILE;
    let rules = match (job.repo(), &job.state.work) {
        (Ok(repo), Some(work)) => repo.file_in(&work.base, HOUSE_RULES, limit),
        (Ok(repo), None) => repo.file_in(&repo.head_tree().ok()?, HOUSE_RULES, limit),
        (Err(_), _) => {
            text::file::read_if_present(&job.dir.join(HOUSE_RULES), limit as u64).ok()?
        }
    };
    rules.map(|rules| text::clip(text::printable(&rules).trim(), HOUSE_RULES_LIMIT))
}

/// The code that `turn` is shown. A judge that remembers an earlier round gets what has changed since.
pub async fn change_view(
    job: &Job<'_>,
    turn: Turn,
    judge: Judge,
    part: Option<u32>,
) -> Result<Option<ChangeView>, Stop> {
    let (state, secrets) = (&job.state, &job.context.secrets);
    let Some(work) = state.work.as_ref().filter(|_| !judge.reads_plan()) else {
        return Ok(None);
    };
    let conversation = workflow::conversation(state, turn);
    let remembered = conversation.judged_round.filter(|_| !conversation.briefed.is_empty());
    let remembered = state.rounds.iter().find(|round| Some(round.number) == remembered);
    // A judge that the user has asked to judge a round again is shown all of it again.
    let remembered = remembered.filter(|round| round.number != state.review_round());
    let diff = job.diff(&work.base, &work.tree).await?;
    let (repo, packing) = (job.repo()?, Packing::new(&diff));
    if judge.row().subject == Subject::Tests {
        let history = history(&repo, work);
        let seen = remembered
            .and_then(|round| history.iter().rposition(|step| step.to.as_str() == round.subject));
        let mut steps = Vec::new();
        for Revision { label, from, to } in history.iter().skip(seen.map_or(0, |last| last + 1)) {
            steps.push((label.as_str(), changed_tests(job, from, to).await?));
        }
        return Ok(Some(packing.audit(work, &steps, seen.is_some(), secrets)));
    }

    let index = part.map_or(0, |part| part as usize - 1);
    let mut memory = None;
    if let Some(round) = remembered
        && let (Some(review), Ok(tree)) = (round.review(judge), round.subject.clone().try_into())
        && repo.has_tree(&tree)
    {
        // The judge has seen only some of a file that spanned parts or was cut, so that is shown again.
        let spans_parts = |file: &String| {
            review.parts.iter().filter(|part| part.files.contains(file)).count() > 1
        };
        let mut seen = review.parts.get(index).map(|part| part.files.clone()).unwrap_or_default();
        seen.retain(|file| {
            !round.truncated.contains(file) && (review.parts.len() == 1 || !spans_parts(file))
        });
        memory = Some((seen, job.diff(&tree, &work.tree).await?));
    }
    let memory = memory.as_ref().map(|(seen, since)| (&seen[..], &since[..]));
    Ok(Some(packing.review(work, index, memory, secrets)))
}

/// The steps of the work. If this repository lacks a tree of one, the whole change is one step.
fn history(repo: &Repo, work: &Work) -> Vec<Revision> {
    let steps = work.steps();
    if steps.iter().all(|step| repo.has_tree(&step.from) && repo.has_tree(&step.to)) {
        return steps;
    }
    vec![Revision { label: "the change".into(), from: work.base.clone(), to: work.tree.clone() }]
}

async fn changed_tests(
    job: &Job<'_>,
    from: &ObjectId,
    to: &ObjectId,
) -> Result<Vec<FileDiff>, Stop> {
    let (repo, rules, diff) = (job.repo()?, risk_rules(job), job.diff(from, to).await?);
    let old_text = |path: &str| repo.file_in(from, path, LARGEST_SOURCE_FILE);
    Ok(diff.iter().filter(|file| rules.concerns_tests(file, &old_text)).cloned().collect())
}

fn risk_rules(job: &Job<'_>) -> RiskRules {
    RiskRules::new(job.config(), FileKinds::of_run(job.config(), &job.state))
}
