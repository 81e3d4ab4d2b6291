use super::*;
use crate::relay::sessions::{CHALLENGE_LIFETIME, SESSION_LIFETIME};

#[test]
fn a_nonce_is_spent_by_any_attempt_and_by_time() {
    let (world, alice) = (World::new(), Person::new());
    let proof = world.proof(&alice, None);
    assert_eq!(code(world.verify(&proof.clone().with("x", Json::Null), None).map(drop)), Code::BadRequest);
    assert_eq!(code(world.verify(&proof, None).map(drop)), Code::Unauthorized);

    let proof = world.proof(&alice, None);
    world.clock.advance(CHALLENGE_LIFETIME);
    assert_eq!(code(world.verify(&proof, None).map(drop)), Code::Unauthorized);
}

#[test]
fn a_socket_renews_only_its_own_live_session() {
    let world = World::new();
    let alice = world.register(2);
    let bound = world.login(alice.first());
    let renew = |device| world.verify(&world.proof(&alice.person, device), Some(&bound)).map(drop);
    assert_eq!(renew(Some(&alice.devices[0])), Ok(()));
    assert_eq!([code(renew(Some(&alice.devices[1]))), code(renew(None))], [Code::Forbidden; 2]);
    world.clock.advance(SESSION_LIFETIME);
    assert_eq!(code(renew(Some(&alice.devices[0]))), Code::Unauthorized);
}

#[test]
fn a_session_survives_a_new_certificate_but_no_break_in_validity() {
    let world = World::new();
    let User { person, devices } = world.register(1);
    let (device, mut revision) = (&devices[0], 0);
    let mut publish = |validity: Option<(Timestamp, Timestamp)>| {
        let renewed =
            validity.map(|(from, to)| Device { certificate: person.certify(&device.key, from, to), ..device.clone() });
        revision += 1;
        world.publish_state(&person, revision, &Vec::from_iter(&renewed)).unwrap();
    };
    let lasting = Some((NOW, NOW + days(9)));
    let (removed, not_yet_valid, soon_over) =
        (None, Some((NOW + days(1), NOW + days(2))), Some((NOW, NOW + SECOND * 3)));
    for interruption in [removed, not_yet_valid, soon_over] {
        let session = world.login((&person, device));
        publish(lasting);
        assert!(world.relay.is_valid(&session));
        publish(interruption);
        world.clock.advance(SECOND);
        assert!(!world.relay.is_valid(&session));
        publish(lasting);
        assert!(!world.relay.is_valid(&session), "revived after {interruption:?}");
    }
}

#[test]
fn staged_state_waits_an_hour_for_its_route() {
    let (world, alice) = (World::new(), Person::new());
    let device = alice.device();
    let staged_until = world.publish_state(&alice, 0, &[&device]).unwrap().timestamp("staged_until").unwrap();
    assert_eq!(staged_until, NOW + Duration::from_hours(1));
    assert_eq!(code(world.verify(&world.proof(&alice, Some(&device)), None).map(drop)), Code::RouteNotFound);
    world.clock.advance(Duration::from_hours(1));
    assert_eq!(code(world.publish_route(&alice, 0, days(1))), Code::StateConflict);
}

#[test]
fn a_lapsed_route_suspends_the_account_and_rolls_nothing_back() {
    let world = World::new();
    let (alice, bob) = (world.register(2), world.register(1));
    let [kept, removed] = [0, 1].map(|index| world.login((&alice.person, &alice.devices[index])));
    world.publish_state(&alice.person, 5, &Vec::from_iter(&alice.devices)).unwrap();
    world.publish_route(&alice.person, 5, SECOND).unwrap();
    world.clock.advance(SECOND);

    assert_eq!(code(world.call("message.send", &kept, &world.compose(&alice, &bob))), Code::TargetNotLocal);
    assert_eq!(code(world.send(&bob, &world.compose(&bob, &alice))), Code::RouteNotFound);
    assert_eq!(code(world.publish_state(&alice.person, 4, &[])), Code::StaleState);
    assert_eq!(code(world.publish_route(&alice.person, 4, days(1))), Code::StaleState);
    assert!(world.publish_state(&alice.person, 6, &[&alice.devices[0]]).unwrap().has("staged_until"));
    assert!(world.relay.is_valid(&removed));

    world.publish_route(&alice.person, 6, days(1)).unwrap();
    assert!(world.relay.is_valid(&kept) && !world.relay.is_valid(&removed));
}

#[test]
fn a_profile_keeps_its_certificate_after_the_device_is_gone() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    world.publish_state(&alice.person, 1, &[]).unwrap();
    world.clock.advance(days(100));
    let answer = world.call("profile.resolve", &world.login(bob.first()), &by_account(&alice.person)).unwrap();
    assert_eq!(answer.object("signer_certificate"), Ok(&alice.devices[0].certificate));
}

#[test]
fn documents_too_deep_to_serve_are_refused() {
    let world = World::new();
    let alice = world.register(1);
    let (session, key) = (world.login(alice.first()), &alice.person.key);
    let profile = world.call("profile.resolve", &session, &by_account(&alice.person)).unwrap();
    let profile = |levels| {
        let body = profile.object("profile").unwrap().clone().with("x", nested(levels));
        alice.devices[0].key.sign_document(&NETWORK, body)
    };
    let state = |levels| {
        key.sign_as(
            "account_signature",
            &NETWORK,
            alice.person.state(1, &[&alice.devices[0]]).with("x", nested(levels)),
        )
    };
    for (family, deepest, too_deep) in [("profile", profile(13), profile(14)), ("device.state", state(14), state(15))] {
        assert_eq!(code(world.call(&format!("{family}.publish"), &session, &too_deep)), Code::BadRequest);
        world.call(&format!("{family}.publish"), &session, &deepest).unwrap();
        world.call(&format!("{family}.resolve"), &session, &by_account(&alice.person)).unwrap();
    }
}

#[test]
fn the_descriptor_is_signed_anew_before_it_expires() {
    let world = World::new();
    for _ in 0..3 {
        let descriptor = world.finish(world.begin("relay.descriptor", None, &Object::new()).unwrap()).unwrap();
        assert_eq!(Descriptor::verify(&NETWORK, &descriptor, world.now()).unwrap().relay, world.relay.id());
        world.clock.advance(days(1));
    }
}
