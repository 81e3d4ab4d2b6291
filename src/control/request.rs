//! What an operator can ask for, and what each request does.

use relayline_engine::Store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

/// An operator command.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Request {
    /// Answers with a [`Status`].
    Status,
}

/// What a command works on. A folder that no relay has opened has neither a network nor an identity yet.
pub(crate) struct Target<'a> {
    pub store: &'a Store,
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
            Self::Status => false,
        }
    }

    /// Blocks until whatever it changes is durable.
    pub(super) fn execute(self, target: &Target) -> Outcome {
        self.dispatch(target).map_err(|error| format!("{error:#}"))
    }

    fn dispatch(self, target: &Target) -> anyhow::Result<Value> {
        Ok(match self {
            Self::Status => to_value(status(target)),
        }?)
    }
}

fn status(target: &Target) -> Status {
    let (stats, failure) = (target.store.stats(), target.store.health().err().map(|error| error.to_string()));
    Status { serving: target.is_serving, failure, store_bytes: stats.sealed_bytes + stats.log_bytes }
}
