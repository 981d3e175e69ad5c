//! The driver for Vulkan 1.3, whose loader is found at run time.

#![allow(unsafe_code, reason = "it calls a C API, with handles that their owners here keep alive")]

mod commands;
mod device;
mod objects;
mod units;

use std::sync::{Arc, Mutex, PoisonError};

use ash::vk;

use crate::{Code, Command, Description, Dispatch, Driver, Error, Language, Result, Target};
use commands::Queue;
use device::{Device, Instance};
pub use objects::{Buffer, Kernel, Recording};

pub struct Vulkan {
    queue: Mutex<Queue>,
    device: Arc<Device>,
}

impl Vulkan {
    /// In the order of their indices.
    pub fn devices() -> Result<Vec<Description>> {
        let instance = Instance::new()?;
        Ok(instance.devices()?.into_iter().map(|device| instance.describe(device)).collect())
    }

    pub fn open(index: usize) -> Result<Self> {
        let device = Arc::new(Device::new(Instance::new()?, index)?);
        Ok(Self { queue: Mutex::new(Queue::new(&device)?), device })
    }

    fn queue(&self) -> std::sync::MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Driver for Vulkan {
    type Buffer = Buffer;
    type Kernel = Kernel;
    type Recording = Recording;

    fn name(&self) -> &'static str {
        "vulkan"
    }

    fn target(&self) -> Target {
        Target { language: Language::Spirv, units: self.device.units }
    }

    fn free_bytes(&self) -> Option<u64> {
        self.device.free_bytes()
    }

    fn most_words(&self) -> usize {
        usize::try_from(self.device.largest_buffer / 4).unwrap_or(usize::MAX)
    }

    fn allocate(&self, words: usize) -> Result<Buffer> {
        let buffer = Buffer::new(&self.device, words, &[vk::MemoryPropertyFlags::DEVICE_LOCAL])?;
        self.queue().clear(&buffer)?;
        Ok(buffer)
    }

    fn load(&self, code: &Code) -> Result<Kernel> {
        Kernel::new(&self.device, code)
    }

    fn record(&self, dispatches: &[Dispatch<Buffer, Kernel>]) -> Result<Recording> {
        commands::record(&self.device, dispatches)
    }

    fn run(&self, commands: &mut [Command<Buffer, Recording>]) -> Result<()> {
        self.queue().run(commands)
    }
}

fn failure(result: vk::Result) -> Error {
    match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => Error::Memory,
        _ => Error::Lost(result.to_string()),
    }
}
