//! The operator's HTTP API.

use pgleash_harness::{Http, Proxy, TOKEN};
use serde_json::json;

use super::{Credential, shop};
use crate::PGLEASH;

const OPERATOR_TOKEN: &str = "operator-token-0123456789abcdef";

#[tokio::test]
async fn an_operator_can_do_over_http_what_the_command_line_does() {
    let shop =
        shop(|config| config.set("operators.deployer", &format!("token = '{OPERATOR_TOKEN}'")))
            .await;
    let (proxy, api) = (&shop.proxy, shop.proxy.http().with_token(OPERATOR_TOKEN));
    let post = async |http: &Http, path: &str, body: &str| {
        http.send("POST", &format!("/operator/agents{path}"), body).await
    };
    let added = Credential(post(&api, "", r#"{"name": "helper"}"#).await.json());
    let run =
        Credential(post(&api, "/helper/mint", r#"{"ttl": "1h", "label": "run 7"}"#).await.json());
    assert_eq!([added.works(proxy).await, run.works(proxy).await], [[true; 2]; 2]);
    let listed = api.send("GET", "/operator/agents", "").await;
    assert_eq!(listed.json()["agents"][1]["credentials"][1]["label"], "run 7");
    assert!(!listed.text.contains("SCRAM") && !listed.text.contains(run.field("token")));

    let mut wire = run.endpoint(proxy).wire().await;
    assert_eq!(
        post(&api, "/helper/revoke", "").await.json(),
        json!({"revoked": "helper", "credentials": 2})
    );
    assert_eq!(run.works(proxy).await, [false; 2]);
    assert_eq!(wire.replies().await.code(), Some("28000"));
    let record = &proxy.audit_of("agent revoke helper")[0];
    assert_eq!(
        [&record["event"], &record["agent"], &record["door"]],
        ["operator", "deployer", "operator"]
    );

    for (path, body, status) in [
        ("/helper/mint", "", 409),
        ("/nobody/mint", "", 404),
        ("/bot/promote", "", 404),
        ("/bot/mint", r#"{"tll": "1h"}"#, 400),
        ("/bot/mint", r#"{"ttl": "forever"}"#, 400),
        ("", "{", 400),
        ("/helper/restore", "", 200),
        ("/helper/mint", "", 200),
    ] {
        assert_eq!(post(&api, path, body).await.status, status, "{path} {body}");
    }
    let minted = Credential(post(&api, "/bot/mint", "").await.json());
    for stranger in [proxy.http(), minted.http(proxy), api.without("Authorization")] {
        assert_eq!(post(&stranger, "/other/revoke", "").await.status, 401);
        assert_eq!(stranger.send("GET", "/operator/agents", "").await.status, 401);
    }
    assert_eq!(
        post(&api.with("Origin", "https://evil.example"), "/other/revoke", "").await.status,
        403
    );
    assert_eq!(api.call("query", json!({"sql": "select 1"})).await.status, 401);
    assert_eq!(proxy.other_agent().psql(&["select 1"]).ok(), "1\n");

    let shared = pgleash_harness::Config::new(&shop.db.owner)
        .set("operators.deployer", &format!("token = '{TOKEN}'"));
    assert!(
        Proxy::new(PGLEASH, shared)
            .cli(&["check"])
            .stderr
            .contains("agents.bot and operators.deployer have the same token")
    );
}
