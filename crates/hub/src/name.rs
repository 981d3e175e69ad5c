//! The names that become parts of paths and addresses, and what each may hold.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The hub's own limit on an owner's or a repository's name.
const LONGEST_PART: usize = 96;
const LONGEST_REVISION: usize = 200;
pub(crate) const MAIN: &str = "main";

/// `owner/repo[@revision][:quant]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelName {
    repository: String,
    /// `None` for the main branch.
    revision: Option<String>,
    quant: Option<String>,
}

impl ModelName {
    /// `owner/repo`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag after the colon, in capitals.
    pub fn quant(&self) -> Option<&str> {
        self.quant.as_deref()
    }

    /// A branch, a tag or a commit's whole hash.
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or(MAIN)
    }

    /// Whether it is just `owner/repo`, which could also be a path.
    pub fn is_bare(&self) -> bool {
        self.revision.is_none() && self.quant.is_none()
    }

    /// Its repository at another revision, and with another tag.
    pub(crate) fn with(&self, revision: &str, quant: Option<&str>) -> Option<Self> {
        let tag = quant.map(|quant| format!(":{quant}")).unwrap_or_default();
        format!("{}@{revision}{tag}", self.repository).parse().ok().filter(|name: &Self| name.revision() == revision)
    }
}

impl FromStr for ModelName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let invalid = |reason| Error::Name { name: name.to_owned(), reason };
        let trimmed = name.trim();
        // The revision and the tag may come in either order.
        let after =
            |sign, other| trimmed.split_once(sign).map(|(_, rest)| rest.split_once(other).map_or(rest, |(own, _)| own));
        let (revision, quant) = (after('@', ':'), after(':', '@'));
        let repository = trimmed.split(['@', ':']).next().unwrap_or_default();
        if ['@', ':'].into_iter().any(|sign| trimmed.matches(sign).count() > 1) {
            return Err(invalid("it has two revisions or two tags"));
        }
        let is_plain = |revision: &str| revision.len() <= LONGEST_REVISION && !revision.contains(char::is_whitespace);
        if revision.is_some_and(|revision| !is_plain(revision) || !stays_inside(revision)) {
            return Err(invalid("its revision is no branch, tag or commit"));
        }
        let (owner, repo) = repository.split_once('/').ok_or_else(|| invalid("it needs an owner before a slash"))?;
        if ![owner, repo].into_iter().chain(quant).all(is_name_part) {
            return Err(invalid(
                "each part is 1 to 96 letters, digits, `_`, `-` or `.`, with no `-` or `.` doubled or at an end",
            ));
        }
        let revision = revision.filter(|&revision| revision != MAIN).map(|revision| {
            Some(revision.to_ascii_lowercase()).filter(|hash| is_hash(hash)).unwrap_or_else(|| revision.to_owned())
        });
        Ok(Self { repository: repository.to_owned(), revision, quant: quant.map(str::to_ascii_uppercase) })
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        self.revision.iter().try_for_each(|revision| write!(f, "@{revision}"))?;
        self.quant.iter().try_for_each(|quant| write!(f, ":{quant}"))
    }
}

/// The hub's rule. It bars `--`, which stands for the slash in the cache's folder names.
fn is_name_part(part: &str) -> bool {
    (1..=LONGEST_PART).contains(&part.len())
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && part.trim_matches(['-', '.']) == part
        && !part.contains("--")
        && !part.contains("..")
}

/// Whether `text` is a SHA-1 or a SHA-256 as the hub writes them.
pub(crate) fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether `path` stays inside the folder that it is joined to, on every system, and is safe to print.
pub(crate) fn stays_inside(path: &str) -> bool {
    // Windows drops trailing dots and spaces, so `.. ` climbs as `..` does.
    !path.contains(|c: char| c.is_control() || c == '\\' || c == ':')
        && path.split('/').all(|part| !part.trim_end_matches(['.', ' ']).is_empty())
}
