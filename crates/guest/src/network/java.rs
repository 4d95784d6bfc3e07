//! Java reads no bundle and no variable. It prefers a `jssecacerts` to the store that it came with.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use pem::Pem;

/// `bundle` is all that is to be trusted, as PEM.
pub(super) fn trust(bundle: &str, mount_points: &[PathBuf]) -> io::Result<()> {
    let installed = std::fs::read_dir("/usr/lib/jvm")
        .into_iter()
        .flatten()
        .flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter_map(|it| it.join("java").canonicalize().ok());
    let homes = (installed.map(|entry| entry.path()))
        .chain(on_path.filter_map(|java| Some(java.parent()?.parent()?.to_owned())))
        .chain(std::env::var_os("JAVA_HOME").map(PathBuf::from));
    let places = homes
        .flat_map(|home| ["lib", "jre/lib"].map(|it| home.join(it).join("security/jssecacerts")));
    let places = BTreeSet::from_iter(places.filter_map(|it| super::unmounted(&it, mount_points)));
    if !places.is_empty() {
        let store = store(&pem::parse_many(bundle).unwrap_or_default())?;
        for place in places.iter().filter(|place| is_ours(place)) {
            fs_err::write(place, &store)?;
        }
    }
    Ok(())
}

fn is_ours(place: &Path) -> bool {
    let is_named = |bytes: Vec<u8>| bytes.get(18..28) == Some(b"cofferdam-");
    place.ends_with("jssecacerts") && std::fs::read(place).map_or(true, is_named)
}

/// A JKS file. Its checksum is read only with a password, and a trust store is opened with none.
fn store(certificates: &[Pem]) -> io::Result<Vec<u8>> {
    let count = |count: usize| {
        u32::try_from(count)
            .map(u32::to_be_bytes)
            .map_err(io::Error::other)
    };
    let mut bytes = [
        [0xfe, 0xed, 0xfe, 0xed],
        count(2)?,
        count(certificates.len())?,
    ]
    .concat();
    for (number, certificate) in certificates.iter().enumerate() {
        let (alias, der) = (format!("cofferdam-{number}"), certificate.contents());
        let (trusted, date) = (count(2)?, [0; 8]);
        bytes.extend([&trusted, &count(alias.len())?[2..], alias.as_bytes(), &date].concat());
        bytes.extend([&b"\0\x05X.509"[..], &count(der.len())?, der].concat());
    }
    bytes.extend([0; 20]);
    Ok(bytes)
}
