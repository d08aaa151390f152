//! The sidecar example.

use pgleash_harness::{Postgres, eventually};
use serde_json::json;

use super::cluster::Shell;
use super::container::SIXTY_ROWS;
use super::pod::{Pod, projection};
use super::{items, named, shop, text};

#[tokio::test]
async fn the_agent_has_only_its_own_secrets_and_a_replaced_pod_forgets_nothing() {
    let server = Postgres::new("");
    let shell = Shell::in_namespace("sidecar").administering(&shop(&server).await);
    shell.follow("A sidecar");
    let pod = Pod::start(&shell, shell.new_pods(1, &[]).await.remove(0), &[]).await;
    let [password, token] =
        ["password", "token"].map(|it| shell.read(&format!("pgleash.secrets/agent.{it}")));

    let spec = &pod.manifest["spec"];
    assert_eq!(
        (&pod.spec()["restartPolicy"], &pod.spec()["image"]),
        (&json!("Always"), &json!("pgleash:test"))
    );
    assert_ne!(spec["shareProcessNamespace"], true);
    let agent = named(&spec["containers"], "agent");
    assert_ne!(agent["securityContext"]["runAsUser"], pod.spec()["securityContext"]["runAsUser"]);
    // Any other volume, such as the state or the API's token, has no projection.
    let mut files = Vec::new();
    for mount in items(&agent["volumeMounts"]) {
        let (shown, _) = projection(&shell, named(&spec["volumes"], text(&mount["name"]))).unwrap();
        files.extend(shown.iter().map(|(name, it)| {
            (format!("{}/{name}", text(&mount["mountPath"])), it.trim().to_owned())
        }));
    }
    let variable = |name| text(&named(&agent["env"], name)["value"]);
    let own = [("PASSWORD_FILE", &password), ("MCP_TOKEN_FILE", &token)];
    assert_eq!(files, own.map(|(name, secret)| (variable(name).to_owned(), secret.clone())));
    assert!(items(&agent["env"]).iter().all(|it| it.get("valueFrom").is_none()));
    assert!(agent.get("envFrom").is_none());

    let [host, port, user, database] = ["PGHOST", "PGPORT", "PGUSER", "PGDATABASE"].map(variable);
    let dsn = pod.container.localised(&format!("postgres://{user}@{host}:{port}/{database}"));
    let psql = format!("PGPASSWORD={password} psql -XAtw {dsn} -c 'select 7'");
    assert_eq!(shell.ok(&psql), "7\n");
    let url = pod.container.localised(variable("MCP_URL"));
    let path = url.strip_prefix(&format!("http://{}", pod.container.http)).unwrap();
    let list = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;
    assert!(pod.container.tools(&token).send("POST", path, list).await.text.contains("read_rows"));

    pod.container.spend(&password).await;
    pod.exec("agent revoke agent");
    let pod = pod.replace(&[]).await;
    pod.container.assert_remembers(&password, async || drop(pod.exec("agent restore agent"))).await;
    assert_eq!(pod.exec("audit search --outcome ok --json").matches(SIXTY_ROWS).count(), 1);
    pod.exec("audit verify");

    server.stop();
    eventually("an agent would wait", async || !pod.passes("startupProbe").await).await;
    assert!(pod.passes("livenessProbe").await);
}
