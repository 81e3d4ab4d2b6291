//! A mailbox with two devices: duplicate detection, per-device visibility and paging.
//!
//! Run it with `cargo run -p relayline-engine --example mailbox`.

use std::num::NonZeroU16;
use std::time::Duration;

use relayline_engine::{Audience, Reader, Record, Result, Store, Table, TimelineId};

const SEEN: Table = Table(0);
const RETENTION: Duration = Duration::from_hours(30 * 24);
const PHONE: Reader = Reader(NonZeroU16::new(1).unwrap());
const LAPTOP: Reader = Reader(NonZeroU16::new(2).unwrap());

/// Says whether the message was new. The check and both writes are one transaction.
fn deliver(store: &Store, mailbox: TimelineId, id: &str, text: &str, audience: Audience) -> Result<bool> {
    store.write(|tx| {
        if tx.get(SEEN, id.as_bytes())?.is_some() {
            return Ok(false);
        }
        let deadline = tx.now() + RETENTION;
        tx.put_until(SEEN, id.as_bytes(), b"", deadline)?;
        tx.append(mailbox, Record { payload: text.as_bytes(), deadline, audience })?;
        Ok(true)
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let mailbox = TimelineId::new(0, *b"inbox");
    let phone_only = Audience::of([PHONE]).expect("one reader is an audience");

    let store = Store::open(&folder)?;
    for (id, text, audience) in [
        ("a", "for every device", Audience::EVERYONE),
        ("b", "for the phone", phone_only),
        ("a", "for every device", Audience::EVERYONE),
    ] {
        let is_new = deliver(&store, mailbox, id, text, audience)?;
        println!("message {id}: {}", if is_new { "stored" } else { "duplicate" });
    }
    store.close()?;

    let store = Store::open(&folder)?;
    let snapshot = store.snapshot();
    for (name, reader) in [("phone", PHONE), ("laptop", LAPTOP)] {
        for item in snapshot.timeline(mailbox)?.after(None).visible_to(reader).take(100) {
            let (sequence, record) = item?;
            println!("{name} reads {}: {}", sequence.0, str::from_utf8(record.payload)?);
        }
    }
    Ok(())
}
