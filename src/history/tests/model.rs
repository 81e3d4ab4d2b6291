//! Random writes, expiry, restores and power cuts, against lists that are too simple to be wrong.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const WORDS: [&str; 8] = ["Straße", "STRASSE", "ss", "北京", "a_c", "abc", "\"é\"", "ÉÉ"];

#[derive(Clone, Default, PartialEq)]
struct Said {
    author: u64,
    text: String,
    deleted: bool,
    revision: u64,
    reply_to: Option<u64>,
    reactors: Vec<u64>,
    /// The revision that pinned it.
    pinned: Option<u64>,
    /// A post's sequence and deadline.
    post: Option<(u64, UnixSeconds)>,
}

#[derive(Default)]
struct Room {
    path: String,
    messages: BTreeMap<u64, Said>,
    version: u64,
    /// The last step that left no row for `changes`.
    gap: u64,
    cursors: [u64; 3],
}

impl Room {
    fn change(&mut self, id: u64, change: impl FnOnce(&mut Said)) {
        self.version += 1;
        let said = self.messages.entry(id).or_default();
        said.revision = self.version;
        change(said);
    }

    fn delete(&mut self, id: u64) {
        self.change(id, |said| {
            (said.deleted, said.text, said.reactors, said.pinned) = (true, String::new(), Vec::new(), None);
        });
    }

    fn skip(&mut self, steps: usize) {
        self.version += steps as u64;
        self.gap = if steps > 0 { self.version } else { self.gap };
    }

    fn ids(&self, wanted: impl Fn(u64, &Said) -> bool) -> Vec<u64> {
        self.messages.iter().filter(|(id, said)| wanted(**id, said)).map(|(id, _)| *id).collect()
    }

    /// Checks that a page holds exactly these messages, each as it is now.
    #[track_caller]
    fn expect(&self, page: &Value, ids: &[u64]) {
        assert_eq!(each(&page["messages"], "id"), ids);
        for (shown, said) in page["messages"].as_array().unwrap().iter().zip(ids.iter().map(|id| &self.messages[id])) {
            let fields = ["author_id", "text", "deleted", "revision", "reply_to"].map(|name| &shown[name]);
            assert_eq!(json!(fields), json!([said.author, said.text, said.deleted, said.revision, said.reply_to]));
            assert_eq!(shown["reactions"][0].get("users").unwrap_or(&json!([])), &json!(said.reactors));
            assert_eq!(shown["pinned_at"].is_u64(), said.pinned.is_some());
            let target = said.reply_to.filter(|_| !said.deleted).map(|id| &self.messages[&id]);
            let preview =
                shown.get("reply").map(|reply| json!(["text", "deleted", "revision"].map(|name| &reply[name])));
            assert_eq!(preview, target.map(|target| json!([target.text, target.deleted, target.revision])));
        }
        assert!(page.get("history_version").is_none_or(|version| version == self.version));
    }
}

struct Run {
    world: World,
    random: Rng,
    users: [Caller; 3],
    /// A group in which everyone moderates, and the hosted channel.
    rooms: [Room; 2],
    last_id: u64,
}

impl Run {
    fn new(seed: u64) -> Self {
        let world = World::on(SimDisk::new(seed), ManualClock::new(START), tempfile::tempdir().unwrap());
        let users: [Caller; 3] = world.users();
        let paths = [world.group(&[&users[0]]), world.host(&users.each_ref())];
        users[1..].iter().for_each(|user| world.appoint(&users[0], &paths[0], user, "moderator").unwrap());
        let rooms = paths.map(|path| Room { path, ..Room::default() });
        Self { world, random: Rng::with_seed(seed), users, rooms, last_id: 0 }
    }

    fn write(&mut self) {
        let Self { world, random, users, rooms, last_id } = self;
        let (who, is_public) = (random.usize(..3), random.bool());
        let (user, room) = (&users[who], &mut rooms[usize::from(is_public)]);
        let text = [(); 2].map(|()| random.choice(WORDS).unwrap()).join(" ");
        let any = random.choice(room.messages.keys().copied());
        let target = any.map(|id| (id, room.messages[&id].clone())).filter(|(_, said)| !said.deleted);
        let call = |user, line, id: u64, body| drop(world.change(user, line, &json!({"id": id}), body).unwrap());

        match (random.u8(..12), target) {
            (0 | 1, Some((id, Said { post: Some((post, _)), .. }))) => {
                world.observe(ChannelChange::Edited {
                    post: Sequence(post),
                    content: Content { text: &text, attachments: &[] },
                });
                room.change(id, |said| said.text = text);
            }
            (0 | 1, Some((id, said))) => {
                call(&users[said.author as usize - 1], "PATCH #", id, json!({"text": text}));
                if said.text != text {
                    room.change(id, |said| said.text = text);
                }
            }
            (2, Some((id, said))) => {
                match said.post {
                    Some((post, _)) => world.observe(ChannelChange::Deleted(Sequence(post))),
                    None => call(user, "DELETE #", id, NOTHING),
                }
                room.delete(id);
            }
            (3, Some((id, _))) => {
                call(user, "POST #/reactions", id, json!({"emoji": "🌵"}));
                room.change(id, |Said { reactors, .. }| {
                    match reactors.iter().position(|&other| other == who as u64 + 1) {
                        Some(place) => _ = reactors.remove(place),
                        None => reactors.push(who as u64 + 1),
                    }
                });
            }
            (4, Some((id, Said { post: Some((post, _)), .. }))) => {
                world.observe(ChannelChange::TakenDown(Sequence(post)));
                room.messages.remove(&id);
                room.skip(1);
            }
            (4, Some((id, said))) => {
                call(user, if said.pinned.is_some() { "DELETE #/pin" } else { "POST #/pin" }, id, NOTHING);
                room.change(id, |said| said.pinned = said.pinned.xor(Some(said.revision)));
            }
            (5, _) if let Some(id) = any => {
                world.call(user, &format!("POST {}/read", room.path), json!({"message_id": id})).unwrap();
                room.cursors[who] = room.cursors[who].max(id);
            }
            _ if is_public => {
                // Lifetimes differ, as they do when the operator changes the retention.
                let lifetime = random.u32(20..200) * SECOND;
                *last_id += 1;
                world.post(*last_id, &text, lifetime);
                let post = Some((*last_id, world.store.snapshot().now() + lifetime));
                room.change(*last_id, |said| (said.author, said.text, said.post) = (4, text, post));
            }
            _ => {
                let reply_to = any.filter(|_| random.bool());
                world.try_send(user, &room.path, json!({"text": text, "reply_to": reply_to})).unwrap();
                *last_id += 1;
                room.change(*last_id, |said| {
                    (said.author, said.text, said.reply_to) = (who as u64 + 1, text, reply_to)
                });
            }
        }
    }

    fn upset(mut self) -> Self {
        match self.random.u8(..100) {
            0..20 => {
                self.world.clock.advance(self.random.u32(1..10) * SECOND);
                let (now, hosted) = (self.world.store.snapshot().now(), &mut self.rooms[1]);
                let expired = hosted.messages.extract_if(.., |_, said| said.post.unwrap().1 <= now).count();
                hosted.skip(expired);
            }
            20..23 => self.world.store.seal().and_then(|()| self.world.store.maintain()).unwrap(),
            23 => _ = self.world.store.compact().unwrap(),
            24 | 25 => self.world = self.world.after_power_cut(),
            26 if self.random.bool() => {
                let floor = self.last_id.max(self.rooms[0].version).max(self.rooms[1].version) + 1000;
                // As a restore would, once expiry has been accounted for.
                self.world.get(&self.users[0], "/channels");
                self.world.store.raise_floor(Sequence(floor)).unwrap();
                self.rooms.iter_mut().for_each(|room| room.skip((floor - room.version) as usize));
                self.last_id = floor - 1;
            }
            _ => {}
        }
        self
    }

    fn check(&mut self) {
        let Self { world, random, users, rooms, .. } = self;
        let (who, room, limit) = (random.usize(..3), &rooms[random.usize(..2)], random.usize(1..30));
        let get = |query: String| world.get(&users[who], &format!("{}/{query}&limit={limit}", room.path));
        let (live, cursor) = (room.ids(|_, said| !said.deleted), random.choice(room.messages.keys().copied()));
        let Some(cursor) = cursor else { return room.expect(&get("history?".into()), &[]) };

        let (below, above) = (live.partition_point(|&id| id < cursor), live.partition_point(|&id| id <= cursor));
        let centred = below.saturating_sub((limit - 1) / 2).min(live.len().saturating_sub(limit));
        let mut windows = vec![
            (String::new(), live.len().saturating_sub(limit)..live.len()),
            (format!("before={cursor}"), below.saturating_sub(limit)..below),
            (format!("after={cursor}"), above..live.len().min(above + limit)),
        ];
        windows.extend((below < above).then(|| (format!("around={cursor}"), centred..live.len().min(centred + limit))));
        let unread = room.ids(|id, said| id > room.cursors[who] && !said.deleted && said.author != who as u64 + 1);
        for (query, range) in windows {
            let page = get(format!("history?{query}"));
            assert_eq!([&page["has_before"], &page["has_after"]], [range.start > 0, range.end < live.len()], "{query}");
            assert_eq!(page["read"], json!({"message_id": room.cursors[who], "unread": unread.len()}));
            room.expect(&page, &live[range]);
        }
        let first =
            |mut ids: Vec<u64>, limit: usize| (ids.len() > limit, ids.drain(..).take(limit).collect::<Vec<_>>());
        room.expect(&get(format!("messages?after={cursor}")), &first(room.ids(|id, _| id > cursor), limit).1);

        let since = room.version.saturating_sub(random.u64(..40));
        let mut changed = room.ids(|_, said| said.revision > since);
        changed.sort_by_key(|id| room.messages[id].revision);
        let (page, (overflows, changed)) = (get(format!("changes?since={since}")), first(changed, limit));
        room.expect(&page, &changed);
        assert_eq!(page["complete"], !overflows && since >= room.gap);

        let (query, fold) = (random.choice(WORDS).unwrap(), |text: &str| text.to_lowercase().replace('ß', "ss"));
        let mut matches = room.ids(|id, said| id < cursor && fold(&said.text).contains(&fold(query)));
        matches.reverse();
        let (page, (has_more, matches)) = (get(format!("search?q={query}&before={cursor}")), first(matches, limit));
        room.expect(&page, &matches);
        assert_eq!(page["has_more"], has_more);

        let mut pinned = room.ids(|_, said| said.pinned.is_some());
        pinned.sort_by_key(|id| std::cmp::Reverse(room.messages[id].pinned));
        let page = world.get(&users[who], &format!("{}/pins", room.path));
        room.expect(&page, &first(pinned, 50).1);
        assert!(each(&page["messages"], "pinned_at").is_sorted_by(|later, earlier| later.as_u64() > earlier.as_u64()));
    }
}

#[test]
fn every_answer_follows_the_model() {
    for seed in 0..8 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..400 {
            run.write();
            run = run.upset();
            run.check();
        }
    }
}
