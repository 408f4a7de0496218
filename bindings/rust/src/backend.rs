use std::{mem, ptr};

use crate::error::{Code, Error, check, text};
use crate::sys;

/// What a backend says about itself, and whether it loads here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backend {
    /// As the `backend` option takes it.
    pub name: String,
    /// One line.
    pub summary: String,
    /// Whether it is of use between hosts.
    pub reaches_other_hosts: bool,
    /// Given the hardware, which is not looked for.
    pub can_use_rdma: bool,
    /// Why it does not load, and what to install. `None` if it has loaded.
    pub error: Option<Error>,
}

/// The installed backends, in the order in which `backend=auto` prefers them.
///
/// This loads their plugins and libraries, for good.
pub fn backends() -> Result<Vec<Backend>, Error> {
    let mut count = 0;
    // SAFETY: with a capacity of 0, only the count is written.
    unsafe { check(sys::kvf_backends(0, ptr::null_mut(), 0, &mut count)) }?;
    // SAFETY: zero is a value of every member.
    let empty = sys::Backend { size: size_of::<sys::Backend>(), ..unsafe { mem::zeroed() } };
    let mut listed = vec![empty; count];
    // SAFETY: the capacity is the vector's length.
    unsafe { check(sys::kvf_backends(0, listed.as_mut_ptr(), listed.len(), &mut count)) }?;
    listed.truncate(count);
    let copy = |raw: sys::Backend| {
        // SAFETY: the library has filled it in, with strings that are never freed.
        let [name, summary, message] =
            [raw.name, raw.summary, raw.message].map(|string| unsafe { text(string) });
        Backend {
            name,
            summary,
            reaches_other_hosts: raw.reaches_other_hosts != 0,
            can_use_rdma: raw.can_use_rdma != 0,
            error: (raw.loaded == 0).then(|| Error::new(Code(raw.code), message)),
        }
    };
    Ok(listed.into_iter().map(copy).collect())
}
