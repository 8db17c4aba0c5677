//! Telling a secret from an ordinary setting, by its name and its value together.
//!
//! Neither is enough alone. `POSTGRES_PASSWORD=postgres` holds an everyday word, and
//! `CACHE_KEY_PREFIX=assistant` only has a suspicious name.

/// A shorter value would turn up in ordinary text by chance.
pub const MIN_LENGTH: usize = 8;

const SECRET_WORDS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "APIKEY",
    "AUTHORIZATION",
    "CREDENTIAL",
    "CREDENTIALS",
];
const SECRET_ABBREVIATIONS: [&str; 3] = ["PASS", "PAT", "PWD"];
/// These also name things that are not secret, as in `SORT_KEY` and `AUTH_MODE`.
const DOUBTFUL_WORDS: [&str; 5] = ["KEY", "AUTH", "COOKIE", "SALT", "DSN"];
/// Before `KEY`, these leave no doubt.
const KINDS_OF_KEY: [&str; 8] = [
    "API",
    "SECRET",
    "ACCESS",
    "PRIVATE",
    "SIGNING",
    "ENCRYPTION",
    "LICENSE",
    "MASTER",
];
/// A name that ends in one of these is about a secret, and does not hold it.
const DESCRIPTIONS: [&str; 18] = [
    "ID", "NAME", "PREFIX", "URL", "URI", "PATH", "FILE", "DIR", "HOST", "PROVIDER", "TYPE",
    "HEADER", "USER", "USERNAME", "ENDPOINT", "MODEL", "SOCK", "DOMAIN",
];
/// How well-known services begin their tokens.
const TOKEN_PREFIXES: [&str; 9] = [
    "sk-",
    "sk_live_",
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AIza",
];

/// How strongly a name suggests a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Suspicion {
    None,
    Doubtful,
    Certain,
}

fn suspicion(name: &str) -> Suspicion {
    let name = name.to_uppercase();
    let mut words: Vec<&str> = name.split(['_', '-', '.']).collect();
    words.retain(|word| !word.is_empty());
    let ends_in = |word: &str, endings: &[&str]| endings.iter().any(|end| word.ends_with(end));
    let is_secret_word = |word: &&str| {
        ends_in(word, &SECRET_WORDS) || (words.len() > 1 && SECRET_ABBREVIATIONS.contains(word))
    };
    let is_suspicious = |word: &&str| is_secret_word(word) || ends_in(word, &DOUBTFUL_WORDS);
    match words[..] {
        [.., last] if DESCRIPTIONS.contains(&last) => Suspicion::None,
        [.., last] if is_secret_word(&last) => Suspicion::Certain,
        [.., kind, "KEY"] if KINDS_OF_KEY.contains(&kind) => Suspicion::Certain,
        _ if words.iter().any(is_suspicious) => Suspicion::Doubtful,
        _ => Suspicion::None,
    }
}

/// Whether a name is that of a credential, whose value may change without changing what is reached.
pub fn is_secret_name(name: &str) -> bool {
    suspicion(name) != Suspicion::None
}

/// Whether a name leaves no doubt of that, whatever its value.
pub fn is_surely_secret_name(name: &str) -> bool {
    suspicion(name) == Suspicion::Certain
}

/// Whether a value says where to connect, as an address or as `host=db user=me` does. Only a part of it is secret.
pub fn is_connection(value: &str) -> bool {
    let settings = value
        .split([';', ' '])
        .filter_map(|part| part.split_once('='));
    let filled = settings.filter(|(_, value)| !value.trim_matches('=').is_empty());
    value.contains("://") || filled.count() > 1
}

/// Whether `value`, under this name, is to be kept out of files and messages.
pub fn is_secret(name: &str, value: &str) -> bool {
    if value.len() < MIN_LENGTH || is_connection(value) || is_path(value) {
        return false;
    }
    let starts_as_token = TOKEN_PREFIXES.iter().any(|start| value.starts_with(start));
    match suspicion(name) {
        Suspicion::Certain => !is_plain_word(value),
        Suspicion::Doubtful => looks_random(value),
        Suspicion::None => starts_as_token && looks_random(value),
    }
}

/// Whether it is one word that could be spoken, in one case or with a capital first.
pub fn is_plain_word(value: &str) -> bool {
    const LONGEST_WORD: usize = 20;
    const MOST_CONSONANTS: usize = 4;
    let is_one_case =
        value.chars().skip(1).all(char::is_lowercase) || value.chars().all(char::is_uppercase);
    let lower = value.to_lowercase();
    let mut consonant_runs = lower.split(['a', 'e', 'i', 'o', 'u', 'y']);
    value.len() <= LONGEST_WORD
        && value.chars().all(char::is_alphabetic)
        && is_one_case
        && consonant_runs.all(|run| run.len() <= MOST_CONSONANTS)
}

/// How a reference to a variable or a file starts.
pub const OPENINGS: [&str; 3] = ["${", "{env:", "{file:"];

/// Whether some part of it names a variable or a file. A password may have a `$` or a `{` of its own.
pub fn has_variable(value: &str) -> bool {
    OPENINGS.iter().any(|opening| value.contains(opening)) || value.split(' ').any(is_variable)
}

/// Whether it only names a variable or a file, as `${TOKEN}`, `$TOKEN` and `{env:TOKEN}` do.
pub fn is_variable(value: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_braced = OPENINGS.iter().any(|opening| value.starts_with(opening));
    (is_braced && value.find('}') == Some(value.len() - 1))
        || value.strip_prefix('$').is_some_and(is_name)
}

/// Whether some part of it is too long for a number or an abbreviation, and is no word either.
fn looks_random(value: &str) -> bool {
    let is_random = |part: &str| {
        part.len() >= MIN_LENGTH
            && !is_plain_word(part)
            && !part.chars().all(|c| c.is_ascii_digit())
    };
    let has_digit_or_length = value.contains(|c: char| c.is_ascii_digit()) || value.len() >= 20;
    has_digit_or_length && value.split(|c: char| !c.is_alphanumeric()).any(is_random)
}

/// A file's path, as in `GOOGLE_APPLICATION_CREDENTIALS`.
fn is_path(value: &str) -> bool {
    let starts_like_one = value.starts_with(['/', '~', '.'])
        && (value.contains('.') || std::path::Path::new(value).exists());
    starts_like_one && value.contains(['/', '\\'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_needs_both_a_name_and_a_value_that_fit() {
        for (name, value, expected) in [
            ("SHOP_TOKEN", "tok_9fQ2xL7vB4nZ8cW1", true),
            ("DB_PASSWORD", "correct-horse-battery", true),
            ("PGPASSWORD", "xkqzjwvb", true),
            ("STRIPE_KEY", "rk_4eC39HqLyjWDarjt", true),
            ("SECRET_KEY_BASE", "9f86d081884c7d65", true),
            ("MINE", "ghp_16C7e42F292c6912E7710c83", true),
            ("POSTGRES_PASSWORD", "postgres", false),
            ("CACHE_KEY_PREFIX", "assistant", false),
            ("SORT_KEY", "created_at", false),
            ("AUTH_MODE", "database", false),
            ("NEXTAUTH_URL", "http://localhost:3000", false),
            ("AWS_ACCESS_KEY_ID", "AKIAIOSFODNN7EXAMPLE", false),
            ("MAX_TOKENS", "10000000", false),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/key.json", false),
            ("PWD", "C:\\work\\project1", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}");
        }
    }
}
