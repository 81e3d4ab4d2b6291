//! `relayline client channel`.

use anyhow::ensure;
use clap::value_parser;

use super::{Output, events, explained, read_stdin, remark};
use crate::client::{Boundary, Channel, Error, Event, Session};
use crate::meshline::{AccountId, ChannelId, Content, INTEGER_MAX, Json, Object};

/// How many past events `follow` starts with.
const CONTEXT_EVENTS: u32 = 10;

#[derive(clap::Args)]
pub struct Named {
    /// The channel's id (chan_…)
    #[arg(value_parser = explained::<ChannelId>)]
    channel: ChannelId,
}

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    within: Named,
    /// The post's sequence
    #[arg(value_parser = value_parser!(u64).range(1..=INTEGER_MAX as u64))]
    post: u64,
}

#[derive(clap::Args)]
pub struct Start {
    /// Print all events above this sequence; -1 starts at the channel's creation
    #[arg(long, value_name = "SEQUENCE", allow_negative_numbers = true, value_parser = -1..=INTEGER_MAX)]
    after: Option<i64>,
}

#[derive(clap::Args)]
pub struct Changes {
    /// A new name
    #[arg(long)]
    name: Option<String>,
    /// A new description
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Let an account post, edit and delete
    #[arg(long, value_name = "ACCOUNT", value_parser = explained::<AccountId>)]
    add_moderator: Vec<AccountId>,
    /// Take that back
    #[arg(long, value_name = "ACCOUNT", value_parser = explained::<AccountId>)]
    remove_moderator: Vec<AccountId>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a public channel, and print its id
    Create {
        /// A name to display
        name: String,
        /// A few words more
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// An account that may post, edit and delete too; up to 10
        #[arg(long, value_name = "ACCOUNT", value_parser = explained::<AccountId>)]
        moderator: Vec<AccountId>,
    },
    /// Print a channel's name, owner and moderators
    Show(Named),
    /// Change a channel's name, description or moderators
    Update {
        #[command(flatten)]
        within: Named,
        #[command(flatten)]
        changes: Changes,
    },
    /// End all writing to a channel, for good
    Close(Named),
    /// Add a post, and print its sequence
    Post {
        #[command(flatten)]
        within: Named,
        /// The text [default: standard input]
        text: Option<String>,
    },
    /// Replace the text of a post
    Edit {
        #[command(flatten)]
        target: Target,
        /// The text [default: standard input]
        text: Option<String>,
    },
    /// Delete a post
    Delete {
        #[command(flatten)]
        target: Target,
        /// What readers are told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Report a post to the relay's operator
    Report {
        #[command(flatten)]
        target: Target,
        /// What is wrong with it
        reason: String,
    },
    /// Print a channel's latest events
    Read {
        #[command(flatten)]
        within: Named,
        #[command(flatten)]
        start: Start,
        /// Print the events below this sequence
        #[arg(long, value_name = "SEQUENCE", conflicts_with = "after", value_parser = 0..=INTEGER_MAX)]
        before: Option<i64>,
        /// How many events to print at most
        #[arg(long, value_name = "N", default_value_t = 100, conflicts_with = "after", value_parser = value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print a channel's latest events and then new ones, until interrupted
    Follow {
        #[command(flatten)]
        within: Named,
        #[command(flatten)]
        start: Start,
    },
}

pub async fn run(session: &mut Session, own: AccountId, command: Command, output: Output) -> anyhow::Result<()> {
    let mut print = |event| events::show(event, own, output);
    let typed = |text: Option<String>| text.map_or_else(read_stdin, Ok);
    match command {
        Command::Create { name, description, moderator } => {
            let id = session.create_channel(&name, description.as_deref(), moderator).await?;
            output.report(id, &Object::new().with("channel_id", id))?;
        }
        Command::Show(Named { channel }) => show(session.channel(channel), output).await?,
        Command::Update { within, changes } => update(session.channel(within.channel), changes).await?,
        Command::Close(Named { channel }) => session.channel(channel).close().await?,
        Command::Post { within, text } => {
            let sequence = session.channel(within.channel).post(Content::plain(&typed(text)?)).await?;
            output.report(sequence, &Object::new().with("sequence", sequence.cast_signed()))?;
        }
        Command::Edit { target, text } => {
            session.channel(target.within.channel).edit(target.post, Content::plain(&typed(text)?)).await?;
        }
        Command::Delete { target, reason } => {
            session.channel(target.within.channel).delete(target.post, reason.as_deref()).await?;
        }
        Command::Report { target, reason } => {
            session.channel(target.within.channel).report(target.post, &reason).await?
        }
        Command::Read { within, start: Start { after: Some(mut after) }, .. } => {
            session.channel(within.channel).catch_up(&mut after, &mut print).await?;
        }
        Command::Read { within, before, limit, .. } => {
            let boundary = before.map_or(Boundary::Latest, Boundary::Before);
            let page = session.channel(within.channel).read(boundary, limit).await?;
            if let Some(first) = page.events.first().filter(|_| page.has_more && !output.json) {
                remark(format_args!("For earlier events, pass --before {}.", first.sequence));
            }
            page.events.into_iter().map(Event::Channel).try_for_each(print).map_err(Error::Output)?;
        }
        Command::Follow { within, start } => {
            let mut channel = session.channel(within.channel);
            let after = match start.after {
                Some(after) => after,
                None => {
                    channel.read(Boundary::Latest, CONTEXT_EVENTS).await?.events.first().map_or(0, |it| it.sequence) - 1
                }
            };
            return Err(channel.follow(after, &mut print).await.into());
        }
    }
    Ok(())
}

async fn show(mut channel: Channel<'_>, output: Output) -> anyhow::Result<()> {
    let current = channel.resolve(None).await?;
    let mut lines = vec![format!("name         {:?}", current.document.string("name")?)];
    lines.extend(current.document.string("description").map(|text| format!("description  {text:?}")));
    lines.push(format!("status       {}", current.document.string("status")?));
    lines.push(format!("owner        {}", current.owner));
    lines.extend(current.moderators.iter().map(|account| format!("moderator    {account}")));
    Ok(output.report(lines.join("\n"), &current.document)?)
}

async fn update(mut channel: Channel<'_>, changes: Changes) -> anyhow::Result<()> {
    let current = channel.resolve(None).await?;
    let mut moderators = current.moderators.clone();
    for account in changes.remove_moderator {
        ensure!(current.moderators.contains(&account), "{account} is not a moderator");
        moderators.retain(|moderator| *moderator != account);
    }
    for account in changes.add_moderator {
        moderators.extend((!moderators.contains(&account)).then_some(account));
    }
    let patch = Object::new()
        .with_optional("name", changes.name)
        .with_optional("description", changes.description)
        .with_optional("moderators", (moderators != current.moderators).then(|| Json::from_iter(moderators)));
    ensure!(!patch.is_empty(), "that would change nothing; see `relayline client channel update --help`");
    Ok(channel.update(&current, &patch).await?)
}
