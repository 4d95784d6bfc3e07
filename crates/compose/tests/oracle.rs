//! Compares what is loaded with what the real `docker-compose config` prints.
#![allow(clippy::panic, clippy::unwrap_used)]

#[path = "support/printed.rs"]
mod printed;
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use cofferdam_compose::{Network, Service};
use serde_json::Value;
use support::{CASES, Project};

fn config(files: &[PathBuf]) -> Result<Value, String> {
    let tools = std::env::var_os("COFFERDAM_TEST_TOOLS");
    let tools = tools.map_or("/var/tmp/cofferdam-tools".into(), PathBuf::from);
    let program = tools.join("compose/bin/docker-compose");
    let output = Command::new(&program)
        .env_clear()
        .current_dir(files[0].parent().unwrap())
        .args(files.iter().flat_map(|it| [Path::new("--file"), it]))
        .args(["--profile", "*", "config", "--format", "json"])
        .output()
        .unwrap_or_else(|error| panic!("{}: {error}", program.display()));
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    // It prints a file that could be interpolated again.
    let text = String::from_utf8(output.stdout).unwrap().replace("$$", "$");
    // It keeps a CRLF that is between an env file's quotes, where we read a plain line break.
    let text = text.replace("\\r\\n", "\\n");
    Ok(serde_json::from_str(&text).unwrap())
}

/// Without what Compose has no counterpart of, and in an order that both can have.
fn comparable(mut service: Service) -> Service {
    service.unsupported.clear();
    service.mounts.sort_by(|a, b| a.target.cmp(&b.target));
    service.ports.sort_by_key(|it| (it.target, it.published));
    service.ports.dedup();
    service.flags.sort();
    if let Network::Joined(networks) = &mut service.network {
        for membership in networks.values_mut() {
            membership.aliases.sort();
            membership.aliases.dedup();
        }
    }
    service
}

fn save(project: &Project) {
    for (path, bytes) in &project.files {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}

/// The real program takes a path's folder as it is given, so links must be resolved.
fn scratch() -> (tempfile::TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap().join("outer/project");
    (scratch, folder)
}

fn compare(prepare: fn(Project) -> Project) {
    let mut differences = Vec::new();
    for (case, text) in CASES {
        let (_scratch, folder) = scratch();
        let mut project = prepare(Project::new(folder, text));
        save(&project);
        let theirs = config(&project.compose_files).unwrap_or_else(|it| panic!("{case}: {it}"));
        let ours = project
            .load()
            .unwrap_or_else(|it| panic!("{case}: {it}"))
            .services;
        assert_eq!(
            ours.len(),
            theirs["services"].as_object().unwrap().len(),
            "{case}"
        );
        for (name, service) in ours {
            let (ours, theirs) = (
                comparable(service),
                comparable(printed::service(&theirs, &name)),
            );
            if ours != theirs {
                differences.push(format!(
                    "{case}: {name}\n  ours: {ours:?}\ntheirs: {theirs:?}"
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn clean_files_mean_the_same_to_both() {
    compare(|it| it);
}

#[test]
fn files_with_a_bom_crlf_and_blank_lines_mean_the_same_to_both() {
    compare(Project::untidy);
}

#[test]
fn both_refuse_the_same_mistakes() {
    for mistake in [
        "image: twice",
        "user: '${A'",
        "user: '${A:=b}'",
        "user: '${A:?needed}'",
        "user: *nowhere",
        "command: \"'open\"",
        "depends_on: [absent]",
        "depends_on: [app]",
        "extends: app",
        "extends: {file: absent.yaml, service: app}",
        "env_file: absent.env",
        "networks: [absent]",
        "network_mode: service:absent",
        "network_mode: host, networks: [default]",
        "volumes: ['absent:/data']",
        "volumes: ['/a:/b:ro:more']",
        "secrets: [absent]",
        "ports: ['70000']",
        "ports: ['1-2:1-3']",
        "ports: ['name:1:2']",
        "mem_limit: much",
        "stop_grace_period: soon",
        "healthcheck: {test: [curl]}",
    ] {
        let (_scratch, folder) = scratch();
        let text = format!("services: {{app: {{image: app, {mistake}}}}}");
        let mut project = Project::new(folder, &text);
        save(&project);
        assert!(config(&project.compose_files).is_err(), "{mistake}");
        assert!(project.load().is_err(), "{mistake}");
    }
}
