//! `relayline status`.

use std::path::Path;

use super::output::Output;
use crate::control::{self, Request, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

pub fn run(data: &Path, Args { output }: Args) -> anyhow::Result<()> {
    let status: Status = control::run(data, Request::Status)?;
    let state = if status.serving { "running" } else { "not running" };
    let text = format!("The relay is {state}. Its store takes {} MiB.", status.store_bytes.div_ceil(1 << 20));
    output.report_serialized(text, &status)?;
    status.failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!(failure)))
}
