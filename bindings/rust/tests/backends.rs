//! The list of backends. It sets a variable, so it is this program's only test.

use std::{env, fs, path::Path};

use kvferry::Code;

#[test]
fn backends_are_listed_with_why_one_does_not_load() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("libkvferry_ucx.so"), "not a library").unwrap();
    // SAFETY: no other thread reads the environment.
    unsafe { env::set_var("KVFERRY_PLUGIN_PATH", &folder) };

    let backends = kvferry::backends().unwrap();
    let [shm, ucx] = ["shm", "ucx"].map(|name| backends.iter().find(|b| b.name == name).unwrap());
    assert!(shm.summary.contains("Shared memory") && shm.error.is_none());
    assert!(!shm.reaches_other_hosts && !shm.can_use_rdma);
    assert!(ucx.reaches_other_hosts && ucx.can_use_rdma);
    let error = ucx.error.as_ref().unwrap();
    assert_eq!(error.code, Code::UNSUPPORTED);
    assert!(error.message.contains("install"));
}
