//! Protocol JSON: strict on the way in, canonical on the way out.

mod canonical;
mod object;
mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use canonical::write_list;
pub use object::Object;

/// The deepest that a node may lie, with the root at 0.
pub const DEPTH_MAX: usize = 16;
/// The largest integer, and the negation of the smallest.
pub const INTEGER_MAX: i64 = (1 << 53) - 1;

/// A JSON value. Strings without escapes borrow from the text they were parsed from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json<'a> {
    /// Valid only where a method says so.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// The only kind of number.
    Integer(i64),
    /// Unicode text.
    String(Cow<'a, str>),
    /// Values in order.
    Array(Vec<Json<'a>>),
    /// Values by name.
    Object(Object<'a>),
}

impl<'a> Json<'a> {
    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The number, if this is one.
    pub fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    /// The members, if this is an object.
    pub fn as_object(&self) -> Option<&Object<'a>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// Copies whatever is borrowed.
    pub fn into_owned(self) -> Json<'static> {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(flag),
            Self::Integer(number) => Json::Integer(number),
            Self::String(text) => Json::String(text.into_owned().into()),
            Self::Array(items) => items.into_iter().map(Json::into_owned).collect(),
            Self::Object(object) => Json::Object(object.into_owned()),
        }
    }

    fn height(&self) -> usize {
        match self {
            Self::Array(items) => items.iter().map(|item| item.height() + 1).max().unwrap_or(0),
            Self::Object(object) => object.height(),
            _ => 0,
        }
    }

    fn holds_null(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Array(items) => items.iter().any(Self::holds_null),
            Self::Object(object) => object.holds_null(),
            _ => false,
        }
    }
}

impl From<bool> for Json<'_> {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Json<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'a> From<&'a str> for Json<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Json<'_> {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

/// Binary values travel as base64url.
impl<const N: usize> From<[u8; N]> for Json<'_> {
    fn from(bytes: [u8; N]) -> Self {
        super::base64url::encode(bytes).into()
    }
}

impl<'a> From<Object<'a>> for Json<'a> {
    fn from(object: Object<'a>) -> Self {
        Self::Object(object)
    }
}

impl<'a, T: Into<Json<'a>>> FromIterator<T> for Json<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}
