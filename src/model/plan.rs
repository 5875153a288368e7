//! A plan, as the planner returns it. Doc comments on fields reach the model as the schema's
//! descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Asked, Draft, Question, Round};
use crate::text::{
    self,
    markdown::{inline, list_section},
};

const CRITERIA: &str = "Acceptance criteria";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The whole plan in Markdown. Nothing outside this field is read as the plan.
    pub plan_md: String,
    pub assumptions: Vec<Assumption>,
    pub open_questions: Vec<Question>,
    pub out_of_scope: Vec<Exclusion>,
    pub acceptance_criteria: Vec<Criterion>,
    /// "small" only if the change touches a few files, and adds no new interface or stored format. A small plan is implemented while it is being judged, and that work is wasted if it is rejected.
    #[serde(default)]
    pub size: Size,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    Small,
    #[default]
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assumption {
    pub assumption: String,
    pub why: String,
    /// What would have to be redone if the assumption is wrong.
    pub blast_radius: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exclusion {
    pub item: String,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Criterion {
    /// Kebab-case, and the same in every revision.
    pub id: String,
    /// An observable condition on which two people would agree.
    pub criterion: String,
    pub check: CriterionKind,
    /// A quick shell command that exits 0 only if the criterion holds, or null. It is run unattended from the repository's root after the change, several times, so it must be safe to repeat and leave nothing behind. Prefer one that runs the code to one that searches its text. Do not repeat a gate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// What the command shows, or what to look at if there is none.
    pub how: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CriterionKind {
    Command,
    Inspection,
    Qa,
}

super::display_as_serialized!(CriterionKind);

/// The plan's versions, the questions that they raised, and where it stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Planning {
    pub stage: PlanStage,
    pub versions: Vec<PlanVersion>,
    /// Every question of every version, with what became of it.
    pub questions: Vec<Asked>,
    #[serde(default)]
    pub draft: Option<Draft>,
}

/// Where the plan stands. `workflow::recompute` moves it on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanStage {
    /// The run has no plan.
    #[default]
    Skipped,
    Unwritten,
    /// The latest version is with the answerer and the critic.
    Judging,
    /// It waits for the user to answer the questions with these indexes.
    Asking(Vec<usize>),
    /// An answer, or the task, differs from the one that it was written for.
    Outdated,
    /// The critique blocks it.
    Blocked,
    /// The acceptance criteria no longer change.
    Approved(Vec<Criterion>),
}

impl Planning {
    pub fn latest(&self) -> Option<&PlanVersion> {
        self.versions.last()
    }

    /// The number of the latest version, from 0.
    pub fn round(&self) -> u32 {
        self.versions.len().saturating_sub(1) as u32
    }

    /// How many turns the answerer has taken.
    pub fn question_round(&self) -> u32 {
        self.versions.iter().filter(|version| version.answers.is_some()).count() as u32
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.stage, PlanStage::Approved(_))
    }

    pub fn is_pending(&self) -> bool {
        !matches!(self.stage, PlanStage::Skipped | PlanStage::Approved(_))
    }

    /// The acceptance criteria that the code is held to: the frozen ones, and until then a draft's.
    pub fn criteria(&self) -> &[Criterion] {
        match (&self.stage, &self.draft) {
            (PlanStage::Approved(criteria), _) | (_, Some(Draft { criteria, .. })) => criteria,
            _ => &[],
        }
    }

    /// Whether the working tree may hold code for a plan that has not passed.
    pub fn is_drafted(&self) -> bool {
        self.is_pending() && self.draft.is_some()
    }

    pub fn critiques(&self) -> impl DoubleEndedIterator<Item = &Round> + Clone {
        self.versions.iter().filter_map(|version| version.critique.as_ref())
    }
}

/// One version of the plan, and what was said about it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanVersion {
    pub plan: Plan,
    /// The planner has used no tool, so the plan rests on nothing that it read.
    pub unresearched: bool,
    /// `PLAN.md` as the user left it, if they changed it.
    pub edited: Option<String>,
    /// The task has grown since it was approved.
    #[serde(default)]
    pub is_superseded: bool,
    pub answers: Option<Vec<Answer>>,
    pub critique: Option<Round>,
}

impl PlanVersion {
    /// A plan that the user has written.
    pub fn handed_in(text: String) -> Self {
        let plan = Plan { plan_md: text.clone(), ..Plan::default() };
        Self { plan, edited: Some(text), ..Self::default() }
    }

    /// The plan of record: what `PLAN.md` holds and every agent is shown.
    pub fn document(&self) -> String {
        if let Some(edited) = &self.edited {
            return edited.clone();
        }
        let Plan { plan_md, assumptions, out_of_scope, acceptance_criteria, .. } = &self.plan;
        let criteria = acceptance_criteria.iter().map(Criterion::markdown).collect();
        [
            text::printable(plan_md.trim()) + "\n",
            list_section("Assumptions", assumptions.iter().map(Assumption::markdown).collect()),
            list_section("Out of scope", out_of_scope.iter().map(Exclusion::markdown).collect()),
            list_section(CRITERIA, criteria),
        ]
        .concat()
    }

    /// The criteria as the plan of record has them, which the user may have edited.
    pub fn criteria(&self) -> Vec<Criterion> {
        let written = &self.plan.acceptance_criteria;
        let read_back = |(item, number): (String, u32)| {
            let is_unedited = |criterion: &&Criterion| criterion.markdown() == item;
            written.iter().find(is_unedited).cloned().unwrap_or(Criterion::parse(&item, number))
        };
        let mut criteria = match self.edited {
            None => written.clone(),
            Some(_) => self.items_under(CRITERIA).into_iter().zip(1..).map(read_back).collect(),
        };
        let mut ids = std::collections::HashSet::new();
        for (criterion, number) in criteria.iter_mut().zip(1..) {
            criterion.command.take_if(|command| command.trim().is_empty());
            while !ids.insert(criterion.id.clone()) {
                criterion.id += &format!("-{number}");
            }
        }
        criteria
    }

    /// The list items, as Markdown, in the last section of the plan of record that has this title.
    pub fn items_under(&self, title: &str) -> Vec<String> {
        let document = self.document();
        let is_title = |line: &str| {
            line.starts_with('#') && line.trim_matches(['#', ' ', ':']).eq_ignore_ascii_case(title)
        };
        let start = document.lines().enumerate().filter(|(_, line)| is_title(line)).last();
        let lines = document.lines().skip(start.map_or(usize::MAX, |(index, _)| index + 1));
        let mut items: Vec<String> = Vec::new();
        for line in
            lines.take_while(|line| !line.starts_with('#')).filter(|it| !it.trim().is_empty())
        {
            let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
            match (
                ["- ", "* ", "+ ", ". "].iter().find_map(|it| unnumbered.strip_prefix(it)),
                items.last_mut(),
            ) {
                (Some(item), _) => items.push(item.trim().to_owned()),
                // An editor may have wrapped the item.
                (None, Some(item)) => *item += &format!(" {}", line.trim()),
                (None, None) => {}
            }
        }
        items
    }
}

impl Assumption {
    fn markdown(&self) -> String {
        let (why, cost) = (inline(&self.why), inline(&self.blast_radius));
        format!("{} (why: {why}; if wrong: {cost})", inline(&self.assumption))
    }
}

impl Exclusion {
    fn markdown(&self) -> String {
        format!("{} (why: {})", inline(&self.item), inline(&self.why))
    }
}

impl Criterion {
    fn markdown(&self) -> String {
        let (id, how) = (text::markdown::code(&self.id), inline(&self.how));
        let command = self.command.as_ref().filter(|command| !command.trim().is_empty());
        let run = command.map(|command| format!(" Run: {}", text::markdown::code(command)));
        format!(
            "{id}: {} ({}: {how}){}",
            inline(&self.criterion),
            self.check,
            run.unwrap_or_default()
        )
    }

    /// Reads a list item that the user has written or changed. The id and the command are optional.
    fn parse(item: &str, number: u32) -> Self {
        let named = item.strip_prefix('`').and_then(|rest| rest.split_once("`:"));
        let id = named.map_or(number.to_string(), |(id, _)| id.to_owned());
        let rest = named.map_or(item, |(_, rest)| rest);
        let (criterion, command) = match rest.rsplit_once("Run: `") {
            Some((criterion, span)) => (criterion, text::markdown::first_code(&format!("`{span}"))),
            None => (rest, None),
        };
        let check =
            if command.is_some() { CriterionKind::Command } else { CriterionKind::Inspection };
        Self { id, criterion: criterion.trim().to_owned(), check, command, how: String::new() }
    }
}
