//! SCRAM, and what a wrong guess learns.

use std::assert_matches;
use std::fs;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pgleash_harness::{
    AGENT, Config, Endpoint, OTHER_AGENT, PASSWORD, Postgres, Proxy, Reply, Wire, eventually,
};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};

use super::{V3_0, assert_serves, config, knock, proxy, sasl_initial};
use crate::PGLEASH;

async fn refusal(to: &Endpoint) -> Option<String> {
    Wire::login(to, &[]).await.err().map(|error| error.code)
}

async fn challenge(wire: &mut Wire, first: &str) -> String {
    assert_matches!(wire.reply().await, Reply::Authentication(10, _));
    match wire.message(b'p', &sasl_initial(SCRAM_SHA_256, first)).reply().await {
        Reply::Authentication(11, challenge) => String::from_utf8(challenge.into()).unwrap(),
        other => panic!("{other:?}"),
    }
}

/// The salt and the iterations.
pub async fn salt(proxy: &Proxy, name: &str) -> String {
    let mut wire = knock(&proxy.endpoint().as_user(name, ""), V3_0, &[]).await;
    challenge(&mut wire, "n,,n=,r=nonce").await.split_once(",s=").unwrap().1.to_owned()
}

/// A login with only its proof left to send.
async fn guess(to: &Endpoint) -> Wire {
    let mut scram = ScramSha256::new(to.password.as_bytes(), ChannelBinding::unsupported());
    let mut wire = knock(to, V3_0, &[]).await;
    let challenge = challenge(&mut wire, str::from_utf8(scram.message()).unwrap()).await;
    scram.update(challenge.as_bytes()).unwrap();
    wire.message(b'p', scram.message());
    wire
}

#[tokio::test]
async fn a_verifier_that_postgres_made_admits_its_password() {
    let db = Postgres::shared().database().await;
    let role = db.role("source", "").await;
    let stored = format!("select rolpassword from pg_authid where rolname = '{}'", role.user);
    let verifier = db.execute_as_admin(&stored).await.value();
    let config = Config::new(&db.owner).agent(&format!("password = '{verifier}'"));
    let proxy = Proxy::start(PGLEASH, config).await;
    assert_serves(&proxy.endpoint().as_user(AGENT, &role.password)).await;
    assert_eq!(refusal(&proxy.endpoint().as_user(AGENT, &verifier)).await.unwrap(), "28P01");
}

#[tokio::test]
async fn passwords_are_normalised_as_libpq_does() {
    for password in ["pa\u{00ad}ss\u{2168}", "żółć,=", "tab\there"] {
        let line = format!("password = '{password}'");
        let proxy = Proxy::start(PGLEASH, config().await.agent(&line)).await;
        let mut psql = proxy.endpoint().as_user(AGENT, "").psql_command();
        let run =
            pgleash_harness::Run::of(psql.env("PGPASSWORD", password).args(["-c", "select 1"]));
        assert_eq!(run.ok().trim(), "1");
    }
}

#[tokio::test]
async fn a_rewritten_file_takes_effect_and_a_removed_one_admits_nobody() {
    let mut proxy = Proxy::new(PGLEASH, config().await.agent("password = { file = 'secret' }"));
    let file = proxy.folder().join("secret");
    fs::write(&file, "first\n").unwrap();
    proxy.restart().await;
    let [first, second] = ["first", "second"].map(|it| proxy.endpoint().as_user(AGENT, it));
    assert_serves(&first).await;
    // Once it has lain still for a while, it is read only if it looks changed.
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    assert_serves(&first).await;
    fs::write(&file, "frost\n").unwrap();
    assert_eq!(refusal(&first).await.unwrap(), "28P01");

    fs::write(&file, "\u{feff}second\r\n").unwrap();
    assert_serves(&second).await;
    assert_eq!(refusal(&first).await.unwrap(), "28P01");

    fs::remove_file(&file).unwrap();
    assert_eq!(refusal(&second).await.unwrap(), "28P01");
    assert_eq!(refusal(&proxy.endpoint().as_user(AGENT, "")).await.unwrap(), "28P01");
    assert_eq!(proxy.log().matches("cannot use the agent's password").count(), 1);
}

#[tokio::test]
async fn an_unknown_agent_looks_like_a_wrong_password() {
    let config = config()
        .await
        .set("agents.web", "policy = 'analyst'\ntoken = 'a-bearer-token-of-some-length'");
    let proxy = Proxy::start(PGLEASH, config).await;
    let mut seen = Vec::new();
    // The password of the agents that stand in for unknown names must not open those.
    for (name, password) in [(AGENT, "wrong"), ("nob", PASSWORD), ("web", PASSWORD)] {
        let mut wire = knock(&proxy.endpoint().as_user(name, ""), V3_0, &[]).await;
        let replies = wire.authenticate(password).await;
        let mut error = replies.error().unwrap().clone();
        assert_eq!(error.message, format!("password authentication failed for user \"{name}\""));
        error.message.clear();
        seen.push((replies.outline(), replies[0].clone(), salt(&proxy, name).await.len(), error));
        assert!(proxy.audit().iter().any(|it| it["agent"] == name && it["rule"] == "password"));
    }
    assert!(seen.iter().all(|it| *it == seen[0]), "{seen:?}");
}

#[tokio::test]
async fn salts_differ_by_name_and_outlast_a_restart() {
    let mut proxy = proxy().await;
    let salts = async |proxy: &Proxy| join_all([AGENT, "a", "b"].map(|it| salt(proxy, it))).await;
    let before = salts(&proxy).await;
    assert!(before[0] != before[1] && before[1] != before[2], "{before:?}");
    assert_eq!(salts(&proxy).await, before);
    proxy.restart().await;
    assert_eq!(salts(&proxy).await, before);
    assert_ne!(salts(&super::proxy().await).await[1], before[1]);
}

#[tokio::test]
async fn repeated_failures_are_slowed() {
    let proxy = proxy().await;
    let wrong = proxy.endpoint().as_user(AGENT, "wrong");
    for _ in 0..5 {
        refusal(&wrong).await.unwrap();
    }
    let start = Instant::now();
    assert_eq!(refusal(&wrong).await.unwrap(), "28P01");
    assert!(start.elapsed() >= Duration::from_millis(500));
    assert_serves(&proxy.endpoint()).await;
}

#[tokio::test]
async fn parallel_guesses_take_turns() {
    let proxy = proxy().await;
    let wrong = proxy.endpoint().as_user(AGENT, "wrong");
    let mut guesses = join_all((0..30).map(|_| guess(&wrong))).await;
    let mut right = guess(&proxy.endpoint()).await;
    let start = Instant::now();
    join_all(guesses.iter_mut().map(Wire::send)).await;
    let is_refused = |line: &serde_json::Value| line["rule"] == "password";
    eventually("guesses are judged", async || {
        proxy.audit().into_iter().filter(is_refused).count() >= 5
    })
    .await;
    // Not even the first word of success comes early, and yet the agent is not locked out.
    assert_matches!(right.reply().await, Reply::Authentication(12, _));
    // Only those five are sure to be ahead of it, and turns are 25 ms apart.
    assert!(start.elapsed() >= Duration::from_millis(100));
    right.replies().await.ok();
    assert_serves(&proxy.endpoint().as_user(OTHER_AGENT, PASSWORD)).await;
}

#[tokio::test]
async fn ten_thousand_agents_can_log_in() {
    let agents = (0..10_000)
        .map(|n| format!("[agents.a{n}]\npolicy = 'analyst'\npassword = 'secret-{n}'\n"));
    let config = format!("{}\n{}", config().await, agents.collect::<String>());
    let proxy = Proxy::start(PGLEASH, config).await;
    for n in [0, 5_000, 9_999] {
        assert_serves(&proxy.endpoint().as_user(&format!("a{n}"), &format!("secret-{n}"))).await;
    }
}
