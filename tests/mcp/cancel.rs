//! A cancelled or abandoned call stops its query.

use pgleash_harness::{Http, OTHER_TOKEN, Response, eventually};
use serde_json::json;

use super::{content, greeting, query, shop, sql};
use crate::proxy::scene::{ENDLESS, wait_for_backends, wait_for_naps};

pub async fn in_new_session(http: &Http) -> Http {
    let greeted = http.rpc("initialize", greeting("2025-11-25")).await;
    http.with("Mcp-Session-Id", greeted.header("mcp-session-id").unwrap())
}

pub async fn cancel(http: &Http, id: u32) {
    let params = json!({"requestId": id, "reason": "enough"});
    let message = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
    assert_eq!(http.send("POST", "mcp", &message.to_string()).await.status, 202);
}

#[tokio::test]
async fn hanging_up_stops_the_query_and_is_recorded() {
    let shop = shop().await;
    let http = shop.proxy.http();
    let calls = [
        ("tools/query", sql(ENDLESS).to_string()),
        ("mcp", query(1, ENDLESS)),
        // An escape in this place leaves the message to rmcp.
        ("mcp", query(1, ENDLESS).replace("2.0", r"2\u002e0")),
    ];
    for http in [http.without("Connection"), http] {
        for (path, body) in &calls {
            let socket = http.begin("POST", path, body).await;
            wait_for_naps(&shop.db, 1).await;
            drop(socket);
            wait_for_naps(&shop.db, 0).await;
        }
    }
    let ends = || shop.proxy.audit_of(ENDLESS).into_iter().filter(|it| it["outcome"] != "started");
    eventually("each is on record", async || ends().count() == 6).await;
    assert!(ends().all(|line| line["outcome"] == "error"));
}

#[tokio::test]
async fn a_cancel_stops_only_the_call_of_its_own_session() {
    let shop = shop().await;
    let http = shop.proxy.http();
    let (first, second) = (in_new_session(&http).await, in_new_session(&http).await);
    let mut cancelled = first.begin("POST", "mcp", &query(7, ENDLESS)).await;
    wait_for_naps(&shop.db, 1).await;
    let mut holder = shop.direct().await;
    holder.run("begin; lock table app.tickets").await.ok();
    let mut spared = second.begin("POST", "mcp", &query(7, "select count(*) from tickets")).await;
    wait_for_backends(&shop.db, 1, "wait_event_type = 'Lock' and query like '%count%'").await;

    cancel(&second, 8).await;
    cancel(&second.with_token(OTHER_TOKEN), 7).await;
    cancel(&http, 7).await;
    cancel(&first, 7).await;
    assert_eq!(Response::read(&mut cancelled).await.text, "");
    wait_for_naps(&shop.db, 0).await;
    holder.run("rollback").await.ok();
    assert_eq!(content(&Response::read(&mut spared).await.json())["rows"], json!([[50]]));
}

#[tokio::test]
async fn a_client_without_a_session_can_cancel_too() {
    let shop = shop().await;
    let http = shop.proxy.http();
    let mut socket = http.begin("POST", "mcp", &query(7, ENDLESS)).await;
    wait_for_naps(&shop.db, 1).await;
    cancel(&http, 7).await;
    assert_eq!(content(&Response::read(&mut socket).await.json())["error"]["code"], "57014");
    wait_for_naps(&shop.db, 0).await;
}
