//! Events, from the transaction that causes one to the queue of each socket that should get it.
//!
//! A commit hook only passes the finished frame to the [`Dispatcher`]. Joins, departures and new listeners take the
//! same way, in commit order, so the dispatcher knows who was a member at each commit without asking the store.

mod dispatcher;
mod inbox;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use relayline_engine::{Snapshot, Store};

pub use self::dispatcher::Dispatcher;
use self::inbox::Outlet;
pub use self::inbox::{Dismissal, Listener};
use super::call::Change;
use super::ids::{ChannelId, UserId};
use super::store::Member;
use super::{Caller, History, Result, render, users};

/// If the dispatcher falls this far behind, every listener is dismissed, since none may miss an event unawares.
const BACKLOG_BYTES_MAX: usize = 64 << 20;
/// What an event weighs beyond its frame.
const OVERHEAD_BYTES: usize = 128;

pub(super) enum Event {
    ToChannel(ChannelId, Bytes),
    ToUser(UserId, Bytes),
    Joined(UserId, ChannelId, Bytes),
    Left(UserId, ChannelId, Bytes),
    Dissolved(ChannelId, Bytes),
    Listening { outlet: Outlet, channels: Vec<ChannelId>, listeners_max: usize },
    Overrun,
    Stop,
}

impl Event {
    pub fn message(channel: ChannelId, is_new: bool, message: &[u8]) -> Self {
        Self::ToChannel(channel, frame(if is_new { "message.created" } else { "message.updated" }, message))
    }

    pub fn read(user: UserId, state: &[u8]) -> Self {
        Self::ToUser(user, frame("channel.read", state))
    }

    pub fn joined(user: UserId, channel: ChannelId, summary: &[u8]) -> Self {
        Self::Joined(user, channel, frame("channel.created", summary))
    }

    pub fn left(user: UserId, channel: ChannelId) -> Self {
        Self::Left(user, channel, farewell(channel))
    }

    pub fn dissolved(channel: ChannelId) -> Self {
        Self::Dissolved(channel, farewell(channel))
    }

    fn weight(&self) -> usize {
        let bytes = match self {
            Self::ToChannel(_, frame) | Self::ToUser(_, frame) | Self::Dissolved(_, frame) => frame.len(),
            Self::Joined(.., frame) | Self::Left(.., frame) => frame.len(),
            Self::Listening { channels, .. } => size_of_val(&channels[..]),
            Self::Overrun | Self::Stop => 0,
        };
        OVERHEAD_BYTES + bytes
    }
}

fn frame(kind: &str, data: &[u8]) -> Bytes {
    [br#"{"type":""#, kind.as_bytes(), br#"","data":"#, data, b"}"].concat().into()
}

fn farewell(channel: ChannelId) -> Bytes {
    frame("channel.deleted", &render::wrap("id", &render::to_json(&channel)))
}

pub(super) struct Events {
    sender: mpsc::Sender<Event>,
    backlog_bytes: AtomicUsize,
    listeners: AtomicUsize,
}

impl Events {
    pub fn new() -> (Arc<Self>, Dispatcher) {
        let (sender, receiver) = mpsc::channel();
        let events = Arc::new(Self { sender, backlog_bytes: 0.into(), listeners: 0.into() });
        (events.clone(), Dispatcher::new(events, receiver))
    }

    fn send(&self, event: Event) {
        let is_overrun = self.backlog_bytes.load(Ordering::Relaxed) > BACKLOG_BYTES_MAX;
        let event = if is_overrun && !matches!(event, Event::Stop) { Event::Overrun } else { event };
        self.backlog_bytes.fetch_add(event.weight(), Ordering::Relaxed);
        _ = self.sender.send(event);
    }
}

impl Change<'_> {
    /// Sends an event once the transaction is durable. While nobody listens, it is not even made.
    pub(in crate::history) fn announce(&mut self, event: impl FnOnce(&Snapshot) -> Result<Event>) -> Result<()> {
        // A listener is counted before its own transaction, and the store's lock orders that with this one.
        if self.history.events.listeners.load(Ordering::Relaxed) > 0 {
            let (events, event) = (self.history.events.clone(), event(self.tx)?);
            self.tx.on_commit(move || events.send(event));
        }
        Ok(())
    }
}

impl History {
    /// Collects a user's events, beginning with `hello`. If the user has `listeners_max` already, it is dismissed.
    pub async fn listen(&self, store: &Store, caller: Caller, listeners_max: usize) -> Result<Listener> {
        let (listener, outlet) = Listener::new(&self.events, caller.clone());
        let staged = store.stage(|tx| {
            caller.check(tx)?;
            let mut hello = br#"{"user":"#.to_vec();
            render::user(&mut hello, tx, caller.user)?;
            render::close_with(&mut hello, &serde_json::json!({"server": users::software()}));
            outlet.push(&frame("hello", &hello));
            let channels = Member::channels_of(tx, caller.user).collect::<Result<_>>()?;
            Change { tx, history: self }.announce(|_| Ok(Event::Listening { outlet, channels, listeners_max }))
        });
        staged.await.map(|()| listener)
    }

    /// Makes [`Dispatcher::run`] return, once it has passed on the events committed so far.
    pub fn stop_dispatching(&self) {
        self.events.send(Event::Stop);
    }
}
