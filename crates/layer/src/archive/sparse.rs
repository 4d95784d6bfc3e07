//! The maps of sparse files: GNU's old form, and its three PAX forms.

use std::io::{self, BufRead, Read};

use tar::{GnuExtSparseHeader, GnuHeader, GnuSparseHeader, Header};

use super::pax::{Records, number};
use super::{Archive, BLOCK};
use crate::refusal;

const MAX_EXTENTS: u64 = 1 << 20;

/// A part of a file that is no hole.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub length: u64,
}

impl<R: Read> Archive<R> {
    /// The file's real size and its extents, or `None` if it is not sparse.
    pub(super) fn sparse_map(
        &mut self,
        header: &Header,
        records: &mut Records,
    ) -> io::Result<Option<(u64, Vec<Extent>)>> {
        let (size, numbers) = match records.sparse_size {
            _ if header.entry_type().is_gnu_sparse() => {
                let header = header.as_gnu().ok_or_else(damaged)?;
                (header.real_size()?, self.map_in_headers(header)?)
            }
            Some(size) if records.map_is_in_content => (size, self.map_in_content()?),
            Some(size) => (size, std::mem::take(&mut records.sparse_map)),
            None => return Ok(None),
        };
        let (mut extents, mut end, mut stored) = (Vec::new(), 0, 0);
        for &[offset, length] in numbers.as_chunks().0 {
            let next = offset.checked_add(length);
            end = next
                .filter(|next| offset >= end && *next <= size)
                .ok_or_else(damaged)?;
            stored += length;
            extents.push(Extent { offset, length });
        }
        if stored != self.unread {
            return Err(damaged());
        }
        Ok(Some((size, extents)))
    }

    fn map_in_headers(&mut self, header: &GnuHeader) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        let mut add = |slots: &[GnuSparseHeader]| {
            for slot in slots.iter().filter(|slot| !slot.is_empty()) {
                numbers.extend([slot.offset()?, slot.length()?]);
            }
            io::Result::Ok(())
        };
        add(&header.sparse)?;
        let (mut goes_on, mut slots) = (header.is_extended(), 0);
        while goes_on {
            let mut more = GnuExtSparseHeader::new();
            self.block(more.as_mut_bytes())?;
            add(&more.sparse)?;
            slots += more.sparse.len() as u64;
            check_count(slots)?;
            goes_on = more.is_extended();
        }
        Ok(numbers)
    }

    /// A count and then the pairs, a number a line, padded to a whole block.
    fn map_in_content(&mut self) -> io::Result<Vec<u64>> {
        let before = self.unread;
        let mut next = || {
            let mut line = Vec::new();
            self.take(21).read_until(b'\n', &mut line)?;
            line.strip_suffix(b"\n")
                .and_then(number)
                .ok_or_else(damaged)
        };
        let count = next()?;
        check_count(count)?;
        let numbers = (0..2 * count).map(|_| next()).collect::<io::Result<_>>()?;
        let padding = (before - self.unread).wrapping_neg() % BLOCK;
        io::copy(&mut self.take(padding), &mut io::sink())?;
        Ok(numbers)
    }
}

fn check_count(extents: u64) -> io::Result<()> {
    if extents > MAX_EXTENTS {
        return Err(refusal(format!(
            "a sparse file has over {MAX_EXTENTS} parts"
        )));
    }
    Ok(())
}

fn damaged() -> io::Error {
    refusal("a sparse file's map is damaged")
}
