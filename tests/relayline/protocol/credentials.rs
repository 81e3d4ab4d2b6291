//! Who may list an account's devices and write to it. One rule decides both.

use relayline::meshline::Credential;

use crate::harness::*;

#[track_caller]
fn refusal(from: &User, to: &User, credential: Option<&Document>) -> Option<Code> {
    let mut session = from.session();
    let listing = match credential {
        Some(credential) => {
            session.refusal(Method::RESOLVE_DEVICES_SIGNED, &from.device().query_devices(to.id, credential))
        }
        None => session.refusal(Method::RESOLVE_DEVICES, &by_account(to.id)),
    };
    let request = from.compose(to, "knock").with_optional("authorization", credential.cloned());
    assert_eq!(session.refusal(Method::SEND, &request), listing);
    listing
}

#[test]
fn without_one_the_current_profile_decides() {
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(1), site.private_user(1));
        assert_eq!(refusal(&alice, &bob, None), Some(Code::Forbidden));
        for (public, expected) in [(true, None), (false, Some(Code::Forbidden))] {
            bob.session().ok(Method::PUBLISH_PROFILE, &bob.profile(public));
            assert_eq!(refusal(&alice, &bob, None), expected);
        }
        assert_eq!(bob.texts(), ["knock"]);
        assert_eq!(refusal(&alice, &site.stranger(1), None), Some(Code::RouteNotFound));
    });
}

#[test]
fn an_invitation_serves_anyone_and_a_grant_its_holder_while_a_signer_lasts() {
    on_both_transports(|site| {
        let (alice, carol, mut bob) = (site.private_user(1), site.private_user(1), site.private_user(3));
        let all = bob.devices.clone();
        let invitation = all[0].sign(all[0].invite(from_now(DAY)).with("extension", tricky()));
        let grant = Credential::endorse(&NETWORK, all[0].grant(alice.id), all[1].signer());
        for (signers, open) in [(0, [true, true, true, false]), (1, [false, false, true, false]), (2, [false; 4])] {
            bob.set_devices(&all[signers..]);
            let attempts = [(&alice, &invitation), (&carol, &invitation), (&alice, &grant), (&carol, &grant)];
            let refusals = attempts.map(|(from, credential)| refusal(from, &bob, Some(credential)));
            assert_eq!(refusals, open.map(|open| (!open).then_some(Code::Forbidden)), "{signers} removed");
        }
        assert_eq!(bob.texts().len(), 4);
    });
}

#[test]
fn a_bad_one_is_refused_even_by_a_public_account() {
    use Code::{BadRequest, Forbidden, InvalidSignature};
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(1), site.public_user(1));
        let (his, hers, tomorrow) = (bob.device(), alice.device(), from_now(DAY));
        let grant = |signer, end| Credential::issue_grant(&NETWORK, bob.id, alice.id, signer, end);
        // Remembering a good signature must not let its lookalikes in.
        assert_eq!(refusal(&alice, &bob, Some(&grant(his.signer(), Some(tomorrow)))), None);
        for (fault, credential, code) in [
            ("type", his.sign(his.invite(tomorrow).with("$type", "meshline.contact.consent")), BadRequest),
            ("expired invitation", his.invite(now()), Forbidden),
            ("forged invitation", his.invite(tomorrow).spoiled("device_signature"), InvalidSignature),
            ("her own invitation", hers.invite(tomorrow), Forbidden),
            ("unlisted inviter", bob.unlisted_device().invite(tomorrow), Forbidden),
            ("expired grant", grant(his.signer(), Some(now())), Forbidden),
            ("lengthened grant", grant(his.signer(), Some(tomorrow)).without(&["expires_at"]), InvalidSignature),
            ("forged grant", grant((his.id(), &hers.signing_key), Some(tomorrow)), InvalidSignature),
            ("reversed grant", hers.grant(bob.id), Forbidden),
            ("signed by her", grant(hers.signer(), None), Forbidden),
            ("no signatures", his.grant(alice.id).with("signatures", Object::new()), BadRequest),
            ("stray entry", his.grant(alice.id).within("signatures", |all| all.with("by", "Bob")), BadRequest),
        ] {
            assert_eq!(refusal(&alice, &bob, Some(&credential)), Some(code), "{fault}");
        }
        assert_eq!(bob.texts().len(), 1);
    });
}
