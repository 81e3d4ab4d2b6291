use super::*;

#[test]
fn a_retry_returns_the_message_as_it_is_now_and_only_in_its_channel() {
    let world = World::new();
    let [alice, bob] = &world.users();
    let (group, other) = (&world.group(&[alice, bob]), &world.group(&[alice]));
    let send = |author, channel| world.try_send(author, channel, json!({"text": "hello", "nonce": "n"}));
    let tombstone = world.change(alice, "DELETE #", &send(alice, group).unwrap(), NOTHING);
    assert_eq!(world.try_send(alice, group, json!({"text": "other", "nonce": "n", "reply_to": 99})), tombstone);
    assert_eq!(send(alice, other), Err(Code::CONFLICT));
    assert_eq!(send(bob, group).unwrap()["revision"], 3);
}

#[test]
fn a_refused_write_names_its_fault_and_changes_nothing() {
    let world = World::new();
    let [owner, member] = &world.users();
    let group = &world.group(&[owner, member]);
    let foreign = world.send(owner, &world.group(&[owner]), "elsewhere");
    let (message, own) = (&world.send(owner, group, "hello"), &world.send(member, group, "mine"));
    let gone = &world.change(member, "DELETE #", &world.send(member, group, "gone"), NOTHING).unwrap();
    let commits = world.store.stats().commits;

    let send = |body| world.try_send(member, group, body);
    let file = "0".repeat(32);
    for (outcome, code) in [
        (send(json!({"text": " "})), Code::BAD_TEXT),
        (send(json!({"text": ["x"]})), Code::BAD_REQUEST),
        (send(json!({"text": "x", "nonce": "é".repeat(33)})), Code::BAD_NONCE),
        (send(json!({"text": "x", "reply_to": foreign["id"]})), Code::NOT_FOUND),
        (send(json!({"attachments": [file]})), Code::FILE_MISSING),
        (send(json!({"attachments": [file, file]})), Code::BAD_FILE),
        (send(json!({"attachments": ["A".repeat(32)]})), Code::BAD_FILE),
        (send(json!({"attachments": vec![&file; 11]})), Code::TOO_MANY_FILES),
        (world.change(member, "PATCH #", message, json!({"text": "x"})), Code::NOT_OWN_MESSAGE),
        (world.change(owner, "PATCH #", own, json!({"text": "x"})), Code::NOT_OWN_MESSAGE),
        (world.change(member, "PATCH #", own, json!({"text": ""})), Code::BAD_TEXT),
        (world.change(member, "PATCH #", gone, json!({"text": "x"})), Code::NOT_FOUND),
        (world.change(member, "DELETE #", message, NOTHING), Code::NOT_OWN_MESSAGE),
        (world.change(member, "POST #/pin", own, NOTHING), Code::PIN_FORBIDDEN),
        (world.change(member, "POST #/reactions", gone, json!({"emoji": "🌵"})), Code::BAD_EMOJI),
        (world.call(member, &format!("POST {group}/read"), json!({"message_id": foreign["id"]})), Code::NOT_FOUND),
        (world.call(member, &format!("POST {group}/read"), json!({"message_id": 0})), Code::BAD_REQUEST),
        (world.call(member, "POST /channels", json!({"name": "n".repeat(61)})), Code::BAD_NAME),
    ] {
        assert_eq!(outcome, Err(code));
    }
    assert_eq!(world.store.stats().commits, commits);
}

#[test]
fn a_bad_query_is_refused_before_the_channel_is_looked_up() {
    let world = World::new();
    let [user] = &world.users();
    let (group, long) = (world.group(&[user]), format!("search?q={}", "é".repeat(257)));
    let history = ["limit=0", "limit=101", "before=0", "after=-1", "before=2&around=1", "after=1&after=1", "q=ab"];
    let others = ["changes", "changes?since=+1", "search?q=a", "search?q=a%00", "search?q=a%C3", &long, "pins?x"];
    for target in history.map(|query| format!("history?{query}")).iter().map(String::as_str).chain(others) {
        assert_eq!(
            world.call(user, &format!("GET /channels/99/{target}"), NOTHING),
            Err(Code::BAD_REQUEST),
            "{target}"
        );
    }
    assert_eq!(world.call(user, &format!("GET {group}/changes?since=1"), NOTHING), Err(Code::CONFLICT));
    assert_eq!(world.call(user, &format!("GET {group}/search?q=ab&before=1"), NOTHING), Err(Code::NOT_FOUND));
    assert_eq!(world.get(user, &format!("{group}/messages?limit=x&after=&page=2")), json!({"messages": []}));
}

#[test]
fn a_preview_is_cut_between_characters_however_they_are_escaped() {
    let world = World::new();
    let [user] = &world.users();
    let group = &world.group(&[user]);
    for letter in ["\"", "\\", "\0", "🌵"] {
        for (length, ending) in [(160, ""), (161, "…")] {
            let target = world.send(user, group, &letter.repeat(length));
            let reply = world.try_send(user, group, json!({"text": "re", "reply_to": target["id"]})).unwrap();
            assert_eq!(reply["reply"]["text"], letter.repeat(160) + ending);
        }
    }
}

#[test]
fn a_message_holds_twenty_emoji_in_the_order_of_their_use() {
    let world = World::new();
    let [alice, bob] = &world.users();
    let message = &world.send(alice, &world.group(&[alice, bob]), "hello");
    let react = |user, emoji: char| world.change(user, "POST #/reactions", message, json!({"emoji": emoji}));
    ('🌰'..).take(20).for_each(|emoji| drop(react(bob, emoji).unwrap()));
    assert_eq!(react(alice, '🚀'), Err(Code::TOO_MANY_REACTIONS));
    react(bob, '🌰').and_then(|_| react(bob, '🌰')).unwrap();
    assert_eq!(react(alice, '🌰').unwrap()["reactions"][19], json!({"emoji": "🌰", "users": [bob.user, alice.user]}));
}

#[test]
fn edited_and_deleted_text_leaves_the_disk_though_it_was_quoted() {
    let world = World::new();
    let [user] = &world.users();
    let group = &world.group(&[user]);
    let [edited, deleted] = ["first draft", "indiscretion"].map(|text| world.send(user, group, text));
    for target in [&edited, &deleted] {
        world.try_send(user, group, json!({"text": "quoting", "reply_to": target["id"]})).unwrap();
        world.change(user, "POST #/pin", target, NOTHING).unwrap();
    }
    assert!(world.disk_holds("first draft") && world.disk_holds("indiscretion"));
    world.change(user, "PATCH #", &edited, json!({"text": "final"})).unwrap();
    world.change(user, "DELETE #", &deleted, NOTHING).unwrap();
    assert!(!world.disk_holds("first draft") && !world.disk_holds("indiscretion"));
}
