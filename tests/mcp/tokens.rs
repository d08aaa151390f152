//! Bearer tokens.

use std::fs;

use pgleash_harness::{Config, OTHER_TOKEN, Postgres, Proxy, Response, TOKEN, eventually};
use tokio::io::AsyncWriteExt;

use super::{assert_fails, greeting, query, shop, shop_with, sql, unlimited};
use crate::PGLEASH;

async fn config() -> Config {
    unlimited(Config::new(&Postgres::shared().database().await.owner))
}

async fn status(proxy: &Proxy, token: &str) -> u16 {
    proxy.http().with_token(token).call("query", sql("select 1")).await.status
}

#[tokio::test]
async fn without_a_valid_token_every_path_and_database_looks_the_same() {
    let shop = shop().await;
    let http = shop.proxy.http();
    let call = query(1, "select 1");
    let paths =
        [("POST", "mcp"), ("POST", "tools/query"), ("GET", "tools"), ("GET", "openapi.json")];
    let mut answers = Vec::new();
    for (method, path) in paths {
        for database in ["shop", "nowhere"] {
            let stranger = http.in_database(database).without("Authorization");
            answers.push(stranger.send(method, path, &call).await.text);
        }
    }
    answers.dedup();
    assert_eq!(answers.len(), 1, "{answers:?}");

    let near_misses = [&TOKEN[1..], &format!("{TOKEN}0"), "agent-secret", ""];
    let wrong = near_misses.map(|token| http.with_token(token));
    for stranger in wrong.into_iter().chain([http.with("Authorization", TOKEN)]) {
        let response = stranger.call("query", sql("select 1")).await;
        assert_fails(&response, 401, "28000");
        assert!(response.header("www-authenticate").unwrap().starts_with("Bearer"));
    }
    assert_eq!(shop.proxy.audit_of("select 1").len(), 0);
    let refusal = shop.proxy.audit().into_iter().find(|line| line["rule"] == "token").unwrap();
    assert_eq!([&refusal["event"], &refusal["outcome"]], ["login", "refused"]);
    let written = shop.proxy.log() + &fs::read_to_string(shop.proxy.audit_path()).unwrap();
    assert!(!written.contains(&TOKEN[1..]), "{written}");

    http.with("Authorization", &format!("bearer  {TOKEN} ")).ok("query", sql("select 1")).await;
}

#[tokio::test]
async fn a_database_of_another_agent_looks_like_one_that_does_not_exist() {
    let vault = Postgres::shared().database().await.owner.dsn();
    let shop = shop_with(|config| {
        config
            .set("databases.vault", &format!("primary = '{vault}'\ndescription = 'Gold'"))
            .set("policies.keeper", "databases = ['vault']")
            .set("agents.other", "policy = 'keeper'")
    })
    .await;
    let http = shop.proxy.http();
    let mut answers = Vec::new();
    for name in ["vault", "nowhere"] {
        let http = http.in_database(name);
        for response in [
            http.call("query", sql("select 1")).await,
            http.rpc("initialize", greeting("2025-11-25")).await,
            http.send("GET", "tools", "").await,
            http.send("GET", "openapi.json", "").await,
        ] {
            assert_fails(&response, 403, "42501");
            answers.push(response.text.replace(name, "NAME"));
        }
    }
    answers.dedup();
    assert_eq!(answers.len(), 1, "{answers:?}");
    assert!(
        shop.proxy.audit().iter().any(|it| it["database"] == "vault" && it["rule"] == "databases")
    );
    let keeper = http.with_token(OTHER_TOKEN);
    keeper.in_database("vault").ok("query", sql("select 1")).await;
    assert_fails(&keeper.call("query", sql("select 1")).await, 403, "42501");
}

#[tokio::test]
async fn a_rewritten_file_holds_from_the_next_request() {
    let mut proxy = Proxy::new(PGLEASH, config().await.agent("token = { file = 'bot.token' }"));
    let file = proxy.folder().join("bot.token");
    fs::write(&file, "token-0\n").unwrap();
    proxy.restart().await;
    assert_eq!(status(&proxy, "token-0").await, 200);
    for (old, new, text) in [
        ("token-0", "token-1", "token-1\n"),
        ("token-1", "token-2", "\u{feff}token-2\r\n"),
        ("token-2", "token-3", " token-3\n\n"),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!([status(&proxy, old).await, status(&proxy, new).await], [401, 200], "{text:?}");
    }

    fs::remove_file(&file).unwrap();
    assert_eq!(status(&proxy, "token-3").await, 401);
    fs::write(&file, OTHER_TOKEN).unwrap();
    assert_eq!(status(&proxy, "token-3").await, 401);
    assert_eq!(status(&proxy, OTHER_TOKEN).await, 401);
    assert!(proxy.log().contains("have the same token"), "{}", proxy.log());
    fs::write(&file, "token-4").unwrap();
    assert_eq!([status(&proxy, "token-4").await, status(&proxy, OTHER_TOKEN).await], [200, 200]);
}

/// A settled file is no longer read for each request.
#[tokio::test]
async fn a_file_that_has_long_been_the_same_can_be_rewritten_too() {
    let mut proxy = Proxy::new(PGLEASH, config().await.agent("token = { file = 'bot.token' }"));
    let file = proxy.folder().join("bot.token");
    fs::write(&file, "token-0").unwrap();
    proxy.restart().await;
    let age = || file.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
    eventually("the file has settled", async || age().as_secs() >= 3).await;
    assert_eq!(status(&proxy, "token-0").await, 200);
    fs::write(&file, "token-1").unwrap();
    assert_eq!([status(&proxy, "token-0").await, status(&proxy, "token-1").await], [401, 200]);
}

#[tokio::test]
async fn a_reload_reaches_an_open_connection() {
    let config = config().await;
    let proxy = Proxy::start(PGLEASH, &config).await;
    let http = proxy.http().without("Connection");
    let mut socket = http.begin("GET", "tools", "").await;
    assert_eq!(Response::read(&mut socket).await.status, 200);

    assert!(!proxy.reload(config.clone().agent("token = { file = 'gone' }")).await);
    assert_eq!(status(&proxy, TOKEN).await, 200);
    assert!(proxy.reload(config.agent("token = 'renewed'")).await);
    socket.write_all(http.request("GET", "tools", "").as_bytes()).await.unwrap();
    assert_eq!(Response::read(&mut socket).await.status, 401);
    assert_eq!(status(&proxy, "renewed").await, 200);
}

#[tokio::test]
async fn a_token_that_cannot_work_stops_start_up_and_fails_the_check() {
    let config = config().await;
    for (token, reason) in [
        ("{ file = 'gone' }", "agents.bot.token: cannot read"),
        (r#""two\nlines""#, "agents.bot.token: a token is a single line"),
        (&format!("'{OTHER_TOKEN}'"), "agents.bot and agents.other have the same token"),
    ] {
        let proxy = Proxy::new(PGLEASH, config.clone().agent(&format!("token = {token}")));
        for command in ["serve", "check"] {
            let run = proxy.cli(&[command]);
            assert!(run.code == Some(1) && run.stderr.contains(reason), "{run:?}");
            assert!(!run.stderr.contains(OTHER_TOKEN));
        }
    }
}

#[tokio::test]
async fn ten_thousand_agents_are_told_apart() {
    let agent = |n| format!("[agents.a{n}]\npolicy = 'analyst'\ntoken = 'token-{n}'\n");
    let agents: String = (0..10_000).map(agent).collect();
    let proxy = Proxy::start(PGLEASH, format!("{}\n{agents}", config().await)).await;
    for n in [0, 4_711, 9_999] {
        let text = format!("select {n}");
        proxy.http().with_token(&format!("token-{n}")).ok("query", sql(&text)).await;
        assert_eq!(proxy.audit_of(&text)[0]["agent"], format!("a{n}"));
    }
    assert_eq!(status(&proxy, "token-10000").await, 401);
}

#[tokio::test]
async fn wrong_tokens_wait_in_line_and_a_long_right_one_does_not() {
    let proxy = Proxy::start(PGLEASH, config().await).await;
    let http = proxy.http();
    let mut wrong = Vec::new();
    for n in 0..300 {
        wrong.push(http.with_token(&format!("stale-{n}")).begin("GET", "tools", "").await);
    }
    assert_eq!(status(&proxy, TOKEN).await, 200);
    let mut statuses = Vec::new();
    for socket in &mut wrong {
        statuses.push(Response::read(socket).await.status);
    }
    statuses.sort();
    statuses.dedup();
    assert_eq!(statuses, [401, 429]);
}

#[tokio::test]
async fn a_file_with_more_than_the_token_is_refused_with_the_cause() {
    let mut proxy = Proxy::new(PGLEASH, config().await.agent("token = { file = 'bot.token' }"));
    let file = proxy.folder().join("bot.token");
    for (text, cause) in [
        ("Bearer k3y\n", "such as \"Bearer\""),
        ("Authorization: Bearer k3y", "such as \"Bearer\""),
        ("\"k3y\"\n", "is in quotes"),
        ("'k3y'", "is in quotes"),
        ("PGLEASH_TOKEN=k3y", "NAME=TOKEN"),
        ("export KEY='k3y'", "NAME=TOKEN"),
    ] {
        fs::write(&file, text).unwrap();
        let run = proxy.cli(&["check"]);
        assert!(
            run.code == Some(1) && run.stderr.contains(cause) && !run.stderr.contains("k3y"),
            "{run:?}"
        );
    }
    fs::write(&file, "QUJDRA==").unwrap();
    proxy.restart().await;
    assert_eq!(status(&proxy, "QUJDRA==").await, 200);
    fs::write(&file, "Bearer k3y").unwrap();
    assert_eq!(status(&proxy, "k3y").await, 401);
    assert!(proxy.log().contains("keep only the token itself"));
}
