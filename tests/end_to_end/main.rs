//! The binary against real PostgreSQL, Kafka and registry servers, checked by outside readers.
//!
//! `cargo xtask test` starts the servers and runs these. To run some against servers that stay up:
//! `eval "$(cargo xtask services up)"; cargo test --test end_to_end -- --ignored NAME`.

mod bad_input;
mod capture_files;
mod command_line;
mod crashes;
mod file_targets;
mod outages;
mod pagila;
mod parsing;
mod peers;
mod permissions;
mod property_files;
mod publisher;
mod sasl;
mod schemas;
mod scripts;
mod sessions;
mod shared_files;
mod source_setup;
mod source_tls;
mod support;
mod tls;
mod topics;
mod values;
