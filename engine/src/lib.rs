//! Timelines and tables in memory-mapped, checksummed segment files.
