//! Which documents of a part are worth reading for a query, newest first.

use super::part::{List, OpenPart};
use super::postings::Postings;
use super::trigram::Trigram;
use crate::Result;

/// The most trigrams of a query that are looked up.
const LOOKUPS_MAX: usize = 8;
/// Reading this many documents costs no more than looking up another trigram.
const FEW_DOCUMENTS: u32 = 8;
/// Opening a list costs about as much as reading one document for this many of its entries.
const ENTRIES_PER_DOCUMENT: u32 = 1024;
/// Beyond this many lists, a short query that they show to be common is answered sooner by reading the documents.
const UNION_LISTS: usize = 100;
/// A union is worked out this many words of 64 documents at a time.
const WINDOW_WORDS: usize = 8;

/// What a query needs from a dictionary. It is the same for every part.
pub(super) enum Plan {
    /// A match has all of these, and more.
    All(Vec<Trigram>),
    /// A match is what has this one.
    One(Trigram),
    /// A match is what has some trigram that starts with this one.
    Prefix(Trigram),
}

impl Plan {
    /// `None` for an empty query.
    pub fn new(folded: &str) -> Option<Self> {
        let mut whole: Vec<_> = Trigram::all_of(folded).filter(|trigram| trigram.is_whole()).collect();
        if whole.is_empty() {
            return Trigram::all_of(folded).next().map(Self::Prefix);
        }
        if let [only] = whole[..]
            && only.utf8(&mut [0; _]).len() == folded.len()
        {
            return Some(Self::One(only));
        }
        // Evenly spread, since neighbouring trigrams tend to occur together and so rule out little more.
        let mut keeps = (0..whole.len().div_ceil(LOOKUPS_MAX)).map(|index| index == 0).cycle();
        whole.retain(|_| keeps.next() == Some(true));
        Some(Self::All(whole))
    }
}

pub(super) struct Candidates<'a> {
    /// Whether every candidate is sure to match.
    pub are_matches: bool,
    /// Younger documents have been dealt with.
    age: u32,
    documents: u32,
    source: Source<'a>,
}

enum Source<'a> {
    /// The documents that are in all open lists, the first of which is the shortest.
    Intersection { open: Vec<Postings<'a>>, unopened: Vec<List<'a>>, misses: u32 },
    /// The documents that are in any list. Those of the window that ends at `window_end` are in `bits`.
    Union { lists: Vec<Postings<'a>>, bits: [u64; WINDOW_WORDS], window_end: u32 },
}

impl<'a> Candidates<'a> {
    /// `None` if the dictionary alone shows that there are none.
    pub fn new(part: &OpenPart<'a>, plan: &Plan) -> Result<Option<Self>> {
        let source = match plan {
            _ if part.part.dictionary.is_empty() => Some(Source::everything()),
            Plan::All(trigrams) => Source::intersection(part, trigrams)?,
            Plan::One(trigram) => Source::intersection(part, &[*trigram])?,
            Plan::Prefix(prefix) => Source::union(part, prefix.utf8(&mut [0; _]))?,
        };
        Ok(source.map(|source| {
            let has_lists = !matches!(&source, Source::Intersection { open, .. } if open.is_empty());
            Self { are_matches: has_lists && !matches!(plan, Plan::All(_)), age: 0, documents: part.len(), source }
        }))
    }

    pub fn starting_at(self, age: u32) -> Self {
        Self { age, ..self }
    }

    /// Notes that a candidate did not match. Once misses have cost as much as another list would, that is opened.
    pub fn missed(&mut self, part: &OpenPart<'a>) -> Result<()> {
        if let Source::Intersection { open, unopened, misses } = &mut self.source {
            *misses += 1;
            if let Some(list) = unopened.pop_if(|list| list.count / ENTRIES_PER_DOCUMENT + 1 < *misses) {
                open.push(part.postings(list)?);
                *misses = 0;
            }
        }
        Ok(())
    }
}

impl Iterator for Candidates<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let age = match &mut self.source {
            Source::Intersection { open, .. } => first_in_all(open, self.age),
            Source::Union { lists, bits, window_end } => first_in_any(lists, bits, window_end, self.age),
        };
        self.age = age.saturating_add(1);
        (age < self.documents).then_some(age)
    }
}

impl<'a> Source<'a> {
    fn everything() -> Self {
        Self::Intersection { open: Vec::new(), unopened: Vec::new(), misses: 0 }
    }

    fn intersection(part: &OpenPart<'a>, trigrams: &[Trigram]) -> Result<Option<Self>> {
        let mut unopened = Vec::with_capacity(trigrams.len());
        for trigram in trigrams {
            let Some(value) = part.part.dictionary.get(part.file, trigram.utf8(&mut [0; _]))? else { return Ok(None) };
            let list = part.list(value)?;
            unopened.push(list);
            if list.count <= FEW_DOCUMENTS {
                break;
            }
        }
        unopened.sort_unstable_by_key(|list| std::cmp::Reverse(list.count));
        let open = unopened.pop().map(|shortest| part.postings(shortest)).into_iter().collect::<Result<_>>()?;
        Ok(Some(Self::Intersection { open, unopened, misses: 0 }))
    }

    fn union(part: &OpenPart<'a>, prefix: &[u8]) -> Result<Option<Self>> {
        let (mut found, mut entries) = (Vec::new(), 0u32);
        for item in part.part.dictionary.iter_from(part.file, prefix)? {
            let (trigram, value) = item?;
            if !trigram.starts_with(prefix) {
                break;
            }
            let list = part.list(value)?;
            found.push(list);
            entries = entries.saturating_add(list.count);
            if found.len() > UNION_LISTS && entries > part.len() / 4 {
                return Ok(Some(Self::everything()));
            }
        }
        let lists: Vec<_> = found.into_iter().map(|list| part.postings(list)).collect::<Result<_>>()?;
        Ok((!lists.is_empty()).then_some(Self::Union { lists, bits: [0; _], window_end: 0 }))
    }
}

#[inline]
fn first_in_all(lists: &mut [Postings<'_>], mut age: u32) -> u32 {
    let Some((shortest, others)) = lists.split_first_mut() else { return age };
    loop {
        age = shortest.seek(age);
        match others.iter_mut().map(|list| list.seek(age)).find(|&found| found != age) {
            Some(later) => age = later,
            None => return age,
        }
    }
}

fn first_in_any(lists: &mut [Postings<'_>], bits: &mut [u64; WINDOW_WORDS], window_end: &mut u32, age: u32) -> u32 {
    const WINDOW: u32 = WINDOW_WORDS as u32 * u64::BITS;
    if age < *window_end {
        let start = *window_end - WINDOW;
        for word in (age - start) / u64::BITS..WINDOW_WORDS as u32 {
            let left = &mut bits[word as usize];
            if *left != 0 {
                let found = start + word * u64::BITS + left.trailing_zeros();
                *left &= *left - 1;
                return found;
            }
        }
    }
    let from = age.max(*window_end);
    let start = lists.iter_mut().map(|list| list.seek(from)).min().unwrap_or(Postings::END);
    let Some(end) = start.checked_add(WINDOW) else { return Postings::END };
    for list in lists {
        while let Some(offset) = list.age.checked_sub(start).filter(|&offset| offset < WINDOW) {
            bits[(offset / u64::BITS) as usize] |= 1 << (offset % u64::BITS);
            list.advance();
        }
    }
    (*window_end, bits[0]) = (end, bits[0] & !1);
    start
}
