//! What all signed documents have in common.

use std::time::Duration;

use super::{AccountId, AccountKey, AccountPublicKey, Code, Network, Object, Rejection, Result, Timestamp};

/// Checks the type and size of a document, and returns its canonical form.
pub(super) fn canonical(document: &Object, kind: &str, bytes_max: usize) -> Result<Vec<u8>> {
    document.constant("$type", kind)?;
    document.check_transmittable()?;
    let canonical = document.to_canonical();
    check_size(kind, canonical.len(), bytes_max)?;
    Ok(canonical)
}

pub(super) fn check_size(kind: &str, bytes: usize, bytes_max: usize) -> Result<()> {
    if bytes > bytes_max {
        return Err(Code::RequestTooLarge.because(format!("{kind} has {bytes} bytes; the limit is {bytes_max}")));
    }
    Ok(())
}

pub(super) fn check_lifetime(start: Timestamp, expires_at: Timestamp, days_max: u64) -> Result<()> {
    if expires_at <= start || expires_at > start + Duration::from_hours(24 * days_max) {
        return Err(Rejection::bad_request(format!(
            "`expires_at` must give a lifetime of 1 second to {days_max} days"
        )));
    }
    Ok(())
}

/// The start of a document that an account is going to sign.
pub(super) fn by_account(kind: &'static str, network: &Network, account: &AccountKey) -> Object<'static> {
    let key = account.public();
    Object::typed(kind).with("account", network.account_of(&key)).with("account_public_key", key.to_bytes())
}

/// Checks that the account which a document names has signed all of it but the `excluded` members.
pub(super) fn verify_account(network: &Network, document: &Object, excluded: &[&str]) -> Result<AccountId> {
    let account = network.account(document.string("account")?)?;
    let key = AccountPublicKey::from_bytes(&document.bytes("account_public_key")?)?;
    let signature = document.bytes("account_signature")?;
    if network.account_of(&key) != account {
        return Err(Rejection::bad_request("`account_public_key` is not the key of `account`"));
    }
    key.verify(&network.signing_input(document, excluded), &signature)?;
    Ok(account)
}

/// For lists that have been bounded to a handful of items.
pub(super) fn distinct<T, K: PartialEq>(items: &[T], key: impl Fn(&T) -> K) -> bool {
    items.iter().enumerate().all(|(index, item)| items[..index].iter().all(|earlier| key(earlier) != key(item)))
}
