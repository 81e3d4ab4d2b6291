use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::client::{Device, Document};

const DOCUMENTS: u32 = 128;
const ROUNDS: usize = 15;

/// The median time to verify one document's signature, with its key decompressed and its signing input at hand.
pub(super) fn verification_time(signers: &[Device], sign: impl Fn(&Device) -> Document) -> Duration {
    let sample = signers.iter().cycle().take(DOCUMENTS as usize).map(|signer| {
        let document = sign(signer);
        let input = signer.network.signing_input(&document, &["device_signature"]);
        (signer.certificate.signing_key, input, document.bytes("device_signature").expect("it was just signed"))
    });
    let sample: Vec<_> = sample.collect();
    let mut rounds = [(); ROUNDS].map(|()| {
        let start = Instant::now();
        assert!(sample.iter().all(|(key, input, signature)| key.verify(black_box(input), signature).is_ok()));
        start.elapsed() / DOCUMENTS
    });
    rounds.sort_unstable();
    rounds[ROUNDS / 2]
}
