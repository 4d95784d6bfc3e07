//! Agreement with the reference CLI, which scripts/lib/setup.sh installs.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use cofferdam_testkit::project::{CONFIG, each, is_malformed, samples};
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Scratch};
use serde_json::{Map, Value, json};

use crate::scratch;

const COMPARED: &str = "appPort build capAdd containerEnv containerUser context dockerFile features forwardPorts \
    hostRequirements image initializeCommand mounts onCreateCommand overrideFeatureInstallOrder postAttachCommand \
    postCreateCommand postStartCommand privileged remoteEnv remoteUser runArgs securityOpt updateContentCommand \
    userEnvProbe waitFor workspaceFolder workspaceMount";

pub(super) fn reference(scratch: &Scratch, args: &[&str]) -> Command {
    // Its builds ask its makers' site for a list of banned Features.
    static DEAD_END: LazyLock<MockWeb> = LazyLock::new(|| MockWeb::start(|_| reply(404, "")));
    let tools = env::var_os("COFFERDAM_TEST_TOOLS")
        .map_or("/var/tmp/cofferdam-tools".into(), PathBuf::from);
    let mut command = scratch.command(tools.join("features/node/bin/node"));
    command
        .arg(tools.join("features/node_modules/.bin/devcontainer"))
        .args(args);
    command
        .env("TMPDIR", scratch.path("home"))
        .env("NODE_COMPILE_CACHE", tools.join("features/compiled"));
    command.env(
        "HTTPS_PROXY",
        format!("http://127.0.0.1:{}", DEAD_END.port()),
    );
    command
}

#[test]
fn samples_read_as_the_reference_reads_them() {
    let scratch = scratch();
    let engine = scratch.write_program("no-containers", "#!/bin/sh\n");
    for sample in samples() {
        let bytes = fs::read(&sample).unwrap();
        if is_malformed(&bytes) {
            continue;
        }
        scratch.write(CONFIG, bytes);
        let mut command = reference(&scratch, &["read-configuration", "--workspace-folder", "."]);
        // Without a grant, we read the host's variables as unset.
        let theirs = command
            .arg("--docker-path")
            .arg(&engine)
            .env_remove("HOME")
            .finish()
            .json();
        let ours = scratch.survey(&[]);
        let id = |text: String| {
            let probe = scratch
                .read(CONFIG)
                .contains("${devcontainerId}")
                .then(|| devcontainer_id(&scratch));
            probe.map_or(text.clone(), |id| text.replace("${devcontainerId}", &id))
        };
        let expected: Value =
            serde_json::from_str(&id(theirs["configuration"].to_string())).unwrap();
        for property in COMPARED.split_whitespace() {
            assert_eq!(
                ours["configuration"][property], expected[property],
                "{property} of {sample:?}"
            );
        }
        assert_eq!(
            ours["workspace_folder"], theirs["workspace"]["workspaceFolder"],
            "{sample:?}"
        );
    }
}

/// The reference leaves it out until there is a container.
fn devcontainer_id(scratch: &Scratch) -> String {
    scratch.write(CONFIG, r#"{"name": "${devcontainerId}"}"#);
    scratch.survey(&[])["configuration"]["name"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn random_graphs_install_in_the_references_order() {
    for seed in 0..12 {
        let (scratch, mut random) = (scratch(), fastrand::Rng::with_seed(seed));
        let mut names = ["a_b", "a-b", "ab", "alpha", "f", "Zed", "z9", "z10", "m.x"];
        random.shuffle(&mut names);
        let options = |random: &mut fastrand::Rng| {
            [
                json!({}),
                json!({"x": "a"}),
                json!({"x": "B"}),
                json!({"x": "a", "on": true}),
            ][random.usize(..4)]
            .clone()
        };
        // Each points only at earlier ones, so there is no cycle.
        let some = |random: &mut fastrand::Rng, of: &[&str], chance| -> Vec<String> {
            of.iter()
                .filter(|_| random.f32() < chance)
                .map(|name| format!("./{name}"))
                .collect()
        };
        let wanted = |random: &mut fastrand::Rng, of: &[&str], chance| -> Map<String, Value> {
            some(random, of, chance)
                .into_iter()
                .map(|id| (id, options(random)))
                .collect()
        };
        for (index, name) in names.iter().enumerate() {
            let (needs, after) = (
                wanted(&mut random, &names[..index], 0.2),
                some(&mut random, &names[..index], 0.15),
            );
            let metadata = json!({"version": "1.0.0", "dependsOn": needs, "installsAfter": after});
            scratch.write_feature(&format!(".devcontainer/{name}"), metadata, "");
        }
        let (features, mut preferred) = (
            wanted(&mut random, &names, 0.7),
            some(&mut random, &names, 0.25),
        );
        random.shuffle(&mut preferred);
        scratch.configure(
            &json!({"image": "base", "features": features, "overrideFeatureInstallOrder": preferred}),
        );

        let printed = reference(
            &scratch,
            &[
                "features",
                "resolve-dependencies",
                "--workspace-folder",
                ".",
            ],
        )
        .ok();
        let theirs: Value =
            serde_json::from_str(&printed[printed.find("{\n  \"installOrder\"").unwrap()..])
                .unwrap();
        let ours = scratch.survey(&[]);
        let steps = |list: &Value| -> Vec<String> {
            let options = list
                .as_array()
                .unwrap()
                .iter()
                .map(|feature| &feature["options"]);
            each(list, "id")
                .into_iter()
                .zip(options)
                .map(|(id, options)| format!("{id} {options}"))
                .collect()
        };
        assert!(steps(&ours["features"]).len() > 2);
        assert_eq!(
            steps(&ours["features"]),
            steps(&theirs["installOrder"]),
            "seed {seed}"
        );
    }
}
