//! The embedded stores, behind one interface. Each syncs before it returns from a write.

mod fjall;
mod lmdb;
mod relayline;

use std::path::Path;

use anyhow::Result;

use crate::common::{Account, Message};

pub trait Mailboxes {
    /// For each message: look for a duplicate, then store its key, its record and the new head. One commit.
    fn deliver(&mut self, batch: &[Message<'_>]) -> Result<()>;
    /// Copies a page of payloads into `out`.
    fn read_page(&self, account: Account, first: u64, out: &mut Vec<u8>) -> Result<()>;
    /// Work that counts as part of writing. Only Relayline is charged for any.
    fn finish_writing(&mut self) -> Result<()> {
        Ok(())
    }
    /// Waits for background work, untimed, so that it does not slow the reads.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

pub type Work<'a> = &'a mut dyn FnMut(&mut dyn Mailboxes) -> Result<()>;
/// Makes a store in an empty folder and lends it out.
pub type Open = fn(&Path, Work<'_>) -> Result<()>;

/// Relayline comes first.
pub const ALL: [(&str, Open); 4] = [
    ("Relayline", relayline::open),
    ("fjall", |path, work| fjall::open(path, false, work)),
    ("fjall, blobs", |path, work| fjall::open(path, true, work)),
    ("LMDB", lmdb::open),
];

fn record_key(account: Account, sequence: u64) -> [u8; 28] {
    let mut key = [0; 28];
    key[..20].copy_from_slice(&account);
    key[20..].copy_from_slice(&sequence.to_be_bytes());
    key
}

fn stored_number(bytes: Option<&[u8]>) -> Result<u64> {
    Ok(bytes.map(<[u8; 8]>::try_from).transpose()?.map_or(0, u64::from_le_bytes))
}
