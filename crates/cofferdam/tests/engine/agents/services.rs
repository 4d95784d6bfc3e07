//! Two agents at once, on two worktrees of one web project.

use cofferdam_testkit::engine::keep;
use cofferdam_testkit::model::LAST_WORDS;
use cofferdam_testkit::{Finish, eventually};
use serde_json::json;

use super::{COMMIT, KEY, Project};
use crate::services::{assert_has, with_images};

const COMPOSE: &str = "services:
  app:
    image: <TOOLS>
    command: sleep infinity
    volumes: ['../..:/workspaces']
    environment: {DATABASE_URL: 'postgresql://postgres:shop@db/postgres?client_encoding=utf8'}
    depends_on: {db: {condition: service_healthy}, cache: {condition: service_healthy}}
  db:
    image: <POSTGRES>
    environment: {POSTGRES_PASSWORD: shop}
    volumes: ['data:/var/lib/postgresql/data']
    healthcheck: {test: pg_isready -h localhost, interval: 5s, retries: 30}
  cache: {image: <REDIS>}
volumes: {data: }";

#[test]
fn each_passes_its_tests_against_its_own_postgresql_and_redis() {
    let command = format!(
        "touch waiting; until [ -e go ]; do sleep 0.1; done; python3 -m pytest -q && {COMMIT}"
    );
    let project = Project::new(&command);
    project.write("work/shop.py", include_str!("shop/shop.py"));
    project.write("work/test_shop.py", include_str!("shop/test_shop.py"));
    project.write("work/.devcontainer/compose.yaml", with_images(COMPOSE));
    project.configure(&json!({
        "dockerComposeFile": "compose.yaml",
        "service": "app",
        "workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}",
    }));
    project.git("work", &["add", "."]);
    project.git("work", &["commit", "-qm", "shop"]);
    project.git(
        "work",
        &["worktree", "add", "-q", "-b", "second", "../second"],
    );
    keep(project.cofferdam(&["build", "--agent=claude"]).ok(), "shop");

    std::thread::scope(|scope| {
        let turns = ["work", "second"].map(|folder| {
            let mut run = project.cofferdam(&["run", "--net=allowlist", "claude", "-p", "Go."]);
            project.model.intercept(&mut run);
            run.current_dir(project.path(folder))
                .env("ANTHROPIC_API_KEY", KEY);
            scope.spawn(move || run.finish())
        });
        eventually("both agents are at work", || {
            turns.iter().any(|it| it.is_finished())
                || project.path("work/waiting").exists() && project.path("second/waiting").exists()
        });
        project.write("work/go", "");
        project.write("second/go", "");
        for turn in turns {
            assert_has(&turn.join().unwrap().ok(), &[LAST_WORDS]);
        }
    });
    assert_has(
        &project.sent(),
        &["1 passed", "for this sandbox alone: db, cache."],
    );
    for branch in ["task", "second"] {
        assert_eq!(
            project.git("main", &["log", "-1", "--format=%s", branch]),
            "from-the-agent"
        );
    }
}
