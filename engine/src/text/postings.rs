//! Lists of documents, in Elias-Fano coding: within two bits an entry of the least possible size, and quick to skip in.
//!
//! A list holds *ages*. The last document of a part has age 0, so reading a list forwards goes from new to old.

use std::ops::Range;

/// How a list divides each age, and where its pieces are. The high parts come first, as one set bit each at the
/// position that is the high part plus the entry's index. The low parts follow, packed.
#[derive(Clone, Copy)]
struct Layout {
    low_bits: u32,
    lows_start: usize,
}

impl Layout {
    fn new(count: u32, documents: u32) -> Self {
        let low_bits = (documents / count.max(1)).max(1).ilog2();
        Self { low_bits, lows_start: count as usize + (documents >> low_bits) as usize }
    }

    fn low_start(self, index: u32) -> usize {
        self.lows_start + index as usize * self.low_bits as usize
    }
}

/// Writes one list into a zeroed buffer that it shares with others. The positions are those of the next entry, in bits.
pub(super) struct ListWriter {
    high_base: u32,
    low_start: u32,
    low_bits: u32,
}

impl ListWriter {
    /// The buffer must go on this far beyond the last list.
    pub const PADDING_BYTES: usize = size_of::<u64>();

    /// For a list from byte `start` on. Also returns where it ends.
    pub fn new(start: usize, count: u32, documents: u32) -> (Self, usize) {
        let layout = Layout::new(count, documents);
        let bit = |offset| u32::try_from(start * 8 + offset).expect("a part's lists are far below 512 MiB");
        let writer = Self { high_base: bit(0), low_start: bit(layout.lows_start), low_bits: layout.low_bits };
        (writer, bit(layout.low_start(count)).div_ceil(8) as usize)
    }

    /// Ages must rise.
    #[inline]
    pub fn push(&mut self, age: u32, buffer: &mut [u8]) {
        let (high, low) = (self.high_base + (age >> self.low_bits), age & ((1 << self.low_bits) - 1));
        buffer[high as usize / 8] |= 1 << (high % 8);
        let word = buffer[self.low_start as usize / 8..].first_chunk_mut().expect("the buffer is padded");
        *word = (u64::from_le_bytes(*word) | u64::from(low) << (self.low_start % 8)).to_le_bytes();
        self.high_base += 1;
        self.low_start += self.low_bits;
    }
}

/// A place in a list.
#[derive(Clone)]
pub(super) struct Postings<'a> {
    bytes: &'a [u8],
    layout: Layout,
    pub count: u32,
    /// Of the entry after the current one.
    index: u32,
    /// The word of high parts being read, without those already passed, and its number.
    highs: u64,
    word: usize,
    /// [`Self::END`] past the last entry.
    age: u32,
}

impl<'a> Postings<'a> {
    pub const END: u32 = u32::MAX;

    pub fn new(bytes: &'a [u8], count: u32, documents: u32) -> Self {
        let layout = Layout::new(count, documents);
        let mut postings = Self { bytes, layout, count, index: 0, highs: word_at(bytes, 0), word: 0, age: 0 };
        postings.advance();
        postings
    }

    #[inline(always)]
    fn advance(&mut self) {
        while self.highs == 0 && self.index < self.count {
            self.next_word();
        }
        if self.index >= self.count {
            self.age = Self::END;
            return;
        }
        let start = self.layout.low_start(self.index);
        let low = (word_at(self.bytes, start / 8) >> (start % 8)) as u32 & ((1 << self.layout.low_bits) - 1);
        self.age = (self.next_high() as u32) << self.layout.low_bits | low;
        self.pass_entry();
    }

    /// Moves on to the first entry that is at least this old.
    #[inline]
    pub fn seek(&mut self, age: u32) -> u32 {
        if self.age >= age {
            return self.age;
        }
        let high = (age >> self.layout.low_bits) as usize;
        // The clear bits up to the end of this word bound the high parts in it.
        while self.index < self.count && (self.word + 1) * 64 < high + (self.index + self.highs.count_ones()) as usize {
            self.index += self.highs.count_ones();
            self.next_word();
        }
        while self.highs != 0 && self.next_high() < high {
            self.pass_entry();
        }
        while self.age < age {
            self.advance();
        }
        self.age
    }

    /// Moves on past a range of ages, reporting those that it has.
    #[inline]
    pub fn take(&mut self, ages: Range<u32>, mut found: impl FnMut(u32)) {
        self.seek(ages.start);
        let mut place = self.clone(); // A local, which can stay in registers.
        while ages.contains(&place.age) {
            found(place.age);
            place.advance();
        }
        *self = place;
    }

    fn next_high(&self) -> usize {
        self.word * 64 + self.highs.trailing_zeros() as usize - self.index as usize
    }

    fn pass_entry(&mut self) {
        self.highs &= self.highs - 1;
        self.index += 1;
    }

    fn next_word(&mut self) {
        self.word += 1;
        self.highs = word_at(self.bytes, self.word * 8);
        if self.word * 8 >= self.bytes.len() {
            self.count = 0;
        }
    }
}

/// Bytes past the end read as zero.
#[inline]
pub(super) fn word_at(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_any_density_are_read_and_skipped_in() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (documents, one_in, stride) = (random.u32(1..5000), 1 << random.u32(..12), 2 << random.u32(..10));
            let mut ages = Vec::from_iter((0..documents).filter(|&n| n == documents / 2 || random.u32(..one_in) == 0));
            let count = ages.len() as u32;
            let (mut writer, end) = ListWriter::new(3, count, documents);
            let mut bytes = vec![0; end + ListWriter::PADDING_BYTES];
            ages.iter().for_each(|&age| writer.push(age, &mut bytes));
            ages.push(Postings::END);

            let (mut postings, mut target) = (Postings::new(&bytes[3..end], count, documents), 0);
            while target < documents + stride {
                assert_eq!(postings.seek(target), ages[ages.partition_point(|&age| age < target)], "seed {seed}");
                target += random.u32(..stride);
            }
        }
    }

    #[test]
    fn any_bytes_come_to_an_end() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let bytes = Vec::from_iter((0..random.usize(..40)).map(|_| random.u8(..)));
            let [count, documents, target] = [(); 3].map(|()| random.u32(..) >> random.u32(..32));
            let mut postings = Postings::new(&bytes, count, documents);
            postings.seek(target);
            (0..=bytes.len() * 8).for_each(|_| postings.advance());
            assert_eq!(postings.age, Postings::END);
        }
    }
}
