//! Sessions, and who owns their blocks.

use std::time::Duration;

use kvferry::{Code, Layout, Request, Session, Transceiver};

const OPTIONS: &[(&str, &str)] = &[("backend", "shm"), ("peer_timeout", "60s")];
const TWO_HEADS: &[(&str, u32)] = &[("token", 4), ("head", 2), ("dim", 1)];

fn layout<'a>(axes: &'a [(&'a str, u32)]) -> Layout<'a> {
    Layout::new(1, 2, axes, "uint8", 1)
}

fn open() -> Transceiver {
    Transceiver::open(&layout(TWO_HEADS), OPTIONS).unwrap()
}

fn send(node: &Transceiver, request: &Request) -> Session {
    node.send(request, node.allocate(1).unwrap(), b"").unwrap()
}

#[test]
fn heads_come_together_and_a_prefix_stays() {
    let ranks = [0, 1].map(|rank| {
        let mut half = layout(&[("token", 4), ("head", 1), ("dim", 1)]);
        half.tensor_parallel = (rank, 2);
        Transceiver::open(&half, OPTIONS).unwrap()
    });
    let mut request = Request::new("r", 4);
    let sends = [(&ranks[0], 10), (&ranks[1], 20)].map(|(rank, value)| {
        let mut blocks = rank.allocate(1).unwrap();
        blocks[0].fill(value);
        rank.send(&request, blocks, b"").unwrap()
    });

    let decode = open();
    request.first_token = 2;
    let peers = [ranks[0].address(), ranks[1].address()];
    let (outcome, blocks) =
        decode.receive(&request, &peers, decode.allocate(1).unwrap()).unwrap().wait();
    let delivery = outcome.unwrap();
    assert_eq!(delivery.bytes, 4);
    assert!(delivery.timings.total > delivery.timings.peer_wait);
    assert!(delivery.timings.gather.is_zero() && !delivery.timings.scatter.is_zero());
    assert_eq!(*blocks[0], [0, 0, 0, 0, 10, 20, 10, 20]);
    assert!(sends.into_iter().all(|send| send.wait().0.is_ok()));
}

#[test]
fn another_thread_may_cancel_and_the_blocks_come_back() {
    let node = open();
    let session = send(&node, &Request::new("r", 4));
    assert!(!session.is_done_within(Duration::ZERO));
    std::thread::scope(|scope| scope.spawn(|| session.cancel("enough")).join().unwrap()).unwrap();
    let (outcome, blocks) = session.wait();
    let error = outcome.unwrap_err();
    assert_eq!((error.code, blocks.len()), (Code::CANCELLED, 1));
    assert!(!error.retryable);
    assert!(error.to_string().starts_with("CANCELLED") && error.message.contains("enough"));
}

#[test]
fn a_remote_send_may_be_extended_and_cancelled_with_no_receive() {
    let (prefill, decode) = (open(), open());
    let (session, peers) = (send(&prefill, &Request::new("r", 4)), [prefill.address()]);
    decode.extend_remote_send("r", &peers, Duration::from_secs(90)).unwrap();
    assert!(decode.extend_remote_send("r", &[], Duration::from_secs(90)).is_err());
    decode.cancel_remote_send("r", &peers, "the user left").unwrap();
    assert!(session.wait().0.unwrap_err().message.contains("the user left"));
}

#[test]
fn a_timeout_of_zero_has_passed() {
    let (node, mut request) = (open(), Request::new("r", 4));
    request.timeout = Some(Duration::ZERO);
    let session = send(&node, &request);
    assert!(session.is_done_within(Duration::from_secs(30)));
    assert_eq!(session.wait().0.unwrap_err().code, Code::DEADLINE_EXCEEDED);
}

#[test]
fn a_dropped_session_frees_its_blocks_and_a_leaked_one_never_does() {
    let node = open();
    drop(send(&node, &Request::new("dropped", 4)));
    assert!(node.allocate(2).is_ok());
    std::mem::forget(send(&node, &Request::new("leaked", 4)));
    assert_eq!(node.allocate(2).unwrap_err().code, Code::RESOURCE_EXHAUSTED);
}

#[test]
fn sessions_and_blocks_outlive_their_transceiver() {
    let session = send(&open(), &Request::new("r", 4));
    let (outcome, blocks) = session.wait();
    assert_eq!(outcome.unwrap_err().code, Code::CANCELLED);
    assert_eq!(*blocks[0], [0; 8]);
}

#[test]
fn a_block_of_another_transceiver_is_refused() {
    let refused = open().send(&Request::new("r", 4), open().allocate(1).unwrap(), b"");
    assert!(refused.unwrap_err().message.contains("another transceiver"));
}

#[test]
fn bad_layouts_and_options_are_refused() {
    let complaint =
        |axes, options| Transceiver::open(&layout(axes), options).err().unwrap().message;
    assert!(complaint(&[("dim", 0)], OPTIONS).contains("empty"));
    assert!(complaint(&[("dim", u32::MAX); 3], OPTIONS).contains("too large"));
    assert!(complaint(&[("block", 2), ("dim", 2)], OPTIONS).contains("within a block"));
    assert!(complaint(TWO_HEADS, &[("bakend", "shm")]).contains("backend"));
    assert!(complaint(TWO_HEADS, &[("backend", "s\0hm")]).contains("NUL"));
}

#[test]
fn metrics_count_an_ended_session() {
    let node = open();
    let session = send(&node, &Request::new("r", 4));
    session.cancel("enough").unwrap();
    assert!(session.wait().0.is_err());
    let metrics = node.metrics().unwrap();
    assert!(metrics.lines().any(|line| line.contains("CANCELLED") && line.ends_with(" 1")));
}

#[test]
fn a_drain_finishes_live_sessions_and_refuses_new_ones() {
    let (prefill, decode) = (open(), open());
    let receive = |id| {
        let blocks = decode.allocate(1).unwrap();
        decode.receive(&Request::new(id, 4), &[prefill.address()], blocks).unwrap().wait().0
    };
    let live = send(&prefill, &Request::new("live", 4));
    assert_eq!(prefill.drain(Duration::ZERO), Ok(false));
    let refusal = receive("new").unwrap_err();
    assert_eq!((refusal.code, refusal.retryable), (Code::DRAINING, true));
    assert!(!receive("live").unwrap().encrypted);
    assert_eq!(prefill.drain(Duration::MAX), Ok(true));
    assert!(live.wait().0.is_ok());
}

#[test]
fn an_offer_of_another_incarnation_is_lost() {
    let (prefill, decode) = (open(), open());
    let (mut request, incarnations) = (Request::new("r", 4), [decode.incarnation()]);
    request.incarnations = &incarnations;
    let receive = |peers| decode.receive(&request, peers, decode.allocate(1).unwrap());
    let peers = [prefill.address(), decode.address()];
    let lost = receive(&peers[..1]).unwrap().wait().0.unwrap_err();
    assert_eq!((lost.code, lost.retryable), (Code::PEER_LOST, true));
    assert_eq!(receive(&peers).unwrap_err().code, Code::INVALID_ARGUMENT);
}

#[test]
fn bfloat16_lands_as_scaled_fp8() {
    let wide = Transceiver::open(&Layout::new(1, 2, TWO_HEADS, "bfloat16", 2), OPTIONS).unwrap();
    let mut narrow = Layout::new(1, 2, TWO_HEADS, "float8_e4m3fn", 1);
    (narrow.scales, narrow.convert) = (&[0.5], true);
    let narrow = Transceiver::open(&narrow, OPTIONS).unwrap();

    let (request, mut ones) = (Request::new("r", 4), wide.allocate(1).unwrap());
    ones[0].copy_from_slice(&[0x80, 0x3f].repeat(8));
    let _send = wide.send(&request, ones, b"").unwrap();
    let (outcome, twos) =
        narrow.receive(&request, &[wide.address()], narrow.allocate(1).unwrap()).unwrap().wait();
    assert_eq!(outcome.unwrap().wire_bytes, 8);
    assert_eq!(*twos[0], [0x40; 8]);
}

#[test]
fn a_send_reports_each_of_its_receivers() {
    let (prefill, decode, quitter) = (open(), open(), open());
    let (mut request, peers) = (Request::new("r", 4), [prefill.address()]);
    request.receivers = 2;
    let session = send(&prefill, &request);
    decode.receive(&request, &peers, decode.allocate(1).unwrap()).unwrap().wait().0.unwrap();
    quitter.cancel_remote_send("r", &peers, "the user left").unwrap();
    let deliveries = session.deliveries().unwrap();
    assert_eq!((deliveries[0].peer.as_str(), deliveries[0].ranks), (decode.address(), 1));
    assert_eq!(*deliveries[0].outcome.as_ref().unwrap(), 8);
    assert_eq!(deliveries[1].outcome.as_ref().unwrap_err().code, Code::CANCELLED);
    assert!(session.wait().0.unwrap_err().message.contains("1 of 2"));
}

#[test]
fn an_offer_is_pulled_until_it_is_withdrawn() {
    let (owner, replica) = (open(), open());
    let (key, peers) = (Request::new("prefix", 4), [owner.address()]);
    let mut blocks = owner.allocate(1).unwrap();
    blocks[0].fill(7);
    let offer = owner.offer(&key, blocks, b"note").unwrap();
    offer.renew(Duration::from_secs(600)).unwrap();
    let pull = || replica.pull(&key, &peers, replica.allocate(1).unwrap()).unwrap().wait();
    for _ in 0..2 {
        let (outcome, landed) = pull();
        assert_eq!(outcome.unwrap().aux, b"note");
        assert_eq!(*landed[0], [7; 8]);
    }
    assert!(!offer.is_done_within(Duration::ZERO));
    let (outcome, blocks) = offer.withdraw();
    assert!(outcome.is_ok() && blocks.len() == 1);
    assert_eq!(pull().0.unwrap_err().code, Code::NOT_GRANTED);
}
