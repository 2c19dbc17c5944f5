//! The registers that a sample holds, by the numbers that perf and DWARF give them on each architecture.

use perf_event::data::Registers;

struct Numbers {
    /// perf's numbers for the program counter, the stack pointer, the frame pointer and the link register.
    frame: [u32; 4],
    /// perf's numbers for the first arguments of a system call.
    arguments: [u32; 4],
    /// DWARF's numbers for the stack pointer, the frame pointer and the return address.
    dwarf: [u16; 3],
}

const NUMBERS: Option<Numbers> = if cfg!(target_arch = "x86_64") {
    Some(Numbers { frame: [8, 7, 6, 8], arguments: [5, 4, 3, 18], dwarf: [7, 6, 16] })
} else if cfg!(target_arch = "aarch64") {
    Some(Numbers { frame: [32, 31, 29, 30], arguments: [0, 1, 2, 3], dwarf: [31, 29, 30] })
} else {
    None
};

/// The mask of the registers to sample. It is empty on an architecture that is not known.
pub const WANTED: u64 = match NUMBERS {
    Some(Numbers { frame: [a, b, c, d], arguments: [e, f, g, h], .. }) => {
        1 << a | 1 << b | 1 << c | 1 << d | 1 << e | 1 << f | 1 << g | 1 << h
    }
    None => 0,
};

pub const DWARF: [u16; 3] = match NUMBERS {
    Some(numbers) => numbers.dwarf,
    None => [u16::MAX; 3],
};

/// Where one function is, in the code and on the stack.
#[derive(Clone, Copy)]
pub struct Frame {
    pub code: u64,
    pub stack: u64,
    pub base: u64,
    /// The return address of a function that has not yet saved it, where there is a register for that.
    pub link: u64,
}

pub struct Values {
    pub frame: Frame,
    pub arguments: [u64; 4],
}

impl Values {
    /// There are none for a 32-bit program, or a thread of the kernel.
    pub fn of(sampled: &Registers) -> Option<Self> {
        let numbers = NUMBERS.filter(|_| sampled.abi == perf_event::data::SampleRegsAbi::ABI_64)?;
        let value =
            |number: u32| sampled.regs.get((WANTED & ((1 << number) - 1)).count_ones() as usize).map_or(0, |own| *own);
        let [code, stack, base, link] = numbers.frame.map(value);
        Some(Self { frame: Frame { code, stack, base, link }, arguments: numbers.arguments.map(value) })
    }
}
