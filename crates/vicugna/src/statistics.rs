//! Means, their spread, and percentiles.

/// A running mean and variance, by Welford's method, which does not cancel when the spread is small.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        let distance = value - self.mean;
        self.count += 1.0;
        self.mean += distance / self.count;
        self.squares += distance * (value - self.mean);
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The sample's standard deviation, or zero for a single value.
    pub fn deviation(&self) -> f64 {
        (self.squares / (self.count - 1.0).max(1.0)).sqrt()
    }

    /// The standard error of the mean.
    pub fn error(&self) -> f64 {
        self.deviation() / self.count.sqrt()
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

/// The value below which `fraction` of a sorted list lies, interpolated between neighbours.
pub fn percentile(sorted: &[f64], fraction: f64) -> f64 {
    let place = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

#[cfg(test)]
mod tests {
    use super::{Moments, percentile};

    #[test]
    fn a_large_offset_does_not_cancel_the_spread() {
        let moments: Moments = [4.0, 7.0, 13.0, 16.0].into_iter().map(|value| value + 1e12).collect();
        assert_eq!((moments.mean(), moments.deviation()), (1e12 + 10.0, 30f64.sqrt()));
    }

    #[test]
    fn percentiles_interpolate() {
        let at = |fraction| percentile(&[1.0, 2.0, 4.0, 8.0], fraction);
        assert_eq!([at(0.0), at(0.5), at(0.75), at(1.0)], [1.0, 3.0, 5.0, 8.0]);
    }
}
