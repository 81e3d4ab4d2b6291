//! Upkeep: sealing tails, merging runs, and taking dead data off the disk.
//!
//! All three are one operation, [`rewrite`], on different layers. Its output counts only once a manifest names it.

mod catalog;
mod forecast;
mod policy;
mod rewrite;
mod segments;
mod threads;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use catalog::Catalog;
use policy::{Activity, Job};
pub(crate) use threads::{Bell, Threads};

use crate::disk::FileName;
use crate::log::LogFile;
use crate::manifest::RunInfo;
use crate::read::Layer;
use crate::run::Run;
use crate::store::Core;
use crate::{Error, Result, Snapshot};

/// Scrubbing also stores the clock, which must be recent for a downtime to be judged.
const SCRUB_INTERVAL_MAX: Duration = Duration::from_hours(12);

/// A search scans this much text in a microsecond or two. More is sealed at the next tick, however empty the log.
const UNINDEXED_BYTES_AT_REST: usize = 32 << 10;

/// How long compacting waits for snapshots to let go of old files.
const READERS_WAIT_MAX: Duration = Duration::from_secs(2);

impl Core {
    pub fn maintain(&self) -> Result<()> {
        self.seal_due()?;
        self.seal_if_it_pays()?;
        while self.merge_due(Activity::Writing)? {}
        self.delete_unused_files()?;
        self.committer.unproven().map_or(Ok(()), |_| self.prove())
    }

    pub fn seal_all(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut spare = self.spare.lock();
        self.rotate_early(&mut writer, &mut spare)?;
        drop(writer);
        self.seal_frozen(&mut spare)
    }

    pub fn compact(&self) -> Result<bool> {
        self.scrub()?;
        let _merging = self.merging.lock();
        let spare = self.spare.lock(); // Waits out any merge of a backlog, so that all runs are free.
        let claim = self.claim(|runs, _| (!runs.is_empty()).then_some(Job { runs: 0..runs.len(), erase: true }));
        drop(spare);
        claim.map_or(Ok(()), |claim| self.merge(&claim))?;

        let give_up_at = Instant::now() + READERS_WAIT_MAX;
        let mut is_clean = self.delete_unused_files()?;
        while !is_clean && Instant::now() < give_up_at {
            std::thread::sleep(READERS_WAIT_MAX / 200);
            is_clean = self.delete_unused_files()?;
        }
        self.disk.sync_folder()?; // Otherwise a power cut could bring the deleted files back.
        Ok(is_clean)
    }

    /// Seals the frozen tail if there is one. Holding the spare log is what entitles the caller to.
    pub fn seal_frozen(&self, _spare: &mut LogFile) -> Result<()> {
        let Some(frozen) = self.version().frozen.clone() else { return Ok(()) };
        let sealed = self.destroying_snapshot().and_then(|snapshot| {
            let output = self.rewrite(&snapshot, &[Layer::Tail(frozen.tail.whole())], &snapshot.version.runs, None)?;
            self.install_sealed(&frozen, output)
        });
        self.catalog.lock().seal_failure = sealed.as_ref().err().map(Error::to_string);
        sealed?;
        self.merger.ring();

        // When a long merge lets runs pile up, whoever seals pays for them, which in the end slows the writer.
        let backlog = self.claim(|runs, busy| policy::backlog(runs, busy, self.log_bytes));
        if let Some(Err(error)) = backlog.map(|claim| self.merge(&claim)) {
            self.catalog.lock().failure = Some(error);
        }
        Ok(())
    }

    fn seal_due(&self) -> Result<()> {
        self.seal_frozen(&mut self.spare.lock())?;
        let (now, last) = (self.clock.now(), self.catalog.lock().manifest.scrubbed_at);
        if now < last || now >= last + self.garbage_age_max().clamp(Duration::from_secs(1), SCRUB_INTERVAL_MAX) {
            self.scrub()?;
        }
        Ok(())
    }

    /// Seals a tail that is not full, if that would speed up searches or let a run be reclaimed.
    fn seal_if_it_pays(&self) -> Result<()> {
        let tail = self.version().tail.clone();
        let frees_a_run = || policy::would_waste(&self.catalog.lock().manifest.runs, &tail.discards());
        if tail.longest_text() >= UNINDEXED_BYTES_AT_REST || frees_a_run() { self.seal_all() } else { Ok(()) }
    }

    /// Does one job, and says whether there was one.
    fn merge_due(&self, activity: Activity) -> Result<bool> {
        let _merging = self.merging.lock();
        let claim =
            self.claim(|runs, busy| policy::next_job(runs, busy, self.clock.now(), self.garbage_age_max(), activity));
        claim.map_or(Ok(false), |claim| self.merge(&claim).map(|()| true))
    }

    fn merge(&self, claim: &catalog::Claim<'_>) -> Result<()> {
        let snapshot = self.destroying_snapshot()?;
        let runs = &snapshot.version.runs;
        let first = runs.iter().position(|run| run.file.name == claim.runs[0].name()).expect("it is claimed");
        let inputs: Vec<_> = runs[first..][..claim.runs.len()].iter().rev().map(|run| Layer::Run(run)).collect();

        let garbage_since = claim.runs.iter().map(|run: &RunInfo| run.garbage_since).min();
        let output = self.rewrite(&snapshot, &inputs, &runs[..first], garbage_since.filter(|_| !claim.erase));
        if let Err(Error::Corrupt { path, .. }) = &output {
            let owns = |run: &&Arc<Run>| run.files().any(|file| path.ends_with(file.name.to_string()));
            self.catalog.lock().damaged.extend(runs.iter().filter(owns).map(|run| run.file.name.number()));
        }
        self.install_merged(claim, output?)
    }

    /// Seals everything, then clears all places outside the runs where dead data can linger: both logs, and commits
    /// that recovery set aside.
    fn scrub(&self) -> Result<()> {
        let clear_spare = |spare: &mut LogFile| self.seal_frozen(spare).and_then(|()| spare.wipe());
        let started = self.clock.now();
        clear_spare(&mut self.spare.lock())?; // So that the writer need not wait for it below.

        let mut writer = self.writer.lock();
        let mut spare = self.spare.lock();
        clear_spare(&mut spare)?;
        self.rotate_early(&mut writer, &mut spare)?;
        drop(writer);
        clear_spare(&mut spare)?;

        let mut torn = self.disk.list()?.into_iter().filter(|name| matches!(name, FileName::Torn(_)));
        torn.try_for_each(|name| self.disk.remove(name))?;
        self.change_manifest(|manifest| manifest.scrubbed_at = started)
    }

    /// Half the promise. The other half is for waiting behind other work, and for doing it.
    fn garbage_age_max(&self) -> Duration {
        self.erase_within / 2
    }

    /// The store at the time by which we destroy. It shows every removal made before that time, so that a record which
    /// was removed while it was live is not taken for one that expired.
    fn destroying_snapshot(&self) -> Result<Snapshot> {
        let now = self.clock.now();
        self.committer.wait(self.committer.latest())?;
        Ok(self.snapshot_at(|| now))
    }
}
