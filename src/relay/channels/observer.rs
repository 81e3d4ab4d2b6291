//! How something built on the relay follows its channels.

use relayline_engine::{Sequence, Transaction, UnixSeconds};

use crate::meshline::{AccountId, ChannelDescriptor, ChannelId, Content, MessageId, Result};

/// Learns of each change to a channel inside the transaction that makes it. `()` is nobody.
pub trait ChannelObserver: Send + Sync {
    /// What this writes commits together with the change, and an error undoes both. The change's `accepted_at` is
    /// `tx.now()`. No other write runs meanwhile, so it must be quick.
    fn observe(&self, tx: &mut Transaction, channel: ChannelId, change: ChannelChange<'_>) -> Result<()>;
}

impl ChannelObserver for () {
    fn observe(&self, _: &mut Transaction, _: ChannelId, _: ChannelChange<'_>) -> Result<()> {
        Ok(())
    }
}

/// A change to a channel. Retries and edits that change nothing are none, and neither is a deadline passing.
#[derive(Clone, Copy, Debug)]
pub enum ChannelChange<'a> {
    /// The channel was created (revision 0), updated or closed.
    Described(&'a ChannelDescriptor<'a>),
    /// A post was accepted.
    Posted {
        /// Names the post from now on.
        post: Sequence,
        /// Who signed it.
        author: AccountId,
        /// The id that its author gave it.
        message_id: MessageId,
        /// The first second at which it and its edits are no longer served.
        deadline: UnixSeconds,
        /// What it says.
        content: Content<'a>,
    },
    /// An edit changed a post's state, if only in a member that the protocol does not define.
    Edited {
        /// The post, not the edit.
        post: Sequence,
        /// What it says now.
        content: Content<'a>,
    },
    /// A writer deleted the post with this sequence.
    Deleted(Sequence),
    /// The operator made the post with this sequence expire early.
    TakenDown(Sequence),
}
