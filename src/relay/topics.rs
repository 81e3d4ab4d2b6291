//! `channel.subscribe`, and how a channel's new head reaches its subscribers.
//!
//! A commit only stores the head in the channel's topic. A task then wakes the subscribers, and each compares the
//! heads of its topics with those that it has passed on. So nothing queues up, however fast the channel or slow the
//! socket, and the thread that syncs does the same work for one subscriber as for ten thousand.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dashmap::DashMap;
use relayline_engine::{Sequence, Transaction};
use tokio::sync::Notify;

use super::listeners::Inbox;
use super::store::Channel;
use super::{Call, Hint, Listener, Relay};
use crate::meshline::{ChannelId, Code, Json, Object, Rejection, Result};

/// Subscribers that are woken before other work gets a turn, so that requests do not queue behind a whole audience.
const WAKES_PER_TURN: usize = 32;

/// The channels that have subscribers.
#[derive(Default)]
pub(super) struct Topics {
    /// Each with the number of its subscriptions.
    by_channel: DashMap<ChannelId, (Arc<Topic>, usize)>,
    /// Holds a topic once at most.
    changed: Mutex<Vec<Arc<Topic>>>,
    has_changed: Notify,
}

struct Topic {
    channel: ChannelId,
    /// The latest head that was announced, or 0.
    head: AtomicU64,
    /// Whether a task is waking the subscribers, or about to.
    is_spreading: AtomicBool,
    /// By the inbox's address.
    subscribers: Mutex<HashMap<usize, Arc<Inbox>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Topics {
    /// Publishes a head once the transaction is durable.
    pub fn announce(self: &Arc<Self>, tx: &mut Transaction, channel: ChannelId, head: Sequence) {
        let topics = self.clone();
        tx.on_commit(move || {
            let Some(entry) = topics.by_channel.get(&channel) else { return };
            let (topic, _) = &*entry;
            topic.head.store(head.0, SeqCst);
            if !topic.is_spreading.swap(true, SeqCst) {
                lock(&topics.changed).push(topic.clone());
                topics.has_changed.notify_one();
            }
        });
    }

    fn join(self: &Arc<Self>, channel: ChannelId, inbox: &Arc<Inbox>) -> Subscription {
        let new = || Topic { channel, head: 0.into(), is_spreading: false.into(), subscribers: Mutex::default() };
        let mut entry = self.by_channel.entry(channel).or_insert_with(|| (Arc::new(new()), 0));
        entry.1 += 1;
        let topic = entry.0.clone();
        drop(entry); // Commits need the map, and must not wait for the lock on the subscribers.
        let seat = Arc::as_ptr(inbox).addr();
        lock(&topic.subscribers).insert(seat, inbox.clone());
        Subscription { topics: self.clone(), hinted: topic.head.load(SeqCst), topic, seat }
    }
}

impl Topic {
    /// Wakes all subscribers, again and again until a round passes without a new head.
    async fn spread(self: Arc<Self>) {
        loop {
            let head = self.head.load(SeqCst);
            let subscribers = Vec::from_iter(lock(&self.subscribers).values().cloned());
            for turn in subscribers.chunks(WAKES_PER_TURN) {
                turn.iter().for_each(|inbox| inbox.wake());
                tokio::task::yield_now().await;
            }
            self.is_spreading.store(false, SeqCst);
            // A commit from here on starts a task of its own. One that came earlier has left it to this one.
            if self.head.load(SeqCst) == head || self.is_spreading.swap(true, SeqCst) {
                return;
            }
        }
    }
}

/// One connection's interest in one channel, until it is dropped.
pub(super) struct Subscription {
    topics: Arc<Topics>,
    topic: Arc<Topic>,
    seat: usize,
    hinted: u64,
}

impl Subscription {
    /// The channel's head, if it is news.
    pub fn take_hint(&mut self) -> Option<Hint> {
        let head = self.topic.head.load(SeqCst);
        let is_news = std::mem::replace(&mut self.hinted, head) < head;
        is_news.then_some(Hint::Channel { channel: self.topic.channel, head: Sequence(head) })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.topic.subscribers).remove(&self.seat);
        self.topics.by_channel.remove_if_mut(&self.topic.channel, |_, (_, subscriptions)| {
            *subscriptions -= 1;
            *subscriptions == 0
        });
    }
}

/// The channels that a connection asks for, in order and without repeats.
pub struct Wanted(Vec<ChannelId>);

pub(super) fn subscribe(_: &Call, params: &Object) -> Result<Wanted> {
    let ids = params.array("channel_ids")?.iter().map(|id| id.as_str().unwrap_or_default().parse());
    let mut ids: Vec<ChannelId> = ids.collect::<Result<_>>()?;
    ids.sort_unstable();
    if ids.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Rejection::bad_request("`channel_ids` lists a channel twice"));
    }
    Ok(Wanted(ids))
}

impl Relay {
    /// Replaces a connection's subscriptions, or refuses and leaves them as they are.
    pub fn subscribe(&self, listener: &mut Listener, Wanted(wanted): Wanted) -> Result<()> {
        let held = &mut listener.subscriptions;
        let is_held = |id: &ChannelId| held.binary_search_by_key(id, |held| held.topic.channel).is_ok();
        let added = Vec::from_iter(wanted.iter().copied().filter(|id| !is_held(id)));
        if !added.is_empty() && wanted.len() > self.subscriptions_max {
            let max = self.subscriptions_max;
            return Err(Rejection::bad_request(format!("a connection may subscribe to {max} channels at most")));
        }
        let (snapshot, mut missing) = (self.store.snapshot(), Vec::new());
        for &id in &added {
            missing.extend((!Channel::exists(&snapshot, id)?).then_some(Json::from(id)));
        }
        if !missing.is_empty() {
            let data = Some(Object::new().with("channel_ids", Json::Array(missing)));
            return Err(Rejection { data, ..Code::NotFound.because("this relay does not host all of the channels") });
        }
        // Those that stay keep a hint that is still to be sent.
        held.retain(|held| wanted.binary_search(&held.topic.channel).is_ok());
        held.extend(added.into_iter().map(|id| self.topics.join(id, &listener.inbox)));
        held.sort_unstable_by_key(|held| held.topic.channel);
        held.shrink_to_fit();
        Ok(())
    }

    /// Carries channel hints from commits to listeners. Run it as a task for as long as the relay serves.
    pub fn spread_hints(&self) -> impl Future<Output = ()> + use<> {
        let topics = self.topics.clone();
        async move {
            loop {
                topics.has_changed.notified().await;
                // A task each, so that a small channel does not wait for a large one.
                lock(&topics.changed).drain(..).for_each(|topic| _ = tokio::spawn(topic.spread()));
            }
        }
    }
}
