use super::postings::Postings;

const WORDS: usize = 64;
/// Skipping to one age in a list costs about as much as decoding this many entries.
const ENTRIES_PER_SEEK: u64 = 6;

/// A set of nearby ages. Lists are combined a window at a time, which takes far fewer unpredictable branches than
/// stepping through them side by side.
pub(super) struct Window {
    start: u32,
    pub end: u32,
    words: [u64; WORDS],
    /// A bit for each word that is not zero.
    occupied: u64,
}

impl Window {
    pub const LEN_MAX: u32 = WORDS as u32 * u64::BITS;

    pub fn empty_at(age: u32) -> Self {
        Self { start: age, end: age, words: [0; WORDS], occupied: 0 }
    }

    /// It must be empty.
    pub fn move_to(&mut self, start: u32, len: u32) {
        (self.start, self.end) = (start, start.saturating_add(len));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        let index = self.occupied.trailing_zeros();
        let word = self.words.get_mut(index as usize)?;
        let age = self.start + index * u64::BITS + word.trailing_zeros();
        *word &= *word - 1;
        self.occupied ^= u64::from(*word == 0) << index;
        Some(age)
    }

    pub fn add(&mut self, list: &mut Postings<'_>) {
        let (start, words, mut occupied) = (self.start, &mut self.words, self.occupied);
        list.take(start..self.end, |age| {
            let index = ((age - start) / u64::BITS) as usize % WORDS;
            words[index] |= 1 << ((age - start) % u64::BITS);
            occupied |= 1 << index;
        });
        self.occupied = occupied;
    }

    /// Drops the ages that are not in a list over this many documents.
    pub fn retain(&mut self, list: &mut Postings<'_>, documents: u32) {
        let own: u32 = set_bits(self.occupied).map(|index| self.words[index as usize].count_ones()).sum();
        let listed = u64::from(list.count) * u64::from(self.end - self.start) / u64::from(documents.max(1));
        let mut decoded = (u64::from(own) * ENTRIES_PER_SEEK > listed).then(|| Self::empty_at(self.start));
        if let Some(decoded) = &mut decoded {
            decoded.end = self.end;
            decoded.add(list);
        }
        for index in set_bits(self.occupied) {
            let (first, word) = (self.start + index * u64::BITS, &mut self.words[index as usize]);
            *word &= match &decoded {
                Some(decoded) => decoded.words[index as usize],
                None => set_bits(*word).map(|bit| u64::from(list.seek(first + bit) == first + bit) << bit).sum(),
            };
            self.occupied ^= u64::from(*word == 0) << index;
        }
    }
}

fn set_bits(mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(bit)
    })
}
