//! What these tests must spell differently for each CPU.

pub struct Spellings {
    /// An expression over two general registers.
    pub registers: &'static str,
    /// The 32 bits from which unoptimised code stores a sum.
    pub sum: &'static str,
    /// What gdb asks for at each stop, beyond the general registers.
    pub further_requests: &'static [&'static str],
    /// How lldb reaches the thread-local `own`, and what it shows.
    pub thread_local: [&'static str; 2],
    /// The first byte of an unoptimised leaf function.
    pub first_byte: &'static str,
    /// The first byte of a breakpoint.
    pub trap: &'static str,
    /// The floating-point control register in gdb, and how its usual value ends.
    pub float_control: [&'static str; 2],
    /// The register that `events vectors` loads with numbers that end in 8.
    pub vector: &'static str,
    /// Its lanes in gdb, what they are, and the last one.
    pub lanes: [&'static str; 3],
    /// The same for the lanes that a gdb with no target description knows.
    pub default_lanes: [&'static str; 2],
}

#[cfg(target_arch = "x86_64")]
pub const CPU: Spellings = Spellings {
    registers: "$rdi + $r15",
    sum: "eax",
    further_requests: &[],
    thread_local: ["expression own", "= 7"],
    first_byte: "0x55",
    trap: "cc",
    float_control: ["print $mxcsr", "PM ]"],
    vector: "ymm3",
    lanes: ["$ymm3.v8_int32", "{1, 2, 3, 4, 5, 6, 7, 8}", "[7]"],
    default_lanes: ["$xmm3.v4_int32", "{1, 2, 3, 4}"],
};

#[cfg(target_arch = "aarch64")]
pub const CPU: Spellings = Spellings {
    registers: "$x0 + $x28",
    sum: "w1",
    // The masks of pointer authentication.
    further_requests: &["p45", "p46"],
    // gcc gives no place for it, and it is the first behind the thread's two words.
    thread_local: ["expression *(int *)($tpidr + 16)", "= 7"],
    first_byte: "0xff",
    trap: "00",
    float_control: ["print/d $fpcr", "$2 = 0"],
    vector: "v3",
    lanes: ["$v3.s.s", "{5, 6, 7, 8}", "[3]"],
    default_lanes: ["$v3.s.s", "{5, 6, 7, 8}"],
};
