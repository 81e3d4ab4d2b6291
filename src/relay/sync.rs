//! `message.timeline.sync`. A page is copied together from stored bytes, without parsing any.

use std::collections::BTreeMap;

use relayline_engine::{Sequence, Snapshot};

use super::call::PageReader;
use super::store::certificates;
use super::store::mailbox::{self, Entry};
use super::{Call, Session};
use crate::meshline::{MESSAGE_BYTES_MAX, Object, Rejection, Result, write_list};

const ENTRIES_DEFAULT: usize = 100;
const ENTRIES_MAX: usize = 500;
/// The page's own punctuation, and a JSON-RPC response whose 128-byte id is all escapes.
const WRAPPER_BYTES_MAX: usize = 1024;

pub fn sync(_: &Call, params: &Object) -> Result<PageReader> {
    let after = match params.optional("after", Object::integer)? {
        None | Some(-1) => None,
        Some(after) => Some(Sequence(after.try_into().map_err(|_| out_of_range())?)),
    };
    let limit = match params.optional("limit", Object::integer)? {
        None => ENTRIES_DEFAULT,
        Some(..=0) => return Err(Rejection::bad_request("`limit` must be positive")),
        Some(limit) => limit.min(ENTRIES_MAX as i64) as usize,
    };
    Ok(Box::new(move |snapshot, session| read_page(snapshot, session, after, limit)))
}

fn out_of_range() -> Rejection {
    Rejection::bad_request("`after` must lie between -1 and the head of the timeline")
}

fn read_page(snapshot: &Snapshot, session: &Session, after: Option<Sequence>, limit: usize) -> Result<Vec<u8>> {
    let (timeline, reader) = (snapshot.timeline(mailbox::of(session.account))?, session.device()?.reader);
    if after > timeline.head() {
        return Err(out_of_range());
    }
    let (mut entries, mut signers) = (Vec::new(), BTreeMap::new());
    let (mut bytes, mut has_more) = (WRAPPER_BYTES_MAX, false);
    for record in timeline.after(after).visible_to(reader) {
        let (sequence, record) = record?;
        let entry = Entry::decode(sequence, record.payload, reader)?;
        let is_new_signer = !signers.contains_key(&entry.signer);
        let certificate = is_new_signer.then(|| certificates::get(snapshot, entry.signer)).transpose()?;
        let grown = bytes + entry.bytes_max() + certificate.map_or(0, |certificate| certificate.len() + 1);
        if entries.len() == limit || grown > MESSAGE_BYTES_MAX {
            has_more = true;
            break;
        }
        bytes = grown;
        signers.extend(certificate.map(|certificate| (entry.signer, certificate)));
        entries.push(entry);
    }

    let mut page = Vec::with_capacity(bytes);
    page.extend_from_slice(br#"{"certificates":"#);
    write_list(*b"[]", signers.values(), |certificate, page| page.extend_from_slice(certificate), &mut page);
    page.extend_from_slice(if has_more { br#","has_more":true"# } else { br#","has_more":false"# });
    if timeline.expired_after(after, reader)? {
        page.extend_from_slice(br#","has_retention_gap":true"#);
    }
    page.extend_from_slice(br#","items":"#);
    write_list(*b"[]", entries.iter(), Entry::write, &mut page);
    page.push(b'}');
    Ok(page)
}
