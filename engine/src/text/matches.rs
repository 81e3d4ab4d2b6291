use std::collections::{BinaryHeap, VecDeque};

use memchr::memmem::Finder;

use super::candidates::Candidates;
use super::part::OpenPart;
use super::plan::Plan;
use super::{DocumentId, Part, TextKey, fold};
use crate::disk::{BlockRef, MappedFile};
use crate::read::{Liveness, Slice};
use crate::tail::TailView;
use crate::{Result, Timeline, TimelineId};

/// Candidates are prefetched up to this far ahead.
const AHEAD_MAX: usize = 8;

/// The keys of the live records that contain a query, highest first. Made by [`Timeline::search`].
///
/// It does only the work that the keys taken from it need, and ends after an error.
pub struct Matches<'a> {
    /// `None` if it is empty.
    query: Option<Query>,
    liveness: Liveness<'a>,
    sources: Vec<Source<'a>>,
    /// The source being read. Keys of different sources seldom interleave, so it seldom changes.
    current: Option<usize>,
    /// For each other source with more to give, a key that none of its further matches is above.
    waiting: BinaryHeap<(TextKey, usize)>,
}

struct Query {
    finder: Finder<'static>,
    plan: Plan,
    before: Option<TextKey>,
}

struct Source<'a> {
    /// Ascending, and above all that `rest` has.
    found: Vec<DocumentId>,
    rest: Rest<'a>,
}

enum Rest<'a> {
    Tail(TailView<'a>, TimelineId),
    Unopened(&'a MappedFile, &'a Part),
    Open(Box<PartSearch<'a>>),
    Nothing,
}

impl<'a> Matches<'a> {
    pub(crate) fn new(timeline: &Timeline<'a>, query: &str, before: Option<TextKey>) -> Result<Self> {
        let folded = fold(query);
        let query = Plan::new(&folded).map(|plan| Query { finder: Finder::new(&folded).into_owned(), plan, before });
        let (sources, waiting) = (Vec::with_capacity(8), BinaryHeap::with_capacity(8));
        let mut matches = Self { query, liveness: timeline.liveness(), sources, current: None, waiting };
        let mut slices = timeline.slices();
        while let Some(slice) = slices.next()? {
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
        self.waiting.push((bound, self.sources.len()));
        self.sources.push(Source { found: Vec::new(), rest });
    }

    fn advance(&mut self) -> Result<Option<TextKey>> {
        let Some(query) = &mut self.query else { return Ok(None) };
        while let Some(index) = self.current.take().or_else(|| self.waiting.pop().map(|(_, index)| index)) {
            let source = &mut self.sources[index];
            let Some(id) = source.next(query)? else { continue };
            if self.waiting.peek().is_some_and(|&(bound, _)| bound > id.key) {
                source.found.push(id);
                self.waiting.push((id.key, index));
                continue;
            }
            self.current = Some(index);
            if self.liveness.includes(id.ordinal)? {
                return Ok(Some(id.key));
            }
        }
        Ok(None)
    }
}

impl Iterator for Matches<'_> {
    type Item = Result<TextKey>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.query = None).transpose()
    }
}

impl Source<'_> {
    fn next(&mut self, query: &mut Query) -> Result<Option<DocumentId>> {
        while self.found.is_empty() {
            match &mut self.rest {
                Rest::Tail(tail, id) => {
                    let is_wanted = |id: &DocumentId| query.before.is_none_or(|key| id.key < key);
                    tail.find(*id, &query.finder, |id| self.found.extend(Some(id).filter(is_wanted)));
                    self.found.sort_unstable();
                    self.rest = Rest::Nothing;
                }
                Rest::Unopened(file, part) => {
                    let mut part = part.open(file)?;
                    let age = part.first_age_below(query.before)?;
                    let Some(candidates) = Candidates::new(&part, &mut query.plan, age)? else { break };
                    self.rest = Rest::Open(Box::new(PartSearch { part, candidates, ahead: VecDeque::new(), depth: 2 }));
                }
                Rest::Open(search) => return search.next(&query.finder),
                Rest::Nothing => break,
            }
        }
        Ok(self.found.pop())
    }
}

struct PartSearch<'a> {
    part: OpenPart<'a>,
    candidates: Candidates<'a>,
    /// Candidates whose texts have been prefetched.
    ahead: VecDeque<(u32, BlockRef)>,
    /// How many to prefetch. It grows with matches, since after a miss a further list may rule the others out.
    depth: usize,
}

impl PartSearch<'_> {
    #[inline]
    fn next(&mut self, finder: &Finder<'_>) -> Result<Option<DocumentId>> {
        let Self { part, candidates, ahead, depth } = self;
        if candidates.are_matches {
            return candidates.next().map(|age| part.id(age)).transpose();
        }
        loop {
            for (age, text) in candidates.take(*depth - ahead.len()).map(|age| (age, part.locate_text(age))) {
                part.file.prefetch(text.offset.get(), text.len.get());
                ahead.push_back((age, text));
            }
            let Some((age, text)) = ahead.pop_front() else { return Ok(None) };
            if finder.find(part.file.small_block(text)?).is_some() {
                *depth = AHEAD_MAX.min(*depth * 2);
                return part.id(age).map(Some);
            }
            candidates.missed(part)?;
        }
    }
}
