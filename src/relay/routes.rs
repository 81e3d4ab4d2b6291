//! `account.route.publish` and `account.route.resolve`.

use super::call::Commit;
use super::store::{Account, StoredRoute, StoredState};
use super::{Call, Hint, check_not_ahead, check_servable, devices};
use crate::meshline::{Code, Object, Rejection, Result, Route};

pub fn publish(call: &Call, draft: &Object) -> Result<Commit> {
    let (relay, session) = (call.relay, call.session()?);
    check_servable(draft, 1)?;
    let route = Route::verify_draft(&relay.network, draft)?;
    session.expect_owner(route.account)?;
    if route.relay != relay.identity.id {
        return Err(Rejection::bad_request("the route names another relay"));
    }
    check_not_ahead(route.updated_at, call.now())?;
    if route.expires_at <= call.now() {
        return Err(Rejection::bad_request("the route has expired"));
    }
    // Signing is too slow for the writer. The signature leaves this function only if the transaction succeeds.
    let document = Route::countersign(&relay.network, &relay.identity.key, draft.clone()).to_canonical();

    Ok(relay.store.stage(|tx| {
        let (account, existing) = (route.account, session.check(tx)?.map(Account::to_draft));
        let staged = StoredState::staged(tx, account)?.map(|(_, state)| state.encoded.to_vec());
        if existing.is_none() && staged.is_none() {
            return Err(Code::StateConflict.because("publish the device state before the route"));
        }
        check_revision(&route, StoredRoute::find(tx, account)?)?;

        let mut row = existing.unwrap_or_default();
        if let Some(encoded) = staged {
            let state = StoredState::decode(&encoded)?;
            if StoredState::current(tx, account)?.is_none_or(|current| current.revision() < state.revision()) {
                devices::activate(tx, &mut row, account, &state)?;
                // Sessions from before the last route lapsed may still be connected.
                relay.listeners.announce(tx, account, Hint::DeviceState { revision: state.revision() });
            }
            StoredState::unstage(tx, account)?;
        }
        row.set_home_until(route.expires_at);
        row.save(tx, account)?;
        StoredRoute::save(tx, &route, &document)?;
        Ok(Some(document))
    }))
}

fn check_revision(route: &Route, stored: Option<&StoredRoute>) -> Result<()> {
    match stored {
        Some(stored) if route.revision < stored.revision() => {
            Err(Code::StaleState.because("a route with a higher revision has been published"))
        }
        Some(stored) if route.revision == stored.revision() && route.content_digest != stored.content_digest => {
            Err(Code::StateConflict.because("another route has this revision"))
        }
        _ => Ok(()),
    }
}

pub fn resolve(call: &Call, params: &Object) -> Result<Vec<u8>> {
    match StoredRoute::find(&call.snapshot, call.target(params)?)? {
        Some(route) if call.now() < route.expires_at() => Ok(route.document.to_vec()),
        _ => Err(Code::NotFound.because("the account has no current route")),
    }
}
