//! Stops for a loop that is not getting anywhere. A resume goes one author turn past any of them.

use super::verification::HOOK;
use super::{merging, trials};
use crate::config::Config;
use crate::model::{
    Attempts, Change, Exit, Finding, Goal, Hold, Outcome, Round, RunState, Stop, Used, Write,
};
use crate::text::{self, units};

/// From this round on the number of blockers has to fall, however high the cap is.
const ALWAYS_LATE: usize = 8;

/// The blockers of each round that blocked, oldest first.
pub struct History(Vec<Vec<Finding>>);

pub fn for_plan(state: &RunState, config: &Config) -> Option<Stop> {
    let cap = Cap { rounds: *config.rounds.max_plan_rounds, flag: "--max-plan-rounds" };
    let history = History::of(state.plan.critiques());
    unless_released(state, plan_share(state, config).or_else(|| history.stop(config, "plan", cap)))
}

/// The stop that comes instead of `write`, if any.
pub fn for_write(state: &RunState, config: &Config, write: Write) -> Option<Stop> {
    let requested = |what| Some(Exit::NoConvergence.because(what).holding(Hold::Brake));
    let failed = state.verification.failed_check().filter(|_| !state.owed.contains(&write));
    if let Some(stop) = failed.and_then(|check| cannot_start(state, check)) {
        return Some(stop);
    }
    let check = &failed.map_or(HOOK.to_owned(), Attempts::title);
    match (write, state.goal) {
        (Write::Implement, _) => for_empty_change(state),
        (Write::Align | Write::FollowUp(_), _) => None,
        (Write::Resolve(_), _) => unless_released(state, merging::brake(state.work.as_ref()?)),
        (Write::VerifyFix(_), Goal::Review) => requested(format!("The {check} fails.")),
        (Write::VerifyFix(_), _) => for_check(state, config, check),
        (_, Goal::Review) => {
            let ids = state.current_round()?.blocker_ids();
            requested(format!("Changes are requested: {}.", text::some_of(&ids)))
        }
        (Write::Fix(_), _) => for_review(state, config, state.current_round()?),
        (Write::FinalFix(_), _) => None,
    }
}

/// A gate that cannot start is the fixer's business only if it could before the change.
fn cannot_start(state: &RunState, check: &Attempts) -> Option<Stop> {
    let complaint = check.failure.as_ref()?.cannot_start.as_ref()?;
    let could_before = trials::baseline(state, &check.command).is_some_and(|before| {
        before.has_passed() || before.failure().is_some_and(|it| it.cannot_start.is_none())
    });
    (check.kind.is_gate() && check.passes == 0 && !could_before).then(|| {
        Exit::Precondition.because(format!(
            "The {} cannot start, and no agent can mend that: {complaint}. Install what it needs, \
             or correct its command, `{}`.",
            check.title(),
            check.command
        ))
    })
}

pub fn for_review(state: &RunState, config: &Config, round: &Round) -> Option<Stop> {
    let cap = Cap { rounds: *config.rounds.max_review_rounds, flag: "--max-review-rounds" };
    let blockers = round.blockers();
    let before = state.rounds.iter().rev().nth(1);
    let was_rebutted =
        |finding: &Finding| before.is_some_and(|it| it.rebuttal(&finding.id).is_some());
    let standoff = if round.fixes > 0 {
        Some("The implementer changed nothing in answer to")
    } else {
        let is_insisted_on = !blockers.is_empty() && blockers.iter().all(was_rebutted);
        is_insisted_on.then_some("The judge has read the implementer's rebuttal, and insists on")
    };
    let dispute = standoff.map(|standoff| {
        Exit::NoConvergence.because(format!(
            "{standoff} {}. If the implementer's report is right, `vibe gate override` lets the \
             change through.",
            ids(&blockers)
        ))
    });
    unless_released(state, dispute.or_else(|| History::of_code(state).stop(config, "change", cap)))
}

fn for_check(state: &RunState, config: &Config, check: &str) -> Option<Stop> {
    let threshold = *config.rounds.oscillation_threshold as usize;
    let streak = &state.verification.failure_streak;
    let repeats = streak.iter().rev().take_while(|failure| Some(*failure) == streak.last()).count();
    let Used { verify_fixes, .. } = state.used();
    let stop = if verify_fixes >= *config.rounds.max_verify_rounds {
        let fixes = units::count(verify_fixes as usize, "fix");
        let stop = Exit::NoConvergence.because(format!("The {check} still fails after {fixes}."));
        Some(stop.past(format!("--max-verify-rounds {}", verify_fixes + 2)))
    } else if repeats >= threshold {
        let message = format!("The {check} has failed in the same way {repeats} times in a row.");
        let way_past = format!("--oscillation-threshold {}", repeats + 2);
        Some(Exit::NoConvergence.because(message).past(way_past))
    } else {
        None
    };
    unless_released(state, stop)
}

fn for_empty_change(state: &RunState) -> Option<Stop> {
    if state.goal.is_review() {
        return Some(Exit::Precondition.because("There is nothing to review: no change is left."));
    }
    let report = state.reports.last()?;
    if state.work.as_ref()?.last_change_is(Change::Edited) {
        let message =
            "The change was undone while the run was stopped. A resume has it made again.";
        return unless_released(state, Some(Exit::NoConvergence.because(message)));
    }
    let stop = Exit::NoConvergence.because(format!(
        "The implementer left the repository unchanged, so there is nothing to review. Its report \
         ({}):\n\n{}",
        report.write.report_name(),
        text::clip(report.account.summary.trim(), 2000)
    ));
    unless_released(state, Some(stop.past("--note '<what it should do>'")))
}

fn unless_released(state: &RunState, stop: Option<Stop>) -> Option<Stop> {
    stop.filter(|_| !state.brake_released).map(|stop| stop.holding(Hold::Brake))
}

fn plan_share(state: &RunState, config: &Config) -> Option<Stop> {
    let (share, max_tokens) = (*config.budget.plan_share, *config.budget.max_tokens);
    let draft = state.plan.draft.as_ref().map(|draft| draft.spent).unwrap_or_default();
    let tokens = state.used().tokens.saturating_sub(draft.tokens);
    let cost_usd = state.used().cost_usd - draft.cost_usd.unwrap_or(0.0);
    let over_cost = cost_usd > share * *config.budget.max_cost_usd;
    let over_tokens = max_tokens > 0 && tokens as f64 > share * max_tokens as f64;
    (share > 0.0 && (over_cost || over_tokens)).then(|| {
        let message = format!(
            "The plan is still blocked after {} tokens and ${:.2}, which is over the {:.0}% of the \
             budget that budget.planShare allows it.",
            units::tokens(tokens),
            cost_usd,
            share * 100.0
        );
        Exit::Budget.because(message).past("--plan-share 0")
    })
}

struct Cap {
    rounds: u32,
    flag: &'static str,
}

impl History {
    pub fn of<'a>(rounds: impl IntoIterator<Item = &'a Round>) -> Self {
        let blocked = rounds.into_iter().filter(|round| round.outcome == Some(Outcome::Blocked));
        Self(blocked.map(Round::blockers).collect())
    }

    /// The reviews of the code since the latest request.
    pub fn of_code(state: &RunState) -> Self {
        Self::of(state.rounds.iter().skip(state.rounds.len() - state.used().rounds))
    }

    fn stop(&self, config: &Config, subject: &str, cap: Cap) -> Option<Stop> {
        let (rounds, open) = (self.0.len(), ids(self.0.last()?));
        let threshold = *config.rounds.oscillation_threshold as usize;
        let window = *config.rounds.convergence_window as usize;
        let is_late = rounds * 4 >= cap.rounds as usize * 3 || rounds >= ALWAYS_LATE;
        let mut flags = Vec::new();
        let mut reasons = Vec::new();
        if self.last(threshold).is_some_and(oscillates) {
            reasons.push(format!("the same findings have blocked it {threshold} times in a row"));
            flags.push(format!("--oscillation-threshold {}", threshold + 2));
        } else if is_late && self.is_stuck(window) {
            reasons.push(format!("the number of blockers has not fallen in {window} rounds"));
            flags.push("--convergence-window 1".to_owned());
        }
        if rounds >= cap.rounds as usize {
            reasons.push(format!("it is still blocked after {}", units::count(rounds, "round")));
            flags.push(format!("{} {}", cap.flag, rounds + 2));
        }
        let message =
            format!("The {subject} is not converging: {}. Open: {open}.", reasons.first()?);
        Some(Exit::NoConvergence.because(message).past(flags.join(" ")))
    }

    fn is_stuck(&self, window: usize) -> bool {
        let Some(recent) = self.last(window).filter(|_| window > 1) else { return false };
        let falls = recent.windows(2).any(|pair| pair[1].len() < pair[0].len());
        let last_count = recent[window - 1].len();
        let flat_run = self.0.iter().rev().take_while(|round| round.len() == last_count).count();
        let something_survives = (0..window).any(|later| {
            let mut earlier = recent[..later].iter().flatten();
            earlier.any(|old| recent[later].iter().any(|new| old.is_same_as(new)))
        });
        // If the number of blockers stays the same but all of them are new, the fixes are working,
        // so the run gets one more round.
        !falls && (flat_run != window || something_survives)
    }

    /// What is worth knowing about the latest round, though it stops nothing.
    pub fn notices(&self, config: &Config) -> Vec<String> {
        let threshold = *config.rounds.oscillation_threshold as usize;
        let mut notices = Vec::new();
        for finding in self.0.last().into_iter().flatten() {
            let raised =
                |round: &&Vec<Finding>| round.iter().any(|other| finding.is_same_as(other));
            let streak = self.0.iter().rev().take_while(raised).count();
            if streak > threshold {
                notices.push(format!(
                    "{} has persisted for {streak} rounds while other findings came and went. That \
                     alone does not stop the run; if a limit does, `vibe resume` carries on.",
                    finding.id
                ));
            }
        }
        if let Some(recent) = self.last(threshold).filter(|recent| !oscillates(recent))
            && recent.iter().all(|round| ids(round) == ids(&recent[0]))
        {
            let ids = ids(&recent[0]);
            notices.push(format!("The same ids keep coming back with new titles: {ids}."));
        }
        notices
    }

    fn last(&self, rounds: usize) -> Option<&[Vec<Finding>]> {
        Some(&self.0[self.0.len().checked_sub(rounds)?..])
    }
}

/// Whether every round has the same findings. Ids are unique within a round, so it is enough that
/// the sizes agree and that each finding is also in the first round.
fn oscillates(rounds: &[Vec<Finding>]) -> bool {
    rounds.iter().all(|round| {
        round.len() == rounds[0].len()
            && round.iter().all(|finding| rounds[0].iter().any(|first| first.is_same_as(finding)))
    })
}

fn ids(findings: &[Finding]) -> String {
    let mut ids: Vec<&str> = findings.iter().map(|finding| finding.id.as_str()).collect();
    ids.sort_unstable();
    if ids.is_empty() { "the imported review".to_owned() } else { text::some_of(&ids) }
}
