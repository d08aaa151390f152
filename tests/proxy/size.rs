//! Large statements work up to the stated limit, and many statements cost bounded memory.

use pgleash_harness::{Config, Protocol};

use super::scene::{UNMETERED, assert_stopped, assert_usable, shop};

#[tokio::test]
async fn long_unions_and_lists_work() {
    let shop = shop(UNMETERED).await;
    let mut wire = shop.wire().await;
    let numbers = |count, glue| (1..=count).map(|n| n.to_string()).collect::<Vec<_>>().join(glue);
    let unions = format!("select {}", numbers(2001, " union all select "));
    let list = format!("select count(*) from orders where id in ({})", numbers(50_000, ", "));
    for protocol in Protocol::BOTH {
        assert_eq!(wire.run_in(protocol, &unions).await.ok().row_count(), 2001);
        assert_eq!(wire.run_in(protocol, &list).await.value(), "20000");
    }
}

#[tokio::test]
async fn too_long_or_too_deep_is_an_error_and_the_connection_lives() {
    let shop = shop(UNMETERED).await;
    let mut wire = shop.wire().await;
    let long = format!("select '{}'", "x".repeat(1 << 20));
    let deep = format!("select 1{}", "+1".repeat(400_000));
    let nested = format!("select {}1{}", "(".repeat(100_000), ")".repeat(100_000));
    for protocol in Protocol::BOTH {
        assert_stopped(&wire.run_in(protocol, &long).await, "54000", "over 1 MiB");
        assert!(wire.run_in(protocol, &deep).await.error().is_some());
        assert!(wire.run_in(protocol, &nested).await.error().is_some());
        assert_usable(&mut wire).await;
    }
}

#[tokio::test]
async fn distinct_statements_do_not_pile_up() {
    let shop = shop(UNMETERED).await;
    let mut wire = shop.wire().await;
    let padding = "x".repeat(25_000);
    let mut peaks = Vec::new();
    for round in 0..2 {
        for n in 0..800 {
            let sql = format!(
                "select id as n{round}_{n} from orders /*{padding}*/ \
                 where id = 1 and status <> '{padding}'"
            );
            assert_eq!(wire.run_in(Protocol::BOTH[n % 2], &sql).await.value(), "1");
        }
        peaks.push(shop.proxy.peak_memory());
    }
    // Each round is 40 MB of text: the first fills every cache, the second must add little.
    assert!(peaks[1] < peaks[0] + 15_000_000, "peaks of {peaks:?} bytes");
}

#[tokio::test]
async fn large_statements_give_way_to_another_agent() {
    let shop = shop(UNMETERED).await;
    let (mut wire, mut other) = (shop.wire().await, shop.proxy.other_agent().wire().await);
    let sql = format!("select length('{}')", "x".repeat(1_000_000));
    let began = std::time::Instant::now();
    for protocol in [Protocol::BOTH, Protocol::BOTH].concat() {
        assert_usable(&mut other).await;
        assert_eq!(wire.run_in(protocol, &sql).await.value(), "1000000");
    }
    assert!(began.elapsed().as_millis() >= 750, "three of them wait for a turn");
    assert_usable(&mut wire).await;
}

#[tokio::test]
async fn what_waits_its_turn_meets_a_reload_and_is_recorded() {
    let shop = shop(UNMETERED).await;
    let (mut wire, mut other) = (shop.wire().await, shop.proxy.other_agent().wire().await);
    // These put its turn off for as long as can be.
    let (megabytes, mut ahead) = ("x".repeat(12_000_000), Vec::new());
    for _ in 0..4 {
        let mut wire = shop.wire().await;
        assert_usable(&mut other).await;
        wire.extended("select length($1::text)", &[&megabytes]).sync().send().await;
        ahead.push(wire);
    }
    assert_usable(&mut other).await;
    let sql = format!("select count(*) from tickets where '{}' <> ''", "x".repeat(70_000));
    wire.query(&sql).send().await;
    let stricter =
        Config::for_fixture(&shop.db.owner).policy(UNMETERED).policy("deny_tables = ['tickets']");
    assert!(shop.proxy.reload(stricter).await);
    assert_stopped(&wire.replies().await, "42501", "after the reload");
    assert_eq!(shop.proxy.audit_of(&sql)[0]["rule"], "deny_tables");
}
