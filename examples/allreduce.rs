//! Sums one number from each rank, through plain FFI.
//!
//!     rustc allreduce.rs -L "$(pkg-config --variable=libdir convoke)"
//!     convoke run -n 4 -- ./allreduce
use std::ffi::CStr;
use std::os::raw::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

const FLOAT32: c_int = 14;
const SUM: i32 = 1;

#[link(name = "convoke")]
extern "C" {
    fn convoke_last_error() -> *const c_char;
    fn convoke_comm_create(config: *const c_void, comm: *mut *mut c_void) -> c_int;
    fn convoke_comm_destroy(comm: *mut c_void) -> c_int;
    fn convoke_comm_rank(comm: *const c_void) -> c_int;
    fn convoke_allreduce(
        comm: *mut c_void,
        send: *const c_void,
        recv: *mut c_void,
        count: usize,
        dtype: c_int,
        op: i32,
        options: *const c_void,
    ) -> c_int;
}

fn check(status: c_int) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(convoke_last_error()) }.to_string_lossy().into_owned()),
    }
}

fn main() -> Result<(), String> {
    let mut comm = null_mut();
    unsafe {
        check(convoke_comm_create(null(), &mut comm))?;
        let rank = convoke_comm_rank(comm);
        let mut value = (rank + 1) as f32;
        let buffer = (&mut value as *mut f32).cast::<c_void>();
        check(convoke_allreduce(comm, buffer, buffer, 1, FLOAT32, SUM, null()))?;
        println!("rank {} has {}", rank, value);
        check(convoke_comm_destroy(comm))
    }
}
