//! Publishing and reading device state.

use crate::harness::*;

#[test]
fn staged_state_counts_only_once_a_route_activates_it() {
    on_both_transports(|site| {
        let user = site.stranger(1);
        let (mut owner, state, own) = (user.owner(), user.state(3, &user.devices), by_account(user.id));
        assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &user.route(0)), Some(Code::StateConflict));

        let staged = owner.ok(Method::PUBLISH_DEVICES, &state);
        assert!(staged.string("status") == Ok("staged") && staged.timestamp("staged_until").unwrap() > now());
        assert_eq!(owner.ok(Method::PUBLISH_DEVICES, &state), staged);
        assert_eq!(owner.refusal(Method::PUBLISH_DEVICES, &user.state(2, &[])), Some(Code::StaleState));
        assert_eq!(owner.refusal(Method::RESOLVE_DEVICES, &own), Some(Code::TargetNotLocal));
        assert_eq!(site.try_log_in(user.device().clone()).err(), Some(Code::RouteNotFound));

        owner.ok(Method::PUBLISH_ROUTE, &user.route(0));
        assert_eq!(user.session().ok(Method::RESOLVE_DEVICES, &own), state);
        assert_eq!(owner.ok(Method::PUBLISH_DEVICES, &state), Object::new().with("status", "accepted"));
    });
}

#[test]
fn one_state_wins_each_revision() {
    on_both_transports(|site| {
        let user = site.private_user(1);
        let states: Vec<_> = (0..4).map(|index| user.sign(user.state(9, &[]).with("candidate", index))).collect();
        let outcomes =
            race(Method::PUBLISH_DEVICES, states.iter().map(|state| (user.owner(), state.clone())).collect());
        assert_eq!(outcomes.iter().filter(|outcome| **outcome == Err(Code::StateConflict)).count(), 3);
        let winner = &states[outcomes.iter().position(Result::is_ok).unwrap()];
        assert_eq!(user.owner().refusal(Method::PUBLISH_DEVICES, &user.state(8, &[])), Some(Code::StaleState));
        assert_eq!(user.owner().ok(Method::RESOLVE_DEVICES, &by_account(user.id)), *winner);
    });
}

#[test]
fn a_state_at_every_limit_is_served_as_signed() {
    on_both_transports(|site| {
        let user = site.private_user(8);
        let state = user.state(INTEGER_MAX, &user.devices).with("extension", tricky());
        let [largest, larger] = [0, 1].map(|excess| user.sign(state.clone().padded_to((128 << 10) + excess)));
        assert_eq!(user.session().refusal(Method::PUBLISH_DEVICES, &larger), Some(Code::RequestTooLarge));
        user.session().ok(Method::PUBLISH_DEVICES, &largest);
        assert_eq!(user.session().ok(Method::RESOLVE_DEVICES, &by_account(user.id)), largest);
    });
}

#[test]
fn a_faulty_state_changes_nothing() {
    use Code::{BadRequest, Forbidden, InvalidSignature, RequestTooLarge};
    on_both_transports(|site| {
        let (user, other) = (site.private_user(1), site.stranger(1));
        let (device, state) = (user.device(), || user.state(1, &[]));
        let certificate = || device.certificate_document.clone();
        let listing = |certificate| user.sign(state().with("certificates", Json::from_iter([certificate])));
        let recertified = |certificate: Document| {
            let by_device = device.sign(certificate.without(&["account_signature"]));
            listing(user.sign(by_device))
        };
        let start = device.certificate.validity.not_before.0;
        let mut owner = user.owner();
        for (fault, state, code) in [
            ("type", user.sign(state().with("$type", "meshline.account.route")), BadRequest),
            ("context", state().with("$context", Network::DEFAULT), BadRequest),
            ("revision", user.state(-1, &[]), BadRequest),
            ("no list", user.sign(state().without(&["certificates"])), BadRequest),
            ("nine", user.state(1, &[(); 9].map(|()| user.unlisted_device())), BadRequest),
            ("twice", user.state(1, &[device.clone(), user.certify(device, 0, 5)]), BadRequest),
            ("signature", state().spoiled("account_signature"), InvalidSignature),
            ("network", user.key.sign_as("account_signature", &other_network(), state()), InvalidSignature),
            ("account", other.state(1, &[]), Forbidden),
            ("key", other.sign(other.state(1, &[]).with("account", user.id)), BadRequest),
            ("foreign device", user.state(1, &other.devices), BadRequest),
            ("unapproved", listing(certificate().spoiled("account_signature")), InvalidSignature),
            ("unproved", listing(user.sign(certificate().spoiled("device_signature"))), InvalidSignature),
            ("short key", recertified(certificate().with("encryption_public_key", zeros(31))), BadRequest),
            ("no lifetime", recertified(certificate().with("expires_at", start)), BadRequest),
            ("long lifetime", recertified(certificate().with("expires_at", start + 720 * DAY + 1)), BadRequest),
            ("size", recertified(certificate().padded_to(4097)), RequestTooLarge),
        ] {
            assert_eq!(owner.refusal(Method::PUBLISH_DEVICES, &state), Some(code), "{fault}");
        }
        assert_eq!(owner.ok(Method::RESOLVE_DEVICES, &by_account(user.id)), user.state(0, &user.devices));
    });
}

#[test]
fn a_signed_query_must_be_whole_and_the_callers_own() {
    use Code::{BadRequest, ClockSkew, Forbidden, InvalidSignature};
    on_both_transports(|site| {
        // The target is public, so falling back to an unsigned query would succeed.
        let (asker, target) = (site.private_user(2), site.public_user(1));
        let (device, invitation) = (asker.device(), target.device().invite(from_now(DAY)));
        let query = || device.query_devices(target.id, &invitation);
        let forged = query().within("signer_certificate", |certificate| certificate.spoiled("account_signature"));
        for (fault, query, code) in [
            ("signature", query().spoiled("device_signature"), InvalidSignature),
            ("unsigned", query().without(&["device_signature"]), BadRequest),
            ("no credential", device.sign(query().without(&["authorization"])), BadRequest),
            ("certificate", device.sign(forged), InvalidSignature),
            ("old", device.sign(query().with("created_at", from_now(-DAY))), ClockSkew),
            ("sibling", asker.devices[1].query_devices(target.id, &invitation), Forbidden),
            ("own account", device.query_devices(asker.id, &device.invite(from_now(DAY))), Forbidden),
        ] {
            assert_eq!(asker.session().refusal(Method::RESOLVE_DEVICES_SIGNED, &query), Some(code), "{fault}");
        }
        assert_eq!(asker.owner().refusal(Method::RESOLVE_DEVICES_SIGNED, &query()), Some(Forbidden));
        assert_eq!(asker.owner().refusal(Method::RESOLVE_DEVICES, &by_account(target.id)), Some(Forbidden));
        assert_eq!(asker.session().ok(Method::RESOLVE_DEVICES_SIGNED, &query()), target.state(0, &target.devices));
    });
}
