//! Fan-out. An event costs a step for each listener that gets it, however many members are not listening.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bytes::Bytes;
use relayline_engine::{Snapshot, Store};

use super::{Dismissal, Event, Events, Outlet};
use crate::history::ids::{ChannelId, UserId};

/// How soon a quiet socket is closed once its token is invalid. It gets no event meanwhile.
const REVIEW_PERIOD: Duration = Duration::from_secs(1);

/// Hands committed events to listeners.
pub struct Dispatcher {
    events: Arc<Events>,
    receiver: Receiver<Event>,
    online: HashMap<UserId, Online>,
    /// The members of each channel who are online.
    audiences: HashMap<ChannelId, HashSet<UserId>>,
}

#[derive(Default)]
struct Online {
    outlets: Vec<Outlet>,
    channels: HashSet<ChannelId>,
}

impl Dispatcher {
    pub(super) fn new(events: Arc<Events>, receiver: Receiver<Event>) -> Self {
        Self { events, receiver, online: HashMap::new(), audiences: HashMap::new() }
    }

    /// Blocks until [`History::stop_dispatching`](crate::history::History::stop_dispatching).
    pub fn run(&mut self, store: &Store) {
        let mut reviewed = Instant::now();
        loop {
            if let Ok(event) = self.receiver.recv_timeout(REVIEW_PERIOD.saturating_sub(reviewed.elapsed())) {
                self.events.backlog_bytes.fetch_sub(event.weight(), Ordering::Relaxed);
                if matches!(event, Event::Stop) {
                    return;
                }
                self.dispatch(event);
            }
            if reviewed.elapsed() >= REVIEW_PERIOD {
                self.review(&store.snapshot());
                reviewed = Instant::now();
            }
        }
    }

    fn dispatch(&mut self, event: Event) {
        match event {
            Event::ToChannel(channel, frame) => {
                self.audiences.get(&channel).into_iter().flatten().for_each(|&user| self.tell(user, &frame));
            }
            Event::ToUser(user, frame) => self.tell(user, &frame),
            Event::Joined(user, channel, frame) => {
                self.follow(user, channel);
                self.tell(user, &frame);
            }
            Event::Left(user, channel, frame) => {
                self.unfollow(user, channel);
                self.tell(user, &frame);
            }
            Event::Dissolved(channel, frame) => {
                for user in self.audiences.remove(&channel).unwrap_or_default() {
                    self.unfollow(user, channel);
                    self.tell(user, &frame);
                }
            }
            Event::Listening { outlet, channels, listeners_max } => {
                // What is known of the user may be out of date, since no events are made while nobody listens.
                let user = outlet.caller().user;
                let mut outlets = self.forget(user);
                outlets.retain(Outlet::is_open);
                if outlets.len() >= listeners_max {
                    outlet.dismiss(Dismissal::TooMany);
                }
                outlets.push(outlet);
                self.online.insert(user, Online { outlets, ..Online::default() });
                channels.into_iter().for_each(|channel| self.follow(user, channel));
            }
            Event::Overrun | Event::Stop => (self.online, self.audiences) = Default::default(),
        }
    }

    /// Dismisses the listeners whose token has ended, and forgets the users who have no listener left.
    fn review(&mut self, snapshot: &Snapshot) {
        let mut offline = Vec::new();
        for (&user, Online { outlets, .. }) in &mut self.online {
            outlets.iter().for_each(|outlet| outlet.dismiss_if_revoked(snapshot));
            outlets.retain(Outlet::is_open);
            offline.extend(outlets.is_empty().then_some(user));
        }
        offline.into_iter().for_each(|user| drop(self.forget(user)));
    }

    fn tell(&self, user: UserId, frame: &Bytes) {
        self.online.get(&user).into_iter().flat_map(|online| &online.outlets).for_each(|outlet| outlet.push(frame));
    }

    fn follow(&mut self, user: UserId, channel: ChannelId) {
        if let Some(online) = self.online.get_mut(&user) {
            online.channels.insert(channel);
            self.audiences.entry(channel).or_default().insert(user);
        }
    }

    fn unfollow(&mut self, user: UserId, channel: ChannelId) {
        if let Some(online) = self.online.get_mut(&user) {
            online.channels.remove(&channel);
        }
        if let Entry::Occupied(mut audience) = self.audiences.entry(channel) {
            audience.get_mut().remove(&user);
            if audience.get().is_empty() {
                audience.remove();
            }
        }
    }

    fn forget(&mut self, user: UserId) -> Vec<Outlet> {
        let Online { outlets, channels } = self.online.remove(&user).unwrap_or_default();
        channels.into_iter().for_each(|channel| self.unfollow(user, channel));
        outlets
    }
}
