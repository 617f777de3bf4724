//! Records by their place in the file, without checking the chain.

use std::io::{BufReader, Read, Seek, SeekFrom};

use crate::Error;
use crate::encryption::ContentKey;
use crate::format::{self, ENCRYPTED_VERSION, FRAMING_BYTES, HEAD_BYTES, Head, kind};

pub trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

/// The file as long as it was when it was opened.
pub struct Records {
    input: BufReader<Box<dyn Source>>,
    position: u64,
    pub length: u64,
    pub version: u32,
    pub key: Option<ContentKey>,
}

#[derive(Clone, Copy)]
pub struct Located {
    pub offset: u64,
    pub head: Head,
}

impl Located {
    pub fn end(&self) -> u64 {
        self.offset + FRAMING_BYTES + self.head.length as u64
    }
}

impl Records {
    pub fn new(mut source: Box<dyn Source>) -> Result<Self, Error> {
        let length = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        let mut input = BufReader::with_capacity(4096, source);
        let version = format::read_preamble(&mut input)?;
        Ok(Self { input, position: format::PREAMBLE_BYTES, length, version, key: None })
    }

    pub fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let read = self.input.seek_relative(offset as i64 - self.position as i64);
        let read = read.and_then(|()| self.input.read_exact(bytes));
        self.position =
            if read.is_ok() { offset + bytes.len() as u64 } else { self.input.stream_position()? };
        Ok(read?)
    }

    /// `None` unless a whole record starts there.
    pub fn at(&mut self, offset: u64) -> Result<Option<Located>, Error> {
        if offset.saturating_add(FRAMING_BYTES) > self.length {
            return Ok(None);
        }
        let mut head = [0; HEAD_BYTES];
        self.read_at(offset, &mut head)?;
        Ok(Head::parse(head)
            .ok()
            .map(|head| Located { offset, head })
            .filter(|record| record.end() <= self.length))
    }

    /// The first record from `offset` on whose kind is wanted.
    pub fn find(&mut self, mut offset: u64, is_wanted: fn(u8) -> bool) -> Result<Option<Located>, Error> {
        loop {
            match self.at(offset)? {
                Some(record) if !is_wanted(record.head.kind) => offset = record.end(),
                found => return Ok(found),
            }
        }
    }

    pub fn payload(&mut self, record: Located) -> Result<Vec<u8>, Error> {
        let mut payload = vec![0; record.head.length];
        self.read_at(record.offset + HEAD_BYTES as u64, &mut payload)?;
        match &self.key {
            _ if self.version < ENCRYPTED_VERSION || !kind::is_content(record.head.kind) => Ok(payload),
            Some(key) => key.decrypt(payload),
            None => Err(Error::Encrypted("its recipients".into())),
        }
    }
}
