//! Literal search: latency by class of query, indexing time and size.

mod corpus;
mod http;
mod relayline;
mod sqlite;
mod tantivy;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
// The peers fold with the engine's own function, so that folding favours nobody.
use relayline_engine::fold;

/// A page, and one more to know whether there is another.
const RESULTS: usize = 101;
/// Messages in each synced commit. tantivy commits only once.
const BATCH: usize = 1000;
const SMALL_CHANNEL: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Where to make the indexes
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    /// A folder of fortune files
    #[arg(long, default_value = "/usr/share/games/fortunes")]
    corpus: PathBuf,
    #[arg(long, default_value_t = 100_000)]
    messages: usize,
    /// Orders the messages and draws the queries
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only the engine against tantivy, which takes a fraction of the time
    #[arg(long)]
    quick: bool,
}

trait Index {
    /// The newest messages that contain the query, by their place in the corpus.
    fn search(&self, query: &str) -> Result<Vec<u64>>;
    /// The part of a search that is timed.
    fn ask(&self, query: &str) -> Result<()> {
        self.search(query).map(drop)
    }
    /// Untimed: a peer is put into its best shape, and Relayline is left alone until its threads are idle.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
    /// The index and the folded copy.
    fn bytes(&self, folder: &Path) -> Result<u64> {
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
    }
}

type Build = fn(&Path, &[String]) -> Result<Box<dyn Index>>;
const ALL: [(&str, Build); 4] = [
    ("Relayline", relayline::build),
    ("tantivy", |folder, messages| tantivy::build(folder, messages, false)),
    ("tantivy, tuned", |folder, messages| tantivy::build(folder, messages, true)),
    ("SQLite", sqlite::build),
];

pub fn run(args: &Args) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(args.seed);
    let messages = corpus::messages(&args.corpus, args.messages, &mut random)?;
    let classes = corpus::queries(&messages, &mut random)?;
    let chosen = &ALL[..ALL.len() - usize::from(args.quick)];

    let (mut built, mut seconds) = (Vec::new(), Vec::new());
    for (_, build) in chosen {
        let (folder, started) = (tempfile::tempdir_in(&args.folder)?, Instant::now());
        let index = build(folder.path(), &messages)?;
        seconds.push(started.elapsed().as_secs_f64());
        index.settle()?;
        built.push((index, folder));
    }

    let names: String = chosen.iter().map(|(name, _)| format!(" {name} |")).collect();
    println!("| {} messages |{names}\n|---|{}", messages.len(), "---|".repeat(chosen.len()));
    print_row("Indexing, s", &seconds);
    let megabytes = built.iter().map(|(index, folder)| Ok(index.bytes(folder.path())? as f64 / 1e6));
    print_row("Size, MB", &megabytes.collect::<Result<Vec<_>>>()?);

    // Mixed and timed once each, so that neither caches nor branch predictors have learnt the query just before.
    let mut mixed =
        Vec::from_iter(classes.iter().flat_map(|(class, queries)| queries.iter().map(|query| (*class, &**query))));
    random.shuffle(&mut mixed);
    let queries = Vec::from_iter(mixed.iter().map(|(_, query)| *query));
    let runs = built.iter().map(|(index, _)| time(&**index, &queries)).collect::<Result<Vec<_>>>()?;
    for ((name, _), run) in chosen.iter().zip(&runs) {
        ensure!(run.answers == runs[0].answers, "{name} and Relayline disagree");
    }

    let by_class = |run: &Timed| {
        let times_of =
            |class| mixed.iter().zip(&run.micros).filter(move |(query, _)| query.0 == class).map(|(_, t)| *t);
        Vec::from_iter(classes.iter().map(|(class, _)| crate::median(times_of(*class).collect())))
    };
    let columns = Vec::from_iter(runs.iter().map(by_class));
    for (row, (class, _)) in classes.iter().enumerate() {
        print_row(&format!("{class}, µs"), &Vec::from_iter(columns.iter().map(|column| column[row])));
    }
    let means = Vec::from_iter(columns.iter().map(|column| geometric_mean(column)));
    print_row("Geometric mean, µs", &means);
    drop(built);
    if args.quick {
        return Ok(());
    }

    let folder = tempfile::tempdir_in(&args.folder)?;
    let served = time(&http::build(folder.path(), &messages)?, &queries)?;
    let pages = runs[0].answers.iter().map(|ids| &ids[..ids.len().min(RESULTS - 1)]);
    ensure!(pages.eq(&served.answers), "the API and the engine disagree");
    let (mean, last) = (geometric_mean(&by_class(&served)), chosen.len() - 1);
    println!(
        "\nThrough HTTP, whole messages: {mean:.0} µs, where {} takes {:.1}x as long.",
        chosen[last].0,
        means[last] / mean
    );
    small_channel(args, &messages, &queries)
}

/// The same small channel in a store of its own, and among as many others as the messages fill.
fn small_channel(args: &Args, messages: &[String], queries: &[&str]) -> Result<()> {
    let channels = messages.len().div_ceil(SMALL_CHANNEL);
    let own = Vec::from_iter(messages.iter().step_by(channels).cloned());
    let median = |messages: &[String], channels: usize| {
        let folder = tempfile::tempdir_in(&args.folder)?;
        let index = relayline::among_others(folder.path(), messages, channels as u32)?.seal()?;
        time(&index, queries).map(|run| crate::median(run.micros))
    };
    let (alone, shared) = (median(&own, 1)?, median(messages, channels)?);
    println!("A channel of {} messages: {alone:.2} µs alone, {shared:.2} µs as one of {channels}.", own.len());
    Ok(())
}

struct Timed {
    answers: Vec<Vec<u64>>,
    micros: Vec<f64>,
}

/// One pass for the answers, which also warms the page cache, and one for the times.
fn time(index: &dyn Index, queries: &[&str]) -> Result<Timed> {
    let answers = queries.iter().map(|query| index.search(query)).collect::<Result<_>>()?;
    let micros = queries.iter().map(|query| {
        let started = Instant::now();
        index.ask(query).map(|()| started.elapsed().as_secs_f64() * 1e6)
    });
    Ok(Timed { answers, micros: micros.collect::<Result<_>>()? })
}

fn geometric_mean(figures: &[f64]) -> f64 {
    (figures.iter().map(|figure| figure.ln()).sum::<f64>() / figures.len() as f64).exp()
}

/// Relayline's figure, then each peer's with its ratio to that.
fn print_row(name: &str, figures: &[f64]) {
    let peers: String =
        figures[1..].iter().map(|figure| format!(" {figure:.2} ({:.1}x) |", figure / figures[0])).collect();
    println!("| {name} | {:.2} |{peers}", figures[0]);
}
