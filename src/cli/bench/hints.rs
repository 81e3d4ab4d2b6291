//! What a channel's subscribers cost the relay, and how soon they hear of a post.

use anyhow::Context;

use super::Args;
use super::child::ChildRelay;
use super::report::{Run, Work};
use crate::cli::output::remark;
use crate::client::Transport;
use crate::client::load::Population;

/// Hints to time in each of the two runs, as long as that takes a sensible number of posts.
const HINTS: usize = 200_000;
/// Enough for the posts to outrun the hints.
const BURST_POSTS_MAX: usize = 20_000;
/// Fewer sockets fit in memory that the relay holds anyway, and would seem to cost nothing.
const SOCKETS_TO_WEIGH_MIN: usize = 5000;

/// Run this before any other work. Memory that the relay had freed would make its sockets look cheaper.
pub async fn measure(population: &Population, child: Option<&ChildRelay>, args: &Args) -> anyhow::Result<Vec<Run>> {
    let (subscribers, transport) = (args.subscribers, Transport::WebSocket);
    remark(format_args!("Subscribing {subscribers} sockets to a channel, then posting to it."));
    let (channel, posts) = (population.create_channel().await?, (HINTS / subscribers).clamp(20, 200).min(args.count));
    let memory = || child.filter(|_| subscribers >= SOCKETS_TO_WEIGH_MIN).and_then(ChildRelay::memory_bytes);
    let before = memory();
    let mut audience = population.audience(channel, subscribers, 2 * posts).await?;
    let mut burst = population.posts(channel, transport, args.count.min(BURST_POSTS_MAX), args.size).await?;

    let timing = tokio::task::spawn_blocking(move || audience.time_hints(posts).map(|hints| (hints, audience)));
    let (hints, mut audience) = timing.await?.context("timing hints failed")?;
    let bytes_per_socket =
        memory().zip(before).map(|(after, before)| after.saturating_sub(before) / subscribers as u64);

    let timing = tokio::task::spawn_blocking(move || {
        audience.jam_one()?;
        anyhow::Ok((audience.time_hints(posts)?, audience.listen_to(&mut burst)?))
    });
    let (jammed, (burst, hints_per_socket)) = timing.await?.context("timing hints failed")?;
    let runs = [
        (Work::Hint { subscribers, bytes_per_socket }, hints),
        (Work::HintBesideJam { subscribers }, jammed),
        (Work::PostToAudience { subscribers, hints_per_socket }, burst),
    ];
    Ok(runs.map(|(work, measurement)| Run { work, transport, measurement, relay_time: None }).into())
}
