//! The relay's identity, logins, and how long sessions last.

use relayline::meshline::{Challenge, Origin, RelayId};

use crate::harness::*;

fn as_device(challenge: Challenge, device: &Device, time: Timestamp) -> Document {
    challenge.answer_as_device(device.signer(), device.certificate_document.clone(), time).into_owned()
}

fn as_account(challenge: Challenge, user: &User) -> Document {
    challenge.answer_as_account(&user.key).into_owned()
}

type Prover = fn(Challenge, &User) -> Document;

const MODES: [(Method, &str, Prover); 2] = [
    (Method::VERIFY_DEVICE, "device_signature", |challenge, user| as_device(challenge, user.device(), now())),
    (Method::VERIFY_ACCOUNT, "account_signature", as_account),
];

#[test]
fn the_relay_describes_itself() {
    on_both_transports(|site| {
        let (descriptor, authority) = (&site.0.descriptor, site.0.address.authority());
        for scheme in ["https", "wss"] {
            assert!(descriptor.endpoints.contains(&format!("{scheme}://{authority}/meshline/v1")));
        }
        let (before, info, after) = (now(), site.connect().ok(Method::RELAY_INFO, &Object::new()), now());
        assert_eq!(info.id("relay_id"), Ok(descriptor.relay));
        assert!((before..=after).contains(&info.timestamp("server_time").unwrap()));
        assert_eq!(info.object("limits").unwrap().integer("message_retention"), Ok(30 * DAY));
    });
}

#[test]
fn an_account_id_is_checked_wherever_it_is_given() {
    on_both_transports(|site| {
        let user = site.private_user(1);
        let (mut session, id) = (user.session(), user.id.to_string());
        for wrong in [id[..id.len() - 1].into(), id.replace(":86", ":87"), id.to_uppercase(), format!(" {id}")] {
            for method in [Method::CHALLENGE, Method::RESOLVE_ROUTE, Method::RESOLVE_PROFILE, Method::RESOLVE_DEVICES] {
                let refusal = session.refusal(method, &Object::new().with("account", &*wrong));
                assert_eq!(refusal, Some(Code::BadRequest), "{method:?} {wrong}");
            }
        }
    });
}

#[test]
fn a_nonce_is_spent_by_its_first_attempt() {
    on_both_transports(|site| {
        let user = site.private_user(1);
        for (method, signature, prove) in MODES {
            let [raced, spoiled] = [(); 2].map(|()| site.connect().proof(site, &user, |c| prove(c, &user)));
            let outcomes = race(method, (0..5).map(|_| (site.connect(), raced.clone())).collect());
            assert_eq!(outcomes.iter().filter(|outcome| **outcome == Err(Code::Unauthorized)).count(), 4);
            assert!(outcomes.iter().any(Result::is_ok));

            let attempts = [spoiled.clone().spoiled(signature), spoiled];
            let refusals = attempts.map(|proof| site.connect().refusal(method, &proof));
            assert_eq!(refusals, [Some(Code::InvalidSignature), Some(Code::Unauthorized)]);
        }
    });
}

#[test]
fn a_proof_is_bound_to_nonce_account_relay_origin_and_network() {
    on_both_transports(|site| {
        let (user, other) = (site.private_user(1), site.private_user(1));
        let (origin, network) = (Origin::of("https://127.0.0.1").unwrap(), other_network());
        for (method, _, prove) in MODES {
            let refusal = |answer: &dyn Fn(Challenge) -> Document| {
                let mut connection = site.connect();
                let proof = connection.proof(site, &user, answer);
                connection.refusal(method, &proof).unwrap()
            };
            assert_eq!(refusal(&|c| prove(Challenge { nonce: &zeros(32), ..c }, &user)), Code::Unauthorized);
            assert_eq!(refusal(&|c| prove(c, &other)), Code::Unauthorized);
            assert_eq!(refusal(&|c| prove(Challenge { relay: RelayId([1; 20]), ..c }, &user)), Code::InvalidSignature);
            assert_eq!(refusal(&|c| prove(Challenge { origin: &origin, ..c }, &user)), Code::InvalidSignature);
            assert_eq!(refusal(&|c| prove(Challenge { network: &network, ..c }, &user)), Code::InvalidSignature);
        }
    });
}

#[test]
fn a_device_needs_a_good_clock_a_good_certificate_and_a_place_in_the_state() {
    on_both_transports(|site| {
        let mut user = site.private_user(3);
        let [good, early, late] = [0, 1, 2].map(|index| user.devices[index].clone());
        let brief = user.certify(&good, -60, 900);
        user.set_devices(&[brief.clone(), user.certify(&early, 900, DAY), user.certify(&late, -DAY, -1)]);
        let mut forged = good.clone();
        forged.certificate_document = forged.certificate_document.spoiled("account_signature");

        // The certificate in the state decides, whichever one the device shows.
        for (device, skew, expected) in [
            (&good, 0, Ok(brief.certificate.validity.expires_at)),
            (&user.certify(&good, -DAY, -1), 120, Ok(brief.certificate.validity.expires_at)),
            (&good, 900, Err(Code::ClockSkew)),
            (&good, -900, Err(Code::ClockSkew)),
            (&forged, 0, Err(Code::InvalidSignature)),
            (&early, 0, Err(Code::DeviceUnknown)),
            (&late, 0, Err(Code::DeviceUnknown)),
            (&user.unlisted_device(), 0, Err(Code::DeviceUnknown)),
        ] {
            let mut connection = site.connect();
            let proof = connection.proof(site, &user, |challenge| as_device(challenge, device, from_now(skew)));
            let session = connection.call(Method::VERIFY_DEVICE, &proof);
            assert_eq!(session.map(|session| session.timestamp("expires_at").unwrap()), expected);
        }
    });
}

#[test]
fn each_method_takes_its_kind_of_session() {
    on_both_transports(|site| {
        let user = site.public_user(1);
        let (message, forbidden) = (user.compose(&user, "note"), Some(Code::Forbidden));
        let id = message.object("envelope").unwrap().string("message_id").unwrap().to_owned();
        for (method, params, as_device, as_account) in [
            (Method::PUBLISH_DEVICES, user.state(0, &user.devices), None, None),
            (Method::RESOLVE_DEVICES, by_account(user.id), None, None),
            (Method::PUBLISH_ROUTE, user.route(1), forbidden, None),
            (Method::PUBLISH_PROFILE, user.profile(true), None, forbidden),
            (Method::RESOLVE_PROFILE, by_account(user.id), None, forbidden),
            (Method::SEND, message, None, forbidden),
            (Method::DELIVERY_STATUS, Object::new().with("message_id", id), None, forbidden),
            (Method::SYNC, Object::new(), None, forbidden),
        ] {
            let refusals = [site.connect(), user.session(), user.owner()].map(|mut c| c.refusal(method, &params));
            assert_eq!(refusals, [Some(Code::Unauthorized), as_device, as_account], "{method:?}");
        }
    });
}

#[test]
fn a_session_ends_for_good_when_its_device_stops_being_valid() {
    on_both_transports(|site| {
        let mut user = site.private_user(3);
        let all = user.devices.clone();
        let sessions = [0, 1, 2].map(|index| site.log_in(&all[index]));
        user.set_devices(&[user.certify(&all[0], -60, DAY), user.certify(&all[1], 900, DAY)]);
        user.set_devices(&all);
        let refusals = sessions.map(|mut session| session.refusal(Method::SYNC, &Object::new()));
        assert_eq!(refusals, [None, Some(Code::Unauthorized), Some(Code::Unauthorized)]);
        assert!(all.into_iter().all(|device| site.try_log_in(device).is_ok()));
    });
}

#[test]
fn a_session_ends_with_its_certificate() {
    let relay = Relay::start();
    let mut user = relay.site(Transport::Http).private_user(1);
    let mut sessions = Vec::new();
    // On a busy machine the certificate may end before the logins do.
    eventually("both log in", || {
        user.set_devices(&[user.certify(user.device(), -60, 2)]);
        sessions = TRANSPORTS.iter().flat_map(|&over| relay.site(over).try_log_in(user.device().clone())).collect();
        sessions.len() == 2
    });
    for mut session in sessions {
        eventually("it ends", || session.refusal(Method::SYNC, &Object::new()) == Some(Code::Unauthorized));
    }
}

#[test]
fn a_socket_renews_only_its_own_identity() {
    let relay = Relay::start();
    let site = relay.site(Transport::WebSocket);
    let (mut user, other) = (site.private_user(2), site.private_user(1));
    let mut socket = user.session();
    let mut renew = |signer: relayline::client::Signer| {
        block_on(signer.log_in(&site.0, &mut socket.0)).map(|_| socket.0.token.clone()).map_err(|error| error.code())
    };
    for stranger in [user.devices[1].clone().into(), user.key.clone().into(), other.device().clone().into()] {
        assert_eq!(renew(stranger), Err(Some(Code::Forbidden)));
    }
    let all = user.devices.clone();
    assert_ne!(renew(all[0].clone().into()).unwrap(), renew(all[0].clone().into()).unwrap());
    user.set_devices(&[]);
    user.set_devices(&all);
    assert_eq!(renew(all[0].clone().into()), Err(Some(Code::Unauthorized)));
}
