//! When the host is asked for a variable, and what is shown of a value.

use cofferdam_compose::Source;

use crate::{app, assert_refused, project, with};

#[test]
fn the_host_is_asked_for_what_processes_see_and_dotenv_lacks() {
    let keys = "entrypoint: [$A$A], command: 'run ${B:-$UNUSED}', env_file: a.env, \
        environment: [BARE, KNOWN, 'TOKEN=${TOKEN}', 'OTHER=${KNOWN:-$UNUSED}'], \
        healthcheck: {test: $C}";
    let files = "--- .env\nKNOWN=dotenv\n--- a.env\nOWN=1\nURL=pass@${D:-word}/$OWN\nE\n";
    let mut project = project(&(with(keys) + files));
    project
        .host
        .extend(["B", "TOKEN", "KNOWN", "D"].map(|it| (it, "host".into())));
    let service = app(&mut project);
    assert_eq!(
        project.asked,
        [
            "A services.app.entrypoint=$A$A",
            "B services.app.command=run ${B:-$UNUSED}",
            "BARE services.app.environment.BARE=${BARE}",
            "TOKEN services.app.environment.TOKEN=${TOKEN}",
            "D services.app.env_file.URL=${D}",
            "E services.app.env_file.E=${E}",
            "C services.app.healthcheck.test=$C",
        ]
    );
    let environment = Vec::from_iter(
        service
            .environment
            .iter()
            .map(|(name, it)| format!("{name}={it}")),
    );
    assert_eq!(
        environment,
        [
            "OWN=1",
            "URL=pass@host/1",
            "KNOWN=dotenv",
            "TOKEN=host",
            "OTHER=dotenv"
        ]
    );
    assert!(service.unsupported.is_empty());
}

#[test]
fn the_host_is_not_asked_for_what_a_later_file_replaces() {
    let first = with("command: $A, environment: [B=$B]");
    let mut project =
        project(&(first + "--- compose.b\n" + &with("command: a, environment: {B: b}")));
    app(&mut project);
    assert!(project.asked.is_empty());
}

#[test]
fn elsewhere_a_name_reads_as_unset() {
    let keys = "image: 'a${TAG}${MORE:-b}', build: {args: [TOKEN]}, user: $HOME";
    let mut project = project(&with(keys));
    project
        .host
        .extend(["TAG", "TOKEN", "HOME"].map(|it| (it, "host".into())));
    let service = app(&mut project);
    assert_eq!((service.image.unwrap(), service.user), ("ab".into(), None));
    assert!(service.build.unwrap().args.is_empty() && project.asked.is_empty());
    let starts = service
        .unsupported
        .iter()
        .map(|it| it.split_once(" as unset: ").unwrap().0);
    assert_eq!(
        Vec::from_iter(starts),
        [
            "services.app.image (compose.yaml) reads TAG",
            "services.app.build.args.TOKEN (compose.yaml) reads TOKEN",
            "services.app.user (compose.yaml) reads HOME",
        ]
    );
}

#[test]
fn an_entry_that_an_unset_name_breaks_is_left_out() {
    let service = app(&mut project(&with(
        "volumes: ['$SOCKET:/a'], ports: ['$PORT:$PORT']",
    )));
    assert!(service.mounts.is_empty() && service.ports.is_empty());
    assert_eq!(service.unsupported.len(), 4);
}

#[test]
fn home_and_pwd_have_a_meaning_in_paths() {
    let keys = "volumes: ['${HOME}/.ssh:/a', '~:/b', '$PWD/../c:/c'], build: $PWD/d";
    let service = app(&mut project(&with(keys)));
    let sources = Vec::from_iter(service.mounts.into_iter().map(|it| it.source));
    assert_eq!(
        sources,
        ["~/.ssh", "~", "/outer/c"].map(|it| Source::Bind(it.into()))
    );
    assert_eq!(
        service.build.unwrap().context.as_os_str(),
        "/outer/project/d"
    );
    assert!(service.unsupported.is_empty());
}

#[test]
fn a_required_variable_says_how_to_set_it() {
    let remedy = "the variable A needs a value (why): `cofferdam trust` can grant the host's, or `.env` can set it";
    assert_refused(&with("environment: ['A=${A:?why}']"), remedy);
    assert_refused(&with("image: '${A:?}'"), "only `.env` can set it here");
}

#[test]
fn dotenv_chooses_profiles() {
    let stack = project(&(with("") + "--- .env\nCOMPOSE_PROFILES=a, b"))
        .load()
        .unwrap();
    assert_eq!(stack.profiles, ["a", "b"]);
}

#[test]
fn no_message_holds_a_value() {
    for (keys, file) in [
        ("ports: [$V]", ""),
        ("volumes: ['$V:/a']", ""),
        ("depends_on: [$V]", ""),
        ("networks: [$V]", ""),
        ("extends: $V", ""),
        ("extends: {file: $V, service: a}", "a: ["),
        ("restart: $V", ""),
        ("hostname: '$V!'", ""),
        ("command: \"'$V\"", ""),
        ("user: '${NONE:?$V}'", ""),
        ("env_file: $V-absent", ""),
        ("env_file: $V", "hunter2 hunter2"),
        ("env_file: $V", "A='hunter2"),
        ("env_file: $V", "A=${hunter2"),
        ("env_file: $V", "A=${NONE:?hunter2}"),
    ] {
        let text = with(keys) + "--- .env\nV=hunter2\nP=a$hunter2\n--- hunter2\n" + file;
        let shown = match project(&text).load() {
            Ok(stack) => format!(
                "{:?}{:?}",
                stack.unsupported, stack.services["app"].unsupported
            ),
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
