//! Where its images come from, what they hold, and when they go.

use std::fs;

use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::{Finish, Registry, Scratch};
use serde_json::json;

use super::{ENGINES, path_without, run, scratch, small_image};

const LAYERS: &str = "
RUN mkdir -p /t/gone/deep /t/emptied /t/closed && cd /t && touch gone/deep/a emptied/old file closed/b \\
 && echo shared >one && ln one two && ln -s /nowhere link && mkfifo pipe && touch 'größe x' \\
 && chown 70:71 one closed && chmod 4711 one && chmod 0 closed && chmod 1777 emptied
RUN cd /t && rm -r gone emptied file /usr/share/doc && mkdir emptied file && touch emptied/new && ln -s one gone
";
/// Prints each difference from the export, before and after a change.
const COMPARE: &str = r#"skipped='^(tar: )?(dev|proc|sys|run/secrets|usr/src/cofferdam-features|\.cofferdam|\.dockerenv|etc/(hostname|hosts|resolv\.conf|mtab))([/:]|$)'
    differences() {
        { tar --quoting-style=literal -tf /run/secrets/export | sed 's,/$,,'; find / -xdev -mindepth 1 -printf '%P\n'; } | sort | uniq -u
        tar --numeric-owner --compare -f /run/secrets/export -C / 2>&1 || :
    }
    { differences; echo changed; chown 1 /t/closed/b; touch /t/more; differences; } | grep -Ev "$skipped""#;

#[test]
fn the_unpacked_tree_is_what_docker_exports() {
    let (scratch, salt) = (scratch(), fastrand::u64(..));
    let name = format!("localhost/cofferdam-test:{salt}");
    scratch.write("layers/Dockerfile", format!("FROM {DEBIAN_12}{LAYERS}"));
    docker(&["build", "--tag", &name])
        .arg(scratch.path("layers"))
        .ok();
    let container = docker(&["create", &name]).ok();
    docker(&["export", &container, "--output"])
        .arg(scratch.path("export.tar"))
        .ok();
    docker(&["rm", &container]).ok();

    scratch.write_feature("compare", json!({}), &format!("{COMPARE} # {salt}"));
    let mut build = scratch.cofferdam(&["build", "--base", &name, "--feature=compare"]);
    build.args(["--build-secret=export=../export.tar", "--progress=plain"]);
    let outcome = build.finish();
    docker(&["rmi", &name]).ok();
    outcome.ok();
    let said = outcome
        .stderr
        .lines()
        .filter_map(|it| it.strip_prefix("cofferdam:   "));
    assert_eq!(
        Vec::from_iter(said),
        ["changed", "t/more", "t/closed/b: Uid differs"]
    );
}

/// Returns the image's ID, and its name there.
fn publish(scratch: &Scratch, registry: &Registry, word: &str) -> (String, String) {
    let image = small_image(scratch, word, &format!("echo {word} >word"));
    let repository = format!("{}/app", registry.address);
    let mut build =
        scratch.cofferdam(&["build", "--json", "--base", &image, "--push", &repository]);
    let built = build.finish().json();
    let text = |value: &serde_json::Value| {
        value
            .as_str()
            .unwrap_or_else(|| panic!("{built}"))
            .to_owned()
    };
    (text(&built["image_id"]), text(&built["pushed"]["tag"]))
}

#[test]
fn an_image_is_pulled_once_refreshed_when_asked_and_pruned_when_unused() {
    let (publisher, scratch) = (scratch().with_own_images(), scratch().with_own_images());
    let registry = Registry::start(&publisher);
    let [(_, name), (newer, _)] = ["first", "second"].map(|it| publish(&publisher, &registry, it));
    let path = path_without(&scratch, &ENGINES);
    let verb = |args: &[&str]| scratch.cofferdam(args).env("PATH", &path).ok();
    let word = || verb(&["run", "--name=box", "--image", &name, "--", "cat", "/word"]);
    assert_eq!(word(), "first");

    let link = |tag: &str| {
        let tags = "store/docker/registry/v2/repositories/app/_manifests/tags";
        publisher.path(format!("{tags}/{tag:.12}/current/link"))
    };
    let tags = [newer.as_str(), &name].map(|it| it.rsplit(':').next().unwrap());
    fs::copy(link(tags[0]), link(tags[1])).unwrap();
    assert_eq!(word(), "first");
    verb(&["build", "--no-cache", "--base", &name]);
    assert_eq!(word(), "second");

    drop(registry);
    assert_eq!([verb(&["prune"]), word()], ["", "second"]);
    verb(&["rm", "box"]);
    assert_eq!(verb(&["prune", "--dry-run"]), format!("image {name}"));
    assert_eq!(verb(&["prune"]), format!("image {name}"));
    let mut layers = scratch.command("find");
    assert_eq!(layers.args(["../home", "-path", "*/layers/*"]).ok(), "");
}

#[test]
fn an_engines_image_is_imported_refreshed_and_lent_back_for_a_dockerfile() {
    let scratch = scratch().with_own_images();
    let name = format!("localhost/cofferdam-test:{}", fastrand::u64(..));
    let import = |word: &str| {
        small_image(&scratch, word, &format!("echo {word} >word"));
        docker(&["import"])
            .arg(scratch.path("layer.tar"))
            .arg(&name)
            .ok()
    };
    let word = |image: &str| run(&scratch, image, &["--rm"], "cat /word").ok();
    let first = import("first");
    assert_eq!([word(&first), word(&name)], ["first"; 2]);
    import("second");
    docker(&["rmi", &first]).ok();
    assert_eq!(word(&name), "first");
    scratch
        .cofferdam(&[
            "build",
            "--no-cache",
            "--base",
            &name,
            "--tag=localhost/mine",
        ])
        .ok();
    assert_eq!(word(&name), "second");

    scratch.write(
        "work/Dockerfile",
        "ARG BASE_IMAGE\nFROM $BASE_IMAGE\nENV A=b\n",
    );
    let on = |base: &str| {
        scratch
            .cofferdam(&["build", "--dockerfile=Dockerfile", "--base", base])
            .finish()
    };
    assert_eq!(word(&on("localhost/mine").ok()), "second");
    assert!(
        on(&first)
            .failed(1, "engine_unsupported")
            .contains("only the native runtime has")
    );

    // What the user has named stays.
    let pruned = scratch.cofferdam(&["prune"]).ok();
    assert!(
        pruned.contains(":lent-") && !pruned.contains("mine"),
        "{pruned}"
    );
    docker(&["rmi", &name]).ok();
    assert_eq!(word("localhost/mine"), "second");
}

#[test]
fn an_archive_is_read_again_only_once_it_has_changed() {
    let scratch = scratch().with_own_images();
    let visit = |image: &str| {
        let outcome = run(&scratch, image, &["--rm", "-v"], "cat /word").finish();
        (outcome.ok(), outcome.stderr.contains("pulling an image"))
    };
    for word in ["first", "other"] {
        let image = small_image(&scratch, "small", &format!("echo {word} >word"));
        assert_eq!(
            [visit(&image), visit(&image)],
            [true, false].map(|it| (word.into(), it))
        );
    }
}

#[test]
fn an_image_for_another_architecture_is_named() {
    let scratch = scratch().with_own_images();
    let image = small_image(&scratch, "small", "ARCHITECTURE=s390x");
    let outcome = run(&scratch, &image, &[], "true").finish();
    assert!(
        outcome
            .failed(125, "unknown_image")
            .contains("but for: linux/s390x")
    );
}

#[test]
fn a_project_names_no_image_that_is_read_from_outside_it() {
    let scratch = scratch().with_own_images().with_worktree();
    let outside = small_image(&scratch, "small", "echo mine >word");
    fs::copy(scratch.path("small.tar"), scratch.path("work/own.tar")).unwrap();
    std::os::unix::fs::symlink("../small.tar", scratch.path("work/link.tar")).unwrap();
    let attempt = |config, options: &[&str]| {
        scratch.configure(&config);
        let mut command = scratch.cofferdam(&["run", "--rm", "--net=none"]);
        command.args(options).args(["--", "cat", "/word"]).finish()
    };
    let own = json!({"image": "docker-archive:../own.tar"});
    attempt(own.clone(), &["--hide=own.tar"]).failed(125, "outside_project");
    for name in [&outside, "oci-archive:../link.tar", "dir:..", "oci:.:a"] {
        attempt(json!({"image": name}), &[]).failed(125, "outside_project");
    }
    scratch.write("work/Dockerfile", format!("FROM {outside}\n"));
    attempt(json!({"build": {"dockerfile": "../Dockerfile"}}), &[]).failed(125, "outside_project");
    scratch.write(
        "work/compose.yaml",
        json!({"services": {"a": {"image": outside}}}).to_string(),
    );
    attempt(own.clone(), &["--compose=compose.yaml"]).failed(125, "outside_project");
    assert_eq!(attempt(own, &[]).ok(), "mine");
}
