//! Work that is put off: purging deleted channels, and removing files that nothing needs.

use std::time::Duration;

use relayline_engine::{Snapshot, Store, Transaction, UnixSeconds};
use zerocopy::{FromBytes, IntoBytes};

use super::call::Change;
use super::ids::{ChannelId, FileId, UserId};
use super::store::{self, Draft, Listing, Member, Messages, Window};
use super::{History, Result};

const UNATTACHED_LIFETIME: Duration = Duration::from_hours(24);
const DAMAGE_RETRY_PERIOD: Duration = Duration::from_hours(1);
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
        let due = match self {
            // Not "now": after a long downtime, the schedule's clock is behind the time of day.
            Self::Purge(_) => UnixSeconds(0),
            Self::DropUnattached(_) => tx.now() + UNATTACHED_LIFETIME,
        };
        self.schedule_at(tx, due)
    }

    fn schedule_at(self, tx: &mut Transaction, due: UnixSeconds) -> Result<()> {
        let note = match self {
            Self::Purge(channel) => [&[Self::PURGE], channel.as_bytes()].concat(),
            Self::DropUnattached(file) => [&[Self::DROP_UNATTACHED], file.as_bytes()].concat(),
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
                Chore::Purge(channel) if !std::mem::replace(&mut has_purged, true) => change.purge(channel),
                waiting => waiting.schedule(change.tx),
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

/// Some of what a deleted channel has left behind.
struct Remains {
    members: Vec<UserId>,
    drafts: Vec<Draft>,
    is_all: bool,
}

impl Remains {
    fn find(snapshot: &Snapshot, channel: ChannelId) -> Result<Self> {
        let members = Member::all(snapshot, channel).take(PURGE_BATCH).map(|member| Ok(member?.0));
        let members = members.collect::<Result<Vec<_>>>()?;
        // The oldest first, so that the engine skips what is gone as one stretch.
        let oldest =
            Messages::of(snapshot, channel)?.window(Listing::WithDeleted, Window::After(0.into()), PURGE_BATCH)?;
        let drafts =
            oldest.states.iter().filter_map(|state| Draft::load(snapshot, channel, state.header.id).transpose());
        let is_all = !oldest.has_after && members.len() < PURGE_BATCH;
        Ok(Self { members, drafts: drafts.collect::<Result<_>>()?, is_all })
    }
}

impl Change<'_> {
    /// Erases a batch of a deleted channel's members and messages, and schedules the rest.
    fn purge(&mut self, channel: ChannelId) -> Result<()> {
        let Ok(Remains { members, drafts, is_all }) = Remains::find(self.tx, channel) else {
            // The damage has been logged. It must not hold up the chores behind this one.
            let due = self.tx.now() + DAMAGE_RETRY_PERIOD;
            return Chore::Purge(channel).schedule_at(self.tx, due);
        };
        members.into_iter().try_for_each(|user| Member::erase(self.tx, channel, user))?;
        drafts.iter().try_for_each(|draft| self.detach_all(&draft.message))?;
        store::erase(self.tx, &drafts)?;
        if is_all { Ok(()) } else { Chore::Purge(channel).schedule(self.tx) }
    }
}
