//! What a base image or an agent asks for, and cannot have without the user.

use cofferdam_testkit::engine::{self, DEBIAN_12};
use cofferdam_testkit::project::{CONFIG, each};
use cofferdam_testkit::{Background, Finish, eventually};
use serde_json::json;

use super::run;
use crate::scratch;

#[test]
fn a_base_images_label_gets_nothing_until_it_is_granted() {
    let scratch = scratch();
    scratch.write("outside/file", "mounted");
    let label = json!({
        "mounts": ["type=bind,source=${localEnv:OUTSIDE},target=/there,readonly"], "capAdd": ["SYS_PTRACE"],
        "containerEnv": {"LEAK": "${localEnv:TOKEN}"}, "postStartCommand": "echo label >/tmp/hook",
    });
    scratch.write(
        "work/.devcontainer/Dockerfile",
        format!("FROM {DEBIAN_12}\nLABEL devcontainer.metadata='{label}'\n"),
    );
    scratch.configure(
        &json!({"build": {"dockerfile": "Dockerfile"}, "containerEnv": {"OWN": "${localEnv:TOKEN}"}}),
    );
    scratch.grant("build", &[]);
    let look = || {
        let script = r#"echo "<$LEAK|$OWN|$(cat /there/file 2>/dev/null)> $(cat /tmp/hook)"; ! touch /there/new 2>/dev/null"#;
        run(&scratch, script)
            .env("TOKEN", "hunter2")
            .env("OUTSIDE", scratch.path("outside"))
            .finish()
    };
    let before = look();
    assert_eq!(before.ok(), "<||> label");
    assert_eq!(
        before.stderr.matches("(the base image's label)").count(),
        3,
        "{before:#?}"
    );
    assert_eq!(
        each(&scratch.survey(&[])["requests"], "kind"),
        [
            "build",
            "host_mount",
            "capability",
            "host_variable",
            "host_variable",
            "package_source",
            "package_source"
        ]
    );

    // The native runtime refuses a further capability.
    if engine::is_native() {
        ["host_mount", "host_variable"]
            .into_iter()
            .for_each(|kind| scratch.grant(kind, &[]));
    } else {
        scratch.cofferdam(&["trust", "--all"]).ok();
    }
    let after = look();
    assert_eq!(after.ok(), "<hunter2|hunter2|mounted> label");
    assert_eq!(
        after.stderr.contains("withheld"),
        engine::is_native(),
        "{after:#?}"
    );
    let image = scratch.cofferdam(&["build"]).env("TOKEN", "hunter2").ok();
    let described = scratch.image_history(&image);
    assert!(described.contains("${localEnv:TOKEN}") && !described.contains("hunter2"));
    let in_state = scratch
        .command("grep")
        .args(["-rl", "hunter2"])
        .arg(scratch.path("home"))
        .finish();
    // It may not read what belongs to the native runtime's root.
    assert!(
        in_state.status != Some(0) && in_state.stdout.is_empty(),
        "{in_state:?}"
    );
}

#[test]
fn what_an_agent_edits_is_neither_built_nor_granted() {
    let scratch = scratch().with_worktree();
    scratch.write("outside/file", "mounted");
    scratch.write_feature(".devcontainer/f", json!({}), "echo old >/version");
    scratch.configure(&json!({"image": DEBIAN_12, "features": {"./f": {}}}));
    let wanted = json!({
        "image": DEBIAN_12, "features": {"./f": {}}, "initializeCommand": "touch ../marker",
        "mounts": ["type=bind,source=${localWorkspaceFolder}/../outside,target=/there"],
    });
    scratch.grant("build", &[]);
    scratch.write("work/wanted", wanted.to_string());
    run(
        &scratch,
        "sed -i s/old/new/ .devcontainer/f/install.sh; cat wanted >.devcontainer/devcontainer.json",
    )
    .ok();
    // A formatter on the host does not make the change the user's.
    scratch.write(CONFIG, format!("{wanted:#}"));

    let look = || run(&scratch, "cat /version /there/file 2>/dev/null | xargs").finish();
    let held = look();
    assert_eq!(held.ok(), "old");
    assert!(
        held.stderr.contains(".devcontainer/f/install.sh")
            && held.stderr.contains("the last image"),
        "{held:#?}"
    );
    scratch
        .cofferdam(&["build"])
        .finish()
        .failed(1, "changed_in_sandbox");
    assert_eq!(
        scratch.survey(&[])["changed_in_sandbox"],
        json!([
            ".devcontainer/devcontainer.json",
            ".devcontainer/f/install.sh"
        ])
    );

    scratch.cofferdam(&["trust", "--changes"]).ok();
    assert!(look().ok() == "new" && !scratch.path("marker").exists());
    scratch.cofferdam(&["trust", "--all"]).ok();
    assert!(look().ok() == "new mounted" && scratch.path("marker").exists());
}

#[test]
fn a_configuration_or_a_named_feature_that_an_agent_wrote_awaits_agreement() {
    let scratch = scratch();
    scratch.write_feature("f", json!({}), "echo old >/version");
    let on_base = |args: &[&str]| {
        scratch
            .cofferdam(&[&["run", "--base", DEBIAN_12], args].concat())
            .finish()
    };
    let script = r#"sed -i s/old/new/ f/install.sh; echo '{"containerEnv": {"A": "set"}}' >.devcontainer.json"#;
    on_base(&["--feature", "./f", "-c", script]).ok();
    let ignored = on_base(&["-c", "echo \"<$A>\""]);
    assert!(
        ignored.ok() == "<>" && ignored.stderr.contains("it is not used"),
        "{ignored:#?}"
    );
    let named = ["--feature", "./f", "-c", "echo $A $(cat /version)"];
    assert!(
        on_base(&named)
            .failed(125, "changed_in_sandbox")
            .contains("f/install.sh")
    );
    scratch.cofferdam(&["trust", "--changes"]).ok();
    assert_eq!(on_base(&named).ok(), "set new");
}

#[test]
fn a_change_is_held_after_a_stash_however_its_run_began_and_ended() {
    const EDIT: &str = "echo LABEL a=b >>tools/Dockerfile; mkdir -p .devcontainer; \
                        echo {} >.devcontainer/devcontainer.json; touch edited";
    for how in ["detached", "killed", "foreground"] {
        let scratch = scratch().with_worktree();
        scratch.write("work/tools/Dockerfile", format!("FROM {DEBIAN_12}\n"));
        scratch.write(
            "work/tools/config.json",
            json!({"build": {"dockerfile": "Dockerfile"}}).to_string(),
        );
        scratch.git("work", &["add", "."]);
        scratch.git("work", &["commit", "-qm", "tools"]);
        scratch.grant("build", &["--config", "tools/config.json"]);
        let mut command = scratch.cofferdam(&["run", "--name", "s"]);
        match how {
            "detached" => {
                command
                    .args(["--no-config", "--base", DEBIAN_12, "-d", "-c", EDIT])
                    .ok();
                scratch.cofferdam(&["wait", "s"]).ok();
            }
            "killed" => {
                command.args([
                    "--config",
                    "tools/config.json",
                    "-c",
                    &format!("{EDIT}; echo; sleep 600"),
                ]);
                let client = Background::start(&mut command);
                eventually("the edit is made", || scratch.path("work/edited").exists());
                drop(client);
                scratch.cofferdam(&["stop", "s"]).finish();
            }
            _ => drop(command.args(["--image", DEBIAN_12, "-c", EDIT]).ok()),
        }
        scratch.git("work", &["stash", "-qu"]);
        scratch.git("work", &["stash", "pop", "-q"]);
        // A refusal comes before anything is pulled or built.
        scratch.write_program(format!("shim/{}", engine::name()), "#!/bin/sh\nexit 1\n");
        let path = format!(
            "{}:{}",
            scratch.path("shim").display(),
            std::env::var("PATH").unwrap()
        );
        for (args, changed) in [
            (&["--config", "tools/config.json"][..], "tools/Dockerfile"),
            (
                &["--no-config", "--dockerfile", "tools/Dockerfile"],
                "tools/Dockerfile",
            ),
            (&["--base", DEBIAN_12], ".devcontainer/devcontainer.json"),
        ] {
            let refused = scratch
                .cofferdam(&["build"])
                .args(args)
                .env("PATH", &path)
                .finish();
            assert!(
                refused.failed(1, "changed_in_sandbox").contains(changed),
                "{how}: {refused:#?}"
            );
        }
    }
}

#[test]
fn the_users_own_edits_between_runs_are_built_with_no_question() {
    let scratch = scratch().with_worktree();
    scratch.write("work/older", "older\n");
    scratch
        .cofferdam(&["run", "--image", DEBIAN_12, "-c", "touch unrelated"])
        .ok();
    scratch.configure(&json!({"build": {"dockerfile": "Dockerfile", "context": ".."}}));
    for name in ["older", "newer"] {
        scratch.write("work/newer", "newer\n");
        scratch.write(
            "work/.devcontainer/Dockerfile",
            format!("FROM {DEBIAN_12}\nCOPY {name} /seen\n"),
        );
        scratch.grant("build", &[]);
        let outcome = run(&scratch, "cat /seen").finish();
        assert!(
            outcome.ok() == name && !outcome.stderr.contains("changed while"),
            "{outcome:#?}"
        );
    }
}
