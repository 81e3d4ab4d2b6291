//! `/api/v1` on a channel of a thousand unread messages and on one of a million, each in a store of its own.
//!
//! The `rules` group runs from the token to the answer's JSON. The `http` group adds a loopback connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion};
use fastrand::Rng;
use futures_util::FutureExt;
use relayline::history::{self, BASE_PATH, Call, Commit, Handler, History, Reading, Request, Route};
use relayline::relay::open_store;
use relayline::server::{Server, Settings};
use relayline_engine::Store;
use serde_json::json;
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [u64; 2] = [1_000, 1_000_000];
const WRITERS: usize = 5;
const VOCABULARY: usize = 50_000;

/// A name, and the target of a request on a channel of so many messages. Ids and revisions both count from 1.
type Case = (&'static str, fn(&mut Rng, u64) -> String);

const CASES: [Case; 6] = [
    ("history", |_, _| "/channels/1/history".into()),
    ("around", |random, size| format!("/channels/1/history?around={}", random.u64(1..=size))),
    ("changes", |random, size| format!("/channels/1/changes?since={}", random.u64(..size - 100))),
    ("unread", |_, _| "/channels/1/read".into()),
    ("search, common word", |random, _| format!("/channels/1/search?q={}", word(random.usize(1..10)))),
    ("search, rare word", |random, _| format!("/channels/1/search?q={}", word(random.usize(10_000..VOCABULARY)))),
];

fn word(rank: usize) -> String {
    let mut random = Rng::with_seed(rank as u64);
    (0..3 + rank.ilog10()).map(|_| random.lowercase()).collect()
}

/// About 140 characters, in words whose frequency follows Zipf's law.
fn sentence(random: &mut Rng) -> String {
    let words = (0..random.usize(4..44)).map(|_| word((VOCABULARY as f64).powf(random.f64()) as usize));
    words.collect::<Vec<_>>().join(" ")
}

struct Api {
    store: Store,
    history: History,
}

impl Api {
    fn request(&self, token: &str, verb: &str, target: &str) -> (Handler, Request) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let route = Route::find(verb, path).unwrap();
        let caller = history::authenticate(&self.store, token, None).now_or_never().unwrap().unwrap();
        (route.handler, Request::new(route, caller, path, query).unwrap())
    }

    fn read(&self, token: &str, target: &str) -> Vec<u8> {
        let (Handler::Read(read), request) = self.request(token, "GET", target) else { panic!("not a read") };
        Reading::run(&self.store, &request, read).unwrap()
    }

    fn write(&self, token: &str, verb: &str, target: &str, body: serde_json::Value) -> Commit {
        let (Handler::Write(write), mut request) = self.request(token, verb, target) else { panic!("not a write") };
        request.body = body.to_string().into();
        write(&Call { history: &self.history, store: &self.store, request: &request }).unwrap()
    }
}

/// A group as ordinary sends leave it, and the token of a member who has read none of it.
fn fill(size: u64) -> (Api, String, TempDir) {
    // Under `target`, since the temporary folder may be in memory, where a sync costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let api = Api { store: open_store(folder.path()).unwrap(), history: History::new(folder.path(), 0).0 };
    let users = (0..=WRITERS).map(|number| history::add_user(&api.store, &number.to_string()).unwrap());
    let [reader, writers @ ..] = &users.collect::<Vec<_>>()[..] else { unreachable!() };
    api.write(&reader.token, "POST", "/channels", json!({"name": "bench"})).wait().unwrap();
    for writer in writers {
        let target = format!("/channels/1/members/{}", writer.id);
        api.write(&reader.token, "PUT", &target, json!({"role": "member"})).wait().unwrap();
    }
    let mut random = Rng::with_seed(1);
    for first in (0..size).step_by(1000) {
        let send = |number: u64| {
            let body = json!({"text": sentence(&mut random), "nonce": format!("{number:032x}")});
            api.write(&writers[random.usize(..WRITERS)].token, "POST", "/channels/1/messages", body)
        };
        let commits: Vec<_> = (first..first + 1000).map(send).collect();
        commits.into_iter().for_each(|commit| drop(commit.wait().unwrap()));
    }
    // Only what the background threads are about to do anyway. It would otherwise compete with the measurement.
    api.store.maintain().unwrap();
    let state: serde_json::Value = serde_json::from_slice(&api.read(&reader.token, "/channels/1/read")).unwrap();
    assert_eq!(state["unread"], size);
    (api, reader.token.clone(), folder)
}

fn get(connection: &mut BufReader<TcpStream>, token: &str, target: &str) -> Vec<u8> {
    let request = format!("GET {BASE_PATH}{target} HTTP/1.1\r\nHost: relay\r\nAuthorization: Bearer {token}\r\n\r\n");
    connection.get_mut().write_all(request.as_bytes()).unwrap();
    let head: Vec<_> = connection.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "HTTP/1.1 200 OK");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    connection.read_exact(&mut body).unwrap();
    body
}

fn measure(criterion: &mut Criterion, group: &str, size: u64, mut get: impl FnMut(&str) -> Vec<u8>) {
    let (mut group, mut random) = (criterion.benchmark_group(group), Rng::with_seed(2));
    for (name, target) in CASES {
        group.bench_function(BenchmarkId::new(name, size), |b| b.iter(|| get(&target(&mut random, size))));
    }
}

fn main() {
    let brief = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(1));
    let mut criterion = brief.sample_size(30).configure_from_args();
    for size in SIZES {
        let (api, token, folder) = fill(size);
        measure(&mut criterion, "rules", size, |target| api.read(&token, target));
        drop(api);

        let listen = "127.0.0.1:0".parse().unwrap();
        let server = Server::start(Settings { listen, rate_limits: false, ..Settings::new(folder.path()) }).unwrap();
        let mut connection = BufReader::new(TcpStream::connect(server.address()).unwrap());
        measure(&mut criterion, "http", size, |target| get(&mut connection, &token, target));
    }
    criterion.final_summary();
}
