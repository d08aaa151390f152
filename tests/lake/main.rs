//! Parquet lakes: files that pyarrow and DuckDB write, read from a folder, from S3 and through Trino.
#![cfg(test)]

mod caps;
mod copies;
mod differential;
mod doors;
mod files;
mod metrics;
mod s3;
mod scene;
mod scope;
mod servers;
mod trino;

/// The binary under test.
pub const PGLEASH: &str = env!("CARGO_BIN_EXE_pgleash");
