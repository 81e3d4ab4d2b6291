//! The engine alone: durable appends, pages, and the reads that summaries and bitmaps must keep flat.

mod common;

use std::hint::black_box;

use common::{PAGE_RECORDS, Traffic, deliver, page_starts, read_page};
use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use relayline_engine::{Audience, Reader, Record, Result, Sequence, Store, TimelineId, Transaction};
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Under `target`, since the temporary folder may be in memory, where a sync costs nothing.
fn new_store() -> (Store, TempDir) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    (Store::open(&folder).unwrap(), folder)
}

fn append(criterion: &mut Criterion) {
    let traffic = Traffic::new(10_000, 0.99);
    let mut group = criterion.benchmark_group("append 1 KB");
    for batch in [1, 64, 1024] {
        let ((store, _folder), mut messages) = (new_store(), traffic.messages(0, 1024));
        group.throughput(Throughput::Elements(batch as u64)).bench_function(BenchmarkId::new("batch", batch), |b| {
            let next_batch = || messages.by_ref().take(batch).collect::<Vec<_>>();
            b.iter_batched(next_batch, |batch| deliver(&store, &batch).unwrap(), BatchSize::PerIteration);
        });
    }
}

fn page(criterion: &mut Criterion) {
    let ((store, _folder), traffic) = (new_store(), Traffic::new(10_000, 0.99));
    let messages: Vec<_> = traffic.messages(0, 1024).take(500_000).collect();
    messages.chunks(1024).for_each(|batch| deliver(&store, batch).unwrap());
    store.maintain().unwrap();

    let (mut starts, mut page) = (page_starts(&messages, 50_000).into_iter().cycle(), Vec::new());
    criterion.bench_function("page of 100 x 1 KB", |b| {
        b.iter(|| {
            let (account, first) = starts.next().unwrap();
            page.clear();
            read_page(&store, account, first, &mut page).unwrap()
        });
    });
}

fn long_timeline(criterion: &mut Criterion) {
    const RECORDS: u64 = 1_000_000;
    const REMOVED: std::ops::Range<u64> = 700_000..800_000;
    let ((store, _folder), id) = (new_store(), TimelineId::new(0, *b"long"));
    let [often, rarely] = [1, 2].map(|number| Reader(number.try_into().unwrap()));
    let for_each = |numbers: std::ops::Range<u64>, change: &dyn Fn(&mut Transaction, u64) -> Result<()>| {
        for first in numbers.step_by(1000) {
            store.write(|tx| (first..first + 1000).try_for_each(|number| change(tx, number))).unwrap();
        }
    };
    for_each(0..RECORDS, &|tx, number| {
        let audience = Audience::of([if number % 1000 == 0 { rarely } else { often }]).unwrap();
        tx.append(id, Record { audience, ..Record::new(&[0; 200]) }).map(drop)
    });
    for_each(REMOVED, &|tx, number| tx.remove(id, Sequence(number)).map(drop));

    let snapshot = store.snapshot();
    let timeline = || snapshot.timeline(id).unwrap();
    let read = |first, reader| {
        let records = timeline().after(Some(Sequence(first))).visible_to(reader);
        records.take(PAGE_RECORDS).for_each(|item| _ = black_box(item.unwrap()));
    };
    let mut group = criterion.benchmark_group("a million records");
    for (name, first) in [("start", 0), ("middle", RECORDS / 2), ("end", RECORDS - 200), ("removed", REMOVED.start)] {
        group.bench_function(BenchmarkId::new("page", name), |b| b.iter(|| read(first, often)));
    }
    group.bench_function("page of one in a thousand", |b| b.iter(|| read(0, rarely)));
    group.bench_function("count", |b| b.iter(|| timeline().count_after(None).unwrap()));
}

criterion_group!(benches, append, page, long_timeline);
criterion_main!(benches);
