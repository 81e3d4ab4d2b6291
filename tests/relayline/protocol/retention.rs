use rustix::process::Signal;

use crate::harness::*;

#[test]
fn expiry_leaves_a_gap_for_exactly_the_devices_that_lost_something() {
    let mut relay = Relay::start();
    let site = relay.site(Transport::Http);
    let (alice, mut bob) = (site.private_user(1), site.public_user(3));
    let (all, absent) = (bob.devices.clone(), bob.unlisted_device());
    let [boxed, unboxed, returning] = [0, 1, 2].map(|index| &all[index]);
    let lasting = alice.compose(&bob, "lasting");
    let status = alice.submit(&lasting);
    let kept = site.page(boxed, -1, 1).unwrap().last_sequence().unwrap();

    relay.restart(Signal::TERM, &["--message-retention", "1s"]);
    let brief = alice.draft(&bob).letter("brief", &[boxed, returning, &absent].map(Device::clone), &alice.devices);
    alice.submit(&brief);
    bob.set_devices(&all[..2]);
    eventually("it expires", || bob.texts() == ["lasting"]);
    bob.set_devices(&[&all[..], std::slice::from_ref(&absent)].concat());

    for restarted in [false, true] {
        if restarted {
            relay.kill_and_restart();
        }
        for site in TRANSPORTS.map(|transport| relay.site(transport)) {
            let gap = |device, after| site.page(device, after, 1).unwrap().has_retention_gap;
            assert_eq!([boxed, returning, unboxed, &absent].map(|device| gap(device, -1)), [true, true, false, false]);
            assert_eq!([gap(boxed, kept), gap(boxed, kept + 1)], [true, false]);
            assert!(gap(alice.device(), -1) && alice.texts().is_empty());
        }
        assert_eq!((alice.status_of(&lasting), alice.status_of(&brief)), (Ok(status.clone()), Err(Code::NotFound)));
    }

    // All of Alice's records are gone, but not their sequences.
    alice.send(&alice, "fresh");
    assert_eq!(site.page(alice.device(), -1, 1).unwrap().last_sequence(), Some(1));
    assert_eq!(bob.texts(), ["lasting"]);
}
