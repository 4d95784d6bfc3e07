//! Pods under a real kubelet, with no rights but the manual's role. `scripts/test kubernetes`
//! provides the cluster.

use std::env;
use std::process::Command;

use cofferdam_testkit::engine::{DEBIAN_12, docker};
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, eventually};
use serde_json::Value;

use super::far::{self, Runtime};
use super::{Site, all_told, copy};

/// Allows NET_ADMIN.
const OPEN: &str = "privileged";
/// These two have a plugin that enforces policies.
const BASELINE: &str = "baseline";
const RESTRICTED: &str = "restricted";
const UNENFORCED: &str = "unenforced";

struct Cluster {
    site: Site,
    namespace: &'static str,
}

fn setting(name: &str) -> String {
    env::var(format!("COFFERDAM_TEST_{name}")).expect("run `scripts/test kubernetes`")
}

fn image() -> String {
    format!("{}/base", setting("REGISTRY"))
}

impl Cluster {
    fn new(namespace: &'static str) -> Self {
        let mut site = Site::local();
        site.options = vec!["--image".into(), image()];
        site.variables = vec![
            ("COFFERDAM_ENGINE", "kubernetes".into()),
            // The mock model plays the host's proxy, which kubectl must pass by.
            ("NO_PROXY", "10.77.0.1".into()),
            (
                "KUBECONFIG",
                format!("{}/{namespace}.yaml", setting("CLUSTER")),
            ),
        ];
        Self { site, namespace }
    }

    fn admin(&self, args: &[&str]) -> Command {
        let mut kubectl = self.site.scratch.command("kubectl");
        kubectl.env("KUBECONFIG", format!("{}/admin.yaml", setting("CLUSTER")));
        kubectl.args(["--namespace", self.namespace]).args(args);
        kubectl
    }

    fn pod(&self) -> Value {
        self.admin(&["get", "pod", &self.site.container(), "--output=json"])
            .finish()
            .json()
    }

    /// Those that this test's sandboxes have left.
    fn assert_no_pods(&self) {
        let state = self.site.scratch.path("home").display().to_string();
        eventually("its pods are gone", || {
            !self
                .admin(&["get", "pods", "--output=json"])
                .ok()
                .contains(&state)
        });
    }

    /// Gives the project a service, which is refused until then.
    fn trust_its_services(&self, push: &str) {
        let (site, file) = (&self.site, "--compose=compose.yaml");
        site.host(&format!(
            "echo 'services: {{web: {{image: {DEBIAN_12}}}}}' >compose.yaml"
        ));
        self.assert_refused(&[push, file], "image_withheld", "trust");
        site.cofferdam(&["trust", "--all", file]).ok();
    }

    #[track_caller]
    fn assert_refused(&self, options: &[&str], code: &str, words: &str) {
        let refused = self.site.run(options, "save ran").finish();
        assert!(refused.failed(125, code).contains(words), "{refused:#?}");
        self.site.host("test ! -e ran");
        self.assert_no_pods();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.site.cofferdam(&["rm", "--force", "--all"]).output();
    }
}

impl Runtime for Cluster {
    fn is_running(&self, pod: &str) -> bool {
        self.admin(&["get", "pod", pod, "--output=jsonpath={.status.phase}"])
            .finish()
            .stdout
            == "Running"
    }

    fn destroy(&self, pod: &str) {
        self.admin(&["delete", "pod", pod]).ok();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn work_goes_in_and_comes_back() {
    for cluster in [OPEN, RESTRICTED].map(Cluster::new) {
        copy::work_goes_in_and_comes_back(&cluster.site);
        cluster.assert_no_pods();
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_reaches_no_other_and_has_no_token() {
    let cluster = Cluster::new(OPEN);
    let listen = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 9000, Listen => 9, ReuseAddr => 1); 1 while $s->accept' &";
    let _peer = cluster.site.hold(&["--net", "direct"], listen);
    let address = cluster.pod()["status"]["podIP"]
        .as_str()
        .unwrap()
        .to_owned();
    let probe = format!(
        "timeout 3 bash -c ': </dev/tcp/{address}/9000' 2>/dev/null && echo reached
         test ! -e /var/run/secrets; grep CapEff /proc/self/status; ! {{ true >>/.cofferdam-boot/guest; }} 2>/dev/null"
    );
    for other in [OPEN, BASELINE, RESTRICTED].map(Cluster::new) {
        assert_eq!(
            other.site.run(&[], &probe).ok(),
            "CapEff:\t0000000000000000"
        );
        assert!(
            other
                .site
                .run(&["--net", "direct"], &probe)
                .ok()
                .starts_with("reached")
        );
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_network_that_cannot_be_closed_is_refused() {
    let cluster = Cluster::new(UNENFORCED);
    cluster.assert_refused(&[], "wall_missing", "does not enforce NetworkPolicy");
    let policy = r#"{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "all"},
        "spec": {"podSelector": {}, "egress": [{}]}}"#;
    cluster
        .admin(&["create", "--filename"])
        .arg(cluster.site.scratch.write("policy", policy))
        .ok();
    cluster.assert_refused(&[], "wall_missing", r#"the NetworkPolicy "all" allows it"#);
    cluster.admin(&["delete", "networkpolicy", "all"]).ok();
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_that_does_not_start_is_explained_in_the_clusters_words() {
    let (mut cluster, code) = (Cluster::new(OPEN), "sandbox_not_started");
    cluster.assert_refused(
        &["--node", "pool=none", "--lease", "5s"],
        code,
        "didn't match Pod's node affinity",
    );
    cluster.assert_refused(
        &["--gpus", "1", "--lease", "5s"],
        code,
        "Insufficient nvidia.com/gpu",
    );
    cluster.assert_refused(
        &["--runtime", "absent"],
        code,
        r#"RuntimeClass "absent" not found"#,
    );
    cluster.assert_refused(&["--device", "/dev/null"], "engine_unsupported", "--device");
    cluster.site.options[1] = format!("{}/absent", setting("REGISTRY"));
    cluster.assert_refused(&[], code, "ErrImagePull");
    cluster.site.options = vec!["--base".into(), DEBIAN_12.into()];
    cluster.assert_refused(&[], "engine_unsupported", "until it is pushed");
    Cluster::new("quota").assert_refused(&[], code, "exceeded quota");
    Cluster::new(RESTRICTED).assert_refused(&["--sudo"], "engine_unsupported", "allows no root");
}

#[test]
#[ignore = "needs a cluster"]
fn limits_reach_the_pod_and_an_eviction_is_told() {
    let cluster = Cluster::new(OPEN);
    let options = [
        "--memory",
        "256m",
        "--cpus",
        "0.5",
        "--shm-size",
        "16m",
        "--node",
        "kubernetes.io/hostname=node",
    ];
    let mut run = cluster.site.run(
        &options,
        "echo ready; read _; head -c 8M /dev/zero >/dev/shm/full; cat",
    );
    let mut held = cofferdam_testkit::Background::start(run.stderr(std::process::Stdio::piped()));
    let (pod, name) = (cluster.pod(), cluster.site.container());
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"],
        serde_json::json!({"cpu": "500m", "memory": "268435456"})
    );
    // A finalizer keeps the record, as a longer grace period would.
    let keep = |list| format!(r#"--patch={{"metadata": {{"finalizers": {list}}}}}"#);
    cluster
        .admin(&[
            "patch",
            "pod",
            &name,
            "--type=merge",
            &keep(r#"["test.invalid/keep"]"#),
        ])
        .ok();
    let eviction = format!(
        r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{name}"}}}}"#
    );
    let place = format!("--raw=/api/v1/namespaces/{OPEN}/pods/{name}/eviction");
    cluster
        .admin(&["create", &place, "--filename"])
        .arg(cluster.site.scratch.write("eviction", eviction))
        .ok();
    let told = all_told(&mut held);
    cluster
        .admin(&["patch", "pod", &name, "--type=merge", &keep("null")])
        .ok();
    assert!(
        told.contains("EvictionByEvictionAPI") && told.contains("is gone, and with it"),
        "{told}"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn no_byte_is_lost_in_a_cut() {
    far::no_byte_is_lost_in_a_cut(&Cluster::new(OPEN).site);
}

#[test]
#[ignore = "needs a cluster"]
fn the_lease_ends_it_and_the_loss_is_told() {
    let cluster = Cluster::new(RESTRICTED);
    let told = far::the_lease_ends_it(&cluster.site, &cluster);
    assert!(told.contains("is gone, and with it"), "{told}");
    cluster.assert_no_pods();
}

#[test]
#[ignore = "needs a cluster"]
fn no_fault_loses_what_has_arrived() {
    let cluster = Cluster::new(OPEN);
    far::no_fault_loses_what_has_arrived(&cluster.site, &cluster);
    cluster.assert_no_pods();
}

#[test]
#[ignore = "needs a cluster"]
fn the_fleets_verbs_a_port_and_a_secret_work() {
    far::the_fleets_verbs_a_port_and_a_secret_work(&Cluster::new(RESTRICTED).site);
}

#[test]
#[ignore = "needs a cluster"]
fn claude_commits_in_a_pod_and_its_work_lands() {
    let (cluster, repository) = (
        Cluster::new(RESTRICTED),
        format!("{}/built", setting("REGISTRY")),
    );
    far::claude_commits_and_its_work_lands(
        &cluster.site,
        &["--base", DEBIAN_12, "--push", &repository],
    );
    cluster.assert_no_pods();
}

#[test]
#[ignore = "needs a cluster"]
fn every_promise_holds() {
    let repository = format!("{}/built", setting("REGISTRY"));
    for cluster in [OPEN, RESTRICTED].map(Cluster::new) {
        far::every_promise_holds(&cluster.site, &["--image", &image(), "--push", &repository]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_image_that_the_project_names_needs_a_grant() {
    let mut cluster = Cluster::new(OPEN);
    cluster.site.options = vec![format!("--push={}/built", setting("REGISTRY"))];
    let (site, config) = (&cluster.site, serde_json::json!({"image": DEBIAN_12}));
    site.scratch
        .write("work/.devcontainer.json", config.to_string());
    cluster.assert_refused(&[], "image_withheld", "trust");
    let listed = |engine| site.cofferdam(&["--engine", engine, "trust"]).ok();
    let asks = ["kubernetes", "docker"].map(|it| listed(it).contains("image in a pod"));
    assert_eq!(asks, [true, false]);
    site.cofferdam(&["trust", "--all"]).ok();
    assert_eq!(site.run(&[], "echo ran").ok(), "ran");
}

#[test]
#[ignore = "needs a cluster"]
fn an_image_is_asked_for_its_package_sources_and_one_of_this_machines_is_pushed() {
    let mut cluster = Cluster::new(RESTRICTED);
    let site = &cluster.site;
    let list =
        "echo 'deb https://source.test/debian stable main' >/etc/apt/sources.list.d/own.list";
    let recipe = format!("FROM {DEBIAN_12}\nRUN {list}\n");
    let recipe = site.scratch.write("recipe/Dockerfile", recipe);
    let id = docker(&["build", "--quiet"])
        .arg(recipe.with_file_name(""))
        .ok();
    let name = format!("{}/with-source", setting("REGISTRY"));
    docker(&["tag", &id, &name]).ok();
    docker(&["push", &name]).ok();
    docker(&["tag", &id, "localhost/cofferdam-test:with-source"]).ok();

    cluster.site.options[1].clone_from(&id);
    cluster.assert_refused(&[], "engine_unsupported", "until it is pushed");
    let (web, push) = (
        MockWeb::start(|_| reply(200, "index")),
        format!("--push={name}"),
    );
    for (image, expected) in [(image(), "403"), (name, "200"), (id, "200")] {
        cluster.site.options[1] = image;
        let read =
            "curl -so /dev/null -w '%{http_code}%{http_connect}' https://source.test/debian/a || :";
        let answer = web.intercept(&mut cluster.site.run(&[&push], read)).ok();
        assert!(answer.ends_with(expected), "{answer}");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_service_is_a_pod_of_its_own() {
    let (cluster, push) = (
        Cluster::new(OPEN),
        format!("--push={}/built", setting("REGISTRY")),
    );
    cluster.trust_its_services(&push);
    copy::a_service_gets_its_binds_and_answers(&cluster.site, &[&push]);
    cluster.assert_no_pods();
    let closed = Cluster::new(BASELINE);
    closed.trust_its_services(&push);
    closed.assert_refused(
        &[&push, "--compose=compose.yaml"],
        "engine_unsupported",
        "does not allow NET_ADMIN",
    );
}

#[test]
#[ignore = "needs a cluster"]
fn wrap_starts_its_program_in_a_pod() {
    far::wrap_starts_its_program_there(&Cluster::new(OPEN).site, "kubernetes", &image());
}
