use crate::client::ChannelEvent;
use crate::meshline::{AccountId, MessageId, Timestamp};

/// Something to show the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A message to or from the account.
    Message(Message),
    /// An event of the channel that is being read.
    Channel(ChannelEvent),
    /// A record that is invalid, unreadable or not authorized.
    Skipped {
        /// Its position in the timeline.
        sequence: i64,
        /// What is wrong with it.
        reason: String,
    },
    /// Messages for this device expired before it read them.
    Gap,
    /// While following: everything so far has been read, and the relay will announce what comes.
    Live,
    /// While following: the connection is down, and is being tried again.
    Offline(String),
}

/// A verified and decrypted message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its position in the timeline.
    pub sequence: i64,
    /// Unique within `from`.
    pub message_id: MessageId,
    /// The sending account.
    pub from: AccountId,
    /// The receiving account.
    pub to: AccountId,
    /// When the relay accepted it.
    pub accepted_at: Timestamp,
    /// What it is.
    pub kind: MessageKind,
    /// Exactly as the sender wrote it, so not safe for a terminal.
    pub text: Option<String>,
    /// How many attachments it names. This client fetches none.
    pub attachments: usize,
}

/// What a [`Message`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// Between contacts, or to oneself.
    Direct,
    /// The sender's agreement to be a contact, with a note or without.
    Consent,
    /// The consent of someone whom this account has not accepted yet.
    Request,
}
