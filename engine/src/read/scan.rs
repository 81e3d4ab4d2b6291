use super::{Merge, Snapshot};
use crate::Result;
use crate::cell::Cell;
use crate::key::{Key, Keyspace};

/// The keys of a table that share a prefix, with their values, in ascending order. Made by [`Snapshot::scan`].
///
/// Deleted and expired keys cost a step each until a merge drops them. For an order whose members keep moving, use a
/// timeline, which skips removed records in bulk.
pub struct Scan<'a> {
    snapshot: &'a Snapshot,
    keyspace: Keyspace,
    prefix: Key,
    state: State<'a>,
}

enum State<'a> {
    Before(Key),
    Reading(Merge<'a, &'a [u8], Cell<'a>>),
    Ended,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, keyspace: Keyspace, prefix: &[u8]) -> Self {
        let prefix = keyspace.key(&[prefix]);
        Self { snapshot, keyspace, state: State::Before(prefix.clone()), prefix }
    }

    /// Leaves out the keys below this one.
    pub fn starting_at(self, key: &[u8]) -> Self {
        Self { state: State::Before(self.keyspace.key(&[key]).max(self.prefix.clone())), ..self }
    }

    fn advance(&mut self) -> Result<Option<(&'a [u8], &'a [u8])>> {
        if let State::Before(start) = &self.state {
            let sources = self.snapshot.layers().map(|layer| layer.cells_from(self.keyspace, start));
            self.state = State::Reading(Merge::new(sources)?);
        }
        let State::Reading(merge) = &mut self.state else { return Ok(None) };
        while let Some((key, cells)) = merge.next()?.filter(|(key, _)| key.starts_with(&self.prefix)) {
            if let Some(value) = cells[0].value_at(self.snapshot.now()) {
                return Ok(Some((&key[Keyspace::PREFIX_BYTES..], value)));
            }
        }
        Ok(None)
    }
}

impl<'a> Iterator for Scan<'a> {
    type Item = Result<(&'a [u8], &'a [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.state = State::Ended;
        }
        item
    }
}
