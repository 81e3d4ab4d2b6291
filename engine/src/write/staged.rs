use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::Committer;
use crate::log::CommitNumber;
use crate::{Error, Result};

/// A transaction that has run and is on its way to the disk. Made by [`Store::stage`](crate::Store::stage).
///
/// As a [`Future`], on any runtime or none, it yields the transaction's result once all that the transaction wrote
/// or could have read is durable. That goes for a refusal too, which might rest on a write that a power cut would
/// undo. Dropping it does not stop the commit.
#[must_use = "the result is not to be trusted, or passed on, before it is durable"]
pub struct Staged<T, E> {
    pub(super) result: Option<Result<T, E>>,
    /// `None` if the transaction could not even start.
    pub(super) commit: Option<(Arc<Committer>, CommitNumber)>,
}

impl<T, E: From<Error>> Staged<T, E> {
    /// Blocks the thread instead.
    pub fn wait(mut self) -> Result<T, E> {
        if let Some((committer, number)) = &self.commit {
            committer.wait(*number)?;
        }
        self.take_result()
    }

    pub(crate) fn handed_over(self, linger: Duration) -> Self {
        self.commit.iter().for_each(|(committer, number)| committer.hand_over(*number, linger));
        self
    }

    fn take_result(&mut self) -> Result<T, E> {
        self.result.take().expect("a finished future is not polled again")
    }
}

impl<T, E> Unpin for Staged<T, E> {}

impl<T, E: From<Error>> Future for Staged<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some((committer, number)) = &self.commit {
            ready!(committer.poll(*number, context.waker()))?;
        }
        Poll::Ready(self.take_result())
    }
}
