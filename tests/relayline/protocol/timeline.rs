//! What each device sees of a timeline, and in which pages.

use crate::harness::*;

#[test]
fn visibility_is_fixed_when_a_message_is_accepted() {
    on_both_transports(|site| {
        let (alice, mut bob) = (site.private_user(1), site.public_user(5));
        let all = bob.devices.clone();
        let [steady, unboxed, removed, early, late] = [0, 1, 2, 3, 4].map(|index| &all[index]);
        let unlisted = bob.unlisted_device();
        alice.send(&bob, "before");

        bob.set_devices(&[steady.clone(), unboxed.clone(), bob.certify(early, 900, DAY), bob.certify(late, -DAY, -1)]);
        let readers = [steady, removed, early, late, &unlisted].map(Device::clone);
        alice.submit(&alice.draft(&bob).letter("meanwhile", &readers, &[]));

        bob.set_devices(&[&all[..], std::slice::from_ref(&unlisted)].concat());
        alice.send(&bob, "after");
        assert_eq!(site.texts(steady), ["before", "meanwhile", "after"]);
        for device in [unboxed, removed, early, late] {
            assert_eq!(site.texts(device), ["before", "after"]);
        }
        assert_eq!(site.texts(&unlisted), ["after"]);
    });
}

#[test]
fn a_page_certifies_each_sender_once_even_if_it_is_gone() {
    on_both_transports(|site| {
        let (mut alice, bob) = (site.private_user(2), site.public_user(1));
        let (first, second) = (alice.devices[0].clone(), alice.devices[1].clone());
        for devices in [vec![first.clone()], vec![alice.certify(&first, -5, DAY)], vec![second]] {
            alice.set_devices(&devices);
            alice.send(&bob, "hello");
        }
        alice.set_devices(&[]);
        assert_eq!((bob.texts().len(), site.page(bob.device(), -1, 10).unwrap().certificates.len()), (3, 2));
    });
}

#[test]
fn pages_count_only_what_the_device_can_see() {
    on_both_transports(|site| {
        let user = site.private_user(2);
        let page = |device: usize, after, limit| {
            let page = site.page(&user.devices[device], after, limit).unwrap();
            assert!(!page.has_retention_gap);
            (Vec::from_iter(page.entries.iter().map(|entry| entry.sequence)), page.has_more)
        };
        assert!(page(0, -1, 1) == (vec![], false) && user.has_no_records());
        for reader in [1, 0, 1, 1, 0, 0, 1] {
            user.submit(&user.draft(&user).letter("x", &user.devices[reader..=reader], &[]));
        }
        let ((mine, _), (theirs, _)) = (page(0, -1, 10), page(1, -1, 10));
        assert_eq!((mine.len(), theirs.len()), (3, 4));
        assert_eq!(page(0, -1, 2), (mine[..2].to_vec(), true));
        assert_eq!(page(0, theirs[1], 2), (mine[1..].to_vec(), false));
        assert_eq!(page(0, theirs[3], 2), (vec![], false));

        for (name, value) in [("after", theirs[3] + 1), ("after", -2), ("limit", 0)] {
            let refusal = user.session().refusal(Method::SYNC, &Object::new().with(name, value));
            assert_eq!(refusal, Some(Code::BadRequest), "{name} {value}");
        }
    });
}

#[test]
fn paging_reaches_the_end_however_many_and_large_the_messages() {
    on_both_transports(|site| {
        for (count, text) in [(520, "x".to_owned()), (9, "x".repeat(180_000))] {
            let user = site.private_user(1);
            let mut session = user.session();
            (0..count).for_each(|_| drop(session.ok(Method::SEND, &user.compose(&user, &text))));

            let (mut after, mut lengths) = (-1, Vec::new());
            loop {
                let page = site.page(user.device(), after, u32::MAX).unwrap();
                lengths.push(page.entries.len());
                after = page.last_sequence().unwrap();
                if !page.has_more {
                    break;
                }
            }
            assert!(lengths.len() > 1 && lengths.iter().sum::<usize>() == count, "{lengths:?}");
        }
    });
}
