//! Meshline's base and channel modules. Whatever both transports offer is tried over both.

mod channels;
mod credentials;
mod devices;
mod http;
mod json;
mod notifications;
mod profiles;
mod recovery;
mod retention;
mod routes;
mod rpc;
mod sending;
mod sessions;
mod timeline;
