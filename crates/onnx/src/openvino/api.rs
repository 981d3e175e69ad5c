//! Owned handles for OpenVINO's C API. The `openvino` crate hides the contexts that keep tensors on a device.
#![allow(unsafe_code, reason = "calls into OpenVINO")]

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use openvino_sys::*;

use crate::{Array, Element, Error, Result, libraries};

pub struct Handle<T> {
    pointer: *mut T,
    free: unsafe fn(*mut T),
}

// SAFETY: no object is bound to a thread, and the calls that take `&self` are documented as thread-safe or only read.
unsafe impl<T> Send for Handle<T> {}
unsafe impl<T> Sync for Handle<T> {}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: it was made by the call that goes with `free`, and is freed once.
        unsafe { (self.free)(self.pointer) }
    }
}

pub type Core = Handle<ov_core_t>;
pub type Context = Handle<ov_remote_context_t>;
pub type Request = Handle<ov_infer_request_t>;
pub type Tensor = Handle<ov_tensor_t>;

fn check(status: ov_status_e) -> Result<()> {
    if status == ov_status_e::OK {
        return Ok(());
    }
    // SAFETY: the message is a new string, or null.
    let message = unsafe { take_text(ov_get_last_err_msg()) };
    // The lines before the cause only trace the calls.
    let cause = message.lines().filter(|line| !line.starts_with("Exception from") && !line.trim().is_empty());
    Err(Error::Runtime(format!("{status:?}: {}", Vec::from_iter(cause).join(" "))))
}

fn make<T>(free: unsafe fn(*mut T), create: impl FnOnce(*mut *mut T) -> ov_status_e) -> Result<Handle<T>> {
    let mut pointer = null_mut();
    check(create(&mut pointer)).map(|()| Handle { pointer, free })
}

/// # Safety
/// `text` is null, or a string that OpenVINO has handed over.
unsafe fn take_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    let own = unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned();
    unsafe { ov_free(text) };
    own
}

fn c(text: &str) -> CString {
    CString::new(text).expect("names and paths have no zero")
}

/// OpenVINO only reads the lengths.
fn shape(dimensions: &[i64]) -> ov_shape_t {
    ov_shape_t { rank: dimensions.len() as i64, dims: dimensions.as_ptr().cast_mut() }
}

fn kind(element: Element) -> ov_element_type_e {
    match element {
        Element::F32 => ov_element_type_e::F32,
        Element::U8 => ov_element_type_e::U8,
        Element::I64 => ov_element_type_e::I64,
        Element::F16 => ov_element_type_e::F16,
        Element::BF16 => ov_element_type_e::BF16,
    }
}

// SAFETY, for all calls below: the library is loaded before any handle exists, and every pointer outlives its call.
impl Core {
    /// One for the process, since its plugins' threads may outlive it.
    pub fn get() -> Result<&'static Self> {
        static CORE: LazyLock<Result<Core, String>> = LazyLock::new(|| {
            let mut paths = libraries::candidates("openvino_c", "openvino", "libs");
            paths.find(|path| library::load_from(path).is_ok()).ok_or("there is no OpenVINO")?;
            library::load()?;
            make(ov_core_free, |out| unsafe { ov_core_create(out) }).map_err(|error| error.to_string())
        });
        CORE.as_ref().map_err(|reason| Error::Absent(reason.clone()))
    }

    pub fn devices(&self) -> Result<Vec<String>> {
        let mut all = ov_available_devices_t { devices: null_mut(), size: 0 };
        check(unsafe { ov_core_get_available_devices(self.pointer, &mut all) })?;
        let name = |index| unsafe { CStr::from_ptr(*all.devices.add(index)) }.to_string_lossy().into_owned();
        let names = (0..all.size).map(name).collect();
        unsafe { ov_available_devices_free(&mut all) };
        Ok(names)
    }

    pub fn property(&self, device: &str, key: &str) -> Result<String> {
        let mut value = null_mut();
        check(unsafe { ov_core_get_property(self.pointer, c(device).as_ptr(), c(key).as_ptr(), &mut value) })?;
        Ok(unsafe { take_text(value) })
    }

    pub fn context(&self, device: &str) -> Result<Context> {
        make(ov_remote_context_free, |out| unsafe {
            ov_core_get_default_context(self.pointer, c(device).as_ptr(), out)
        })
    }

    /// Inputs that are not among the `shapes` keep those of the file.
    pub fn compile(
        &self,
        path: &str,
        device: &str,
        properties: &[(&str, String)],
        shapes: &[(String, Vec<i64>)],
    ) -> Result<Request> {
        let texts = Vec::from_iter(properties.iter().map(|(key, value)| (c(key), c(value))));
        let all = Vec::from_iter(
            texts.iter().map(|(key, value)| ov_property_t { key: key.as_ptr(), value: value.as_ptr().cast() }),
        );
        let (core, path, device) = (self.pointer, c(path), c(device));
        let compiled = if shapes.is_empty() {
            // With a cached result, this does not read the graph at all.
            make(ov_compiled_model_free, |out| unsafe {
                ov_core_compile_model_from_file_props(
                    core,
                    path.as_ptr(),
                    device.as_ptr(),
                    all.len(),
                    all.as_ptr(),
                    out,
                )
            })
        } else {
            let model = make(ov_model_free, |out| unsafe { ov_core_read_model(core, path.as_ptr(), null(), out) })?;
            let names = Vec::from_iter(shapes.iter().map(|(name, _)| c(name)));
            let mut names = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
            let exact = |&length: &i64| ov_dimension_t { min: length, max: length };
            let mut lengths = Vec::from_iter(shapes.iter().map(|(_, shape)| Vec::from_iter(shape.iter().map(exact))));
            let partial =
                |own: &mut Vec<_>| ov_partial_shape_t { rank: exact(&(own.len() as i64)), dims: own.as_mut_ptr() };
            let shapes = Vec::from_iter(lengths.iter_mut().map(partial));
            check(unsafe { ov_model_reshape(model.pointer, names.as_mut_ptr(), shapes.as_ptr(), shapes.len()) })?;
            make(ov_compiled_model_free, |out| unsafe {
                ov_core_compile_model_props(core, model.pointer, device.as_ptr(), all.len(), all.as_ptr(), out)
            })
        }?;
        // A request keeps its model alive.
        make(ov_infer_request_free, |out| unsafe { ov_compiled_model_create_infer_request(compiled.pointer, out) })
    }
}

impl Context {
    pub fn on_device(&self, element: Element, dimensions: &[i64]) -> Result<Tensor> {
        make(ov_tensor_free, |out| unsafe {
            ov_remote_context_create_tensor_props(self.pointer, kind(element), shape(dimensions), 0, null(), out)
        })
    }

    /// In the host's memory, where the device reads it with no copy.
    pub fn shared(&self, element: Element, dimensions: &[i64]) -> Result<Tensor> {
        make(ov_tensor_free, |out| unsafe {
            ov_remote_context_create_host_tensor(self.pointer, kind(element), shape(dimensions), out)
        })
    }
}

impl Request {
    pub fn set(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        check(unsafe { ov_infer_request_set_tensor(self.pointer, c(name).as_ptr(), tensor.pointer) })
    }

    pub fn infer(&mut self) -> Result<()> {
        check(unsafe { ov_infer_request_infer(self.pointer) })
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let mut tensor =
            make(ov_tensor_free, |out| unsafe { ov_infer_request_get_tensor(self.pointer, c(name).as_ptr(), out) })?;
        Ok(tensor.bytes()?.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect())
    }
}

impl Tensor {
    pub fn on_host(element: Element, dimensions: &[i64]) -> Result<Self> {
        make(ov_tensor_free, |out| unsafe { ov_tensor_create(kind(element), shape(dimensions), out) })
    }

    pub fn of(array: &Array) -> Result<Self> {
        let mut tensor = Self::on_host(array.element, &array.dimensions())?;
        tensor.bytes()?.copy_from_slice(&array.bytes);
        Ok(tensor)
    }

    fn bytes(&mut self) -> Result<&mut [u8]> {
        let (mut data, mut size) = (null_mut(), 0);
        check(unsafe { ov_tensor_data(self.pointer, &mut data) })?;
        check(unsafe { ov_tensor_get_byte_size(self.pointer, &mut size) })?;
        Ok(unsafe { std::slice::from_raw_parts_mut(data.cast(), size) })
    }
}
