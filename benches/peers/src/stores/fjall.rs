use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fjall::config::CompressionPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode};

use super::{Mailboxes, Work, record_key, stored_number};
use crate::common::{Account, Message, PAGE_RECORDS};

/// Room for all the data, as the page cache gives the mapped stores.
const CACHE_BYTES: u64 = 4 << 30;

struct Fjall {
    database: Database,
    records: Keyspace,
    seen: Keyspace,
    heads: Keyspace,
}

pub fn open(path: &Path, separate_values: bool, work: Work<'_>) -> Result<()> {
    let database = Database::builder(path).cache_size(CACHE_BYTES).open()?;
    // Ciphertext does not compress, so trying would only cost fjall time.
    let options = || KeyspaceCreateOptions::default().data_block_compression_policy(CompressionPolicy::disabled());
    let blobs = KvSeparationOptions::default().separation_threshold(512).compression(fjall::CompressionType::None);
    work(&mut Fjall {
        records: database.keyspace("records", || options().with_kv_separation(separate_values.then_some(blobs)))?,
        seen: database.keyspace("seen", options)?,
        heads: database.keyspace("heads", options)?,
        database,
    })
}

impl Mailboxes for Fjall {
    fn deliver(&mut self, batch: &[Message<'_>]) -> Result<()> {
        let mut writes = self.database.batch().durability(Some(PersistMode::SyncData));
        let mut heads = HashMap::new();
        for message in batch {
            if self.seen.contains_key(message.key)? {
                continue;
            }
            let next = match heads.entry(message.to) {
                Entry::Occupied(head) => head.into_mut(),
                Entry::Vacant(head) => head.insert(stored_number(self.heads.get(message.to)?.as_deref())?),
            };
            writes.insert(&self.seen, message.key, message.receipt);
            writes.insert(&self.records, record_key(message.to, *next), message.payload);
            *next += 1;
        }
        heads.into_iter().for_each(|(account, next)| writes.insert(&self.heads, account, next.to_le_bytes()));
        Ok(writes.commit()?)
    }

    fn read_page(&self, account: Account, first: u64, out: &mut Vec<u8>) -> Result<()> {
        for item in self.records.range(record_key(account, first)..record_key(account, u64::MAX)).take(PAGE_RECORDS) {
            out.extend_from_slice(&item.value()?);
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        while self.database.outstanding_flushes() + self.database.active_compactions() > 0 {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}
