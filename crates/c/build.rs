//! Names the library so that programs find it wherever it is installed, and not only where it was built.

fn main() {
    match (std::env::var("CARGO_CFG_TARGET_VENDOR").as_deref(), std::env::var_os("CARGO_CFG_UNIX")) {
        (Ok("apple"), _) => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libvicugna_c.dylib"),
        (_, Some(_)) => println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libvicugna_c.so"),
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
