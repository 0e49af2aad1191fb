//! The C entry points. Each trusts its pointers to be as `include/bridge/bridge.h` describes them.

mod grammar;
mod media;
mod template;
mod tokenizer;

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::Result;

#[repr(C)]
pub struct Text {
    data: *const u8,
    size: usize,
}

impl Text {
    unsafe fn as_bytes(&self) -> &[u8] {
        slice(self.data, self.size)
    }

    unsafe fn as_str(&self) -> Result<&str> {
        std::str::from_utf8(self.as_bytes()).map_err(|error| {
            format!("the text is not UTF-8 at byte {}", error.valid_up_to()).into()
        })
    }
}

#[repr(C)]
pub struct Buffer {
    data: *mut u8,
    size: usize,
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        let size = bytes.len();
        let data = Box::into_raw(bytes.into_boxed_slice()).cast();
        Self { data, size }
    }
}

unsafe fn slice<'a, T>(data: *const T, size: usize) -> &'a [T] {
    if size == 0 {
        &[]
    } else {
        std::slice::from_raw_parts(data, size)
    }
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    format!("panic: {}", text.unwrap_or("no reason given"))
}

/// Runs `work`, and leaves its result, its error or its panic's message in `out`.
fn guard(out: &mut Buffer, work: impl FnOnce() -> Result<Vec<u8>>) -> bool {
    // The caller reports the failure; the default hook would print it as well.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));

    let result = panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(panic_message(&*payload).into()));
    let succeeded = result.is_ok();
    *out = result.unwrap_or_else(|error| error.to_string().into_bytes()).into();
    succeeded
}

#[no_mangle]
unsafe extern "C" fn tokenmill_buffer_free(buffer: Buffer) {
    if !buffer.data.is_null() {
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.data, buffer.size)));
    }
}
