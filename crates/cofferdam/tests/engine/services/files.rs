//! What real Compose files use.

use std::io::{Read, Write};
use std::net::TcpStream;

use cofferdam_testkit::project::each;
use cofferdam_testkit::{Background, Finish};
use serde_json::json;

use super::{assert_has, exec, run, stack, status, with_images};

#[test]
fn a_configuration_of_several_files_runs_unchanged() {
    let scratch = stack(
        "services:
  app:
    image: <TOOLS>
    command: sleep infinity
    network_mode: service:db
    env_file: app.env
    volumes: ['..:/workspaces:cached', 'built:/built']
    depends_on: {migrate: {condition: service_completed_successfully}}
  db:
    image: <POSTGRES>
    environment: {POSTGRES_PASSWORD: '${PASSWORD:-fallback}', GONE: here}
    volumes: ['./first.sql:/docker-entrypoint-initdb.d/first.sql:ro']
    healthcheck: {test: pg_isready -h localhost, interval: 5s, retries: 30}
  migrate:
    build: {context: migrate, args: {ROW: built}}
    working_dir: /not/there/yet
    environment: {PGPASSWORD: fallback}
    volumes: ['built:/built']
    depends_on: {db: {condition: service_healthy}}
  cache: {image: <REDIS>, command: ['false']}
  unwanted: {image: localhost/absent}
volumes: {built: }",
    );
    scratch.write("work/app.env", "PGPASSWORD=fallback\nPGUSER=postgres\n");
    scratch.write("work/first.sql", "create table notes (text text);\n");
    scratch.write(
        "work/migrate/Dockerfile",
        with_images(
            "FROM <POSTGRES>\nARG ROW\nENV ROW=$ROW\n\
             ENTRYPOINT psql -h db -U postgres -c \"insert into notes values ('$ROW')\" && pwd >/built/by\n",
        ),
    );
    scratch.write(
        "work/.devcontainer/more.yaml",
        "services:\n  cache: {command: !reset null}\n  db: {environment: !override {POSTGRES_PASSWORD: fallback}}\n",
    );
    scratch.configure(&json!({
        "dockerComposeFile": ["../compose.yaml", "more.yaml"],
        "service": "app",
        "runServices": ["cache"],
        "workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}",
        "forwardPorts": ["cache:6379"],
        "postCreateCommand": "psql -h localhost -Atc 'select * from notes' >seen",
    }));
    scratch.write("main/of-the-main-checkout", "");
    scratch.write("sibling/file", "");
    let start = || scratch.cofferdam(&["run", "--net=allowlist", "-c", "echo ready; cat"]);
    assert_has(start().finish().failed(125, "build_withheld"), &["trust"]);
    scratch.cofferdam(&["trust", "--all"]).ok();

    let mut running = Background::start(&mut start());
    assert_eq!(scratch.read("work/seen"), "built\n");
    let script = "cat /built/by; ls /workspaces /workspaces/main/ | grep -c 'sibling\\|of-the' || :
        cat /workspaces/work/README; redis-cli -h cache ping";
    assert_eq!(
        exec(&scratch, &[], script).ok(),
        "/not/there/yet\n0\none\nPONG"
    );
    assert_eq!(
        exec(&scratch, &["--service=db"], "echo ${GONE-reset}").ok(),
        "reset"
    );
    let status = status(&scratch);
    assert_eq!(
        each(&status["services"], "name"),
        ["db", "migrate", "cache"]
    );
    assert_eq!(
        each(&status["services"], "state"),
        ["healthy", "exited", "healthy"]
    );

    let port = status["ports"][0]["host_port"].to_string();
    let (mut redis, mut answer) = (
        TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(),
        [0; 5],
    );
    redis.write_all(b"PING\r\n").unwrap();
    redis.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"+PONG");
    assert_eq!(running.status(), Some(0));
}

#[test]
fn a_service_is_reached_on_any_port_by_those_on_its_networks() {
    let scratch = stack(
        "services:
  one:
    image: <REDIS>
    ports: ['7000:6379']
    networks: {default: {aliases: [first]}, back: }
  two: {image: <REDIS>, networks: [back]}
  echo: {image: <TOOLS>, command: python3 /echo.py, volumes: ['./echo.py:/echo.py:ro'], profiles: [more], healthcheck: {test: 'test -e /up'}}
  other: {image: localhost/absent, profiles: [other]}
networks: {back: {internal: true}}",
    );
    scratch.write(
        "work/echo.py",
        "import socket\nudp = socket.socket(type=socket.SOCK_DGRAM)\nudp.bind(('', 5353))\nopen('/up', 'w')\n\
         while True: udp.sendto(*udp.recvfrom(99))\n",
    );
    let options = ["--env=COMPOSE_PROFILES=more"];
    let mut running = Background::start(&mut run(&scratch, &options, "echo ready; cat"));
    let script =
        "redis-cli -h first set who one; redis-cli -p 7000 get who; redis-cli -h two exists who
        head -c 20M /dev/zero | redis-cli -h one -x set big; redis-cli -h one get big | wc -c
        redis-cli -h one -p 1 ping 2>&1 | grep -o refused
        exec 3<>/dev/udp/echo/5353; echo datagram >&3; timeout 20 head -1 <&3";
    assert_eq!(
        exec(&scratch, &[], script).ok(),
        "OK\none\n0\nOK\n20971521\nrefused\ndatagram"
    );

    let script = "redis-cli -h one get who; getent hosts echo || echo unknown; curl -s http://a.example || echo offline";
    assert_eq!(
        exec(&scratch, &["--service=two"], script).ok(),
        "one\nunknown\noffline"
    );
    let address = exec(&scratch, &[], "getent hosts two | cut -d' ' -f1").ok();
    let script = format!("timeout 1 redis-cli -h {address} ping || echo apart");
    assert_eq!(exec(&scratch, &["--service=echo"], &script).ok(), "apart");
    assert_eq!(running.status(), Some(0));
}

#[test]
fn services_work_over_stdio_and_beside_the_engines_network() {
    let scratch = stack("services: {cache: {image: <REDIS>}}");
    let mut command = scratch.cofferdam(&["run", "--rm", "--image", super::TOOLS]);
    command.args([
        "--compose=compose.yaml",
        if cofferdam_testkit::engine::is_native() {
            "--net=none"
        } else {
            "--net=direct"
        },
        "--transport=stdio",
    ]);
    assert_eq!(command.args(["-c", "redis-cli -h cache ping"]).ok(), "PONG");
    assert_eq!(scratch.volumes(), [""; 0]);
}
