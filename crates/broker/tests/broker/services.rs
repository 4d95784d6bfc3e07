//! The broker for services: the agent's rules, and none of its credentials.

use cofferdam_broker::{Mode, Policy};

use crate::reading::{answered, refusal};
use crate::world::{Given, PLACEHOLDER, VALUE, World};

const END: &str = "\r\n\r\n";

fn world() -> World {
    World::new(Given {
        mode: Some(Mode::Allowlist),
        allow: "api.test open.test localhost:9",
        read: "a.test",
        secret: "api.test,localhost:9",
        ..Given::default()
    })
}

fn get(url: &str) -> String {
    format!("GET http://{url} HTTP/1.1\r\nAuthorization: Bearer {PLACEHOLDER}{END}")
}

#[tokio::test(start_paused = true)]
async fn a_service_obeys_the_agents_rules_as_they_change_and_shares_its_log() {
    let mut world = world();
    let agent = world.broker.clone();
    world.broker = agent.for_services();
    assert_eq!(world.broker.certificates(), agent.certificates());
    assert_eq!(refusal(&world, &get("new.test/")).await, "not_allowed");

    let mut policy = Policy::clone(&agent.policy());
    for rule in ["new.test", "absent.test"] {
        policy.permit(rule.parse().unwrap()).unwrap();
    }
    agent.set_policy(policy);
    answered(&mut world, &get("new.test/"), END, "200 OK").await;
    assert_eq!(refusal(&world, &get("absent.test/")).await, "unreachable");
    assert_eq!(world.reasons().await, ["not_allowed", "unreachable"]);
    assert_eq!(world.told.0.lock().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_service_gets_neither_the_secret_nor_a_connection_that_carried_it() {
    let mut world = world();
    let mut client = world.proxy();
    client.send(&get("localhost:9/")).await;
    let mut kept = world.server().await;
    assert!(kept.head().await.contains(VALUE));
    kept.send("HTTP/1.1 204 No Content\r\n\r\n").await;
    client.head().await;

    let agent = world.broker.clone();
    world.broker = agent.for_services();
    let got = answered(&mut world, &get("localhost:9/"), END, "200 OK").await;
    assert!(!got.contains("Bearer"), "{got}");

    world.broker = agent;
    let mut client = world.proxy();
    client.send(&get("localhost:9/")).await;
    assert!(kept.head().await.contains(VALUE));
}

#[tokio::test(start_paused = true)]
async fn a_service_can_only_read_a_secrets_host() {
    let mut world = world();
    let post = |host| format!("POST http://{host}/ HTTP/1.1\r\nContent-Length: 2{END}up");
    answered(&mut world, &post("localhost:9"), "up", "200 OK").await;

    world.broker = world.broker.for_services();
    answered(&mut world, &post("open.test"), "up", "200 OK").await;
    answered(&mut world, &get("open.test/?key=k"), END, "200 OK").await;
    for request in [post("localhost:9"), get("localhost:9/?key=k")] {
        assert_eq!(refusal(&world, &request).await, "agent_only");
    }

    let before = world.calls();
    let (client, _) = world.connect("api.test:443").await;
    let mut client = world.secure(client, "api.test").await.unwrap();
    client.send("DELETE / HTTP/1.1\r\n\r\n").await;
    let head = client.head().await;
    assert!(head.contains("agent_only") && !head.contains("net allow"));
    assert_eq!(world.calls(), before);

    let (client, _) = world.connect("open.test:443").await;
    assert!(world.secure(client, "api.test").await.is_err());
    assert_eq!(world.reasons().await.last().unwrap(), "name_mismatch");
}

#[tokio::test(start_paused = true)]
async fn neither_the_agents_leads_nor_a_secrets_host_opens_anything_for_a_service() {
    let mut world = world();
    let redirect = "302 Found\r\nLocation: http://cdn.test/f";
    answered(&mut world, &get("a.test/f"), END, redirect).await;

    world.broker = world.broker.for_services();
    answered(&mut world, &get("localhost:9/f"), END, redirect).await;
    assert_eq!(refusal(&world, &get("cdn.test/f")).await, "not_allowed");
    answered(&mut world, &get("a.test/f"), END, redirect).await;
    answered(&mut world, &get("cdn.test/f"), END, "200 OK").await;
}
