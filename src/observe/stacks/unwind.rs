//! Finds a sample's callers in its copy of the stack, from the tables that C++ exceptions use. Code that has no tables,
//! as Go's and a JIT compiler's has not, is taken to keep frame pointers.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule, UnwindContext, UnwindSection,
};
use object::{Object, ObjectSection};

use super::registers::{DWARF, Frame};

const MOST_FRAMES: usize = 32;
/// arm64 may sign a return address in its upper bits.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

pub struct UserStack {
    innermost: Frame,
    /// The memory from the innermost frame's stack pointer upwards.
    bytes: Box<[u8]>,
}

/// How to get from a function to its caller. The places are offsets from the caller's stack pointer.
#[derive(Clone, Copy)]
pub struct Step {
    is_from_base: bool,
    /// The caller's stack pointer is this far above the function's own, or above its frame pointer.
    size: i64,
    return_address: Option<i64>,
    base: Option<i64>,
}

impl Step {
    pub const BY_FRAME_POINTER: Self = Self { is_from_base: true, size: 16, return_address: Some(-8), base: Some(-16) };
}

/// One file's `.eh_frame`, and the index of it. Each has its address.
pub struct Tables {
    frames: (u64, Vec<u8>),
    index: (u64, Vec<u8>),
}

impl Tables {
    pub fn of<'a>(file: &impl Object<'a>) -> Option<Self> {
        let section =
            |name| file.section_by_name(name).and_then(|own| Some((own.address(), own.data().ok()?.to_vec())));
        Some(Self { frames: section(".eh_frame")?, index: section(".eh_frame_hdr")? })
    }

    /// There is no step from the outermost function, or from one whose rule is a program.
    pub fn step(&self, address: u64) -> Option<Step> {
        let bases = BaseAddresses::default().set_eh_frame(self.frames.0).set_eh_frame_hdr(self.index.0);
        let frames = EhFrame::new(&self.frames.1, NativeEndian);
        let index = EhFrameHdr::new(&self.index.1, NativeEndian).parse(&bases, 8).ok()?;
        let Ok(entry) = index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset) else {
            return Some(Step::BY_FRAME_POINTER);
        };
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&frames, &bases, &mut context, address).ok()?;
        let [stack, base, return_address] = DWARF.map(Register);
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => Some(offset),
            _ => None,
        };
        let step = Step {
            is_from_base: register == base,
            size: offset,
            return_address: saved(return_address),
            base: saved(base),
        };
        [stack, base].contains(&register).then_some(step)
    }
}

impl UserStack {
    pub fn new(innermost: Frame, bytes: &[u8]) -> Self {
        Self { innermost, bytes: bytes.into() }
    }

    fn read(&self, address: u64) -> Option<u64> {
        let start = address.checked_sub(self.innermost.stack)? as usize;
        Some(u64::from_ne_bytes(*self.bytes.get(start..)?.first_chunk()?))
    }

    /// The sampled address and then each return address. `step_at` gives the step from the code at an address.
    pub fn addresses(&self, mut step_at: impl FnMut(u64) -> Option<Step>) -> Vec<u64> {
        let mut is_innermost = true;
        let caller = |frame: &Frame| {
            let is_innermost = std::mem::take(&mut is_innermost);
            // A return address is just past its call, which may be the last thing in its function.
            let step = step_at(frame.code.saturating_sub(u64::from(!is_innermost)))?;
            let stack = if step.is_from_base { frame.base } else { frame.stack }.checked_add_signed(step.size)?;
            let saved = |offset| self.read(stack.checked_add_signed(offset)?);
            let code =
                step.return_address.map_or((is_innermost && frame.link != frame.code).then_some(frame.link), saved)?;
            // A function that is about to return has already restored the register.
            let base = step.base.and_then(saved).unwrap_or(frame.base);
            (stack >= frame.stack).then_some(Frame { code: code & ADDRESS_BITS, stack, base, link: 0 })
        };
        std::iter::successors(Some(self.innermost), caller).take(MOST_FRAMES).map(|frame| frame.code).collect()
    }
}
