use std::borrow::Cow;
use std::ops::Range;

use super::timeline::Slices;
use super::{Removals, Slice};
use crate::Result;
use crate::entry::{Direction, Entry, Position, Seek};

/// The entries that a [`Seek`] wants and that have not been removed.
pub(crate) struct Entries<'a> {
    /// Moves on with every entry, so a forged index cannot make it loop.
    pub seek: Seek,
    /// `None` to include removed entries.
    removals: Option<Removals<'a>>,
    /// The slices not yet looked up.
    older: Option<Slices<'a>>,
    /// Going forward, the slices passed on the way down to the first.
    newer: Vec<Slice<'a>>,
    slice: Option<Slice<'a>>,
    leaf: Cow<'a, [Entry]>,
    unread: Range<usize>,
    ended: bool,
}

impl<'a> Entries<'a> {
    pub(super) fn new(older: Option<Slices<'a>>, removals: Option<Removals<'a>>, seek: Seek) -> Self {
        Self { seek, removals, older, newer: Vec::new(), slice: None, leaf: Cow::default(), unread: 0..0, ended: false }
    }

    /// All of some slices, live or not. The slices come newest first, the entries oldest first.
    pub fn of_slices(slices: &[Slice<'a>]) -> Self {
        Self { newer: slices.to_vec(), ..Self::new(None, None, Seek::EVERYTHING) }
    }

    /// Where the entry returned last came from.
    pub fn slice(&self) -> &Slice<'a> {
        self.slice.as_ref().expect("an entry has been returned")
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        while !self.ended {
            let Some(index) = self.seek.next_of(&mut self.unread) else {
                self.next_leaf()?;
                continue;
            };
            let entry = self.leaf[index];
            if !self.seek.wants(&entry) {
                continue;
            }
            let ordinal = entry.position.ordinal();
            let kept = match &mut self.removals {
                Some(removals) => removals.nearest_kept(ordinal, self.seek.direction)?,
                None => Some(ordinal),
            };
            if kept == Some(ordinal) {
                self.move_to(entry.position.step(self.seek.direction));
                return Ok(Some(entry));
            }
            self.move_to(kept.map(|kept| self.seek.from.with_ordinal(kept)));
        }
        Ok(None)
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    fn move_to(&mut self, position: Option<Position>) {
        match position {
            Some(position) => self.seek.from = position,
            None => self.ended = true,
        }
    }

    fn next_leaf(&mut self) -> Result<()> {
        loop {
            if let Some(slice) = &self.slice
                && self.may_continue_in(slice)
                && let Some(leaf) = slice.seek(&self.seek)?
            {
                (self.unread, self.leaf) = (0..leaf.len(), leaf);
                return Ok(());
            }
            self.slice = self.next_slice()?;
            if self.slice.is_none() {
                self.ended = true;
                return Ok(());
            }
        }
    }

    fn may_continue_in(&self, slice: &Slice<'_>) -> bool {
        let (from, end) = (self.seek.from, slice.state().end);
        match self.seek.direction {
            Direction::Forward => from.sequence() < end.sequence() && from.ordinal() < end.ordinal(),
            Direction::Backward => from.reaches(slice.start()),
        }
    }

    fn next_slice(&mut self) -> Result<Option<Slice<'a>>> {
        if self.seek.direction == Direction::Backward {
            return self.next_older();
        }
        while let Some(slice) = self.next_older()? {
            if slice.start().sequence() <= self.seek.from.sequence() {
                self.older = None;
                return Ok(Some(slice));
            }
            self.newer.push(slice);
        }
        Ok(self.newer.pop())
    }

    fn next_older(&mut self) -> Result<Option<Slice<'a>>> {
        self.older.as_mut().map_or(Ok(None), Slices::next)
    }
}
