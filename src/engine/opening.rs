//! Works out what judges are shown: the parts of a review, why it is needed, and whether the same
//! input has been judged before.

use super::job::Job;
use crate::model::{
    Exit, Goal, Judge, Need, ObjectId, Part, Review, Revision, Round, Source, Stop, Subject,
    Timestamp, Turn, Work,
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
        Ok(repo) if state.goal == Goal::Change && !state.checkout.allow_dirty => {
            repo.head_tree()?.to_string()
        }
        Ok(repo) => repo.snapshot().await?.tree.to_string(),
        Err(_) => state.id.to_string(),
    };
    let reviews = vec![request(job, judge, &code, vec![Vec::new()], Vec::new())];
    let subject = state.subject(judge).unwrap_or_default();
    Ok(StepResult::Opened(Round {
        number: state.plan.round(),
        subject,
        reviews,
        ..Round::default()
    }))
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
        let found = rules.reasons(&job.diff(&revision.from, &revision.to).await?, old_text);
        reasons.extend(
            found
                .iter()
                .take(20)
                .map(|reason| format!("{} {}", revision.label, text::one_line(reason))),
        );
    }

    let trees = format!("{} {}", work.base, work.tree);
    let commands = job.config().runnable_checks(state).filter_map(|check| check.command);
    let evidence = commands.fold(trees.clone(), |input, command| input + "\n" + &command);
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
    let plan = state
        .plan
        .latest()
        .map(|version| format!("{}\n{}", state.task, version.document()))
        .unwrap_or_default();
    let answers =
        workflow::answers_shown(state, judge.row().role).filter_map(|asked| asked.answer());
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
            text::file::read_if_present(&job.dir.join(HOUSE_RULES), LARGEST_SOURCE_FILE as u64)
                .ok()?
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
    let remembered = state
        .rounds
        .iter()
        .find(|round| Some(round.number) == remembered && round.subject != work.tree.as_str());
    let diff = job.diff(&work.base, &work.tree).await?;
    let (repo, packing) = (job.repo()?, Packing::new(&diff));
    if judge.row().subject == Subject::Tests {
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

/// The steps of the work. If this repository lacks a tree of one, the whole change is one step.
fn history(repo: &Repo, work: &Work) -> Vec<Revision> {
    match work.history.iter().all(|step| repo.has_tree(&step.from) && repo.has_tree(&step.to)) {
        true => work.history.clone(),
        false => vec![Revision {
            label: "the change".into(),
            from: work.base.clone(),
            to: work.tree.clone(),
        }],
    }
}

pub async fn changed_tests(
    job: &Job<'_>,
    from: &ObjectId,
    to: &ObjectId,
) -> Result<Vec<FileDiff>, Stop> {
    let (repo, rules, mut diff) = (job.repo()?, risk_rules(job), job.diff(from, to).await?);
    diff.retain(|file| {
        rules.concerns_tests(file, |path| repo.file_in(from, path, LARGEST_SOURCE_FILE))
    });
    Ok(diff)
}

fn risk_rules(job: &Job<'_>) -> RiskRules {
    RiskRules::new(job.config(), job.state.verification.detected_command.as_deref())
}
