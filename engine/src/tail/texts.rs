use memchr::memmem::Finder;

use super::OpIndex;
use crate::text::DocumentId;

/// A search lets go of the tail's lock after this many documents.
const DOCUMENTS_PER_STEP: usize = 128;

/// One generation's documents of one timeline. They have no index, and are searched in one sweep of memory.
#[derive(Default)]
pub(super) struct TailTexts {
    bytes: Vec<u8>,
    pub documents: Vec<TailDocument>,
}

pub(super) struct TailDocument {
    pub id: DocumentId,
    pub at: OpIndex,
    end: usize,
}

impl TailTexts {
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn push(&mut self, at: OpIndex, id: DocumentId, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.documents.push(TailDocument { id, at, end: self.bytes.len() });
    }

    pub fn pop(&mut self) {
        self.documents.pop();
        self.bytes.truncate(self.start_of(self.documents.len()));
    }

    /// Searches some documents from `first` on, and says where to go on if there are more.
    pub fn find(
        &self,
        (mut first, visible): (usize, OpIndex),
        needle: &Finder<'_>,
        found: &mut impl FnMut(DocumentId),
    ) -> Option<usize> {
        let count = self.documents.partition_point(|document| document.at < visible);
        let end = count.min(first + DOCUMENTS_PER_STEP);
        while let Some(offset) = needle.find(&self.bytes[self.start_of(first)..self.start_of(end)]) {
            let start = self.start_of(first) + offset;
            first += self.documents[first..end].partition_point(|document| document.end <= start);
            if start + needle.needle().len() <= self.documents[first].end {
                found(self.documents[first].id);
            }
            first += 1;
        }
        (end < count).then_some(end)
    }

    fn start_of(&self, document: usize) -> usize {
        document.checked_sub(1).map_or(0, |previous| self.documents[previous].end)
    }
}
