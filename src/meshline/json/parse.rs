//! serde_json reads the grammar; this visitor adds the protocol's restrictions.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{DEPTH_MAX, INTEGER_MAX, Json, Object};
use crate::meshline::{Rejection, Result};

impl<'a> Json<'a> {
    /// Parses exactly one value. Duplicate names, numbers other than safe integers, lone surrogates and nesting
    /// beyond [`DEPTH_MAX`] are errors.
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = Node { depth: 0 }.deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
        value.map_err(|error| Rejection::bad_request(format!("invalid JSON: {error}")))
    }
}

impl<'a> Object<'a> {
    /// Parses UTF-8 that must hold exactly one object, under the rules of [`Json::parse`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| Rejection::bad_request(format!("invalid JSON: {error}")))?;
        match Json::parse(text)? {
            Json::Object(object) => Ok(object),
            _ => Err(Rejection::bad_request("expected a JSON object")),
        }
    }
}

#[derive(Clone, Copy)]
struct Node {
    depth: usize,
}

impl Node {
    fn child(self) -> Self {
        Self { depth: self.depth + 1 }
    }
}

impl<'a> DeserializeSeed<'a> for Node {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<Json<'a>, D::Error> {
        if self.depth > DEPTH_MAX {
            return Err(Error::custom(format_args!("nested deeper than {DEPTH_MAX} levels")));
        }
        reader.deserialize_any(self)
    }
}

/// serde_json reports `-0`, `1.0` and `1e2` as floats, which this refuses by not implementing `visit_f64`.
impl<'a> Visitor<'a> for Node {
    type Value = Json<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an integer in its shortest form")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json<'a>, E> {
        Ok(flag.into())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Json<'a>, E> {
        let safe = (-INTEGER_MAX..=INTEGER_MAX).contains(&number);
        if safe { Ok(number.into()) } else { Err(E::custom("integer beyond 2^53 - 1")) }
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Json<'a>, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Json<'a>, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(text.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut reader: A) -> Result<Json<'a>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = reader.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut reader: A) -> Result<Json<'a>, A::Error> {
        let mut members: Vec<(Cow<str>, Json)> = Vec::new();
        while let Some(name) = reader.next_key_seed(self)? {
            let Json::String(name) = name else { return Err(Error::custom("a name must be a string")) };
            members.push((name, reader.next_value_seed(self.child())?));
        }
        Object::from_members(members).map(Json::Object).ok_or_else(|| Error::custom("duplicate member name"))
    }
}
