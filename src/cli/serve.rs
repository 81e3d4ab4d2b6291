//! `relayline serve`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::explained;
use crate::meshline::Network;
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
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    message_retention: humantime::Duration,
    /// How long new posts and other events of channels are kept
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    channel_retention: humantime::Duration,
    /// How many channels one WebSocket may subscribe to
    #[arg(long, value_name = "N", default_value_t = Settings::SUBSCRIPTIONS_MAX)]
    max_channel_subscriptions: usize,
    /// The largest file that a user may upload
    #[arg(long, value_name = "BYTES", default_value_t = Settings::UPLOAD_BYTES_MAX)]
    max_upload_bytes: u64,
    /// Lift the limits per address and per account, for tests and benchmarks
    #[arg(long)]
    no_rate_limit: bool,
}

pub fn run(data: PathBuf, args: Args) -> anyhow::Result<()> {
    let settings = Settings {
        data,
        listen: args.listen,
        network: args.network,
        public_url: args.public_url,
        message_retention: args.message_retention.into(),
        channel_retention: args.channel_retention.into(),
        subscriptions_max: args.max_channel_subscriptions,
        upload_bytes_max: args.max_upload_bytes,
        rate_limits: !args.no_rate_limit,
    };
    // A log that cannot be written is no reason to stop serving.
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();

    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        // Before the start, so that a signal sent as soon as the relay answers is already a graceful one.
        let watch = |kind| signal(kind).context("cannot watch for signals");
        let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);

        let server = Server::start(settings)?;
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

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    /// They are spelled out, because `--help` would show 365 days as months, days, hours, minutes and seconds.
    #[test]
    fn the_default_retentions_are_the_librarys() {
        let args =
            Args::from_arg_matches(&Args::augment_args(Command::new("serve")).get_matches_from(["serve"])).unwrap();
        assert_eq!(*args.message_retention, Settings::MESSAGE_RETENTION);
        assert_eq!(*args.channel_retention, Settings::CHANNEL_RETENTION);
    }
}
