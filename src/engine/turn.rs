//! An agent's turn: its prompt, its files, and the checks on its answer.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::context::RunContext;
use super::job::{Job, Message};
use super::{evidence, opening};
use crate::agents::{self, Agents, Request, Scratch, TurnFiles};
use crate::model::{
    Activity, Effort, Exit, FailureKind, InFlight, Product, RunState, Stop, Turn, TurnResult,
};
use crate::prompts::{self, Material};
use crate::store::{Durability, Listing, RunDir, StoreError, TurnFile};
use crate::text;
use crate::workflow::{self, StepResult};

const PAST_RUNS: usize = 10;
const RECENT_SUBJECTS: usize = 5;

pub async fn take(job: &Job<'_>, turn: Turn) -> Result<StepResult, Stop> {
    let Job { context, state, .. } = job;
    let Some(flight) = state.agents.flight(turn) else { return Ok(StepResult::Cancelled) };
    let conversation = workflow::conversation(state, turn);
    let dir = &context.turn_dir(state, turn);
    let material = material(job, turn, dir, conversation.briefed.contains(&turn.role())).await?;
    let prompt = prompts::render(state, job.config(), turn, material).map_err(|error| {
        let problem = format!("The prompt for {turn} cannot be made, which is a bug in vibe");
        Exit::Error.because(format!("{problem}: {error}"))
    })?;
    if let Err(failure) = agents::check_prompt(flight.provider, &prompt) {
        return Ok(StepResult::Turn(Box::new(TurnResult::failed(failure))));
    }
    if turn.writes() {
        context.protect_records().await;
    }

    let mut seat = state.agents.seat(turn.role()).clone();
    if let Turn::Handoff { .. } = turn {
        (seat.model, seat.effort, seat.mcp_servers) =
            (flight.model.clone(), Effort::Low, Vec::new());
    }
    let schema = prompts::answer_schema(turn);
    let as_file = schema.filter(|_| agents::wants_files(flight.provider));
    let files = as_file.map(|schema| answer_files(&context.run, flight, schema)).transpose()?;
    let streams = open_files(&context.run, flight, &prompt)?;
    // The prompt may be large, and the turn long.
    drop(prompt);
    let scratch = if turn.writes() { None } else { Some(scratch(job, flight).await?) };
    let request = Request {
        turn,
        seat: &seat,
        resume: conversation.id.as_deref(),
        schema,
        files,
        records: Some(context.workspace.archive.runs_dir())
            .filter(|records| !records.starts_with(dir)),
        scratch: scratch.as_ref().map(Scratch::path),
        max_quiet: workflow::max_quiet(state, job.config(), turn),
        started_at: flight.started_at,
    };
    let window =
        conversation.context.filter(|size| size.model == flight.model).and_then(|size| size.window);
    let report = |activity: &Activity| {
        let context_window = activity.context_window.or(window);
        job.send(Message::Activity(turn, Activity { context_window, ..activity.clone() }));
    };
    let launcher = &context.launcher_in(dir).cancelled_by(job.launcher.cancel.clone());
    let result =
        Agents { dir, launcher, ..job.agents() }.take_turn(&request, streams, report).await;
    if let Some(scratch) = scratch {
        scratch.remove().await;
    }
    context.run.keep_all(&answer_file_name(flight, "out"));
    Ok(StepResult::Turn(Box::new(check(context, state, turn, result))))
}

async fn scratch(job: &Job<'_>, flight: &InFlight) -> Result<Scratch, Stop> {
    let scratch = job.context.scratch(&flight.conversation);
    scratch.create().await.map_err(|problem| {
        Exit::Precondition.because(format!("{problem}. Set TMPDIR to another folder, then resume."))
    })?;
    Ok(scratch)
}

/// Holds an answer to its schema, and looks up what it cites.
pub fn check(
    context: &RunContext,
    state: &RunState,
    turn: Turn,
    mut result: TurnResult<String>,
) -> TurnResult {
    match &mut result.answer {
        // The work is done, and only its report is missing. That is asked for in a turn of its own.
        Err(failure) if failure.kind == FailureKind::Malformed && turn.does_work() => {
            result.answer = Ok(String::new());
        }
        Err(failure) => failure.message = context.secrets.mask(&failure.message),
        Ok(_) => {}
    }
    result.and_then(|answer| {
        let mut product = prompts::parse_answer(turn, &answer, &context.secrets)?;
        if let Product::Judgement(judgement) = &mut product {
            // A copy lacks submodules and ignored files, which its reader finds in the checkout.
            for dir in [context.turn_dir(state, turn), context.work_dir(state)] {
                let cited = judgement.findings.iter_mut().flat_map(|finding| &mut finding.evidence);
                for evidence in cited.filter(|evidence| !evidence.resolves) {
                    evidence::look_up(context, state, &dir, evidence);
                }
            }
        }
        Ok(product)
    })
}

async fn material(
    job: &Job<'_>,
    turn: Turn,
    dir: &Path,
    is_briefed: bool,
) -> Result<Material, Stop> {
    let runs_dir = job.context.workspace.archive.runs_dir();
    let runs_dir = runs_dir.strip_prefix(dir).unwrap_or(&runs_dir).display().to_string();
    let can_experiment =
        job.agents().lets_readers_experiment(job.state.agents.seat(turn.role()).provider);
    let mut material = Material { runs_dir, can_experiment, ..Material::default() };
    material.copy_of = (dir != job.dir).then(|| job.dir.display().to_string());
    match turn {
        Turn::Plan { .. } if !is_briefed => material.past_runs = past_runs(job).await,
        Turn::Write(_) if !is_briefed => {
            material.recent_subjects = job.repo()?.recent_subjects(RECENT_SUBJECTS);
        }
        Turn::Judge { judge, part, .. } => {
            material.house_rules = opening::house_rules(job);
            material.change = opening::change_view(job, turn, judge, part).await?;
        }
        _ => {}
    }
    Ok(material)
}

async fn past_runs(job: &Job<'_>) -> Vec<String> {
    let archive = &job.context.workspace.archive;
    // A fork must not learn what its parent went on to do.
    let parent = job.state.forked_from.as_ref().map(|origin| &origin.run_id);
    let reader = archive.clone();
    let ids = tokio::task::spawn_blocking(move || reader.ids().ok()).await;
    let ids = ids.ok().flatten().unwrap_or_default();
    let others = ids
        .iter()
        .filter(|id| **id != job.state.id && Some(*id) != parent)
        .filter_map(|id| archive.listing(id));
    let line = |run: Listing| {
        let (id, standing) = (text::clip(&run.id, 80), text::headline(run.standing(), 20));
        format!("{id} ({standing}): {}", text::headline(&run.task, 120))
    };
    others.take(PAST_RUNS).map(line).collect()
}

/// Writes the schema, and moves aside the answer of an earlier attempt.
fn answer_files(
    run: &RunDir,
    flight: &InFlight,
    schema: &Value,
) -> Result<[PathBuf; 2], StoreError> {
    let name = |ending| answer_file_name(flight, ending);
    run.write(&name("schema"), format!("{schema:#}").as_bytes(), Durability::Derived)?;
    if run.path().join(name("out")).is_file() {
        run.rename(&name("out"), &name("superseded"))?;
    }
    Ok([run.prepare(&name("schema"))?, run.prepare(&name("out"))?])
}

fn answer_file_name(flight: &InFlight, ending: &str) -> String {
    format!("{}/{}.{ending}.json", flight.provider, flight.turn)
}

fn open_files(run: &RunDir, flight: &InFlight, prompt: &str) -> Result<TurnFiles, StoreError> {
    let prompt_name = TurnFile::Prompt.name(flight);
    run.write(&prompt_name, prompt.as_bytes(), Durability::Derived)?;
    run.discard_turn_output(flight);
    let both_ends = |name: String| Ok::<_, StoreError>((run.append(&name)?, run.open(&name)?));
    Ok(TurnFiles {
        prompt: run.open(&prompt_name)?,
        stdout: both_ends(TurnFile::Output.name(flight))?,
        stderr: both_ends(TurnFile::Errors.name(flight))?,
    })
}
