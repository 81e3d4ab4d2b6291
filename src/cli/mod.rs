//! The command line, with a file for each subcommand.

mod reports;
mod serve;
mod status;
mod takedown;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use clap::{Parser, Subcommand};

use crate::meshline::Rejection;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The data folder
    #[arg(long, global = true, value_name = "DIR", default_value = "./relayline-data")]
    data: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the relay
    Serve(serve::Args),
    /// Show whether the relay is running and healthy, and the size of its store
    Status(status::Args),
    /// List the posts that readers have reported
    Reports(reports::Args),
    /// Stop serving a post and its edits at once
    Takedown(takedown::Args),
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let Cli { data, command } = Cli::parse();
    let outcome = match command {
        Command::Serve(args) => serve::run(data, args),
        Command::Status(args) => status::run(&data, args),
        Command::Reports(args) => reports::run(&data, args),
        Command::Takedown(args) => takedown::run(&data, args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "relayline: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Parses a protocol value. People need the message, not the protocol's error code.
fn explained<T: FromStr<Err = Rejection>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|rejection: Rejection| rejection.message.into_owned())
}
