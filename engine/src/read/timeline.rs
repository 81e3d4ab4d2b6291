use zerocopy::IntoBytes;

use super::snapshot::Layers;
use super::{Entries, Records, Removals, Slice, Snapshot};
use crate::entry::{Age, Direction, Entry, Position, Seek, TimelineState};
use crate::{Reader, Record, Result, Sequence, TimelineId};

/// One timeline of a [`Snapshot`]. A record is *live* until it expires or is removed.
#[derive(Clone, Copy)]
pub struct Timeline<'a> {
    snapshot: &'a Snapshot,
    id: TimelineId,
    slices: Slices<'a>,
    state: TimelineState,
}

impl<'a> Timeline<'a> {
    pub(super) fn find(snapshot: &'a Snapshot, id: TimelineId) -> Result<Self> {
        let hash = snapshot.version.store.hash(id.as_bytes());
        let mut slices = Slices { id, hash, layers: Some(snapshot.layers()), found: None };
        slices.found = slices.next()?;
        Ok(Self { snapshot, id, slices, state: slices.found.map_or(TimelineState::EMPTY, |slice| slice.state()) })
    }

    /// The highest sequence that has been used or lies below the store's floor. It never falls.
    pub fn head(&self) -> Option<Sequence> {
        self.state.end.sequence().max(self.snapshot.version.floor).0.checked_sub(1).map(Sequence)
    }

    /// The live record with this sequence.
    pub fn get(&self, sequence: Sequence) -> Result<Option<Record<'a>>> {
        self.entry(sequence)?.map(|(slice, entry)| Ok(entry.record(slice.layer().payload(entry.payload)?))).transpose()
    }

    /// The live records above a sequence, or all of them, in ascending order.
    pub fn after(&self, sequence: Option<Sequence>) -> Records<'a> {
        Records::new(self.entries(Direction::Forward, sequence, Age::LiveAt(self.snapshot.now())))
    }

    /// The live records below a sequence, or all of them, in descending order.
    pub fn before(&self, sequence: Option<Sequence>) -> Records<'a> {
        Records::new(self.entries(Direction::Backward, sequence, Age::LiveAt(self.snapshot.now())))
    }

    /// How many records [`Self::after`] would return.
    ///
    /// This takes a few lookups, however many there are or were removed. Only if one of them has outlived a later
    /// record does it take a step for each.
    pub fn count_after(&self, sequence: Option<Sequence>) -> Result<u64> {
        let mut entries = self.entries(Direction::Forward, sequence, Age::LiveAt(self.snapshot.now()));
        let Some(Entry { position: first, .. }) = entries.next()? else { return Ok(0) };
        if !self.any_expired_after(Some(first.sequence()), None)? {
            return self.removals().count_kept(first.ordinal()..self.state.end.ordinal());
        }
        let mut count = 1;
        while entries.next()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    /// Whether a record above `sequence` that `reader` could see has expired, however long ago.
    ///
    /// Records that were removed before they expired do not count.
    pub fn expired_after(&self, sequence: Option<Sequence>, reader: Reader) -> Result<bool> {
        self.any_expired_after(sequence, Some(reader))
    }

    fn any_expired_after(&self, sequence: Option<Sequence>, reader: Option<Reader>) -> Result<bool> {
        if self.nothing_has_expired() {
            return Ok(false);
        }
        let mut slices = self.slices;
        while let Some(slice) = slices.next()? {
            if matches!(slice, Slice::Run(sealed) if sealed.watermark(reader) > sequence) {
                return Ok(true);
            }
            if sequence.is_some_and(|sequence| slice.start().sequence().0 <= sequence.0.saturating_add(1)) {
                break;
            }
        }
        let mut expired = self.entries(Direction::Forward, sequence, Age::ExpiredAt(self.snapshot.now()));
        expired.seek.reader = reader;
        Ok(expired.next()?.is_some())
    }

    pub(crate) fn state(&self) -> TimelineState {
        self.state
    }

    /// Finds a live record without reading its payload.
    pub(crate) fn entry(&self, sequence: Sequence) -> Result<Option<(Slice<'a>, Entry)>> {
        let mut slices = self.slices;
        while let Some(slice) = slices.next()? {
            if slice.start().sequence() > sequence {
                continue;
            }
            let leaf = slice.seek(&Seek { from: Position::new(sequence.0, 0), ..Seek::EVERYTHING })?;
            return match leaf.unwrap_or_default().iter().find(|entry| entry.position.sequence() == sequence) {
                Some(entry) if self.snapshot.now() < entry.deadline() => {
                    Ok((!self.removals().contains(entry.position.ordinal())?).then_some((slice, *entry)))
                }
                _ => Ok(None),
            };
        }
        Ok(None)
    }

    pub(crate) fn removals(&self) -> Removals<'a> {
        Removals::new(self.snapshot, self.id)
    }

    /// The wall clock may have stepped back since records were destroyed, so it alone cannot tell.
    fn nothing_has_expired(&self) -> bool {
        self.snapshot.now().max(self.snapshot.version.destroyed_through).0 < self.state.earliest_deadline.get()
    }

    fn entries(&self, direction: Direction, beyond: Option<Sequence>, age: Age) -> Entries<'a> {
        let open = match direction {
            Direction::Forward => Position::FIRST,
            Direction::Backward => Position::LAST,
        };
        let from = match beyond {
            Some(Sequence(bound)) => direction.step(bound).map(|first| Position::new(first, open.ordinal())),
            None => Some(open),
        };
        let slices = from.map(|_| self.slices);
        Entries::new(slices, self.removals(), Seek { from: from.unwrap_or(open), direction, age, reader: None })
    }
}

/// A timeline's slices, newest first, each looked up only when it is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Slices<'a> {
    id: TimelineId,
    hash: u64,
    /// `None` once the timeline's first slice has been found.
    layers: Option<Layers<'a>>,
    found: Option<Slice<'a>>,
}

impl<'a> Slices<'a> {
    pub fn next(&mut self) -> Result<Option<Slice<'a>>> {
        if let Some(slice) = self.found.take() {
            return Ok(Some(slice));
        }
        while let Some(layer) = self.layers.as_mut().and_then(Iterator::next) {
            if let Some(slice) = layer.slice(self.id, self.hash)? {
                self.layers.take_if(|_| slice.start() == Position::FIRST);
                return Ok(Some(slice));
            }
        }
        Ok(None)
    }
}
