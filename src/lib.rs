//! A Meshline relay and chat-history server.

pub mod meshline;
