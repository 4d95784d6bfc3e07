//! The package sources that a project names. Each is a request, unless the user has it too.

use std::path::Path;

use cofferdam_broker::{Index, Source};
use cofferdam_store::Confined;
use cofferdam_trust::{Judge, Privilege};

const LIMIT: u64 = 1 << 20;
/// In one file. A host that is left out is refused, as any other is.
const MAX_SOURCES: usize = 100;
const FILES: [(&str, Index); 10] = [
    (".npmrc", Index::Other),
    (".yarnrc", Index::Other),
    (".yarnrc.yml", Index::Other),
    ("bunfig.toml", Index::Other),
    (".cargo/config.toml", Index::Cargo),
    ("Pipfile", Index::Python),
    ("pyproject.toml", Index::Python),
    ("requirements.txt", Index::Python),
    ("requirements-dev.txt", Index::Python),
    ("uv.toml", Index::Python),
];

/// A source, and where it is named.
pub(crate) type Named = (Source, String);

/// `of_image` are those of the project's own image.
pub(crate) fn named(root: &Path, of_image: &[Source]) -> Vec<Named> {
    let in_file = |(name, index): (&str, Index)| {
        let bytes = Confined::open(root).ok()?.read(name, LIMIT).ok()??;
        let mut sources = Source::in_settings(&String::from_utf8_lossy(&bytes), index);
        sources.truncate(MAX_SOURCES);
        let name = name.to_owned();
        Some(sources.into_iter().map(move |it| (it, name.clone())))
    };
    let of_image = of_image.iter().map(|it| (it.clone(), "its image".into()));
    FILES
        .into_iter()
        .filter_map(in_file)
        .flatten()
        .chain(of_image)
        .collect()
}

/// Returns those that are granted. A grant is for a host, whatever its path.
pub(crate) fn judge(named: Vec<Named>, judge: &mut Judge<'_>) -> Vec<Source> {
    let is_granted = |(source, origin): &Named| {
        let host = source.target().map(|target| target.to_string());
        host.is_some_and(|host| judge.ask(Privilege::PackageSource, &host, origin))
    };
    let granted = named.into_iter().filter(is_granted);
    granted.map(|(source, _)| source).collect()
}
