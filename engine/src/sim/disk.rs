use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::file::Contents;
use crate::{Storage, WritableFile};

type Inode = Arc<Mutex<Contents>>;

/// A [`Storage`] in memory that can fail and lose power. Clones are the same disk.
///
/// Every call that changes or syncs something is a *step*. The same seed and the same calls give the same results.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

struct State {
    random: Rng,
    names: BTreeMap<String, Inode>,
    synced_names: BTreeMap<String, Inode>,
    /// Changes of names since the last sync, each of which a power cut keeps or loses whole.
    changes: Vec<NameChange>,
    steps: u64,
    failing: Range<u64>,
    sync_delay: Duration,
    is_full: bool,
}

struct NameChange {
    unlink: Option<String>,
    link: Option<(String, Inode)>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        self.unlink.iter().for_each(|name| drop(names.remove(name)));
        names.extend(self.link.clone());
    }
}

impl SimDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self::holding(BTreeMap::new(), Rng::with_seed(seed))
    }

    /// How many steps have been tried.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// Makes these steps fail; a write that fails is cut short. To stop the disk dead, give an open end.
    pub fn fail_steps(&self, steps: Range<u64>) {
        self.0.lock().failing = steps;
    }

    /// While it is full, writes that would make a file longer fail.
    pub fn set_full(&self, is_full: bool) {
        self.0.lock().is_full = is_full;
    }

    /// Makes each sync of a file take this long, in real time.
    pub fn set_sync_delay(&self, delay: Duration) {
        self.0.lock().sync_delay = delay;
    }

    /// A new disk with what might be left if this one lost power now. Each call draws again.
    pub fn after_power_cut(&self) -> Self {
        let State { random, synced_names, changes, .. } = &mut *self.0.lock();
        let mut names = synced_names.clone();
        changes.iter().filter(|_| random.bool()).for_each(|change| change.apply(&mut names));
        for inode in names.values_mut() {
            let left = inode.lock().after_power_cut(random);
            *inode = Arc::new(Mutex::new(left));
        }
        Self::holding(names, random.fork())
    }

    /// Every file's name and contents.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.lock().names.iter().map(|(name, inode)| (name.clone(), inode.lock().cached.clone())).collect()
    }

    /// A disk that durably holds these files, such as damaged copies of another's.
    pub fn with_files(seed: u64, files: BTreeMap<String, Vec<u8>>) -> Self {
        let inodes = files.into_iter().map(|(name, bytes)| (name, Arc::new(Mutex::new(Contents::durable(bytes)))));
        Self::holding(inodes.collect(), Rng::with_seed(seed))
    }

    fn holding(names: BTreeMap<String, Inode>, random: Rng) -> Self {
        let (synced_names, changes, sync_delay) = (names.clone(), Vec::new(), Duration::ZERO);
        Self(Arc::new(Mutex::new(State {
            random,
            names,
            synced_names,
            changes,
            steps: 0,
            failing: 0..0,
            sync_delay,
            is_full: false,
        })))
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.steps += 1;
        if state.failing.contains(&(state.steps - 1)) { Err(io::Error::other("simulated failure")) } else { Ok(state) }
    }

    fn inode(&self, name: &str) -> io::Result<Inode> {
        self.0.lock().names.get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn change(&self, unlink: Option<&str>, link: Option<(&str, Inode)>) -> io::Result<()> {
        let change =
            NameChange { unlink: unlink.map(Into::into), link: link.map(|(name, inode)| (name.into(), inode)) };
        let mut state = self.step()?;
        change.apply(&mut state.names);
        state.changes.push(change);
        Ok(())
    }
}

impl Storage for SimDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn WritableFile>> {
        self.change(None, Some((name, Inode::default())))?;
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn WritableFile>> {
        Ok(Box::new(SimFile { disk: self.clone(), inode: self.inode(name)? }))
    }

    fn map(&self, name: &str) -> io::Result<Bytes> {
        Ok(self.inode(name)?.lock().cached.clone().into())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(Some(from), Some((to, self.inode(from)?)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.inode(name)?;
        self.change(Some(name), None)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.step()?;
        state.synced_names = state.names.clone();
        state.changes.clear();
        Ok(())
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.0.lock().random.u64(..))
    }
}

struct SimFile {
    disk: SimDisk,
    inode: Inode,
}

impl WritableFile for SimFile {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let outcome = self.disk.step().map(drop);
        let mut state = self.disk.0.lock();
        if state.is_full && offset as usize + bytes.len() > self.inode.lock().cached.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let len = match outcome {
            Ok(()) => bytes.len(),
            Err(_) if state.steps - 1 == state.failing.start => state.random.usize(..=bytes.len()),
            Err(_) => return outcome,
        };
        self.inode.lock().write(offset as usize, &bytes[..len]);
        outcome
    }

    fn sync(&mut self) -> io::Result<()> {
        let delay = self.disk.0.lock().sync_delay;
        std::thread::sleep(delay);
        let _state = self.disk.step()?;
        self.inode.lock().sync();
        Ok(())
    }
}
