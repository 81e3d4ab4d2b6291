use super::*;

#[test]
fn the_descriptor_decides_the_staff_and_only_signed_methods_write() {
    let world = World::new();
    let [reader, other] = &world.users();
    let channel = &world.host(&[reader, other]);
    world.post(1, " as signed\n", days(1));
    let roles = || each(&world.get(reader, &format!("{channel}/members"))["members"], "role");
    world.describe(&[account(1)]);
    assert_eq!(roles(), ["member", "owner", "moderator"]);
    world.describe(&[]);
    assert_eq!(roles(), ["member", "owner"]);

    let post = &world.get(reader, &format!("{channel}/history"))["messages"][0];
    assert_eq!(
        [&post["text"], &post["sequence"], &post["references"]],
        [&json!(" as signed\n"), &json!(1), &json!([])]
    );
    let refusals = [
        world.try_send(reader, channel, json!({"text": "x"})).map(drop),
        world.change(reader, "PATCH #", post, json!({"text": "x"})).map(drop),
        world.change(reader, "DELETE #", post, NOTHING).map(drop),
        world.appoint(reader, channel, reader, "moderator"),
        world.appoint(reader, channel, other, "member"),
        world.expel(reader, channel, other),
    ];
    assert_eq!(refusals, [Err(Code::SIGNED_CHANNEL); 6]);
    assert_eq!(
        (world.appoint(reader, channel, reader, "member"), world.expel(reader, channel, reader)),
        (Ok(()), Ok(()))
    );
}

#[test]
fn expiry_shows_in_the_version_with_no_background_work_even_after_a_long_downtime() {
    let world = World::new();
    let [reader] = &world.users();
    let channel = &world.host(&[reader]);
    world.post(1, "needle", days(2));
    world.post(2, "lasting", days(400));
    world.clock.advance(days(30));
    let world = world.after_power_cut();

    let page = world.get(reader, &format!("{channel}/changes?since=2"));
    assert_eq!(
        [&page["history_version"], &page["complete"], &page["read"]["unread"]],
        [&json!(3), &json!(false), &json!(1)]
    );
    assert_eq!(world.get(reader, &format!("{channel}/changes?since=3"))["complete"], true);
}

#[test]
fn a_version_does_not_fall_when_the_clock_goes_a_year_ahead_and_back() {
    let world = World::new();
    let [reader] = &world.users();
    let channel = &world.host(&[reader]);
    world.post(1, "hidden for a while", days(2));
    let state = || {
        let page = world.get(reader, &format!("{channel}/history"));
        (each(&page["messages"], "id").len(), page["history_version"].as_u64().unwrap())
    };
    world.clock.set_wall(START + days(365));
    assert_eq!(state(), (0, 2));
    world.clock.set_wall(START + SECOND);
    assert_eq!(state(), (1, 3));
    assert_eq!(world.get(reader, &format!("{channel}/changes?since=2"))["complete"], false);
}

#[test]
fn an_expired_or_taken_down_post_leaves_the_disk() {
    let world = World::new();
    world.host(&[]);
    world.post(1, "fleeting", 10 * SECOND);
    world.post(2, "unlawful", days(1));
    assert!(world.disk_holds("fleeting") && world.disk_holds("unlawful"));
    world.observe(ChannelChange::TakenDown(Sequence(2)));
    world.clock.advance(10 * SECOND);
    assert!(!world.disk_holds("fleeting") && !world.disk_holds("unlawful"));
}

#[test]
fn a_version_that_was_shown_under_another_clock_is_never_certified() {
    let world = World::new();
    let [reader] = &world.users();
    let channel = &world.host(&[reader]);
    world.post(1, "expiring", SECOND);
    world.clock.set_wall(START + SECOND);
    let (_, request) = world.request(reader, &format!("GET {channel}/read")).unwrap();
    let shown = Reading::run(&world.store, &request, |reading| {
        world.clock.set_wall(START);
        crate::history::channels::read_state(reading)
    });
    let shown = &parse(&shown.unwrap())["history_version"];
    world.post(2, "unseen", days(1));
    assert_eq!(world.get(reader, &format!("{channel}/changes?since={shown}"))["complete"], false);
}
