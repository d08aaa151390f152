//! The CloudNativePG example. The test does the operator's part, as cluster.yaml asks for it.

use pgleash_harness::{Certificates, Postgres, eventually};
use serde_json::Value;

use super::cluster::Shell;
use super::pod::Pod;
use super::{manual, read, sample, text, texts};

/// With a key as the operator makes them: P-384, in SEC 1 form.
fn issue(shell: &Shell, name: &str, serial: u32) {
    shell.ok(&format!(
        "openssl ecparam -name secp384r1 -genkey -noout -out tls.key
        openssl req -new -key tls.key -subj /CN={name} -addext subjectAltName=DNS:shop-rw,DNS:shop-ro |
            openssl x509 -req -CA authority.crt -CAkey authority.key -sha384 -set_serial {serial} \
                -copy_extensions copy -out tls.crt"
    ));
}

fn certify(shell: &Shell, role: &Value, serial: u32) {
    assert_eq!(role["spec"]["clientCertificate"]["enabled"], true);
    issue(shell, text(&role["spec"]["name"]), serial);
    shell.ok(&format!(
        "kubectl create secret tls {}-client-cert --cert tls.crt --key tls.key --dry-run=client -o yaml | kubectl apply -f -",
        text(&role["metadata"]["name"])
    ));
}

async fn bootstrap(shell: &Shell, cluster: &Value) -> Postgres {
    shell.ok(&format!(
        "openssl ecparam -name secp384r1 -genkey -noout -out authority.key
        openssl req -x509 -key authority.key -sha384 -subj /CN=shop -out authority.crt
        kubectl create secret generic {}-ca --from-file ca.crt=authority.crt --from-file ca.key=authority.key",
        text(&cluster["metadata"]["name"])
    ));
    issue(shell, "shop-rw", 1);
    let authority = shell.read("authority.crt");
    let cert = format!("{}\n{authority}\n", shell.read("tls.crt"));
    let certificates = Certificates { authority, cert, key: shell.read("tls.key") };
    let primary = Postgres::with_tls(&certificates, "ssl_ca_file = 'server.crt'");
    primary.set_hba(&texts(&cluster["spec"]["postgresql"]["pg_hba"]).join("\n"));

    let initdb = &cluster["spec"]["bootstrap"]["initdb"];
    let (database, owner) = (text(&initdb["database"]), text(&initdb["owner"]));
    let mut superuser = primary.superuser().wire().await;
    superuser.run(&format!("create role {owner}")).await.ok();
    superuser.run(&format!("create database {database} owner {owner}")).await.ok();
    let setup = texts(&initdb["postInitApplicationSQL"]).join(";");
    let migration = format!("set role {owner}; {}", sample());
    primary
        .superuser()
        .in_database(database)
        .wire()
        .await
        .run(&format!("{setup}; {migration}"))
        .await
        .ok();
    primary
}

#[tokio::test]
async fn reads_go_to_the_replicas_and_state_to_the_primary_by_renewed_certificates() {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&read("deploy/cloudnative-pg/cluster.yaml")).unwrap();
    let [cluster, reader, keeper, store] = objects.try_into().unwrap();
    let shell = Shell::in_namespace("cloudnative-pg");
    let primary = bootstrap(&shell, &cluster).await;
    let mut superuser = primary.superuser().wire().await;
    for role in [&reader, &keeper] {
        let name = text(&role["spec"]["name"]);
        superuser.run(&format!("create role {name} login")).await.ok();
        for group in texts(&role["spec"]["inRoles"]) {
            superuser.run(&format!("grant {group} to {name}")).await.ok();
        }
        certify(&shell, role, 2);
    }
    let [name, owner] = ["name", "owner"].map(|key| text(&store["spec"][key]));
    superuser.run(&format!("create database {name} owner {owner}")).await.ok();
    let replica = primary.replica("");

    let steps = manual("CloudNativePG");
    shell.ok(steps.strip_prefix("kubectl apply -f deploy/cloudnative-pg/cluster.yaml\n").unwrap());
    let hosts = [("shop-rw", primary.address()), ("shop-ro", replica.address())];
    let [manifest, other] = shell.new_pods(2, &[]).await.try_into().unwrap();
    let mut pod = Pod::start(&shell, manifest, &hosts).await;
    assert!(!pod.container.path("/etc/pgleash/ca/ca.key").exists());
    pod.exec("doctor");
    let password = shell.read("pgleash.secrets/agent.password");
    let mut agent = pod.container.agent(&password).wire().await;
    let on_replica = "select id from orders where pg_is_in_recovery() limit 1";
    eventually("a replica answers", async || agent.run(on_replica).await.ok().row_count() == 1)
        .await;

    for role in [&reader, &keeper] {
        certify(&shell, role, 3);
    }
    pod.sync();
    let ours = "from pg_stat_activity join pg_stat_ssl using (pid) where usename like 'pgleash%'";
    superuser.run(&format!("select pg_terminate_backend(pid) {ours}")).await.ok();
    eventually("both roles show their new certificates", async || {
        let sql = format!("select count(distinct usename) {ours} and client_serial = 3");
        superuser.run(&sql).await.value() == "2"
    })
    .await;

    replica.stop();
    pod.container.spend(&password).await;
    pod.exec("agent revoke agent");
    let is_printed = async || pod.container.stdout().contains(r#""event":"operator""#);
    eventually("the command's record is on the pod's standard output", is_printed).await;
    let pod = pod.replace(&[&other]).await;
    pod.container.assert_remembers(&password, async || drop(pod.exec("agent restore agent"))).await;
}
