//! Whatever has no effect is named.

use cofferdam_compose::{Network, Source};

use crate::{app, project, with};

fn subjects(notices: &[String]) -> Vec<&str> {
    Vec::from_iter(
        notices
            .iter()
            .map(|it| it.split_once(" has no effect: ").unwrap().0),
    )
}

#[test]
fn each_key_that_is_not_applied_is_named_once() {
    for (keys, subject) in [
        ("dns: 192.0.2.1", "dns"),
        ("imgae: typo", "imgae"),
        ("provider: {type: program}", "provider"),
        ("use_api_socket: true", "use_api_socket"),
        ("volumes_from: [other]", "volumes_from"),
        ("label_file: labels", "label_file"),
        ("post_start: [{command: a}]", "post_start"),
        ("build: {ssh: [default]}", "build.ssh"),
        (
            "build: {dockerfile_inline: FROM a}",
            "build.dockerfile_inline",
        ),
        ("build: 'https://example.com/a.git'", "build.context"),
        ("build: ~/a", "build.context"),
        (
            "extends: {file: 'oci://example.com/a', service: a}",
            "extends.file",
        ),
        ("healthcheck: {intreval: 1s}", "healthcheck.intreval"),
        ("deploy: {replicas: 2}", "deploy.replicas"),
        (
            "deploy: {resources: {limits: {pids: 2}}}",
            "deploy.resources.limits.pids",
        ),
        (
            "networks: {default: {ipv4_address: a}}",
            "networks.default.ipv4_address",
        ),
        (
            "networks: {default: {aliases: ['a b']}}",
            "networks.default.aliases[a b]",
        ),
        ("hostname: \"a\\nb\"", "hostname"),
        ("network_mode: 'container:other'", "network_mode"),
        ("ports: ['53:53/udp']", "ports[53:53/udp]"),
        ("ports: ['0.0.0.0:80:80']", "ports[0.0.0.0:80:80].host_ip"),
        ("ports: [{target: 80, mode: host}]", "ports.mode"),
        (
            "volumes: ['./a:/a:rshared']",
            "volumes[./a:/a:rshared].options",
        ),
        (
            "volumes: [{type: image, source: a, target: /a}]",
            "volumes[/a]",
        ),
        (
            "volumes: [{type: volume, target: /a, volume: {subpath: b}}]",
            "volumes.volume.subpath",
        ),
        (
            "env_file: [{path: a, required: false, more: 1}]",
            "env_file.more",
        ),
        ("restart: 'on-failure:3'", "restart.max-retries"),
        (
            "command: a && b",
            "command from its first `;`, `&`, `|`, `<` or `>`",
        ),
    ] {
        let service = app(&mut project(&with(keys)));
        assert_eq!(
            subjects(&service.unsupported),
            [format!("services.app.{subject} (compose.yaml)")]
        );
    }
}

#[test]
fn keys_that_mean_nothing_here_are_silent() {
    let keys = "init: true, tty: true, stdin_open: true, labels: [a=$A], annotations: {}, \
        logging: {driver: none}, attach: false, pull_policy: always, develop: {}, expose: [80], \
        x-any: 1, healthcheck: {start_interval: 1s, x-any: 1}, volumes: ['.:/a:cached']";
    let stack = project(&(with(keys) + "version: '3'\nname: a\nx-any: 1"))
        .load()
        .unwrap();
    assert!(stack.unsupported.is_empty() && stack.services["app"].unsupported.is_empty());
}

#[test]
fn a_notice_names_the_file_that_has_the_key() {
    let text = with("dns: a, extends: {file: ../base.yaml, service: b}")
        + "--- compose.more.yaml\n"
        + &with("platform: a");
    let mut project = project(&text);
    project.files.insert(
        "/outer/base.yaml".into(),
        b"services: {b: {scale: 2}}".into(),
    );
    let expected = [
        "scale (../base.yaml)",
        "dns (compose.yaml)",
        "platform (compose.more.yaml)",
    ];
    assert_eq!(
        subjects(&app(&mut project).unsupported),
        expected.map(|it| format!("services.app.{it}"))
    );
}

#[test]
fn top_level_keys_are_named_for_the_stack() {
    let text = with("volumes: ['data:/data'], secrets: [token]")
        + "volumes: {data: {driver: nfs, driver_opts: {device: /}}}\n\
           networks: {default: {external: true}}\n\
           secrets: {token: {environment: TOKEN}}\n\
           models: {}\n";
    let mut project = project(&text);
    let stack = project.load().unwrap();
    let expected = [
        "volumes.data.driver",
        "volumes.data.driver_opts",
        "networks.default.external",
        "secrets.token.environment",
        "models",
    ];
    assert_eq!(
        subjects(&stack.unsupported),
        expected.map(|it| format!("{it} (compose.yaml)"))
    );
    let service = &stack.services["app"];
    assert_eq!(
        subjects(&service.unsupported),
        ["services.app.secrets[token] (compose.yaml)"]
    );
    assert!(matches!(&service.mounts[..], [it] if it.source == Source::Volume("data".into())));
    assert!(project.asked.is_empty());
}

#[test]
fn what_an_unread_file_may_define_is_not_an_error() {
    let keys = "depends_on: [db], network_mode: 'service:db', volumes: ['data:/data']";
    for more in ["include: [other.yaml]", "--- compose.withheld.yaml\na: b"] {
        let mut project = project(&(with(keys) + more));
        project
            .withheld
            .push("/outer/project/compose.withheld.yaml".into());
        let service = app(&mut project);
        assert!(service.depends_on.is_empty() && service.mounts.is_empty());
        assert_eq!(
            (service.network, service.unsupported.len()),
            (Network::default(), 3)
        );
    }
}

#[test]
fn loading_goes_on_without_withheld_files() {
    let mut project = project(&with(
        "image: a, env_file: a.env, extends: {file: base, service: b}",
    ));
    project
        .withheld
        .extend([".env", "a.env", "base"].map(|it| format!("/outer/project/{it}").into()));
    assert_eq!(app(&mut project).image.unwrap(), "a");
}
