use std::io::{Read, Write};

use relayline::history::{Handler, ROUTES};

use super::*;

#[test]
fn a_missing_token_comes_before_any_other_fault() {
    let relay = &Relay::start();
    let user = relay.site(Transport::Http).private_user(1);
    let account_session = Member(user.owner().0.token.unwrap());
    for route in ROUTES.iter().filter(|route| !matches!(route.handler, Handler::Open(_) | Handler::Events)) {
        let request = format!("{} {}?x", route.verb, route.path.replace(['{', '}'], ""));
        for member in [&Member("wrong".into()), &account_session] {
            assert_eq!(refusal(&member.raw(relay, &request, b"[")), (401, "unauthorized".into()), "{request}");
        }
    }
    assert_eq!(
        Member(String::new()).get(relay, "/server")["capabilities"],
        json!({"history": 1, "changes": 1, "search": 1})
    );
    let preflight = raw::exchange(relay, "OPTIONS /api/v1/messages/1", &[], b"");
    assert!(preflight.status == 204 && preflight.head.contains("patch") && preflight.head.contains("authorization"));
}

#[test]
fn malformed_requests_are_refused_in_the_apis_own_words() {
    let relay = &Relay::start();
    let alice = Member::founder(relay);
    let oversized = json!({"name": "x", "padding": "p".repeat(64 << 10)}).to_string();
    for (request, body) in
        [("GET /channels/0/pins", ""), ("GET /files/x", ""), ("POST /dms", "{"), ("POST /channels", &oversized)]
    {
        assert_eq!(refusal(&alice.raw(relay, request, body.as_bytes())), (400, "bad_request".into()), "{request}");
    }
    assert_eq!(refusal(&alice.raw(relay, "GET /users", b"")), (404, "not_found".into()));
}

#[test]
fn the_devices_of_an_account_are_one_user_with_its_current_nickname() {
    let relay = &Relay::start();
    let terminal = Terminal::init(relay, "alice", &[]);
    let user = terminal.as_user(relay);
    let first = Member::device(&user, 0).get(relay, "/me")["user"].take();
    assert_eq!([&first["account"], &first["display_name"]], [&terminal.account; 2].map(|id| json!(id)).each_ref());
    terminal.run(&["profile", "--nickname", "Alice"]);
    let second = Member::device(&terminal.as_user(relay), 0).get(relay, "/me")["user"].take();
    assert_eq!((&second["id"], &second["display_name"]), (&first["id"], &json!("Alice")));
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let mut relay = Relay::start();
    let (alice, content) = (Member::founder(&relay), "0123456789".repeat(60_000));
    let uploaded = alice.raw(&relay, "POST /files?name=..%2F%C3%BC+%22.html", content.as_bytes());
    let file = serde_json::from_str::<Value>(&uploaded.body).unwrap()["file"]["id"].take();
    alice.call(&relay, "POST /channels/1/messages", json!({"text": "Maße", "nonce": "n", "attachments": [file]}));
    alice.call(&relay, "POST /channels/1/read", json!({"message_id": 1}));
    let views = |relay: &Relay| ["/channels", "/channels/1/search?q=MASSE"].map(|target| alice.get(relay, target));
    let before = views(&relay);
    assert_eq!(before[1]["messages"][0]["text"], "Maße");

    relay.kill_and_restart();
    assert_eq!(views(&relay), before);
    let download = alice.raw(&relay, &format!("GET /files/{}/any/name", file.as_str().unwrap()), b"");
    assert!(download.body == content);
    for header in ["content-type: application/octet-stream", "filename*=utf-8''%c3%bc%20%22.html", "nosniff", "sandbox"]
    {
        assert!(download.head.contains(header), "{}", download.head);
    }
}

#[test]
fn an_upload_over_the_limit_is_refused_whether_or_not_it_is_announced() {
    let relay = &Relay::start_with(&["--max-upload-bytes", "4"]);
    let alice = Member::local(relay, "alice");
    assert_eq!(alice.raw(relay, "POST /files", b"four").status, 201);
    assert_eq!(refusal(&alice.raw(relay, "POST /files", b"")), (400, "empty_file".into()));
    for rest in ["Content-Length: 5\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n"] {
        let (mut stream, mut status) = (raw::connect(relay), [0; 12]);
        write!(stream, "POST /api/v1/files HTTP/1.1\r\nHost: x\r\nAuthorization: bearer {}\r\n{rest}", alice.0)
            .unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[test]
fn a_user_who_asks_too_often_is_told_when_to_return() {
    let relay = &Relay::start_with(&[]);
    let alice = Member::local(relay, "alice");
    let refused =
        (0..100_000).map(|_| alice.raw(relay, "GET /me", b"")).find(|response| response.status != 200).unwrap();
    assert_eq!(refusal(&refused), (429, "rate_limited".into()));
    assert!(refused.head.contains("retry-after: "));
}
