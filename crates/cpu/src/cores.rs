//! Counts the physical cores that are no efficiency cores. Every step would wait for the last task of a slow one.

/// `None` where the system does not tell.
pub fn fast() -> Option<usize> {
    let count = cfg_select! {
        any(target_os = "linux", target_os = "android") => in_sysfs("/sys/devices".as_ref()),
        target_vendor = "apple" => on_apple(),
        windows => on_windows(),
        _ => None,
    };
    count.filter(|&count| count > 0)
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn in_sysfs(devices: &std::path::Path) -> Option<usize> {
    use std::collections::BTreeSet;
    let read = |path: String| Some(std::fs::read_to_string(devices.join(path)).ok()?.trim().to_owned());
    let list = |text: String| {
        let range = |part: &str| Some(part.split('-').next()?.parse().ok()?..=part.rsplit('-').next()?.parse().ok()?);
        Vec::<u32>::from_iter(text.split(',').filter_map(range).flatten())
    };
    // Intel's hybrids list their fast cores. Arm's have capacities, and a phone's middle ones have over half the largest.
    let fast = read("cpu_core/cpus".into()).map(list).or_else(|| {
        let capacity = |cpu| Some((cpu, read(format!("system/cpu/cpu{cpu}/cpu_capacity"))?.parse::<u32>().ok()?));
        let all = list(read("system/cpu/online".into())?).into_iter().map(capacity).collect::<Option<Vec<_>>>()?;
        let largest = all.iter().map(|&(_, capacity)| capacity).max()?;
        Some(all.into_iter().filter(|&(_, capacity)| capacity > largest / 2).map(|(cpu, _)| cpu).collect())
    })?;
    let cores = fast.into_iter().map(|cpu| read(format!("system/cpu/cpu{cpu}/topology/thread_siblings_list")));
    Some(cores.collect::<Option<BTreeSet<_>>>()?.len())
}

#[cfg(target_vendor = "apple")]
#[expect(unsafe_code, reason = "it asks the system, which writes no more than `size` bytes")]
fn on_apple() -> Option<usize> {
    let ask = |name: String, answer: &mut [u8]| {
        let (name, mut size) = (std::ffi::CString::new(name).ok()?, answer.len());
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), answer.as_mut_ptr().cast(), &raw mut size, std::ptr::null_mut(), 0)
        };
        (status == 0).then_some(())
    };
    // The fastest kind comes first, and there may be more than one before the efficiency cores.
    let counts = (0..).map_while(|level| {
        let (mut name, mut count) = ([0; 64], [0; 4]);
        ask(format!("hw.perflevel{level}.name"), &mut name)?;
        ask(format!("hw.perflevel{level}.physicalcpu"), &mut count)?;
        (!name.starts_with(b"Efficiency")).then_some(u32::from_ne_bytes(count) as usize)
    });
    Some(counts.sum())
}

#[cfg(windows)]
#[expect(unsafe_code, reason = "it asks the system, which writes no more than the buffer's bytes")]
fn on_windows() -> Option<usize> {
    use std::collections::BTreeSet;
    use windows_sys::Win32::System::SystemInformation::{GetSystemCpuSetInformation, SYSTEM_CPU_SET_INFORMATION};
    let (mut sets, mut bytes) = (vec![SYSTEM_CPU_SET_INFORMATION::default(); 4096], 0);
    let room = size_of_val(&sets[..]) as u32;
    let is_done =
        unsafe { GetSystemCpuSetInformation(sets.as_mut_ptr(), room, &raw mut bytes, std::ptr::null_mut(), 0) };
    // A later version of Windows may have larger records.
    (is_done != 0 && sets[0].Size as usize == size_of_val(&sets[0])).then_some(())?;
    sets.truncate((bytes / sets[0].Size) as usize);
    let threads = sets.iter().map(|set| unsafe { set.Anonymous.CpuSet });
    let cores = BTreeSet::from_iter(threads.map(|own| (own.EfficiencyClass, own.Group, own.CoreIndex)));
    let fastest = cores.last()?.0;
    Some(cores.iter().filter(|core| core.0 == fastest).count())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    /// Each thread has its capacity, and the first thread of its core.
    fn count(threads: &[(Option<u32>, usize)], fast: Option<&str>) -> Option<usize> {
        let devices = tempfile::tempdir().unwrap();
        let write = |path: &str, text: String| {
            let path = devices.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text + "\n")).unwrap();
        };
        write("system/cpu/online", format!("0,1-{}", threads.len() - 1));
        fast.inspect(|list| write("cpu_core/cpus", list.to_string()));
        for (cpu, (capacity, core)) in threads.iter().enumerate() {
            capacity.inspect(|capacity| write(&format!("system/cpu/cpu{cpu}/cpu_capacity"), capacity.to_string()));
            write(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"), core.to_string());
        }
        super::in_sysfs(devices.path())
    }

    #[test]
    fn efficiency_cores_are_left_out() {
        let phone = [280, 280, 280, 280, 855, 855, 855, 1024].map(Some).into_iter().zip(0..);
        assert_eq!(count(&Vec::from_iter(phone), None), Some(4));
        let laptop = [0, 0, 2, 2, 4, 5, 6, 7].map(|core| (None, core));
        assert_eq!(count(&laptop, Some("0-3")), Some(2));
        assert_eq!(count(&laptop, None), None);
        assert_eq!(count(&laptop.map(|(_, core)| (Some(1024), core)), None), Some(6));
    }
}
