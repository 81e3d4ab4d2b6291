//! Methods and notifications over a WebSocket.
//!
//! Handlers run one at a time in the order of their requests, so authentication is never overtaken. Only the waiting
//! for commits and pages overlaps, which lets the writes of one socket share a sync.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::accept::Peer;
use super::rpc;
use crate::meshline::{Code, MESSAGE_BYTES_MAX, Result};
use crate::relay::{Answer, Hint, Listener, Reply, Session};

/// Every idle socket holds one. The library's default is 128 KiB.
const READ_BUFFER_BYTES: usize = 4 << 10;
/// A socket is not read while its unanswered requests weigh this much. A write weighs 1.
const LOAD_MAX: usize = 64;
/// A page can be 1 MiB, so only two are under way at once.
const PAGE_LOAD: usize = LOAD_MAX / 2;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Often enough for proxies, which tend to close connections after a silent minute.
const PING_PERIOD: Duration = Duration::from_secs(30);
/// A socket without a valid session is closed after this many periods without a request.
const IDLE_PERIODS_MAX: u32 = 10;
/// How long a peer's unwanted bytes are discarded, so that it can still read why it was turned away.
pub const LINGER: Duration = Duration::from_secs(2);

pub async fn serve(upgrade: OnUpgrade, peer: Arc<Peer>) {
    let (stream, read_ahead) = match upgrade.await.map(|upgraded| upgraded.downcast::<TokioIo<TcpStream>>()) {
        Ok(Ok(parts)) => (parts.io.into_inner(), parts.read_buf.to_vec()),
        _ => return,
    };
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(0)
        .max_write_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(Some(MESSAGE_BYTES_MAX))
        .max_frame_size(Some(MESSAGE_BYTES_MAX));
    let stream = WebSocketStream::from_partially_read(stream, read_ahead, Role::Server, Some(config)).await;
    let mut socket = Socket { peer: &peer, stream, unsent: Vec::new(), session: None, listener: None };
    if let Some(code) = socket.run().await {
        _ = timeout(LINGER, Box::pin(socket.close(code))).await;
    }
}

struct Socket<'a> {
    peer: &'a Peer,
    stream: WebSocketStream<TcpStream>,
    /// Whole frames. They bypass the library, whose buffer would stay as large as the largest page ever sent.
    unsent: Vec<u8>,
    /// Stays after it has ended, because such a socket may not authenticate again.
    session: Option<Arc<Session>>,
    listener: Option<Listener>,
}

impl Socket<'_> {
    /// Returns the code to close with, unless the peer is gone.
    async fn run(&mut self) -> Option<CloseCode> {
        let peer = self.peer;
        let (mut waiting, mut load, mut idle_periods) = (FuturesUnordered::new(), 0, 0);
        let mut pings = interval_at(Instant::now() + PING_PERIOD, PING_PERIOD);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut closing = None;
        let mut stop = std::pin::pin!(peer.stop.cancelled());

        while closing.is_none() || load > 0 || !self.unsent.is_empty() {
            // Answers that are ready together leave in one write, and nothing more is taken on until they have left.
            tokio::select! {
                            biased;
                            () = &mut stop, if closing.is_none() => closing = Some(CloseCode::Away),
                            Some((id, weight, outcome)) = waiting.next() => {
                                load -= weight;
                                self.answer(&id, outcome);
                            }
                            () = ready(()), if !self.unsent.is_empty() => timeout(WRITE_TIMEOUT, self.flush()).await.ok()?.ok()?,
                            _ = pings.tick() => {
                                idle_periods = if self.confirm_session() { 0 } else { idle_periods + 1 };
                                closing = closing.or((idle_periods > IDLE_PERIODS_MAX).then_some(CloseCode::Policy));
                                self.queue(OpCode::Control(Control::Ping), &[]);
                            }
                            hints = next_hints(self.listener.as_mut()) => {
                                if self.confirm_session() {
                                    for hint in hints {
            self.queue(OpCode::Data(Data::Text), &[hint.notification().as_bytes()]);
            }
                                }
                            }
                            message = self.stream.next(), if closing.is_none() && load < LOAD_MAX => match message? {
                                Ok(Message::Text(text)) => {
                                    idle_periods = 0;
                                    if let Some((id, reply)) = self.request(&text) {
                                        let weight = if matches!(reply, Reply::Page(_)) { PAGE_LOAD } else { 1 };
                                        load += weight;
                                        waiting.push(async move { (id, weight, peer.finish(reply).await) });
                                    }
                                }
                                Ok(Message::Close(_)) => return Some(CloseCode::Normal),
                                Ok(Message::Binary(_)) => closing = Some(CloseCode::Unsupported),
                                Ok(_) => {}
                                Err(error) => closing = Some(close_code(&error)?),
                            },
                        }
        }
        closing
    }

    /// Runs a request, and answers it unless there is something to wait for.
    fn request(&mut self, text: &str) -> Option<(rpc::Id, Reply)> {
        let (id, request) = rpc::decode(text);
        let reply =
            request.and_then(|(method, params)| self.peer.admit(method, None, self.session.as_ref())?.run(&params));
        let outcome = match reply {
            Ok(Reply::Ready(answer)) => Ok(Some(answer)),
            // The answer is queued before the loop looks at the listener, so it precedes every notification.
            Ok(Reply::Session(answer, session)) => self.bind(session).map(|()| Some(answer)),
            Ok(Reply::Subscribe(wanted)) => match &mut self.listener {
                Some(listener) => self.peer.service.relay.subscribe(listener, wanted).map(|()| None),
                None => Err(Code::Unauthorized.because("the connection's session has ended")),
            },
            Ok(reply) => return Some((id, reply)),
            Err(rejection) => Err(rejection),
        };
        self.answer(&id, outcome);
        None
    }

    fn bind(&mut self, session: Arc<Session>) -> Result<()> {
        if session.is_device() && self.listener.is_none() {
            let service = &self.peer.service;
            self.listener = Some(service.relay.listen(&session, service.limits.sockets_per_account)?);
        }
        self.session = Some(session);
        Ok(())
    }

    /// Says whether there is a valid session, and stops listening if not.
    fn confirm_session(&mut self) -> bool {
        let is_valid = self.session.as_ref().is_some_and(|session| self.peer.service.relay.is_valid(session));
        self.listener.take_if(|_| !is_valid);
        is_valid
    }

    fn answer(&mut self, id: &rpc::Id, outcome: Result<Answer>) {
        rpc::encode(id, outcome, |pieces| self.queue(OpCode::Data(Data::Text), pieces));
    }

    fn queue(&mut self, opcode: OpCode, pieces: &[&[u8]]) {
        let header = FrameHeader { opcode, ..Default::default() };
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        self.unsent.reserve(header.len(length as u64) + length);
        header.format(length as u64, &mut self.unsent).expect("writing to memory does not fail");
        pieces.iter().for_each(|piece| self.unsent.extend_from_slice(piece));
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.stream.flush().await?; // The library may be halfway through a pong.
        Ok(self.stream.get_mut().write_all(&std::mem::take(&mut self.unsent)).await?)
    }

    async fn close(&mut self, code: CloseCode) -> std::io::Result<u64> {
        self.listener = None;
        // If the peer closed first, the first call fails and the second sends the library's reply.
        _ = self.stream.close(Some(CloseFrame { code, reason: "".into() })).await;
        _ = self.stream.flush().await;
        self.stream.get_mut().shutdown().await?;
        tokio::io::copy(self.stream.get_mut(), &mut tokio::io::sink()).await
    }
}

async fn next_hints(listener: Option<&mut Listener>) -> Vec<Hint> {
    match listener {
        Some(listener) => listener.hints().await,
        None => pending().await,
    }
}

fn close_code(error: &Error) -> Option<CloseCode> {
    match error {
        Error::Capacity(_) => Some(CloseCode::Size),
        Error::Utf8(_) => Some(CloseCode::Invalid),
        Error::Protocol(_) => Some(CloseCode::Protocol),
        _ => None,
    }
}
