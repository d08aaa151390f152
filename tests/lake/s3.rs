//! The same lakes in SeaweedFS.

use serde_json::json;

use crate::scene::{Folder, assert_fails, config, rows, serve, table_names};
use crate::scope::{BY_PARTITION, assert_confined, partitioned, with_tenants};
use crate::servers::S3;

/// Returns the keys of a database that is this place.
fn upload(folder: &Folder, place: &str) -> String {
    folder.python(&["upload", S3.url(), S3.secret(), place], "");
    format!("lake = 's3://{place}/'\nrefresh = '1h'\n{}", S3.line)
}

#[tokio::test]
async fn a_bucket_reads_as_its_folder_does() {
    let folder = Folder::of_shapes();
    let keys = upload(&folder, "shapes/some where");
    let ((_proxy, http), (_local, expected)) =
        (serve(config(&keys)).await, folder.serve(|config| config).await);
    assert_eq!(
        http.ok("describe_tables", json!({})).await,
        expected.ok("describe_tables", json!({})).await
    );
    for table in table_names(&expected).await {
        let read = async |http: &pgleash_harness::Http| {
            let mut answer = http.call("read_rows", json!({"from": table})).await.json();
            answer["next"].take();
            answer
        };
        assert_eq!(read(&http).await, read(&expected).await, "{table}");
    }

    // Its list is still in use when an object is replaced.
    let later = Folder::new();
    later.write(&[("floats.parquet", "select 2.5::double as x from range(100)")]);
    upload(&later, "shapes/some where");
    assert_eq!(rows(&http, json!({"from": "floats", "group_by": ["x"]})).await, json!([[2.5]]));
}

#[tokio::test]
async fn a_scope_holds_in_a_bucket() {
    let keys = upload(&partitioned(), "scoped/t/acme");
    let (proxy, http) = serve(with_tenants(config(&keys)).policy(BY_PARTITION)).await;
    assert_confined(&http).await;

    let by_prefix =
        config(&keys.replace("/t/acme/", "")).policy("lake = { prefix = 't/{tenant}' }");
    assert!(proxy.reload(by_prefix.clone().agent("tenant = 'acme'")).await);
    assert_eq!(table_names(&http).await, ["events", "rates", "salaries", "untenanted"]);
    for tenant in ["acm", "acme%2F", "%2e%2e"] {
        assert!(proxy.reload(by_prefix.clone().agent(&format!("tenant = '{tenant}'"))).await);
        assert_eq!(table_names(&http).await, [""; 0], "{tenant}");
    }
}

#[tokio::test]
async fn a_wrong_key_is_told_and_a_rewritten_one_is_taken_up() {
    let (folder, secrets) = (Folder::new(), Folder::new());
    folder.write(&[("one.parquet", "select 1 as n")]);
    let file = secrets.join("secret");
    let keys = upload(&folder, "keys")
        .replace(&format!("\"{}\"", S3.secret()), &format!("{{ file = {file:?} }}"));
    std::fs::write(&file, "wrong-secret").unwrap();
    let (proxy, http) = serve(config(&keys)).await;
    assert_fails(
        &http.error("read_rows", json!({"from": "one"})).await,
        "08006",
        "SignatureDoesNotMatch",
    );
    std::fs::write(&file, format!("\u{feff}{}\r\n", S3.secret())).unwrap();
    assert_eq!(rows(&http, json!({"from": "one"})).await, json!([[1]]));
    assert!(!proxy.log().contains("wrong-secret"));
}
