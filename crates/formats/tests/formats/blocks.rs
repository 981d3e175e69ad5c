use crate::{BLOCKS, fails};
use std::fs;
use vicugna_formats::{Array, Format, Strings, Unstorable, gguf};

#[test]
fn every_format_has_the_values_that_the_gguf_package_gives() {
    let file = gguf::open(BLOCKS).unwrap();
    for format in &Format::ALL[1..] {
        let tensor = file.tensor(&format.to_string()).unwrap();
        assert_eq!((tensor.format(), tensor.shape()), (*format, &[2, 256][..]));
        assert_eq!(tensor.to_f32(), file.tensor(&format!("{format}.values")).unwrap().to_f32(), "{format}");
    }
}

#[test]
fn metadata_is_read_as_any_type_that_holds_it() {
    let metadata = gguf::open(BLOCKS).unwrap().metadata;
    assert_eq!(metadata.get::<usize>("u8").unwrap(), 200);
    assert_eq!(metadata.get::<f32>("i16").unwrap(), -300.0);
    assert_eq!(metadata.get::<u64>("u64").unwrap(), 1 << 40);
    assert_eq!(metadata.get::<f64>("f64").unwrap(), 0.1);
    assert!(metadata.get::<bool>("bool").unwrap());
    assert!(metadata.get::<&Strings>("strings").unwrap().iter().eq(["", "🦀"]));
    assert_eq!(metadata.get::<&Array>("nested").unwrap().len(), 2);
    fails(metadata.get::<u32>("u64"), &["`u64`", "32-bit", "1099511627776"]);
    fails(metadata.get::<usize>("i16"), &["`i16`", "unsigned"]);
    fails(metadata.get::<usize>("absent"), &["`absent`"]);
}

#[test]
fn the_writer_gives_the_gguf_packages_bytes_even_over_its_own_input() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.gguf");
    fs::copy(BLOCKS, &path).unwrap();
    gguf::write(&gguf::open(&path).unwrap(), &path).unwrap();
    assert!(fs::read(&path).unwrap() == fs::read(BLOCKS).unwrap());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

const WRITTEN: [(Format, f32); 8] = [
    (Format::Q4_0, 16.0),
    (Format::Q4_1, 16.0),
    (Format::Q4_K, 16.0),
    (Format::Q5_0, 32.0),
    (Format::Q5_1, 32.0),
    (Format::Q5_K, 32.0),
    (Format::Q6_K, 64.0),
    (Format::Q8_0, 255.0),
];

fn round_trip(format: Format, weights: &[f32]) -> Vec<f32> {
    let (mut bytes, mut values) = (vec![0; format.row_bytes(weights.len())], vec![0.0; weights.len()]);
    format.quantize(weights, &mut bytes).unwrap();
    format.dequantize(&bytes, &mut values);
    values
}

/// Rounding uniform values to even steps leaves an error of a step over √12.
#[test]
fn quantising_loses_no_more_than_even_steps_would() {
    for ((format, levels), size) in WRITTEN.into_iter().flat_map(|case| [(case, 0.02), (case, 3000.0)]) {
        let weights: Vec<f32> =
            (0..2048u32).map(|at| at.pow(2).wrapping_mul(2_654_435_761).cast_signed() as f32).collect();
        let weights: Vec<f32> = weights.into_iter().map(|weight| weight / 2f32.powi(31) * size).collect();
        let squares =
            round_trip(format, &weights).into_iter().zip(&weights).map(|(got, weight)| (got - weight).powi(2));
        let (error, step) = ((squares.sum::<f32>() / 2048.0).sqrt(), 2.0 * size / (levels - 1.0));
        assert!(error < step / 12f32.sqrt() * 1.05, "{format} at {size}: {error} for steps of {step}");
    }
}

#[test]
fn flat_and_tiny_rows_survive_quantising() {
    for (format, _) in WRITTEN {
        for weight in [0.0f32, 1e-30, -0.25, 0.25] {
            let values = round_trip(format, &[weight; 256]);
            assert!(values.iter().all(|value| (value - weight).abs() <= 1e-3), "{format}: {weight} as {}", values[0]);
        }
    }
}

#[test]
fn weights_that_a_format_cannot_hold_are_refused() {
    let quantize = |weight| Format::Q8_0.quantize(&[weight; 32], &mut [0; 34]);
    assert_eq!(quantize(f32::INFINITY), Err(Unstorable::NotFinite(f32::INFINITY)));
    assert_eq!(quantize(1e9), Err(Unstorable::TooLarge(1e9, Format::Q8_0)));
}
