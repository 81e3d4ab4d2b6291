use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

/// The contents of a simulated file.
#[derive(Clone, Default)]
pub(super) struct Contents {
    /// What a reader sees.
    pub cached: Vec<u8>,
    synced_len: usize,
    /// For each write since the last sync, its offset and the bytes it replaced.
    undo: Vec<(usize, Vec<u8>)>,
}

impl Contents {
    pub fn durable(bytes: Vec<u8>) -> Self {
        Self { synced_len: bytes.len(), cached: bytes, undo: Vec::new() }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if self.cached.len() < end {
            self.cached.resize(end, 0);
        }
        self.undo.push((offset, self.cached[offset..end].to_vec()));
        self.cached[offset..end].copy_from_slice(bytes);
    }

    pub fn sync(&mut self) {
        self.synced_len = self.cached.len();
        self.undo.clear();
    }

    /// What a power cut might leave. Each unsynced write is kept, lost, or torn into sectors that are each kept, lost
    /// or garbled; and the file has any length from its synced one up.
    pub fn after_power_cut(&self, random: &mut Rng) -> Self {
        let mut bytes = self.cached.clone();
        for (offset, replaced) in self.undo.iter().rev() {
            let written = &mut bytes[*offset..][..replaced.len()];
            match random.u8(..3) {
                0 => {}
                1 => written.copy_from_slice(replaced),
                _ => {
                    for (sector, old) in written.chunks_mut(SECTOR_BYTES).zip(replaced.chunks(SECTOR_BYTES)) {
                        match random.u8(..8) {
                            0 => random.fill(sector),
                            1..3 => sector.copy_from_slice(old),
                            _ => {}
                        }
                    }
                }
            }
        }
        if random.bool() {
            bytes.truncate(random.usize(self.synced_len..=bytes.len()));
        }
        Self::durable(bytes)
    }
}
