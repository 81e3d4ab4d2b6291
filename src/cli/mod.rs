//! The command line, with a file for each subcommand.

mod serve;
mod status;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let Cli { data, command } = Cli::parse();
    let outcome = match command {
        Command::Serve(args) => serve::run(data, args),
        Command::Status(args) => status::run(&data, args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(io::stderr(), "relayline: {error:#}");
            ExitCode::FAILURE
        }
    }
}
