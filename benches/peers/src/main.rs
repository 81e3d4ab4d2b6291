//! Runs Relayline beside other stores on the same work. Only ratios within one run mean anything.

#[path = "../../common/mod.rs"]
mod common;
mod scale;
mod search;
mod send;
mod stores;
mod timelines;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Durable appends and warm pages, against fjall and LMDB
    Timelines(timelines::Args),
    /// Signed, durable sends over 64 connections, against Valkey
    Send(send::Args),
    /// Literal search, against tantivy and SQLite FTS5
    Search(search::Args),
    /// Heap, restart time and a quiet mailbox at 1 and 10 million records
    Scale(scale::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Timelines(args) => timelines::run(&args),
        Command::Search(args) => search::run(&args),
        Command::Send(args) => send::run(&args),
        Command::Scale(args) => scale::run(&args),
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
