use crate::Result;

/// Items in key order, at most one for each key.
pub(crate) type Source<'a, K, V> = Box<dyn Iterator<Item = Result<(K, V)>> + Send + 'a>;

/// Walks several sources in step. There are few, so finding the least key by looking at each beats a heap.
pub(crate) struct Merge<'a, K, V> {
    /// Each source that has not ended, with its next item.
    sources: Vec<((K, V), Source<'a, K, V>)>,
    least: Vec<usize>,
    values: Vec<V>,
}

impl<'a, K: Ord + Copy, V: Copy> Merge<'a, K, V> {
    pub fn new(sources: impl Iterator<Item = Result<Source<'a, K, V>>>) -> Result<Self> {
        let mut merge = Self { sources: Vec::new(), least: Vec::new(), values: Vec::new() };
        for source in sources {
            let mut source = source?;
            merge.sources.extend(source.next().transpose()?.map(|first| (first, source)));
        }
        Ok(merge)
    }

    /// The next key with its values, of which there is at least one, in the order of the sources.
    pub fn next(&mut self) -> Result<Option<(K, &[V])>> {
        let Some(&((mut key, _), _)) = self.sources.first() else { return Ok(None) };
        self.least.clear();
        self.least.push(0);
        for (index, ((candidate, _), _)) in self.sources.iter().enumerate().skip(1) {
            let order = candidate.cmp(&key);
            if order.is_lt() {
                key = *candidate;
                self.least.clear();
            }
            if order.is_le() {
                self.least.push(index);
            }
        }
        self.values.clear();
        self.values.extend(self.least.iter().map(|&index| self.sources[index].0.1));
        for &index in self.least.iter().rev() {
            match self.sources[index].1.next().transpose()? {
                Some(item) => self.sources[index].0 = item,
                None => drop(self.sources.remove(index)),
            }
        }
        Ok(Some((key, &self.values)))
    }
}
