//! Writing. Transactions run one at a time and go straight into the tail, where only later transactions see them.
//! The committer then writes and syncs them in groups, and shows each group to snapshots.

mod committer;
mod staged;
mod sweep;
mod transaction;
mod writer;

pub(crate) use committer::Committer;
pub use staged::Staged;
pub use transaction::Transaction;
pub(crate) use writer::Writer;

/// Runs once a commit is durable and visible.
type Hook = Box<dyn FnOnce() + Send>;
