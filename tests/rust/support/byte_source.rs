//! Random choices that a sequence of bytes determines.

/// Draws choices from `bytes` and, once they are exhausted, from a generator that they seeded.
pub struct ByteSource<'a> {
    bytes: &'a [u8],
    state: u64,
}

impl<'a> ByteSource<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, state: 1 }
    }

    fn draw_byte(&mut self) -> usize {
        let input_byte = self.bytes.split_off_first().copied();
        self.state = (self.state ^ u64::from(input_byte.unwrap_or(0)))
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        input_byte.unwrap_or((self.state >> 56) as u8).into()
    }

    pub fn draw_below(&mut self, limit: usize) -> usize {
        (if limit > 64 { self.draw_byte() << 8 } else { 0 } | self.draw_byte()) % limit
    }

    pub fn draw_one_in(&mut self, count: usize) -> bool {
        self.draw_below(count) == count - 1
    }

    /// A uniform value between -1 and 1 that is never 0, and uses the whole mantissa.
    pub fn draw_uniform(&mut self) -> f64 {
        (self.draw_below(60_000) as f64 - 29_999.5) / 30_000.0
    }

    pub fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.draw_below(options.len())]
    }
}
