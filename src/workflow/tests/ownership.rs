use super::super::ownership::{Claim, Difference, Kind, Occasion, Ruling, hazard, rule};
use crate::model::{Actor, Answered, Contest, Hazard, PathSet};

/// Each word of `facts` makes one thing true of the scan or of the path.
fn ruling(actor: Actor, facts: &str) -> Ruling {
    let has = |word: &str| facts.split(' ').any(|fact| fact == word);
    let answered = if has("asked") { Answered::AboutUnlistedFiles } else { Answered::WithReport };
    let occasion = Occasion {
        actor,
        answered: (!has("cut-short")).then_some(answered),
        files_sent_back: has("again"),
        takes_formatting: !has("tidied"),
        takes_new_files: has("review"),
    };
    let new = if has("staged") { Kind::Staged } else { Kind::Untracked };
    let listed = if has("folder") { Claim::InFolder } else { Claim::Unlisted };
    let difference = Difference {
        kind: if has("new") { new } else { Kind::Tracked },
        is_touched: !has("untouched"),
        claim: if has("named") { Claim::Named } else { listed },
        hazard: has("secret").then_some(Hazard::Secret),
        is_as_at_start: has("as-at-start"),
        is_fresh: has("fresh"),
        is_hidden: has("hidden"),
        is_in_change: has("own"),
        is_disowned: has("disowned"),
        is_byproduct: has("byproduct"),
    };
    rule(occasion, difference)
}

#[test]
fn whose_change_it_is() {
    use Actor::*;
    use Ruling::*;
    let (unclaimed, insisted) = (self::Contest::Unclaimed, self::Contest::Insisted(Hazard::Secret));
    for (actor, expected, cases) in [
        (
            Writer,
            Commit,
            "named, folder, new named, new folder fresh, new named untouched disowned",
        ),
        (Writer, Commit, "new folder asked, new folder fresh hidden asked"),
        (Writer, Ask, "new folder, new folder fresh hidden"),
        (Writer, SendBack(Hazard::Unchanged), "new named as-at-start"),
        (Writer, Ask, "own, new, new staged, byproduct"),
        (
            Writer,
            Leave,
            "untouched, new folder untouched, new folder fresh as-at-start, new secret",
        ),
        (Writer, Leave, "cut-short, new named cut-short"),
        (Writer, Disown, "new asked, new staged asked, new disowned, byproduct asked"),
        (Writer, Contest(unclaimed), "asked, disowned, own asked"),
        (Writer, SendBack(Hazard::Secret), "new named secret, new folder secret asked"),
        (Writer, Contest(insisted), "new named secret again"),
        (Checks, Commit, "own"),
        (Checks, Rewritten, "byproduct, own tidied"),
        (Checks, Byproduct, "new, new staged fresh"),
        (Checks, Leave, "own untouched, new untouched"),
        (Hooks, Commit, "own, new staged fresh"),
        (Hooks, Byproduct, "new fresh, new staged"),
        (Hooks, Leave, "new staged fresh secret"),
        (Judges, Rewritten, "own, byproduct"),
        (Judges, Leave, "new, untouched"),
        (User, Commit, "own, byproduct, new staged, new staged secret, new review"),
        (User, Leave, "new, untouched, new review secret, new review untouched"),
        (ChecksOrUser, Commit, "own, new staged"),
        (ChecksOrUser, Leave, "byproduct, new, new review, new staged byproduct"),
    ] {
        for facts in cases.split(", ") {
            assert_eq!(ruling(actor, facts), expected, "{actor:?}: {facts}");
        }
    }
}

fn paths(names: &str) -> PathSet {
    names.split_whitespace().map(String::from).collect()
}

#[test]
fn the_closer_of_a_listing_and_a_disowning_holds() {
    for (listed, disowned, expected) in [
        ("a/b/c", "a/b/c", Claim::Named),
        ("a/b", "a/b", Claim::Named),
        ("a", "", Claim::InFolder),
        ("a/b", "a", Claim::InFolder),
        ("a/b/c/inside", "", Claim::InFolder),
        ("a", "a/b/c", Claim::Unlisted),
        ("a/b/cd b c", "", Claim::Unlisted),
    ] {
        assert_eq!(Claim::of("a/b/c", &paths(listed), &paths(disowned)), expected, "{listed}");
    }
}

#[test]
fn some_new_files_are_never_committed_unasked() {
    for (path, size, expected) in [
        ("web/node_modules/a/.env", 1, Some(("web/node_modules", Hazard::Dependencies))),
        ("kept/node_modules/a.js", 1, None),
        ("api/.env", 1, Some(("api/.env", Hazard::Secret))),
        ("api/.env.example", 10_000_000, None),
        ("model.bin", 10_000_001, Some(("model.bin", Hazard::TooLarge))),
        ("local/notes", 1, Some(("local/notes", Hazard::Ignored))),
    ] {
        let is_tracked = |folder: &str| folder.starts_with("kept");
        assert_eq!(hazard(path, size, &paths("local"), is_tracked), expected, "{path}");
    }
}
