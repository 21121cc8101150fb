//! The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", with the counters
//! dealt out as XLA deals them.

use pjrt_cpu_ir::{Dims, Literal, Result, RngAlgorithm, Shape, ensure};

use crate::index::{ravel, unravel};

fn three_fry(key: u64, counter: u64) -> [u32; 2] {
    const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, low ^ high ^ 0x1BD1_1BDA];
    let (mut a, mut b) = ((counter as u32).wrapping_add(low), ((counter >> 32) as u32).wrapping_add(high));
    for round in 0..20 {
        a = a.wrapping_add(b);
        b = b.rotate_left(ROTATIONS[round % 8]) ^ a;
        if round % 4 == 3 {
            let injection = round / 4 + 1;
            a = a.wrapping_add(keys[injection % 3]);
            b = b.wrapping_add(keys[(injection + 1) % 3]).wrapping_add(injection as u32);
        }
    }
    [a, b]
}

fn philox(key: u64, counter: u128) -> [u32; 4] {
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    let (mut low, mut high) = (key as u32, (key >> 32) as u32);
    for _ in 0..10 {
        let (a, b) = (u64::from(words[0]) * 0xD251_1F53, u64::from(words[2]) * 0xCD9E_8D57);
        words = [(b >> 32) as u32 ^ words[1] ^ low, b as u32, (a >> 32) as u32 ^ words[3] ^ high, a as u32];
        (low, high) = (low.wrapping_add(0x9E37_79B9), high.wrapping_add(0xBB67_AE85));
    }
    words
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// Fills an array from ThreeFry, and moves the counter on.
fn fill_three_fry(state: &mut [u64], shape: &Shape) -> Vec<u64> {
    let block = |offset: usize| three_fry(state[0], state[1].wrapping_add(offset as u64));
    let (used, values) = if shape.element.bits() == 64 {
        (shape.count(), (0..shape.count()).map(block).map(|[low, high]| join(low, high)).collect())
    } else {
        // Neighbours along the first even axis, or else the first longest, share a block.
        let dims = if shape.rank() == 0 { Dims::from_slice(&[1]) } else { shape.dims.clone() };
        let longest = || dims.iter().position(|size| Some(size) == dims.iter().max());
        let axis = dims.iter().position(|size| size % 2 == 0).or_else(longest).unwrap_or(0);
        let mut halved = dims.clone();
        halved[axis] = dims[axis].div_ceil(2);
        let value = |position| {
            let mut at = unravel(&dims, position);
            let word = at[axis] % 2;
            at[axis] /= 2;
            u64::from(block(ravel(&halved, &at))[word])
        };
        (halved.iter().product(), (0..shape.count()).map(value).collect())
    };
    state[1] = state[1].wrapping_add(used as u64);
    values
}

/// Fills an array from Philox, and moves the counter on. A state of two words lends its key to the counter.
fn fill_philox(state: &mut [u64], shape: &Shape) -> Vec<u64> {
    let key = state[0];
    let counter = u128::from(state[1]) | u128::from(*state.get(2).unwrap_or(&key)) << 64;
    let word = |at: usize| philox(key, counter.wrapping_add(at as u128 / 4))[at % 4];
    let wide = shape.element.bits() == 64;
    let next = counter.wrapping_add(shape.count().div_ceil(if wide { 2 } else { 4 }) as u128);
    state.iter_mut().skip(1).zip([next as u64, (next >> 64) as u64]).for_each(|(slot, word)| *slot = word);
    (0..shape.count()).map(|at| if wide { join(word(2 * at), word(2 * at + 1)) } else { word(at).into() }).collect()
}

pub fn generate(algorithm: RngAlgorithm, state: &Literal, shape: &Shape) -> Result<Vec<Literal>> {
    let mut words: Vec<u64> = state.bytes().as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
    ensure!(words.len() >= 2, "the state of rng_bit_generator needs two 64-bit words, but is {}", state.shape());
    let values = match algorithm {
        RngAlgorithm::ThreeFry => fill_three_fry(&mut words, shape),
        RngAlgorithm::Philox | RngAlgorithm::Default => fill_philox(&mut words, shape),
    };
    let mask = u64::MAX >> 64u32.saturating_sub(shape.element.bits());
    Ok(vec![
        Literal::from_bytes(state.shape().clone(), words.iter().flat_map(|word| word.to_le_bytes()).collect())?,
        Literal::from_bits_fn(shape.clone(), |position| (values[position] & mask).into()),
    ])
}

#[cfg(test)]
mod tests {
    #[test]
    fn generators_give_the_published_known_answers() {
        assert_eq!(super::three_fry(0, 0), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(super::three_fry(u64::MAX, u64::MAX), [0x1cb9_96fc, 0xbb00_2be7]);
        assert_eq!(super::philox(0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    }
}
