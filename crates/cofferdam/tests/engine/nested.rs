//! The private engine, with Debian's Docker, Compose and the real Testcontainers.

mod promises;

use std::process::Command;

use cofferdam_testkit::web::{MockWeb, Reply, Seen, reply};
use cofferdam_testkit::{Background, Finish, Registry, Scratch};
use serde_json::json;

use crate::scratch;
use crate::services::{TOOLS, assert_has, containers, exec, run, stack};

/// Makes the inner image `small`, so that nothing has to be pulled.
const IMPORT: &str = "mkdir -p /tmp/small/bin; cp /bin/busybox /tmp/small/bin; /tmp/small/bin/busybox --install /tmp/small/bin
    tar -cC /tmp/small . | docker import -c 'ENV PATH=/bin' - small >/dev/null";

/// It prints a line once the inner image is there, and then waits.
fn start(scratch: &Scratch, options: &[&str]) -> Command {
    let options = [&["--nested-docker"], options].concat();
    run(scratch, &options, &format!("{IMPORT}; echo ready; cat"))
}

#[test]
fn it_builds_and_runs_and_keeps_its_images_for_any_user() {
    let scratch = stack("services: {cache: {image: <REDIS>}}");
    scratch.write(
        "work/site/Dockerfile",
        "FROM small\nARG BY\nRUN echo $BY >/by\n",
    );
    scratch.write(
        "work/inner.yaml",
        "services:
  web: {image: small, command: httpd -f -h /w, volumes: ['.:/w:ro'], ports: ['8081:80'], init: true}
  client: {image: small, command: sleep 600, init: true}",
    );
    scratch.write(
        "work/test_inner.py",
        "from urllib.request import urlopen
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

def test_a_container():
    server = DockerContainer('kit').with_command('sh -c \"httpd -h /; echo up; sleep 600\"').with_exposed_ports(80)
    with server.waiting_for(LogMessageWaitStrategy('up')):
        url = f'http://{server.get_container_host_ip()}:{server.get_exposed_port(80)}/by'
        assert urlopen(url).read() == b'kit\\n'
",
    );
    let mut running = Background::start(&mut start(&scratch, &["--name=box"]));
    let inside = |script: &str| exec(&scratch, &["--name=box"], script).ok();
    let script = "docker build -q -t kit --build-arg BY=kit site >/dev/null
        DOCKER_BUILDKIT=0 docker build -q -t classic --build-arg BY=classic site >/dev/null
        docker run -d --init -p 80:80 -v $PWD:/w classic sh -c 'cp /by /dev/shm; ln -s /w /dev/shm; exec httpd -f -h /dev/shm' >/dev/null
        curl -sS --retry 9 --retry-all-errors --retry-delay 1 localhost/by localhost/w/README";
    assert_eq!(inside(script), "classic\none");
    let script = "folder=$(mktemp -d); chmod 777 $folder
        docker run --rm -v $folder:/out small sh -c 'echo ping | nc -w1 cache 6379 >/out/answer'; cat $folder/answer";
    assert_eq!(inside(script), "+PONG\r");
    let script = "docker compose -f inner.yaml up --detach --wait
        docker compose -f inner.yaml exec -T client wget -qO- web/README; curl -sS localhost:8081/README";
    assert_eq!(inside(script), "one\none");
    assert_has(
        &inside("python3 -m pytest -q -p no:cacheprovider test_inner.py"),
        &["1 passed"],
    );
    assert_eq!(running.status(), Some(0));

    let again = run(
        &scratch,
        &["--name=box", "--nested-docker"],
        "docker run --rm kit cat /by",
    )
    .finish();
    assert_eq!((again.ok(), &*again.stderr), ("kit".into(), ""));
    scratch.cofferdam(&["rm", "box"]).ok();
    assert_eq!(
        [containers(&scratch, "box"), scratch.volumes()].concat(),
        [""; 0]
    );
}

/// Plays a public registry with the real one at `address`, which wants no token.
fn pass_on(address: &str, seen: &Seen) -> Reply {
    let answer = Command::new("curl")
        .args(["--silent", "--noproxy", "*", "--write-out"])
        .arg("%{stderr}%{http_code} %{content_type} %header{docker-content-digest}")
        .args([
            "--header",
            "Accept: application/vnd.docker.distribution.manifest.v2+json",
        ])
        .arg(format!("http://{address}{}", seen.path))
        .output()
        .unwrap();
    let head = String::from_utf8(answer.stderr).unwrap();
    let ((status, rest), body) = (head.split_once(' ').unwrap(), answer.stdout);
    let (kind, digest) = rest.rsplit_once(' ').unwrap();
    let mut reply = reply(status.parse().unwrap(), body);
    for (name, value) in [("content-type", kind), ("docker-content-digest", digest)] {
        reply.headers_mut().insert(name, value.parse().unwrap());
    }
    reply
}

#[test]
fn pulls_and_inner_traffic_go_through_the_broker() {
    let scratch = scratch();
    let registry = Registry::start(&scratch);
    let address = registry.address.clone();
    let web = MockWeb::start(move |seen| match seen.header("host") {
        "registry.test" => pass_on(&address, seen),
        host => reply(200, format!("{host}\n")),
    });
    let own = registry.address.replace("127.0.0.1", "localhost");
    let options = [
        "--name=box",
        "--allow",
        &own,
        "--allow-read=registry.test",
        "--allow-read=read.test",
    ];
    let mut running = Background::start(web.intercept(&mut start(&scratch, &options)));
    let inside = |script: &str| exec(&scratch, &["--name=box"], script).finish();

    let script = format!(
        "docker tag small {own}/small; docker push -q {own}/small >/dev/null; docker rmi small {own}/small >/dev/null
        docker run --rm registry.test/small echo pulled"
    );
    assert_eq!(inside(&script).ok(), "pulled");
    assert!(
        web.take()
            .iter()
            .any(|it| it.path.starts_with("/v2/small/blobs/"))
    );
    let refused = inside("docker pull closed.test/small");
    assert!(
        refused.status == Some(1) && refused.stderr.contains("closed.test"),
        "{refused:#?}"
    );

    // This curl checks the certificate, which is the broker's.
    let script = "docker run --rm -v /usr:/usr:ro -v /lib:/lib:ro $([ ! -e /lib64 ] || echo -v /lib64:/lib64:ro) registry.test/small \
        /usr/bin/curl -sS https://read.test --next -d x https://read.test -o /dev/null -w '%{http_code}'
        printf 'FROM registry.test/small\\nRUN wget -qO /got http://read.test && ! wget -q http://closed.test' | docker build -q -t got - >/dev/null
        docker run --rm got cat /got";
    assert_eq!(inside(script).ok(), "read.test\n403read.test");
    let seen = web.take();
    assert!(
        seen.iter()
            .all(|it| it.method != "POST" && !it.header("host").contains("closed"))
    );
    assert_eq!(running.status(), Some(0));
}

#[test]
fn a_project_that_asks_for_docker_gets_it_after_one_grant() {
    let scratch = scratch();
    let asks = json!({
        "privileged": true,
        "entrypoint": "touch /started-as-root",
        "mounts": [{"source": "dind-${devcontainerId}", "target": "/var/lib/docker", "type": "volume"}],
    });
    scratch.write_feature(".devcontainer/docker-in-docker", asks, "true");
    scratch.configure(&json!({
        "image": TOOLS,
        "features": {"./docker-in-docker": {}},
        "mounts": ["source=/var/run/docker.sock,target=/var/run/docker-host.sock,type=bind"],
    }));
    scratch.grant("build", &[]);
    let script = "test ! -e /started-as-root && test -S /run/docker.sock && docker -H unix:///var/run/docker-host.sock info -f '{{.SecurityOptions}} {{.Images}}'";
    let run = || {
        scratch
            .cofferdam(&["run", "--net=none", "-c", script])
            .finish()
    };
    let before = run();
    assert!(
        before.status == Some(1) && before.stderr.contains("private engine"),
        "{before:#?}"
    );
    scratch.grant("nested_engine", &[]);
    let after = run();
    assert_has(&after.ok(), &["name=rootless", "] 0"]);
    assert!(!after.stderr.contains("withheld"), "{after:#?}");
}

#[test]
fn an_image_without_docker_is_named() {
    let failed = crate::run::run(&scratch(), &["--nested-docker", "--net=none"], "true").finish();
    assert_has(
        failed.failed(125, "service_failed"),
        &["`dockerd`", "--toolchain container-runtime"],
    );
}
