//! Without an argument, prints ADDRESS/INCARNATION and sends a request's cache. Given
//! that, or the address alone, receives the cache and checks it.
//! Choose a backend with KVFERRY_BACKEND.

use kvferry::{Layout, Request, Transceiver};

/// What this example's "model" computes for each byte of a block's layer.
fn computed(block: usize, layer: usize) -> impl Iterator<Item = u8> {
    (3 * layer + 5 * block..).map(|value| (value % 251) as u8)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let axes = [("kv", 2), ("token", 16), ("head", 4), ("dim", 64)];
    let node = Transceiver::open(&Layout::new(2, 8, &axes, "uint8", 1), &[])?;
    let (mut request, mut blocks) = (Request::new("example", 32), node.allocate(2)?);

    let Some(peer) = std::env::args().nth(1) else {
        for (index, block) in blocks.iter_mut().enumerate() {
            for (layer, bytes) in block.layers_mut().enumerate() {
                bytes.iter_mut().zip(computed(index, layer)).for_each(|(to, from)| *to = from);
            }
        }
        println!("{}/{}", node.address(), node.incarnation());
        node.send(&request, blocks, b"rust")?.wait().0?;
        return Ok(());
    };

    let (address, incarnation) = peer.split_once('/').unwrap_or((&peer, "0"));
    let incarnations = [incarnation.parse()?];
    request.incarnations = &incarnations;
    let (outcome, blocks) = node.receive(&request, &[address], blocks)?.wait();
    let delivery = outcome?;
    for (index, block) in blocks.iter().enumerate() {
        for (layer, bytes) in block.layers().enumerate() {
            assert!(computed(index, layer).zip(bytes).all(|(wanted, &got)| wanted == got));
        }
    }
    let sender = String::from_utf8(delivery.aux)?;
    println!("{} bytes from {sender} over {}", delivery.bytes, delivery.transport);
    Ok(())
}
