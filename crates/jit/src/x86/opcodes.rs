//! The vector instructions that the emitter uses.

use iced_x86::Code::{self, *};

use super::program::Opcode;

/// One operation at every width. It is named by its narrowest VEX and EVEX forms, which the wider ones follow in
/// [`Code`].
#[derive(Clone, Copy)]
pub struct Family {
    vex: Code,
    evex: Code,
    /// The width in bytes of those forms, or zero if there are no others.
    narrowest: u8,
}

const fn all(vex: Code, evex: Code) -> Family {
    Family { vex, evex, narrowest: 16 }
}

const fn wide(vex: Code, evex: Code) -> Family {
    Family { vex, evex, narrowest: 32 }
}

const fn one(vex: Code, evex: Code) -> Family {
    Family { vex, evex, narrowest: 0 }
}

/// The code so many places after another.
pub fn following(code: Code, places: usize) -> Code {
    Code::try_from(code as usize + places).unwrap_or(INVALID)
}

impl Family {
    /// The forms for registers of so many bytes.
    pub fn at(self, width: u8) -> Opcode {
        if width <= self.narrowest || self.narrowest == 0 {
            return Opcode { plain: self.vex, evex: self.evex };
        }
        let places = if width == 2 * self.narrowest { 1 } else { 2 };
        let wider = |code| if code == INVALID { code } else { following(code, places) };
        Opcode { plain: if width == 64 { INVALID } else { wider(self.vex) }, evex: wider(self.evex) }
    }

    /// Whether AVX2 has it.
    pub fn has_vex(self) -> bool {
        self.vex != INVALID
    }
}

// Floats: vectors of `F32`, vectors of `F64`, one `F32`, one `F64`.
pub const FADD: [Family; 4] = [
    all(VEX_Vaddps_xmm_xmm_xmmm128, EVEX_Vaddps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vaddpd_xmm_xmm_xmmm128, EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vaddss_xmm_xmm_xmmm32, EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vaddsd_xmm_xmm_xmmm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FSUB: [Family; 4] = [
    all(VEX_Vsubps_xmm_xmm_xmmm128, EVEX_Vsubps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vsubpd_xmm_xmm_xmmm128, EVEX_Vsubpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vsubss_xmm_xmm_xmmm32, EVEX_Vsubss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vsubsd_xmm_xmm_xmmm64, EVEX_Vsubsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FMUL: [Family; 4] = [
    all(VEX_Vmulps_xmm_xmm_xmmm128, EVEX_Vmulps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vmulpd_xmm_xmm_xmmm128, EVEX_Vmulpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vmulss_xmm_xmm_xmmm32, EVEX_Vmulss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vmulsd_xmm_xmm_xmmm64, EVEX_Vmulsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FDIV: [Family; 4] = [
    all(VEX_Vdivps_xmm_xmm_xmmm128, EVEX_Vdivps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vdivpd_xmm_xmm_xmmm128, EVEX_Vdivpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vdivss_xmm_xmm_xmmm32, EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vdivsd_xmm_xmm_xmmm64, EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FMIN: [Family; 4] = [
    all(VEX_Vminps_xmm_xmm_xmmm128, EVEX_Vminps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vminpd_xmm_xmm_xmmm128, EVEX_Vminpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vminss_xmm_xmm_xmmm32, EVEX_Vminss_xmm_k1z_xmm_xmmm32_sae),
    one(VEX_Vminsd_xmm_xmm_xmmm64, EVEX_Vminsd_xmm_k1z_xmm_xmmm64_sae),
];
pub const FMAX: [Family; 4] = [
    all(VEX_Vmaxps_xmm_xmm_xmmm128, EVEX_Vmaxps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vmaxpd_xmm_xmm_xmmm128, EVEX_Vmaxpd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vmaxss_xmm_xmm_xmmm32, EVEX_Vmaxss_xmm_k1z_xmm_xmmm32_sae),
    one(VEX_Vmaxsd_xmm_xmm_xmmm64, EVEX_Vmaxsd_xmm_k1z_xmm_xmmm64_sae),
];
pub const FSQRT: [Family; 4] = [
    all(VEX_Vsqrtps_xmm_xmmm128, EVEX_Vsqrtps_xmm_k1z_xmmm128b32),
    all(VEX_Vsqrtpd_xmm_xmmm128, EVEX_Vsqrtpd_xmm_k1z_xmmm128b64),
    one(VEX_Vsqrtss_xmm_xmm_xmmm32, EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vsqrtsd_xmm_xmm_xmmm64, EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FCMP: [Family; 4] = [
    all(VEX_Vcmpps_xmm_xmm_xmmm128_imm8, EVEX_Vcmpps_kr_k1_xmm_xmmm128b32_imm8),
    all(VEX_Vcmppd_xmm_xmm_xmmm128_imm8, EVEX_Vcmppd_kr_k1_xmm_xmmm128b64_imm8),
    one(VEX_Vcmpss_xmm_xmm_xmmm32_imm8, EVEX_Vcmpss_kr_k1_xmm_xmmm32_imm8_sae),
    one(VEX_Vcmpsd_xmm_xmm_xmmm64_imm8, EVEX_Vcmpsd_kr_k1_xmm_xmmm64_imm8_sae),
];
pub const FSCALE: [Family; 4] = [
    all(INVALID, EVEX_Vscalefps_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vscalefpd_xmm_k1z_xmm_xmmm128b64),
    one(INVALID, EVEX_Vscalefss_xmm_k1z_xmm_xmmm32_er),
    one(INVALID, EVEX_Vscalefsd_xmm_k1z_xmm_xmmm64_er),
];
pub const FROUND: [Family; 4] = [
    all(VEX_Vroundps_xmm_xmmm128_imm8, EVEX_Vrndscaleps_xmm_k1z_xmmm128b32_imm8),
    all(VEX_Vroundpd_xmm_xmmm128_imm8, EVEX_Vrndscalepd_xmm_k1z_xmmm128b64_imm8),
    one(VEX_Vroundss_xmm_xmm_xmmm32_imm8, EVEX_Vrndscaless_xmm_k1z_xmm_xmmm32_imm8_sae),
    one(VEX_Vroundsd_xmm_xmm_xmmm64_imm8, EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae),
];
const FMADD_132: [Family; 4] = [
    all(VEX_Vfmadd132ps_xmm_xmm_xmmm128, EVEX_Vfmadd132ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmadd132pd_xmm_xmm_xmmm128, EVEX_Vfmadd132pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmadd132ss_xmm_xmm_xmmm32, EVEX_Vfmadd132ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmadd132sd_xmm_xmm_xmmm64, EVEX_Vfmadd132sd_xmm_k1z_xmm_xmmm64_er),
];
const FMADD_213: [Family; 4] = [
    all(VEX_Vfmadd213ps_xmm_xmm_xmmm128, EVEX_Vfmadd213ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmadd213pd_xmm_xmm_xmmm128, EVEX_Vfmadd213pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmadd213ss_xmm_xmm_xmmm32, EVEX_Vfmadd213ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmadd213sd_xmm_xmm_xmmm64, EVEX_Vfmadd213sd_xmm_k1z_xmm_xmmm64_er),
];
const FMADD_231: [Family; 4] = [
    all(VEX_Vfmadd231ps_xmm_xmm_xmmm128, EVEX_Vfmadd231ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmadd231pd_xmm_xmm_xmmm128, EVEX_Vfmadd231pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmadd231ss_xmm_xmm_xmmm32, EVEX_Vfmadd231ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmadd231sd_xmm_xmm_xmmm64, EVEX_Vfmadd231sd_xmm_k1z_xmm_xmmm64_er),
];
const FMSUB_132: [Family; 4] = [
    all(VEX_Vfmsub132ps_xmm_xmm_xmmm128, EVEX_Vfmsub132ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmsub132pd_xmm_xmm_xmmm128, EVEX_Vfmsub132pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmsub132ss_xmm_xmm_xmmm32, EVEX_Vfmsub132ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmsub132sd_xmm_xmm_xmmm64, EVEX_Vfmsub132sd_xmm_k1z_xmm_xmmm64_er),
];
const FMSUB_213: [Family; 4] = [
    all(VEX_Vfmsub213ps_xmm_xmm_xmmm128, EVEX_Vfmsub213ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmsub213pd_xmm_xmm_xmmm128, EVEX_Vfmsub213pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmsub213ss_xmm_xmm_xmmm32, EVEX_Vfmsub213ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmsub213sd_xmm_xmm_xmmm64, EVEX_Vfmsub213sd_xmm_k1z_xmm_xmmm64_er),
];
const FMSUB_231: [Family; 4] = [
    all(VEX_Vfmsub231ps_xmm_xmm_xmmm128, EVEX_Vfmsub231ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfmsub231pd_xmm_xmm_xmmm128, EVEX_Vfmsub231pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfmsub231ss_xmm_xmm_xmmm32, EVEX_Vfmsub231ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfmsub231sd_xmm_xmm_xmmm64, EVEX_Vfmsub231sd_xmm_k1z_xmm_xmmm64_er),
];
const FNMADD_132: [Family; 4] = [
    all(VEX_Vfnmadd132ps_xmm_xmm_xmmm128, EVEX_Vfnmadd132ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfnmadd132pd_xmm_xmm_xmmm128, EVEX_Vfnmadd132pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfnmadd132ss_xmm_xmm_xmmm32, EVEX_Vfnmadd132ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfnmadd132sd_xmm_xmm_xmmm64, EVEX_Vfnmadd132sd_xmm_k1z_xmm_xmmm64_er),
];
const FNMADD_213: [Family; 4] = [
    all(VEX_Vfnmadd213ps_xmm_xmm_xmmm128, EVEX_Vfnmadd213ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfnmadd213pd_xmm_xmm_xmmm128, EVEX_Vfnmadd213pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfnmadd213ss_xmm_xmm_xmmm32, EVEX_Vfnmadd213ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfnmadd213sd_xmm_xmm_xmmm64, EVEX_Vfnmadd213sd_xmm_k1z_xmm_xmmm64_er),
];
const FNMADD_231: [Family; 4] = [
    all(VEX_Vfnmadd231ps_xmm_xmm_xmmm128, EVEX_Vfnmadd231ps_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vfnmadd231pd_xmm_xmm_xmmm128, EVEX_Vfnmadd231pd_xmm_k1z_xmm_xmmm128b64),
    one(VEX_Vfnmadd231ss_xmm_xmm_xmmm32, EVEX_Vfnmadd231ss_xmm_k1z_xmm_xmmm32_er),
    one(VEX_Vfnmadd231sd_xmm_xmm_xmmm64, EVEX_Vfnmadd231sd_xmm_k1z_xmm_xmmm64_er),
];
/// `ab + c`, `ab - c` and `c - ab`, each in its three orders of operands.
pub static FMA: [[[Family; 4]; 3]; 3] =
    [[FMADD_132, FMADD_213, FMADD_231], [FMSUB_132, FMSUB_213, FMSUB_231], [FNMADD_132, FNMADD_213, FNMADD_231]];

// Lanes of 32 bits, and of 64.
pub const ADD: [Family; 2] = [
    all(VEX_Vpaddd_xmm_xmm_xmmm128, EVEX_Vpaddd_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vpaddq_xmm_xmm_xmmm128, EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64),
];
pub const SUB: [Family; 2] = [
    all(VEX_Vpsubd_xmm_xmm_xmmm128, EVEX_Vpsubd_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vpsubq_xmm_xmm_xmmm128, EVEX_Vpsubq_xmm_k1z_xmm_xmmm128b64),
];
pub const MUL: [Family; 2] = [
    all(VEX_Vpmulld_xmm_xmm_xmmm128, EVEX_Vpmulld_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpmullq_xmm_k1z_xmm_xmmm128b64),
];
pub const MIN: [Family; 2] = [
    all(VEX_Vpminsd_xmm_xmm_xmmm128, EVEX_Vpminsd_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpminsq_xmm_k1z_xmm_xmmm128b64),
];
pub const MAX: [Family; 2] = [
    all(VEX_Vpmaxsd_xmm_xmm_xmmm128, EVEX_Vpmaxsd_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpmaxsq_xmm_k1z_xmm_xmmm128b64),
];
pub const MIN_UNSIGNED: [Family; 2] = [
    all(VEX_Vpminud_xmm_xmm_xmmm128, EVEX_Vpminud_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpminuq_xmm_k1z_xmm_xmmm128b64),
];
pub const MAX_UNSIGNED: [Family; 2] = [
    all(VEX_Vpmaxud_xmm_xmm_xmmm128, EVEX_Vpmaxud_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpmaxuq_xmm_k1z_xmm_xmmm128b64),
];
pub const ABS: [Family; 2] =
    [all(VEX_Vpabsd_xmm_xmmm128, EVEX_Vpabsd_xmm_k1z_xmmm128b32), all(INVALID, EVEX_Vpabsq_xmm_k1z_xmmm128b64)];
pub const SHL: [Family; 2] = [
    all(VEX_Vpsllvd_xmm_xmm_xmmm128, EVEX_Vpsllvd_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vpsllvq_xmm_xmm_xmmm128, EVEX_Vpsllvq_xmm_k1z_xmm_xmmm128b64),
];
pub const SHR: [Family; 2] = [
    all(VEX_Vpsrlvd_xmm_xmm_xmmm128, EVEX_Vpsrlvd_xmm_k1z_xmm_xmmm128b32),
    all(VEX_Vpsrlvq_xmm_xmm_xmmm128, EVEX_Vpsrlvq_xmm_k1z_xmm_xmmm128b64),
];
pub const SAR: [Family; 2] = [
    all(VEX_Vpsravd_xmm_xmm_xmmm128, EVEX_Vpsravd_xmm_k1z_xmm_xmmm128b32),
    all(INVALID, EVEX_Vpsravq_xmm_k1z_xmm_xmmm128b64),
];
pub const LEADING_ZEROS: [Family; 2] =
    [all(INVALID, EVEX_Vplzcntd_xmm_k1z_xmmm128b32), all(INVALID, EVEX_Vplzcntq_xmm_k1z_xmmm128b64)];
pub const COMPARE: [Family; 2] =
    [all(INVALID, EVEX_Vpcmpd_kr_k1_xmm_xmmm128b32_imm8), all(INVALID, EVEX_Vpcmpq_kr_k1_xmm_xmmm128b64_imm8)];
pub const COMPARE_UNSIGNED: [Family; 2] =
    [all(INVALID, EVEX_Vpcmpud_kr_k1_xmm_xmmm128b32_imm8), all(INVALID, EVEX_Vpcmpuq_kr_k1_xmm_xmmm128b64_imm8)];
pub const BLEND_BY_MASK: [Family; 2] =
    [all(INVALID, EVEX_Vpblendmd_xmm_k1z_xmm_xmmm128b32), all(INVALID, EVEX_Vpblendmq_xmm_k1z_xmm_xmmm128b64)];
pub const MASK_TO_LANES: [Family; 2] = [all(INVALID, EVEX_Vpmovm2d_xmm_kr), all(INVALID, EVEX_Vpmovm2q_xmm_kr)];
pub const SHL_BY: [Family; 2] = [
    all(VEX_Vpslld_xmm_xmm_imm8, EVEX_Vpslld_xmm_k1z_xmmm128b32_imm8),
    all(VEX_Vpsllq_xmm_xmm_imm8, EVEX_Vpsllq_xmm_k1z_xmmm128b64_imm8),
];
pub const SHR_BY: [Family; 2] = [
    all(VEX_Vpsrld_xmm_xmm_imm8, EVEX_Vpsrld_xmm_k1z_xmmm128b32_imm8),
    all(VEX_Vpsrlq_xmm_xmm_imm8, EVEX_Vpsrlq_xmm_k1z_xmmm128b64_imm8),
];
pub const SAR_BY: [Family; 2] = [
    all(VEX_Vpsrad_xmm_xmm_imm8, EVEX_Vpsrad_xmm_k1z_xmmm128b32_imm8),
    all(INVALID, EVEX_Vpsraq_xmm_k1z_xmmm128b64_imm8),
];
pub const ROTATE_BY: [Family; 2] =
    [all(INVALID, EVEX_Vprold_xmm_k1z_xmmm128b32_imm8), all(INVALID, EVEX_Vprolq_xmm_k1z_xmmm128b64_imm8)];
pub const LOGIC: [Family; 2] = [
    all(INVALID, EVEX_Vpternlogd_xmm_k1z_xmm_xmmm128b32_imm8),
    all(INVALID, EVEX_Vpternlogq_xmm_k1z_xmm_xmmm128b64_imm8),
];
pub const EQUAL: [Family; 2] = [all(VEX_Vpcmpeqd_xmm_xmm_xmmm128, INVALID), all(VEX_Vpcmpeqq_xmm_xmm_xmmm128, INVALID)];
pub const GREATER: [Family; 2] =
    [all(VEX_Vpcmpgtd_xmm_xmm_xmmm128, INVALID), all(VEX_Vpcmpgtq_xmm_xmm_xmmm128, INVALID)];
pub const BLEND_BY_LANES: [Family; 2] =
    [all(VEX_Vblendvps_xmm_xmm_xmmm128_xmm, INVALID), all(VEX_Vblendvpd_xmm_xmm_xmmm128_xmm, INVALID)];
pub const LANES_TO_MASK: [Family; 2] = [all(INVALID, EVEX_Vpmovd2m_kr_xmm), all(INVALID, EVEX_Vpmovq2m_kr_xmm)];
pub const BROADCAST: [Family; 2] = [
    all(VEX_Vpbroadcastd_xmm_xmmm32, EVEX_Vpbroadcastd_xmm_k1z_xmmm32),
    all(VEX_Vpbroadcastq_xmm_xmmm64, EVEX_Vpbroadcastq_xmm_k1z_xmmm64),
];
pub const BROADCAST_GENERAL: [Family; 2] =
    [all(INVALID, EVEX_Vpbroadcastd_xmm_k1z_r32), all(INVALID, EVEX_Vpbroadcastq_xmm_k1z_r64)];
pub const LOAD: [Family; 2] = [
    all(VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128),
    all(VEX_Vmovupd_xmm_xmmm128, EVEX_Vmovupd_xmm_k1z_xmmm128),
];
pub const STORE: [Family; 2] = [
    all(VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm),
    all(VEX_Vmovupd_xmmm128_xmm, EVEX_Vmovupd_xmmm128_k1z_xmm),
];
pub const LOAD_BY_LANES: [Family; 2] =
    [all(VEX_Vmaskmovps_xmm_xmm_m128, INVALID), all(VEX_Vmaskmovpd_xmm_xmm_m128, INVALID)];
pub const STORE_BY_LANES: [Family; 2] =
    [all(VEX_Vmaskmovps_m128_xmm_xmm, INVALID), all(VEX_Vmaskmovpd_m128_xmm_xmm, INVALID)];
pub const GATHER_BY_32: [Family; 2] = [
    all(VEX_Vpgatherdd_xmm_vm32x_xmm, EVEX_Vpgatherdd_xmm_k1_vm32x),
    all(VEX_Vpgatherdq_xmm_vm32x_xmm, EVEX_Vpgatherdq_xmm_k1_vm32x),
];
pub const GATHER_BY_64: [Family; 2] = [
    all(VEX_Vpgatherqd_xmm_vm64x_xmm, EVEX_Vpgatherqd_xmm_k1_vm64x),
    all(VEX_Vpgatherqq_xmm_vm64x_xmm, EVEX_Vpgatherqq_xmm_k1_vm64x),
];
pub const FROM_GENERAL: [Family; 2] =
    [one(VEX_Vmovd_xmm_rm32, EVEX_Vmovd_xmm_rm32), one(VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64)];
pub const TO_GENERAL: [Family; 2] =
    [one(VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm), one(VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm)];
pub const LOAD_ONE: [Family; 2] =
    [one(VEX_Vmovss_xmm_m32, EVEX_Vmovss_xmm_k1z_m32), one(VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64)];
pub const STORE_ONE: [Family; 2] =
    [one(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm), one(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm)];
pub const ORDER: [Family; 2] = [
    one(VEX_Vucomiss_xmm_xmmm32, EVEX_Vucomiss_xmm_xmmm32_sae),
    one(VEX_Vucomisd_xmm_xmmm64, EVEX_Vucomisd_xmm_xmmm64_sae),
];
pub const SIGNED_TO_FLOAT: [Family; 2] = [
    all(VEX_Vcvtdq2ps_xmm_xmmm128, EVEX_Vcvtdq2ps_xmm_k1z_xmmm128b32),
    all(INVALID, EVEX_Vcvtqq2pd_xmm_k1z_xmmm128b64),
];
pub const UNSIGNED_TO_FLOAT: [Family; 2] =
    [all(INVALID, EVEX_Vcvtudq2ps_xmm_k1z_xmmm128b32), all(INVALID, EVEX_Vcvtuqq2pd_xmm_k1z_xmmm128b64)];
pub const FLOAT_TO_SIGNED: [Family; 2] = [
    all(VEX_Vcvttps2dq_xmm_xmmm128, EVEX_Vcvttps2dq_xmm_k1z_xmmm128b32),
    all(INVALID, EVEX_Vcvttpd2qq_xmm_k1z_xmmm128b64),
];
pub const FLOAT_TO_UNSIGNED: [Family; 2] =
    [all(INVALID, EVEX_Vcvttps2udq_xmm_k1z_xmmm128b32), all(INVALID, EVEX_Vcvttpd2uqq_xmm_k1z_xmmm128b64)];
pub const I32_TO_ONE_FLOAT: [Family; 2] = [
    one(VEX_Vcvtsi2ss_xmm_xmm_rm32, EVEX_Vcvtsi2ss_xmm_xmm_rm32_er),
    one(VEX_Vcvtsi2sd_xmm_xmm_rm32, EVEX_Vcvtsi2sd_xmm_xmm_rm32_er),
];
pub const I64_TO_ONE_FLOAT: [Family; 2] = [
    one(VEX_Vcvtsi2ss_xmm_xmm_rm64, EVEX_Vcvtsi2ss_xmm_xmm_rm64_er),
    one(VEX_Vcvtsi2sd_xmm_xmm_rm64, EVEX_Vcvtsi2sd_xmm_xmm_rm64_er),
];
pub const RESIZE_ONE_FLOAT: [Family; 2] = [
    one(VEX_Vcvtsd2ss_xmm_xmm_xmmm64, EVEX_Vcvtsd2ss_xmm_k1z_xmm_xmmm64_er),
    one(VEX_Vcvtss2sd_xmm_xmm_xmmm32, EVEX_Vcvtss2sd_xmm_k1z_xmm_xmmm32_sae),
];

// Any lanes.
pub const MOVE: Family = all(VEX_Vmovaps_xmm_xmmm128, EVEX_Vmovaps_xmm_k1z_xmmm128);
pub const STORE_PAST_CACHES: Family = all(VEX_Vmovntps_m128_xmm, EVEX_Vmovntps_m128_xmm);
pub const AND: Family = all(VEX_Vpand_xmm_xmm_xmmm128, EVEX_Vpandd_xmm_k1z_xmm_xmmm128b32);
pub const AND_NOT: Family = all(VEX_Vpandn_xmm_xmm_xmmm128, EVEX_Vpandnd_xmm_k1z_xmm_xmmm128b32);
pub const OR: Family = all(VEX_Vpor_xmm_xmm_xmmm128, EVEX_Vpord_xmm_k1z_xmm_xmmm128b32);
pub const XOR: Family = all(VEX_Vpxor_xmm_xmm_xmmm128, EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32);
pub const TEST: Family = all(VEX_Vptest_xmm_xmmm128, INVALID);
pub const MUL_LOW_HALVES: Family = all(VEX_Vpmuludq_xmm_xmm_xmmm128, EVEX_Vpmuludq_xmm_k1z_xmm_xmmm128b64);

// Shuffles.
pub const SHUFFLE_WORDS: Family = all(VEX_Vpshufd_xmm_xmmm128_imm8, EVEX_Vpshufd_xmm_k1z_xmmm128b32_imm8);
pub const SHUFFLE_BYTES: Family = all(VEX_Vpshufb_xmm_xmm_xmmm128, EVEX_Vpshufb_xmm_k1z_xmm_xmmm128);
pub const PACK_TO_16: Family = all(VEX_Vpackusdw_xmm_xmm_xmmm128, INVALID);
pub const PACK_TO_8: Family = all(VEX_Vpackuswb_xmm_xmm_xmmm128, INVALID);
pub const SHUFFLE_BLOCKS: Family = wide(INVALID, EVEX_Vshufi64x2_ymm_k1z_ymm_ymmm256b64_imm8);
pub const PERMUTE: Family = wide(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_ymm_k1z_ymm_ymmm256b32);
pub const PERMUTE_TWO: Family = all(INVALID, EVEX_Vpermt2d_xmm_k1z_xmm_xmmm128b32);
pub const BLEND_WORDS: Family = all(VEX_Vpblendd_xmm_xmm_xmmm128_imm8, INVALID);
pub const ZIP_32: Family = all(VEX_Vpunpckldq_xmm_xmm_xmmm128, EVEX_Vpunpckldq_xmm_k1z_xmm_xmmm128b32);
pub const ZIP_64: Family = all(VEX_Vpunpcklqdq_xmm_xmm_xmmm128, EVEX_Vpunpcklqdq_xmm_k1z_xmm_xmmm128b64);
pub const EXTRACT_128: Family = wide(VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti32x4_xmmm128_k1z_ymm_imm8);
pub const EXTRACT_256: Family = one(INVALID, EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8);
pub const INSERT_128: Family = wide(VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti32x4_ymm_k1z_ymm_xmmm128_imm8);
pub const INSERT_256: Family = one(INVALID, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8);

// Changes of width. The width of the instruction is that of its wider side.
pub const S8_TO_32: Family = all(VEX_Vpmovsxbd_xmm_xmmm32, EVEX_Vpmovsxbd_xmm_k1z_xmmm32);
pub const U8_TO_32: Family = all(VEX_Vpmovzxbd_xmm_xmmm32, EVEX_Vpmovzxbd_xmm_k1z_xmmm32);
pub const S16_TO_32: Family = all(VEX_Vpmovsxwd_xmm_xmmm64, EVEX_Vpmovsxwd_xmm_k1z_xmmm64);
pub const U16_TO_32: Family = all(VEX_Vpmovzxwd_xmm_xmmm64, EVEX_Vpmovzxwd_xmm_k1z_xmmm64);
pub const S32_TO_64: Family = all(VEX_Vpmovsxdq_xmm_xmmm64, EVEX_Vpmovsxdq_xmm_k1z_xmmm64);
pub const U32_TO_64: Family = all(VEX_Vpmovzxdq_xmm_xmmm64, EVEX_Vpmovzxdq_xmm_k1z_xmmm64);
pub const TRUNCATE_TO_8: Family = all(INVALID, EVEX_Vpmovdb_xmmm32_k1z_xmm);
pub const TRUNCATE_TO_16: Family = all(INVALID, EVEX_Vpmovdw_xmmm64_k1z_xmm);
pub const F16_TO_F32: Family = all(VEX_Vcvtph2ps_xmm_xmmm64, EVEX_Vcvtph2ps_xmm_k1z_xmmm64);
pub const F32_TO_F16: Family = all(VEX_Vcvtps2ph_xmmm64_xmm_imm8, EVEX_Vcvtps2ph_xmmm64_k1z_xmm_imm8);
pub const F32_TO_F64: Family = all(VEX_Vcvtps2pd_xmm_xmmm64, EVEX_Vcvtps2pd_xmm_k1z_xmmm64b32);
pub const F64_TO_F32: Family = all(VEX_Vcvtpd2ps_xmm_xmmm128, EVEX_Vcvtpd2ps_xmm_k1z_xmmm128b64);
pub const S32_TO_F64: Family = all(VEX_Vcvtdq2pd_xmm_xmmm64, EVEX_Vcvtdq2pd_xmm_k1z_xmmm64b32);
pub const F64_TO_S32: Family = all(VEX_Vcvttpd2dq_xmm_xmmm128, EVEX_Vcvttpd2dq_xmm_k1z_xmmm128b64);
pub const S64_TO_F32: Family = all(INVALID, EVEX_Vcvtqq2ps_xmm_k1z_xmmm128b64);
pub const U64_TO_F32: Family = all(INVALID, EVEX_Vcvtuqq2ps_xmm_k1z_xmmm128b64);
pub const ONE_F64_TO_S64: Family = one(VEX_Vcvttsd2si_r64_xmmm64, EVEX_Vcvttsd2si_r64_xmmm64_sae);
