//! Tells what may be a secret from a plain setting.

use std::sync::LazyLock;

use regex::Regex;

const WORDS: &str = "auth|cookie|cred|key|pass|private|pwd|secret|session|token|webhook";

/// A password as curl and mysql take it.
const LOGIN: &str = r#"(^|\s)(-u|--user)[ =]?["']?[\w.@-]+:[a-z!#%&*+]|mysql\w* [ -~]*-p[a-z0-9]"#;

fn pattern(text: &str) -> Option<Regex> {
    Regex::new(text).ok()
}

static NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| pattern(&format!("(?i-u){WORDS}|(^|_)(pat|pw|dsn)$")));
/// Such a word where a value follows, a login in a URL, or the start of a key's file.
static SIGN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(&format!(
        r#"(?i-u)({WORDS})\w*["']?\s*[=:]\s*["']?[!#%&(-~]|--[\w-]*({WORDS})|bearer |://[!-.0-~]*@|-----BEGIN|{LOGIN}"#
    ))
});

/// A long value after such a word, or any value of a variable whose name ends in one.
static ASSIGNED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(&format!(
        r#"(?-u)(?i:(({WORDS})\w*["']?\s*[=:]\s*["']?|bearer )(?<value>[\w./+-]{{16,}})|{LOGIN})|(PASSWORD|PASSWD|SECRET|TOKEN|API_?KEY)=["']?[\w!#%&*+@-]{{6}}"#
    ))
});

fn matches(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|it| it.is_match(text))
}

/// Of a variable's or an option's value. It errs towards yes.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    !is_switch && (matches(&NAME, name) || holds_secret(value))
}

/// Of a word of a command line. It errs towards yes.
pub fn holds_secret(text: &str) -> bool {
    let may_have_sign = text.contains(['=', ':', '-', ' ']);
    has_random_word(text) || holds_uuid(text) || (may_have_sign && matches(&SIGN, text))
}

/// Of a script or another file, in which words such as `key` and checksums are common.
pub fn holds_token(text: &str) -> bool {
    let is_spelt_out = |found: regex::Captures<'_>| {
        found
            .name("value")
            .is_none_or(|it| has_random_word(it.as_str()) || holds_uuid(it.as_str()))
    };
    let is_private = |after_scheme: &str| {
        let url = after_scheme
            .split(|c: char| c.is_whitespace() || "\"'".contains(c))
            .next()
            .unwrap_or_default();
        let login = url.split('/').next().and_then(|it| it.rsplit_once('@'));
        // A checksum or a commit has letters of one case.
        let is_mixed = |word: &str| {
            has_random_word(word) && word != word.to_lowercase() && word != word.to_uppercase()
        };
        login.is_some_and(|(login, _)| login.contains(':') && !login.contains(['$', '<', '{']))
            || url
                .split(|c: char| !c.is_ascii_alphanumeric())
                .any(is_mixed)
    };
    holds_issued_token(text)
        || text.contains("PRIVATE KEY-----")
        || text.split("://").skip(1).any(is_private)
        || ASSIGNED
            .as_ref()
            .is_none_or(|it| it.captures_iter(text).any(is_spelt_out))
}

fn holds_uuid(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words.any(|word| {
        word.trim_matches('-')
            .split('-')
            .map(str::len)
            .eq([8, 4, 4, 4, 12])
    })
}

/// Without the user and the password before its host.
pub fn without_login(url: &str) -> String {
    let rest = url
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains("ssh"));
    let stripped = rest.and_then(|(scheme, rest)| {
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        Some(format!("{scheme}://{}", &rest[login.len() + 1..]))
    });
    stripped.unwrap_or_else(|| url.to_owned())
}

/// Whether it has a token in the form that some service issues.
pub fn holds_issued_token(text: &str) -> bool {
    const STARTS: &str = "AIza AKIA ASIA SG. dop_v1_ gho_ ghp_ ghs_ github_pat_ glpat- gsk_ hf_ npm_ pypi- rk_live_ sk- sk_live_ xai- xox";
    let is_issued = |word: &str| {
        let is_random = word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit());
        is_random && STARTS.split(' ').any(|start| word.starts_with(start))
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c))
        .any(is_issued)
}

fn has_random_word(text: &str) -> bool {
    let is_random = |word: &str| {
        let has = |is: fn(&u8) -> bool| word.as_bytes().iter().any(is);
        word.len() >= 16 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(is_random)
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
            ("HEROKU", "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"),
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
        assert!(!holds_secret("session=$(jq .session_id)"));
    }

    #[test]
    fn a_file_holds_a_token_only_where_one_is_spelt_out() {
        for text in [
            "a\nexport MY_KEY=0a1b2c3d4e5f6a7b8c9d",
            "gh ghp_0123456789abcdefghij",
            "url = https://me:pw@host/",
            "curl https://hooks.a.test/T01/a1B2c3D4e5F6g7H8i9J0k1L2",
            "curl -u me:hunter2 a.test",
            "export PGPASSWORD=Summer2024!",
            "api_key: 0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f",
        ] {
            assert!(holds_token(text), "{text}");
        }
        for text in [
            "key = event['session_id']",
            "MAX_TOKENS=200000 TOKEN=$(cat x) docker run -u 1000:1000",
            "https://a.test/archive/0a1b2c3d4e5f6a7b8c9d0a1b2c3d.zip",
            r#""commit": "0a1b2c3d4e5f6a7b8c9d0a1b2c3d""#,
            "ssh://git@host:22/ https://me:$TOKEN@host",
        ] {
            assert!(!holds_token(text), "{text}");
        }
    }
}
