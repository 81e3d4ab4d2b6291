use std::borrow::Cow;
use std::cmp::Ordering;
use std::str::FromStr;

use super::Json;
use crate::meshline::{Rejection, Result, Timestamp, base64url};

pub(super) type Member<'a> = (Cow<'a, str>, Json<'a>);

/// A JSON object. Its members are distinct and in canonical order, so `==` is the protocol's equality.
///
/// The typed getters refuse a missing or mistyped member with a `bad_request` that names it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object<'a> {
    members: Vec<Member<'a>>,
}

impl<'a> Object<'a> {
    /// An object without members.
    pub const fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// An object with only a `$type`.
    pub fn typed(kind: &'a str) -> Self {
        Self::new().with("$type", kind)
    }

    /// Returns `None` if a name occurs twice.
    pub(super) fn from_members(mut members: Vec<Member<'a>>) -> Option<Self> {
        members.sort_unstable_by(|left, right| utf16_order(&left.0, &right.0));
        members.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(Self { members })
    }

    /// Adds or replaces a member.
    #[must_use]
    pub fn with(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Json<'a>>) -> Self {
        let name = name.into();
        match self.position(&name) {
            Ok(index) => self.members[index].1 = value.into(),
            Err(index) => self.members.insert(index, (name, value.into())),
        }
        self
    }

    /// Adds or replaces a member if there is a value for it.
    #[must_use]
    pub fn with_optional(self, name: &'a str, value: Option<impl Into<Json<'a>>>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Json<'a>> {
        self.position(name).ok().map(|index| self.members.remove(index).1)
    }

    /// Takes several members out.
    #[must_use]
    pub fn without(mut self, names: &[&str]) -> Self {
        self.members.retain(|(name, _)| !names.contains(&&**name));
        self
    }

    /// The result of an incremental edit: `null` removes a member, and any other value replaces it whole.
    #[must_use]
    pub fn patched(&self, patch: &Self) -> Self {
        let mut members = [&patch.members[..], &self.members].concat();
        // A stable sort merges the two runs in linear time, and leaves the patch's member first in each pair.
        members.sort_by(|left, right| utf16_order(&left.0, &right.0));
        members.dedup_by(|later, earlier| later.0 == earlier.0);
        members.retain(|(_, value)| *value != Json::Null);
        Self { members }
    }

    /// Whether it has no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.members.binary_search_by(|member| utf16_order(&member.0, name))
    }

    /// The members in canonical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json<'a>)> + Clone {
        self.members.iter().map(|(name, value)| (&**name, value))
    }

    /// Copies whatever is borrowed.
    pub fn into_owned(self) -> Object<'static> {
        let owned = |(name, value): Member| (name.into_owned().into(), value.into_owned());
        Object { members: self.members.into_iter().map(owned).collect() }
    }

    /// How many levels below this object its deepest node lies.
    pub fn height(&self) -> usize {
        self.iter().map(|(_, value)| value.height() + 1).max().unwrap_or(0)
    }

    pub(super) fn holds_null(&self) -> bool {
        self.iter().any(|(_, value)| value.holds_null())
    }

    /// Refuses what no transmitted object may hold: `$context` at its root, or `null` anywhere.
    pub fn check_transmittable(&self) -> Result<()> {
        if self.has("$context") {
            return Err(Rejection::bad_request("`$context` must not be transmitted"));
        }
        if self.holds_null() {
            return Err(Rejection::bad_request("null is not a valid value; leave the member out"));
        }
        Ok(())
    }

    /// A member of any type.
    pub fn get(&self, name: &str) -> Option<&Json<'a>> {
        // Objects are small and most names differ in length, so this beats a binary search.
        self.iter().find_map(|(candidate, value)| (candidate == name).then_some(value))
    }

    /// Whether the member is present.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Applies a typed getter if the member is present: `params.optional("limit", Object::integer)`.
    pub fn optional<'s, T>(
        &'s self,
        name: &str,
        getter: impl FnOnce(&'s Self, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(name).then(|| getter(self, name)).transpose()
    }

    fn required<'s, T>(&'s self, name: &str, kind: &str, view: impl FnOnce(&'s Json<'a>) -> Option<T>) -> Result<T> {
        self.get(name).and_then(view).ok_or_else(|| must_be(name, kind))
    }

    /// A string.
    pub fn string(&self, name: &str) -> Result<&str> {
        self.required(name, "a string", Json::as_str)
    }

    /// Requires a string with a fixed value, such as `$type` or `alg`.
    pub fn constant(&self, name: &str, expected: &str) -> Result<()> {
        self.required(name, expected, |value| (value.as_str()? == expected).then_some(()))
    }

    /// A string that spells an id.
    pub fn id<T: FromStr<Err = Rejection>>(&self, name: &str) -> Result<T> {
        self.string(name)?.parse()
    }

    /// Exactly `N` bytes in base64url.
    pub fn bytes<const N: usize>(&self, name: &str) -> Result<[u8; N]> {
        base64url::decode_array(self.string(name)?).ok_or_else(|| must_be(name, &format!("{N} bytes in base64url")))
    }

    /// A boolean.
    pub fn boolean(&self, name: &str) -> Result<bool> {
        self.required(name, "true or false", |value| if let Json::Bool(flag) = value { Some(*flag) } else { None })
    }

    /// An integer.
    pub fn integer(&self, name: &str) -> Result<i64> {
        self.required(name, "an integer", Json::as_integer)
    }

    /// An integer that is not negative.
    pub fn natural(&self, name: &str) -> Result<i64> {
        self.required(name, "a nonnegative integer", |value| value.as_integer().filter(|number| *number >= 0))
    }

    /// An instant.
    pub fn timestamp(&self, name: &str) -> Result<Timestamp> {
        self.integer(name).map(Timestamp)
    }

    /// An object.
    pub fn object(&self, name: &str) -> Result<&Self> {
        self.required(name, "an object", Json::as_object)
    }

    /// An array.
    pub fn array(&self, name: &str) -> Result<&[Json<'a>]> {
        self.required(name, "an array", |value| if let Json::Array(items) = value { Some(&items[..]) } else { None })
    }

    /// An array of objects.
    pub fn objects(&self, name: &str) -> Result<Vec<&Self>> {
        let objects: Option<_> = self.array(name)?.iter().map(Json::as_object).collect();
        objects.ok_or_else(|| must_be(name, "an array of objects"))
    }
}

#[cold]
fn must_be(name: &str, kind: &str) -> Rejection {
    Rejection::bad_request(format!("`{name}` must be {kind}"))
}

/// Compares by UTF-16 code units without converting.
pub(super) fn utf16_order(left: &str, right: &str) -> Ordering {
    // The orders of UTF-8 and UTF-16 differ in one place: surrogate pairs (lead bytes from 0xF0) come before
    // U+E000..=U+FFFF (lead bytes 0xEE and 0xEF).
    let rank = |byte: u8| if matches!(byte, 0xEE | 0xEF) { byte + 0x10 } else { byte };
    match left.bytes().zip(right.bytes()).find(|(left, right)| left != right) {
        Some((left, right)) => rank(left).cmp(&rank(right)),
        None => left.len().cmp(&right.len()),
    }
}
