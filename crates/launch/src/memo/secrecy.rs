//! Tells a value that may be a secret from a plain setting. It errs towards the first.

use std::sync::LazyLock;

use regex::Regex;

const WORDS: &str = "auth|cookie|cred|key|pass|private|pwd|secret|session|token|webhook";

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

static NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern(&format!("(?i-u){WORDS}|(^|_)(pat|pw|dsn)$")));
/// Such a word where a value follows, a login in a URL, or the start of a key's file.
static SIGN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(&format!(
        r#"(?i-u)({WORDS})\w*["']?\s*[=:]|--[\w-]*({WORDS})|bearer |://[!-.0-~]*@|-----BEGIN"#
    ))
});

fn matches(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|it| it.is_match(text))
}

/// Of a variable's or an option's value.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    !is_switch && (matches(&NAME, name) || holds_secret(value))
}

/// Of a word of a command line.
pub(super) fn holds_secret(text: &str) -> bool {
    let is_random = |word: &str| {
        let has = |is: fn(&u8) -> bool| word.as_bytes().iter().any(is);
        word.len() >= 16 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    let may_have_sign = text.contains(['=', ':', '-', ' ']);
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(is_random)
        || (may_have_sign && matches(&SIGN, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_by_name_or_by_form() {
        let secret = [
            ("MY_TOKEN", "x"),
            ("PGPASSWORD", "x"),
            ("GH_PAT", "x"),
            ("A", "ghp_0123456789abcdefgh"),
            ("DB", "postgres://me:pw@db/x"),
            ("OPTS", "--password x"),
            ("A", "apiKey: x"),
        ];
        for (name, value) in secret {
            assert!(is_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("NODE_ENV", "test"),
            ("URL", "http://localhost:8080/a@b"),
            ("SKIP_AUTH", "1"),
            ("PATH", "/bin"),
        ] {
            assert!(!is_secret(name, value), "{name}");
        }
        assert!(!holds_secret("npm test auth && sleep 600") && holds_secret("TOKEN=x make"));
    }
}
