use rustix::process::Signal;

use super::*;

#[test]
fn users_are_added_listed_and_revoked_with_or_without_the_relay() {
    let mut relay = Relay::start();
    let alice = Member::local(&relay, "alice");
    failure(&mut operator(&relay, &["user", "add", "alice"]), "taken");
    failure(&mut operator(&relay, &["user", "add", &"x".repeat(65)]), "1 to 64");
    relay.process.signal(Signal::TERM);
    let added = json_lines(&success(&mut operator(&relay, &["user", "add", "\x1b[2J\nbob", "--json"]))).remove(0);
    success(&mut operator(&relay, &["user", "revoke", "alice"]));
    failure(&mut operator(&relay, &["user", "revoke", "nobody"]), "no local user");

    let listed = success(&mut operator(&relay, &["user", "list"]));
    assert!(
        listed.lines().count() == 2 && listed.contains("revoked  \"alice\"") && !listed.contains('\x1b'),
        "{listed}"
    );
    relay.start_again(&[]);
    assert_eq!(Member(added["token"].as_str().unwrap().into()).get(&relay, "/me")["user"]["id"], added["id"]);
    assert_eq!(refusal(&alice.raw(&relay, "GET /me", b"")).0, 401);
}

#[test]
fn adding_a_user_says_so_if_it_makes_a_data_folder() {
    let folder = tempfile::tempdir().unwrap();
    let makes_folder = |name| {
        let output = relayline(&["user", "add", name, "--data"]).arg(folder.path().join("data")).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap().contains("Made the data folder")
    };
    assert_eq!(["alice", "bob"].map(makes_folder), [true, false]);
}

#[test]
fn a_local_user_reads_and_searches_from_the_terminal() {
    let relay = &Relay::start();
    let alice = Member::founder(relay);
    ["one", "a+b & \x1b[2J\nc", "three"].into_iter().for_each(|text| drop(alice.send(relay, text)));
    let client = |args: &[&str]| {
        let mut command = relayline(&["client", "--relay", &relay.address.to_string()]);
        command.args(args).env("RELAYLINE_TOKEN", format!("\u{FEFF}{}\r\n", alice.0));
        command
    };
    assert_eq!(success(&mut client(&["history"])), "1  group  \"Plans\"  0 unread");
    assert!(success(&mut client(&["search", "1", "A+B &"])).ends_with("\"alice\"\n  a+b & \\u001b[2J\n  c"));
    let page = json_lines(&success(&mut client(&["history", "1", "--after", "2", "--json"])));
    assert_eq!(Vec::from_iter(page.iter().map(|message| &message["text"])), ["three"]);
    failure(&mut client(&["history", "2"]), "no such channel");
    for wrong in [String::new(), format!("Added user 1.\n{}", alice.0)] {
        failure(client(&["history"]).env("RELAYLINE_TOKEN", wrong), "must hold the one line");
    }
}

#[test]
fn signed_posts_can_be_searched_until_they_are_taken_down_even_offline() {
    let mut relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let news = &alice.run(&["channel", "create", "News"]);
    let [edited, deleted, unlawful] =
        ["draft", "news 2", "news 3"].map(|text| alice.run(&["channel", "post", news, text]));
    alice.run(&["channel", "edit", news, &edited, "News 1"]);
    alice.run(&["channel", "delete", news, &deleted]);
    let found = || {
        let messages = json_lines(&bob.run(&["search", news, "NEWS", "--join", "--json"]));
        Vec::from_iter(messages.iter().map(|message| message["text"].clone()))
    };
    bob.fails(&["history", news], "no such channel");
    assert_eq!(found(), ["news 3", "News 1"]);

    relay.process.signal(Signal::TERM);
    success(&mut operator(&relay, &["takedown", news, &unlawful]));
    relay.start_again(&[]);
    assert_eq!(found(), ["News 1"]);
}
