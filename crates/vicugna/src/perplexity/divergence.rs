//! How far a model's predictions lie from a base model's, in llama-perplexity's words and layout.

use super::base::Row;
use super::softmax::Softmax;
use crate::statistics::{Moments, percentile};

/// The two models' predictions of one token.
pub struct Comparison {
    surprise: f64,
    base_surprise: f64,
    divergence: f64,
    same_top: bool,
}

impl Comparison {
    pub fn new(prediction: &Softmax, base: &Row, token: usize) -> Self {
        Self {
            surprise: prediction.surprise(token),
            base_surprise: base.surprise(token),
            divergence: base.divergence(prediction),
            same_top: prediction.likeliest() == base.likeliest(),
        }
    }
}

/// An estimate and its standard error.
type Estimate = (f64, f64);

#[derive(Default)]
pub struct Divergence {
    surprise: Moments,
    base_surprise: Moments,
    log_ratio: Moments,
    divergence: Moments,
    /// Of the change in the right token's probability, in percent.
    change_squared: Moments,
    same_top_percent: Moments,
    divergences: Vec<f64>,
    changes: Vec<f64>,
}

impl Divergence {
    pub const HEADING: &str = "chunk             PPL               ln(PPL(Q)/PPL(base))          KL Divergence              \
        Δp RMS            Same top p\n";

    pub fn add(&mut self, token: &Comparison) {
        let change = 100.0 * ((-token.surprise).exp() - (-token.base_surprise).exp());
        self.surprise.add(token.surprise);
        self.base_surprise.add(token.base_surprise);
        self.log_ratio.add(token.surprise - token.base_surprise);
        self.divergence.add(token.divergence);
        self.change_squared.add(change * change);
        self.same_top_percent.add(if token.same_top { 100.0 } else { 0.0 });
        self.divergences.push(token.divergence);
        self.changes.push(change);
    }

    /// The estimates after `chunks` chunks, as a line under [`Self::HEADING`].
    pub fn line(&self, chunks: usize) -> String {
        format!(
            "{chunks:4}    {}    {}    {}    {} %    {} %\n",
            show(exponential(&self.surprise), 9, 4),
            show(mean(&self.log_ratio), 10, 5),
            show(mean(&self.divergence), 10, 5),
            show(self.change_rms(), 6, 3),
            show(mean(&self.same_top_percent), 6, 3),
        )
    }

    pub fn summary(mut self) -> String {
        let (ours, base) = (exponential(&self.surprise), exponential(&self.base_surprise));
        let errors = [self.surprise, self.base_surprise, self.log_ratio].map(|moments| moments.error());
        let covariance = (errors[0].powi(2) + errors[1].powi(2) - errors[2].powi(2)) / 2.0;
        let difference_variance = ours.1.powi(2) + base.1.powi(2) - 2.0 * ours.0 * base.0 * covariance;
        let wide = |estimate| show(estimate, 10, 6);
        let percent = |(value, error): Estimate| format!("{value:6.3} ± {error:5.3} %");
        let mut lines = vec![
            "\n====== Perplexity statistics ======".to_owned(),
            format!("Mean PPL(Q)                   : {}", wide(ours)),
            format!("Mean PPL(base)                : {}", wide(base)),
            format!("Cor(ln(PPL(Q)), ln(PPL(base))): {:6.2}%", 100.0 * covariance / (errors[0] * errors[1])),
            format!("Mean ln(PPL(Q)/PPL(base))     : {}", wide(mean(&self.log_ratio))),
            format!("Mean PPL(Q)/PPL(base)         : {}", wide(exponential(&self.log_ratio))),
            format!("Mean PPL(Q)-PPL(base)         : {}", wide((ours.0 - base.0, difference_variance.max(0.0).sqrt()))),
            "\n====== KL divergence statistics ======".to_owned(),
            format!("Mean    KLD: {}", wide(mean(&self.divergence))),
        ];
        let spread =
            percentiles(&mut self.divergences, &[100.0, 99.9, 99.0, 95.0, 90.0, 50.0, 10.0, 5.0, 1.0, 0.1, 0.0]);
        lines.extend(spread.map(|(label, value)| format!("{label} KLD: {value:10.6}")));
        lines.push("\n====== Token probability statistics ======".to_owned());
        lines.push(format!("Mean    Δp: {}", percent(mean(&self.changes.iter().copied().collect()))));
        let percents = &[100.0, 99.9, 99.0, 95.0, 90.0, 75.0, 50.0, 25.0, 10.0, 5.0, 1.0, 0.1, 0.0];
        lines
            .extend(percentiles(&mut self.changes, percents).map(|(label, value)| format!("{label} Δp: {value:6.3}%")));
        lines.push(format!("RMS Δp    : {}", percent(self.change_rms())));
        lines.push(format!("Same top p: {}\n", percent(mean(&self.same_top_percent))));
        lines.join("\n")
    }

    fn change_rms(&self) -> Estimate {
        let rms = self.change_squared.mean().sqrt();
        (rms, self.change_squared.error() / (2.0 * rms).max(f64::MIN_POSITIVE))
    }
}

fn mean(moments: &Moments) -> Estimate {
    (moments.mean(), moments.error())
}

/// `e^mean`, which for surprises is the perplexity.
pub fn exponential(moments: &Moments) -> Estimate {
    (moments.mean().exp(), moments.mean().exp() * moments.error())
}

fn show((value, error): Estimate, width: usize, digits: usize) -> String {
    format!("{value:width$.digits$} ± {error:width$.digits$}")
}

fn percentiles(values: &mut [f64], percents: &[f64]) -> impl Iterator<Item = (String, f64)> {
    values.sort_by(f64::total_cmp);
    percents.iter().map(|&percent| {
        let label = match percent {
            100.0 => "Maximum".to_owned(),
            50.0 => "Median ".to_owned(),
            0.0 => "Minimum".to_owned(),
            _ => format!("{percent:4.1}%  "),
        };
        (label, percentile(values, percent / 100.0))
    })
}
