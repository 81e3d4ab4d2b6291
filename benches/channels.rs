//! Channels through the relay's rules, signatures included: pages and edits must cost the same wherever they fall.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use relayline::meshline::*;
use relayline::relay::{Method, Policy, PublicUrl, Relay, Reply, Session};
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const YEAR: Duration = Duration::from_hours(365 * 24);
const TEXT: &str = "A post of ordinary length: two sentences, a hundred bytes or so. Nobody is ever going to read it.";

/// A relay with one account, which owns one channel.
struct Host {
    relay: Relay,
    network: Network,
    session: Option<Arc<Session>>,
    device: DeviceKey,
    channel: ChannelId,
    _folder: TempDir,
}

impl Host {
    fn new() -> Self {
        // Under `target`, since the temporary folder may be in memory, where a sync costs nothing.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (network, url) = (Network::default(), "https://chat.example".parse::<PublicUrl>().unwrap());
        let (message_retention, channel_retention, subscriptions_max) = (YEAR, YEAR, 0);
        let policy = Policy {
            network: network.clone(),
            url: url.clone(),
            message_retention,
            channel_retention,
            subscriptions_max,
        };
        let relay = Relay::open(folder.path(), policy).unwrap();

        let (key, device, now) = (AccountKey::generate(), DeviceKey::generate(), Timestamp::from(SystemTime::now()));
        let (account, relay_id) = (network.account_of(&key.public()), relay.id());
        let validity = Validity { not_before: now, expires_at: now + YEAR };
        let certificate = Certificate::issue(&network, &key, &device, [9; 32], validity);
        let signer = (DeviceId::derive(&network, account, &device.public(), [9; 32]), &device);
        let descriptor = ChannelDescriptor::new(&network, account, relay_id, "bench", now);
        let (channel, session) = (descriptor.channel, None);
        let mut host =
            Self { relay, network: network.clone(), session, device: device.clone(), channel, _folder: folder };

        let log_in = |host: &mut Self, method, answer: &dyn Fn(Challenge) -> Object<'static>| {
            host.session = None;
            let issued = host.call("auth.challenge", &Object::new().with("account", account));
            let issued = Object::parse(&issued).unwrap();
            let nonce = issued.string("nonce").unwrap();
            let proof = answer(Challenge { network: &network, relay: relay_id, origin: url.origin(), account, nonce });
            let Reply::Session(_, session) = host.begin(method, &proof) else { unreachable!() };
            host.session = Some(session);
        };
        log_in(&mut host, "auth.account.verify", &|challenge| challenge.answer_as_account(&key).into_owned());
        host.call("device.state.publish", &DeviceState::issue(&network, &key, 0, [certificate.clone()]));
        host.call("account.route.publish", &Route::issue(&network, &key, 0, relay_id, now, now + YEAR));
        log_in(&mut host, "auth.device.verify", &|it| {
            it.answer_as_device(signer, certificate.clone(), now).into_owned()
        });
        host.call("channel.create", &descriptor.issue(&network, &device));
        host
    }

    fn begin(&self, method: &str, params: &Object) -> Reply {
        self.relay.admit(Method::named(method).unwrap(), None, self.session.as_ref()).unwrap().run(params).unwrap()
    }

    fn finish(&self, reply: Reply) -> Vec<u8> {
        match reply {
            Reply::Ready(answer) => answer,
            Reply::Commit(commit) => commit.wait().unwrap().unwrap_or_default(),
            Reply::Page(page) => page.run(&self.relay).unwrap(),
            _ => unreachable!(),
        }
    }

    fn call(&self, method: &str, params: &Object) -> Vec<u8> {
        self.finish(self.begin(method, params))
    }

    /// Makes a request for each number, on all cores, and waits for the disk only now and then.
    fn write_all(&self, method: &str, numbers: std::ops::Range<u64>, request: impl Fn(u64) -> Object<'static> + Sync) {
        let threads = std::thread::available_parallelism().unwrap().get();
        let work = |first| {
            for batch in Vec::from_iter(numbers.clone().skip(first).step_by(threads)).chunks(1000) {
                let replies = Vec::from_iter(batch.iter().map(|&number| self.begin(method, &request(number))));
                replies.into_iter().for_each(|reply| _ = self.finish(reply));
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|first| _ = scope.spawn(move || work(first))));
    }

    fn post(&self) -> Object<'static> {
        Post::issue(&self.network, &self.device, (self.channel, MessageId(random_bytes())), Content::plain(TEXT))
    }
}

fn pages(criterion: &mut Criterion) {
    const POSTS: u64 = 1_000_000;
    const DELETED: std::ops::Range<u64> = 700_000..800_000;
    let host = std::cell::LazyCell::new(|| {
        let host = Host::new();
        host.write_all("channel.post", 0..POSTS, |_| host.post());
        let deletion = |post| PostDeletion::issue(&host.network, &host.device, (host.channel, post), None);
        host.write_all("channel.post.delete", DELETED, deletion);
        // The deletions are smaller than posts, so the latest page would be the cheapest without these.
        host.write_all("channel.post", 0..200, |_| host.post());
        host
    });
    let mut group = criterion.benchmark_group("page of 100 in a million");
    for (name, boundary) in [
        ("start", Some(("after", 0))),
        ("middle", Some(("after", POSTS / 2))),
        ("latest", None),
        ("forward over 100,000 deleted", Some(("after", DELETED.start - 50))),
        ("backward over 100,000 deleted", Some(("before", DELETED.end + 50))),
    ] {
        group.bench_function(name, |b| {
            let query = Object::new().with("channel_id", host.channel);
            let query = boundary.into_iter().fold(query, |query, (side, at)| query.with(side, at.cast_signed()));
            b.iter(|| host.call("channel.read", &query));
        });
    }
}

/// Times the relay's work on an edit up to the commit. The sync would only add the same to each and hide a difference.
fn edits(criterion: &mut Criterion) {
    /// The edits from each starting point on that are timed. Each post needs all the edits before them.
    const TIMED: u64 = 100;
    let host = std::cell::LazyCell::new(Host::new);
    let mut group = criterion.benchmark_group("edit");
    group.sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    let body = |number: u64| Content::plain(&format!("{TEXT} {number}")).into_owned();
    let extension = |number: u64| Object::new().with("x", number.cast_signed());
    for (name, patch) in [("of the body", &body as &dyn Fn(u64) -> Object<'static>), ("to be merged", &extension)] {
        for (earlier, timed) in [(0, 1), (999, TIMED)] {
            let time_one_post = || {
                let posted = host.call("channel.post", &host.post());
                let post = (host.channel, Object::parse(&posted).unwrap().integer("sequence").unwrap().cast_unsigned());
                let edit = |number| PostEdit::issue(&host.network, &host.device, post, patch(number));
                (0..earlier).for_each(|number| _ = host.begin("channel.post.edit", &edit(number)));
                let time = |edit: Object| {
                    let (start, reply) = (Instant::now(), host.begin("channel.post.edit", &edit));
                    (start.elapsed(), host.finish(reply)).0
                };
                Vec::from_iter((earlier..earlier + timed).map(edit).map(time))
            };
            let mut times = std::iter::repeat_with(time_one_post).flatten();
            group.bench_function(BenchmarkId::new(name, earlier + 1), |b| {
                b.iter_custom(|count| times.by_ref().take(count as usize).sum());
            });
        }
    }
}

criterion_group!(benches, pages, edits);
criterion_main!(benches);
