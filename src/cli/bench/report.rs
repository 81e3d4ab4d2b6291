use std::io;
use std::time::Duration;

use serde_json::{Value, json};

use crate::cli::output::{Output, print};
use crate::client::load::{Measurement, Shape};
use crate::client::{Method, Transport};

const QUANTILES: [(&str, f64); 3] = [("p50_us", 0.5), ("p99_us", 0.99), ("p999_us", 0.999)];
/// The system counts processor time in ticks of 10 ms, so less than this is mostly rounding.
const RELAY_TIME_MIN: Duration = Duration::from_millis(100);

pub struct Report {
    pub shape: Shape,
    pub envelope_bytes: usize,
    pub signature_time: Duration,
    pub runs: Vec<Run>,
}

pub struct Run {
    pub work: Work,
    pub transport: Transport,
    pub measurement: Measurement,
    /// The relay's processor time during the run, if it is known.
    pub relay_time: Option<Duration>,
}

#[derive(Clone, Copy)]
pub enum Work {
    Send,
    Read {
        method: Method,
        records_per_page: f64,
    },
    Post,
    /// From a post to each subscriber's hint.
    Hint {
        subscribers: usize,
        bytes_per_socket: Option<u64>,
    },
    /// The same, while one more subscriber does not read.
    HintBesideJam {
        subscribers: usize,
    },
    PostToAudience {
        subscribers: usize,
        hints_per_socket: f64,
    },
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

impl Run {
    fn method(&self) -> &'static str {
        match self.work {
            Work::Send => Method::SEND.name,
            Work::Read { method, .. } => method.name,
            Work::Post | Work::PostToAudience { .. } => Method::POST.name,
            Work::Hint { .. } | Work::HintBesideJam { .. } => "channel.timeline.changed",
        }
    }

    fn relay_micros_per_request(&self) -> Option<f64> {
        let time = self.relay_time.filter(|time| *time >= RELAY_TIME_MIN)?;
        Some(micros(time) / self.measurement.requests() as f64)
    }

    fn signature_share(&self, signature_time: Duration) -> Option<f64> {
        let total = self.relay_micros_per_request().filter(|_| matches!(self.work, Work::Send | Work::Post))?;
        Some(micros(signature_time) / total)
    }

    fn to_text(&self, signature_time: Duration) -> String {
        let (method, scheme, rate) = (self.method(), self.transport.scheme(), self.measurement.rate());
        let [p50, p99, p999] = QUANTILES.map(|(_, quantile)| micros(self.measurement.latency(quantile)) / 1000.0);
        let relay = self.relay_micros_per_request().map_or("-".into(), |micros| format!("{micros:.1}"));
        let note = match self.work {
            Work::Send | Work::Post => {
                let share = self.signature_share(signature_time);
                share.map_or(String::new(), |share| format!("  {:.0}% of it for the signature", share * 100.0))
            }
            Work::Read { records_per_page, .. } => format!("  {records_per_page:.0} records a page"),
            Work::Hint { subscribers, bytes_per_socket } => {
                let memory = bytes_per_socket.map(|bytes| format!(", {:.1} KiB each", bytes as f64 / 1024.0));
                format!("  from the post to {subscribers} sockets{}", memory.unwrap_or_default())
            }
            Work::HintBesideJam { .. } => "  the same, beside one that never reads".into(),
            Work::PostToAudience { hints_per_socket, .. } => {
                format!(
                    "  to those sockets: {hints_per_socket:.1} hints each for {} posts",
                    self.measurement.requests()
                )
            }
        };
        format!("{method:<24} {scheme:<4} {rate:>10.0} {p50:>8.2} {p99:>8.2} {p999:>9.2} {relay:>13}{note}")
    }

    fn to_json(&self, signature_time: Duration) -> Value {
        let mut run = json!({
            "method": self.method(),
            "transport": self.transport.scheme(),
            "requests": self.measurement.requests(),
            "seconds": self.measurement.elapsed.as_secs_f64(),
            "per_second": self.measurement.rate(),
        });
        let latencies = QUANTILES.map(|(name, quantile)| (name, Some(micros(self.measurement.latency(quantile)))));
        let others = [
            ("relay_cpu_us", self.relay_micros_per_request()),
            ("signature_share", self.signature_share(signature_time)),
        ];
        for (name, value) in latencies.into_iter().chain(others).filter_map(|(name, value)| Some((name, value?))) {
            run[name] = value.into();
        }
        let details: &[(&str, Value)] = match self.work {
            Work::Send | Work::Post => &[],
            Work::Read { records_per_page, .. } => &[("records_per_page", records_per_page.into())],
            Work::Hint { subscribers, bytes_per_socket } => {
                &[("subscribers", subscribers.into()), ("relay_bytes_per_socket", bytes_per_socket.into())]
            }
            Work::HintBesideJam { subscribers } => &[("subscribers", subscribers.into()), ("jammed", 1.into())],
            Work::PostToAudience { subscribers, hints_per_socket } => {
                &[("subscribers", subscribers.into()), ("hints_per_socket", hints_per_socket.into())]
            }
        };
        details.iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| run[name] = value.clone());
        run
    }
}

impl Report {
    pub fn print(&self, output: Output) -> io::Result<()> {
        let Self { shape: Shape { connections, accounts, contacts }, envelope_bytes, signature_time, .. } = *self;
        let signature = micros(signature_time);
        if output.json {
            return print(json!({
                "connections": connections,
                "accounts": accounts,
                "contacts": contacts,
                "envelope_bytes": envelope_bytes,
                "signature_us": signature,
                "runs": Vec::from_iter(self.runs.iter().map(|run| run.to_json(signature_time))),
            }));
        }
        print(format_args!(
            "{connections} connections, each writing to {contacts} of {accounts} accounts; envelopes of {envelope_bytes} bytes\n"
        ))?;
        print("method                   over per second   p50 ms   p99 ms  p99.9 ms  relay CPU µs")?;
        self.runs.iter().try_for_each(|run| print(run.to_text(signature_time)))?;
        print(format_args!(
            "\nEd25519 verification alone: {signature:.1} µs, or {:.0} a second on one core",
            1e6 / signature
        ))
    }
}
