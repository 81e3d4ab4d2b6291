//! Notifications. Each listener has a slot per kind instead of a queue, so one that never reads costs nothing more.

use std::sync::{Arc, Mutex, PoisonError};

use dashmap::{DashMap, Entry};
use relayline_engine::{Sequence, Transaction};
use tokio::sync::Notify;

use super::{Relay, Session};
use crate::meshline::{AccountId, Code, Result};

/// A change that an account's devices should fetch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    DeviceState { revision: i64 },
    Timeline { head: Sequence },
}

impl Hint {
    /// The JSON-RPC notification.
    pub fn notification(self) -> String {
        let (method, name, value) = match self {
            Self::DeviceState { revision } => ("device.state.changed", "revision", i128::from(revision)),
            Self::Timeline { head } => ("message.timeline.changed", "head", i128::from(head.0)),
        };
        format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{{"{name}":{value}}}}}"#)
    }

    fn slot(self) -> usize {
        match self {
            Self::DeviceState { .. } => 0,
            Self::Timeline { .. } => 1,
        }
    }
}

type Slots = [Option<Hint>; 2];

#[derive(Default)]
struct Inbox {
    slots: Mutex<Slots>,
    filled: Notify,
}

impl Inbox {
    fn update<T>(&self, change: impl FnOnce(&mut Slots) -> T) -> T {
        change(&mut self.slots.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Default)]
pub(super) struct Listeners(DashMap<AccountId, Vec<Arc<Inbox>>>);

impl Listeners {
    /// Tells the account's listeners once the transaction is durable, even if nobody awaits it any more.
    pub fn announce(self: &Arc<Self>, tx: &mut Transaction, account: AccountId, hint: Hint) {
        let listeners = self.clone();
        // Hooks run in commit order, so the hint that is overwritten is always the older one.
        tx.on_commit(move || {
            for inbox in listeners.0.get(&account).as_deref().into_iter().flatten() {
                inbox.update(|slots| slots[hint.slot()] = Some(hint));
                inbox.filled.notify_one();
            }
        });
    }
}

/// One connection's place among its account's listeners, until it is dropped.
pub struct Listener {
    listeners: Arc<Listeners>,
    account: AccountId,
    inbox: Arc<Inbox>,
}

impl Listener {
    /// Waits for hints, and takes the latest of each kind. Cancelling it loses none.
    ///
    /// Check the session before passing them on: a removal wakes the removed device's listeners too.
    pub async fn hints(&self) -> impl Iterator<Item = Hint> + use<> {
        self.inbox.filled.notified().await;
        self.inbox.update(std::mem::take).into_iter().flatten()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.listeners.0.entry(self.account) {
            entry.get_mut().retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
            if entry.get().is_empty() {
                entry.remove();
            }
        }
    }
}

impl Relay {
    /// Starts collecting hints for a session's account, unless `listeners_max` connections do so already.
    pub fn listen(&self, session: &Session, listeners_max: usize) -> Result<Listener> {
        let mut inboxes = self.listeners.0.entry(session.account).or_default();
        if inboxes.len() >= listeners_max {
            return Err(Code::RateLimited.because("the account has too many WebSockets open"));
        }
        let inbox = Arc::<Inbox>::default();
        inboxes.push(inbox.clone());
        Ok(Listener { listeners: self.listeners.clone(), account: session.account, inbox })
    }
}
