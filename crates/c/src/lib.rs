//! Vicugna for C, and through it for Swift, Kotlin and other languages. `examples/chat.c` shows its use.

#![allow(unsafe_code, reason = "it takes pointers from C")]
#![allow(clippy::missing_safety_doc, reason = "as ever in C, each pointer is null or leads to what its type says")]

mod boundary;

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use boundary::{Result, guard, items, json, text, to_c};
use vicugna_api::{Message, Model, Options, Service, Settings, Stream};

/// A loaded model. Any number of threads may use it at once.
pub struct VicugnaModel {
    service: Service,
    warnings: CString,
}

#[repr(C)]
pub struct VicugnaMessage {
    /// Such as "system", "user" or "assistant".
    pub role: *const c_char,
    pub content: *const c_char,
}

/// Gets each piece of a reply on the calling thread: whole characters, valid until it returns. Returning false ends the
/// reply. It must not throw or jump out.
pub type VicugnaListener = Option<unsafe extern "C" fn(piece: *const c_char, context: *mut c_void) -> bool>;

/// Why the last call on this thread that failed did so. It is valid until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn vicugna_error() -> *const c_char {
    boundary::last_error()
}

/// Loads a file, a folder or `owner/repo[:quant]`. `options` is a JSON object or NULL. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_load(source: *const c_char, options: *const c_char) -> *mut VicugnaModel {
    let load = || unsafe {
        let model = Model::load_with(text(source, "the source")?, &Options::from_json(json(options, "the options")?)?)?;
        let warnings = to_c(&String::from_iter(model.warnings().iter().map(|warning| format!("{warning}\n"))));
        Ok(Box::into_raw(Box::new(VicugnaModel { service: model.serve()?, warnings })))
    };
    guard(load).unwrap_or(null_mut())
}

/// Frees a model that no call is using. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_free(model: *mut VicugnaModel) {
    guard(|| Ok((!model.is_null()).then(|| unsafe { Box::from_raw(model) }.service.close())));
}

/// A line for each thing that the user should know about the load, such as a GPU that could not be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_warnings(model: *const VicugnaModel) -> *const c_char {
    guard(|| Ok(unsafe { loaded(model) }?.warnings.as_ptr())).unwrap_or(null())
}

/// Writes the assistant's next message. `settings` is a JSON object or NULL. Returns false on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_chat(
    model: *const VicugnaModel,
    messages: *const VicugnaMessage,
    count: usize,
    settings: *const c_char,
    listener: VicugnaListener,
    context: *mut c_void,
) -> bool {
    unsafe {
        reply(model, settings, listener, context, |service, settings| {
            let read =
                |own: &VicugnaMessage| Ok(Message::new(text(own.role, "a role")?, text(own.content, "a content")?));
            let messages =
                items(messages, count, "the list of messages")?.iter().map(read).collect::<Result<Vec<_>>>()?;
            Ok(service.chat(&messages, settings)?)
        })
    }
}

/// Continues a text as it is, with no template. It is otherwise like `vicugna_chat`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_complete(
    model: *const VicugnaModel,
    prompt: *const c_char,
    settings: *const c_char,
    listener: VicugnaListener,
    context: *mut c_void,
) -> bool {
    unsafe {
        reply(model, settings, listener, context, |service, settings| {
            Ok(service.complete(text(prompt, "the prompt")?, settings)?)
        })
    }
}

/// The numbers in a vector of a model that embeds. Returns 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_embedding_width(model: *const VicugnaModel) -> usize {
    guard(|| Ok(unsafe { loaded(model) }?.service.info().output_width)).unwrap_or(0)
}

/// Writes a vector of length 1 for each text to `vectors`, which has room for `room` numbers. Returns false on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vicugna_embed(
    model: *const VicugnaModel,
    texts: *const *const c_char,
    count: usize,
    vectors: *mut f32,
    room: usize,
) -> bool {
    let embed = || unsafe {
        let texts = items(texts, count, "the list of texts")?.iter().map(|&own| text(own, "a text"));
        let numbers = loaded(model)?.service.embed(&texts.collect::<Result<Vec<_>>>()?)?.concat();
        if vectors.is_null() || numbers.len() > room {
            return Err(format!("the vectors need room for {} numbers", numbers.len()).into());
        }
        vectors.copy_from_nonoverlapping(numbers.as_ptr(), numbers.len());
        Ok(())
    };
    guard(embed).is_some()
}

unsafe fn loaded<'a>(model: *const VicugnaModel) -> Result<&'a VicugnaModel> {
    Ok(unsafe { model.as_ref() }.ok_or("the model is NULL")?)
}

unsafe fn reply(
    model: *const VicugnaModel,
    settings: *const c_char,
    listener: VicugnaListener,
    context: *mut c_void,
    start: impl FnOnce(&Service, &Settings) -> Result<Stream>,
) -> bool {
    let write = || unsafe {
        let (service, listener) = (&loaded(model)?.service, listener.ok_or("the listener is NULL")?);
        for piece in start(service, &service.settings().with_json(json(settings, "the settings")?)?)? {
            if !listener(to_c(&piece?).as_ptr(), context) {
                break;
            }
        }
        Ok(())
    };
    guard(write).is_some()
}
