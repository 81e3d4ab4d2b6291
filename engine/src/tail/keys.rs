use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::OpIndex;

/// Finds the operation that set a key. The keys themselves stay in the operations.
#[derive(Default)]
pub(super) struct KeyIndex {
    latest: HashTable<Slot>,
    /// For an operation that overwrote another, that other.
    overwritten: HashMap<u32, OpIndex>,
}

struct Slot {
    hash: u64,
    at: OpIndex,
}

impl KeyIndex {
    pub fn get(&self, hash: u64, visible: OpIndex, has_key: impl Fn(OpIndex) -> bool) -> Option<OpIndex> {
        let mut at = self.latest.find(hash, |slot| slot.hash == hash && has_key(slot.at))?.at;
        while at >= visible {
            at = *self.overwritten.get(&at.0)?;
        }
        Some(at)
    }

    pub fn set(&mut self, hash: u64, at: OpIndex, has_key: impl Fn(OpIndex) -> bool) {
        match self.latest.entry(hash, |slot| slot.hash == hash && has_key(slot.at), |slot| slot.hash) {
            Entry::Occupied(mut slot) => {
                self.overwritten.insert(at.0, std::mem::replace(&mut slot.get_mut().at, at));
            }
            Entry::Vacant(slot) => {
                slot.insert(Slot { hash, at });
            }
        }
    }

    /// Undoes the latest `set` of a key.
    pub fn unset(&mut self, hash: u64, at: OpIndex) {
        let Ok(mut slot) = self.latest.find_entry(hash, |slot| slot.at == at) else { unreachable!("it was set") };
        match self.overwritten.remove(&at.0) {
            Some(previous) => slot.get_mut().at = previous,
            None => _ = slot.remove(),
        }
    }

    pub fn len(&self) -> usize {
        self.latest.len()
    }

    pub fn latest(&self) -> impl Iterator<Item = OpIndex> {
        self.latest.iter().map(|slot| slot.at)
    }
}
