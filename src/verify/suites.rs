//! Names the suites that were detected, and picks those that a change can affect.

use super::detect::Project;
use super::files::{self, FileKind};
use crate::config::ONLY_GATE;
use crate::model::{Language, Suite};
use crate::text;

/// Adds the suites of `found` that are not `known`. A known one is never dropped or altered, so a
/// change cannot get rid of the tests that it fails.
pub fn with_new(known: &[Suite], found: &[Project]) -> Vec<Suite> {
    let mut suites = known.to_vec();
    for Project { name, command, folder, languages, .. } in found {
        let languages = Vec::from_iter(languages.iter().map(|name| Language((*name).into())));
        let is_same = |old: &Suite| {
            old.command == *command || (old.folder == *folder && old.languages == languages)
        };
        if known.iter().any(is_same) {
            continue;
        }
        let mut name = match known.is_empty() && found.len() == 1 {
            true => ONLY_GATE.to_owned(),
            false => text::slug(&format!("{folder} {name}"), 60, name),
        };
        if suites.iter().any(|other| other.name == name) {
            name += &format!("-{}", suites.len() + 1);
        }
        suites.push(Suite { name, command: command.clone(), folder: folder.clone(), languages });
    }
    suites
}

/// The names of the suites that have to run for a change to these files.
pub fn touched(suites: &[Suite], files: &[(&str, &FileKind)]) -> Vec<String> {
    let has_only_documents = files.iter().all(|(_, kind)| **kind == FileKind::Document);
    let counts =
        |(_, kind): &&(&str, &FileKind)| has_only_documents || **kind != FileKind::Document;
    let mut is_touched = vec![false; suites.len()];
    for (path, _) in files.iter().filter(counts) {
        let language = files::language_of(path);
        let holds = |suite: &Suite| {
            let rest = path.strip_prefix(&suite.folder);
            suite.folder.is_empty() || rest.is_some_and(|rest| rest.starts_with('/'))
        };
        let speaks = |suite: &Suite| match &language {
            Some(language) => suite.languages.contains(language),
            None => !suite.languages.is_empty(),
        };
        // The first of these that finds a suite decides. Any suite may run a file that is in no
        // package, and a trial shows whether one does.
        let choices: [&dyn Fn(&Suite) -> bool; 5] = [
            &|suite| holds(suite) && speaks(suite),
            &|suite| holds(suite) && suite.languages.is_empty(),
            &|suite| holds(suite),
            &|suite| !has_only_documents && speaks(suite),
            &|_| !has_only_documents,
        ];
        if let Some(fits) = choices.into_iter().find(|fits| suites.iter().any(fits)) {
            suites.iter().zip(&mut is_touched).for_each(|(suite, mark)| *mark |= fits(suite));
        }
    }
    let touched = suites.iter().zip(is_touched).filter(|(_, is_touched)| *is_touched);
    touched.map(|(suite, _)| suite.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::verify::FileKinds;

    #[test]
    fn a_change_gets_the_suites_that_it_can_affect() {
        let suite = |spec: &str| {
            let [name, folder, language] = spec.split(':').collect::<Vec<_>>()[..] else {
                panic!()
            };
            let languages = language.split_terminator(',').map(|it| Language(it.into())).collect();
            Suite { name: name.into(), command: String::new(), folder: folder.into(), languages }
        };
        let at_root = "npm::JavaScript cargo::Rust make::";
        let packages = "api:api:Python worker:worker:Python web:web:JavaScript";
        let kinds = FileKinds::new(&Config::default(), std::iter::empty());
        for (suites, paths, expected) in [
            (at_root, "src/lib.rs README.md", "cargo"),
            (at_root, "src/lib.rs web/a.test.ts", "npm cargo"),
            (at_root, "calc.py", "make"),
            (at_root, "data.json", "npm cargo"),
            ("npm::JavaScript", "calc.py", "npm"),
            ("make::", "README.md", "make"),
            (packages, "api/app.py", "api"),
            (packages, "api/static/a.js apiary.md", "api"),
            (packages, "common/util.py", "api worker"),
            (packages, "tool.rb", "api worker web"),
            (packages, "README.md", ""),
        ] {
            let suites = Vec::from_iter(suites.split(' ').map(suite));
            let files = Vec::from_iter(paths.split(' ').map(|path| (path, kinds.of(path))));
            let files = Vec::from_iter(files.iter().map(|(path, kind)| (*path, kind)));
            assert_eq!(touched(&suites, &files).join(" "), expected, "{paths}");
        }
    }
}
