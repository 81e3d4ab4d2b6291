//! Exact bytes, for what a well-behaved client cannot say.

use std::io::{Read, Write};
use std::net::TcpStream;

use relayline::meshline::{BASE_PATH, Rejection};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::{Code, Document, Object, PATIENCE, Relay};

pub const JSON: &str = "Content-Type: application/json";

pub fn connect(relay: &Relay) -> TcpStream {
    let stream = TcpStream::connect(relay.address.authority()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Response {
    /// The result or the refusal, which must come with its status and media type.
    #[track_caller]
    pub fn outcome(&self) -> Result<Document, Code> {
        assert!(self.head.contains("content-type: application/json"), "{}", self.head);
        let body = Object::parse(self.body.as_bytes()).unwrap().into_owned();
        if self.status == 200 {
            return Ok(body);
        }
        let code = Rejection::read(&body).unwrap().code;
        assert_eq!((body.string("code"), self.status), (Ok(code.name()), code.http_status()));
        Err(code)
    }
}

/// `request` is a verb and a target below the base path.
pub fn http(relay: &Relay, request: &str, headers: &[&str], body: &[u8]) -> Response {
    exchange(relay, &request.replacen(' ', &format!(" {BASE_PATH}"), 1), headers, body)
}

pub fn exchange(relay: &Relay, request: &str, headers: &[&str], body: &[u8]) -> Response {
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let length = body.len();
    let head = format!("{request} HTTP/1.1\r\nHost: elsewhere\r\nConnection: close\r\nContent-Length: {length}\r\n");
    let (mut stream, mut text) = (connect(relay), String::new());
    stream.write_all(&[head.as_bytes(), headers.as_bytes(), b"\r\n", body].concat()).unwrap();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Response { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.into() }
}

pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    pub fn open(relay: &Relay) -> Self {
        let url = format!("ws://{}{BASE_PATH}", relay.address.authority());
        Self(tungstenite::client(url, connect(relay)).unwrap().0)
    }

    pub fn send(&mut self, text: &str) {
        self.0.send(Message::text(text)).unwrap();
    }

    /// The next JSON-RPC message, or the close code.
    pub fn receive(&mut self) -> Result<Document, u16> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Ok(Object::parse(text.as_bytes()).unwrap().into_owned()),
                Message::Close(frame) => return Err(frame.unwrap().code.into()),
                _ => {}
            }
        }
    }

    pub fn ask(&mut self, text: &str) -> Document {
        self.send(text);
        self.receive().unwrap()
    }
}

pub fn rpc_error(response: &Document) -> Option<i64> {
    response.object("error").and_then(|error| error.integer("code")).ok()
}
