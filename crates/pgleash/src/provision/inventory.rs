//! `pgleash provision inventory`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use pgleash_connect::Dsn;
use pgleash_policy::Config;
use pgleash_provision::{Stock, Target, take_inventory, tenants};
use serde_json::json;

use super::Common;
use crate::serve::DEFAULT_CONFIG;
use crate::terminal::{counted, say};
use crate::{admin, subject};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The file to write or bring up to date [default: the config's, or DATABASE.inventory.toml]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A schema to list; repeat it for more [default: all]
    #[arg(long = "schema", value_name = "NAME")]
    schemas: Vec<String>,
    /// The tenant whose database stands for all [default: the first]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let admin = admin::given(common.admin.clone())?;
    let (dsn, name, declared) = match admin {
        Some(admin) if common.config == Path::new(DEFAULT_CONFIG) && !common.config.exists() => {
            (admin.clone(), admin.database().to_owned(), None)
        }
        admin => {
            let config = pgleash_connect::load_outline(&common.config)?;
            let name =
                subject::choose("database", common.database.as_ref(), config.databases.keys())?;
            let declared =
                config.databases.get(name).and_then(|it| Some(it.inventory.as_ref()?.path.clone()));
            (source(&config, name, args.tenant, admin).await?, name.to_owned(), declared)
        }
    };
    let usual =
        || common.config.with_file_name(format!("{}.inventory.toml", name.replace('/', "_")));
    let path = args.output.or(declared.clone()).unwrap_or_else(usual);
    let stock = take_inventory(&dsn, &args.schemas, &path).await?;
    if common.json {
        let mut report = json!(stock);
        report["file"] = json!(path);
        say(report)?;
        return Ok(ExitCode::SUCCESS);
    }
    say(describe(&stock, &path))?;
    if declared.is_none() {
        let folder = common.config.parent().unwrap_or(Path::new(""));
        let file = path
            .strip_prefix(folder)
            .map_or_else(|_| std::path::absolute(&path), |it| Ok(it.into()))?;
        say(format!(
            "\nPut this line in the config, under [databases.{name}]:\n  inventory = {}",
            json!(file)
        ))?;
    }
    say("\nRead the file and correct it. Then run: pgleash provision plan")?;
    Ok(ExitCode::SUCCESS)
}

/// Any login can read the catalog, so the proxy's own will do.
async fn source(
    config: &Config,
    database: &str,
    mut tenant: Option<String>,
    admin: Option<Dsn>,
) -> anyhow::Result<Dsn> {
    if let Some(tenancy) = config.tenancy(database).filter(|_| tenant.is_none()) {
        let admin = admin.as_ref().context("give --tenant, or --admin to find one")?;
        tenant = Some(
            tenants(admin, tenancy)
                .await?
                .into_iter()
                .next()
                .context("no database on the server fits `tenants.database`")?,
        );
    }
    let target = Target::new(config, database, tenant.as_deref())?;
    Ok(admin.map_or_else(|| target.dsn(), |admin| target.as_admin(&admin))?)
}

fn describe(stock: &Stock, path: &Path) -> String {
    let Stock { hidden_tables, masked_columns, hidden_columns, .. } = stock;
    let (verb, tables) =
        (if stock.is_new { "Wrote" } else { "Updated" }, counted(stock.tables as u64, "table"));
    let masked = counted(*masked_columns as u64, "column");
    let mut text = format!(
        "{verb} {}: {tables}, {hidden_tables} hidden. In the rest, {masked} masked and {hidden_columns} hidden.",
        path.display()
    );
    for (heading, names) in [
        ("New, and hidden until you say otherwise", &stock.added),
        ("Shown to agents, but no longer in the database", &stock.missing),
    ] {
        if !names.is_empty() {
            text += &format!("\n{heading}:\n  {}", names.join("\n  "));
        }
    }
    text
}
