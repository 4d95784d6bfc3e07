//! Features, installed with no engine.

use std::process::Stdio;

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, eventually};
use serde_json::json;

use super::{ENGINES, Ids, path_without, run, scratch, small_image};

#[test]
fn each_feature_is_a_cached_layer_and_is_installed_behind_the_broker() {
    for ids in Ids::BOTH {
        let (scratch, web) = (scratch(), MockWeb::start(|_| reply(200, "served\n")));
        let fetch = format!(
            "useradd -u 70 dev; install -d -o dev /got; curl -s http://a.test/ >/got/page
            curl -s --noproxy '' -o /dev/null -w '%{{http_code}}\\n' http://127.0.0.1:{}/ >>/got/page # {}",
            web.port(),
            fastrand::u64(..)
        );
        scratch.write_feature("fetch", json!({}), &fetch);
        let build = |word: &str, options: &[&str]| {
            scratch.write_feature("word", json!({}), &format!("printf 'drawn\\r{word}\\r\\n'"));
            let mut build = scratch.cofferdam(&["build", "--base", DEBIAN_12, "--progress=plain"]);
            build
                .args(["--feature=fetch", "--feature=word"])
                .args(options);
            web.intercept(&mut build);
            ids.give(&scratch, &mut build).finish()
        };
        build("one", &[]).ok();
        let second = build("two", &[]);
        let steps = "[1/2] installing fetch\n  cached\n[2/2] installing word\n  two\n";
        assert_eq!(second.stderr.replace("cofferdam: ", ""), steps);
        let mut look = run(
            &scratch,
            &second.ok(),
            &["--rm"],
            "cat /got/page; stat -c %u /got; id -u",
        );
        let seen = ids.give(&scratch, &mut look).ok();
        let own = seen.rsplit('\n').next().unwrap();
        let owner = if ids == Ids::One { own } else { "70" };
        assert_eq!(seen, format!("served\n403\n{owner}\n{own}"));

        build("two", &["--no-cache", "--build-network=none"]).failed(1, "install_failed");
        assert_eq!(web.take().len(), 1);
    }
}

#[test]
fn what_a_build_cannot_have_is_named() {
    let scratch = scratch().with_own_images();
    let image = small_image(&scratch, "small", "");
    scratch.write_feature("a", json!({}), "true");
    scratch.write("work/Dockerfile", "FROM scratch\n");
    for (option, named) in [
        (
            "--dockerfile=Dockerfile",
            "neither Docker, Podman nor Buildah",
        ),
        ("--build-network=host", "--build-network host"),
        ("--cache-from=localhost/other", "--cache-from"),
    ] {
        let mut build = scratch.cofferdam(&["build", "--base", &image, "--feature=a", option]);
        let outcome = build.env("PATH", path_without(&scratch, &ENGINES)).finish();
        assert!(outcome.failed(1, "engine_unsupported").contains(named));
    }
}

#[test]
fn a_killed_build_leaves_no_copy_of_a_secret() {
    let scratch = scratch().with_own_images();
    let image = small_image(&scratch, "small", "");
    scratch.write_feature("slow", json!({}), "touch /begun; sleep 600");
    let temporary = scratch.write("home/tmp/kept", "").with_file_name("");
    let mut build = scratch.cofferdam(&["build", "--base", &image, "--feature=slow"]);
    build
        .arg("--build-secret=KEY")
        .env("KEY", "canary-of-a-build");
    let mut child = build
        .env("TMPDIR", temporary)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let found = |script: &str| {
        !scratch
            .command("sh")
            .args(["-c", script])
            .finish()
            .stdout
            .is_empty()
    };
    let has_copy = || found("grep -rlx canary-of-a-build ../home");
    eventually("the step runs", || found("find ../home -name begun"));
    assert!(has_copy());
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("the copy is gone", || !has_copy());
    eventually("prune has taken the rest", || {
        scratch.cofferdam(&["prune"]).ok();
        !found("find ../home -name begun -o -name 'cofferdam-build-*'")
    });
}

#[test]
fn a_volume_gets_the_images_files_under_any_name() {
    let scratch = scratch().with_own_images();
    let image = small_image(&scratch, "small", "");
    let fill = "mkdir -p /data/deep; cd /data; echo kept >deep/.wh.a; ln deep/.wh.a b; ln -s b c; chown 70 b; chmod 604 b";
    scratch.write_feature("fill", json!({}), fill);
    scratch.configure(&json!({"mounts": ["source=${devcontainerId},target=/data,type=volume"]}));
    let script = "cat /data/c; stat -c '%a %h' /data/deep/.wh.a; grep -c ' /data ' /proc/mounts";
    let mut look = scratch.cofferdam(&["run", "--base", &image, "--feature=./fill", "-c", script]);
    assert_eq!(look.ok(), "kept\n604 2\n1");
}
