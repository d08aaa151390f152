//! Real clients, with fewer backends than connections. `scripts/test` installs them.
//!
//! Each program takes a DSN, and prints what it reads; Postgres itself says what that should be.
//! Given statements as well, it prints for each the SQLSTATE and message that it fails with, and
//! then the number of tickets. A line on its standard input makes it cancel.

mod libpq;
mod mcp;
pub mod programs;
mod psql;
pub mod scene;
