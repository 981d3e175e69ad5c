//! The driver for Metal, through wgpu. Over Vulkan, the same code serves devices that lack what the native driver needs.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cubecl_wgpu::wgpu::{self, BufferUsages as Usage};
use pollster::block_on;

use crate::kernels::{MOST_BUFFERS, MOST_THREADS, SHARED_BYTES};
use crate::{Code, Command, Description, Dispatch, Driver, Error, Kind, Language, Result, Slice, Target};

/// The API under wgpu.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Metal,
    Vulkan,
}

pub struct WebGpu {
    base: Base,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// One for downloads, and one through which words move within a buffer, since wgpu does not copy there.
    staging: Mutex<[Option<wgpu::Buffer>; 2]>,
    loss: Arc<OnceLock<String>>,
}

pub struct Kernel {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// wgpu submits a command buffer only once, so this is all that can be kept of one.
pub type Recording = Vec<(wgpu::ComputePipeline, wgpu::BindGroup, [u32; 3])>;

fn adapters(base: Base) -> Result<Vec<wgpu::Adapter>> {
    let backends = if base == Base::Metal { wgpu::Backends::METAL } else { wgpu::Backends::VULKAN };
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = block_on(instance.enumerate_adapters(backends));
    if adapters.is_empty() { Err(Error::Absent(format!("there is no {base:?} device"))) } else { Ok(adapters) }
}

fn describe(adapter: &wgpu::Adapter) -> Description {
    let (info, limits) = (adapter.get_info(), adapter.limits());
    let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let needs = [
        (limits.max_storage_buffers_per_shader_stage as usize >= MOST_BUFFERS, "15 buffers for a kernel"),
        (limits.max_compute_workgroup_storage_size as usize >= SHARED_BYTES, "32 KiB of shared memory"),
        (threads as usize >= MOST_THREADS, "workgroups of 256"),
    ];
    Description {
        kind: match info.device_type {
            wgpu::DeviceType::DiscreteGpu => Kind::Discrete,
            wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::VirtualGpu => Kind::Integrated,
            _ => Kind::Software,
        },
        driver: format!("wgpu on {:?} {} {}", info.backend, info.driver, info.driver_info).trim_end().into(),
        // wgpu does not tell, but Metal's largest buffer is most of what an application may use.
        memory_bytes: (info.backend == wgpu::Backend::Metal).then_some(limits.max_buffer_size),
        lack: needs.into_iter().find(|need| !need.0).map(|need| need.1),
        name: info.name,
    }
}

impl WebGpu {
    /// In the order of their indices.
    pub fn devices(base: Base) -> Result<Vec<Description>> {
        Ok(adapters(base)?.iter().map(describe).collect())
    }

    pub fn open(base: Base, index: usize) -> Result<Self> {
        let adapters = adapters(base)?;
        let adapter = adapters.get(index).ok_or_else(|| Error::Absent(format!("there is no device {index}")))?;
        let wishes = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) =
            block_on(adapter.request_device(&wishes)).map_err(|error| Error::Absent(error.to_string()))?;
        let loss = Arc::<OnceLock<String>>::default();
        let (lost, stray) = (loss.clone(), loss.clone());
        device.set_device_lost_callback(move |_, message| drop(lost.set(message)));
        // Or else it would panic.
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(stray.set(error.to_string()))));
        Ok(Self { base, device, queue, staging: Mutex::default(), loss })
    }

    /// wgpu reports errors apart from the calls that cause them. `other` makes one that is not about memory.
    fn checked<T>(&self, other: fn(String) -> Error, work: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let result = work();
        let errors = Vec::from_iter(scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())));
        match (self.loss.get(), errors.first()) {
            (Some(message), _) => Err(Error::Lost(message.clone())),
            (_, Some(wgpu::Error::OutOfMemory { .. })) => Err(Error::Memory),
            (_, Some(error)) => Err(other(error.to_string())),
            (None, None) => Ok(result),
        }
    }

    fn buffer(&self, words: usize, usage: Usage) -> Result<wgpu::Buffer> {
        let wishes = wgpu::BufferDescriptor { label: None, size: bytes(words), usage, mapped_at_creation: false };
        self.checked(Error::Lost, || self.device.create_buffer(&wishes))
    }

    fn staged(&self, kept: &mut Option<wgpu::Buffer>, words: usize, usage: Usage) -> Result<wgpu::Buffer> {
        let known = kept.take().filter(|buffer| buffer.size() >= bytes(words));
        let buffer = known.map_or_else(
            || self.buffer(words.next_power_of_two().min(self.most_words()), usage | Usage::COPY_DST),
            Ok,
        )?;
        Ok(kept.insert(buffer).clone())
    }

    fn submit(&self, commands: &[Command<wgpu::Buffer, Recording>], downloads: &wgpu::Buffer, relay: &wgpu::Buffer) {
        let (mut encoder, mut staged) = (self.device.create_command_encoder(&Default::default()), 0);
        for command in commands {
            match command {
                Command::Write(to, words) => {
                    self.queue.write_buffer(to.buffer, bytes(to.start), bytemuck::cast_slice(words))
                }
                Command::Copy { from, to, words } if from.buffer == to.buffer => {
                    encoder.copy_buffer_to_buffer(from.buffer, bytes(from.start), relay, 0, bytes(*words));
                    encoder.copy_buffer_to_buffer(relay, 0, to.buffer, bytes(to.start), bytes(*words));
                }
                Command::Copy { from, to, words } => {
                    encoder.copy_buffer_to_buffer(
                        from.buffer,
                        bytes(from.start),
                        to.buffer,
                        bytes(to.start),
                        bytes(*words),
                    );
                }
                Command::Replay(recording) => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for (pipeline, arguments, [x, y, z]) in *recording {
                        pass.set_pipeline(pipeline);
                        pass.set_bind_group(0, arguments, &[]);
                        pass.dispatch_workgroups(*x, *y, *z);
                    }
                }
                Command::Read(from, words) => {
                    encoder.copy_buffer_to_buffer(
                        from.buffer,
                        bytes(from.start),
                        downloads,
                        bytes(staged),
                        bytes(words.len()),
                    );
                    staged += words.len();
                }
            }
        }
        self.queue.submit([encoder.finish()]);
    }
}

fn bytes(words: usize) -> u64 {
    words as u64 * 4
}

impl Driver for WebGpu {
    type Buffer = wgpu::Buffer;
    type Kernel = Kernel;
    type Recording = Recording;

    fn name(&self) -> &'static str {
        if self.base == Base::Metal { "metal" } else { "webgpu" }
    }

    fn target(&self) -> Target {
        Target { language: Language::Wgsl, units: None }
    }

    fn most_words(&self) -> usize {
        let limits = self.device.limits();
        (limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / 4).min(u32::MAX.into()) as usize
    }

    fn allocate(&self, words: usize) -> Result<wgpu::Buffer> {
        self.buffer(words, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    #[expect(unsafe_code, reason = "steps are validated, so kernels need no checks of their indices")]
    fn load(&self, code: &Code) -> Result<Kernel> {
        let ty = wgpu::BufferBindingType::Storage { read_only: false };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let entry =
            |binding| wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None };
        let entries = &Vec::from_iter((0..code.arguments as u32).map(entry));
        let source = wgpu::ShaderSource::Wgsl(String::from_utf8_lossy(&code.bytes));
        self.checked(Error::Compile, || {
            let (module, checks) =
                (wgpu::ShaderModuleDescriptor { label: None, source }, wgpu::ShaderRuntimeChecks::unchecked());
            let module = &unsafe { self.device.create_shader_module_trusted(module, checks) };
            let layout =
                self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
            let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
            let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&self.device.create_pipeline_layout(&layouts)),
                module,
                entry_point: Some(code.entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            Kernel { pipeline, layout }
        })
    }

    fn record(&self, dispatches: &[Dispatch<wgpu::Buffer, Kernel>]) -> Result<Recording> {
        let bind = |Dispatch { kernel, arguments, grid }: &Dispatch<wgpu::Buffer, Kernel>| {
            let entries = &Vec::from_iter(arguments.iter().zip(0..).map(|(&Slice { buffer, start }, binding)| {
                let resource =
                    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: bytes(start), size: None });
                wgpu::BindGroupEntry { binding, resource }
            }));
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &kernel.layout,
                entries,
            });
            (kernel.pipeline.clone(), group, *grid)
        };
        self.checked(Error::Lost, || dispatches.iter().map(bind).collect())
    }

    fn run(&self, commands: &mut [Command<wgpu::Buffer, Recording>]) -> Result<()> {
        let (mut read, mut moved) = (1, 1);
        for command in &*commands {
            match command {
                Command::Read(_, words) => read += words.len(),
                Command::Copy { from, to, words } if from.buffer == to.buffer => moved = moved.max(*words),
                _ => {}
            }
        }
        let mut staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        let downloads = self.staged(&mut staging[0], read, Usage::MAP_READ)?;
        let relay = self.staged(&mut staging[1], moved, Usage::COPY_SRC)?;
        self.checked(Error::Lost, || self.submit(commands, &downloads, &relay))?;
        self.checked(Error::Lost, || {
            downloads.map_async(wgpu::MapMode::Read, ..bytes(read), drop);
            self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(|error| error.to_string())?;
            let view = downloads.get_mapped_range(..bytes(read)).map_err(|error| error.to_string())?;
            let mut rest = &view[..];
            for command in commands {
                if let Command::Read(_, words) = command {
                    let own = rest.split_off(..size_of_val(*words)).expect("each was counted");
                    bytemuck::cast_slice_mut(words).copy_from_slice(own);
                }
            }
            drop(view);
            downloads.unmap();
            Ok(())
        })?
        .map_err(Error::Lost)
    }
}
