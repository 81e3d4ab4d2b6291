//! The routes that answer with a list of messages.

use std::ops::RangeInclusive;

use relayline_engine::Snapshot;
use serde_json::{Value, json};

use super::call::Seat;
use super::ids::MessageId;
use super::input::{NATURAL, POSITIVE};
use super::render::Page;
use super::store::{Listing, Messages, State, Window};
use super::{Code, Reading, Refusal, Result};

const LIMITS: RangeInclusive<u64> = 1..=100;
const LONG_PAGE: usize = 100;
const SHORT_PAGE: usize = 50;
const QUERY_CHARS: RangeInclusive<usize> = 2..=256;

pub fn history(reading: &Reading) -> Result<Vec<u8>> {
    let (params, limit) = (&reading.request.params, limit(reading, LONG_PAGE)?);
    let cursors =
        (params.number("before", POSITIVE)?, params.number("after", NATURAL)?, params.number("around", POSITIVE)?);
    let window = match cursors {
        (None, None, None) => Window::Latest,
        (Some(id), None, None) => Window::Before(id),
        (None, Some(id), None) => Window::After(id),
        (None, None, Some(id)) => Window::Around(id),
        _ => return Err(Code::BAD_REQUEST.because("give at most one of `before`, `after` and `around`")),
    };
    let (seat, messages) = open(reading)?;
    let found = messages.window(Listing::Live, window, limit)?;
    if matches!(window, Window::Around(target) if found.states.iter().all(|state| state.header.id != target)) {
        return Err(Refusal::no_such("message"));
    }
    Page::of(&messages, &found.states)?.with(&json!({
        "first_id": found.states.first().map(|state| state.header.id),
        "last_id": found.states.last().map(|state| state.header.id),
        "has_before": found.has_before,
        "has_after": found.has_after,
        "history_version": seat.channel.version(),
        "read": read_position(&reading.snapshot, &seat)?,
    }))
}

pub fn changes(reading: &Reading) -> Result<Vec<u8>> {
    let (since, limit) = (reading.request.params.number("since", NATURAL)?, limit(reading, LONG_PAGE)?);
    let since = since.ok_or_else(|| Code::BAD_REQUEST.because("`since` is missing"))?;
    let (seat, messages) = open(reading)?;
    if since > seat.channel.version() {
        return Err(Code::CONFLICT.because("`since` is above the channel's version; reload the channel"));
    }
    let mut changed = messages.changed_since(since);
    let states = changed.by_ref().take(limit).collect::<Result<Vec<_>>>()?;
    Page::of(&messages, &states)?.with(&json!({
        "history_version": seat.channel.version(),
        "complete": seat.channel.remembers(since) && changed.next().transpose()?.is_none(),
        "read": read_position(&reading.snapshot, &seat)?,
    }))
}

pub fn search(reading: &Reading) -> Result<Vec<u8>> {
    let (params, limit) = (&reading.request.params, limit(reading, SHORT_PAGE)?);
    let (query, before) = (params.text("q")?, params.number("before", POSITIVE)?);
    if !QUERY_CHARS.contains(&query.chars().count()) || query.contains('\0') {
        return Err(Code::BAD_REQUEST.because("`q` has 2 to 256 characters, and no NUL"));
    }
    let (seat, messages) = open(reading)?;
    if let Some(cursor) = before {
        messages.get(cursor)?.ok_or_else(|| Refusal::no_such("message"))?;
    }
    let mut ids = messages.matching(query, before, limit + 1)?;
    let has_more = ids.len() > limit;
    ids.truncate(limit);
    Page::of(&messages, &load(&messages, &ids)?)?.with(&json!({
        "has_more": has_more,
        "next_before": ids.last().filter(|_| has_more),
        "history_version": seat.channel.version(),
    }))
}

pub fn pins(reading: &Reading) -> Result<Vec<u8>> {
    let (seat, messages) = open(reading)?;
    let ids = messages.pinned()?.take(SHORT_PAGE).map(|pin| Ok(pin?.0)).collect::<Result<Vec<_>>>()?;
    Page::of(&messages, &load(&messages, &ids)?)?.with(&json!({"history_version": seat.channel.version()}))
}

pub fn older_list(reading: &Reading) -> Result<Vec<u8>> {
    let params = &reading.request.params;
    let (query, limit) = (params.text("q")?.trim(), limit(reading, SHORT_PAGE).unwrap_or(SHORT_PAGE));
    let (_, messages) = open(reading)?;
    let states = if query.is_empty() {
        let after = params.lenient_number("after", POSITIVE).map(Window::After);
        let before = params.lenient_number("before", POSITIVE).map(Window::Before);
        messages.window(Listing::WithDeleted, after.or(before).unwrap_or(Window::Latest), limit)?.states
    } else {
        load(&messages, &messages.matching(query, None, limit)?)?
    };
    Ok(Page::of(&messages, &states)?.alone())
}

fn limit(reading: &Reading, default: usize) -> Result<usize> {
    Ok(reading.request.params.number::<u64>("limit", LIMITS)?.map_or(default, |limit| limit as usize))
}

fn open<'s>(reading: &'s Reading) -> Result<(Seat, Messages<'s>)> {
    let seat = reading.seat()?;
    let messages = seat.messages(&reading.snapshot)?;
    Ok((seat, messages))
}

fn load<'s>(messages: &Messages<'s>, ids: &[MessageId]) -> Result<Vec<State<'s>>> {
    ids.iter().filter_map(|&id| messages.get(id).transpose()).collect()
}

fn read_position(snapshot: &Snapshot, seat: &Seat) -> Result<Value> {
    Ok(json!({"message_id": seat.member.last_read, "unread": seat.unread(snapshot)?}))
}
