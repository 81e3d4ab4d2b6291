use std::sync::Mutex;

use relayline_engine::{Sequence, Transaction};

use super::*;
use crate::relay::store::{edits, events};

#[test]
fn any_number_of_edits_vanish_with_their_post_and_are_then_removed() {
    let world = World::new();
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let (doomed, kept, count) = (writer.post("doomed"), writer.post("kept"), 2 * edits::BATCH as u64 + 1);
    (0..count).for_each(|number| _ = writer.edit(doomed, Object::new().with("x", number as i64)).unwrap());
    writer.edit(kept, Content::plain("changed")).unwrap();
    writer.delete(doomed).unwrap();
    let expected = [0, kept, kept + count + 1, kept + count + 2];

    let world = world.after_power_cut(RETENTION);
    let writer = world.writer(alice.first(), writer.channel);
    for left in [edits::BATCH as u64 + 1, 1, 0] {
        assert_eq!(writer.sequences(), expected);
        assert_eq!(sequences(&writer.read(Object::new().with("after", 2).with("limit", 1))), expected[2..3]);
        assert_eq!(code(writer.delete(kept + count)), Code::NotFound);
        let snapshot = world.relay.store.snapshot();
        assert_eq!(snapshot.timeline(events::of(writer.channel)).unwrap().count_after(None).unwrap(), 4 + left);
        assert_eq!(work_off_backlog(&world.relay.store), Ok(left > 0));
    }
}

#[test]
fn deleted_text_leaves_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let clock = ManualClock::new(UnixSeconds(NOW.0 as u64));
    let store = Options::default().clock(clock.clone()).log_bytes(1 << 20).open(&folder).unwrap();
    let relay = Relay::new(store, AccountKey::generate(), policy(RETENTION));
    let world = World { relay, disk: SimDisk::new(0), clock };
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let post = writer.post("secret post");
    writer.edit(post, Content::plain("secret body")).unwrap();
    writer.edit(post, Object::new().with("x", "secret extension")).unwrap();
    writer.report(post, "secret reason").unwrap();

    let is_on_disk = || {
        world.relay.store.compact().unwrap();
        let mut files = std::fs::read_dir(&folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| memchr::memmem::find(&bytes, b"secret").is_some())
    };
    assert!(is_on_disk());
    writer.delete(post).unwrap();
    assert!(!is_on_disk());
}

#[test]
fn nothing_is_accepted_that_a_page_or_a_client_could_not_hold() {
    let world = World::new();
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let (post, large) = (writer.post("text"), "x".repeat(60_000));
    writer.edit(post, Object::new().with("deep", nested(11))).unwrap();
    assert_eq!(code(writer.edit(post, Object::new().with("deep", nested(12)))), Code::BadRequest);
    writer.edit(post, Object::new().with("one", &*large)).unwrap();
    assert_eq!(code(writer.edit(post, Object::new().with("two", &*large))), Code::RequestTooLarge);
    assert_eq!(code(writer.report(post, &large[..4097])), Code::BadRequest);

    let last = (0..20).map(|_| writer.post(&large)).max().unwrap();
    assert_eq!(writer.sequences(), Vec::from_iter(last - 16..=last), "the latest page is cut at its older end");
}

#[test]
fn a_post_takes_reports_from_a_thousand_accounts() {
    let world = World::new();
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let key = store::PostKey::new(writer.channel, Sequence(writer.post("text")));
    let report = |number: u16| {
        let mut account = alice.person.id;
        account.script_hash[..2].copy_from_slice(&number.to_le_bytes());
        world.relay.store.write(|tx| store::LivePost::get(tx, key)?.record_report(tx, (account, writer.device.id), "x"))
    };
    (0..1000).try_for_each(report).unwrap();
    assert_eq!((report(7), code(report(1000))), (Ok(()), Code::RateLimited));
    writer.delete(1).unwrap();
    assert!(list_reports(&world.relay.store.snapshot(), None).unwrap().is_empty());
}

#[test]
fn creation_is_event_zero_even_after_a_restore() {
    let world = World::new();
    let alice = world.register(1);
    world.relay.store.raise_floor(Sequence(1000)).unwrap();
    let (writer, _) = world.create_channel(&alice);
    writer.edit(writer.post("text"), Object::new().with("x", 1)).unwrap();
    writer.edit(1000, Object::new().with("x", 1)).unwrap();
    assert_eq!(writer.sequences(), [0, 1000, 1001]);
}

#[test]
fn a_write_queued_behind_a_demotion_is_refused() {
    let world = World::new();
    let (alice, bob) = (world.register(1), world.register(1));
    let (owner, first) = world.create_channel(&alice);
    let revised = |revision, moderators| {
        ChannelDescriptor { revision, moderators, ..first.clone() }.issue(&NETWORK, &owner.device.key)
    };
    owner.call("channel.update", &revised(1, vec![bob.person.id])).unwrap();
    let moderator = world.writer(bob.first(), owner.channel);
    let post = moderator.sign_post(Content::plain("late"));
    let _unsynced = world.begin("channel.update", Some(&owner.session), &revised(2, vec![])).unwrap();
    assert_eq!(code(moderator.submit(&post)), Code::Forbidden);
}

/// Notes what it is told, and refuses one text.
#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl ChannelObserver for Diary {
    fn observe(&self, _: &mut Transaction, _: ChannelId, change: ChannelChange<'_>) -> Result<()> {
        self.0.lock().unwrap().push(match change {
            ChannelChange::Described(descriptor) => format!("described {}", descriptor.name),
            ChannelChange::Posted { content, .. } if content.text == "refused" => Err(Code::InternalError.because(""))?,
            ChannelChange::Posted { post, content, .. } => format!("posted {} {}", post.0, content.text),
            ChannelChange::Edited { post, content } => format!("edited {} {}", post.0, content.text),
            ChannelChange::Deleted(post) => format!("deleted {}", post.0),
            ChannelChange::TakenDown(post) => format!("took down {}", post.0),
        });
        Ok(())
    }
}

#[test]
fn the_observer_hears_of_each_change_once_and_can_undo_it() {
    let (world, diary) = (World::new(), Arc::new(Diary::default()));
    let world = World { relay: world.relay.observed_by(diary.clone()), ..world };
    let alice = world.register(1);
    let (writer, _) = world.create_channel(&alice);
    let post = writer.sign_post(Content::plain("a"));
    assert_eq!([writer.submit(&post), writer.submit(&post)], [Ok(1), Ok(1)]);
    assert_eq!(code(writer.submit(&writer.sign_post(Content::plain("refused")))), Code::InternalError);
    for patch in [Content::plain("b"), Content::plain("b"), Object::new().with("x", 1)] {
        writer.edit(1, patch).unwrap();
    }
    writer.delete(1).unwrap();
    take_down(&world.relay.store, world.relay.observer(), writer.channel, Sequence(writer.post("c"))).unwrap();
    let told = ["described news", "posted 1 a", "edited 1 b", "edited 1 b", "deleted 1", "posted 5 c", "took down 5"];
    assert_eq!(*diary.0.lock().unwrap(), told);
}
