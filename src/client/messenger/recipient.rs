use std::fmt;
use std::str::FromStr;

use crate::client::{Document, Error, Result};
use crate::meshline::{AccountId, Credential, Network, Object, Timestamp, base64url};

const PREFIX: &str = "invite_";

/// A `ContactInvite`, spelled as one word that is safe in a shell, a link or a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    /// The account that it opens.
    pub inviter: AccountId,
    /// When it ends.
    pub expires_at: Timestamp,
    /// The signed document.
    pub document: Document,
}

impl Invitation {
    fn decode(encoded: &str) -> Option<Self> {
        let document = Object::parse(&base64url::decode(encoded)?).ok()?.into_owned();
        // Only the form is checked here, and that is the same on every network.
        let credential = Credential::read(&Network::default(), &document).ok().filter(|c| c.grantee.is_none())?;
        Some(Self { inviter: credential.issuer.parse().ok()?, expires_at: credential.expires_at?, document })
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{PREFIX}{}", base64url::encode(self.document.to_canonical()))
    }
}

/// Whom to write to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// A contact, an account that is open to public discovery, or the own account.
    Account(AccountId),
    /// Whoever issued the invitation.
    Invited(Invitation),
}

impl Recipient {
    /// The receiving account.
    pub fn account(&self) -> AccountId {
        match self {
            Self::Account(account) => *account,
            Self::Invited(invitation) => invitation.inviter,
        }
    }
}

impl FromStr for Recipient {
    type Err = Error;

    /// Forgives what mail programs and editors add: line breaks, spaces and a byte order mark.
    fn from_str(text: &str) -> Result<Self> {
        let word: String = text.chars().filter(|&c| !c.is_whitespace() && c != '\u{FEFF}').collect();
        match word.strip_prefix(PREFIX) {
            Some(encoded) => Invitation::decode(encoded)
                .map(Self::Invited)
                .ok_or_else(|| Error::unable("the invitation is damaged or incomplete; copy it again")),
            None => word
                .parse()
                .map(Self::Account)
                .map_err(|_| Error::unable("the recipient is neither an account (neo:…) nor an invitation (invite_…)")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::testing::{NETWORK, NOW, Person};

    #[test]
    fn an_invitation_survives_being_mailed_but_not_being_cut() {
        let bob = Person::new();
        let document = Credential::issue_invite(&NETWORK, bob.id, bob.device().signer(), NOW);
        let invitation = Invitation { inviter: bob.id, expires_at: NOW, document };
        let word = invitation.to_string();
        let mailed = format!("\u{FEFF}{}\r\n  {}\r\n", &word[..72], &word[72..]);
        assert_eq!(mailed.parse::<Recipient>().unwrap(), Recipient::Invited(invitation));
        assert!((0..word.len()).all(|length| word[..length].parse::<Recipient>().is_err()));
    }
}
