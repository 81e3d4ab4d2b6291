//! Reading. A store is a stack of layers: the tail, perhaps a frozen tail that is being sealed, and the runs.
//!
//! In a table the newest layer that has a key decides. A timeline is the concatenation of its slices in all layers.

mod entries;
mod layer;
mod merge;
mod records;
mod removals;
mod scan;
mod snapshot;
mod timeline;

pub(crate) use entries::Entries;
pub(crate) use layer::{Layer, Slice};
pub(crate) use merge::Merge;
pub use records::Records;
pub(crate) use removals::Removals;
pub use scan::Scan;
pub use snapshot::Snapshot;
pub(crate) use snapshot::{Frozen, Version};
pub(crate) use timeline::Liveness;
pub use timeline::Timeline;
