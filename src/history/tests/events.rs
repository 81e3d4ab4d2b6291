use super::*;
use crate::history::call::Change;
use crate::history::events::Event;

impl World {
    fn listen(&self, caller: &Caller) -> Listener {
        self.history.listen(&self.store, caller.clone(), 2).now_or_never().unwrap().unwrap()
    }

    /// The types of the events that a listener has waiting.
    fn heard(&mut self, listener: &Listener) -> Result<Vec<Value>, Dismissal> {
        self.history.stop_dispatching();
        self.dispatcher.run(&self.store);
        let frames = listener.frames(&self.store).now_or_never().unwrap_or(Ok(Vec::new()))?;
        Ok(frames.iter().map(|frame| parse(frame)["type"].clone()).collect())
    }
}

#[test]
fn an_event_goes_to_the_members_as_of_its_own_transaction() {
    let mut world = World::new();
    let [owner, guest] = &world.users();
    let (group, listener) = (&world.group(&[owner]), world.listen(guest));
    let (send, seat) = (&format!("POST {group}/messages"), format!("{group}/members/{}", guest.user));
    // All of these share one commit.
    let staged = [
        world.stage(owner, send, json!({"text": "before", "nonce": "1"})),
        world.stage(owner, &format!("PUT {seat}"), json!({"role": "member"})),
        world.stage(owner, send, json!({"text": "during", "nonce": "2"})),
        world.stage(owner, send, json!({"text": "a retry", "nonce": "2"})),
        world.stage(owner, &format!("POST {group}/read"), json!({"message_id": 1})),
        world.stage(guest, "POST /messages/1/reactions", json!({"emoji": "🌵"})),
        world.stage(owner, &format!("DELETE {seat}"), NOTHING),
        world.stage(owner, send, json!({"text": "after", "nonce": "3"})),
    ];
    assert_eq!(world.heard(&listener).unwrap(), ["hello"], "nothing is announced before it is durable");
    staged.into_iter().for_each(|commit| drop(commit.unwrap().wait().unwrap()));
    assert_eq!(
        world.heard(&listener).unwrap(),
        ["channel.created", "message.created", "message.updated", "channel.deleted"]
    );
}

#[test]
fn membership_that_changed_while_nobody_listened_is_not_forgotten() {
    let mut world = World::new();
    let [owner, guest] = &world.users();
    let (left, joined) = (&world.group(&[owner, guest]), &world.group(&[owner]));
    drop(world.listen(guest));
    world.expel(owner, left, guest).and_then(|()| world.appoint(owner, joined, guest, "member")).unwrap();
    let listener = world.listen(guest);
    world.send(owner, left, "not for the guest");
    world.call(owner, &format!("DELETE {joined}"), NOTHING).unwrap();
    assert_eq!(world.heard(&listener).unwrap(), ["hello", "channel.deleted"]);
}

#[test]
fn a_listener_is_dismissed_when_slow_revoked_or_one_too_many() {
    let mut world = World::new();
    let [user] = &world.users();
    let (group, [quick, slow, third]) = (&world.group(&[user]), [(); 3].map(|()| world.listen(user)));
    assert_eq!((world.heard(&third), world.heard(&quick)), (Err(Dismissal::TooMany), Ok(vec![json!("hello")])));
    for _ in 0..300 {
        world.send(user, group, &"🌵".repeat(4000));
        assert_eq!(world.heard(&quick).unwrap(), ["message.created"]);
    }
    assert_eq!(world.heard(&slow), Err(Dismissal::TooSlow));

    world.send(user, group, "queued");
    revoke_user(&world.store, "user 0").unwrap();
    assert_eq!(world.heard(&quick), Err(Dismissal::Unauthorized));
}

#[test]
fn a_dispatcher_that_falls_too_far_behind_dismisses_everyone_and_starts_afresh() {
    let mut world = World::new();
    let [user] = &world.users();
    let (group, listener) = (&world.group(&[user]), world.listen(user));
    // Nobody is in this channel, so no socket's own queue fills.
    let send_behind = |world: &World, mebibytes| {
        for _ in 0..mebibytes {
            let event = Event::message(99.into(), true, &vec![b'0'; 1 << 20]);
            world.store.write(|tx| Change { tx, history: &world.history }.announce(|_| Ok(event))).unwrap();
        }
        world.send(user, group, "behind the backlog");
    };
    send_behind(&world, 63);
    assert_eq!(world.heard(&listener).unwrap(), ["hello", "message.created"]);
    send_behind(&world, 64);
    let late = world.listen(user);
    assert_eq!([world.heard(&listener), world.heard(&late)], [Err(Dismissal::TooSlow), Err(Dismissal::TooSlow)]);

    let fresh = world.listen(user);
    send_behind(&world, 0);
    assert_eq!(world.heard(&fresh).unwrap(), ["hello", "message.created"]);
}

#[test]
fn a_token_that_cannot_be_read_is_not_said_to_have_ended() {
    const TOKENS: relayline_engine::Table = relayline_engine::Table(67);
    let mut world = World::new();
    let listener = world.listen(&world.users::<1>()[0]);
    let digest = world.store.snapshot().scan(TOKENS, &[]).next().unwrap().unwrap().0.to_vec();
    world.store.write(|tx| tx.put(TOKENS, &digest, b"?")).unwrap();
    assert_eq!(world.heard(&listener), Err(Dismissal::StorageFailed));
}
