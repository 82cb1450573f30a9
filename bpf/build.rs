use std::env;
use std::path::PathBuf;

use libbpf_cargo::SkeletonBuilder;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let objects = [
        ("known", "known", None),
        ("spans", "spans", None),
        ("maps", "maps", None),
        ("sockets", "sockets", None),
        ("symbols", "symbols", None),
        ("test_runs", "test_runs", None),
        ("idle", "idle", None),
        ("idle_inline", "idle", Some("-DBRR_INLINE_COUNTERS")),
    ];
    for (name, source, define) in objects {
        let built = SkeletonBuilder::new()
            .source(format!("probes/{source}.bpf.c"))
            .obj(out.join(format!("{name}.bpf.o")))
            .clang_args(["-mcpu=v3", "-Wall"].into_iter().chain(define))
            .build_and_generate(out.join(format!("{name}.rs")));
        if let Err(error) = built {
            panic!("cannot build the BPF probes, which need clang 14 or later: {error:?}");
        }
    }
    println!("cargo::rerun-if-changed=probes");
    println!("cargo::rerun-if-changed=brr.h");
}
