//! The chart, installed and run.

use pgleash_harness::{Certificates, Postgres, Run, Wire, eventually};
use serde_json::{Value, json};

use super::cluster::Shell;
use super::container::SIXTY_ROWS;
use super::pod::Pod;
use super::{items, manual, named, shop, text};

const UPGRADE: &str =
    "helm upgrade pgleash deploy/chart --reuse-values --set-file config=pgleash.toml";

#[track_caller]
fn assert_refused(run: Run, words: &str) {
    assert!(!run.succeeded() && run.stderr.contains(words), "{run:?}");
}

/// Each Service leads to the pod's ports, and the network policy is for it and opens them.
fn assert_reachable(shell: &Shell, pod: &Pod) {
    let selects = |selector: &Value| {
        selector
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, it)| pod.manifest["metadata"]["labels"][key] == *it)
    };
    let policy = &shell.get("networkpolicy/pgleash")["spec"];
    assert!(selects(&policy["podSelector"]["matchLabels"]));
    let services = shell.get("service/pgleash service/pgleash-console");
    for (service, affinity) in items(&services["items"]).iter().zip(["None", "ClientIP"]) {
        assert!(selects(&service["spec"]["selector"]));
        assert_eq!(service["spec"]["sessionAffinity"], affinity);
        for port in items(&service["spec"]["ports"]) {
            let port = &named(&pod.spec()["ports"], text(&port["targetPort"]))["containerPort"];
            assert!(items(&policy["ingress"][0]["ports"]).iter().any(|open| open["port"] == *port));
        }
    }
}

#[tokio::test]
async fn one_replica_rotates_its_secrets_keeps_its_state_and_grows_into_a_fleet() {
    let server = Postgres::new("");
    let admin = shop(&server).await;
    let shell = Shell::in_namespace("volume").administering(&admin);
    assert!(
        shell.follow("A shared lane").contains("postgres://AGENT@pgleash.volume.svc:5432/shop")
    );
    let mut pod = Pod::start(&shell, shell.new_pods(1, &[]).await.remove(0), &[]).await;
    assert_reachable(&shell, &pod);
    let [old_password, old_token] =
        ["password", "token"].map(|it| shell.read(&format!("pgleash.secrets/agent.{it}")));
    let by_name = pod.container.tools(&old_token).with("Host", "pgleash.volume.svc:47852");
    assert_eq!(by_name.call("describe_tables", json!({})).await.status, 200);
    pod.container.spend(&old_password).await;

    let (password, token) = ("new-password", "new-token-0123456789abcdef");
    shell.write("pgleash.secrets/agent.password", password);
    shell.write("pgleash.secrets/agent.token", token);
    shell.write(
        "pgleash.secrets/reader.dsn",
        &admin.as_user("pgleash_reader_shop", "renewed").dsn(),
    );
    shell.follow("Rotating secrets");
    pod.sync();
    let mut direct = admin.wire().await;
    direct.run("alter role pgleash_reader_shop password 'renewed'").await.ok();
    let readers = "from pg_stat_activity where usename = 'pgleash_reader_shop'";
    direct.run(&format!("select pg_terminate_backend(pid, 5000) {readers}")).await.ok();
    pod.container.assert_keeps_out(&old_password, "password authentication failed").await;
    assert_eq!(by_name.call("describe_tables", json!({})).await.status, 401);
    assert_eq!(by_name.with_token(token).call("describe_tables", json!({})).await.status, 200);
    eventually("the new upstream password is used", async || {
        let Ok(mut wire) = Wire::login(&pod.container.agent(password), &[]).await else {
            return false;
        };
        wire.run("select from orders limit 1").await.error().is_none()
    })
    .await;

    pod.exec("agent revoke agent");
    let pod = pod.replace(&[]).await;
    pod.container.assert_keeps_out(password, "has been revoked").await;
    assert_eq!(pod.exec("audit search --outcome ok --json").matches(SIXTY_ROWS).count(), 1);
    pod.exec("audit verify");

    // The manual's steps for a fleet, less those that this release has been through.
    let steps = manual("Several replicas");
    let is_new =
        |line: &&str| !["pgleash init", "kubectl", "helm"].iter().any(|it| line.starts_with(it));
    shell.ok(&steps.replace("\\\n", "").lines().filter(is_new).collect::<Vec<_>>().join("\n"));
    shell.follow("Rotating secrets");
    assert_refused(shell.run(UPGRADE), "still on the volume");
    let grown = format!("{UPGRADE} --set volume.keep=true --set replicas=2");
    assert_refused(shell.run(&grown), "still on the volume");
    let old = pod.stop().await;
    shell.ok(&format!("{UPGRADE} --set volume.keep=true"));
    assert_refused(shell.run(&grown), "still on the volume");
    let without_volume = format!("{UPGRADE} --set volume.keep=false --set replicas=1");
    assert_refused(shell.run(&without_volume), "still on the volume");
    // The changed config alone replaces the pod.
    let pod = Pod::start(&shell, shell.new_pods(1, &[&old]).await.remove(0), &[]).await;
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    shell.ok(&format!("kubectl patch pod pgleash-0 --subresource status -p '{ready}'"));
    shell.ok("kubectl rollout status statefulset/pgleash --timeout 60s");
    shell.ok(&without_volume);
    let old = pod.stop().await;
    let pod = Pod::start(&shell, shell.new_pods(1, &[&old]).await.remove(0), &[]).await;
    assert!(named(&pod.manifest["spec"]["volumes"], "state").get("emptyDir").is_some());
    pod.container.assert_remembers(password, async || drop(pod.exec("agent restore agent"))).await;

    assert_refused(
        shell.run(&format!("sed -i /^state_store/d pgleash.toml; {UPGRADE}")),
        "removing state_store",
    );
}

fn issue(shell: &Shell) {
    let Certificates { authority, cert, key } = Certificates::new(&["127.0.0.1"]);
    for (name, text) in [("ca.crt", authority), ("tls.crt", cert), ("tls.key", key)] {
        shell.write(name, &text);
    }
    shell.ok("kubectl create secret tls pgleash-tls --cert tls.crt --key tls.key --dry-run=client -o yaml | kubectl apply -f -");
}

#[tokio::test]
async fn a_fleet_renews_its_certificate_and_a_replaced_pod_forgets_nothing() {
    let server = Postgres::new("");
    let shell = Shell::in_namespace("fleet").administering(&shop(&server).await);
    issue(&shell);
    shell.follow("Several replicas");
    let [first, second] = shell.new_pods(2, &[]).await.try_into().unwrap();
    let (mut first, mut second) =
        (Pod::start(&shell, first, &[]).await, Pod::start(&shell, second, &[]).await);
    let [password, token, operator] = ["agent.password", "agent.token", "operator.token"]
        .map(|name| shell.read(&format!("pgleash.secrets/{name}")));
    let budget = shell.get("poddisruptionbudget/pgleash");
    assert_eq!(budget["spec"]["selector"], shell.get("deployment/pgleash")["spec"]["selector"]);

    // A page's cursor is good on any pod.
    let page = async |pod: &Pod<'_>, after: &Value| {
        let arguments =
            json!({"from": "orders", "columns": ["id"], "page": {"size": 1, "after": after}});
        let client = pod.container.tools(&token);
        pod.send(&client, "POST", "tools/read_rows", &arguments.to_string()).await.unwrap().json()
    };
    let next = page(&first, &Value::Null).await["next"].take();
    let answer = page(&second, &next).await;
    assert_eq!(answer["rows"], json!([[2]]), "{answer}");

    let psql = |pod: &Pod| {
        let dsn = pod.container.agent(&password).dsn();
        let terms = "sslmode=verify-full&sslrootcert=ca.crt&channel_binding=require";
        shell.run(&format!("psql -XAtw -v VERBOSITY=verbose '{dsn}?{terms}' -c '{SIXTY_ROWS}'"))
    };

    issue(&shell);
    assert!(!first.passes("readinessProbe").await);
    first.sync();
    eventually("the new certificate is shown", async || first.passes("readinessProbe").await).await;
    second.sync();
    eventually("the other pod shows it too", async || second.passes("readinessProbe").await).await;

    let act = async |pod: &Pod<'_>, act: &str| {
        let path = format!("/operator/agents/agent/{act}");
        let answer = pod.send(&pod.container.tools(&operator), "POST", &path, "{}").await.unwrap();
        assert_eq!(answer.status, 200, "{answer:?}");
    };
    assert_eq!(psql(&second).ok().lines().count(), 60);
    act(&second, "revoke").await;
    let record = second.container.stdout();
    let lines: Vec<Value> =
        record.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["sql"] == SIXTY_ROWS && line["rows"] == 60), "{record}");
    let is_printed = async || second.container.stdout().contains(r#""event":"operator""#);
    eventually("the revocation is on standard output", is_printed).await;

    let other = first.stop().await;
    let third = second.replace(&[&other]).await;
    assert_refused(psql(&third), "has been revoked");
    act(&third, "restore").await;
    eventually("the agent is let in", async || {
        let run = psql(&third);
        let is_in = !run.stderr.contains("FATAL");
        assert!(!is_in || run.stderr.contains("53400"), "{run:?}");
        is_in
    })
    .await;
}
