//! The worked example of docs/review.md.

use pgleash_harness::Postgres;
use serde_json::json;

use super::{DBA, Scene, assert_has};

const UNFILTERED: &str = include_str!("../../docs/cohorts/unfiltered.sql");
const BOUNDED: &str = include_str!("../../docs/cohorts/bounded.sql");

#[tokio::test]
async fn the_unfiltered_join_is_refused_and_the_bounded_one_becomes_a_tool() {
    assert_has(include_str!("../../docs/review.md"), &[BOUNDED]);
    let db = Postgres::shared().database().await;
    let schema = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cohorts/schema.sql");
    pgleash_harness::Run::of(db.owner.psql_command().args(["-v", "ON_ERROR_STOP=1", "-f", schema]))
        .ok();
    assert_eq!(db.execute("select count(*) from activity").await.value(), "4000000");
    let scene = Scene::serve(db, true, |config| config.policy("plan.large_table = '100MB'")).await;

    let refusal = scene.refusal(UNFILTERED).await;
    assert_has(
        &refusal.message,
        &["leaves public.activity (", "about 4.0 million rows) unfiltered"],
    );
    assert_has(&refusal.other[&'H'], &["around it: day."]);
    let rows = scene.proxy.wire().await.run(BOUNDED).await.ok().rows();
    assert_eq!(rows, scene.db.execute(BOUNDED).await.rows());

    let refused = scene.json(&["show", &super::review_id(&refusal.message)]);
    let bounded = scene.json(&["submit", "--agent", "bot", BOUNDED]);
    let [high, low] = [&refused, &bounded]
        .map(|it| it["records"][0]["plan"][0]["Plan"]["Total Cost"].as_f64().unwrap());
    assert!(low * 10.0 <= high, "{low} against {high}");

    let id = bounded["id"].as_str().unwrap();
    let sample = scene.json(&["rehearse", id])["records"][1]["rows"].take();
    assert_eq!(sample, json!(rows[..rows.len().min(20)]));
    assert_eq!([&sample[0][0], &sample[0][1], &sample[6][0]], ["2026-01-05", "0", "2026-01-12"]);
    let names = ["1=since", "2=signed_up_before", "3=since", "4=until"]
        .map(|it| ["--parameter", it])
        .concat();
    scene
        .review(
            DBA,
            &[
                &["approve", id, "--tool", "retention", "--description", "Weekly retention"],
                &names[..],
            ]
            .concat(),
        )
        .ok();
    let arguments =
        r#"{"since": "2026-01-05", "signed_up_before": "2026-02-02", "until": "2026-02-16"}"#;
    assert_has(
        &scene.proxy.cli(&["call", "--agent", "bot", "retention", arguments]).ok(),
        &[&format!("\"row_count\":{}", rows.len())],
    );

    let mut admin = Postgres::shared().superuser().wire().await;
    for name in [&scene.db.name, &scene.clone.database] {
        admin.run(&format!("drop database {name} with (force)")).await.ok();
    }
}
