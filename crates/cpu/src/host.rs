//! What this machine offers.

use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

/// One for each physical core that is no efficiency core, but no more than the affinity mask and a container's quota allow.
pub fn default_threads() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let cores = crate::cores::fast().or_else(|| System::physical_core_count().ok());
    cores.map_or(allowed, |cores| allowed.min(cores).max(1))
}

/// The bytes that this process can still take without swapping or passing a container's limit. Where the system does
/// not tell, there is no limit.
pub fn available_memory() -> u64 {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(mut system) = System::new_with_specifics(memory) else { return u64::MAX };
    let own = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let group = system.process(own).and_then(Process::cgroup_limits);
    // A group's own figure for free memory counts cached files as used, and a model is one.
    system.available_memory().min(group.map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss)))
}

pub fn processor_name() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing())).ok();
    system.and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned())).unwrap_or_default()
}
