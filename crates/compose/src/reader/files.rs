//! Reads each file once, as text.

use std::rc::Rc;

use super::Reader;
use crate::Found;
use crate::error::Result;
use crate::field::Field;
use crate::limits::{Limit, MAX_FILE_BYTES, MAX_FILES};
use crate::node::Origin;
use crate::paths;

#[derive(Clone)]
pub(crate) enum Contents {
    Text(Rc<str>),
    Missing,
    Withheld,
}

impl Reader<'_> {
    pub(crate) fn contents(&mut self, origin: &Origin) -> Result<Contents> {
        if let Some(contents) = self.files.get(&origin.file) {
            if origin.file == self.folder.join(".env") {
                self.dotenv.is_needed.set(true);
            }
            return Ok(contents.clone());
        }
        if self.files.len() == MAX_FILES {
            return Err(origin.error(None, Limit::Files));
        }
        let contents = match self
            .around
            .read(&origin.file)
            .map_err(|it| origin.error(None, it))?
        {
            Found::Bytes(bytes) => Contents::Text(decode(&bytes, origin)?),
            Found::Missing => Contents::Missing,
            Found::Withheld => Contents::Withheld,
        };
        self.files.insert(origin.file.clone(), contents.clone());
        Ok(contents)
    }

    /// The file that `field` names, and which reads as `text`.
    pub(crate) fn origin(&mut self, field: &Field, text: &str) -> Result<Option<Origin>> {
        let start = &field.node.origin.folder;
        let Some(file) = self.path(field, start, text)? else {
            return Ok(None);
        };
        let (written, parent) = (field.written()?, &field.node.origin);
        let shown_start = if parent.shown == parent.file {
            start
        } else {
            &paths::folder_of(&parent.shown)
        };
        let shown = paths::clean(&shown_start.join(written));
        Ok(Some(Origin {
            folder: paths::folder_of(&file),
            file,
            shown,
        }))
    }
}

fn decode(bytes: &[u8], origin: &Origin) -> Result<Rc<str>> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(origin.error(None, Limit::FileBytes));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, ..] | [1..=0x7f, 0, _, 0, ..] =
        bytes
    {
        return Err(origin.error(None, "the file is UTF-16: save it as UTF-8"));
    }
    let error =
        |at: usize, why| origin.error(Some(bytes[..at].split(|it| *it == b'\n').count()), why);
    let text = str::from_utf8(bytes)
        .map_err(|it| error(it.valid_up_to(), "the file is not UTF-8: save it as UTF-8"))?;
    if let Some(at) = text.find('\0') {
        return Err(error(at, "the file holds a NUL character"));
    }
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .into())
}
