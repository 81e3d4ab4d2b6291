//! How a relay names itself and its addresses.

use std::collections::BTreeSet;
use std::fmt;

use super::content::absolute_url;
use super::{AccountKey, AccountPublicKey, Json, Network, Object, Rejection, RelayId, Result, Timestamp};

const TYPE: &str = "meshline.relay.descriptor";
const ENDPOINT_BYTES_MAX: usize = 512;
const CAPABILITIES_MAX: usize = 64;
const CAPABILITY_BYTES_MAX: usize = 128;

/// `https://host[:port]`: the place that an authentication proof is bound to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(String);

impl Origin {
    /// Checks an `https://` or `wss://` endpoint, and returns its origin.
    pub fn of(endpoint: &str) -> Result<Self> {
        let origin = || {
            let rest = endpoint.strip_prefix("https://").or_else(|| endpoint.strip_prefix("wss://"))?;
            let has_user = rest.split('/').next()?.contains('@');
            let plain = endpoint.len() <= ENDPOINT_BYTES_MAX && !has_user && !rest.contains(['?', '#']);
            absolute_url(&format!("https://{rest}")).filter(|_| plain).map(|url| url.origin().ascii_serialization())
        };
        origin().map(Self).ok_or_else(|| {
            Rejection::bad_request("an endpoint is https://host[:port][/path] in at most 512 bytes, and nothing more")
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A relay's signed account of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The relay's id.
    pub relay: RelayId,
    /// Verifies the routes that the relay signs.
    pub public_key: AccountPublicKey,
    /// Its addresses, of every transport.
    pub endpoints: Vec<String>,
    /// The optional modules that it hosts.
    pub capabilities: Vec<String>,
    /// The first second in which the descriptor no longer holds.
    pub expires_at: Timestamp,
}

impl Descriptor {
    /// Signs a descriptor.
    pub fn issue<'a>(
        network: &Network,
        relay: &AccountKey,
        endpoints: &'a [String],
        capabilities: &[&'a str],
        expires_at: Timestamp,
    ) -> Object<'a> {
        let body = Object::typed(TYPE)
            .with("relay_id", relay.public().relay_id())
            .with("public_key", relay.public().to_bytes())
            .with("endpoints", Json::from_iter(endpoints.iter().map(String::as_str)))
            .with("capabilities", Json::from_iter(capabilities.iter().copied()))
            .with("expires_at", expires_at);
        relay.sign_as("relay_signature", network, body)
    }

    /// Checks the form, the signature and the expiry. It neither asks the registry nor judges libp2p addresses.
    pub fn verify(network: &Network, descriptor: &Object, now: Timestamp) -> Result<Self> {
        descriptor.constant("$type", TYPE)?;
        descriptor.check_transmittable()?;
        let verified = Self {
            relay: descriptor.id("relay_id")?,
            public_key: AccountPublicKey::from_bytes(&descriptor.bytes("public_key")?)?,
            endpoints: string_set(descriptor, "endpoints")?,
            capabilities: descriptor.optional("capabilities", string_set)?.unwrap_or_default(),
            expires_at: descriptor.timestamp("expires_at")?,
        };
        for endpoint in &verified.endpoints {
            let scheme = endpoint.trim_start().split(':').next().unwrap_or_default();
            if scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("wss") {
                Origin::of(endpoint)?;
            }
        }
        if let Some(fault) = verified.fault(now) {
            return Err(Rejection::bad_request(fault));
        }
        verified.public_key.verify_as("relay_signature", network, descriptor)?;
        Ok(verified)
    }

    fn fault(&self, now: Timestamp) -> Option<&'static str> {
        if self.public_key.relay_id() != self.relay {
            Some("`public_key` is not the key of `relay_id`")
        } else if !self.endpoints.iter().any(|endpoint| endpoint.starts_with("https://")) {
            Some("the descriptor lists no https:// endpoint")
        } else if self.capabilities.len() > CAPABILITIES_MAX
            || self.capabilities.iter().any(|capability| capability.len() > CAPABILITY_BYTES_MAX)
        {
            Some("a descriptor lists at most 64 capabilities of 128 bytes")
        } else {
            (self.expires_at <= now).then_some("the descriptor has expired")
        }
    }
}

fn string_set(descriptor: &Object, name: &str) -> Result<Vec<String>> {
    let mut seen = BTreeSet::new();
    let strings = descriptor
        .array(name)?
        .iter()
        .map(|item| item.as_str().filter(|text| !text.is_empty() && seen.insert(*text)).map(str::to_owned));
    let strings: Option<_> = strings.collect();
    strings.ok_or_else(|| Rejection::bad_request(format!("`{name}` must hold distinct, nonempty strings")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::testing::{NETWORK, NOW, days};

    #[test]
    fn an_origin_is_normalised_but_an_endpoint_is_never_repaired() {
        let origin = |endpoint| Origin::of(endpoint).map(|origin| origin.to_string()).ok();
        assert_eq!(origin("wss://Chat.Example:443/a@b").unwrap(), "https://chat.example");
        assert_eq!(origin("https://[0:0::1]:080").unwrap(), "https://[::1]:80");
        for wrong in [
            "http://a",
            "https:a",
            "https:///a",
            "https://@a",
            "https://a?",
            "https://a#",
            "https://a\\b",
            "https://a ",
        ] {
            assert_eq!(origin(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn unknown_transports_are_ignored_but_malformed_known_ones_are_not() {
        let key = AccountKey::generate();
        let holds = |second: &str, now| {
            let endpoints = ["https://chat.example".to_owned(), second.to_owned()];
            Descriptor::verify(&NETWORK, &Descriptor::issue(&NETWORK, &key, &endpoints, &[], NOW + days(1)), now)
                .is_ok()
        };
        assert!(holds("quic://chat.example?", NOW));
        assert!(!holds("quic://chat.example?", NOW + days(1)));
        assert!(!holds("wss://chat.example?", NOW) && !holds("https://chat.example", NOW));
    }
}
