use super::*;
use crate::relay::store::certificates;

/// Adds a member to a request's envelope.
fn extended(from: &User, request: Object<'static>, extra: Json<'static>) -> Object<'static> {
    let envelope = request.object("envelope").unwrap().clone().with("x", extra);
    request.with("envelope", from.devices[0].key.sign_document(&NETWORK, envelope))
}

#[test]
fn each_device_gets_the_envelope_with_its_own_box() {
    let world = World::new();
    let (alice, bob) = (world.register(2), world.register(3));
    let request = world.compose(&alice, &bob).with("sender_boxes", boxes(&[&alice.devices[1]]));
    world.send(&alice, &request).unwrap();
    for (device, key_box) in bob.devices.iter().zip(request.objects("recipient_boxes").unwrap()) {
        let entry = Object::new().with("sequence", 0).with("accepted_at", NOW).with("key_box", key_box.clone());
        let expected = Object::new()
            .with("items", Json::from_iter([entry.with("envelope", request.object("envelope").unwrap().clone())]))
            .with("certificates", Json::from_iter([alice.devices[0].certificate.clone()]));
        assert_eq!(world.sync((&bob.person, device), -1), Ok(expected.with("has_more", false)));
    }
    assert_eq!([0, 1].map(|index| world.seen((&alice.person, &alice.devices[index]), -1).0.len()), [0, 1]);
}

#[test]
fn a_retry_is_recognised_before_anything_is_judged_even_after_a_power_cut() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    let invite = Credential::issue_invite(&NETWORK, bob.person.id, bob.devices[0].signer(), NOW + days(1));
    let request = world.compose(&alice, &bob).with("authorization", invite);
    let status = world.send(&alice, &request).unwrap();

    let world = world.after_power_cut(SECOND);
    world.publish_state(&bob.person, 1, &[]).unwrap();
    world.clock.advance(RETENTION - SECOND);
    assert_eq!(world.send(&alice, &request), Ok(status));
    assert_eq!(code(world.send(&alice, &request.clone().with("x", 1))), Code::StateConflict);
    world.clock.advance(SECOND);
    assert_eq!(code(world.send(&alice, &request)), Code::MessageExpired);
}

#[test]
fn gaps_follow_each_devices_records_through_churn_compaction_and_restarts() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(3));
    let [stays, returns, unboxed] = [0, 1, 2].map(|index| &bob.devices[index]);
    let late = bob.person.device();
    let send = |world: &World, readers: &[&Device]| {
        world.send(&alice, &message(alice.first(), &bob.person, readers, world.now())).unwrap();
    };
    send(&world, &[stays, returns]);

    let world = world.after_power_cut(days(1));
    send(&world, &[stays, returns, &late]);
    world.publish_state(&bob.person, 1, &[stays, unboxed, &late]).unwrap();
    send(&world, &[stays, returns]);
    world.clock.advance(days(1));
    world.relay.store.compact().unwrap();

    let world = world.after_power_cut(RETENTION);
    world.publish_state(&bob.person, 2, &[&late, unboxed, returns, stays]).unwrap();
    let seen = |device, after| world.seen((&bob.person, device), after);
    assert_eq!([seen(stays, -1), seen(stays, 1), seen(stays, 2)], [(vec![0], true), (vec![], true), (vec![], false)]);
    assert_eq!([seen(returns, -1), seen(returns, 1)], [(vec![0], true), (vec![], false)]);
    assert_eq!([seen(unboxed, -1), seen(&late, -1)], [(vec![], false), (vec![], false)]);
    assert_eq!(code(world.sync(bob.first(), 3)), Code::BadRequest);
    send(&world, &[&late]);
    assert_eq!(seen(&late, -1), (vec![3], false));
}

#[test]
fn a_removed_senders_certificate_outlives_its_last_message_by_a_day_at_most() {
    let world = World::new();
    let (alice, bob) = (world.register(2), world.register(1));
    let is_stored = |index: usize| certificates::get(&world.relay.store.snapshot(), alice.devices[index].id).is_ok();
    for _ in 0..2 {
        world.clock.advance(days(5));
        world.send(&alice, &world.compose(&alice, &bob)).unwrap();
    }
    // Coming back in between must not make the relay forget what the certificate is needed for.
    for (revision, devices) in [(1, &[][..]), (2, &[&alice.devices[0]]), (3, &[])] {
        world.publish_state(&alice.person, revision, devices).unwrap();
    }
    assert!(!is_stored(1));
    world.clock.advance(RETENTION - SECOND);
    assert_eq!(world.seen(bob.first(), -1), (vec![1], true));
    world.clock.advance(days(1) + SECOND);
    assert!(!is_stored(0));
}

#[test]
fn no_send_lands_behind_a_revocation_that_is_not_yet_durable() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    let (session, owner) = (world.login(alice.first()), world.owner(&alice.person));
    let _removal = world.begin("device.state.publish", Some(&owner), &alice.person.state(1, &[])).unwrap();
    let admitted = world.begin("message.send", Some(&session), &world.compose(&alice, &bob)).unwrap();
    assert_eq!(code(world.finish(admitted)), Code::Unauthorized);
    assert_eq!(world.seen(bob.first(), -1), (vec![], false));
}

#[test]
fn a_remembered_grant_is_judged_by_the_devices_and_the_time_of_each_send() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(3));
    let single =
        Credential::issue_grant(&NETWORK, bob.person.id, alice.person.id, bob.devices[0].signer(), Some(NOW + days(1)));
    let double = Credential::endorse(&NETWORK, single.clone(), bob.devices[1].signer());
    let send =
        |grant: &Object<'static>| world.send(&alice, &world.compose(&alice, &bob).with("authorization", grant.clone()));
    send(&single).unwrap();
    assert_eq!(code(send(&single.clone().with("expires_at", NOW + days(2)))), Code::InvalidSignature);

    // The snapshot still shows the first signer. The transaction has to fall back on the second.
    let state = bob.person.state(1, &[&bob.devices[1], &bob.devices[2]]);
    let _removal = world.begin("device.state.publish", Some(&world.owner(&bob.person)), &state).unwrap();
    send(&double).unwrap();
    assert_eq!(code(send(&single)), Code::Forbidden);
    world.clock.advance(days(1));
    assert_eq!(code(send(&double)), Code::Forbidden);
}

#[test]
fn a_refusal_leaves_neither_a_sent_record_nor_a_used_id() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    let request = world.compose(&alice, &bob).with("sender_boxes", boxes(&[&alice.devices[0]]));
    world.publish_profile(&bob, false);
    assert_eq!(code(world.send(&alice, &request)), Code::Forbidden);
    assert_eq!(code(world.sync(alice.first(), 0)), Code::BadRequest);
    world.publish_profile(&bob, true);
    world.send(&alice, &request.with("x", 1)).unwrap();
}

#[test]
fn pages_are_cut_to_fit_a_websocket_message() {
    let world = World::new();
    let alice = world.register(1);
    for _ in 0..4 {
        let request = world.compose(&alice, &alice);
        let room = Envelope::BYTES_MAX - request.object("envelope").unwrap().to_canonical().len() - r#","x":"""#.len();
        world.send(&alice, &extended(&alice, request, "x".repeat(room).into())).unwrap();
    }
    assert_eq!(world.sync(alice.first(), -1).unwrap().boolean("has_more"), Ok(true));
    assert_eq!([world.seen(alice.first(), -1).0, world.seen(alice.first(), 2).0], [vec![0, 1, 2], vec![3]]);
}

#[test]
fn what_a_page_could_not_carry_is_refused() {
    let world = World::new();
    let alice = world.register(1);
    let in_envelope = |extra| world.send(&alice, &extended(&alice, world.compose(&alice, &alice), extra));
    let in_box = |extra| {
        let request = world.compose(&alice, &alice);
        let key_box = request.objects("recipient_boxes").unwrap()[0].clone().with("x", extra);
        world.send(&alice, &request.with("recipient_boxes", Json::from_iter([key_box])))
    };
    assert!(in_envelope(nested(11)).is_ok() && in_box(nested(11)).is_ok());
    assert_eq!([code(in_envelope(nested(12))), code(in_box(nested(12)))], [Code::BadRequest; 2]);
    assert_eq!(code(in_box("x".repeat(16 << 10).into())), Code::RequestTooLarge);
    assert_eq!(world.seen(alice.first(), -1).0, [0, 1]);
}

#[test]
fn a_failed_disk_acknowledges_nothing() {
    let world = World::new();
    let alice = world.register(1);
    world.disk.fail_steps(world.disk.steps()..u64::MAX);
    assert_eq!(code(world.send(&alice, &world.compose(&alice, &alice))), Code::InternalError);
    assert!(!world.relay.is_healthy());
    assert_eq!(world.seen(alice.first(), -1), (vec![], false));
}
