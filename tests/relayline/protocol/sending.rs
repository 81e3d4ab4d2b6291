//! `message.send`: what it stores, what it refuses, and what a retry does.

use crate::harness::*;

#[test]
fn each_device_gets_the_envelope_as_signed_and_its_own_box() {
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(2), site.public_user(2));
        let request = alice.draft(&bob).letter("grüß dich 🦀", &bob.devices, &alice.devices[1..]);
        let request = request.within("envelope", |envelope| {
            let envelope = envelope.within("payload", |payload| payload.with("extension", tricky()));
            alice.device().sign(envelope.with("extension", tricky()).padded_to(256 << 10))
        });
        let status = alice.submit(&request);

        let boxes = [request.array("recipient_boxes").unwrap(), request.array("sender_boxes").unwrap()].concat();
        for (device, key_box) in bob.devices.iter().chain(&alice.devices[1..]).zip(&boxes) {
            let entry = site.page(device, -1, 10).unwrap().entries.remove(0).document;
            assert!(entry.get("envelope") == request.get("envelope"));
            assert_eq!((entry.get("key_box"), entry.get("accepted_at")), (Some(key_box), status.get("accepted_at")));
            assert_eq!(site.texts(device), ["grüß dich 🦀"]);
        }
        assert!(alice.texts().is_empty());
        assert_eq!((alice.status_of(&request), bob.status_of(&request)), (Ok(status), Err(Code::NotFound)));
    });
}

#[test]
fn a_timeline_is_in_order_of_acceptance_whatever_the_direction_or_the_senders_clock() {
    on_both_transports(|site| {
        let (alice, bob) = (site.public_user(1), site.public_user(1));
        let dated = |text, seconds| {
            let mut draft = alice.draft(&bob);
            draft.created_at = from_now(seconds);
            alice.submit(&draft.letter(text, &bob.devices, &[]));
        };
        dated("ahead", 200);
        bob.submit(&bob.draft(&alice).letter("sent", &alice.devices, &bob.devices));
        bob.send(&bob, "own");
        dated("behind", 600 - DAY);
        assert_eq!(bob.texts(), ["ahead", "sent", "own", "behind"]);
    });
}

#[test]
fn a_refusal_leaves_no_record_no_sequence_and_no_used_id() {
    use Code::*;
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(2), site.public_user(1));
        let (draft, signer) = (alice.draft(&bob), alice.device());
        let good = draft.letter("at last", &bob.devices, &alice.devices);
        let unsigned = |change: &dyn Fn(Document) -> Document| good.clone().within("envelope", change);
        let member = |name, value: Json<'static>| unsigned(&|e| signer.sign(e.with(name, value.clone())));
        let payload =
            |name, value: String| unsigned(&|e| signer.sign(e.within("payload", |p| p.with(name, value.clone()))));
        let own_note = || alice.compose(&alice, "note");
        let mut cases = vec![
            ("type", member("$type", "meshline.message.direct".into()), BadRequest),
            ("context", member("$context", Network::DEFAULT.into()), BadRequest),
            ("id", member("message_id", format!("msg_{}", zeros(17)).into()), BadRequest),
            ("stray bits", member("message_id", format!("msg_{}", "_".repeat(22)).into()), BadRequest),
            ("time", member("created_at", "now".into()), BadRequest),
            ("recipient", member("to", "bob".into()), BadRequest),
            ("null", member("extension", Json::from_iter([Json::Null])), BadRequest),
            (
                "depth",
                member("extension", (0..12).fold(0.into(), |inner: Json, _| Json::from_iter([inner]))),
                BadRequest,
            ),
            ("cipher", payload("alg", "ChaCha20-Poly1305".into()), BadRequest),
            ("nonce", payload("nonce", zeros(16)), BadRequest),
            ("no tag", payload("ciphertext", zeros(15)), BadRequest),
            ("padding", payload("ciphertext", zeros(17) + "="), BadRequest),
            ("size", unsigned(&|e| signer.sign(e.padded_to((256 << 10) + 1))), RequestTooLarge),
            ("future", member("created_at", from_now(900).into()), ClockSkew),
            ("past", member("created_at", from_now(-DAY - 5).into()), MessageExpired),
            ("signature", unsigned(&|e| e.spoiled("device_signature")), InvalidSignature),
            ("altered", unsigned(&|e| e.with("extension", 1)), InvalidSignature),
            ("network", unsigned(&|e| signer.signing_key.sign_document(&other_network(), e)), InvalidSignature),
            ("sibling", Draft::new(&alice.devices[1], bob.id).letter("x", &bob.devices, &[]), Forbidden),
            ("another sender", member("from", site.stranger(0).id.into()), Forbidden),
            ("no reader", draft.letter("x", &[bob.unlisted_device(), signer.clone()], &alice.devices), DeviceUnknown),
            ("no copy", draft.letter("x", &bob.devices, &[alice.unlisted_device()]), DeviceUnknown),
            ("copy of a note", alice.draft(&alice).letter("x", &alice.devices, &alice.devices), BadRequest),
            ("invited note", own_note().with("authorization", signer.invite(from_now(DAY))), BadRequest),
        ];
        for set in ["recipient_boxes", "sender_boxes"] {
            let one = || good.objects(set).unwrap()[0].clone();
            let numbered = |index| one().with("device_id", relayline::meshline::DeviceId([index; 16]));
            for boxes in [
                vec![],
                vec![one(), one()],
                (0..8).map(numbered).chain([one()]).collect(),
                vec![one().with("alg", "X25519")],
                vec![one().with("enc", zeros(33))],
                vec![one().with("sealed_key", zeros(48))],
            ] {
                cases.push((set, good.clone().with(set, Json::from_iter(boxes)), BadRequest));
            }
        }

        let mut session = alice.session();
        for (fault, request, code) in cases {
            assert_eq!(session.refusal(Method::SEND, &request), Some(code), "{fault}");
        }
        assert!(alice.has_no_records() && bob.has_no_records());
        assert_eq!(alice.status_of(&good), Err(NotFound));
        alice.submit(&good);
        assert_eq!(bob.texts(), ["at last"]);
    });
}

#[test]
fn a_retry_gets_the_first_result_and_other_content_a_conflict() {
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(1), site.public_user(2));
        let draft = alice.draft(&bob);
        let request = draft.letter("once", &bob.devices, &alice.devices);
        let sessions = TRANSPORTS.repeat(3).into_iter().map(|over| Site(site.0.over(over)).log_in(alice.device()));
        let outcomes = race(Method::SEND, sessions.map(|session| (session, request.clone())).collect());
        assert!(outcomes[0].is_ok() && outcomes.iter().all(|outcome| *outcome == outcomes[0]));

        for changed in [
            draft.letter("twice", &bob.devices, &alice.devices),
            request.clone().without(&["sender_boxes"]),
            request.clone().with("extension", 1),
        ] {
            assert_eq!(alice.session().refusal(Method::SEND, &changed), Some(Code::StateConflict));
        }
        // The result stands even when the request would no longer be allowed.
        bob.session().ok(Method::PUBLISH_PROFILE, &bob.profile(false));
        assert_eq!(Ok(alice.submit(&request)), outcomes[0]);

        let mut namesake = bob.draft(&bob);
        namesake.message_id = draft.message_id;
        bob.submit(&namesake.letter("same id, other sender", &bob.devices, &[]));
        assert_eq!(alice.texts(), ["once"]);
        assert_eq!(bob.texts(), ["once", "same id, other sender"]);
    });
}
