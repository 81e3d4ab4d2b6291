//! Which documents of a part are worth reading for a query, newest first.

use super::part::{List, OpenPart};
use super::plan::{Plan, Term};
use super::postings::Postings;
use super::window::Window;
use crate::Result;

/// Reading this many documents costs no more than looking up another trigram.
const FEW_DOCUMENTS: u32 = 4;
/// Opening a list costs about as much as reading one document for this many of its entries.
const ENTRIES_PER_DOCUMENT: u32 = 1024;
/// Beyond this many lists, a short query that they show to be common is answered sooner by reading the documents.
const UNION_LISTS: usize = 100;
/// Windows start this short and double, so that a search that stops early has not done much more than it needed.
const FIRST_WINDOW_LEN: u32 = 256;

pub(super) struct Candidates<'a> {
    /// Whether every candidate is sure to match.
    pub are_matches: bool,
    source: Source,
    lists: Vec<Postings<'a>>,
    /// Terms that could narrow the candidates further, the most promising last.
    unopened: Vec<(Term, Option<List<'a>>)>,
    misses: u32,
    window: Window,
    window_len: u32,
    documents: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Everything,
    /// The first list is the shortest.
    AllLists,
    AnyList,
}

impl<'a> Candidates<'a> {
    /// Those from `age` on. `None` if the dictionary alone shows that there are none.
    pub fn new(part: &OpenPart<'a>, plan: &mut Plan, age: u32) -> Result<Option<Self>> {
        let mut candidates = Self {
            are_matches: false,
            source: Source::Everything,
            lists: Vec::new(),
            unopened: Vec::new(),
            misses: 0,
            window: Window::empty_at(age),
            window_len: FIRST_WINDOW_LEN,
            documents: part.len(),
        };
        let has_any = match plan {
            _ if part.part.dictionary.is_empty() => true,
            Plan::All { terms, is_enough } => {
                (candidates.source, candidates.are_matches) = (Source::AllLists, *is_enough);
                candidates.intersect(part, terms)?
            }
            Plan::Prefix(prefix) => candidates.unite(part, prefix.utf8(&mut [0; _]))?,
        };
        Ok(has_any.then_some(candidates))
    }

    /// Notes that a candidate did not match. Once misses have cost as much as another list would, that is opened.
    pub fn missed(&mut self, part: &OpenPart<'a>) -> Result<()> {
        self.misses += 1;
        let pays = |(term, _): &mut (Term, _)| term.count.unwrap_or(0) / ENTRIES_PER_DOCUMENT < self.misses;
        if let Some(next) = self.unopened.pop_if(pays) {
            self.misses = 0;
            self.open(part, next)?;
        }
        Ok(())
    }

    fn intersect(&mut self, part: &OpenPart<'a>, terms: &mut [Term]) -> Result<bool> {
        self.unopened = terms.iter().map(|&term| (term, None)).collect();
        if terms[0].count.is_none() {
            for (term, list) in &mut self.unopened {
                let found = list.insert(part.look_up(term.trigram)?);
                if *term.count.insert(found.count) <= FEW_DOCUMENTS {
                    break;
                }
            }
            self.unopened.sort_by_key(|(term, _)| term.count.unwrap_or(u32::MAX));
            terms.iter_mut().zip(&self.unopened).for_each(|(term, (sorted, _))| *term = *sorted);
        }
        self.unopened.reverse();
        let shortest = self.unopened.pop().expect("a plan has a term");
        self.open(part, shortest)?;
        Ok(self.lists[0].count > 0)
    }

    fn open(&mut self, part: &OpenPart<'a>, (term, list): (Term, Option<List<'a>>)) -> Result<()> {
        let mut postings = part.postings(list.map_or_else(|| part.look_up(term.trigram), Ok)?)?;
        if !self.lists.is_empty() {
            self.window.retain(&mut postings, self.documents);
        }
        self.lists.insert(self.lists.partition_point(|list| list.count <= postings.count), postings);
        Ok(())
    }

    fn unite(&mut self, part: &OpenPart<'a>, prefix: &[u8]) -> Result<bool> {
        let (mut found, mut entries) = (Vec::new(), 0u32);
        for item in part.part.dictionary.iter_from(part.file, prefix)? {
            let (trigram, value) = item?;
            if !trigram.starts_with(prefix) {
                break;
            }
            let list = part.list(value)?;
            found.push(list);
            entries = entries.saturating_add(list.count);
            if entries > part.len() / if found.len() > UNION_LISTS { 8 } else { 2 } {
                return Ok(true);
            }
        }
        self.lists = found.into_iter().map(|list| part.postings(list)).collect::<Result<_>>()?;
        (self.source, self.are_matches) = (Source::AnyList, true);
        Ok(!self.lists.is_empty())
    }

    fn next_window(&mut self) -> Option<()> {
        let adding = if self.source == Source::AnyList { self.lists.len() } else { 1 };
        let (adding, narrowing) = self.lists.split_at_mut(adding);
        let start = adding.iter_mut().map(|list| list.seek(self.window.end)).min()?;
        if start >= self.documents {
            return None;
        }
        self.window.move_to(start, self.window_len.min(self.documents - start));
        self.window_len = Window::LEN_MAX.min(self.window_len * 2);
        adding.iter_mut().for_each(|list| self.window.add(list));
        narrowing.iter_mut().for_each(|list| self.window.retain(list, self.documents));
        Some(())
    }
}

impl Iterator for Candidates<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        if self.source == Source::Everything {
            let age = Some(self.window.end).filter(|&age| age < self.documents)?;
            self.window.end += 1;
            return Some(age);
        }
        loop {
            match self.window.pop() {
                Some(age) => return Some(age),
                None => self.next_window()?,
            }
        }
    }
}
