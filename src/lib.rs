//! A Meshline relay and chat-history server.

pub mod cli;
pub mod control;
pub mod meshline;
mod relay;
pub mod server;
