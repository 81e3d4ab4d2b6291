use super::trigram::Trigram;

/// The most trigrams of a query that are used.
const TRIGRAMS_MAX: usize = 8;

/// What a query needs from a dictionary.
pub(super) enum Plan {
    /// A match has all of these, and perhaps more.
    All { terms: Vec<Term>, is_enough: bool },
    /// A match is whatever has some trigram that starts with this one.
    Prefix(Trigram),
}

/// Once a part has been searched, the terms are in the order of their counts in it. Other parts are much alike, so
/// there most terms need never be looked up.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub trigram: Trigram,
    pub count: Option<u32>,
}

impl Plan {
    /// `None` for an empty query.
    pub fn new(folded: &str) -> Option<Self> {
        // Evenly spread, since neighbouring trigrams tend to occur together and so rule out little more.
        let stride = folded.chars().count().saturating_sub(2).div_ceil(TRIGRAMS_MAX).max(1);
        let starts = folded.char_indices().step_by(stride);
        let trigrams = starts.filter_map(|(start, _)| Trigram::all_of(&folded[start..]).next());
        let terms = Vec::from_iter(trigrams.filter(|t| t.is_whole()).map(|trigram| Term { trigram, count: None }));
        match terms.first() {
            Some(first) => Some(Self::All { is_enough: first.trigram.utf8(&mut [0; _]) == folded.as_bytes(), terms }),
            None => Trigram::all_of(folded).next().map(Self::Prefix),
        }
    }
}
