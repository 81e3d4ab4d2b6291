//! A relay's history API, as plain JSON. Its answers are not signed, so they are the relay's word.

use serde_json::Value;

use super::{Address, Error, Identity, Link, Result, Signer, Transport};
use crate::history::BASE_PATH;

/// Calls `/api/v1` as one user.
pub struct Api(Link);

impl Api {
    /// As the user whose token this is.
    pub fn with_token(address: &Address, token: &str) -> Self {
        let mut link = Link::new(address.over(Transport::Http));
        link.token = Some(token.into());
        Self(link)
    }

    /// As a device's account, for as long as one session lasts.
    pub async fn log_in(identity: &Identity) -> Result<Self> {
        let remote = identity.discover().await?;
        let mut link = Link::new(remote.address.over(Transport::Http));
        Signer::from(identity.device.clone()).log_in(&remote, &mut link).await?;
        Ok(Self(link))
    }

    /// Makes one request, on a connection of its own. `target` lies below the base path. Status 204 gives `null`.
    pub async fn call(&mut self, verb: &str, target: &str, body: Option<Value>) -> Result<Value> {
        let body = body.map(|body| body.to_string().into_bytes());
        let (status, answer) = self.0.fetch(verb, format!("{BASE_PATH}{target}"), body).await?;
        let answer = if status == 204 { Some(Value::Null) } else { serde_json::from_slice(&answer).ok() };
        let answer = answer.ok_or_else(|| Error::unable(format!("HTTP {status} without JSON; is this a relay?")))?;
        if status.is_success() {
            return Ok(answer);
        }
        let [code, message] = ["code", "message"].map(|name| answer["error"][name].as_str().unwrap_or("unknown"));
        Err(Error::unable(format!("the relay refused: {}: {}", code.escape_debug(), message.escape_debug())))
    }
}
