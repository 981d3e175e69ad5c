//! Random rows, for testing kernels and for timing shapes whose weights are not at hand.

use half::{bf16, f16};

use crate::Format;

/// The root mean square of the weights.
const SIZE: f32 = 0.05;

impl Format {
    /// A row of `columns` weights of about 0.05, which depends only on `seed`.
    ///
    /// Codes and group scales take every bit pattern, even those that no quantiser writes; block scales take both signs.
    pub fn random_row(self, columns: usize, seed: u64) -> Vec<u8> {
        let mut random = SplitMix(seed);
        let mut row = vec![0; self.row_bytes(columns)];
        for block in row.chunks_exact_mut(self.block_bytes()) {
            self.random_block(block, &mut random);
        }
        row
    }

    fn random_block(self, block: &mut [u8], random: &mut SplitMix) {
        let uniform = random.signed_unit();
        let weight = uniform * SIZE * 3f32.sqrt();
        // Where `d` lies; the spread of the weights when it is 1; and the `m / d` that centres them on zero.
        let (at, spread, centre) = match self {
            Self::F32 => return block.copy_from_slice(&weight.to_le_bytes()),
            Self::F16 => return block.copy_from_slice(&f16::from_f32(weight).to_le_bytes()),
            Self::BF16 => return block.copy_from_slice(&bf16::from_f32(weight).to_le_bytes()),
            Self::Q4_0 => (0, 4.6, None),
            Self::Q4_1 => (0, 4.6, Some(-7.5)),
            Self::Q5_0 => (0, 9.2, None),
            Self::Q5_1 => (0, 9.2, Some(-15.5)),
            Self::Q8_0 => (0, 74.0, None),
            Self::Q2_K => (80, 14.0, Some(1.5)),
            Self::Q3_K => (108, 43.0, None),
            Self::Q4_K => (0, 258.0, Some(7.5)),
            Self::Q5_K => (0, 525.0, Some(15.5)),
            Self::Q6_K => (208, 1370.0, None),
            Self::IQ4_NL => (0, 68.0, None),
            Self::IQ4_XS => (0, 1260.0, None),
            Self::IQ1_S => (0, 7.3, None),
            Self::IQ2_XXS | Self::IQ2_XS | Self::IQ2_S => (0, 55.0, None),
            Self::IQ3_XXS | Self::IQ3_S => (0, 150.0, None),
            Self::IQ1_M => {
                block.fill_with(|| random.next() as u8);
                // The last four bits are the highest of `d`.
                return block[55] = block[55] & 0x8f | 0x10;
            }
            Self::MXFP4 => {
                block.fill_with(|| random.next() as u8);
                return block[0] = 120 + block[0] % 3;
            }
        };
        for bytes in block.chunks_mut(8) {
            bytes.copy_from_slice(&random.next().to_le_bytes()[..bytes.len()]);
        }
        let d = (uniform + 0.5f32.copysign(uniform)) * SIZE / spread;
        block[at..][..2].copy_from_slice(&f16::from_f32(d).to_le_bytes());
        if let Some(centre) = centre {
            let m = d * centre * (1.0 + 0.1 * random.signed_unit());
            block[at + 2..][..2].copy_from_slice(&f16::from_f32(m).to_le_bytes());
        }
    }
}

/// SplitMix64, so that no release of a library can change the rows that a seed gives.
struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    fn signed_unit(&mut self) -> f32 {
        self.next() as i32 as f32 / 2f32.powi(31)
    }
}
