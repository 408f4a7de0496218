//! Ranks that share out a request's tokens.

use kvferry::{Interleave, Layout, Request, Transceiver};

const OPTIONS: &[(&str, &str)] = &[("backend", "shm"), ("peer_timeout", "60s")];

#[test]
fn each_rank_gets_its_own_tokens() {
    let whole = Layout::new(1, 2, &[("token", 4), ("dim", 1)], "uint8", 1);
    for (interleave, expected) in [
        (Interleave::Tokens(1), [[1, 3, 5, 7], [2, 4, 6, 0]]),
        (Interleave::Tokens(3), [[1, 2, 3, 7], [4, 5, 6, 0]]),
        (Interleave::Contiguous, [[1, 2, 3, 4], [5, 6, 7, 0]]),
        (Interleave::Replicated, [[1, 2, 3, 4], [1, 2, 3, 4]]),
    ] {
        let (prefill, request) =
            (Transceiver::open(&whole, OPTIONS).unwrap(), Request::new("r", 7));
        let mut blocks = prefill.allocate(2).unwrap();
        blocks[0].copy_from_slice(&[1, 2, 3, 4]);
        blocks[1].copy_from_slice(&[5, 6, 7, 8]);
        let send = prefill.send(&request, blocks, b"").unwrap();
        let ranks = [0, 1].map(|rank| {
            let mut shard = whole.clone();
            shard.context_parallel = (rank, 2);
            shard.interleave = interleave;
            Transceiver::open(&shard, OPTIONS).unwrap()
        });
        for (decode, tokens) in ranks.iter().zip(expected) {
            let blocks = decode.allocate(2).unwrap();
            let (outcome, landed) =
                decode.receive(&request, &[prefill.address()], blocks).unwrap().wait();
            outcome.unwrap();
            assert_eq!(*landed[0], tokens);
        }
        send.wait().0.unwrap();
    }
}
