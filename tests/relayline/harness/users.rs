use relayline::client::{Error, Link, Notification, Page, Remote, Session, Signer};
use relayline::meshline::{AccountId, Certificate, Challenge, DeviceState, Profile, Route, Validity};

use super::*;

/// A relay, reached over one transport.
#[derive(Clone)]
pub struct Site(pub Remote);

impl Site {
    pub fn connect(&self) -> Connection {
        Connection(Link::new(self.0.address.clone()))
    }

    pub fn try_log_in(&self, signer: impl Into<Signer>) -> Result<Connection, Code> {
        let mut connection = self.connect();
        block_on(signer.into().log_in(&self.0, &mut connection.0)).map(|_| connection).map_err(refusal)
    }

    #[track_caller]
    pub fn log_in(&self, device: &Device) -> Connection {
        self.try_log_in(device.clone()).unwrap()
    }

    /// An account that the relay has not heard of.
    pub fn stranger(&self, devices: usize) -> User {
        let key = AccountKey::generate();
        let devices = (0..devices).map(|_| Device::generate(&NETWORK, &key)).collect();
        User { site: self.clone(), id: NETWORK.account_of(&key.public()), key, devices, revision: 0 }
    }

    pub fn private_user(&self, devices: usize) -> User {
        let user = self.stranger(devices);
        block_on(Session::new(&self.0, user.key.clone()).register(&user.devices)).unwrap();
        user
    }

    pub fn public_user(&self, devices: usize) -> User {
        let user = self.private_user(devices);
        user.session().ok(Method::PUBLISH_PROFILE, &user.profile(true));
        user
    }

    /// The first page above a position, verified as any client would.
    pub fn page(&self, reader: &Device, after: i64, limit: u32) -> Result<Page, Code> {
        block_on(Session::new(&self.0, reader.clone()).sync(after, limit)).map_err(refusal)
    }

    /// All that a device can read, decrypted.
    pub fn texts(&self, reader: &Device) -> Vec<String> {
        let page = self.page(reader, -1, 500).unwrap();
        let text = |entry| page.open(entry, reader).unwrap().content.object("body")?.string("text").map(String::from);
        page.entries.iter().map(text).collect::<Result<_, _>>().unwrap()
    }
}

fn refusal(error: Error) -> Code {
    error.code().unwrap_or_else(|| panic!("{error}"))
}

/// A connection that never retries.
pub struct Connection(pub Link);

impl Connection {
    pub fn call(&mut self, method: Method, params: &Object) -> Result<Document, Code> {
        block_on(self.0.call(method, params)).map_err(refusal)
    }

    #[track_caller]
    pub fn ok(&mut self, method: Method, params: &Object) -> Document {
        self.call(method, params).unwrap()
    }

    /// The code that a call is refused with, if it is.
    pub fn refusal(&mut self, method: Method, params: &Object) -> Option<Code> {
        self.call(method, params).err()
    }

    /// Fetches a challenge and answers it, without submitting the answer.
    pub fn proof(&mut self, site: &Site, user: &User, answer: impl FnOnce(Challenge) -> Document) -> Document {
        let issued = self.ok(Method::CHALLENGE, &by_account(user.id));
        let (relay, origin) = (site.0.descriptor.relay, &site.0.address.origin().unwrap());
        answer(Challenge { network: &NETWORK, relay, origin, account: user.id, nonce: issued.string("nonce").unwrap() })
    }

    pub fn notification(&mut self) -> Notification {
        block_on(async { tokio::time::timeout(PATIENCE, self.0.notification()).await }).unwrap().unwrap()
    }
}

pub struct User {
    pub site: Site,
    pub key: AccountKey,
    pub id: AccountId,
    pub devices: Vec<Device>,
    pub revision: i64,
}

impl User {
    pub fn device(&self) -> &Device {
        &self.devices[0]
    }

    /// A new session of the first device.
    pub fn session(&self) -> Connection {
        self.site.log_in(self.device())
    }

    /// A new session of the account.
    pub fn owner(&self) -> Connection {
        self.site.try_log_in(self.key.clone()).unwrap()
    }

    pub fn sign(&self, document: Document) -> Document {
        self.key.sign_as("account_signature", &NETWORK, document)
    }

    pub fn unlisted_device(&self) -> Device {
        Device::generate(&NETWORK, &self.key)
    }

    /// The same device, certified for a period given in seconds from now.
    pub fn certify(&self, device: &Device, from: i64, until: i64) -> Device {
        let not_before = from_now(from);
        let validity = Validity { not_before, expires_at: Timestamp(not_before.0 - from + until) };
        let (key, public) = (&device.signing_key, device.certificate.encryption_key);
        let certificate = Certificate::issue(&NETWORK, &self.key, key, public, validity);
        Device::assemble(&NETWORK, key.clone(), device.encryption_secret(), certificate).unwrap()
    }

    pub fn state(&self, revision: i64, devices: &[Device]) -> Document {
        DeviceState::issue(&NETWORK, &self.key, revision, devices.iter().map(|d| d.certificate_document.clone()))
    }

    pub fn set_devices(&mut self, devices: &[Device]) {
        (self.revision, self.devices) = (self.revision + 1, devices.to_vec());
        self.owner().ok(Method::PUBLISH_DEVICES, &self.state(self.revision, devices));
    }

    pub fn route(&self, revision: i64) -> Document {
        Route::issue(&NETWORK, &self.key, revision, self.site.0.descriptor.relay, now(), from_now(DAY))
    }

    pub fn profile(&self, public_discovery: bool) -> Document {
        let profile = Profile { account: self.id, nickname: None, bio: None, public_discovery, updated_at: now() };
        profile.issue(&NETWORK, &self.device().signing_key)
    }

    pub fn draft(&self, to: &User) -> Draft<'_> {
        Draft::new(self.device(), to.id)
    }

    /// A `message.send` for all the recipient's devices, without copies.
    pub fn compose(&self, to: &User, text: &str) -> Document {
        self.draft(to).letter(text, &to.devices, &[])
    }

    #[track_caller]
    pub fn submit(&self, request: &Document) -> Document {
        let status = self.session().ok(Method::SEND, request);
        assert_eq!(status.string("status"), Ok("target_accepted"));
        status
    }

    #[track_caller]
    pub fn send(&self, to: &User, text: &str) {
        self.submit(&self.compose(to, text));
    }

    /// What `message.delivery.status` says of a request.
    pub fn status_of(&self, request: &Document) -> Result<Document, Code> {
        let id = request.object("envelope").unwrap().string("message_id").unwrap();
        self.session().call(Method::DELIVERY_STATUS, &Object::new().with("message_id", id))
    }

    pub fn texts(&self) -> Vec<String> {
        self.site.texts(self.device())
    }

    /// Whether not even a sequence has been used.
    pub fn has_no_records(&self) -> bool {
        self.site.page(self.device(), 0, 1).err() == Some(Code::BadRequest)
    }
}

pub trait Letter {
    fn letter(&self, text: &str, readers: &[Device], copies: &[Device]) -> Document;
}

impl Letter for Draft<'_> {
    fn letter(&self, text: &str, readers: &[Device], copies: &[Device]) -> Document {
        let body = Object::new().with("content_type", "text/plain").with("text", text);
        let content = Object::typed("meshline.message.direct").with("body", body).to_canonical();
        self.seal(&content, readers.iter().map(|d| &d.certificate), copies.iter().map(|d| &d.certificate))
    }
}
