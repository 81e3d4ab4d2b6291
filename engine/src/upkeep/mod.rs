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
use std::time::Duration;

pub(crate) use catalog::Catalog;
use policy::{Activity, Job};
pub(crate) use threads::{Bell, Threads};

use crate::disk::FileName;
use crate::log::LogFile;
use crate::manifest::RunInfo;
use crate::read::Layer;
use crate::store::Core;
use crate::tail::OpIndex;
use crate::{Result, Snapshot};

/// Scrubbing also stores the clock, which must be recent for a downtime to be judged.
const SCRUB_INTERVAL_MAX: Duration = Duration::from_hours(12);

/// A search scans this much text in a microsecond or two. More is sealed at the next tick, however empty the log.
const UNINDEXED_BYTES_AT_REST: usize = 32 << 10;

impl Core {
    pub fn maintain(&self) -> Result<()> {
        self.seal_due()?;
        self.index_texts()?;
        while self.merge_due(Activity::Writing)? {}
        self.delete_unused_files()?;
        self.committer.unproven().map_or(Ok(()), |_| self.prove())
    }

    pub fn seal_all(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut spare = self.spare.lock();
        self.rotate(&mut writer, &mut spare)?;
        drop(writer);
        self.seal_frozen(&mut spare)
    }

    pub fn compact(&self) -> Result<()> {
        self.scrub()?;
        let merging = self.merging.lock();
        let spare = self.spare.lock(); // Waits out any merge of a backlog, so that all runs are free.
        let claim = self.claim(|runs, _| (!runs.is_empty()).then_some(Job { runs: 0..runs.len(), erase: true }));
        drop(spare);
        claim.map_or(Ok(()), |claim| self.merge(&claim))?;
        drop(merging);
        self.delete_unused_files()
    }

    /// Seals the frozen tail if there is one. Holding the spare log is what entitles the caller to.
    pub fn seal_frozen(&self, _spare: &mut LogFile) -> Result<()> {
        let snapshot = self.durable_below_tail();
        let Some(frozen) = &snapshot.version.frozen else { return Ok(()) };
        let output = self.rewrite(&snapshot, &[Layer::Tail(frozen.tail.whole())], &snapshot.version.runs, None)?;
        self.install_sealed(frozen, output)?;
        self.merger.ring();

        // When a long merge lets runs pile up, whoever seals pays for them, which in the end slows the writer.
        let backlog = self.claim(|runs, busy| policy::backlog(runs, busy, self.log_bytes));
        backlog.map_or(Ok(()), |claim| self.merge(&claim))
    }

    fn seal_due(&self) -> Result<()> {
        self.seal_frozen(&mut self.spare.lock())?;
        let (now, last) = (self.clock.now(), self.catalog.lock().manifest.scrubbed_at);
        if now < last || now >= last + self.garbage_age_max().clamp(Duration::from_secs(1), SCRUB_INTERVAL_MAX) {
            self.scrub()?;
        }
        Ok(())
    }

    fn index_texts(&self) -> Result<()> {
        if self.version().tail.longest_text() >= UNINDEXED_BYTES_AT_REST { self.seal_all() } else { Ok(()) }
    }

    /// Does one job, and says whether there was one.
    fn merge_due(&self, activity: Activity) -> Result<bool> {
        let _merging = self.merging.lock();
        let claim =
            self.claim(|runs, busy| policy::next_job(runs, busy, self.clock.now(), self.garbage_age_max(), activity));
        claim.map_or(Ok(false), |claim| self.merge(&claim).map(|()| true))
    }

    fn merge(&self, claim: &catalog::Claim<'_>) -> Result<()> {
        let mut snapshot = self.durable_below_tail();
        // A removal is charged to its run when it is sealed, so acting on it any earlier would count it twice.
        Arc::make_mut(&mut snapshot.version).frozen = None;
        let runs = &snapshot.version.runs;
        let first = runs.iter().position(|run| run.file.name == claim.runs[0].name()).expect("it is claimed");
        let inputs: Vec<_> = runs[first..][..claim.runs.len()].iter().rev().map(|run| Layer::Run(run)).collect();

        let garbage_since = claim.runs.iter().map(|run: &RunInfo| run.garbage_since).min();
        let output = self.rewrite(&snapshot, &inputs, &runs[..first], garbage_since.filter(|_| !claim.erase))?;
        self.install_merged(claim, output)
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
        self.rotate(&mut writer, &mut spare)?;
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

    /// The layers below the tail, at the time by which we destroy.
    fn durable_below_tail(&self) -> Snapshot {
        Snapshot { version: self.version(), visible: OpIndex(0), now: self.clock.now() }
    }
}
