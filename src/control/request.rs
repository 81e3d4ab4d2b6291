//! What an operator can ask for, and what each request does.

use relayline_engine::{Sequence, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use crate::history;
use crate::meshline::{ChannelId, Rejection};
use crate::relay::{self, ChannelObserver};

/// An operator command.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Request {
    /// Answers with a [`Status`].
    Status,
    /// Answers with the next few [`Report`](super::Report)s, oldest first. There are no more once it is empty.
    Reports {
        /// The number of the last one received.
        after: Option<u64>,
    },
    /// Makes a post expire now, and answers with `()`.
    Takedown {
        /// The bytes of the channel's id.
        channel: [u8; 16],
        /// The post's sequence.
        sequence: u64,
    },
    /// Answers with a [`NewUser`](history::NewUser).
    AddUser {
        /// One that no local user has had.
        name: String,
    },
    /// Answers with every [`LocalUser`](history::LocalUser).
    ListUsers,
    /// Ends a local user's token, and answers with the [`LocalUser`](history::LocalUser).
    RevokeUser {
        /// The user's name.
        name: String,
    },
}

/// What a command works on. A folder that no relay has opened has neither a network nor an identity yet.
pub(crate) struct Target<'a> {
    pub store: &'a Store,
    pub observer: &'a dyn ChannelObserver,
    /// Whether this is the store of a running relay.
    pub is_serving: bool,
}

/// A command's answer, or the reason for the operator.
pub(super) type Outcome = Result<Value, String>;

/// The health and size of a data folder.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether a relay is running on it.
    pub serving: bool,
    /// Why writes have stopped, if they have.
    pub failure: Option<String>,
    /// The size of the store's files.
    pub store_bytes: u64,
}

impl Request {
    /// Whether it makes sense before a relay's first start. Other commands must not turn a typo into a new folder.
    pub(super) fn may_create_folder(&self) -> bool {
        match self {
            Self::Status | Self::Reports { .. } | Self::Takedown { .. } => false,
            Self::ListUsers | Self::RevokeUser { .. } => false,
            Self::AddUser { .. } => true,
        }
    }

    /// Blocks until whatever it changes is durable.
    pub(super) fn execute(self, target: &Target) -> Outcome {
        self.dispatch(target).map_err(|error| match error.downcast::<Rejection>() {
            Ok(rejection) => rejection.message.into_owned(),
            Err(error) => format!("{error:#}"),
        })
    }

    fn dispatch(self, target: &Target) -> anyhow::Result<Value> {
        Ok(match self {
            Self::Status => to_value(status(target)),
            Self::Reports { after } => to_value(relay::list_reports(&target.store.snapshot(), after.map(Sequence))?),
            Self::Takedown { channel, sequence } => {
                relay::take_down(target.store, target.observer, ChannelId(channel), Sequence(sequence))?;
                Ok(Value::Null)
            }
            Self::AddUser { name } => to_value(history::add_user(target.store, &name)?),
            Self::ListUsers => to_value(history::list_users(target.store)?),
            Self::RevokeUser { name } => to_value(history::revoke_user(target.store, &name)?),
        }?)
    }
}

fn status(target: &Target) -> Status {
    let (stats, failure) = (target.store.stats(), target.store.health().err().map(|error| error.to_string()));
    Status { serving: target.is_serving, failure, store_bytes: stats.sealed_bytes + stats.log_bytes }
}
