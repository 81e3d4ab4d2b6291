//! What must not grow with the store. Every store is written and opened by a child process, which is then killed.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use relayline_engine::Store;

use crate::common::{Account, Message, Traffic, deliver, read_page};

const TIMELINES: usize = 1_000_000;
const PAYLOAD_BYTES: usize = 64;
const BATCH: usize = 1000;
/// Of each of two kinds: those that got their few records at the start, and those that got them one at a time, evenly
/// spread over the store's life.
const QUIET_MAILBOXES: u16 = 1000;
const QUIET_RECORDS: usize = 5;
/// Both stores are killed with this much unsealed, which is nearly a full tail.
const TAIL_RECORDS: usize = 40_000;
const RESTARTS: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make the stores; it must be on the disk you mean to measure
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "1000000,10000000")]
    records: Vec<usize>,
    #[arg(long, hide = true)]
    child: Option<Child>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Child {
    Fill,
    Restart,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(child) = args.child {
        let (_store, figures) = match child {
            Child::Fill => fill(&args.folder, args.records[0])?,
            Child::Restart => restart(&args.folder)?,
        };
        println!("{}", serde_json::to_string(&figures)?);
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?); // Waits to be killed.
    }

    let mut stores = Vec::new();
    for &records in &args.records {
        let folder = tempfile::tempdir_in(&args.folder)?;
        stores.push((records, until_killed("fill", folder.path(), records)?, folder, Vec::new()));
    }
    for _ in 0..RESTARTS {
        for (records, _, folder, restarts) in &mut stores {
            restarts.push(until_killed("restart", folder.path(), *records)?);
        }
    }
    println!(
        "| Records | Peak heap, MiB | Runs | Restart, ms | Quiet since the start, µs | Quiet all along, µs |\n|---|---|---|---|---|---|"
    );
    for (records, filled, _, restarts) in stores {
        let (heap, runs) = (filled[0], filled[1]);
        let [restart, early, spread] =
            [0, 1, 2].map(|figure| crate::median(restarts.iter().map(|all| all[figure]).collect()));
        println!("| {records} | {heap:.0} | {runs} | {restart:.1} | {early:.2} | {spread:.2} |");
    }
    Ok(())
}

fn until_killed(child: &str, folder: &Path, records: usize) -> Result<Vec<f64>> {
    let mut process = Command::new(std::env::current_exe()?)
        .args(["scale", "--child", child, "--records", &records.to_string(), "--folder"])
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let line = BufReader::new(process.stdout.take().context("no pipe")?).lines().next();
    process.kill()?;
    process.wait()?;
    Ok(serde_json::from_str(&line.context("the child failed")??)?)
}

fn quiet_account(number: u16) -> Account {
    let mut account = [0; 20];
    fastrand::Rng::with_seed(u64::MAX - u64::from(number)).fill(&mut account);
    account
}

/// Reports the peak heap, this program's own 32 MiB of accounts included, and the number of runs.
fn fill(folder: &Path, records: usize) -> Result<(Store, Vec<f64>)> {
    let (store, traffic) = (Store::open(folder)?, Traffic::new(TIMELINES, 0.0));
    let (mut messages, mut heap) = (traffic.messages(0, PAYLOAD_BYTES), 0.0);
    for written in (0..records).step_by(BATCH) {
        let mut batch: Vec<_> = messages.by_ref().take(BATCH).collect();
        if written % (records / QUIET_RECORDS) == 0 {
            let early = (0..QUIET_MAILBOXES).cycle().take(if written == 0 {
                QUIET_RECORDS * usize::from(QUIET_MAILBOXES)
            } else {
                0
            });
            let quiet = early.chain(QUIET_MAILBOXES..2 * QUIET_MAILBOXES).map(quiet_account).zip(messages.by_ref());
            batch.extend(quiet.map(|(to, message)| Message { to, ..message }));
        }
        if written + TAIL_RECORDS == records {
            store.seal()?;
            store.maintain()?;
        }
        deliver(&store, &batch)?;
        heap = anonymous_mib()?.max(heap);
    }
    let runs = store.stats().runs as f64;
    Ok((store, vec![heap, runs]))
}

/// Reports the milliseconds until the first answer, and the microseconds of a warm sync of each kind of mailbox.
fn restart(folder: &Path) -> Result<(Store, Vec<f64>)> {
    let accounts: Vec<_> = (0..2 * QUIET_MAILBOXES).map(quiet_account).collect();
    let mut page = Vec::new();
    let mut sync = |store: &Store, account| {
        page.clear();
        read_page(store, account, 0, &mut page)?;
        ensure!(page.len() == QUIET_RECORDS * PAYLOAD_BYTES, "a quiet mailbox lost a record");
        Ok(())
    };
    let started = Instant::now();
    let store = Store::open(folder)?;
    sync(&store, accounts[0])?;
    let restart = started.elapsed().as_secs_f64() * 1e3;

    let mut pass = |accounts: &[Account]| {
        let started = Instant::now();
        accounts.iter().try_for_each(|&account| sync(&store, account))?;
        anyhow::Ok(started.elapsed().as_secs_f64() * 1e6 / accounts.len() as f64)
    };
    let mut figures = vec![restart];
    for kind in accounts.chunks(QUIET_MAILBOXES.into()) {
        figures.push(crate::median((0..21).map(|_| pass(kind)).collect::<Result<_>>()?));
    }
    Ok((store, figures))
}

/// Resident memory that no file backs: the heap with the allocator's slack, and the stacks.
fn anonymous_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
    Ok(kib.context("no RssAnon in /proc/self/status")?.parse::<f64>()? / 1024.0)
}
