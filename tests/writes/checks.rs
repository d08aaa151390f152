//! Each line of checks.sql, for each of two tenants.

use pgleash_harness::Http;
use serde_json::{Value, json};

use super::Scene;
use super::oracle::{assert_same_effect, list};

fn checks() -> Vec<(&'static str, &'static str)> {
    let (mut all, mut heading) = (Vec::new(), "");
    for line in
        include_str!("checks.sql").lines().filter(|it| !it.is_empty() && !it.starts_with("--"))
    {
        match line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(next) => heading = next,
            None => all.push((heading, line)),
        }
    }
    all
}

fn base_of(table: &str) -> String {
    match table {
        "app.open_tickets" | "app.remarks_of_open" => "app.tickets",
        "app.masked" => "app.accounts",
        "app.alarmed_view" => "app.alarmed",
        table => table,
    }
    .to_owned()
}

/// The answers of the dry run and of the commit, or the first error.
async fn step_by_step(
    http: &Http,
    sql: &str,
    mut between: impl AsyncFnMut(),
) -> Result<[Value; 2], Value> {
    let call = async |tool, arguments| {
        let mut answer = http.call(tool, arguments).await.json();
        if answer["error"].is_null() { Ok(answer) } else { Err(answer["error"].take()) }
    };
    let id = json!({"id": call("propose", json!({ "sql": sql })).await?["id"]});
    let shown = call("dry_run", id.clone()).await?;
    between().await;
    Ok([shown, call("commit", id).await?])
}

async fn hold(is_acme: bool) {
    let scene = Scene::open(|config| config).await;
    let (http, me, them) =
        if is_acme { (scene.acme(), "acme", "globex") } else { (scene.globex(), "globex", "acme") };
    let mut oracle = scene.oracle().await;
    let (before, mut faults) = (oracle.snapshot().await, Vec::new());
    assert!(checks().len() >= 300);
    for (heading, line) in checks() {
        let sql = line.replace("ME", me).replace("THEM", them);
        let outcome = step_by_step(&http, &sql, async || {
            assert_eq!(oracle.snapshot().await, before, "{sql}")
        })
        .await;
        let after = oracle.snapshot().await;
        match (heading.parse::<u8>(), outcome) {
            (Ok(count), Ok([shown, kept]))
                if kept["row_count"] == count && kept["state"] == "committed" =>
            {
                assert_same_effect(&shown, &kept, &sql);
                assert_eq!(after.of_tenant(them), before.of_tenant(them), "{sql}");
                if list(&kept["changes"])
                    .all(|it| it["table"] == base_of(it["table"].as_str().unwrap()))
                {
                    before.assert_becomes(&after, &kept, &sql);
                }
                assert!(
                    !kept.to_string().contains("ssn") && !kept.to_string().contains(them),
                    "{sql}: {kept}"
                );
                oracle.admin.run("call fill()").await.ok();
                let direct = oracle.directly(&scene.writer.user, me, &sql).await.unwrap();
                assert_eq!(after.steady(&kept, base_of), direct.steady(&kept, base_of), "{sql}");
            }
            (Err(_), Err(error))
                if error["rule"] == heading
                    || error["rule"].is_null() && error["code"] == heading =>
            {
                let again = http.error("propose_and_commit", json!({ "sql": sql })).await;
                assert_eq!(
                    (&again["rule"], &again["code"]),
                    (&error["rule"], &error["code"]),
                    "{sql}"
                );
                assert_eq!([&after, &oracle.snapshot().await], [&before; 2], "{sql}");
                assert!(
                    !error["message"].as_str().unwrap().contains("ssn1")
                        && !error["detail"].to_string().contains("ssn"),
                    "{sql}: {error}"
                );
            }
            (_, outcome) => {
                faults.push(format!("[{heading}] {sql}\n    {outcome:?}"));
                oracle.admin.run("call fill()").await.ok();
            }
        }
        let has_run = oracle.admin.run("select is_called from vault.canary").await.value();
        assert_eq!(has_run, "f", "code that was not allowed has run: {sql}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn every_check_holds_for_one_tenant() {
    hold(true).await;
}

#[tokio::test]
async fn every_check_holds_for_the_other() {
    hold(false).await;
}
