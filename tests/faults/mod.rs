//! One workload and one verdict, under each fault. docs/faults.md has the results.

mod clients;
mod host;
mod network;
mod postgres;
mod request;
mod scene;
mod workload;
