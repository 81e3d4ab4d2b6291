//! Strict JSON, tried as an unknown member of an otherwise valid request.

use crate::harness::raw::{self, JSON, Socket, rpc_error};
use crate::harness::*;

fn challenge_with(relay: &Relay, member: &[u8]) -> Vec<u8> {
    let account = relay.site(Transport::Http).stranger(0).id;
    [format!(r#"{{"account":"{account}","#).as_bytes(), member, b"}"].concat()
}

fn nested(levels: usize) -> String {
    format!(r#""deep":{}0{}"#, "[".repeat(levels), "]".repeat(levels))
}

#[test]
fn both_transports_draw_the_same_line() {
    let (relay, too_deep, bottomless) = (Relay::start(), nested(16), nested(50_000));
    let mut socket = Socket::open(&relay);
    for (member, valid) in [
        (r#""n":[0,9007199254740991,-9007199254740991]"#, true),
        (r#""s":"\ud83e\udd80 🦀 \u0000\/""#, true),
        ("\r\n\t \"a\" : [ { \"a\" : 1 } , { \"a\" : 1 } ] , \"A\" : 1 ", true),
        (r#""a":1,"a":1"#, false),
        (r#""a":1,"\u0061":2"#, false),
        (r#""o":{"p":[{"a":1,"a":2}]}"#, false),
        (r#""n":2.0"#, false),
        (r#""n":2E0"#, false),
        (r#""n":-0"#, false),
        (r#""n":007"#, false),
        (r#""n":9007199254740992"#, false),
        (r#""n":-9007199254740992"#, false),
        (r#""n":18446744073709551616"#, false),
        (r#""n":Infinity"#, false),
        (r#""s":"\udbff""#, false),
        (r#""\udfff":0"#, false),
        ("\"s\":\"line\nbreak\"", false),
        (r#""a":[1,]"#, false),
        (r#""a":[null]"#, false),
        (&too_deep, false),
        (&bottomless, false),
    ] {
        let params = String::from_utf8(challenge_with(&relay, member.as_bytes())).unwrap();
        let over_http = raw::http(&relay, "POST /auth/challenge", &[JSON], params.as_bytes()).outcome().err();
        assert_eq!(over_http, (!valid).then_some(Code::BadRequest), "{member:.60}");
        let response =
            socket.ask(&format!(r#"{{"jsonrpc":"2.0","id":1,"method":"auth.challenge","params":{params}}}"#));
        assert_eq!(rpc_error(&response).is_none(), valid, "{member:.60}");
    }
}

#[test]
fn a_body_is_one_object_in_utf8_of_at_most_16_levels() {
    let relay = Relay::start();
    let refusal = |body: &[u8]| raw::http(&relay, "POST /auth/challenge", &[JSON], body).outcome().err();
    let good = challenge_with(&relay, nested(15).as_bytes());
    assert_eq!(refusal(&[b" \n", &good[..], b"\r\n"].concat()), None);

    let misencoded = [&b"\"s\":\"\x80\""[..], b"\"s\":\"\xc1\x81\"", b"\"s\":\"\xed\xb0\x80\""];
    let misencoded = misencoded.map(|member| challenge_with(&relay, member));
    let surrounded = [("[", "]"), ("", "{}"), ("", "\0"), ("\u{FEFF}", "")];
    let surrounded = surrounded.map(|(before, after)| [before.as_bytes(), &good, after.as_bytes()].concat());
    for body in misencoded.iter().chain(&surrounded).map(Vec::as_slice).chain([&b""[..], b"null", b"1", b"{"]) {
        assert_eq!(refusal(body), Some(Code::BadRequest), "{}", body.escape_ascii());
    }
}
