//! Tells a file that holds a credential, by its name and then by its content.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use cofferdam_store::secrecy;
use rustix::fs::{Mode, OFlags};

/// Of a file, only this much is looked at.
const HEAD: u64 = 64 << 10;
const EXAMPLES: [&str; 8] = [
    "default", "defaults", "dist", "example", "examples", "sample", "schema", "template",
];
const ALWAYS: [&str; 9] = [
    ".dev.vars",
    ".flaskenv",
    ".git-credentials",
    ".netrc",
    ".pgpass",
    ".secrets",
    ".vault_pass",
    ".vault-token",
    "master.key",
];
const ALWAYS_ENDS: [&str; 9] = [
    "env", "jks", "kdbx", "keystore", "p12", "pfx", "ppk", "tfstate", "tfvars",
];
const KEY_ENDS: [&str; 4] = ["asc", "key", "p8", "pem"];
const SETTINGS: [&str; 13] = [
    ".boto",
    ".dockercfg",
    ".envrc",
    ".my.cnf",
    ".npmrc",
    ".pypirc",
    ".s3cfg",
    ".sentryclirc",
    ".yarnrc.yml",
    "auth.json",
    "kubeconfig",
    "local.settings.json",
    "pip.conf",
];
const SETTINGS_STARTS: [&str; 6] = [
    "client_secret",
    "credentials",
    "secrets",
    "service-account",
    "service_account",
    "serviceaccount",
];
const SETTINGS_ENDS: [&str; 7] = ["", "cfg", "ini", "json", "toml", "yaml", "yml"];
const WORDS: [&str; 8] = [
    "_auth",
    "\"auth\"",
    "api_key",
    "apikey",
    "passw",
    "secret",
    "token",
    "private key",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    AnyContent,
    PrivateKey,
    /// Settings that often hold no credential.
    Word,
}

fn sign(name: &str) -> Option<Sign> {
    let name = name.to_ascii_lowercase();
    let name = name
        .trim_end_matches('~')
        .trim_end_matches(".bak")
        .trim_end_matches(".backup");
    let end = name.rsplit_once('.').map_or("", |(_, end)| end);
    let starts = |start: &&str| name.starts_with(start) && SETTINGS_ENDS.contains(&end);
    Some(match () {
        () if name
            .split(['.', '-', '_'])
            .any(|part| EXAMPLES.contains(&part)) =>
        {
            return None;
        }
        () if name.starts_with(".env.") || name.starts_with(".env-") => Sign::AnyContent,
        () if ALWAYS.contains(&name) || ALWAYS_ENDS.contains(&end) => Sign::AnyContent,
        () if SETTINGS.contains(&name) || SETTINGS_STARTS.iter().any(starts) => Sign::Word,
        () if KEY_ENDS.contains(&end) || name.ends_with("key.json") => Sign::PrivateKey,
        () if end.is_empty()
            && (name.starts_with("id_") || name.ends_with("key") || name.ends_with("_rsa")) =>
        {
            Sign::PrivateKey
        }
        () => return None,
    })
}

/// A quick test, for each of very many files. Most have an ending that no such file has.
pub(crate) fn may_name_one(name: &OsStr) -> bool {
    static LAST_WORDS: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
        let all = [
            &ALWAYS[..],
            &ALWAYS_ENDS,
            &KEY_ENDS,
            &SETTINGS,
            &SETTINGS_ENDS,
            &["bak", "backup"],
        ];
        all.into_iter()
            .flatten()
            .filter_map(|it| it.rsplit('.').next())
            .map(str::as_bytes)
            .collect()
    });
    let name = name.as_encoded_bytes();
    let is_plain = |end: &[u8]| {
        end.iter()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    match name.iter().rposition(|byte| *byte == b'.') {
        Some(at) if name[0] != b'.' && is_plain(&name[at + 1..]) => {
            LAST_WORDS.contains(&name[at + 1..])
        }
        _ => sign(&String::from_utf8_lossy(name)).is_some(),
    }
}

/// A file that cannot be read may hold one. A link holds none.
pub fn holds_one(path: &Path) -> bool {
    let sign = path
        .file_name()
        .and_then(|name| sign(&name.to_string_lossy()));
    let sign = sign.filter(|_| path.symlink_metadata().is_ok_and(|it| it.is_file()));
    sign.is_some_and(|sign| head(path).is_none_or(|text| shows(sign, &text.to_lowercase())))
}

/// Whether it has a token in the form that some service issues, which a sandbox has no way to make.
pub(crate) fn holds_issued_token(path: &Path) -> bool {
    head(path).is_some_and(|text| secrecy::holds_issued_token(&text))
}

fn head(path: &Path) -> Option<String> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let (file, mut bytes) = (
        rustix::fs::open(path, flags, Mode::empty()).ok()?,
        Vec::new(),
    );
    std::fs::File::from(file)
        .take(HEAD)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn shows(sign: Sign, text: &str) -> bool {
    // A setting that names a variable holds nothing itself.
    let has_word =
        |line: &str| WORDS.iter().any(|word| line.contains(word)) && !line.contains("${");
    match sign {
        Sign::AnyContent => !text.trim().is_empty(),
        Sign::PrivateKey => text.contains("private key"),
        Sign::Word => text.lines().any(has_word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_examples_and_plain_settings() {
        let holds = |name: &str, text| {
            may_name_one(name.as_ref()) && sign(name).is_some_and(|sign| shows(sign, text))
        };
        let key = "-----begin openssh private key-----";
        for name in [
            ".env",
            ".ENV.local",
            "prod.env",
            ".env~",
            "id_ed25519",
            "a.pem",
            "a.PEM",
            "credentials.json",
            "pip.conf",
            "deploy_key",
            "a.tfstate.backup",
        ] {
            assert!(holds(name, key), "{name}");
        }
        for name in [
            ".env.example",
            "sample.env",
            "environment.py",
            "secrets.py",
            "id_rsa.pub",
            "key.rs",
        ] {
            assert!(!holds(name, key), "{name}");
        }
        assert!(
            holds(".npmrc", "//a.test/:_authtoken=x")
                && !holds(".npmrc", "//a.test/:_authtoken=${t}")
        );
        assert!(
            secrecy::holds_issued_token("A=\"sk-0123456789abcdefghij\"")
                && !secrecy::holds_issued_token("A=sk-put-your-own-key-here")
        );
        assert!(!holds("ca.pem", "-----begin certificate-----") && !holds(".env", "\r\n"));
    }
}
