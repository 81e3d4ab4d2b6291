//! `relayline takedown`.

use std::path::Path;

use super::explained;
use super::output::remark;
use crate::control::{self, Request};
use crate::meshline::ChannelId;

#[derive(clap::Args)]
pub struct Args {
    /// The channel's id, which starts with chan_
    #[arg(value_parser = explained::<ChannelId>)]
    channel: ChannelId,
    /// The post's sequence in the channel
    sequence: u64,
}

pub fn run(data: &Path, Args { channel, sequence }: Args) -> anyhow::Result<()> {
    control::run::<()>(data, Request::Takedown { channel: channel.0, sequence })?;
    remark(format_args!("Post {sequence} of {channel} is no longer served."));
    Ok(())
}
