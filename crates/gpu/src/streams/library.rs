//! Tables of functions from a vendor's library.

use libloading::Library;

use crate::{Error, Result};

/// Declares a table whose functions return a status, each with NVIDIA's name and AMD's.
macro_rules! functions {
    ($table:ident { $($field:ident = $nvidia:literal | $amd:literal ($($argument:ty),*);)+ }) => {
        pub struct $table {
            pub(super) vendor: Vendor,
            $(pub(super) $field: unsafe extern "system" fn($($argument),*) -> i32,)+
            _library: libloading::Library,
        }

        impl $table {
            fn of(library: libloading::Library, vendor: Vendor) -> Result<Self> {
                let absent = |error: libloading::Error| Error::Absent(format!("its library is too old: {error}"));
                $(let name = if vendor == Vendor::Nvidia { $nvidia } else { $amd };
                // SAFETY: the types are those of the vendors' headers, and the library stays loaded.
                let $field = *unsafe { library.get(name.as_bytes()) }.map_err(absent)?;)+
                Ok(Self { vendor, $($field,)+ _library: library })
            }
        }
    };
}
pub(super) use functions;

/// The first of `names` that the system finds.
pub fn open(names: &[&str], what: &str) -> Result<Library> {
    // SAFETY: a library of such a name is the vendor's.
    let found = names.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
    found.ok_or_else(|| Error::Absent(format!("there is no {what} on the library path")))
}
