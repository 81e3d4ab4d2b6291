//! JSON-RPC and WebSocket framing.

use relayline::meshline::MESSAGE_BYTES_MAX;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::harness::raw::{Socket, rpc_error};
use crate::harness::*;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;

fn info() -> Document {
    Object::new().with("jsonrpc", "2.0").with("id", 5).with("method", "relay.info")
}

fn text(request: Document) -> String {
    String::from_utf8(request.to_canonical()).unwrap()
}

fn send_in_two(socket: &mut Socket, text: &str) {
    let (first, second) = text.split_at(text.len() / 2);
    for (part, kind, is_last) in [(first, Data::Text, false), (second, Data::Continue, true)] {
        socket.0.send(Message::Frame(Frame::message(part.to_owned(), OpCode::Data(kind), is_last))).unwrap();
    }
}

#[test]
fn only_a_valid_id_comes_back() {
    let relay = Relay::start();
    let mut socket = Socket::open(&relay);
    for id in [Json::from(""), "5".into(), "ü".repeat(64).into(), 0.into(), (-INTEGER_MAX).into()] {
        let response = socket.ask(&text(info().with("id", id.clone())));
        assert_eq!((response.get("id"), response.has("result"), response.has("error")), (Some(&id), true, false));
    }
    for id in [Json::Null, false.into(), Object::new().into(), ("ü".repeat(64) + "u").into()] {
        let response = socket.ask(&text(info().with("id", id)));
        assert_eq!((response.get("id"), rpc_error(&response)), (Some(&Json::Null), Some(INVALID_REQUEST)));
    }
}

#[test]
fn each_malformed_request_gets_its_error_and_the_socket_lives_on() {
    let relay = Relay::start();
    let mut socket = Socket::open(&relay);
    let sync = || info().with("method", "message.timeline.sync");
    let token = relay.site(Transport::Http).private_user(1).session().0.token.unwrap();
    for (request, id, code) in [
        (String::new(), None, PARSE_ERROR),
        (text(info()).repeat(2), None, PARSE_ERROR),
        (text(info()).replace('{', r#"{"id":5,"#), None, PARSE_ERROR),
        (format!("[{}]", text(info())), None, INVALID_REQUEST),
        ("5".into(), None, INVALID_REQUEST),
        (text(info().with("jsonrpc", "2")), Some(5), INVALID_REQUEST),
        (text(info().without(&["jsonrpc"])), Some(5), INVALID_REQUEST),
        (text(info().without(&["method"])), Some(5), INVALID_REQUEST),
        (text(info().with("method", true)), Some(5), INVALID_REQUEST),
        (text(info().with("method", "relay/info")), Some(5), -32601),
        (text(info().with("params", Json::Null)), Some(5), -32602),
        (text(info().with("params", Json::Array(vec![]))), Some(5), -32602),
        (text(info().with("method", "auth.challenge")), Some(5), -32602),
        (text(sync().with("token", token)), Some(5), -32001),
    ] {
        let response = socket.ask(&request);
        assert_eq!((response.integer("id").ok(), rpc_error(&response)), (id, Some(code)), "{request}");
    }
    assert!(socket.ask(&text(info().with("extension", tricky()))).has("result"));
}

#[test]
fn pipelined_and_fragmented_requests_are_answered_once_each() {
    let relay = Relay::start();
    let mut socket = Socket::open(&relay);
    socket.0.send(Message::Ping("hi".into())).unwrap();
    assert_eq!(socket.0.read().unwrap(), Message::Pong("hi".into()));
    (0..40).for_each(|id| send_in_two(&mut socket, &text(info().with("id", id))));
    let mut ids: Vec<_> = (0..40).map(|_| socket.receive().unwrap().integer("id").unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..40));
    assert_eq!(socket.ask(&text(info().with("id", 99))).integer("id"), Ok(99));
}

#[test]
fn binary_and_oversized_messages_close_the_socket() {
    let relay = Relay::start();
    let after = |send: &dyn Fn(&mut Socket)| {
        let mut socket = Socket::open(&relay);
        send(&mut socket);
        socket.receive().map(|response| response.has("result"))
    };
    let [largest, larger] = [0, 1].map(|excess| text(info().padded_to(MESSAGE_BYTES_MAX + excess)));
    assert_eq!(after(&|socket| socket.send(&largest)), Ok(true));
    assert_eq!(after(&|socket| socket.send(&larger)), Err(1009));
    assert_eq!(after(&|socket| send_in_two(socket, &larger)), Err(1009));
    assert_eq!(after(&|socket| socket.0.send(Message::binary(info().to_canonical())).unwrap()), Err(1003));
}
