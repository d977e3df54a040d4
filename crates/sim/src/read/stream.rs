//! Files and streams to bytes, within a bound.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Problem;

/// Over 25 KiB for each of the 150,000 pods that Kubernetes supports.
const LARGEST_INPUT: u64 = 4 << 30;

pub(crate) fn file(path: &Path) -> Result<Vec<u8>, Problem> {
    let file = File::open(path).map_err(Problem::Io)?;
    match file.metadata().map_err(Problem::Io)?.len() {
        size if size > LARGEST_INPUT => Err(Problem::TooLarge { limit: LARGEST_INPUT }),
        size => bounded(file, Vec::with_capacity(size.try_into().unwrap_or_default()), LARGEST_INPUT),
    }
}

pub(crate) fn all_of(stream: impl Read) -> Result<Vec<u8>, Problem> {
    bounded(stream, Vec::new(), LARGEST_INPUT)
}

fn bounded(stream: impl Read, mut bytes: Vec<u8>, limit: u64) -> Result<Vec<u8>, Problem> {
    let size = stream.take(limit + 1).read_to_end(&mut bytes).map_err(Problem::Io)?;
    if size as u64 > limit { Err(Problem::TooLarge { limit }) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_read_up_to_the_limit_and_an_endless_one_is_refused() {
        assert_eq!(bounded(&b"abc"[..], Vec::new(), 3).unwrap(), b"abc");
        assert!(matches!(bounded(std::io::repeat(b'a'), Vec::new(), 3), Err(Problem::TooLarge { limit: 3 })));
    }
}
