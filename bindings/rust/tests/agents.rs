//! Agents: fenced writes, and messages.

use std::sync::atomic::Ordering::Relaxed;

use kvferry::{Access, Agent, Code, Span};

fn open() -> Agent {
    Agent::open(4, &[("backend", "shm"), ("peer_timeout", "60s")]).unwrap()
}

#[test]
fn a_write_lands_only_until_its_scope_is_fenced() {
    let (sender, receiver) = (open(), open());
    sender.memory()[3].store(9, Relaxed);
    let peer = sender.add_peer(&receiver.invitation().unwrap()).unwrap();
    let write = |destination| {
        peer.write(&[Span { source: 3, destination, length: 1 }], 7, None).unwrap().wait().0
    };
    let scope = receiver.scope(7).unwrap();
    write(1).unwrap();
    scope.fence();
    assert_eq!(write(2).unwrap_err().code, Code::CANCELLED);
    let landed: Vec<_> = receiver.memory().iter().map(|byte| byte.load(Relaxed)).collect();
    assert_eq!(landed, [0, 9, 0, 0]);
}

#[test]
fn a_message_waits_in_the_inbox() {
    let (sender, receiver) = (open(), open());
    let peer = sender.add_peer(&receiver.invitation().unwrap()).unwrap();
    peer.notify(b"hello", None).unwrap().wait().0.unwrap();
    assert_eq!(receiver.expect(None).unwrap().wait().0.unwrap().aux, b"hello");
}

#[test]
fn a_short_invitation_is_refused() {
    assert_eq!(open().add_peer(&[0; 20]).err().unwrap().code, Code::INVALID_ARGUMENT);
}

#[test]
fn only_a_readable_agent_is_read_and_a_read_only_one_is_not_written() {
    let owner = Agent::open_for(Access::Read, 4, &[("backend", "shm")]).unwrap();
    let (reader, closed) = (open(), open());
    owner.memory()[3].store(9, Relaxed);
    let spans = [Span { source: 3, destination: 1, length: 1 }];
    let peer = reader.add_peer(&owner.invitation().unwrap()).unwrap();
    assert_eq!(peer.read(&spans, None).unwrap().wait().0.unwrap().bytes, 1);
    assert_eq!(reader.memory()[1].load(Relaxed), 9);
    assert_eq!(peer.write(&spans, 0, None).unwrap().wait().0.unwrap_err().code, Code::NOT_GRANTED);
    let peer = reader.add_peer(&closed.invitation().unwrap()).unwrap();
    assert_eq!(peer.read(&spans, None).unwrap().wait().0.unwrap_err().code, Code::NOT_GRANTED);
}
