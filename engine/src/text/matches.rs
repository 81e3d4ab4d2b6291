use std::collections::BinaryHeap;
use std::collections::VecDeque;
use std::collections::binary_heap::PeekMut;

use memchr::memmem::Finder;

use super::postings::Candidates;
use super::{DocumentId, Part, TextKey, fold};
use crate::disk::MappedFile;
use crate::read::{Liveness, Slice};
use crate::tail::TailView;
use crate::{Result, Timeline, TimelineId};

/// Candidate blocks are prefetched this far ahead.
const AHEAD_BLOCKS: usize = 4;

/// The keys of the live records that contain a query, highest first. Made by [`Timeline::search`].
///
/// It does only the work that the keys taken from it need, and ends after an error.
pub struct Matches<'a> {
    query: Query,
    liveness: Liveness<'a>,
    sources: Vec<Source<'a>>,
    /// For each source with more to give, a key that none of its further matches is above.
    bounds: BinaryHeap<(TextKey, usize)>,
}

struct Query {
    folded: String,
    finder: Finder<'static>,
    before: Option<TextKey>,
}

struct Source<'a> {
    /// Ascending, and all above those not found yet.
    found: Vec<DocumentId>,
    rest: Rest<'a>,
}

enum Rest<'a> {
    Tail(TailView<'a>, TimelineId),
    Unopened(&'a MappedFile, &'a Part),
    Open { file: &'a MappedFile, part: &'a Part, candidates: Candidates<'a>, ahead: VecDeque<u32> },
    Nothing,
}

impl<'a> Matches<'a> {
    pub(crate) fn new(timeline: &Timeline<'a>, query: &str, before: Option<TextKey>) -> Result<Self> {
        let folded = fold(query);
        let query = Query { finder: Finder::new(&folded).into_owned(), folded, before };
        let mut matches = Self { query, liveness: timeline.liveness(), sources: Vec::new(), bounds: BinaryHeap::new() };
        let mut slices = timeline.slices();
        while let Some(slice) = slices.next()?.filter(|_| !matches.query.folded.is_empty()) {
            match slice {
                Slice::Tail { tail, id, .. } => matches.add(TextKey(u64::MAX), Rest::Tail(tail, id)),
                Slice::Run(slice) => {
                    for part in slice.parts.iter().filter(|part| before.is_none_or(|key| part.first_key < key.0)) {
                        matches.add(TextKey(part.last_key.get()), Rest::Unopened(&slice.run.file, part));
                    }
                }
            }
        }
        Ok(matches)
    }

    fn add(&mut self, bound: TextKey, rest: Rest<'a>) {
        self.bounds.push((bound, self.sources.len()));
        self.sources.push(Source { found: Vec::new(), rest });
    }

    fn advance(&mut self) -> Result<Option<TextKey>> {
        while let Some(mut top) = self.bounds.peek_mut() {
            let source = &mut self.sources[top.1];
            // A match may leave only while its source's bound is exactly its key, and the highest of all bounds.
            if let Some(id) = source.found.pop_if(|id| id.key == top.0) {
                if self.liveness.includes(id.ordinal)? {
                    return Ok(Some(id.key));
                }
                continue;
            }
            match source.peek(&self.query)? {
                Some(key) => top.0 = key,
                None => _ = PeekMut::pop(top),
            }
        }
        Ok(None)
    }
}

impl Iterator for Matches<'_> {
    type Item = Result<TextKey>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.bounds.clear()).transpose()
    }
}

impl Source<'_> {
    /// The key of the next match.
    fn peek(&mut self, query: &Query) -> Result<Option<TextKey>> {
        while self.found.is_empty() && !matches!(self.rest, Rest::Nothing) {
            self.step(query)?;
        }
        Ok(self.found.last().map(|id| id.key))
    }

    fn step(&mut self, query: &Query) -> Result<()> {
        let found =
            |id: DocumentId| self.found.extend(Some(id).filter(|id| query.before.is_none_or(|key| id.key < key)));
        match &mut self.rest {
            Rest::Tail(tail, id) => {
                tail.find(*id, &query.finder, found);
                self.found.sort_unstable();
                self.rest = Rest::Nothing;
            }
            Rest::Unopened(file, part) => {
                let candidates = part.candidates(file, &query.folded, query.before)?;
                self.rest = Rest::Open { file, part, candidates, ahead: VecDeque::new() };
            }
            Rest::Open { file, part, candidates, ahead } => {
                for number in candidates.take(AHEAD_BLOCKS - ahead.len()) {
                    let block = part.locate(file, number)?;
                    file.prefetch(block.offset.get(), block.len.get());
                    ahead.push_back(number);
                }
                match ahead.pop_front() {
                    Some(number) => {
                        part.block(file, number)?.find(&query.finder, found).ok_or_else(|| part.malformed(file))?
                    }
                    None => self.rest = Rest::Nothing,
                }
            }
            Rest::Nothing => {}
        }
        Ok(())
    }
}
