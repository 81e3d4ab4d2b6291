//! Work that is put off: purging deleted channels, and removing files that nothing needs.

use std::time::Duration;

use relayline_engine::{Store, Transaction, UnixSeconds};
use zerocopy::{FromBytes, IntoBytes};

use super::call::Change;
use super::ids::{ChannelId, FileId};
use super::store::{self, Draft, Listing, Member, Messages, Window};
use super::{History, Result};

const UNATTACHED_LIFETIME: Duration = Duration::from_hours(24);
const CHORES_PER_COMMIT: usize = 64;
/// Other writes wait for one batch, so it should take about a millisecond. With ten files to each message, it still
/// stays far below the size limit of a transaction.
const PURGE_BATCH: usize = 100;

/// A note in the store's schedule, which survives a restart.
pub(super) enum Chore {
    Purge(ChannelId),
    DropUnattached(FileId),
}

impl Chore {
    const PURGE: u8 = 64;
    const DROP_UNATTACHED: u8 = 65;

    pub fn schedule(self, tx: &mut Transaction) -> Result<()> {
        let (due, note) = match self {
            // Not "now": after a long downtime, the schedule's clock is behind the time of day.
            Self::Purge(channel) => (UnixSeconds(0), [&[Self::PURGE], channel.as_bytes()].concat()),
            Self::DropUnattached(file) => {
                (tx.now() + UNATTACHED_LIFETIME, [&[Self::DROP_UNATTACHED], file.as_bytes()].concat())
            }
        };
        Ok(tx.schedule(due, &note)?)
    }

    fn decode(note: &[u8]) -> Option<Self> {
        match note.split_first()? {
            (&Self::PURGE, id) => ChannelId::read_from_bytes(id).ok().map(Self::Purge),
            (&Self::DROP_UNATTACHED, id) => FileId::read_from_bytes(id).ok().map(Self::DropUnattached),
            _ => None,
        }
    }
}

impl History {
    /// Does one bounded batch of the work that is due, and says whether there may be more. It blocks.
    pub fn tidy(&self, store: &Store) -> Result<bool> {
        let mut has_purged = false;
        let swept = store.sweep(CHORES_PER_COMMIT, |tx, note| {
            let mut change = Change { tx, history: self };
            match Chore::decode(note).ok_or_else(|| store::damaged("scheduled note"))? {
                Chore::DropUnattached(file) => change.remove_file_if(file, |file| !file.was_attached()),
                Chore::Purge(channel) if !std::mem::replace(&mut has_purged, true) && change.purge(channel)? => Ok(()),
                unfinished => unfinished.schedule(change.tx),
            }
        });
        self.uploads.reap(store)?;
        Ok(swept? > 0)
    }

    /// Removes the uploads that a crash left behind. Each step of the iterator looks at one file, and blocks.
    pub fn remove_orphans<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = Result<()>> + use<'a> {
        // Beside a store without users, files mean that the right store is missing, not that they are left over.
        let is_in_use = store::user::any(&store.snapshot()) == Ok(true);
        is_in_use.then(|| self.uploads.reap_all(store)).into_iter().flatten()
    }
}

impl Change<'_> {
    /// Erases a batch of a deleted channel's members and messages, and says whether that was all.
    fn purge(&mut self, channel: ChannelId) -> Result<bool> {
        let members = Member::all(self.tx, channel).take(PURGE_BATCH).collect::<Result<Vec<_>>>()?;
        members.iter().try_for_each(|&(user, _)| Member::erase(self.tx, channel, user))?;

        // The oldest first, so that the engine skips what is gone as one stretch.
        let oldest =
            Messages::of(self.tx, channel)?.window(Listing::WithDeleted, Window::After(0.into()), PURGE_BATCH)?;
        let drafts =
            oldest.states.iter().filter_map(|state| Draft::load(self.tx, channel, state.header.id).transpose());
        let (drafts, is_last) = (drafts.collect::<Result<Vec<_>>>()?, !oldest.has_after);
        drafts.iter().try_for_each(|draft| self.detach_all(&draft.message))?;
        store::erase(self.tx, &drafts)?;
        Ok(is_last && members.len() < PURGE_BATCH)
    }
}
