//! The Compose example, as Compose itself reads it.

use std::fs;
use std::net::SocketAddr;

use pgleash_harness::{Postgres, eventually};
use serde_json::{Value, json};

use super::cluster::Shell;
use super::container::{Container, SIXTY_ROWS, set_owner};
use super::{items, read, repository, shop, text, texts};

fn create(shell: &Shell, service: &Value, database: SocketAddr) -> Container {
    assert_eq!(service["read_only"], true);
    let build = &service["build"];
    assert_eq!(
        repository(text(&build["context"])).join(text(&build["dockerfile"])),
        repository("deploy/Dockerfile")
    );
    let mut container = Container::new(&[("db", database)]);
    let variables = service["environment"].as_object().into_iter().flatten();
    container.variables.extend(variables.map(|(name, value)| (name.clone(), text(value).into())));
    for mount in items(&service["volumes"]) {
        let (source, at) = (text(&mount["source"]), text(&mount["target"]));
        if mount["type"] == "bind" {
            fs::write(container.path(at), container.localised(&read(source))).unwrap();
            continue;
        }
        if fs::create_dir(shell.path(source)).is_ok() {
            // The owner is that of the image's folder.
            let dockerfile = read("deploy/Dockerfile");
            assert!(
                dockerfile
                    .split_once("install -d -o 65532")
                    .unwrap()
                    .1
                    .contains(&format!("/image{at}"))
            );
            set_owner(&shell.path(source), container.user, 0o755);
        }
        container.attach(&shell.path(source), at);
    }
    container
}

fn remove(shell: &Shell, service: &Value, container: Container) {
    for mount in items(&service["volumes"]).iter().filter(|mount| mount["type"] == "volume") {
        container.detach(&shell.path(text(&mount["source"])), text(&mount["target"]));
    }
}

async fn up(shell: &Shell, service: &Value, database: SocketAddr) -> Container {
    let mut container = create(shell, service, database);
    container.start(&texts(&service["command"])).await;
    let check = texts(&service["healthcheck"]["test"]);
    eventually("it is healthy", async || container.exec(&check[1..]).succeeded()).await;
    container
}

#[tokio::test]
async fn init_then_up_governs_the_sample_and_a_new_container_forgets_nothing() {
    let (server, shell) = (Postgres::new(""), Shell::new());
    let admin = shop(&server).await;
    let file = repository("deploy/compose/compose.yaml");
    let config = format!(
        "docker-compose -f '{}' --env-file /dev/null --profile setup config --format json",
        file.display()
    );
    assert!(shell.run(&config).stderr.contains("put it in .env"));
    let project = shell.json(&format!("POSTGRES_PASSWORD={} {config}", admin.password));
    let [db, init, proxy] = ["db", "init", "pgleash"].map(|name| &project["services"][name]);
    assert_eq!(repository(text(&db["volumes"][1]["source"])), repository("scripts/lib/shop.sql"));
    assert!(db["networks"] == json!({"database": null}) && db.get("ports").is_none());
    assert!(!proxy.to_string().contains(&admin.password));

    let container = create(&shell, init, admin.address);
    let report = container.run_to_end(&texts(&init["command"])).ok();
    let password =
        report.split_once("psql postgres://agent:").unwrap().1.split_once('@').unwrap().0;
    remove(&shell, init, container);
    let token = shell.read("secrets/pgleash.secrets/agent.token");

    let mut container = up(&shell, proxy, admin.address).await;
    container.spend(password).await;
    assert_eq!(
        container.agent(password).wire().await.run("table salaries").await.code(),
        Some("42501")
    );
    for (host, status) in [("pgleash:47852", 200), ("localhost:47852", 200), ("page.example", 403)]
    {
        let client = container.tools(&token).with("Host", host);
        assert_eq!(client.call("describe_tables", json!({})).await.status, status, "{host}");
    }
    let operate = |container: &Container, words: &[&str]| {
        container.exec(&[&["pgleash"], words, &["--config", "/etc/pgleash.toml"]].concat()).ok()
    };
    operate(&container, &["agent", "revoke", "agent"]);
    assert!(container.proxy.stop().await.success());
    remove(&shell, proxy, container);

    let container = up(&shell, proxy, admin.address).await;
    let restore = async || drop(operate(&container, &["agent", "restore", "agent"]));
    container.assert_remembers(password, restore).await;
    assert!(operate(&container, &["audit", "search", "--outcome", "ok"]).contains(SIXTY_ROWS));
}
