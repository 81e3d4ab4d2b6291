//! Signed, durable `message.send` against an unsigned Valkey script, both driven by the same load generator.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use relayline::client::load::{Answer, Lane, Measurement, Population, Shape, drive};
use relayline::client::{Remote, Transport};
use relayline::server::{Server, Settings};

use crate::common::{Message, Traffic};

const SHAPE: Shape = Shape { connections: 64, accounts: 512, contacts: 16 };
const ENVELOPE_BYTES: usize = 1024;

/// The duplicate key, the head and the record, as in a send.
const SCRIPT: &str = "if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'EX', 2592000) then return 0 end \
                      local head = redis.call('INCR', KEYS[2]) \
                      redis.call('XADD', KEYS[3], head .. '-0', 'envelope', ARGV[2]) \
                      return head";

#[derive(clap::Args)]
pub struct Args {
    /// Where the servers keep their data; it must be on the disk you mean to measure
    #[arg(long, default_value = ".")]
    folder: PathBuf,
    #[arg(long, default_value = "valkey-server")]
    valkey: PathBuf,
    #[arg(long, default_value_t = 200_000)]
    messages: usize,
    /// Each row is the median of this many rounds, in which the servers take turns
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let mut rows = [("Valkey, unsigned", vec![]), ("Relayline, HTTP", vec![]), ("Relayline, WebSocket", vec![])];
    for _ in 0..args.rounds {
        let folder = || tempfile::tempdir_in(&args.folder);
        rows[0].1.push(valkey(args, folder()?.path())?);
        rows[1].1.push(relay(args, folder()?.path(), Transport::Http)?);
        rows[2].1.push(relay(args, folder()?.path(), Transport::WebSocket)?);
    }
    let medians = rows.map(|(name, mut rounds)| {
        rounds.sort_by(|a, b| a.rate().total_cmp(&b.rate()));
        (name, rounds.swap_remove(rounds.len() / 2))
    });
    println!("| Server | Sends/s | Of Valkey | p50, ms | p99, ms | p99.9, ms |\n|---|---|---|---|---|---|");
    for (name, median) in &medians {
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| median.latency(quantile).as_secs_f64() * 1e3);
        let (rate, ratio) = (median.rate(), median.rate() / medians[0].1.rate());
        println!("| {name} | {rate:.0} | {ratio:.2}x | {p50:.1} | {p99:.1} | {p999:.1} |");
    }
    Ok(())
}

fn relay(args: &Args, folder: &Path, transport: Transport) -> Result<Measurement> {
    let settings = Settings { listen: "127.0.0.1:0".parse()?, rate_limits: false, ..Settings::new(folder) };
    let (network, server) = (settings.network.clone(), Server::start(settings)?);
    let mut workload = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let remote = Remote::discover(format!("http://{}", server.address()).parse()?, network).await?;
        let mut population = Population::register(&remote, SHAPE).await?;
        anyhow::Ok(population.sends(transport, args.messages, ENVELOPE_BYTES).await?)
    })?;
    Ok(workload.run()?)
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn valkey(args: &Args, folder: &Path) -> Result<Measurement> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    // As durable as we are, and spared the snapshots and rewrites that it would do in the long run.
    let settings = "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 --bind 127.0.0.1";
    let mut command = Command::new(&args.valkey);
    command.args(settings.split(' ')).args(["--save", "", "--port", &address.port().to_string(), "--dir"]).arg(folder);
    let _server = Killed(command.stdout(Stdio::null()).spawn().context("install Valkey, or pass --valkey")?);

    let connect = || TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(50)));
    let mut control = (0..100).find_map(|_| connect().ok()).context("Valkey did not start")?;
    control.write_all(&resp(&[b"SCRIPT", b"LOAD", SCRIPT.as_bytes()]))?;
    let digest = BufReader::new(&control).lines().nth(1).context("Valkey did not load the script")??;

    let traffic = Traffic::new(SHAPE.accounts, 0.0);
    let request = |Message { to, key, receipt, payload }| {
        let [head, stream] = [b"h", b"s"].map(|kind| [&kind[..], &to].concat());
        resp(&[b"EVALSHA", digest.as_bytes(), b"3", &key, &head, &stream, &receipt, payload])
    };
    let count = args.messages / SHAPE.connections;
    let lane = |seed| {
        let requests = traffic.messages(seed as u64, ENVELOPE_BYTES).take(count).map(request).collect();
        Ok(Lane { stream: TcpStream::connect(address)?, requests, count })
    };
    let lanes = (0..SHAPE.connections).map(lane).collect::<Result<Vec<_>>>()?;
    Ok(drive(&lanes, |_, unread| match (unread, memchr::memchr(b'\n', unread)) {
        (_, None) => Ok(Answer::Partial),
        ([b':', b'1'..=b'9', ..], Some(end)) => Ok(Answer::Complete(end + 1)),
        _ => Err(io::Error::other(format!("Valkey answered {:?}", String::from_utf8_lossy(unread)))),
    })?)
}

fn resp(words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}
