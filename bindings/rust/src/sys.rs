//! The part of kvferry.h that this crate uses.
//!
//! A struct that leads with its size may stop early: the library gives the later members
//! their defaults. A handle, a struct of one `uint64_t`, is passed as that integer is.

use std::ffi::{c_char, c_void};

pub type RawError = *mut c_void;

#[repr(C)]
pub struct Bytes {
    pub data: *const u8,
    pub length: usize,
}

impl Bytes {
    pub fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), length: bytes.len() }
    }
}

#[repr(C)]
pub struct Setting {
    pub name: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Ready {
    pub kind: i32,
    pub handle: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backend {
    pub size: usize,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub reaches_other_hosts: i32,
    pub can_use_rdma: i32,
    pub loaded: i32,
    pub code: i32,
    pub message: *const c_char,
}

#[repr(C)]
pub struct Outcome {
    pub size: usize,
    pub done: i32,
    pub code: i32,
    pub message: *const c_char,
    pub bytes: u64,
    pub aux: Bytes,
    pub transport: *const c_char,
    pub seconds: [f64; 7],
    pub retryable: i32,
    pub encrypted: i32,
    pub wire_bytes: u64,
}

#[repr(C)]
pub struct Tensor {
    pub size: usize,
    pub data: *mut u8,
    pub layer: u32,
    pub axes: *const c_char,
    pub axis_count: usize,
    pub extents: *const i64,
    pub strides: *const i64,
}

#[repr(C)]
pub struct Group {
    pub size: usize,
    pub name: *const c_char,
    pub element_type: *const c_char,
    pub element_size: u32,
    pub tensors: *const Tensor,
    pub tensor_count: usize,
    pub total_heads: u32,
    pub has_first_head: i32,
    pub first_head: u32,
    pub scales: *const f32,
    pub scale_count: usize,
    pub flags: u64,
}

#[repr(C)]
pub struct Cache {
    pub size: usize,
    pub groups: *const Group,
    pub group_count: usize,
    pub memory: [i32; 2],
    pub tp_rank: u32,
    pub tp_size: u32,
    pub pp_rank: u32,
    pub pp_size: u32,
    pub total_layers: u32,
    pub fingerprint: *const c_char,
    pub convert: i32,
    pub weights_digest: *const c_char,
    pub cp_rank: u32,
    pub cp_size: u32,
    pub cp_interleave: u64,
}

#[repr(C)]
pub struct Blocks {
    pub size: usize,
    pub ids: *const i64,
    pub count: usize,
    pub first_token: u64,
}

#[repr(C)]
pub struct SendArgs {
    pub size: usize,
    pub id: *const c_char,
    pub blocks: *const Blocks,
    pub group_count: usize,
    pub tokens: u64,
    pub sliced: i32,
    pub aux: Bytes,
    pub ready: Ready,
    pub timeout: f64,
    pub pace: [u64; 2],
    pub receivers: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Delivery {
    pub size: usize,
    pub instance: *const c_char,
    pub peer: *const c_char,
    pub ranks: u32,
    pub code: i32,
    pub message: *const c_char,
    pub retryable: i32,
    pub bytes: u64,
}

#[repr(C)]
pub struct OfferArgs {
    pub size: usize,
    pub key: *const c_char,
    pub blocks: *const Blocks,
    pub group_count: usize,
    pub tokens: u64,
    pub aux: Bytes,
    pub ready: Ready,
    pub lease: f64,
}

#[repr(C)]
pub struct ReceiveArgs {
    pub size: usize,
    pub id: *const c_char,
    pub peers: *const *const c_char,
    pub peer_count: usize,
    pub blocks: *const Blocks,
    pub group_count: usize,
    pub tokens: u64,
    pub ready: Ready,
    pub timeout: f64,
    pub incarnations: *const u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Memory {
    kind: i32,
    device: i32,
}

/// A region's id, an offset and a length.
pub type Span = [u64; 3];

#[repr(C)]
pub struct List {
    spans: *const Span,
    span_count: usize,
    strided: [usize; 2],
}

impl List {
    pub fn of(spans: &[Span]) -> Self {
        Self { spans: spans.as_ptr(), span_count: spans.len(), strided: [0; 2] }
    }
}

#[repr(C)]
pub struct WriteArgs {
    pub size: usize,
    pub token: [u8; 16],
    pub source: List,
    pub destination: List,
    pub label_notice_and_ready: [usize; 6],
    pub timeout: f64,
    pub pace_and_prepared_lists: [u64; 8],
    pub scope: u64,
}

#[repr(C)]
pub struct ReadArgs {
    pub size: usize,
    pub token: [u8; 16],
    pub source: List,
    pub destination: List,
    pub label_and_ready: [usize; 4],
    pub timeout: f64,
}

unsafe extern "C" {
    pub fn kvf_error_code(error: RawError) -> i32;
    pub fn kvf_error_message(error: RawError) -> *const c_char;
    pub fn kvf_error_free(error: RawError);
    pub safe fn kvf_code_name(code: i32) -> *const c_char;
    pub fn kvf_backends(
        flags: u32,
        backends: *mut Backend,
        capacity: usize,
        count: &mut usize,
    ) -> RawError;
    pub fn kvf_op_wait(op: u64, wait: f64, result: &mut Outcome) -> RawError;
    pub fn kvf_op_cancel(op: u64, reason: *const c_char) -> RawError;
    pub fn kvf_op_extend(op: u64, timeout: f64) -> RawError;
    pub fn kvf_op_release(op: u64) -> RawError;
    pub fn kvf_agent_open(options: *const Setting, count: usize, agent: &mut u64) -> RawError;
    pub fn kvf_agent_close(agent: u64) -> RawError;
    pub fn kvf_agent_info(agent: u64, info: &mut Bytes) -> RawError;
    pub fn kvf_agent_expect(agent: u64, timeout: f64, op: &mut u64) -> RawError;
    pub fn kvf_region_register(
        agent: u64,
        address: *const c_void,
        length: u64,
        memory: Memory,
        region: &mut u64,
    ) -> RawError;
    pub fn kvf_grant_open_for(
        agent: u64,
        access: u32,
        spans: *const Span,
        count: usize,
        ready: Ready,
        grant: &mut u64,
        token: &mut [u8; 16],
    ) -> RawError;
    pub fn kvf_scope_open(agent: u64, number: u64, scope: &mut u64) -> RawError;
    pub fn kvf_scope_fence(scope: u64) -> RawError;
    pub fn kvf_peer_add(agent: u64, info: Bytes, peer: &mut u64) -> RawError;
    pub fn kvf_peer_release(peer: u64) -> RawError;
    pub fn kvf_peer_notify(peer: u64, message: Bytes, timeout: f64, op: &mut u64) -> RawError;
    pub fn kvf_write(peer: u64, args: &WriteArgs, op: &mut u64) -> RawError;
    pub fn kvf_read(peer: u64, args: &ReadArgs, op: &mut u64) -> RawError;
    pub fn kvf_transceiver_open(
        cache: &Cache,
        options: *const Setting,
        option_count: usize,
        transceiver: &mut u64,
    ) -> RawError;
    pub fn kvf_text_free(text: *mut c_char);
    pub fn kvf_transceiver_metrics(transceiver: u64, text: *mut *mut c_char) -> RawError;
    pub fn kvf_transceiver_close(transceiver: u64) -> RawError;
    pub fn kvf_transceiver_address(transceiver: u64, address: &mut *const c_char) -> RawError;
    pub fn kvf_transceiver_incarnation(transceiver: u64, incarnation: &mut u64) -> RawError;
    pub fn kvf_transceiver_drain(transceiver: u64, wait: f64, drained: &mut i32) -> RawError;
    pub fn kvf_transceiver_extend_remote_send(
        transceiver: u64,
        id: *const c_char,
        peers: *const *const c_char,
        peer_count: usize,
        timeout: f64,
    ) -> RawError;
    pub fn kvf_transceiver_cancel_remote_send(
        transceiver: u64,
        id: *const c_char,
        peers: *const *const c_char,
        peer_count: usize,
        reason: *const c_char,
    ) -> RawError;
    pub fn kvf_send(transceiver: u64, args: &SendArgs, op: &mut u64) -> RawError;
    pub fn kvf_send_deliveries(
        op: u64,
        deliveries: *mut Delivery,
        capacity: usize,
        count: &mut usize,
    ) -> RawError;
    pub fn kvf_offer(transceiver: u64, args: &OfferArgs, op: &mut u64) -> RawError;
    pub fn kvf_offer_withdraw(op: u64) -> RawError;
    pub fn kvf_pull(transceiver: u64, args: &ReceiveArgs, op: &mut u64) -> RawError;
    pub fn kvf_receive(transceiver: u64, args: &ReceiveArgs, op: &mut u64) -> RawError;
}
