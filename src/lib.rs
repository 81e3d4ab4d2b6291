//! A Meshline relay and chat-history server.
