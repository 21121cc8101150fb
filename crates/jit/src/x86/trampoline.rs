//! Calls of the host that keep every register, so that a rare call costs the code around it nothing.
//!
//! `rax` points to a block with a lane function, the number of lanes and the two operands, or to a [`Status`].

use std::arch::naked_asm;

use crate::Status;

/// The most bytes of one value.
const OPERAND_BYTES: i32 = 1024;

/// The offsets in the block.
pub const FUNCTION: i32 = 0;
pub const COUNT: i32 = 8;
pub const OPERANDS: [i32; 2] = [64, 64 + OPERAND_BYTES];
pub const BLOCK_BYTES: usize = 64 + 2 * OPERAND_BYTES as usize;

macro_rules! trampoline {
    ($with_avx2:ident, $with_avx512:ident, $($call:tt)*) => {
        trampoline!(@ $with_avx2, "ymm", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14", "0", $($call)*);
        trampoline!(
            @ $with_avx512,
            "zmm",
            "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
            "1",
            $($call)*
        );
    };
    (@ $name:ident, $vector:literal, $numbers:literal, $masks:literal, $call:literal, $($key:ident = $offset:expr),*) => {
        // SAFETY: only generated code calls it, with such a block. It restores all that the function may change.
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "push rbp",
                "mov rbp, rsp",
                "sub rsp, 2176",
                "and rsp, -64",
                ".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11; push \\r; .endr",
                concat!(".irp n, ", $numbers, "; vmovaps [rsp + 128 + 64 * \\n], ", $vector, "\\n; .endr"),
                concat!(".if ", $masks, "; .irp n, 1,2,3,4,5,6,7; kmovw [rsp + 64 + 8 * \\n], k\\n; .endr; .endif"),
                "vzeroupper",
                $call,
                concat!(".if ", $masks, "; .irp n, 1,2,3,4,5,6,7; kmovw k\\n, [rsp + 64 + 8 * \\n]; .endr; .endif"),
                concat!(".irp n, ", $numbers, "; vmovaps ", $vector, "\\n, [rsp + 128 + 64 * \\n]; .endr"),
                ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx; pop \\r; .endr",
                "leave",
                "ret",
                $($key = const $offset,)*
            )
        }
    };
}

// The host's functions have the system's convention. Windows takes its arguments in other registers than System V
// does, and wants 32 bytes of room.
trampoline!(
    with_avx2,
    with_avx512,
    "lea rdi, [rax + {first}]; lea rsi, [rax + {second}]; mov rdx, [rax + {count}]
    .if {is_windows}; mov r8, rdx; mov rdx, rsi; mov rcx, rdi; .endif
    sub rsp, 32; call qword ptr [rax + {function}]; add rsp, 32",
    first = OPERANDS[0],
    second = OPERANDS[1],
    count = COUNT,
    function = FUNCTION,
    is_windows = cfg!(windows) as u8
);
trampoline!(
    poll_with_avx2,
    poll_with_avx512,
    "mov rdi, rax; mov rcx, rax; sub rsp, 32; call qword ptr [rax + {function}]; add rsp, 32",
    function = Status::MUST_STOP
);

pub fn poll_address(has_avx512: bool) -> u64 {
    (if has_avx512 { poll_with_avx512 as *const () } else { poll_with_avx2 as *const () }) as u64
}

pub fn address(has_avx512: bool) -> u64 {
    (if has_avx512 { with_avx512 as *const () } else { with_avx2 as *const () }) as u64
}
