//! Links with the script that ArceOS's `axhal` writes into the profile's folder.

fn main() {
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-T{out}/../../../linker_aarch64-qemu-virt.lds");
    println!("cargo::rustc-link-arg=-no-pie");
    // Trap handlers register themselves in sections that only their bounds refer to.
    println!("cargo::rustc-link-arg=-znostart-stop-gc");
}
