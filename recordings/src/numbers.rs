//! Unsigned LEB128: seven bits to a byte, lowest first.

use crate::Error;

pub fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub fn take(bytes: &mut &[u8]) -> Result<u64, Error> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let Some(byte) = bytes.split_off_first() else { break };
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(Error::damaged("a number is cut short or too long"))
}

/// Refuses a number above `limit`.
pub fn take_up_to(bytes: &mut &[u8], limit: usize, what: &str) -> Result<usize, Error> {
    match take(bytes)? {
        number if number <= limit as u64 => Ok(number as usize),
        number => Err(Error::damaged(format!("{what} is given as {number}, above the limit of {limit}"))),
    }
}
