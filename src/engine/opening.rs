//! Works out what judges are shown: the parts of a review, why it is needed, and whether the same
//! input has been judged before.

use super::context::Job;
use crate::model::{
    Exit, Goal, Judge, Need, ObjectId, Part, Review, Revision, Round, Source, Stop, Timestamp,
    Turn, Work,
};
use crate::prompts::{ChangeView, Packing};
use crate::repo::{FileDiff, Repo};
use crate::store::Verdict;
use crate::text;
use crate::verify::RiskRules;
use crate::workflow::{self, StepResult};

const HOUSE_RULES: &str = "REVIEW.md";
const HOUSE_RULES_LIMIT: usize = 64_000;
/// About 16 MB of diff, and far more tokens than the default budget.
const MOST_PARTS: usize = 40;
const LARGEST_SOURCE_FILE: usize = 8 << 20;

pub async fn critique(job: &Job<'_>) -> Result<StepResult, Stop> {
    let state = &job.state;
    let judge = Judge::ArchitecturePlan;
    // A plan is judged against the code. Outside git nothing says whether that is still the same.
    let code = match job.repo() {
        Ok(repo) if state.goal == Goal::Change && !state.allow_dirty => {
            repo.head_tree()?.to_string()
        }
        Ok(repo) => repo.snapshot().await?.tree.to_string(),
        Err(_) => state.id.to_string(),
    };
    let reviews = vec![request(job, judge, &code, vec![Vec::new()], Vec::new())];
    let subject = state.subject(judge).unwrap_or_default();
    Ok(StepResult::Opened(Round { number: state.plan_round, subject, reviews, ..Round::default() }))
}

pub async fn review(job: &Job<'_>) -> Result<StepResult, Stop> {
    let state = &job.state;
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    job.forget_diffs();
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
        let found = rules.reasons(&job.diff(&revision.from, &revision.to).await?, old_text);
        reasons.extend(
            found
                .iter()
                .take(20)
                .map(|reason| format!("{} {}", revision.label, text::one_line(reason))),
        );
    }

    let trees = format!("{} {}", work.base, work.tree);
    let checks = job.config().checks(state.detected_command.as_deref());
    let commands = checks
        .iter()
        .filter(|_| job.config().verify.enabled)
        .filter_map(|check| check.command.as_deref());
    let evidence = commands.fold(trees.clone(), |input, command| input + "\n" + command);
    let all_files = vec![diff.iter().map(|file| file.path.clone()).collect()];
    let reviews = vec![
        request(job, Judge::FinalDiff, &trees, parts, reasons.clone()),
        request(job, Judge::ValidationAdequacy, &evidence, all_files, reasons),
    ];
    let (number, subject, truncated) =
        (state.next_round_number(), work.tree.to_string(), packing.truncated);
    Ok(StepResult::Opened(Round { number, subject, reviews, truncated, ..Round::default() }))
}

/// `input` is what the gate is shown besides the task and the plan.
fn request(
    job: &Job<'_>,
    judge: Judge,
    input: &str,
    parts: Vec<Vec<String>>,
    reasons: Vec<String>,
) -> Review {
    let (state, now) = (&job.state, Timestamp::now());
    let plan = state
        .draft()
        .map(|draft| format!("{}\n{}", state.task, draft.document()))
        .unwrap_or_default();
    let answers = workflow::answers_shown(state, judge.role()).filter_map(|asked| asked.answer());
    let (name, rules) = (judge.to_string(), house_rules(job).unwrap_or_default());
    let context = state.extra_context.as_deref().unwrap_or_default();
    let input_hash =
        text::digest([&name, input, &plan, context, &rules].into_iter().chain(answers));

    let earlier =
        job.context.run.recall_verdict(&input_hash).filter(|_| !state.rejudge.contains(&judge));
    let (parts, source, completed_at) = match earlier {
        Some(Verdict { parts, source: Source::Judge, run, .. }) => {
            (parts, Source::Reused { run }, Some(now))
        }
        Some(imported) => (imported.parts, imported.source, Some(now)),
        None => (
            parts.into_iter().map(|files| Part { files, judgement: None }).collect(),
            Source::Judge,
            None,
        ),
    };
    let request_id = Review::request_id(judge, &input_hash, now);
    Review {
        judge,
        request_id,
        input_hash,
        need: Need::Required,
        reasons,
        parts,
        source,
        failure: None,
        requested_at: now,
        completed_at,
    }
}

/// As of the run's start, so that the change under review cannot rewrite them.
pub fn house_rules(job: &Job<'_>) -> Option<String> {
    let rules = match (job.repo(), &job.state.work) {
        (Ok(repo), Some(work)) => repo.file_in(&work.base, HOUSE_RULES, LARGEST_SOURCE_FILE),
        (Ok(repo), None) => repo.file_in(&repo.head_tree().ok()?, HOUSE_RULES, LARGEST_SOURCE_FILE),
        (Err(_), _) => {
            text::file::read(&job.dir.join(HOUSE_RULES), LARGEST_SOURCE_FILE as u64).ok()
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
    let Some(work) = state.work.as_ref().filter(|_| judge != Judge::ArchitecturePlan) else {
        return Ok(None);
    };
    let conversation = workflow::conversation(state, job.config(), turn);
    let remembered = conversation.judged_round.filter(|_| !conversation.briefed.is_empty());
    let remembered = state
        .rounds
        .iter()
        .find(|round| Some(round.number) == remembered && round.subject != work.tree.as_str());
    let diff = job.diff(&work.base, &work.tree).await?;
    let (repo, packing) = (job.repo()?, Packing::new(&diff));
    if judge == Judge::ValidationAdequacy {
        let history = history(&repo, work);
        let seen = remembered
            .and_then(|round| history.iter().rposition(|step| step.to.as_str() == round.subject));
        let mut steps = Vec::new();
        for revision in history.iter().skip(seen.map_or(0, |last| last + 1)) {
            steps.push((
                revision.label.as_str(),
                changed_tests(job, &revision.from, &revision.to).await?,
            ));
        }
        return Ok(Some(packing.audit(work, &steps, seen.is_some(), secrets)));
    }

    let index = part.map_or(0, |part| part as usize - 1);
    let mut memory = None;
    if let Some(round) = remembered
        && let (Some(review), Ok(tree)) = (round.review(judge), round.subject.clone().try_into())
        && repo.has_tree(&tree)
    {
        // Of a file that spanned parts or was cut, it has seen only some.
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

/// The steps of the work. One whose result this repository lacks joins the step after it.
fn history(repo: &Repo, work: &Work) -> Vec<Revision> {
    let known = work.history.iter().filter(|revision| repo.has_tree(&revision.to));
    let link = |from: &mut ObjectId, revision: &Revision| {
        Some(Revision { from: std::mem::replace(from, revision.to.clone()), ..revision.clone() })
    };
    known.scan(work.base.clone(), link).collect()
}

pub async fn changed_tests(
    job: &Job<'_>,
    from: &ObjectId,
    to: &ObjectId,
) -> Result<Vec<FileDiff>, Stop> {
    let (repo, rules) = (job.repo()?, risk_rules(job));
    let old_text = |path: &str| repo.file_in(from, path, LARGEST_SOURCE_FILE);
    Ok(job
        .diff(from, to)
        .await?
        .iter()
        .filter(|file| rules.concerns_tests(file, old_text))
        .cloned()
        .collect())
}

fn risk_rules(job: &Job<'_>) -> RiskRules {
    RiskRules::new(job.config(), job.state.detected_command.as_deref())
}
