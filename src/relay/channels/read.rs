//! `channel.read`.

use relayline_engine::{Sequence, Snapshot};

use crate::meshline::{ChannelId, Object, Rejection, Result};
use crate::relay::Call;
use crate::relay::call::PageReader;
use crate::relay::page::{self, Page};
use crate::relay::store::events::{self, Event, Kind};
use crate::relay::store::{Channel, PostKey, edits};

/// `None` is the end of the timeline that the page starts from.
#[derive(Clone, Copy)]
enum Boundary {
    After(Option<Sequence>),
    Before(Option<Sequence>),
}

pub fn read(_: &Call, params: &Object) -> Result<PageReader> {
    let (id, limit) = (params.id("channel_id")?, page::limit(params)?);
    let boundary = match (params.has("after"), params.optional("before", Object::natural)?) {
        (true, Some(_)) => return Err(Rejection::bad_request("give `before` or `after`, not both")),
        (true, None) => Boundary::After(page::after(params)?),
        (false, before) => Boundary::Before(before.map(|before| Sequence(before.cast_unsigned()))),
    };
    Ok(Box::new(move |snapshot, _| read_page(snapshot, id, boundary, limit)))
}

fn read_page(snapshot: &Snapshot, id: ChannelId, boundary: Boundary, limit: usize) -> Result<Vec<u8>> {
    let (channel, timeline) = (Channel::get(snapshot, id)?, snapshot.timeline(events::of(id))?);
    let records = match boundary {
        Boundary::After(after) => page::check_within(&timeline, after).map(|()| timeline.after(after))?,
        Boundary::Before(before) => timeline.before(before),
    };
    let events = records.filter_map(|record| {
        record.map_err(Rejection::from).and_then(|(_, record)| readable(snapshot, &channel, record.payload)).transpose()
    });
    let mut page = Page::gather(snapshot, events, limit)?;
    if matches!(boundary, Boundary::Before(_)) {
        page.items.reverse();
    }
    Ok(page.write(r#","events":"#, Event::write))
}

fn readable<'a>(snapshot: &Snapshot, channel: &Channel, record: &'a [u8]) -> Result<Option<Event<'a>>> {
    let event = Event::decode(record)?;
    let is_hidden = match event.kind {
        Kind::Edit { post } if channel.has_backlog() => edits::are_hidden(snapshot, PostKey::new(channel.id, post))?,
        _ => false,
    };
    Ok((!is_hidden).then_some(event))
}
