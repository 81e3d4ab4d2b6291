//! `relayline reports`.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::control::{self, Report, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Print a line of JSON for each report
    #[arg(long)]
    json: bool,
}

pub fn run(data: &Path, args: Args) -> anyhow::Result<()> {
    let (mut out, mut after) = (io::stdout().lock(), None);
    loop {
        let reports: Vec<Report> = control::run(data, Request::Reports { after })?;
        let Some(last) = reports.last() else { break };
        after = Some(last.number);
        for report in &reports {
            if args.json {
                writeln!(out, "{}", serde_json::to_string(report)?)?;
            } else {
                let Report { channel_id, sequence, excerpt, account, reason, .. } = report;
                let time = humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(report.accepted_at));
                writeln!(out, "{channel_id} {sequence}  {excerpt:?}\n  {time}  {account}  {reason:?}")?;
            }
        }
    }
    if after.is_none() && !args.json {
        writeln!(io::stderr(), "No post has been reported.")?;
    }
    Ok(())
}
