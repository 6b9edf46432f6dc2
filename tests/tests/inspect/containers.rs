//! The less usual ways in which GPU code is wrapped, and libraries too large to hold.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, cuda, jitscope, jitscope_path, tool};
use serde_json::{Value, json};

use crate::subjects;
use crate::{function, inspect, items, text};

/// `KERNEL.o`: a host object with one HIP kernel.
fn hip_object(scratch: &Scratch, kernel: &str, flags: &str) -> PathBuf {
    let source = format!(
        r#"struct dim3 {{ unsigned x, y, z; }};
        extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);
        extern "C" __attribute__((global)) void {kernel}(int *out) {{ *out = 7; }}"#
    );
    let flags = format!("-nogpuinc -nogpulib -c {flags}");
    let flags: Vec<_> = flags.split(' ').collect();
    scratch.build("clang", &[scratch.write("kernel.hip", source)], &flags, &format!("{kernel}.o"))
}

/// Each image as `TARGET=FIRST_KERNEL`.
fn summary(file: &Path) -> String {
    let listing = inspect(&[&file]);
    assert_eq!(listing["problems"], json!([]));
    let summarize = |image: &Value| {
        let kernel = items(&image["functions"]).iter().find(|it| it["kernel"] == true).unwrap();
        format!("{}={}", text(&image["target"]), text(&kernel["name"]))
    };
    items(&listing["images"]).iter().map(summarize).collect::<Vec<_>>().join(" ")
}

/// An object whose `.hip_fatbin` holds `copies` of the file `name`.
fn host_with(scratch: &Scratch, name: &str, copies: usize, alignment: usize) -> PathBuf {
    let assembly = format!(
        ".section .hip_fatbin\n.rept {copies}\n.balign {alignment}\n.incbin \"{name}\"\n.endr\n"
    );
    scratch.build("gcc", &[scratch.write("host.s", assembly)], &["-c"], "host.o")
}

#[test]
fn every_member_of_an_archive_is_listed() {
    let scratch = Scratch::new();
    hip_object(&scratch, "clear", "--offload-arch=gfx90a");
    hip_object(&scratch, "fill", "--offload-arch=gfx90a --offload-compress");
    scratch.build("gcc", &[scratch.write("plain.c", "int x;")], &["-c"], "plain.o");
    scratch.write("notes", "odd");
    for (mode, name) in [("rcs", "full.a"), ("rcsT", "thin.a")] {
        let mut ar = tool("ar");
        ar.args([mode, name, "clear.o", "notes", "plain.o", "fill.o"]);
        ar.current_dir(scratch.root()).run().success();
        let archive = scratch.path(name);
        assert_eq!(summary(&archive), "gfx90a=clear gfx90a=fill");
        let origin = &inspect(&[&archive])["images"][1]["origin"];
        assert!(text(&origin["file"]).ends_with(".a(fill.o)"), "{origin}");
    }
}

#[test]
fn the_offloading_section_is_read_and_bitcode_is_named() {
    let scratch = Scratch::new();
    hip_object(&scratch, "fill", "--offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output");
    let packager = tool("clang").arg("-print-prog-name=llvm-offload-binary").run().success().stdout;
    let mut packager = Command::new(packager.trim());
    packager.args([
        "-o",
        "package",
        "--image=file=fill.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip",
    ]);
    packager.current_dir(scratch.root()).run().success();
    let embed = ["-Xclang", "-fembed-offload-object=package"];
    let flags = [&["-c"][..], &embed, &embed].concat();
    let host = scratch.build("clang", &[scratch.write("host.c", "int x;")], &flags, "host.o");
    assert_eq!(summary(&host), "gfx90a=fill gfx90a=fill");

    for driver in ["--offload-new-driver", "--no-offload-new-driver"] {
        let object =
            hip_object(&scratch, "later", &format!("--offload-arch=gfx90a -fgpu-rdc {driver}"));
        let outcome = jitscope().arg("inspect").arg(object).run().status(2);
        assert_in_order(&outcome.stderr, &["warning: ", "for gfx90a is LLVM bitcode"]);
    }
}

#[test]
fn target_features_tell_code_objects_apart() {
    let scratch = Scratch::new();
    let targets = ["gfx1100", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942:sramecc-:xnack+"];
    let object = hip_object(&scratch, "fill", &format!("--offload-arch={}", targets.join(",")));
    assert_eq!(summary(&object), targets.map(|target| format!("{target}=fill")).join(" "));
    assert_eq!(inspect(&[&object])["images"][1]["gpu"], "gfx90a");
    let listing = jitscope().arg("inspect").arg(object).run().success().stdout;
    assert_in_order(&listing, &["for gfx90a:xnack+,", "for gfx90a:xnack-,"]);
}

#[test]
fn an_unknown_model_goes_by_its_name_in_the_bundle() {
    let scratch = Scratch::new();
    let mut bytes = fs::read(subjects::bundle(&scratch, "", "bundle")).unwrap();
    let image = bytes.windows(4).position(|it| it == b"\x7fELF").unwrap();
    bytes[image + 48] = 0xee;
    assert_eq!(summary(&scratch.write("new", bytes)), "gfx1100=scale gfx90a=scale");
}

#[test]
fn cubins_keep_their_suffix_and_ptx_may_open_with_a_comment() {
    let scratch = Scratch::new();
    subjects::cubins(&scratch, &[]);
    for model in ["sm_90a", "sm_100f", "sm_100"] {
        let cubin = cuda::cubin(&scratch, &scratch.path("kernels.ptx"), &["-arch", model], "out");
        assert_eq!(inspect(&[&cubin])["images"][0]["gpu"], model);
    }
    let ptx = fs::read_to_string(scratch.path("kernels.ptx")).unwrap();
    let commented = format!("/* one\n.target sm_1\n.entry ghost */ /**/{ptx}\n/* .target sm_2 */");
    assert_eq!(summary(&scratch.write("commented.ptx", commented)), "sm_80=scale");
}

#[test]
fn compressed_bundles_of_version_1_can_follow_each_other() {
    let scratch = Scratch::new();
    let new = fs::read(subjects::bundle(&scratch, "--offload-compress", "new")).unwrap();
    assert_eq!(new[4], 3);
    // No total size, and a plain size of 32 bits.
    scratch.write("old", [&b"CCOB\x01\0"[..], &new[6..8], &new[16..20], &new[24..]].concat());
    for alignment in [1, 4096] {
        let expected = ["gfx1100=scale gfx90a=scale"; 3].join(" ");
        assert_eq!(summary(&host_with(&scratch, "old", 3, alignment)), expected);
    }
}

#[test]
fn a_library_larger_than_memory_is_listed_whole_and_a_partial_listing_is_no_success() {
    const COPIES: usize = 40;
    let scratch = Scratch::new();
    let ballast =
        scratch.write("ballast.h", "__attribute__((device, used)) char ballast[2 << 20] = {1};");
    let flags = format!("--offload-compress -include {}", ballast.display());
    let bundle = subjects::bundle(&scratch, &flags, "large");
    let host = host_with(&scratch, "large", COPIES, 4096);

    // The images add up to 160 MiB.
    let mut limited = tool("prlimit");
    limited.arg(format!("--data={}", 48 << 20)).arg(jitscope_path());
    limited.args(["inspect", "--size-limit", "10000000"]).arg(&host);
    assert_eq!(limited.run().success().stdout.matches("scale [kernel]").count(), 2 * COPIES);

    let small = fs::read(subjects::bundle(&scratch, "", "small")).unwrap();
    let mixed = scratch.write("mixed", [fs::read(bundle).unwrap(), small].concat());
    let outcome =
        jitscope().args(["inspect", "--size-limit", "1000000"]).arg(mixed).run().status(2);
    assert_eq!(outcome.stdout.matches("scale [kernel]").count(), 2);
    assert!(outcome.stderr.contains("the size limit"), "{}", outcome.stderr);
}

/// As `nvcc -lineinfo`, Triton and assemblers make them.
#[test]
fn a_line_table_gives_lines_where_there_is_no_other_debug_information() {
    let scratch = Scratch::new();
    let ptx = scratch.write(
        "fill.ptx",
        r#".version 7.8
        .target sm_75
        .address_size 64
        .file 1 "/src/fill.cu"
        .visible .entry fill(.param .u64 out) {
            .reg .b64 %to;
            .loc 1 5 3
            ld.param.u64 %to, [out];
            st.global.u32 [%to], 7;
            ret;
        }"#,
    );
    let assembly = scratch.write(
        "fill.s",
        r#".file 1 "/src/fill.cu"
        .globl fill
        .type fill, @function
        fill:
        .loc 1 5 3
        s_endpgm
        .size fill, . - fill"#,
    );
    let mut images = Vec::new();
    for model in ["sm_80", "sm_90", "sm_100"] {
        images.push(cuda::cubin(&scratch, &ptx, &["-lineinfo", "-arch", model], model));
    }
    for (name, flags) in
        [("4.o", "-c -gdwarf-4 -g0"), ("5.o", "-c -gdwarf-5 -g0"), ("linked", "-g0")]
    {
        let flags = format!("-target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib {flags}");
        images.push(scratch.build("clang", &[&assembly], &Vec::from_iter(flags.split(' ')), name));
    }
    for image in images {
        let listing = inspect(&[&image]);
        let address = text(&function(&listing["images"][0], "fill")["address"]);
        let found =
            jitscope().arg("inspect").arg(&image).args(["--lookup", address]).run().success();
        assert!(found.stdout.contains("fill+0x0 at /src/fill.cu:5"), "{image:?}: {}", found.stdout);
    }
}
