//! A depot in a scratch folder, whose worker is the test program itself, and images for it.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, process};

use cofferdam_depot::{Depot, Progress, Result, Stored};
use cofferdam_diagnostic::Diagnose;
use cofferdam_layer::Owners;
use cofferdam_store::files;
use serde_json::json;

pub(crate) const QUIET: Progress<'_> = &|_, _| {};

pub(crate) struct Bench {
    pub(crate) folder: tempfile::TempDir,
    pub(crate) depot: Depot,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            depot: depot_in(folder.path()),
            folder,
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn import(&self, archive: &[u8], name: &str) -> Result<Stored> {
        self.depot.import(&mut &*archive, name, QUIET)
    }

    pub(crate) fn read(&self, key: &str, name: &str) -> String {
        fs::read_to_string(self.depot.layer_folder(key).join(name)).unwrap()
    }

    pub(crate) fn count(&self, folder: &str) -> usize {
        files::children(&self.path("depot").join(folder)).count()
    }

    pub(crate) fn unpacks(&self) -> usize {
        fs::read_to_string(self.path("work.log"))
            .unwrap_or_default()
            .matches("Unpack")
            .count()
    }

    /// Runs the test `common::program` on this depot, as another process.
    pub(crate) fn program(&self, verb: &str, argument: &str) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", "common::program", "--ignored"])
            .stdout(Stdio::null());
        command
            .env("BENCH", self.folder.path())
            .env("VERB", verb)
            .env("ARGUMENT", argument);
        command
    }
}

fn depot_in(folder: &Path) -> Depot {
    let log = folder.join("work.log");
    let worker = move |work, tree: &Path| {
        let mut command = Command::new("sh");
        // The test harness prints to stdout, so the tar goes round it.
        let script =
            r#"echo $WORK >>"$1"; exec "$0" --exact common::worker --ignored 3>&1 >/dev/null"#;
        command
            .args(["-c", script])
            .arg(env::current_exe().unwrap())
            .arg(&log);
        command.env("WORK", format!("{work:?}")).env("TREE", tree);
        command
    };
    Depot::new(folder.join("depot"), Arc::new(worker))
}

fn exit_with(outcome: Result<(), String>) {
    if let Err(why) = outcome {
        write!(io::stderr(), "{why}").unwrap();
        process::exit(1);
    }
}

#[test]
#[ignore = "other tests run it"]
fn worker() {
    let Some(tree) = env::var_os("TREE").map(PathBuf::from) else {
        return;
    };
    let is_root = rustix::process::geteuid().is_root();
    let owners = if is_root {
        Owners::Kept
    } else {
        Owners::Dropped
    };
    let outcome = match &*env::var("WORK").unwrap() {
        "Unpack" => cofferdam_layer::unpack(io::stdin(), &tree, owners),
        "Pack" => cofferdam_layer::pack(&tree, File::create("/dev/fd/3").unwrap()),
        _ => files::remove(&tree),
    };
    exit_with(outcome.map_err(|error| error.to_string()));
}

#[test]
#[ignore = "other tests run it"]
fn program() {
    let Some(folder) = env::var_os("BENCH") else {
        return;
    };
    let (depot, argument) = (depot_in(folder.as_ref()), env::var("ARGUMENT").unwrap());
    let outcome = match &*env::var("VERB").unwrap() {
        "pull" => depot.pull(&argument, None, QUIET).map(drop),
        "push" => depot.push(&argument, None).map(drop),
        "collect" => depot.collect(&[], &[], false).map(drop),
        name => depot
            .import(&mut File::open(argument).unwrap(), name, QUIET)
            .map(drop),
    };
    exit_with(outcome.map_err(|error| format!("{}: {error}", error.code())));
}

pub(crate) fn code<T: std::fmt::Debug>(outcome: Result<T>) -> &'static str {
    outcome.unwrap_err().code()
}

/// Runs `work`, and checks that its progress ends with all done.
pub(crate) fn with_progress<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
    let last = RefCell::new((0, 0));
    let outcome = work(&|done, all| *last.borrow_mut() = (done, all));
    let (done, all) = last.into_inner();
    assert!(done > 0 && done == all, "{done} of {all}");
    outcome
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", cofferdam_store::digest(bytes, 64))
}

/// Content that starts with `->` makes a link. Names are written as they are.
pub(crate) fn tar(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let (name, mut content) = (name.as_ref().as_bytes(), content.as_ref());
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        if let Some(target) = content.strip_prefix(b"->") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name_literal(target).unwrap();
            content = b"";
        }
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Two frames, each with one to skip after it.
pub(crate) fn zstd(bytes: &[u8]) -> Vec<u8> {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    let skipped = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
    let frames = bytes.chunks(bytes.len().div_ceil(2));
    frames
        .flat_map(|it| {
            [
                compress_to_vec(it, CompressionLevel::Fastest),
                skipped.clone(),
            ]
            .concat()
        })
        .collect()
}

pub(crate) fn config(layers: &[&[u8]]) -> Vec<u8> {
    let diff_ids = Vec::from_iter(layers.iter().map(|layer| digest(layer)));
    let config = json!({
        "os": "linux",
        "config": { "Env": ["A=b"] },
        "rootfs": { "type": "layers", "diff_ids": diff_ids },
    });
    serde_json::to_vec_pretty(&config).unwrap()
}

pub(crate) fn descriptor(kind: &str, bytes: &[u8]) -> serde_json::Value {
    let kind = format!("application/vnd.oci.image.{kind}");
    json!({ "mediaType": kind, "digest": digest(bytes), "size": bytes.len() })
}

pub(crate) fn manifest(config: &[u8], blobs: &[&[u8]]) -> Vec<u8> {
    let layers = Vec::from_iter(blobs.iter().map(|blob| descriptor("layer.v1.tar", blob)));
    let config = descriptor("config.v1+json", config);
    json!({ "schemaVersion": 2, "config": config, "layers": layers })
        .to_string()
        .into()
}

/// The layout of Docker before version 25, with the manifest last.
pub(crate) fn saved(layers: &[&[u8]]) -> Vec<u8> {
    let paths = Vec::from_iter((0..layers.len()).map(|at| format!("{at}/layer.tar")));
    let manifest = json!([{ "Config": "c.json", "RepoTags": ["claimed:1"], "Layers": paths }]);
    let (config, manifest) = (config(layers), manifest.to_string());
    let mut files = Vec::from_iter(paths.iter().map(String::as_str).zip(layers.iter().copied()));
    files.extend([
        ("c.json", &config[..]),
        ("manifest.json", manifest.as_bytes()),
    ]);
    tar(&files)
}
