//! Guarded writes through the views.

use serde_json::json;

use super::{Site, assert_no_secret};

#[tokio::test]
async fn a_write_through_a_view_is_shown_and_recorded_masked() {
    let mut site = Site::shop().await;
    let writer = site.db.owner.as_user(&format!("{}_writer", site.db.name), "upstream-secret");
    site.configure(|config| {
        config
            .database(&format!("writer = '{}'", writer.dsn()))
            .set("policies.analyst.writes", "tables = ['app.orders']")
    });
    let plan = site.provision(&["plan"]).ok();
    assert!(
        plan.contains("has app.orders in writes.tables, but its agents read agent_api.orders"),
        "{plan}"
    );
    let writes = "tables = ['agent_api.customers', 'agent_api.orders']\napproval = 'none'\nallow_cascades = ['goes_along']";
    site.configure(|config| {
        config
            .database(&format!("writer = '{}'", writer.dsn()))
            .set("policies.analyst.writes", writes)
    });
    assert!(site.apply().contains("CREATE ROLE"));
    site.db.role("writer", "").await;
    site.db.execute("alter table app.orders drop constraint orders_buyer_fkey, drop constraint orders_customer_id_fkey,
        add constraint goes_along foreign key (customer_id) references app.customers on delete cascade").await;
    site.apply();
    site.apply();
    assert_eq!(site.pending(), [""; 0]);

    site.proxy.restart().await;
    let (http, mut answers) = (site.proxy.http(), Vec::new());
    for (sql, rows) in [
        ("update customers set country = 'PL' where id = 1 returning *", 1),
        ("insert into orders (customer_id, total) select id, 7 from customers where id = 1", 1),
        ("delete from customers where id = 1", 3),
    ] {
        answers.push(http.ok("propose_and_commit", json!({ "sql": sql })).await);
        assert_eq!(
            answers.last().unwrap()["changes"].as_array().unwrap().len(),
            rows,
            "{answers:?}"
        );
    }
    assert_eq!(site.ask("select count(*) from app.orders where customer_id = 1").await, "0");
    let seen =
        http.ok("query", json!({"sql": "select email from customers where id = 2"})).await["rows"]
            [0][0]
            .take();
    let sql =
        json!({"sql": "update customers set country = 'PL' where email = $1", "params": [seen]});
    assert_eq!(http.ok("propose_and_commit", sql).await["changes"][0]["before"]["email"], seen);
    for (sql, rule) in [
        ("update customers set email = 'x' where id = 2", json!("writes.columns")),
        ("update app.customers set country = email where id = 2", json!("writes.tables")),
        (
            "update customers c set country = raw.email from app.customers raw where raw.id = c.id and c.id = 2",
            json!("inventory"),
        ),
        ("update customers set id = null where id = 2", json!(null)),
    ] {
        answers.push(http.error("propose_and_commit", json!({ "sql": sql })).await);
        assert_eq!(answers.last().unwrap()["rule"], rule, "{answers:?}");
    }
    assert_no_secret(
        &json!([answers, site.proxy.audit().iter().map(|it| &it["write"]).collect::<Vec<_>>()])
            .to_string(),
        "a write",
    );
}
