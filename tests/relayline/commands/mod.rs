//! The subcommands.

mod bench;
mod channels;
mod contacts;
mod follow;
mod identity;
mod messages;
mod serve;
