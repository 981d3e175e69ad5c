//! Finds the parts of a split model, named `NAME-00001-of-00003.gguf` and so on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::header::Part;
use crate::{Fault, Result};

pub(super) const KEYS: [&str; 3] = [INDEX, COUNT, TENSOR_COUNT];
const INDEX: &str = "split.no";
const COUNT: &str = "split.count";
const TENSOR_COUNT: &str = "split.tensors.count";

/// Reads every part of the model that `path` belongs to, in order. There is at least one.
pub(super) fn read_parts(path: &Path) -> Result<Vec<Part>> {
    let given = Part::read(path)?;
    let parts = match place_of(&given)? {
        (_, 0 | 1) => vec![given],
        (number, count) => (1..=count).map(|other| read_sibling(path, number, other, count)).collect::<Result<_>>()?,
    };
    check_tensors(&parts)?;
    Ok(parts)
}

/// The part's number, from 1, and the count of parts.
fn place_of(part: &Part) -> Result<(usize, usize)> {
    Ok((stated(part, INDEX)?.unwrap_or(0).saturating_add(1), stated(part, COUNT)?.unwrap_or(1)))
}

fn stated(part: &Part, key: &str) -> Result<Option<usize>> {
    part.metadata.optional(key).map_err(|error| Fault::from(error).at(part.mapping.path()))
}

fn read_sibling(given: &Path, given_number: usize, number: usize, count: usize) -> Result<Part> {
    let path = sibling_path(given, given_number, number, count)?;
    if let Ok(false) = path.try_exists() {
        return Err(Fault::AbsentPart { part: number, count }.at(&path));
    }
    let part = Part::read(&path)?;
    match place_of(&part)? {
        place if place == (number, count) => Ok(part),
        (found, of) => Err(Fault::Invalid(format!("it holds part {found} of {of}, not {number} of {count}")).at(&path)),
    }
}

/// Links are not followed: in a download cache, only the link carries the name.
fn sibling_path(given: &Path, given_number: usize, number: usize, count: usize) -> Result<PathBuf> {
    let mark = |number: usize| format!("-{number:05}-of-{count:05}");
    let name = given.file_name().unwrap_or_default().to_string_lossy();
    let Some((before, after)) = name.rsplit_once(&mark(given_number)) else {
        let problem = format!(
            "it is part {given_number} of {count} of a split model, so its name must end in `{}.gguf`",
            mark(given_number)
        );
        return Err(Fault::Invalid(problem).at(given));
    };
    Ok(given.with_file_name(format!("{before}{}{after}", mark(number))))
}

fn check_tensors(parts: &[Part]) -> Result<()> {
    let mut names = HashSet::new();
    for part in parts {
        if let Some(twin) = part.tensors.iter().find(|tensor| !names.insert(&tensor.name)) {
            return Err(Fault::Invalid(format!("tensor `{}` appears twice", twin.name)).at(part.mapping.path()));
        }
    }
    match stated(&parts[0], TENSOR_COUNT)? {
        Some(count) if parts.len() > 1 && count != names.len() => {
            let problem = format!("the model has {count} tensors, but its parts hold {}", names.len());
            Err(Fault::Invalid(problem).at(parts[0].mapping.path()))
        }
        _ => Ok(()),
    }
}
