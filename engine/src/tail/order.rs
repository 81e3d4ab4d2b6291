use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use foldhash::HashMap;

use super::{OpIndex, Tail};
use crate::key::Keyspace;
use crate::log::Op;

/// The order of a tail's keys. Scans bring it up to date, so tables that are only looked up cost the writer no sorting.
#[derive(Default)]
pub(super) struct KeyOrder(HashMap<Keyspace, Sorted>);

#[derive(Default)]
struct Sorted {
    /// Every key ever set, even by a transaction that rolled back, with an operation that spells it.
    keys: BTreeMap<Box<[u8]>, OpIndex>,
    covered: OpIndex,
}

impl KeyOrder {
    pub fn first_from(&mut self, tail: &Tail, keyspace: Keyspace, start: &[u8]) -> Option<OpIndex> {
        let sorted = self.0.entry(keyspace).or_default();
        let len = tail.len();
        for at in (sorted.covered.0..len.0).map(OpIndex) {
            if let Op::Set { key, .. } = tail.op(at)
                && Keyspace::of(key) == Some(keyspace)
            {
                sorted.keys.insert(key.into(), at);
            }
        }
        sorted.covered = len;
        self.first(keyspace, Included(start))
    }

    pub fn after(&self, keyspace: Keyspace, key: &[u8]) -> Option<OpIndex> {
        self.first(keyspace, Excluded(key))
    }

    fn first(&self, keyspace: Keyspace, start: Bound<&[u8]>) -> Option<OpIndex> {
        self.0.get(&keyspace)?.keys.range::<[u8], _>((start, Unbounded)).next().map(|(_, &at)| at)
    }
}
