//! Keeps credentials out of prompts and reports.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use walkdir::{DirEntry, WalkDir};

use super::file;

pub const MASK: &str = "[secret withheld]";

/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 8;

/// Common development passwords. They are not masked, because code uses them as ordinary words.
const STOCK_VALUES: [&str; 3] = ["password", "postgres", "changeme"];

const TOKEN_SHAPES: &str = r"(?x)
      -----BEGIN[A-Z\x20]*PRIVATE\x20KEY[A-Z\x20]*-----
        (?:(?:(?:\r?\n|\\n)[-+\x20\t]*)+ (?:[A-Za-z0-9+/=]{16,} | (?:Proc-Type|DEK-Info|Version):\x20[\w,\x20.-]+))*
    | \b sk-[A-Za-z0-9_-]{20,}
    | \b [sr]k_(?:live|test)_[A-Za-z0-9]{16,}
    | \b gh[pousr]_[A-Za-z0-9]{20,}
    | \b github_pat_\w{20,}
    | \b glpat-[\w-]{20,}
    | \b (?:npm|hf)_[A-Za-z0-9]{30,}
    | \b xox[abeprs]-[\w-]{10,}
    | \b (?:AKIA|ASIA)[A-Z0-9]{16}\b
    | \b AIza[\w-]{35}
    | \b eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+
    | https://(?: hooks\.(?:slack|zapier)\.com | (?:\w+\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks
        | [\w.-]*(?:webhook|outlook)\.office\.com/webhook\w* | chat\.googleapis\.com/v1/spaces
      ) /[\w/@%?=&.-]{20,}
    | (?<before>://[\w.%+-]*:) [^\s/@$\{<]+ (?<after>@)
";

#[expect(clippy::expect_used, reason = "a constant pattern, which the tests compile")]
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    RegexBuilder::new(TOKEN_SHAPES).unicode(false).build().expect("a valid pattern")
});

/// The secret values that this machine is known to hold.
#[derive(Debug, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The secrets in our environment and in the `.env` files of the project and its packages.
    pub fn of_project(root: &Path) -> Self {
        // The limit only matters outside a project, such as for `vibe plan` in a home directory.
        const MOST_ENTRIES: usize = 500_000;
        let is_own = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_foreign = || {
                [".git", ".vibe"].contains(&&*name)
                    || file::is_dependency_folder(&name)
                    || entry.path().join("CACHEDIR.TAG").exists()
            };
            entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign()
        };
        let is_dotenv = |name: &str| name.contains(".env") && is_secret_file(name);
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            variables.extend(name.into_string().ok().zip(value.into_string().ok()));
        }
        let entries = WalkDir::new(root).into_iter().filter_entry(is_own).take(MOST_ENTRIES);
        for entry in entries.flatten().filter(|e| is_dotenv(&e.file_name().to_string_lossy())) {
            let text = file::read_or_empty(entry.path(), 1 << 20);
            variables.extend(dotenvy::from_read_iter(text.as_bytes()).flatten());
        }
        Self::among(variables)
    }

    /// Keeps the values of the variables whose names look secret.
    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values: Vec<String> = Vec::new();
        for (_, value) in variables.into_iter().filter(|(name, _)| looks_secret(name)) {
            // Each line is masked by itself, because a diff puts a sign before every line.
            values.extend(value.lines().map(|line| line.trim().to_owned()));
        }
        values.retain(|value| value.len() >= SHORTEST_SECRET);
        values.retain(|value| !STOCK_VALUES.contains(&value.as_str()));
        // The longest are masked first, because one secret may contain another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values)
    }

    pub fn mask(&self, text: &str) -> String {
        let replacement = format!("${{before}}{MASK}${{after}}");
        let masked = TOKENS.replace_all(text.as_bytes(), replacement.as_bytes());
        let masked = String::from_utf8_lossy(&masked).into_owned();
        self.0.iter().fold(masked, |text, value| text.replace(value, MASK))
    }
}

fn looks_secret(name: &str) -> bool {
    const ENDINGS: &str = "KEY TOKEN SECRET PASSWORD PASSWD PASS PASSPHRASE CREDENTIALS";
    let name = name.to_ascii_uppercase();
    let names_a_place = ["_FILE", "_PATH", "_DIR", "_URL"].iter().any(|end| name.ends_with(end));
    let is_git_setting = name.starts_with("GIT_CONFIG_KEY");
    let has_secret_word =
        name.split('_').any(|word| ENDINGS.split(' ').any(|ending| word.ends_with(ending)));
    // Whoever knows the address of a webhook can post to it.
    (name.contains("WEBHOOK") && name.ends_with("URL"))
        || name.ends_with("WEBHOOK")
        || (!names_a_place && !is_git_setting && (has_secret_word || name.ends_with("_PWD")))
}

/// Whether the file at `path` exists to hold credentials.
pub fn is_secret_file(path: &str) -> bool {
    const NAMES: &str = ".envrc .netrc .npmrc .pypirc .pgpass .git-credentials credentials \
        credentials.json id_rsa id_dsa id_ecdsa id_ed25519";
    const ENDINGS: &str = ".pem .key .p12 .pfx .jks .keystore .ppk";
    const TEMPLATE_WORDS: &str = "example sample template tmpl tpl dist defaults";
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let is_dotenv = name.starts_with(".env.") || name.ends_with(".env");
    let marks_a_template = |word: &str| TEMPLATE_WORDS.split(' ').any(|known| known == word);
    if is_dotenv {
        return !name.split(['.', '-', '_']).any(marks_a_template);
    }
    NAMES.split(' ').any(|known| known == name) || ENDINGS.split(' ').any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_known_values_are_masked() {
        let variables = [
            ("MYSQL_PWD", "correct horse"),
            ("SIGNING_KEY", "first line\nsecond line"),
            ("ALERT_WEBHOOK_URL", "https://chat.test/hooks/x1y2"),
            ("EDITOR", "long-editor-name"),
            ("API_KEY", "short"),
        ];
        let secrets = Secrets::among(variables.map(|(name, value)| (name.into(), value.into())));
        let github = format!("ghp_{}", "a1".repeat(18));
        let slack = format!("https://hooks.slack.com/services/T0/B0/{}", "x".repeat(24));
        let header = "+-----BEGIN RSA PRIVATE KEY-----\n+Proc-Type: 4,ENCRYPTED\n+";
        let pem = format!("{header}\n+{0}\n+{0}\n+code()", "Qk".repeat(20));
        for (text, expected) in [
            ("+first line\n+second line", "+[secret withheld]\n+[secret withheld]"),
            ("pw is correct horse.", "pw is [secret withheld]."),
            (&format!("é t = \"{github}\""), "é t = \"[secret withheld]\""),
            ("postgres://app:s3cret@db/x", "postgres://app:[secret withheld]@db/x"),
            ("POST https://chat.test/hooks/x1y2", "POST [secret withheld]"),
            (&format!("to {slack}!"), "to [secret withheld]!"),
            (&pem, "+[secret withheld]\n+code()"),
        ] {
            assert_eq!(secrets.mask(text), expected);
        }
        let harmless = "short long-editor-name task-list-of-things-to-do-today http://host:80/a@b";
        assert_eq!(secrets.mask(harmless), harmless);
    }

    #[test]
    fn secret_files_are_known_by_name() {
        for path in [".env", "api/.env.local", "prod.env", "tls/server.KEY", "home/id_ed25519"] {
            assert!(is_secret_file(path), "{path}");
        }
        let harmless = ".env.example sample.env .env.local.dist src/env.rs id_ed25519.pub keys.rs";
        for path in harmless.split(' ') {
            assert!(!is_secret_file(path), "{path}");
        }
    }
}
