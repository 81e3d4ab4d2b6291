//! JSON-RPC envelopes.

use crate::meshline::{Code, Json, Object, Rejection, Result};
use crate::relay::{Answer, Method};

const ID_BYTES_MAX: usize = 128;

/// A request's `id`, or null if it has no valid one.
pub type Id = Json<'static>;

/// Splits a message into the id to answer with and the request, or the reason why there is none.
pub fn decode(text: &str) -> (Id, Result<(&'static Method, Object<'_>)>) {
    let mut envelope = match Json::parse(text) {
        Ok(Json::Object(envelope)) => envelope,
        Ok(_) => return (Json::Null, Err(Code::InvalidRequest.because("a message must be one request object"))),
        Err(rejection) => return (Json::Null, Err(Rejection { code: Code::ParseError, ..rejection })),
    };
    match envelope.remove("id") {
        Some(id) if id.as_integer().is_some() || id.as_str().is_some_and(|id| id.len() <= ID_BYTES_MAX) => {
            (id.into_owned(), request(envelope))
        }
        _ => {
            (Json::Null, Err(Code::InvalidRequest.because("`id` must be an integer or a string of at most 128 bytes")))
        }
    }
}

fn request(mut envelope: Object<'_>) -> Result<(&'static Method, Object<'_>)> {
    let name = envelope.constant("jsonrpc", "2.0").and_then(|()| envelope.string("method"));
    let name = name.map_err(|rejection| Rejection { code: Code::InvalidRequest, ..rejection })?;
    let method = Method::named(name).ok_or_else(|| Code::MethodNotFound.because("no method has this name"))?;
    match envelope.remove("params") {
        None => Ok((method, Object::new())),
        Some(Json::Object(params)) => Ok((method, params)),
        Some(_) => Err(Rejection::bad_request("`params` must be an object")),
    }
}

/// Hands the response to `send` in pieces, so that a page is copied only once more.
pub fn encode(id: &Id, outcome: Result<Answer>, send: impl FnOnce(&[&[u8]])) {
    let (member, value): (&[u8], _) = match outcome {
        Ok(answer) => (br#","result":"#, answer.unwrap_or_else(|| b"null".into())),
        Err(rejection) => (br#","error":"#, rejection.to_rpc().to_canonical()),
    };
    let mut opening = Vec::with_capacity(64);
    opening.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    id.write(&mut opening);
    opening.extend_from_slice(member);
    send(&[&opening, &value, b"}"]);
}
