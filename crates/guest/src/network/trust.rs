//! Makes programs trust the broker's authority, and those that the host trusts and the image lacks.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cofferdam_wire::Environment;

use crate::files::overwrite;

const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const ANCHORS: [&str; 2] = [
    "/usr/local/share/ca-certificates",
    "/etc/pki/ca-trust/source/anchors",
];
/// In a system bundle, what follows this line is from an earlier start of the container.
const MARK: &str = "\n# Added by cofferdam\n";

pub(crate) const BUNDLE: &str = "/.cofferdam/ca-bundle.pem";
pub(crate) const EXTRA: &str = "/.cofferdam/ca-extra.pem";

/// These name a file that replaces a program's own authorities.
pub(crate) const REPLACING: [&str; 10] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];
pub(crate) const ADDING: [&str; 2] = ["DENO_CERT", "NODE_EXTRA_CA_CERTS"];

/// The broker's own certificate is the first. Returns the variables to set. There are none if the image already trusts every certificate.
pub(super) fn install(
    certificates: &[String],
    mount_points: &[PathBuf],
) -> io::Result<Environment> {
    let found = SYSTEM_BUNDLES
        .into_iter()
        .find_map(|path| Some((path, read(path.as_ref())?)));
    let (system_path, as_found) = found.unwrap_or_default();
    let system = as_found.split(MARK).next().unwrap_or_default();
    let added = missing_from(system, certificates);
    let wanted = if added.is_empty() {
        system.to_owned()
    } else {
        [system, MARK, &added].concat()
    };
    // Some programs, such as apt, read no variable.
    if wanted != as_found
        && let Some(path) = super::unmounted(system_path.as_ref(), mount_points)
    {
        overwrite(&path, wanted.as_bytes(), system.len())?;
    }

    super::java::trust(&wanted, mount_points)?;
    // Installing a package can make the bundle anew, from these folders.
    for folder in ANCHORS {
        let file = Path::new(folder).join("cofferdam.crt");
        if let Some((path, own)) = super::unmounted(&file, mount_points).zip(certificates.first()) {
            overwrite(&path, own.as_bytes(), 0)?;
        }
    }

    let mut env = Environment::new();
    let files = [(BUNDLE, &REPLACING[..], system), (EXTRA, &ADDING, "")];
    for (path, names, base) in files.into_iter().filter(|_| !added.is_empty()) {
        // What the image's own settings of these variables trusted stays trusted.
        let own: HashSet<_> = names.iter().filter_map(std::env::var_os).collect();
        let own: Vec<String> = own.iter().filter_map(|path| read(path.as_ref())).collect();
        // A command of an earlier start may have left a link here. Usually there is nothing.
        let _ = std::fs::remove_file(path);
        fs_err::write(path, [added.as_str(), base, &own.join("\n")].join("\n"))?;
        fs_err::set_permissions(path, Permissions::from_mode(0o644))?;
        env.extend(names.iter().map(|name| ((*name).to_owned(), path.into())));
    }
    Ok(env)
}

fn read(path: &Path) -> Option<String> {
    path.is_file().then(|| std::fs::read_to_string(path).ok())?
}

/// Each is compared as text, which is many times quicker than decoding all.
fn missing_from(bundle: &str, certificates: &[String]) -> String {
    let bodies = |text: &str| {
        let blocks = text.split("-----BEGIN CERTIFICATE-----").skip(1);
        Vec::from_iter(
            blocks.map(|block| String::from_iter(block.split('-').take(1).flat_map(str::lines))),
        )
    };
    let known: HashSet<String> = bodies(bundle).into_iter().collect();
    let is_known = |text: &&str| {
        bodies(text)
            .first()
            .is_some_and(|body| known.contains(body))
    };
    certificates
        .iter()
        .map(String::as_str)
        .filter(|text| !is_known(text))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_known_however_its_lines_are_broken() {
        let block =
            |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
        let bundle = format!("# A name\n{}", block("AAAA\r\nBBBB"));
        assert_eq!(
            missing_from(&bundle, &[block("AAAABBBB"), block("CCCC")]),
            block("CCCC")
        );
    }
}
