//! A database's tables as one agent finds them, whichever store holds them.

use std::sync::Arc;

use pgleash_engine::Reader;
use pgleash_policy::{Name, Policy};

use crate::ToolError;
use crate::lake::Lake;
use crate::relation::{self, Entry, Found, Layout, Standing, Survey};

#[derive(Clone)]
pub(crate) enum Source {
    Postgres(Reader),
    Lake(Arc<Lake>),
}

impl Source {
    pub fn policy(&self) -> &Arc<Policy> {
        match self {
            Self::Postgres(reader) => reader.policy(),
            Self::Lake(lake) => &lake.view.policy,
        }
    }

    pub async fn readable(&self, survey: Survey) -> Result<Vec<Entry>, ToolError> {
        match self {
            Self::Postgres(reader) => survey.readable(reader).await,
            Self::Lake(lake) => lake.entries().await,
        }
    }

    pub async fn resolve(&self, name: &str) -> Result<Found, ToolError> {
        match self {
            Self::Postgres(reader) => relation::resolve(reader, name).await,
            Self::Lake(lake) => Ok(match lake.find(name).await? {
                Ok(listed) => Found::Readable(lake.entry(&listed)),
                Err(rule) => rule.map_or(Found::Missing, Found::Withheld),
            }),
        }
    }

    /// One for each entry, with its foreign keys.
    pub async fn layouts(&self, entries: &[Entry]) -> Result<Vec<Layout>, ToolError> {
        match self {
            Self::Postgres(reader) => Layout::with_foreign_keys(reader, entries).await,
            Self::Lake(lake) => lake.layouts(entries).await,
        }
    }

    pub async fn standings(&self, names: &[Name]) -> Result<Vec<Standing>, ToolError> {
        match self {
            Self::Postgres(reader) => relation::standings(reader, names).await,
            Self::Lake(lake) => lake.standings(names).await,
        }
    }

    pub async fn no_such_table(&self, name: &str) -> ToolError {
        let hint = match self {
            Self::Postgres(reader) => relation::suggest(reader, name).await,
            Self::Lake(lake) => {
                relation::hint_among(name, &lake.entries().await.unwrap_or_default())
            }
        };
        relation::no_such_table(name, hint)
    }
}
