//! Who the relay is and where: `relay.descriptor` and `relay.info`.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{Call, channels};
use crate::meshline::{AccountKey, BASE_PATH, Descriptor, Object, Origin, Rejection, RelayId, Result, Timestamp};

const NAME: &str = "Relayline";
const DESCRIPTOR_LIFETIME: Duration = Duration::from_hours(24);
/// A descriptor is signed once in each period of this many seconds, however often it is asked for.
const DESCRIPTOR_PERIOD: i64 = 3600;

/// The `https://` address at which clients reach a relay.
#[derive(Clone, Debug)]
pub struct PublicUrl {
    origin: Origin,
    /// Everything after the scheme, up to and including the base path.
    location: String,
}

impl PublicUrl {
    /// What authentication proofs must name.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    fn endpoints(&self) -> [String; 2] {
        ["https", "wss"].map(|scheme| format!("{scheme}://{}", self.location))
    }
}

/// Takes `https://host[:port][/prefix]`, with or without the protocol's base path.
impl FromStr for PublicUrl {
    type Err = Rejection;

    fn from_str(text: &str) -> Result<Self> {
        let location = text.strip_prefix("https://").ok_or_else(|| Rejection::bad_request("expected https://host"))?;
        let location = format!("{}{BASE_PATH}", location.trim_end_matches('/').trim_end_matches(BASE_PATH));
        Ok(Self { origin: Origin::of(&format!("https://{location}"))?, location })
    }
}

pub(super) struct Identity {
    pub key: AccountKey,
    pub id: RelayId,
    pub url: PublicUrl,
    descriptor: Mutex<Option<(Timestamp, Vec<u8>)>>,
}

impl Identity {
    pub fn new(key: AccountKey, url: PublicUrl) -> Self {
        Self { id: key.public().relay_id(), key, url, descriptor: Mutex::default() }
    }
}

pub(super) fn descriptor(call: &Call, _: &Object) -> Result<Vec<u8>> {
    let Identity { key, url, descriptor, .. } = &call.relay.identity;
    let expires_at = Timestamp(call.now().0 / DESCRIPTOR_PERIOD * DESCRIPTOR_PERIOD) + DESCRIPTOR_LIFETIME;
    let mut cached = descriptor.lock().unwrap_or_else(PoisonError::into_inner);
    cached.take_if(|(signed_for, _)| *signed_for != expires_at);
    let sign = || {
        Descriptor::issue(&call.relay.network, key, &url.endpoints(), &[channels::CAPABILITY], expires_at)
            .to_canonical()
    };
    Ok(cached.get_or_insert_with(|| (expires_at, sign())).1.clone())
}

pub(super) fn info(call: &Call, _: &Object) -> Result<Vec<u8>> {
    let limits = Object::new()
        .with("message_retention", call.relay.message_retention.as_secs().cast_signed())
        .with("channel_timeline_retention", call.relay.channel_retention.as_secs().cast_signed())
        .with("max_channel_subscriptions", call.relay.subscriptions_max as i64);
    let info = Object::new().with("relay_id", call.relay.identity.id).with("name", NAME);
    Ok(info.with("server_time", call.now()).with("limits", limits).to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_url_gets_the_base_path_once() {
        let endpoint = |text: &str| text.parse().ok().map(|url: PublicUrl| url.endpoints()[0].clone());
        for text in ["https://chat.example", "https://chat.example/", "https://chat.example/meshline/v1/"] {
            assert_eq!(endpoint(text).unwrap(), "https://chat.example/meshline/v1");
        }
        assert_eq!(endpoint("https://chat.example:8443/a").unwrap(), "https://chat.example:8443/a/meshline/v1");
        for text in ["chat.example", "http://chat.example", "https://", "https://chat.example?a"] {
            assert_eq!(endpoint(text), None, "{text}");
        }
    }
}
