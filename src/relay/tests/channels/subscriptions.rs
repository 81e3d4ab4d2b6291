use relayline_engine::Sequence;

use super::*;
use crate::relay::tests::notifications::hints;

fn subscribe(writer: &Writer, listener: &mut Listener, channels: &[ChannelId]) -> Result<()> {
    let params = Object::new().with("channel_ids", Json::from_iter(channels.iter().copied()));
    let Reply::Subscribe(wanted) = writer.world.begin("channel.subscribe", Some(&writer.session), &params)? else {
        panic!("expected a subscription");
    };
    writer.world.relay.subscribe(listener, wanted)
}

/// Lets the other tasks of this single-threaded runtime finish what they can.
async fn settle() {
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn every_subscriber_gets_one_hint_for_all_that_it_has_not_heard_of() {
    let world = World::new();
    tokio::spawn(world.relay.spread_hints());
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let mut listeners = Vec::from_iter((0..100).map(|_| world.relay.listen(&writer.session, 100).unwrap()));
    listeners.iter_mut().for_each(|listener| subscribe(&writer, listener, &[writer.channel]).unwrap());

    // The second post lands at each stage of the first one's round, and some listeners have looked by then.
    for turns in 0..8 {
        writer.post("first");
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        listeners.iter_mut().step_by(2).for_each(|listener| _ = hints(listener));
        let expected = [Hint::Channel { channel: writer.channel, head: Sequence(writer.post("second")) }];
        settle().await;
        assert!(listeners.iter_mut().all(|listener| hints(listener) == expected), "after {turns} turns");
    }
}

#[tokio::test]
async fn a_new_set_replaces_the_old_one_whole_or_not_at_all() {
    let world = World::new();
    tokio::spawn(world.relay.spread_hints());
    let alice = world.register(1);
    let [kept, dropped, added] = [(); 3].map(|()| world.create_channel(&alice).0);
    let mut listener = world.relay.listen(&kept.session, 1).unwrap();
    subscribe(&kept, &mut listener, &[kept.channel, dropped.channel]).unwrap();
    let too_many = [kept.channel, dropped.channel, added.channel];
    assert_eq!(code(subscribe(&kept, &mut listener, &too_many)), Code::BadRequest);
    assert_eq!(code(subscribe(&kept, &mut listener, &[added.channel, ChannelId([0; 16])])), Code::NotFound);

    [&kept, &dropped, &added].iter().for_each(|writer| _ = writer.post("text"));
    subscribe(&kept, &mut listener, &[added.channel, kept.channel]).unwrap();
    settle().await;
    assert_eq!(hints(&mut listener), [Hint::Channel { channel: kept.channel, head: Sequence(1) }]);
}
