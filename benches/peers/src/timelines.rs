//! Durable appends and warm pages.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::common::{Account, Message, PAGE_RECORDS, Traffic, page_starts};
use crate::stores::{self, Mailboxes};

const PAYLOAD_BYTES: usize = 1024;
const ACCOUNTS: usize = 10_000;
const PAGES: usize = 50_000;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make the stores; it must be on the disk you mean to measure
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    #[arg(long, default_value_t = 500_000)]
    records: usize,
    /// Records in each synced commit
    #[arg(long, value_delimiter = ',', default_value = "64,1024")]
    batches: Vec<usize>,
    /// Each figure is the median of this many rounds, in which the stores take turns
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Only the stores whose names start with one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let traffic = Traffic::new(ACCOUNTS, 0.99);
    let messages: Vec<_> = traffic.messages(0, PAYLOAD_BYTES).take(args.records).collect();
    let starts = page_starts(&messages, PAGES);
    let is_chosen = |name: &str| args.only.is_empty() || args.only.iter().any(|only| name.starts_with(only));
    let chosen: Vec<_> = stores::ALL.into_iter().filter(|(name, _)| is_chosen(name)).collect();

    println!("| Batch | Store | Appends/s | Relayline is | Warm pages/s | Relayline is |\n|---|---|---|---|---|---|");
    let mut expected = None;
    for &batch in &args.batches {
        let mut samples = vec![(Vec::new(), Vec::new()); chosen.len()];
        for _ in 0..args.rounds {
            for ((name, open), (appends, pages)) in chosen.iter().zip(&mut samples) {
                let folder = tempfile::tempdir_in(&args.folder)?;
                open(folder.path(), &mut |store| {
                    appends.push(append_rate(store, &messages, batch)?);
                    store.settle()?;
                    let digest = page_digest(store, &starts)?;
                    ensure!(*expected.get_or_insert(digest) == digest, "{name} returned other pages");
                    pages.push(page_rate(store, &starts)?);
                    Ok(())
                })?;
                eprintln!("batch {batch}, {name}: {:.0}, {:.0}", appends[appends.len() - 1], pages[pages.len() - 1]);
            }
        }
        let medians: Vec<_> = samples.into_iter().map(|(a, p)| (crate::median(a), crate::median(p))).collect();
        for ((name, _), (appends, pages)) in chosen.iter().zip(&medians) {
            let ratios = (medians[0].0 / appends, medians[0].1 / pages);
            println!("| {batch} | {name} | {appends:.0} | {:.1}x | {pages:.0} | {:.1}x |", ratios.0, ratios.1);
        }
    }
    Ok(())
}

fn append_rate(store: &mut dyn Mailboxes, messages: &[Message<'_>], batch: usize) -> Result<f64> {
    let started = Instant::now();
    messages.chunks(batch).try_for_each(|batch| store.deliver(batch))?;
    store.finish_writing()?;
    Ok(messages.len() as f64 / started.elapsed().as_secs_f64())
}

/// Also warms the caches.
fn page_digest(store: &dyn Mailboxes, starts: &[(Account, u64)]) -> Result<u32> {
    let mut digest = crc32fast::Hasher::new();
    each_page(store, starts, |page| digest.update(page))?;
    Ok(digest.finalize())
}

fn page_rate(store: &dyn Mailboxes, starts: &[(Account, u64)]) -> Result<f64> {
    let started = Instant::now();
    each_page(store, starts, |page| _ = std::hint::black_box(page))?;
    Ok(starts.len() as f64 / started.elapsed().as_secs_f64())
}

fn each_page(store: &dyn Mailboxes, starts: &[(Account, u64)], mut visit: impl FnMut(&[u8])) -> Result<()> {
    let mut page = Vec::new();
    for &(account, first) in starts {
        page.clear();
        store.read_page(account, first, &mut page)?;
        ensure!(page.len() == PAGE_RECORDS * PAYLOAD_BYTES, "a short page");
        visit(&page);
    }
    Ok(())
}
