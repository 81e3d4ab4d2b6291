use relayline::meshline::{RelayId, Route};

use crate::harness::*;

#[test]
fn a_route_is_countersigned_served_to_anyone_and_never_goes_back() {
    on_both_transports(|site| {
        let user = site.private_user(1);
        let (mut owner, draft) = (user.owner(), user.sign(user.route(5).with("extension", tricky())));
        let route = owner.ok(Method::PUBLISH_ROUTE, &draft);
        Route::verify(&NETWORK, &route, &site.0.descriptor.public_key).unwrap();
        assert_eq!(route.clone().without(&["relay_signature"]), draft);

        assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &draft), None);
        assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &user.route(5)), Some(Code::StateConflict));
        assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &user.route(4)), Some(Code::StaleState));
        assert_eq!(site.connect().ok(Method::RESOLVE_ROUTE, &by_account(user.id)), route);
        assert_eq!(
            site.connect().refusal(Method::RESOLVE_ROUTE, &by_account(site.stranger(0).id)),
            Some(Code::NotFound)
        );
    });
}

#[test]
fn a_faulty_route_does_not_use_up_its_revision() {
    use Code::{BadRequest, ClockSkew, Forbidden, InvalidSignature, RequestTooLarge};
    on_both_transports(|site| {
        let (user, other) = (site.private_user(1), site.private_user(1));
        let (route, start) = (|| user.route(7), now().0);
        let period = |from, to| user.sign(route().with("updated_at", start + from).with("expires_at", start + to));
        let sized =
            |bytes| user.sign(route().with("relay_signature", [0; 64]).padded_to(bytes).without(&["relay_signature"]));
        let mut owner = user.owner();
        for (fault, route, code) in [
            ("type", user.sign(route().with("$type", "meshline.profile")), BadRequest),
            ("countersigned", route().with("relay_signature", [0; 64]), BadRequest),
            ("signature", route().spoiled("account_signature"), InvalidSignature),
            ("relay", user.sign(route().with("relay_id", RelayId([7; 20]))), BadRequest),
            ("account", other.route(7), Forbidden),
            ("future", period(900, DAY), ClockSkew),
            ("past", period(-90, -30), BadRequest),
            ("no lifetime", period(60, 60), BadRequest),
            ("long lifetime", period(0, 3650 * DAY + 1), BadRequest),
            ("size once countersigned", sized(4097), RequestTooLarge),
        ] {
            assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &route), Some(code), "{fault}");
        }
        assert_eq!(owner.ok(Method::PUBLISH_ROUTE, &sized(4096)).to_canonical().len(), 4096);
    });
}

#[test]
fn an_expired_route_is_gone_but_its_revision_stays() {
    let relay = Relay::start();
    let user = relay.site(Transport::Http).private_user(1);
    let mut owner = user.owner();
    eventually("a brief route is published", || {
        owner.call(Method::PUBLISH_ROUTE, &user.sign(user.route(5).with("expires_at", from_now(2)))).is_ok()
    });
    eventually("it expires", || owner.refusal(Method::RESOLVE_ROUTE, &by_account(user.id)) == Some(Code::NotFound));
    assert_eq!(owner.refusal(Method::PUBLISH_ROUTE, &user.route(4)), Some(Code::StaleState));
}
