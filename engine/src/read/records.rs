use super::Entries;
use crate::entry::{Direction, Entry};
use crate::{Reader, Record, Result, Sequence};

/// Adjacent payloads are checksummed together up to about this size, which is twice as fast as one by one.
const SPAN_BYTES: u32 = 4 << 10;
/// Payloads are asked for this many records ahead, so that waiting for memory overlaps with checksumming.
const PREFETCH_RECORDS: usize = 8;

/// Live records of a [`Timeline`](crate::Timeline), in one direction. It ends after an error.
///
/// Stretches of removed, expired or invisible records are passed over without being visited.
pub struct Records<'a> {
    entries: Entries<'a>,
    span: Option<Span<'a>>,
    /// How many upcoming entries have been prefetched.
    prefetched: usize,
}

/// The payloads of neighbouring entries, checked already.
struct Span<'a> {
    bytes: &'a [u8],
    offset: u32,
    /// The ordinal of the entry farthest along.
    through: u64,
}

impl<'a> Records<'a> {
    pub(super) fn new(entries: Entries<'a>) -> Self {
        Self { entries, span: None, prefetched: 0 }
    }

    /// Leaves out the records whose audience does not include `reader`.
    pub fn visible_to(mut self, reader: Reader) -> Self {
        self.entries.seek.reader = Some(reader);
        self
    }

    fn advance(&mut self) -> Result<Option<(Sequence, Record<'a>)>> {
        let Some(entry) = self.entries.next()? else { return Ok(None) };
        self.prefetch();
        let payload = match self.in_span(&entry) {
            Some(payload) => payload,
            None => {
                self.span = self.span_from(&entry);
                // Damage to a neighbour spoils the span, but must not keep this record from being served.
                self.in_span(&entry).map_or_else(|| self.entries.slice().payload(entry.payload), Ok)?
            }
        };
        Ok(Some((entry.position.sequence(), entry.record(payload))))
    }

    fn prefetch(&mut self) {
        self.prefetched = self.prefetched.saturating_sub(1);
        while self.prefetched < PREFETCH_RECORDS
            && let Some(entry) = self.entries.upcoming(self.prefetched)
        {
            self.entries.slice().prefetch(entry.payload);
            self.prefetched += 1;
        }
    }

    fn in_span(&self, entry: &Entry) -> Option<&'a [u8]> {
        let ordinal = entry.position.ordinal();
        let span = self.span.as_ref().filter(|span| match self.entries.seek.direction {
            Direction::Forward => ordinal <= span.through,
            Direction::Backward => ordinal >= span.through,
        })?;
        let start = entry.payload.offset.get().checked_sub(span.offset)?;
        span.bytes.get(start as usize..)?.get(..entry.payload.len.get() as usize)
    }

    fn span_from(&self, first: &Entry) -> Option<Span<'a>> {
        let (mut joined, mut last) = (first.payload, first);
        for next in (0..).map_while(|skip| self.entries.upcoming(skip)) {
            let longer = match self.entries.seek.direction {
                Direction::Forward => joined.followed_by(next.payload),
                Direction::Backward => next.payload.followed_by(joined),
            };
            let Some(longer) = longer.filter(|longer| longer.len <= SPAN_BYTES) else { break };
            (joined, last) = (longer, next);
        }
        let bytes = self.entries.slice().payload(joined).ok()?;
        Some(Span { bytes, offset: joined.offset.get(), through: last.position.ordinal() })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<(Sequence, Record<'a>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.entries.end()).transpose()
    }
}
