//! Reports of posts: one timeline for the whole relay, and a table that finds an account's report of a post.

use relayline_engine::{Record, Sequence, Snapshot, TimelineId, Transaction, UnixSeconds};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{PostKey, REPORT_SPACE, REPORTERS, damaged, view};
use crate::meshline::{AccountId, DeviceId, Result};

/// For one post. The commit that ends the post removes them all.
pub(super) const REPORTERS_MAX: u16 = 1000;

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Header {
    post: PostKey,
    magic: U32,
    account: [u8; 20],
    device: [u8; 16],
    accepted_at: U64,
}

pub struct StoredReport<'a> {
    pub number: Sequence,
    pub post: PostKey,
    pub account: AccountId,
    pub device: DeviceId,
    pub accepted_at: UnixSeconds,
    pub reason: &'a str,
}

fn timeline() -> TimelineId {
    TimelineId::new(REPORT_SPACE, [])
}

/// Stores a report, and says whether it replaced one.
pub(super) fn replace(
    tx: &mut Transaction,
    post: PostKey,
    (account, device): (AccountId, DeviceId),
    reason: &str,
    deadline: UnixSeconds,
) -> Result<bool> {
    let (key, accepted_at) = (post.with(&account.script_hash), tx.now().0.into());
    let earlier = view::<U64>(tx, REPORTERS, &key)?.map(|number| Sequence(number.get()));
    tx.remove_all(timeline(), earlier)?;
    let header =
        Header { post, magic: account.magic.into(), account: account.script_hash, device: device.0, accepted_at };
    let payload = [header.as_bytes(), reason.as_bytes()].concat();
    let number = tx.append(timeline(), Record { deadline, ..Record::new(&payload) })?;
    tx.put_until(REPORTERS, &key, &number.0.to_le_bytes(), deadline)?;
    Ok(earlier.is_some())
}

/// Removes all reports of a post.
pub(super) fn remove(tx: &mut Transaction, post: PostKey) -> Result<()> {
    let numbers = tx.scan(REPORTERS, post.as_bytes()).map(|entry| {
        let number = U64::read_from_bytes(entry?.1).map_err(|_| damaged("report number"))?;
        Ok(Sequence(number.get()))
    });
    let numbers: Vec<_> = numbers.collect::<Result<_>>()?;
    tx.remove_all(timeline(), numbers)?;
    Ok(())
}

/// The reports above a number, oldest first.
pub fn after(snapshot: &Snapshot, number: Option<Sequence>) -> Result<impl Iterator<Item = Result<StoredReport<'_>>>> {
    Ok(snapshot.timeline(timeline())?.after(number).map(|record| {
        let (number, record) = record?;
        let (header, reason) = Header::ref_from_prefix(record.payload).map_err(|_| damaged("report"))?;
        Ok(StoredReport {
            number,
            post: header.post,
            account: AccountId { magic: header.magic.get(), script_hash: header.account },
            device: DeviceId(header.device),
            accepted_at: UnixSeconds(header.accepted_at.get()),
            reason: str::from_utf8(reason).map_err(|_| damaged("report"))?,
        })
    }))
}
