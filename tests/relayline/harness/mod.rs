//! Real relay processes, and blocking clients for them.

mod documents;
mod process;
pub mod raw;
mod terminal;
mod users;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use relayline::client::{Device, Document, Draft, Method, Transport, now};
pub use relayline::meshline::{AccountKey, Code, INTEGER_MAX, Json, Network, Object, Timestamp};

pub use self::documents::*;
pub use self::process::{Relay, Running, relayline};
pub use self::terminal::{Terminal, failure, json_lines, success};
pub use self::users::{Connection, Letter, Site, User};

pub static NETWORK: LazyLock<Network> = LazyLock::new(Network::default);
pub const TRANSPORTS: [Transport; 2] = [Transport::Http, Transport::WebSocket];
/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Runs a test on one relay, once for each transport.
pub fn on_both_transports(test: impl Fn(&Site)) {
    let relay = Relay::start();
    for transport in TRANSPORTS {
        println!("over {transport:?}");
        test(&relay.site(transport));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Makes one call on each connection at the same moment.
pub fn race(method: Method, calls: Vec<(Connection, Document)>) -> Vec<Result<Document, Code>> {
    let gate = &std::sync::Barrier::new(calls.len());
    std::thread::scope(|scope| {
        let start = |(mut connection, params): (Connection, Document)| {
            scope.spawn(move || {
                gate.wait();
                connection.call(method, &params)
            })
        };
        let threads: Vec<_> = calls.into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
