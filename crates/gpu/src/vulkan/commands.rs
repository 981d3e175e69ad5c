//! Recording dispatches, and submitting them between their uploads and downloads.

use std::sync::Arc;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::device::Device;
use super::{Buffer, Kernel, Recording, failure};
use crate::kernels::MOST_BUFFERS;
use crate::{Command, Dispatch, Result, Slice};

pub fn record(device: &Arc<Device>, dispatches: &[Dispatch<Buffer, Kernel>]) -> Result<Recording> {
    let mut recording = Recording::new(device, vk::CommandBufferLevel::SECONDARY)?;
    recording.fill(|commands| {
        for Dispatch { kernel, arguments, grid: [x, y, z] } in dispatches {
            let own = arguments.iter().cycle().map(|slice| slice.buffer.address + 4 * slice.start as u64);
            let addresses = Vec::from_iter(own.take(MOST_BUFFERS + 1).flat_map(u64::to_ne_bytes));
            unsafe {
                device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, kernel.pipeline);
                device.cmd_push_constants(commands, device.layout, vk::ShaderStageFlags::COMPUTE, 0, &addresses);
                device.cmd_dispatch(commands, *x, *y, *z);
            }
            barrier(device, commands, Stage::COMPUTE_SHADER, Stage::COMPUTE_SHADER);
        }
    })?;
    Ok(recording)
}

fn barrier(device: &Device, commands: vk::CommandBuffer, before: Stage, after: Stage) {
    let memory = vk::MemoryBarrier::default()
        .src_access_mask(Access::MEMORY_WRITE)
        .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE);
    unsafe { device.cmd_pipeline_barrier(commands, before, after, vk::DependencyFlags::empty(), &[memory], &[], &[]) };
}

pub struct Queue {
    handle: vk::Queue,
    recording: Recording,
    staging: Staging,
    device: Arc<Device>,
}

impl Queue {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let (handle, staging) = (unsafe { device.get_device_queue(device.family, 0) }, Staging::new(device, 1)?);
        Ok(Self {
            handle,
            recording: Recording::new(device, vk::CommandBufferLevel::PRIMARY)?,
            staging,
            device: device.clone(),
        })
    }

    pub fn clear(&mut self, buffer: &Buffer) -> Result<()> {
        self.submit(|device, commands, _| unsafe {
            device.cmd_fill_buffer(commands, buffer.handle, 0, vk::WHOLE_SIZE, 0)
        })
    }

    pub fn run(&mut self, list: &mut [Command<Buffer, Recording>]) -> Result<()> {
        let mut staged = 0;
        let starts = Vec::from_iter(list.iter().map(|command| {
            let start = staged;
            staged += match command {
                Command::Write(_, words) => words.len(),
                Command::Read(_, words) => words.len(),
                _ => 0,
            };
            start
        }));
        if self.staging.buffer.words < staged {
            self.staging = Staging::new(&self.device, staged.next_power_of_two())?;
        }
        for (command, &start) in list.iter().zip(&starts) {
            if let Command::Write(_, words) = command {
                self.staging.words()[start..][..words.len()].copy_from_slice(words);
            }
        }
        self.submit(|device, commands, buffer| {
            for (index, (command, &start)) in list.iter().zip(&starts).enumerate() {
                if index > 0 && !matches!((&list[index - 1], command), (Command::Write(..), Command::Write(..))) {
                    barrier(device, commands, Stage::ALL_COMMANDS, Stage::ALL_COMMANDS);
                }
                match command {
                    Command::Write(to, words) => copy(device, commands, &Slice { buffer, start }, to, words.len()),
                    Command::Copy { from, to, words } => copy(device, commands, from, to, *words),
                    Command::Replay(recording) => unsafe {
                        device.cmd_execute_commands(commands, &[recording.commands])
                    },
                    Command::Read(from, words) => copy(device, commands, from, &Slice { buffer, start }, words.len()),
                }
            }
        })?;
        for (command, &start) in list.iter_mut().zip(&starts) {
            if let Command::Read(_, words) = command {
                words.copy_from_slice(&self.staging.words()[start..][..words.len()]);
            }
        }
        Ok(())
    }

    fn submit(&mut self, write: impl FnOnce(&Device, vk::CommandBuffer, &Buffer)) -> Result<()> {
        self.recording.fill(|commands| {
            write(&self.device, commands, &self.staging.buffer);
            barrier(&self.device, commands, Stage::ALL_COMMANDS, Stage::ALL_COMMANDS | Stage::HOST);
        })?;
        let commands = [self.recording.commands];
        unsafe {
            self.device
                .queue_submit(self.handle, &[vk::SubmitInfo::default().command_buffers(&commands)], vk::Fence::null())
                .map_err(failure)?;
            self.device.queue_wait_idle(self.handle).map_err(failure)
        }
    }
}

/// A buffer in the host's memory, through which uploads and downloads pass.
struct Staging {
    buffer: Buffer,
    mapping: *mut u32,
}

// SAFETY: the mapping belongs to the buffer, and not to a thread.
unsafe impl Send for Staging {}

impl Staging {
    fn new(device: &Arc<Device>, words: usize) -> Result<Self> {
        let visible = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let buffer = Buffer::new(device, words, &[visible | vk::MemoryPropertyFlags::HOST_CACHED, visible])?;
        let mapping = unsafe { device.map_memory(buffer.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()) };
        Ok(Self { mapping: mapping.map_err(failure)?.cast(), buffer })
    }

    fn words(&mut self) -> &mut [u32] {
        // SAFETY: the mapping is aligned and covers the words. The device uses them only within `Queue::submit`.
        unsafe { std::slice::from_raw_parts_mut(self.mapping, self.buffer.words) }
    }
}

fn copy(device: &Device, commands: vk::CommandBuffer, from: &Slice<Buffer>, to: &Slice<Buffer>, words: usize) {
    assert!(
        from.start + words <= from.buffer.words && to.start + words <= to.buffer.words,
        "a copy stays in its buffers"
    );
    let [src_offset, dst_offset, size] = [from.start, to.start, words].map(|words| 4 * words as u64);
    unsafe {
        device.cmd_copy_buffer(
            commands,
            from.buffer.handle,
            to.buffer.handle,
            &[vk::BufferCopy { src_offset, dst_offset, size }],
        )
    };
}
