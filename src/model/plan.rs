//! A plan, as the planner returns it. Doc comments on fields reach the model as the schema's
//! descriptions.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Question, Round};
use crate::text::{self, markdown::inline};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The whole plan in Markdown. Nothing outside this field is read as the plan.
    pub plan_md: String,
    pub assumptions: Vec<Assumption>,
    pub open_questions: Vec<Question>,
    pub out_of_scope: Vec<Exclusion>,
    pub acceptance_criteria: Vec<Criterion>,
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
    /// The command to run or the thing to look at.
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

/// One version of the plan, and what was said about it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanVersion {
    pub plan: Plan,
    /// The planner has used no tool, so the plan rests on nothing that it read.
    pub unresearched: bool,
    /// `PLAN.md` as the user left it, if they changed it.
    pub edited: Option<String>,
    pub answers: Option<Vec<Answer>>,
    pub critique: Option<Round>,
}

impl PlanVersion {
    /// The plan of record: what `PLAN.md` holds and every agent is shown.
    pub fn document(&self) -> String {
        if let Some(edited) = &self.edited {
            return edited.clone();
        }
        let Plan { plan_md, assumptions, out_of_scope, acceptance_criteria, .. } = &self.plan;
        let mut document = text::printable(plan_md.trim()) + "\n";
        let mut section = |title: &str, items: Vec<String>| {
            if !items.is_empty() {
                let _ = write!(document, "\n## {title}\n\n- {}\n", items.join("\n- "));
            }
        };
        section("Assumptions", assumptions.iter().map(Assumption::markdown).collect());
        section("Out of scope", out_of_scope.iter().map(Exclusion::markdown).collect());
        section(
            "Acceptance criteria",
            acceptance_criteria.iter().map(Criterion::markdown).collect(),
        );
        document
    }

    /// The list items in the last section of the plan of record that has this title.
    pub fn items_under(&self, title: &str) -> Vec<String> {
        let document = self.document();
        let section = document.rsplit_once(&format!("## {title}\n")).map_or("", |(_, rest)| rest);
        let lines = section.lines().take_while(|line| !line.starts_with('#'));
        lines.filter_map(|line| line.strip_prefix(['-', '*'])).map(inline).collect()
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
        format!("{id}: {} ({}: {how})", inline(&self.criterion), self.check)
    }
}
