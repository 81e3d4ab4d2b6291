use futures_util::FutureExt;
use relayline_engine::Sequence;

use super::*;

pub fn hints(listener: &mut Listener) -> Vec<Hint> {
    listener.hints().now_or_never().unwrap_or_default()
}

#[test]
pub fn hints_wait_for_the_disk_and_merge_into_the_latest() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    let (hers, his) = (world.login(alice.first()), world.login(bob.first()));
    let [mut sender, mut recipient] = [&hers, &his].map(|session| world.relay.listen(session, 1).unwrap());
    let request = world.compose(&alice, &bob);
    for request in [&request, &world.compose(&alice, &bob)] {
        // Dropped, as when the client hangs up.
        world.begin("message.send", Some(&hers), request).unwrap();
    }
    assert_eq!(hints(&mut recipient), []);

    world.publish_state(&bob.person, 7, &[&bob.devices[0]]).unwrap();
    assert_eq!(hints(&mut recipient), [Hint::DeviceState { revision: 7 }, Hint::Timeline { head: Sequence(1) }]);
    world.send(&alice, &request).unwrap();
    world.publish_state(&bob.person, 7, &[&bob.devices[0]]).unwrap();
    assert_eq!([hints(&mut recipient), hints(&mut sender)], [[], []]);
}

#[test]
fn a_dropped_listener_frees_its_place() {
    let world = World::new();
    let session = world.owner(&Person::new());
    let first = world.relay.listen(&session, 1).unwrap();
    assert_eq!(code(world.relay.listen(&session, 1).map(drop)), Code::RateLimited);
    drop(first);
    assert!(world.relay.listen(&session, 1).is_ok());
}
