use std::collections::VecDeque;

use super::{Entries, Layer};
use crate::entry::{Direction, Entry};
use crate::{Error, Reader, Record, Result, Sequence};

/// Adjacent payloads are checksummed together up to this size, which is twice as fast as one by one.
const SPAN_BYTES: u32 = 4 << 10;
/// Payloads are prefetched this many records ahead, so that waiting for memory overlaps with checksumming.
const AHEAD_MAX: usize = 12;

/// Live records of a [`Timeline`](crate::Timeline), in one direction. It ends after an error.
///
/// Stretches of removed, expired or invisible records are passed over without being visited.
pub struct Records<'a> {
    entries: Entries<'a>,
    ahead: VecDeque<Upcoming<'a>>,
    /// What stopped the look ahead. It is reported only if the caller reads that far.
    error: Option<Error>,
}

struct Upcoming<'a> {
    layer: Layer<'a>,
    entry: Entry,
    /// The payload, once it has been checked.
    checked: Option<&'a [u8]>,
}

impl<'a> Records<'a> {
    pub(super) fn new(entries: Entries<'a>) -> Self {
        Self { entries, ahead: VecDeque::new(), error: None }
    }

    /// Leaves out the records whose audience does not include `reader`.
    pub fn visible_to(mut self, reader: Reader) -> Self {
        self.entries.seek.reader = Some(reader);
        self.ahead.retain(|upcoming| upcoming.entry.audience.includes(reader));
        self
    }

    /// Goes one further ahead each time, so that a caller who wants one record does not pay for many.
    fn look_ahead(&mut self) {
        for _ in self.ahead.len()..AHEAD_MAX.min(self.ahead.len() + 2) {
            match self.entries.next() {
                Ok(Some(entry)) => {
                    let layer = self.entries.slice().layer();
                    layer.prefetch(entry.payload);
                    self.ahead.push_back(Upcoming { layer, entry, checked: None });
                }
                Ok(None) => break,
                Err(error) => {
                    self.entries.end();
                    self.error = Some(error);
                }
            }
        }
    }

    /// Checks a payload along with as many of the upcoming ones as adjoin it.
    fn check_span(&mut self, first: &Upcoming<'a>) -> Result<&'a [u8]> {
        let (mut span, mut others) = (first.entry.payload, 0);
        for next in self.ahead.iter().take_while(|next| next.layer.is(first.layer)) {
            let longer = match self.entries.seek.direction {
                Direction::Forward => span.followed_by(next.entry.payload),
                Direction::Backward => next.entry.payload.followed_by(span),
            };
            let Some(longer) = longer.filter(|longer| longer.len <= SPAN_BYTES) else { break };
            (span, others) = (longer, others + 1);
        }
        // Damage to a neighbour spoils the span, but must not keep this record from being served.
        let Ok(bytes) = first.layer.payload(span) else { return first.layer.payload(first.entry.payload) };
        let part = |entry: &Entry| {
            &bytes[(entry.payload.offset.get() - span.offset.get()) as usize..][..entry.payload.len.get() as usize]
        };
        self.ahead.iter_mut().take(others).for_each(|next| next.checked = Some(part(&next.entry)));
        Ok(part(&first.entry))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<(Sequence, Record<'a>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.look_ahead();
        let Some(next) = self.ahead.pop_front() else { return self.error.take().map(Err) };
        let payload = next.checked.map_or_else(|| self.check_span(&next), Ok).inspect_err(|_| {
            self.entries.end();
            (self.ahead, self.error) = Default::default();
        });
        Some(payload.map(|payload| (next.entry.position.sequence(), next.entry.record(payload))))
    }
}
