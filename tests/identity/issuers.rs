//! OIDC and Kubernetes service-account tokens, as a bearer token and as a password.

use std::time::Instant;

use pgleash_harness::{Config, Diagnostic, Proxy, Reply, Run, Wire, eventually};
use ring::hmac;
use serde_json::{Value, json};

use super::issuer::{Issuer, Key, encode};
use super::shop;

const RULES: &str = r#"
    label_claim = "/kubernetes.io/pod/name"
    rules = [
        { claims = { sub = "system:serviceaccount:*", groups = "agents" }, policy = "tenanted", tenant_claim = "/kubernetes.io/namespace" },
        { claims = { email = "ann@example.com", email_verified = true }, policy = "analyst" },
    ]"#;
const WHO: &str = "select current_setting('app.tenant', true)";
const AGENT: &str = "k8s:system:serviceaccount:acme:reporter";

fn trusting(issuer: &Issuer, config: Config) -> Config {
    config
        .set("policies.tenanted", "databases = ['shop']\nsettings = { 'app.tenant' = '{tenant}' }\nmcp.queries_per_minute = 10000")
        .set("issuers.k8s", &format!("{}\n{RULES}", issuer.config()))
}

/// As a pod's projected token has them, with `changes`. A null removes one.
fn claims(issuer: &Issuer, changes: Value) -> Value {
    let now = jiff::Timestamp::now().as_second();
    let mut claims = json!({
        "iss": issuer.url, "aud": ["pgleash"], "iat": now, "nbf": now, "exp": now + 600,
        "sub": "system:serviceaccount:acme:reporter", "groups": ["staff", "agents"],
        "kubernetes.io": {"namespace": "acme", "pod": {"name": "reporter-7d9f"}},
    });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

async fn log_in(proxy: &Proxy, token: &str) -> Result<Wire, Diagnostic> {
    let mut wire = Wire::open(proxy.endpoint().address).await;
    wire.startup(3 << 16, &[("user", "k8s"), ("database", "shop")]).send().await;
    assert!(matches!(wire.reply().await, Reply::Authentication(3, _)));
    let replies = wire.message(b'p', format!("{token}\0").as_bytes()).replies().await;
    replies.error().cloned().map_or(Ok(wire), Err)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_mapped_by_its_claims_to_a_policy_and_a_tenant() {
    let keys = [("rsa", Key::rsa()), ("ec", Key::p256()), ("ed", Key::ed25519())];
    let mut published = Vec::from_iter(keys.iter().map(|(id, key)| key.public(id)));
    published.push(json!({"kid": "unknown kind", "kty": "AKP"}));
    let issuer = Issuer::start(&published).await;
    let shop = shop(|config| trusting(&issuer, config)).await;
    for (id, key) in &keys {
        let token = key.sign(id, &claims(&issuer, json!({"padding": "x".repeat(3000)})));
        let mut psql = std::process::Command::new(pgleash_harness::program("psql"));
        let dsn = format!("postgres://k8s@{}/shop", shop.proxy.endpoint().address);
        assert_eq!(
            Run::of(psql.args(["-XAtwc", WHO, &dsn]).env("PGPASSWORD", &token)).ok(),
            "acme\n"
        );
        assert_eq!(
            shop.proxy.http().with_token(&token).ok("query", json!({ "sql": WHO })).await["rows"],
            json!([["acme"]])
        );
    }
    for line in shop.proxy.audit_of(WHO) {
        assert_eq!(
            [&line["agent"], &line["tenant"], &line["policy"], &line["label"]],
            [AGENT, "acme", "tenanted", "reporter-7d9f"]
        );
    }
    assert_eq!(issuer.fetches(), 1);

    // A token that calls itself by the name of the config's agent is still not that agent.
    let person = keys[1].1.sign("ec", &claims(&issuer, json!({"sub": "bot", "aud": "pgleash", "email": "ann@example.com", "email_verified": true})));
    let mut bystander = log_in(&shop.proxy, &person).await.unwrap();
    bystander.run("select 7").await.ok();
    assert_eq!(
        [
            &shop.proxy.audit_of("select 7")[0]["agent"],
            &shop.proxy.audit_of("select 7")[0]["policy"]
        ],
        ["k8s:bot", "analyst"]
    );

    let token = keys[0].1.sign("rsa", &claims(&issuer, json!({})));
    let mut wire = log_in(&shop.proxy, &token).await.unwrap();
    shop.proxy.cli(&["agent", "revoke", AGENT]).ok();
    assert_eq!(wire.replies().await.code(), Some("28000"));
    assert_eq!(shop.proxy.http().with_token(&token).send("GET", "tools", "").await.status, 401);
    bystander.run("select 1").await.ok();

    // What a rule has let in does not outlast the rule.
    let config = trusting(&issuer, Config::new(&shop.db.owner));
    assert!(shop.proxy.reload(config.set("issuers.k8s", "rules = []")).await);
    assert_eq!(bystander.replies().await.code(), Some("28000"));
    assert_eq!(shop.proxy.http().with_token(&person).send("GET", "tools", "").await.status, 401);
    assert!(
        !format!("{}{:?}", shop.proxy.log(), shop.proxy.audit())
            .contains(token.rsplit('.').next().unwrap())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_with_any_fault_opens_no_door() {
    let key = Key::rsa();
    let secret = json!({"kid": "shared", "kty": "oct", "k": encode("known to all")});
    let issuer = Issuer::start(&[key.public("rsa"), secret]).await;
    let shop = shop(|config| trusting(&issuer, config)).await;
    let (now, good) = (jiff::Timestamp::now().as_second(), claims(&issuer, json!({})));
    let with = |changes| key.sign("rsa", &claims(&issuer, changes));
    let by_hmac = |id: &str, secret: &[u8]| {
        let message = format!(
            "{}.{}",
            encode(json!({"alg": "HS256", "kid": id}).to_string()),
            encode(good.to_string())
        );
        format!(
            "{message}.{}",
            encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), message.as_bytes()))
        )
    };
    let genuine = with(json!({}));
    let other_claims =
        encode(claims(&issuer, json!({"kubernetes.io": {"namespace": "globex"}})).to_string());
    // Only the holder of a genuine token is told what is wrong with it.
    let faults = [
        (with(json!({"exp": now - 5})), Some("has expired")),
        (with(json!({"exp": null})), Some("lacks the claim exp")),
        (with(json!({"nbf": now + 500})), Some("is not valid yet")),
        (with(json!({"aud": ["https://kubernetes.default.svc"]})), Some("is not for the audience")),
        (with(json!({"aud": null})), Some("lacks the claim aud")),
        (with(json!({"groups": ["staff"]})), Some("matches no rule")),
        (
            with(json!({"groups": null, "email": "ann@example.com", "email_verified": false})),
            Some("matches no rule"),
        ),
        (
            with(json!({"kubernetes.io": {"namespace": ""}})),
            Some("lacks the claim /kubernetes.io/namespace"),
        ),
        (with(json!({"iss": "https://elsewhere.example"})), None),
        (genuine.replace(genuine.split('.').nth(1).unwrap(), &other_claims), None),
        (Key::p256().sign("rsa", &claims(&issuer, json!({"exp": now - 500}))), None),
        (format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(good.to_string())), None),
        (by_hmac("shared", b"known to all"), None),
        (by_hmac("rsa", key.public("rsa")["n"].as_str().unwrap().as_bytes()), None),
    ];
    let try_both = async |(token, reason): &(String, Option<&str>)| {
        let http = shop.proxy.http().with_token(token);
        let (refusal, response) =
            tokio::join!(log_in(&shop.proxy, token), http.send("GET", "tools", ""));
        let refusal = refusal.err().unwrap();
        assert!(
            refusal.code == "28P01"
                && refusal.message.contains(reason.unwrap_or("authentication failed")),
            "{refusal:?}"
        );
        assert!(
            response.status == 401 && response.text.contains(reason.unwrap_or("is not valid")),
            "{reason:?}: {response:?}"
        );
    };
    for fault in &faults {
        try_both(fault).await;
    }
    log_in(&shop.proxy, &genuine).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_are_rotated_without_a_restart_and_a_connection_ends_with_its_token() {
    let (old, new) = (Key::p256(), Key::p256());
    let issuer = Issuer::start(&[]).await;
    let shop = shop(|config| trusting(&issuer, config)).await;
    let status = async |key: &Key, id: &str| {
        let token = key.sign(id, &claims(&issuer, json!({})));
        shop.proxy.http().with_token(&token).send("GET", "tools", "").await.status
    };
    assert_eq!(status(&old, "old").await, 503);
    assert!(shop.proxy.log().contains("issuers.k8s: cannot get its keys"));
    issuer.publish(&[old.public("old")]);
    eventually("the keys are fetched", async || {
        log_in(&shop.proxy, &old.sign("old", &claims(&issuer, json!({})))).await.is_ok()
    })
    .await;

    issuer.publish(&[new.public("new")]);
    let (before, began) = (issuer.fetches(), Instant::now());
    eventually("the new key is known", async || {
        log_in(&shop.proxy, &new.sign("new", &claims(&issuer, json!({})))).await.is_ok()
    })
    .await;
    assert_eq!(
        [status(&old, "old").await, status(&new, "made up").await, status(&new, "new").await],
        [401, 401, 200]
    );
    assert!(issuer.fetches() - before <= 1 + began.elapsed().as_secs() as usize / 2);

    let brief =
        new.sign("new", &claims(&issuer, json!({"exp": jiff::Timestamp::now().as_second() + 4})));
    let mut wire = log_in(&shop.proxy, &brief).await.unwrap();
    assert_eq!(
        wire.replies().await.error().unwrap().message,
        "pgleash: this credential has expired"
    );
    assert_eq!(shop.proxy.http().with_token(&brief).send("GET", "tools", "").await.status, 401);
}
