//! The console, in Chromium and by bare requests.

use pgleash_harness::{Http, Run, TOKEN};
use serde_json::json;

use super::{DBA, LEAD, Scene, TOP, assert_has};
use crate::drivers::programs::node;

/// tests/drivers/node/console.js has the steps. PGLEASH_TEST_SCREENSHOTS names a folder for each page's picture.
#[tokio::test]
async fn an_operator_does_it_all_in_a_browser() {
    let policy = "allow_functions = ['pg_sleep']\ntimeout = '10m'\ntransaction_timeout = '10m'\nbudget = { rows = 1000, time = '1h' }";
    let scene = Scene::with_clone(|config| config.policy(policy)).await;
    let mut browser = node("console.js");
    browser.args([
        &format!("http://{}", scene.proxy.http_address()),
        &scene.proxy.endpoint().dsn(),
        DBA,
        LEAD,
        TOKEN,
    ]);
    Run::of(browser.args(std::env::var_os("PGLEASH_TEST_SCREENSHOTS"))).ok();
    let acts =
        scene.proxy.audit().into_iter().filter(|it| {
            it["door"] == "console" && it["outcome"] == "ok" && it["event"] == "operator"
        });
    let acts: Vec<_> = acts
        .map(|it| {
            format!(
                "{} {:.9}",
                it["agent"].as_str().unwrap(),
                it["sql"].as_str().unwrap().trim_end_matches(char::is_numeric)
            )
        })
        .collect();
    assert_eq!(
        acts,
        [
            "dba review re",
            "dba review ap",
            "lead review ap",
            "dba review su",
            "dba cancel ",
            "dba audit exp",
            "dba agent rev"
        ]
    );
}

#[tokio::test]
async fn nothing_is_shown_or_done_without_a_session_and_its_own_form() {
    let scene = Scene::open(|config| config).await;
    let (id, stranger) = (scene.refused(TOP).await, scene.proxy.http().without("Authorization"));
    let log_in = async |http: &Http, token: &str| {
        http.send("POST", "/console/login", &format!("token={token}&next=//evil.example")).await
    };
    for path in [
        "reviews",
        &format!("reviews/{id}"),
        &format!("reviews/{id}/export"),
        "running",
        "agents",
        "audit",
        "audit/export",
        "try",
    ] {
        for http in [&stranger, &scene.proxy.http(), &stranger.with("Cookie", "pgleash_session=0")]
        {
            let response = http.send("GET", &format!("/console/{path}"), "").await;
            assert!(
                response.header("location").is_some_and(|it| it.starts_with("/console/login?"))
                    && response.text.is_empty(),
                "{response:?}"
            );
        }
    }
    assert_eq!(log_in(&stranger, TOKEN).await.status, 401);
    assert_eq!(log_in(&stranger.with("Origin", "http://localhost:3000"), DBA).await.status, 403);
    assert_eq!(log_in(&stranger.with("Host", "evil.example"), DBA).await.status, 403);

    let login = log_in(&stranger, DBA).await;
    let cookie = login.header("set-cookie").unwrap();
    assert_has(cookie, &["HttpOnly", "SameSite=Lax"]);
    assert_eq!(login.header("location"), Some("/console/reviews"));
    let dba = stranger.with("Cookie", &format!("other=1; {}", cookie.split(';').next().unwrap()));
    let page = dba.send("GET", &format!("/console/reviews/{id}"), "").await;
    assert_has(
        page.header("content-security-policy").unwrap(),
        &["default-src 'none'", "frame-ancestors 'none'"],
    );
    let seal = page.text.split("name=\"seal\" value=\"").nth(1).unwrap().split('"').next().unwrap();
    let (approve, form) =
        (format!("/console/reviews/{id}/approve"), format!("seal={seal}&records=1"));
    for (http, form) in [
        (&dba, "records=1"),
        (&dba, "seal=0&records=1"),
        (&dba.with("Sec-Fetch-Site", "same-site"), &*form),
        (&dba.with("Origin", "null"), &form),
    ] {
        assert_eq!(http.send("POST", &approve, form).await.status, 403);
    }
    assert_eq!(dba.send("GET", &format!("{approve}?{form}"), "").await.status, 404);
    assert_eq!(dba.call("query", json!({"sql": "select 1"})).await.status, 401);
    assert_eq!(scene.state(&id), "pending");
    assert_eq!(dba.send("POST", &approve, &form).await.status, 303);
    assert_eq!(dba.send("POST", &approve, &form).await.status, 409);

    assert!(
        scene
            .proxy
            .reload(scene.config.clone().set("operators.dba", "token = 'rotated-0123456789abcdef'"))
            .await
    );
    assert_eq!(dba.send("GET", "/console/reviews", "").await.status, 303);
}
