//! What holds for any input. The fuzz target checks it too.

use std::collections::HashSet;
use std::path::Path;

use cofferdam_compose::{Network, Service, Source, Stack};

use super::support::Project;

/// An input cannot spell it: it is taken out first, as are the escapes that could stand for it.
const SECRET: &str = "☂";

pub(crate) fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes)
        .replace(SECRET, "")
        .replace("\\u", "u");
    let text = text
        .replace("\\U", "U")
        .replace("\\x", "x")
        .replace('%', "");
    let mut project = Project::new("/outer/project", &text);
    project
        .host
        .extend(["NONE", "HOME", "PORT", "SOURCE"].map(|it| (it, SECRET.into())));
    let dotenv = project
        .files
        .entry("/outer/project/.env".into())
        .or_default();
    dotenv.splice(0..0, format!("FLAVOUR={SECRET}\nMODE={SECRET}\n").bytes());

    let loaded = project.load();
    for usage in &project.asked {
        assert!(!usage.contains(SECRET), "{usage}");
        let places = [
            ".environment.",
            ".env_file.",
            ".command=",
            ".entrypoint=",
            ".healthcheck.",
        ];
        assert!(places.iter().any(|it| usage.contains(it)), "{usage}");
    }
    match loaded {
        Ok(stack) => check_stack(&stack),
        Err(error) => assert!(!error.to_string().contains(SECRET), "{error}"),
    }
}

fn check_stack(stack: &Stack) {
    let notices = stack.services.values().flat_map(|it| &it.unsupported);
    assert!(
        notices
            .chain(&stack.unsupported)
            .all(|it| !it.contains(SECRET))
    );
    assert!(!format!("{stack:?}").replace("\\\\", "").contains("\\0"));
    assert!(stack.services.len() <= 64);
    for (name, service) in &stack.services {
        assert!(is_name(name) && name.len() <= 63);
        check_service(service);
    }
    // They can be started in some order.
    let mut started = HashSet::new();
    for _ in &stack.services {
        for (name, service) in &stack.services {
            if service.depends_on.keys().all(|it| started.contains(it)) {
                started.insert(name);
            }
        }
    }
    assert_eq!(started.len(), stack.services.len());
}

fn check_service(service: &Service) {
    assert!(
        service
            .image
            .iter()
            .all(|it| !it.is_empty() && !it.starts_with('-'))
    );
    assert!(
        service
            .build
            .iter()
            .all(|it| is_plain(&it.context) && is_plain(&it.dockerfile))
    );
    assert!(
        service
            .environment
            .keys()
            .all(|it| !it.is_empty() && !it.contains('='))
    );
    assert!(service.hostname.iter().all(|it| is_name(it)));
    assert!(service.ports.len() <= 256 && service.ports.iter().all(|it| it.target > 0));
    let mut targets = HashSet::new();
    for mount in &service.mounts {
        assert!(is_plain(&mount.target) && targets.insert(&mount.target));
        match &mount.source {
            Source::Bind(path) => assert!(is_plain(
                &path
                    .strip_prefix("~")
                    .map_or(path.clone(), |it| Path::new("/").join(it))
            )),
            Source::Volume(name) | Source::External(name) => assert!(is_name(name)),
            Source::Anonymous | Source::Tmpfs(_) => {}
        }
    }
    match &service.network {
        Network::Joined(networks) => {
            let aliases = networks.values().flat_map(|it| &it.aliases);
            assert!(!networks.is_empty() && aliases.chain(networks.keys()).all(|it| is_name(it)));
        }
        Network::Of(name) => assert!(service.depends_on.contains_key(name)),
        Network::Host | Network::None => {}
    }
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && path.iter().all(|it| it != "..")
}

fn is_name(text: &str) -> bool {
    text.starts_with(|it| it != '.' && it != '-')
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}
