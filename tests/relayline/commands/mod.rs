//! The subcommands.

mod bench;
mod contacts;
mod follow;
mod identity;
mod messages;
mod serve;
