//! An agent's turn: its prompt, its files, and the checks on its answer.

use super::context::Job;
use super::{RunContext, evidence, opening};
use crate::agents::{Request, TurnFiles};
use crate::config::{Effort, Seat};
use crate::model::{
    Activity, Exit, FailureKind, InFlight, Product, Provider, Role, RunState, Stop, Turn,
    TurnResult,
};
use crate::prompts::{self, Material};
use crate::store::{Durability, Listing, RunDir, StoreError};
use crate::text::{self, units};
use crate::workflow::{self, StepResult};

/// Codex's limit in characters. Claude's is higher.
const PROMPT_LIMIT: usize = 1 << 20;
const PAST_RUNS: usize = 10;

pub async fn take(job: &Job<'_>, turn: Turn) -> Result<StepResult, Stop> {
    let Job { context, state, .. } = job;
    let Some(flight) = state.in_flight.iter().find(|flight| flight.turn == turn) else {
        return Ok(StepResult::Cancelled);
    };
    let conversation = workflow::conversation(state, job.config(), turn);
    let prompt = prompts::render(state, job.config(), turn, &material(job, turn).await?).map_err(
        |error| {
            Exit::Error.because(format!(
                "The prompt for {turn} cannot be made, which is a bug in vibe: {error}"
            ))
        },
    )?;
    if flight.provider == Provider::Codex && prompt.chars().count() > PROMPT_LIMIT {
        let problem =
            format!("its prompt of {} is more than Codex takes", units::bytes(prompt.len() as u64));
        return Ok(StepResult::Turn(Box::new(TurnResult::failed(
            FailureKind::Fatal.because(problem),
        ))));
    }
    if turn.writes() {
        context.protect_records().await;
    }

    let mut seat = job.config().seat(turn.role());
    if let Turn::Handoff { .. } = turn {
        seat = Seat {
            model: flight.model.clone(),
            effort: Effort::Low,
            mcp_servers: Vec::new(),
            ..seat
        };
    }
    let mut request = Request {
        turn,
        seat: &seat,
        resume: conversation.id.as_deref(),
        schema: prompts::answer_schema(turn),
        schema_file: None,
        answer_file: None,
        records: Some(context.workspace.archive.runs_dir())
            .filter(|dir| !dir.starts_with(&job.dir)),
        started_at: flight.started_at,
    };
    if flight.provider == Provider::Codex {
        add_codex_files(&context.run, &mut request)?;
    }
    let window =
        conversation.context.filter(|size| size.model == flight.model).and_then(|size| size.window);
    let report = |activity: &Activity| {
        let activity =
            Activity { context_window: activity.context_window.or(window), ..activity.clone() };
        context.activity.borrow_mut().insert(flight.label.clone(), activity);
        context.has_news.notify_one();
    };
    let files = open_files(&context.run, flight, &prompt)?;
    let meanwhile = async {
        prompts::expect_answer(turn, &context.secrets);
        // After a kill, the output's time tells the writer's files from those that the user adds.
        turn.writes().then(|| job.launcher.witness(&context.run.path().join(output_name(flight))))
    };
    let (result, witness) =
        tokio::join!(biased; job.agents().take_turn(&request, files, report), meanwhile);
    drop(witness);
    if request.answer_file.is_some() {
        context.run.keep_all(&format!("codex/{turn}.out.json"));
    }
    Ok(StepResult::Turn(Box::new(check(context, state, turn, result))))
}

/// Holds an answer to its schema, and looks up what it cites.
pub fn check(
    context: &RunContext,
    state: &RunState,
    turn: Turn,
    mut result: TurnResult<String>,
) -> TurnResult {
    if let Err(failure) = &mut result.answer {
        failure.message = context.secrets.mask(&failure.message);
    }
    result.and_then(|answer| {
        let mut product = prompts::parse_answer(turn, &answer, &context.secrets)?;
        if let Product::Judgement(judgement) = &mut product {
            let cited = judgement.findings.iter_mut().flat_map(|finding| &mut finding.evidence);
            cited.for_each(|evidence| evidence::look_up(context, state, evidence));
        }
        Ok(product)
    })
}

async fn material(job: &Job<'_>, turn: Turn) -> Result<Material, Stop> {
    let runs_dir = job.context.workspace.archive.runs_dir();
    let runs_dir = runs_dir.strip_prefix(&job.dir).unwrap_or(&runs_dir).display().to_string();
    let mut material = Material { runs_dir, ..Material::default() };
    match turn {
        Turn::Plan { .. }
            if !workflow::conversation(&job.state, job.config(), turn)
                .briefed
                .contains(&Role::Planner) =>
        {
            material.past_runs = past_runs(job).await;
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
    let ids = job.context.run_ids().await;
    let others = ids
        .iter()
        .filter(|id| **id != job.state.id && Some(*id) != parent)
        .filter_map(|id| archive.listing(id));
    let line = |run: Listing| {
        format!(
            "{} ({}): {}",
            text::clip(&run.id, 80),
            text::headline(run.standing(), 20),
            text::headline(&run.task, 120)
        )
    };
    others.take(PAST_RUNS).map(line).collect()
}

fn add_codex_files(run: &RunDir, request: &mut Request) -> Result<(), StoreError> {
    let name = |ending| format!("codex/{}.{ending}.json", request.turn);
    if let Some(schema) = request.schema {
        run.write(&name("schema"), format!("{schema:#}").as_bytes(), Durability::Derived)?;
        if run.path().join(name("out")).is_file() {
            run.rename(&name("out"), &name("superseded"))?;
        }
        (request.schema_file, request.answer_file) =
            (Some(run.prepare(&name("schema"))?), Some(run.prepare(&name("out"))?));
    }
    Ok(())
}

fn open_files(run: &RunDir, flight: &InFlight, prompt: &str) -> Result<TurnFiles, StoreError> {
    let prompt_name = file_name(flight, "prompt.md");
    run.write(&prompt_name, prompt.as_bytes(), Durability::Derived)?;
    let both_ends = |name: String| {
        run.remove(&name);
        Ok::<_, StoreError>((run.append(&name)?, run.open(&name)?))
    };
    Ok(TurnFiles {
        prompt: run.open(&prompt_name)?,
        stdout: both_ends(output_name(flight))?,
        stderr: both_ends(file_name(flight, "stderr"))?,
    })
}

pub fn output_name(flight: &InFlight) -> String {
    file_name(flight, "jsonl")
}

/// The raw output holds all that the agent read, so it is kept only for a turn that failed.
pub fn discard_output(run: &RunDir, flight: &InFlight) {
    run.remove(&output_name(flight));
    run.remove(&file_name(flight, "stderr"));
}

fn file_name(flight: &InFlight, ending: &str) -> String {
    format!("turns/{:02}-{}.{ending}", flight.sequence, flight.turn)
}
