//! The bounded queue between the dispatcher and one socket.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use relayline_engine::{Snapshot, Store};
use tokio::sync::Notify;

use super::{Events, OVERHEAD_BYTES};
use crate::history::{Caller, Code};

/// All of an event's recipients share its frame, so this is seldom memory that one of them costs alone.
const QUEUE_BYTES_MAX: usize = 4 << 20;

/// Why a listener gets no more events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dismissal {
    /// Its token is no longer valid.
    Unauthorized,
    /// It would have missed an event.
    TooSlow,
    /// Its user has too many.
    TooMany,
    /// The store could not say whether its token is valid.
    StorageFailed,
}

struct Inbox {
    caller: Caller,
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    frames: Vec<Bytes>,
    bytes: usize,
    dismissal: Option<Dismissal>,
}

impl Inbox {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, snapshot: &Snapshot) -> Result<(), Dismissal> {
        self.caller.check(snapshot).map_err(|refusal| match refusal.code {
            Code::UNAUTHORIZED => Dismissal::Unauthorized,
            _ => Dismissal::StorageFailed,
        })
    }

    fn dismiss(&self, reason: Dismissal) {
        let mut queue = self.queue();
        *queue = Queue { dismissal: queue.dismissal.or(Some(reason)), ..Queue::default() };
        self.changed.notify_one();
    }
}

/// The dispatcher's end. Dropping it dismisses the listener, which could otherwise miss events without knowing.
pub(in crate::history) struct Outlet(Arc<Inbox>);

impl Outlet {
    pub(super) fn caller(&self) -> &Caller {
        &self.0.caller
    }

    pub(super) fn push(&self, frame: &Bytes) {
        let mut queue = self.0.queue();
        if queue.bytes > QUEUE_BYTES_MAX {
            drop(queue);
            self.0.dismiss(Dismissal::TooSlow);
        } else if queue.dismissal.is_none() {
            queue.bytes += frame.len() + OVERHEAD_BYTES;
            queue.frames.push(frame.clone());
            drop(queue);
            self.0.changed.notify_one();
        }
    }

    pub(super) fn dismiss(&self, reason: Dismissal) {
        self.0.dismiss(reason);
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.queue().dismissal.is_none()
    }

    pub(super) fn dismiss_if_revoked(&self, snapshot: &Snapshot) {
        if let Err(reason) = self.0.check(snapshot) {
            self.0.dismiss(reason);
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.0.dismiss(Dismissal::TooSlow);
    }
}

/// One socket's events, until it is dropped.
pub struct Listener {
    events: Arc<Events>,
    inbox: Arc<Inbox>,
}

impl Listener {
    pub(super) fn new(events: &Arc<Events>, caller: Caller) -> (Self, Outlet) {
        events.listeners.fetch_add(1, Ordering::Relaxed);
        let inbox = Arc::new(Inbox { caller, queue: Mutex::default(), changed: Notify::new() });
        (Self { events: events.clone(), inbox: inbox.clone() }, Outlet(inbox))
    }

    /// Waits for frames of JSON text, and takes all that there are. Cancelling it loses none.
    pub async fn frames(&self, store: &Store) -> Result<Vec<Bytes>, Dismissal> {
        self.inbox.changed.notified().await;
        let frames = {
            let mut queue = self.inbox.queue();
            queue.dismissal.map_or(Ok(()), Err)?;
            std::mem::take(&mut *queue).frames
        };
        // The snapshot is later than every frame, so none that was committed after a revocation gets out.
        self.inbox.check(&store.snapshot())?;
        Ok(frames)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.inbox.dismiss(Dismissal::TooSlow);
        self.events.listeners.fetch_sub(1, Ordering::Relaxed);
    }
}
