//! Scratch memory from the caller, whose panics must not unwind into C.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::mem;
use std::panic::{catch_unwind, AssertUnwindSafe};

use crate::{sys, Error, ErrorKind, Result, Stream};

/// Supplies the scratch memory that some kernels need, such as those that make tensor descriptors.
///
/// A panic in either method becomes an error of kind [`ErrorKind::Allocator`].
pub trait Allocator {
    /// The device address of `size` bytes, or `None` if there are none to give.
    fn allocate(&self, size: u64, alignment: u64, stream: Stream<'_>) -> Option<u64>;

    /// Called once the launch is queued. The memory stays in use until the work now on `stream` has run.
    fn release(&self, address: u64, stream: Stream<'_>) {
        let _ = (address, stream);
    }
}

struct Loan<'a> {
    allocator: &'a dyn Allocator,
    stream: Stream<'a>,
    panic: Cell<Option<Error>>,
}

impl Loan<'_> {
    fn guarded<T>(&self, when: &str, call: impl FnOnce() -> T) -> Option<T> {
        let report = |payload| Error::new(ErrorKind::Allocator, format!("the allocator {when}: {}", words(payload)));
        catch_unwind(AssertUnwindSafe(call)).map_err(|payload| self.panic.set(Some(report(payload)))).ok()
    }
}

fn words(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let words = text.unwrap_or("no message").to_owned();
    // A payload's own destructor may panic.
    catch_unwind(AssertUnwindSafe(|| drop(payload))).unwrap_or_else(mem::forget);
    words
}

unsafe extern "C" fn allocate(user: *mut c_void, size: u64, alignment: u64, _: *mut c_void) -> u64 {
    // SAFETY: `lend` passed a `Loan` that outlives the launch.
    let loan = unsafe { &*user.cast::<Loan<'_>>() };
    let call = || loan.allocator.allocate(size, alignment, loan.stream);
    loan.guarded("panicked, so nothing was launched", call).flatten().unwrap_or(0)
}

unsafe extern "C" fn release(user: *mut c_void, address: u64, _: *mut c_void) {
    // SAFETY: as in `allocate`.
    let loan = unsafe { &*user.cast::<Loan<'_>>() };
    loan.guarded("panicked in release, so the kernel may be queued", || loan.allocator.release(address, loan.stream));
}

pub(crate) fn lend<T>(
    allocator: &dyn Allocator,
    stream: Stream<'_>,
    call: impl FnOnce(&sys::drydock_allocator) -> Result<T>,
) -> Result<T> {
    let loan = Loan { allocator, stream, panic: Cell::new(None) };
    let result = call(&sys::drydock_allocator { user: (&raw const loan).cast_mut().cast(), allocate, release });
    loan.panic.take().map_or(result, Err)
}
