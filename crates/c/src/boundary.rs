//! What crosses between C and Rust: text, arrays and errors, and never a panic.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

/// `None` if the work fails or panics, and then the thread's error says why.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return Some(result),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            format!("a fault in Vicugna: {}", text.unwrap_or_default())
        }
    };
    // A thread that is ending has nowhere to keep it.
    ERROR.try_with(|error| error.replace(to_c(&message))).ok();
    None
}

pub fn last_error() -> *const c_char {
    ERROR.try_with(|error| error.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn to_c(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// # Safety
/// The pointer is null or leads to a string that lives for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(format!("{name} is NULL").into());
    }
    Ok(unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|error| format!("{name} is not UTF-8: {error}"))?)
}

/// Null is an empty object.
///
/// # Safety
/// As for [`text`].
pub unsafe fn json<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    if pointer.is_null() { Ok("{}") } else { unsafe { text(pointer, name) } }
}

/// # Safety
/// The pointer is null or leads to `count` items that live for `'a`.
pub unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(format!("{name} is NULL").into()),
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

#[test]
fn a_panic_becomes_an_error() {
    assert_eq!(guard::<()>(|| panic!("here")), None);
    assert_eq!(unsafe { CStr::from_ptr(last_error()) }, c"a fault in Vicugna: here");
}
