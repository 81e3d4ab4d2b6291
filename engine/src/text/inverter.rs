//! Turns the documents of a part into a list for each trigram.
//!
//! The first pass only notes which trigrams each document has. Their counts then fix the size of every list, so the
//! second pass sets each bit in its final place. Neither has a branch that depends on the text, or allocates per list.

use foldhash::HashMap;

use super::postings::ListWriter;
use super::trigram::Trigram;

#[derive(Default)]
pub(super) struct Inverter {
    terms: HashMap<Trigram, Term>,
    /// The numbers of each document's distinct terms, one document after another. This is most of the memory.
    occurrences: Vec<[u8; 3]>,
    /// Where each document's start.
    starts: Vec<usize>,
}

struct Term {
    number: u32,
    documents: u32,
    /// How many documents there were when it was last seen.
    seen_at: u32,
}

impl Inverter {
    pub fn terms(&self) -> usize {
        self.terms.len()
    }

    /// A part must stay below 2^24 terms.
    pub fn push(&mut self, text: &str) {
        let mut end = self.occurrences.len();
        self.starts.push(end);
        let now = self.starts.len() as u32;
        self.occurrences.resize(end + text.len(), [0; _]);
        for trigram in Trigram::all_of(text) {
            let term = match self.terms.get_mut(&trigram) {
                Some(term) => term,
                None => {
                    let number = self.terms.len() as u32;
                    self.terms.entry(trigram).or_insert(Term { number, documents: 0, seen_at: 0 })
                }
            };
            let is_first = std::mem::replace(&mut term.seen_at, now) != now;
            term.documents += u32::from(is_first);
            let [low, middle, high, _] = term.number.to_le_bytes();
            self.occurrences[end] = [low, middle, high];
            end += usize::from(is_first);
        }
        self.occurrences.truncate(end);
    }

    /// Hands over each trigram with its count and its list, in order. Then it is ready for the next part.
    pub fn finish<E>(&mut self, mut write: impl FnMut(Trigram, u32, &[u8]) -> Result<(), E>) -> Result<(), E> {
        let documents = self.starts.len() as u32;
        let mut terms = Vec::from_iter(std::mem::take(&mut self.terms));
        // Early terms are mostly the common ones, so this keeps the busy lists close together.
        terms.sort_unstable_by_key(|(_, term)| term.number);
        let (mut bytes, mut places) = (0, Vec::with_capacity(terms.len()));
        let mut writers = Vec::from_iter(terms.iter().map(|(trigram, term)| {
            let (writer, end) = ListWriter::new(bytes, term.documents, documents);
            places.push((*trigram, term.documents, std::mem::replace(&mut bytes, end)..end));
            writer
        }));

        let mut lists = vec![0; bytes + ListWriter::PADDING_BYTES];
        for (age, start) in (0..).zip(self.starts.drain(..).rev()) {
            for [low, middle, high] in self.occurrences.drain(start..) {
                writers[u32::from_le_bytes([low, middle, high, 0]) as usize].push(age, &mut lists);
            }
        }
        places.sort_unstable_by_key(|(trigram, ..)| *trigram);
        places.into_iter().try_for_each(|(trigram, count, place)| write(trigram, count, &lists[place]))
    }
}
