use relayline::client::Session;

use crate::harness::*;

fn profile_of(user: &User, reader: &User) -> Result<Document, Option<Code>> {
    block_on(Session::new(&user.site.0, reader.device().clone()).profile(user.id)).map_err(|error| error.code())
}

#[test]
fn the_latest_profile_is_served_as_signed_even_after_its_device_is_gone() {
    on_both_transports(|site| {
        let (mut user, reader) = (site.private_user(1), site.private_user(1));
        assert_eq!(profile_of(&user, &reader), Err(Some(Code::NotFound)));

        let first = user.profile(false);
        let tied = first.clone().with("nickname", "ü".repeat(128)).with("bio", "b".repeat(2048));
        let tied = user.device().sign(tied.with("extension", tricky()).padded_to(8192));
        let older = user.device().sign(first.clone().with("updated_at", from_now(-DAY)));
        let refusals = [&first, &tied, &older].map(|profile| user.session().refusal(Method::PUBLISH_PROFILE, profile));
        assert_eq!(refusals, [None, None, Some(Code::StaleState)]);
        user.set_devices(&[]);
        assert_eq!(profile_of(&user, &reader), Ok(tied));
    });
}

#[test]
fn a_faulty_profile_replaces_nothing() {
    use Code::{BadRequest, ClockSkew, Forbidden, InvalidSignature, RequestTooLarge};
    on_both_transports(|site| {
        let user = site.public_user(2);
        let (before, profile) = (profile_of(&user, &user).unwrap(), || user.profile(false));
        let changed = |name, value: Json<'static>| user.device().sign(profile().with(name, value));
        let avatar = Object::new().with("uri", "https://example.com/a").with("hash", format!("sha256:{}", zeros(32)));
        let avatar = avatar.with("size", 1).with("content_type", "audio/ogg");
        for (fault, profile, code) in [
            ("type", changed("$type", "meshline.profiles".into()), BadRequest),
            ("account", changed("account", site.stranger(0).id.into()), Forbidden),
            ("flag", changed("public_discovery", "true".into()), BadRequest),
            ("blank nickname", changed("nickname", "\u{2003}\n".into()), BadRequest),
            ("null nickname", changed("nickname", Json::Null), BadRequest),
            ("long nickname", changed("nickname", "n".repeat(257).into()), BadRequest),
            ("long bio", changed("bio", "b".repeat(2049).into()), BadRequest),
            ("avatar", changed("avatar", avatar.into()), BadRequest),
            ("future", changed("updated_at", from_now(900).into()), ClockSkew),
            ("size", user.device().sign(profile().padded_to(8193)), RequestTooLarge),
            ("signature", profile().spoiled("device_signature"), InvalidSignature),
            ("sibling", user.devices[1].sign(profile()), InvalidSignature),
        ] {
            assert_eq!(user.session().refusal(Method::PUBLISH_PROFILE, &profile), Some(code), "{fault}");
        }
        assert_eq!(profile_of(&user, &user), Ok(before));
    });
}
