//! What an orchestrator asks of the binary: probes, and a certificate that is renewed unannounced.

use std::fs;

use pgleash_harness::{Certificates, Config, Postgres, Proxy, eventually, free_port};

use crate::PGLEASH;

#[tokio::test]
async fn one_database_that_is_down_leaves_the_proxy_ready_for_the_others() {
    let up = Postgres::shared().database().await.owner;
    let down = up.at(([127, 0, 0, 1], free_port()).into());
    for (other, is_ready) in [(&up, true), (&down, false)] {
        let config =
            Config::new(&down).set("databases.other", &format!("primary = '{}'", other.dsn()));
        let mut proxy = Proxy::new(PGLEASH, config);
        proxy.spawn().await;
        let probe = |path| proxy.cli(&["probe", &format!("http://{}{path}", proxy.http_address())]);
        eventually("it has settled", async || probe("/readyz?any").succeeded() == is_ready).await;
        assert_eq!(probe("/healthz").ok(), "");
        let all = probe("/readyz");
        assert!(all.code == Some(1) && all.stderr.contains("is not available"), "{all:?}");

        let url = format!("http://{}/healthz", proxy.http_address());
        proxy.kill();
        let gone = proxy.cli(&["probe", &url]);
        assert!(gone.code == Some(1) && gone.stderr.contains("no answer from"), "{gone:?}");
    }
}

#[tokio::test]
async fn half_a_renewal_keeps_the_old_certificate_and_the_whole_takes_up_no_edit() {
    let upstream = Postgres::shared().database().await.owner;
    let config = Config::new(&upstream)
        .set("listen", "http = '0.0.0.0:0'\ntls = { cert = 'cert', key = 'key' }");
    let mut proxy = Proxy::new(PGLEASH, config);
    let folder = proxy.folder().to_owned();
    let write = |name, text: &str| fs::write(folder.join(name), text).unwrap();
    let [old, new] = [(); 2].map(|()| Certificates::new(&["127.0.0.1"]));
    for (name, text) in
        [("old", &old.authority), ("new", &new.authority), ("cert", &old.cert), ("key", &old.key)]
    {
        write(name, text);
    }
    proxy.spawn().await;
    let url = format!("https://127.0.0.1:{}/healthz", proxy.http_address().port());
    let is_from = |authority| proxy.cli(&["probe", &url, "--ca", authority]).succeeded();

    write("pgleash.toml", "an edit under way");
    write("cert", &new.cert);
    eventually("it is told", async || proxy.log().contains("keeping the old certificate")).await;
    assert!(is_from("old") && !is_from("new"));
    write("key", &new.key);
    eventually("it is renewed", async || is_from("new")).await;
    assert!(!is_from("old"));
}
