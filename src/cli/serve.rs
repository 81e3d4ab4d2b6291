//! `relayline serve`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::meshline::{Network, Rejection};
use crate::server::{PublicUrl, Server, Settings};

#[derive(clap::Args)]
pub struct Args {
    /// The IP address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value_t = Settings::LISTEN)]
    listen: SocketAddr,
    /// The Meshline network; a data folder stays with its first one
    #[arg(long, value_name = "CONTEXT", default_value_t, value_parser = explained::<Network>)]
    network: Network,
    /// The https:// address of a TLS proxy in front of the relay
    #[arg(long, value_name = "URL", value_parser = explained::<PublicUrl>)]
    public_url: Option<PublicUrl>,
    /// How long new messages are kept, such as 90s, 12h or 30d
    #[arg(long, value_name = "DURATION", default_value_t = Settings::MESSAGE_RETENTION.into())]
    message_retention: humantime::Duration,
    /// Lift the limits per address and per account, for tests and benchmarks
    #[arg(long)]
    no_rate_limit: bool,
}

/// Parses a protocol value. People need the message, not the protocol's error code.
fn explained<T: FromStr<Err = Rejection>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|rejection: Rejection| rejection.message.into_owned())
}

pub fn run(data: PathBuf, args: Args) -> anyhow::Result<()> {
    let Args { listen, network, public_url, message_retention, no_rate_limit } = args;
    // A log that cannot be written is no reason to stop serving.
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    // The usual soft limit of 1,024 would cap connections. If it cannot be raised, the server keeps below it.
    let descriptors = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        // Before the start, so that a signal sent as soon as the relay answers is already a graceful one.
        let watch = |kind| signal(kind).context("cannot watch for signals");
        let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);

        let (message_retention, rate_limits) = (message_retention.into(), !no_rate_limit);
        let server = Server::start(Settings { data, listen, network, public_url, message_retention, rate_limits })?;
        tracing::info!("relay {} started", server.relay_id());
        _ = writeln!(io::stdout(), "listening on http://{}", server.address());

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        Ok(server.shutdown()?)
    })
}
