//! Rate limits per address and per account.

use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::history::UserId;
use crate::meshline::{AccountId, Rejection, Result};

const PER_ADDRESS: Quota = quota(200, 1000);
const PER_ACCOUNT: Quota = quota(100, 500);
/// Each one costs the syncing thread a wake-up for every message to the account.
const SOCKETS_PER_ACCOUNT_MAX: usize = 128;

const fn quota(per_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::new(per_second).unwrap()).allow_burst(NonZeroU32::new(burst).unwrap())
}

pub struct Limits {
    addresses: Rate<IpAddr>,
    accounts: Rate<AccountId>,
    users: Rate<UserId>,
    pub sockets_per_account: usize,
}

impl Limits {
    pub fn new(enabled: bool) -> Self {
        Self {
            addresses: Rate(enabled.then(|| RateLimiter::keyed(PER_ADDRESS))),
            accounts: Rate(enabled.then(|| RateLimiter::keyed(PER_ACCOUNT))),
            users: Rate(enabled.then(|| RateLimiter::keyed(PER_ACCOUNT))),
            sockets_per_account: if enabled { SOCKETS_PER_ACCOUNT_MAX } else { usize::MAX },
        }
    }

    pub fn charge_address(&self, address: IpAddr, cost: NonZeroU32) -> Result<()> {
        self.addresses.charge(&subscriber(address), cost, "too many requests from this address")
    }

    pub fn charge_account(&self, account: AccountId, cost: NonZeroU32) -> Result<()> {
        self.accounts.charge(&account, cost, "too many requests from this account")
    }

    pub fn charge_user(&self, user: UserId) -> Result<()> {
        self.users.charge(&user, NonZeroU32::MIN, "too many requests from this user")
    }

    /// Drops the keys that have their whole allowance back.
    pub fn forget_idle(&self) {
        self.addresses.forget_idle();
        self.accounts.forget_idle();
        self.users.forget_idle();
    }
}

/// One subscriber has a whole IPv6 /64 to choose addresses from.
fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

struct Rate<K: Clone + Eq + Hash>(Option<DefaultKeyedRateLimiter<K>>);

impl<K: Clone + Eq + Hash> Rate<K> {
    fn charge(&self, key: &K, cost: NonZeroU32, message: &'static str) -> Result<()> {
        let Some(limiter) = &self.0 else { return Ok(()) };
        limiter.check_key_n(key, cost).expect("no method costs more than a burst").map_err(|refusal| {
            let wait = refusal.wait_time_from(limiter.clock().now());
            Rejection::retry_later(message, wait.as_secs() as u32 + 1)
        })
    }

    fn forget_idle(&self) {
        if let Some(limiter) = &self.0 {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv6_is_counted_by_network_and_mapped_ipv4_by_address() {
        let same = |left: &str, right: &str| subscriber(left.parse().unwrap()) == subscriber(right.parse().unwrap());
        assert!(same("2001:db8::1", "2001:db8::ffff:0:0:2") && !same("2001:db8::1", "2001:db8:0:1::1"));
        assert!(same("::ffff:192.0.2.1", "192.0.2.1") && !same("::ffff:192.0.2.1", "::ffff:192.0.2.2"));
    }
}
