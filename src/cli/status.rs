//! `relayline status`.

use std::io::{self, Write};
use std::path::Path;

use crate::control::{self, Request, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(data: &Path, args: Args) -> anyhow::Result<()> {
    let status: Status = control::run(data, Request::Status)?;
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&status)?)?;
    } else {
        let state = if status.serving { "running" } else { "not running" };
        writeln!(io::stdout(), "The relay is {state}. Its store takes {} MiB.", status.store_bytes.div_ceil(1 << 20))?;
    }
    status.failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!(failure)))
}
