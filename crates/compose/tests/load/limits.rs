//! Small or crafted files that would take much time, memory or stack.

use crate::{app, assert_refused, project, with};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|it| line(it) + "\n").collect()
}

#[test]
fn files_are_bounded_in_size_and_number() {
    assert_refused(&"#".repeat((1 << 20) + 1), "larger than 1 MiB");
    let files = String::from_iter((0..32).map(|it| format!("{{path: e{it}, required: false}},")));
    assert_refused(&with(&format!("env_file: [{files}]")), "more than 32 files");
}

#[test]
fn nesting_is_bounded() {
    assert_refused(
        &format!("x-a: {}{}", "[".repeat(70), "]".repeat(70)),
        "64 deep",
    );
    assert_refused(&format!("x-a: {}", "[".repeat(500_000)), "compose.yaml:1");
    assert_refused(&"- ".repeat(400_000), "compose.yaml:1");
    let aliases = lines(70, |it| format!("x-{}: &a{0} [*a{it}]", it + 1));
    assert_refused(&format!("x-0: &a0 []\n{aliases}"), "64 deep");
    assert_refused("x-a: &a [*a]", "inside its own anchor");
    let defaults = "${A:-".repeat(1000) + &"}".repeat(1000);
    assert_refused(&with(&format!("user: '{defaults}'")), "64 deep");
    let bases = lines(70, |it| format!("  s{it}: {{extends: s{}}}", it + 1));
    let text = with("extends: {file: base, service: s0}") + "--- base\nservices:\n" + &bases;
    assert_refused(&text, "64 deep");
}

#[test]
fn aliases_and_extends_cannot_multiply_values() {
    let doubled = lines(30, |it| format!("x-{}: &a{0} [*a{it}, *a{it}]", it + 1));
    assert_refused(&format!("x-0: &a0 []\n{doubled}"), "100000 values");
    let heirs = lines(60, |it| format!("  s{it}: {{extends: base}}"));
    let text = format!(
        "services:\n  base: {{x-a: [{}]}}\n{heirs}",
        "a,".repeat(2000)
    );
    assert_refused(&text, "100000 values");
}

#[test]
fn aliases_and_variables_cannot_multiply_text() {
    let long = "a".repeat(100_000);
    assert_refused(
        &format!("x-a: &a {long}\nx-b: [{}]", "*a,".repeat(50)),
        "4 MiB",
    );
    let doubled = lines(40, |_| "A=$A$A".into());
    assert_refused(&format!("{}--- .env\nA=a\n{doubled}", with("")), "4 MiB");
    let text = with(&format!("user: {}", "$A".repeat(50)));
    assert_refused(&format!("{text}--- .env\nA={long}"), "4 MiB");
    let names = String::from_iter((0..5000).map(|it| format!("$A{it}")));
    assert_refused(&with(&format!("command: {names}")), "4 MiB");
}

#[test]
fn services_and_ports_are_bounded() {
    let services =
        |count, name: &str| "services:\n".to_owned() + &lines(count, |it| format!("  {name}{it}:"));
    assert_eq!(
        project(&services(64, "a")).load().unwrap().services.len(),
        64
    );
    assert_refused(&services(65, "a"), "64 services");
    assert_refused(
        &(services(40, "a") + "--- compose.b\n" + &services(40, "b")),
        "64 services",
    );
    assert_eq!(app(&mut project(&with("ports: [1-256]"))).ports.len(), 256);
    assert_refused(&with("ports: [1-65535]"), "256 ports");
}
