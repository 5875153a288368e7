//! Keeps credentials out of prompts and reports.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

pub const MASK: &str = "[secret withheld]";

/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 8;

/// Development passwords that are also words of the code under review.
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
    /// Keeps the values of the variables whose names look secret.
    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values: Vec<String> = variables
            .into_iter()
            .filter(|(name, _)| looks_secret(name))
            // In a diff, each line of a value has a sign before it.
            .flat_map(|(_, value)| {
                value.lines().map(|line| line.trim().to_owned()).collect::<Vec<_>>()
            })
            .filter(|value| {
                value.len() >= SHORTEST_SECRET && !STOCK_VALUES.contains(&value.as_str())
            })
            .collect();
        // One secret may contain another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values)
    }

    pub fn mask(&self, text: &str) -> String {
        let replacement = format!("${{before}}{MASK}${{after}}");
        let masked = TOKENS.replace_all(text.as_bytes(), replacement.as_bytes());
        let mut masked = String::from_utf8_lossy(&masked).into_owned();
        for value in &self.0 {
            if masked.contains(value) {
                masked = masked.replace(value, MASK);
            }
        }
        masked
    }
}

fn looks_secret(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIALS"];
    let name = name.to_ascii_uppercase();
    let names_a_place = ["_FILE", "_PATH", "_DIR", "_URL"].iter().any(|end| name.ends_with(end));
    let is_git_setting = name.starts_with("GIT_CONFIG_KEY");
    let has_secret_word =
        name.split('_').any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)));
    !names_a_place && !is_git_setting && (has_secret_word || name.ends_with("_PWD"))
}

/// Whether the file at `path` exists to hold credentials.
pub fn is_secret_file(path: &str) -> bool {
    const NAMES: [&str; 12] = [
        ".envrc",
        ".netrc",
        ".npmrc",
        ".pypirc",
        ".pgpass",
        ".git-credentials",
        "credentials",
        "credentials.json",
        "id_rsa",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
    ];
    const ENDINGS: [&str; 8] =
        [".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk"];
    const TEMPLATES: [&str; 4] = [".example", ".sample", ".template", ".dist"];
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    NAMES.contains(&name.as_str())
        || ends_with_any(&ENDINGS)
        || (name.starts_with(".env.") && !ends_with_any(&TEMPLATES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_known_values_are_masked() {
        let variables = [
            ("MYSQL_PWD", "correct horse"),
            ("SIGNING_KEY", "first line\nsecond line"),
            ("EDITOR", "long-editor-name"),
            ("API_KEY", "short"),
        ];
        let secrets = Secrets::among(variables.map(|(name, value)| (name.into(), value.into())));
        let github = format!("ghp_{}", "a1".repeat(18));
        let pem = format!(
            "+-----BEGIN RSA PRIVATE KEY-----\n+Proc-Type: 4,ENCRYPTED\n+\n+{0}\n+{0}\n+code()",
            "Qk".repeat(20)
        );
        for (text, expected) in [
            ("+first line\n+second line", "+[secret withheld]\n+[secret withheld]"),
            ("pw is correct horse.", "pw is [secret withheld]."),
            (&format!("é t = \"{github}\""), "é t = \"[secret withheld]\""),
            ("postgres://app:s3cret@db/x", "postgres://app:[secret withheld]@db/x"),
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
        for path in [".env.example", "src/env.rs", "id_ed25519.pub", "keys.rs"] {
            assert!(!is_secret_file(path), "{path}");
        }
    }
}
