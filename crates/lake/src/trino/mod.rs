//! A lake that a Trino cluster reads.

mod client;
mod schema;
mod types;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use pgleash_policy::Scope;
use pgleash_query::lake::{Dialect, Fault, Listed, Row, Run, Statement, Store};
use pgleash_query::metric::BROKEN_CLAIM;
use pgleash_query::postgres::{Compiled, quote};

use crate::workers::{Outlet, Workers};
use client::Client;
use schema::{Relation, Schemas};

/// Trino ends a query itself this long after our timeout, in case our cancel does not reach it.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Server {
    client: Arc<Client>,
    schemas: Schemas,
}

impl Server {
    pub fn new(declared: &pgleash_policy::Trino) -> Result<Self, Fault> {
        Ok(Self { client: Client::new(declared)?.into(), schemas: Schemas::default() })
    }
}

#[derive(Clone)]
pub(crate) struct Trino {
    pub workers: Arc<Workers>,
    pub server: Arc<Server>,
    pub scope: Arc<Scope>,
    pub refresh: Duration,
}

impl Trino {
    async fn relations(&self, names: Option<&[String]>) -> Result<Vec<Relation>, Fault> {
        self.server.schemas.relations(&self.server.client, &self.scope, names, self.refresh).await
    }

    async fn answer(self, run: Run, outlet: Outlet) -> Result<(), Fault> {
        let Statement { compiled, kinds, zone, .. } = &run.statement;
        let relations = self.relations(Some(&run.statement.table_names())).await?;
        run.statement.check_against(relations.iter().map(|it| &*it.listed))?;
        // The statement names no catalog or schema, so these are all that it can reach.
        let named =
            relations.iter().map(|it| format!("{} AS ({})", quote(&it.listed.table.name), it.sql));
        let sql =
            format!("WITH {} {}", named.collect::<Vec<_>>().join(", "), with_values(compiled));
        let terms = &run.policy.lake;
        let session = format!(
            "query_max_run_time={}ms,query_max_scan_physical_bytes={}B,query_max_memory={}B",
            (run.policy.timeout + GRACE).as_millis(),
            terms.max_scan_bytes.as_u64(),
            terms.max_memory.as_u64(),
        );
        let mut query = self.server.client.query(sql, session, &run.agent);
        let is_discreet = relations.iter().any(|it| it.reads_others);
        let told = |fault| match fault {
            Fault::Query { code, message } if is_discreet && !message.contains(BROKEN_CLAIM) => {
                Fault::Query {
                    code,
                    message: "the query failed in Trino, whose own list of queries has the cause"
                        .into(),
                }
            }
            fault => fault,
        };
        while let Some(page) = query.next().await.map_err(told)? {
            // Trino itself looks only once a second.
            run.scanned.fetch_max(page.scanned, Relaxed);
            if page.scanned > terms.max_scan_bytes.as_u64() {
                return Err(Fault::Scan(None));
            }
            let row = |values: Vec<serde_json::Value>| {
                let values = values
                    .iter()
                    .zip(kinds)
                    .map(|(it, kind)| Ok(types::datum(it, kind)?.spell(kind, zone)));
                Ok(run.statement.finish(values.collect::<Result<_, Fault>>()?))
            };
            let rows: Vec<_> = page.rows.into_iter().map(row).collect::<Result<_, Fault>>()?;
            if !rows.is_empty() && outlet.send(rows).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}

impl Store for Trino {
    fn dialect(&self) -> Dialect {
        Dialect::Trino
    }

    fn tables(&self, names: Option<Vec<String>>) -> BoxFuture<'_, Result<Vec<Arc<Listed>>, Fault>> {
        let own = self.clone();
        Box::pin(self.workers.run(async move {
            Ok(own.relations(names.as_deref()).await?.into_iter().map(|it| it.listed).collect())
        }))
    }

    fn run(&self, run: Run) -> BoxStream<'static, Result<Vec<Row>, Fault>> {
        let own = self.clone();
        self.workers.clone().stream(|outlet| own.answer(run, outlet))
    }
}

/// Trino's protocol has no bound values: even its EXECUTE takes literals.
fn with_values(Compiled { sql, parameters }: &Compiled) -> String {
    let (mut text, mut rest) = (String::new(), &**sql);
    while let Some(start) = rest.find(['\'', '"', '$']) {
        let (mark, after) = (&rest[start..=start], &rest[start + 1..]);
        let length = match mark {
            "$" => after.find(|c: char| !c.is_ascii_digit()),
            _ => after.find(mark).map(|end| end + 1),
        };
        let (token, later) = after.split_at(length.unwrap_or(after.len()));
        let value =
            token.parse::<usize>().ok().and_then(|number| parameters.get(number.wrapping_sub(1)));
        match value.filter(|_| mark == "$") {
            Some(value) => text.extend([&rest[..start], &Dialect::string(&value.text)]),
            None => text.extend([&rest[..=start], token]),
        }
        rest = later;
    }
    text + rest
}

#[cfg(test)]
mod tests {
    use pgleash_query::postgres::Parameter;

    use super::*;

    #[test]
    fn a_value_stays_one_string_and_a_name_stays_a_name() {
        let parameters = ["x' OR $2 --", "\\"].map(|it| Parameter { text: it.into(), type_oid: 0 });
        let sql = r#"t."a""$1'" = $1 AND 'it''s $2' = $2"#.into();
        let expected = r#"t."a""$1'" = 'x'' OR $2 --' AND 'it''s $2' = '\'"#;
        assert_eq!(with_values(&Compiled { sql, parameters: parameters.into() }), expected);
    }
}
