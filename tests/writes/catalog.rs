//! The checks are made again at commit, on the catalog as it is then.

use serde_json::json;

use super::oracle::list;
use super::{CLOSE, Scene, WRITES};
use crate::proxy::scene::wait_for_backends;

#[tokio::test]
async fn a_change_of_the_schema_holds_at_once_either_way() {
    let scene = Scene::open(|config| config).await;
    let (reader, writer) = (format!("{}_reader", scene.db.name), &scene.writer.user);
    scene.db.execute_as_admin(&format!("create role {reader}_group role {reader}; grant select (id, body) on ungranted to {reader}_group")).await;
    let doubles = "update tickets set score = doubled(1) where id = 1";
    for (sql, change, undo, rule) in [
        (
            CLOSE,
            "create trigger late after update on tickets for each row execute function alarm()",
            "drop trigger late on tickets",
            "writes.allow_triggers",
        ),
        (
            "delete from alarmed where id = 1",
            "alter table alarmed enable trigger on_delete",
            "alter table alarmed disable trigger on_delete",
            "writes.allow_triggers",
        ),
        (
            CLOSE,
            "create rule late as on update to tickets do also select opaque(1)",
            "drop rule late on tickets",
            "writes.allow_rules",
        ),
        (
            "delete from tickets where id = 2",
            "alter table inbox add constraint late foreign key (tenant, id) references tickets on delete cascade not valid",
            "alter table inbox drop constraint late",
            "writes.allow_cascades",
        ),
        (
            CLOSE,
            "alter table tickets add constraint late check (opaque(id) > 0)",
            "alter table tickets drop constraint late",
            "writes.allow_functions",
        ),
        (
            CLOSE,
            "create index late on tickets (opaque(id))",
            "drop index late",
            "writes.allow_functions",
        ),
        (
            "insert into inbox (id) values (9)",
            "alter table inbox alter body set default opaque(1)",
            "alter table inbox alter body drop default",
            "writes.allow_functions",
        ),
        (
            "update tickets set size = 1 where id = 1",
            "alter domain positive add constraint late check (opaque(value) > 0) not valid",
            "alter domain positive drop constraint late",
            "writes.allow_functions",
        ),
        (
            doubles,
            "create or replace function doubled(n int) returns int language sql immutable return opaque(n)",
            "create or replace function doubled(n int) returns int language sql immutable return n * 2",
            "function",
        ),
        (
            "update tickets set note = to_hex(score::int2::int) where id = 1",
            "alter role WRITER bypassrls",
            "alter role WRITER nobypassrls",
            "row_security",
        ),
        (
            "update tickets set note = concat(1) where id = 1",
            "create function concat(int) returns text language plpgsql as 'begin return opaque(1); end'",
            "drop function concat(int)",
            "function",
        ),
        (
            "update parted set body = 'x' where id = 1",
            "create table late partition of parted default; create index on late (opaque(id))",
            "drop table late",
            "writes.allow_functions",
        ),
        (
            "update open_tickets set remark = 'x' where id = 3",
            "create trigger late before update of note on tickets for each row execute function alarm()",
            "drop trigger late on tickets",
            "writes.allow_triggers",
        ),
        (
            "update tickets set note = (select body from inbox where id = 1) where id = 4",
            "revoke select on inbox from READER",
            "grant select on inbox to READER",
            "grants",
        ),
        (
            "update tickets set note = (select body from ungranted where id = 1) where id = 5",
            "revoke READER_group from READER",
            "grant READER_group to READER",
            "grants",
        ),
        (
            "update tickets set note = (select body from inbox where id = 1) where id = 6",
            "revoke usage on schema app from READER",
            "grant usage on schema app to READER",
            "grants",
        ),
        (
            "update tickets set score = doubled(1) where id = 7",
            "revoke all on function doubled from public; grant all on function doubled to WRITER",
            "grant all on function doubled to public",
            "grants",
        ),
        (
            "delete from keyless",
            "create policy late on keyless to WRITER using (true)",
            "drop policy late on keyless",
            "row_security",
        ),
    ] {
        let [change, undo] =
            [change, undo].map(|it| it.replace("READER", &reader).replace("WRITER", writer));
        let id = scene.shown(sql).await;
        scene.db.execute_as_admin(&change).await;
        assert_eq!(scene.acme().error("commit", id.clone()).await["rule"], rule, "{change}");
        scene.db.execute_as_admin(&undo).await;
        assert_eq!(scene.acme().ok("commit", id).await["state"], "committed", "{undo}");
    }
    assert_eq!(scene.value("select is_called from vault.canary").await, "f");
}

#[tokio::test]
async fn a_trigger_that_arrives_while_the_commit_waits_for_its_lock_is_seen() {
    let scene =
        Scene::open(|config| config.set(WRITES, "lock_timeout = '1m'").policy("timeout = '1m'"))
            .await;
    // The writer has only column grants here, so LOCK TABLE would not do.
    let (id, http, mut migration) = (
        scene.shown("update profiles set nick = 'x' where id = 1").await,
        scene.acme(),
        scene.db.admin.wire().await,
    );
    migration.run("begin; create trigger late after update on profiles for each row execute function alarm()").await.ok();
    let (error, _) = tokio::join!(http.error("commit", id), async {
        wait_for_backends(&scene.db, 1, "wait_event_type = 'Lock'").await;
        migration.run("commit").await.ok()
    });
    assert_eq!(error["rule"], "writes.allow_triggers");
    assert_eq!(scene.value("select is_called from vault.canary").await, "f");
}

#[tokio::test]
async fn a_view_that_reads_as_its_invoker_shows_no_more_to_the_writer() {
    let scene = Scene::open(|config| config).await;
    let options =
        if scene.db.server_version().await < 150_000 { "" } else { "with (security_invoker)" };
    scene.db.execute(&format!("create view lent {options} as select body from ungranted; create view over as table lent; grant select on lent, over to public")).await;
    for view in ["lent", "over"] {
        let read = scene.acme().call("query", json!({"sql": format!("table {view}")})).await.status;
        let write = json!({"sql": format!("update tickets set note = (select max(body) from {view}) where id = 1")});
        assert_eq!(scene.acme().call("propose_and_commit", write).await.status, read, "{view}");
    }
}

#[tokio::test]
async fn discover_tells_what_a_proposal_would_meet() {
    let scene = Scene::open(|config| config).await;
    let offer = async |table: &str| {
        scene.acme().ok("discover", json!({ "table": table })).await["tables"][0].take()
    };
    let settable = |offer: &serde_json::Value, operation: &str| {
        let columns =
            list(&offer["columns"]).filter(|it| list(&it["operations"]).any(|it| it == operation));
        Vec::from_iter(columns.map(|it| it["name"].as_str().unwrap())).join(" ")
    };
    let (alarmed, accounts, profiles) =
        (offer("alarmed").await, offer("app.accounts").await, offer("profiles").await);
    assert_eq!(
        (&alarmed["operations"], settable(&alarmed, "update")),
        (&json!(["update", "delete"]), "tenant id body".into())
    );
    assert_eq!(
        alarmed["refused"],
        json!({"insert": "INSERT on app.alarmed would run the trigger on_insert"})
    );
    assert_eq!(
        (&accounts["key"], settable(&accounts, "insert")),
        (&json!(["tenant", "id"]), "tenant id email balance day".into())
    );
    assert_eq!([settable(&profiles, "insert"), settable(&profiles, "update")], ["id nick", "nick"]);
    assert_eq!(settable(&offer("masked").await, "update"), "tenant id balance");
    assert_eq!(
        [&offer("denied").await["operations"], &offer("denied").await["columns"]],
        [&json!([]); 2]
    );
    assert_eq!(
        scene.acme().error("discover", json!({"table": "unlisted"})).await["rule"],
        "writes.tables"
    );

    scene.db.execute("alter table alarmed add extra int; drop trigger on_insert on alarmed").await;
    assert_eq!(settable(&offer("alarmed").await, "insert"), "tenant id body guarded extra");
    let all = scene.acme().ok("discover", json!({})).await;
    assert_eq!(
        (list(&all["tables"]).count(), &all["max_rows"], &all["tables"][0]["columns"]),
        (46, &json!(10), &json!(null))
    );
}
