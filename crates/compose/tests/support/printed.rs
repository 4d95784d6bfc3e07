//! What `docker-compose config` prints, in our model. It has only long forms and absolute paths.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use cofferdam_compose::*;
use indexmap::IndexMap;
use serde_json::Value;

pub(crate) fn service(config: &Value, name: &str) -> Service {
    let it = &config["services"][name];
    let health = &it["healthcheck"];
    Service {
        image: text(&it["image"]),
        build: build(&it["build"]),
        entrypoint: texts(&it["entrypoint"]),
        command: texts(&it["command"]),
        environment: variables(&it["environment"]),
        user: text(&it["user"]),
        working_dir: text(&it["working_dir"]),
        hostname: text(&it["hostname"]),
        mounts: mounts(config, it),
        ports: items(&it["ports"]).filter_map(port).collect(),
        depends_on: entries(&it["depends_on"])
            .map(|(name, it)| (name.clone(), dependency(it)))
            .collect(),
        healthcheck: Healthcheck {
            test: if health["disable"] == true {
                Some(vec!["NONE".into()])
            } else {
                texts(&health["test"])
            },
            interval: duration(&health["interval"]),
            timeout: duration(&health["timeout"]),
            start_period: duration(&health["start_period"]),
            retries: text(&health["retries"]).map(|it| it.parse().unwrap()),
        },
        network: network(config, name),
        profiles: texts(&it["profiles"]).unwrap_or_default(),
        restart: match it["restart"].as_str() {
            None | Some("no") => Restart::Never,
            Some("always" | "unless-stopped") => Restart::Always,
            Some(_) => Restart::OnFailure,
        },
        stop_signal: text(&it["stop_signal"]),
        stop_grace_period: duration(&it["stop_grace_period"]),
        flags: flags(it),
        unsupported: Vec::new(),
    }
}

fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    })
}

fn string(value: &Value) -> String {
    text(value).unwrap()
}

fn texts(value: &Value) -> Option<Vec<String>> {
    Some(value.as_array()?.iter().map(string).collect())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn variables(value: &Value) -> IndexMap<String, String> {
    entries(value)
        .filter_map(|(name, it)| Some((name.clone(), text(it)?)))
        .collect()
}

fn duration(value: &Value) -> Option<Duration> {
    Some(humantime::parse_duration(value.as_str()?).unwrap())
}

fn build(it: &Value) -> Option<Build> {
    let context = PathBuf::from(it["context"].as_str()?);
    let mut dockerfile = context.clone();
    for component in Path::new(&string(&it["dockerfile"])).components() {
        match component {
            Component::ParentDir => drop(dockerfile.pop()),
            _ => dockerfile.push(component),
        }
    }
    let options = [
        ("network", "network"),
        ("no_cache", "no-cache"),
        ("pull", "pull"),
    ];
    Some(Build {
        context,
        dockerfile,
        target: text(&it["target"]),
        args: variables(&it["args"]),
        cache_from: texts(&it["cache_from"]).unwrap_or_default(),
        options: (options.iter())
            .filter_map(|(key, flag)| Some(format!("--{flag}={}", text(&it[key])?)))
            .collect(),
    })
}

fn mounts(config: &Value, service: &Value) -> Vec<Mount> {
    let mut mounts = Vec::new();
    let mut add = |source, target: PathBuf, read_only| {
        mounts.push(Mount {
            source,
            target,
            read_only,
        })
    };
    for it in items(&service["volumes"]) {
        add(
            source(config, it),
            string(&it["target"]).into(),
            it["read_only"] == true,
        );
    }
    for it in items(&service["tmpfs"]).map(string) {
        let (target, options) = it.split_once(':').unwrap_or((&it, ""));
        let options = options.split_terminator(',').map(String::from).collect();
        add(Source::Tmpfs(options), target.into(), false);
    }
    for (section, folder) in [("configs", "/"), ("secrets", "/run/secrets")] {
        for it in items(&service[section]) {
            let name = string(&it["source"]);
            let file = string(&config[section][&name]["file"]);
            let target = Path::new(folder).join(text(&it["target"]).unwrap_or(name));
            add(Source::Bind(file.into()), target, true);
        }
    }
    mounts
}

fn source(config: &Value, mount: &Value) -> Source {
    match (mount["type"].as_str().unwrap(), text(&mount["source"])) {
        ("bind", Some(path)) => Source::Bind(path.into()),
        ("volume", Some(key)) if config["volumes"][&key]["external"] == true => {
            Source::External(string(&config["volumes"][&key]["name"]))
        }
        ("volume", Some(key)) => Source::Volume(key),
        ("volume", None) => Source::Anonymous,
        _ => {
            let size = text(&mount["tmpfs"]["size"]).map(|it| format!("size={it}"));
            let mode = mount["tmpfs"]["mode"]
                .as_u64()
                .map(|it| format!("mode={it:o}"));
            Source::Tmpfs(size.into_iter().chain(mode).collect())
        }
    }
}

fn port(it: &Value) -> Option<Port> {
    let first = |it: String| it.split('-').next().unwrap().parse().unwrap();
    (it["protocol"] == "tcp").then(|| Port {
        target: first(string(&it["target"])),
        published: text(&it["published"]).map(first),
    })
}

fn dependency(it: &Value) -> Dependency {
    let condition = match it["condition"].as_str().unwrap() {
        "service_started" => Condition::Started,
        "service_healthy" => Condition::Healthy,
        _ => Condition::Completed,
    };
    Dependency {
        condition,
        required: it["required"] == true,
    }
}

fn network(config: &Value, name: &str) -> Network {
    let service = &config["services"][name];
    match service["network_mode"].as_str() {
        Some("host") => return Network::Host,
        Some("none") => return Network::None,
        Some("bridge") => return Network::default(),
        Some(mode) => return Network::Of(mode.strip_prefix("service:").unwrap().into()),
        None => {}
    }
    let links = entries(&config["services"]).flat_map(|(_, it)| items(&it["links"]));
    let linked = links.filter_map(|it| Some(string(it).strip_prefix(&format!("{name}:"))?.into()));
    let own = ["container_name", "hostname"].map(|it| text(&service[it]));
    let everywhere = Vec::from_iter(linked.chain(own.into_iter().flatten()));
    let memberships = entries(&service["networks"]).map(|(key, it)| {
        let aliases = items(&it["aliases"])
            .map(string)
            .chain(everywhere.clone())
            .collect();
        let is_internal = config["networks"][key]["internal"] == true;
        (
            key.clone(),
            Membership {
                aliases,
                is_internal,
            },
        )
    });
    Network::Joined(memberships.collect())
}

fn flags(service: &Value) -> Vec<(&'static str, Option<String>)> {
    let mut flags =
        Vec::from_iter((service["privileged"] == true).then_some(("--privileged", None)));
    let mut add = |flag, value| flags.push((flag, Some(value)));
    for (flag, pointer) in [
        ("--memory", "/mem_limit"),
        ("--memory", "/deploy/resources/limits/memory"),
        ("--cpus", "/cpus"),
        ("--cpus", "/deploy/resources/limits/cpus"),
        ("--shm-size", "/shm_size"),
        ("--cap-add", "/cap_add"),
        ("--cap-drop", "/cap_drop"),
        ("--security-opt", "/security_opt"),
        ("--device-cgroup-rule", "/device_cgroup_rules"),
        ("--group-add", "/group_add"),
        ("--runtime", "/runtime"),
        ("--pid", "/pid"),
        ("--ipc", "/ipc"),
        ("--uts", "/uts"),
        ("--cgroupns", "/cgroup"),
        ("--userns", "/userns_mode"),
    ] {
        if let Some(value) = service.pointer(pointer) {
            for value in texts(value).unwrap_or_else(|| vec![string(value)]) {
                add(flag, value);
            }
        }
    }
    for it in items(&service["devices"]) {
        add(
            "--device",
            ["source", "target", "permissions"]
                .map(|key| string(&it[key]))
                .join(":"),
        );
    }
    let reserved = &service["deploy"]["resources"]["reservations"]["devices"];
    for it in items(&service["gpus"]).chain(items(reserved)) {
        let ids = texts(&it["device_ids"]).map(|it| format!("\"device={}\"", it.join(",")));
        let count = text(&it["count"]).filter(|it| it != "-1");
        add("--gpus", ids.or(count).unwrap_or("all".into()));
    }
    for (name, value) in variables(&service["sysctls"]) {
        add("--sysctl", format!("{name}={value}"));
    }
    for (name, it) in entries(&service["ulimits"]) {
        let pair = text(&it["soft"]).map(|soft| format!("{soft}:{}", it["hard"]));
        add(
            "--ulimit",
            format!("{name}={}", pair.unwrap_or_else(|| string(it))),
        );
    }
    flags
}
