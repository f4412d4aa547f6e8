//! The framing of MySQL's protocol. Libraries read only a client's half of it, or end it as a server does.

// A command's first byte.
pub const QUIT: u8 = 0x01;
pub const QUERY: u8 = 0x03;
pub const FIELD_LIST: u8 = 0x04;
pub const CHANGE_USER: u8 = 0x11;
pub const PREPARE: u8 = 0x16;
pub const EXECUTE: u8 = 0x17;
pub const LONG_DATA: u8 = 0x18;
pub const CLOSE: u8 = 0x19;
pub const FETCH: u8 = 0x1c;
/// MariaDB's.
pub const BULK_EXECUTE: u8 = 0xfa;
// An answer's.
pub const OK: u8 = 0x00;
pub const LOCAL_FILE: u8 = 0xfb;
pub const EOF: u8 = 0xfe;
pub const ERROR: u8 = 0xff;

/// Three bytes for the length, and one for the sequence number.
pub const HEAD: usize = 4;
/// A packet with this much is continued by the next.
const LONGEST_PAYLOAD: usize = 0xff_ffff;

/// With any packets that continue it.
pub fn length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        let [a, b, c, _] = *bytes.get(at..)?.first_chunk()?;
        let payload = u32::from_le_bytes([a, b, c, 0]) as usize;
        at += HEAD + payload;
        if payload < LONGEST_PAYLOAD {
            return Some(at);
        }
    }
}

/// The first packet's, if it is continued.
pub fn payload(packet: &[u8]) -> &[u8] {
    &packet[HEAD..packet.len().min(HEAD + LONGEST_PAYLOAD)]
}

pub fn packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..3], &[sequence], payload].concat()
}

/// A payload, read from its start. Each part is `None` if it ends too soon.
pub struct Parts<'a>(pub &'a [u8]);

impl<'a> Parts<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn integer(&mut self, length: usize) -> Option<u64> {
        Some(self.take(length)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A length-encoded integer.
    pub fn count(&mut self) -> Option<u64> {
        match self.integer(1)? {
            0xfc => self.integer(2),
            0xfd => self.integer(3),
            0xfe => self.integer(8),
            small => Some(small),
        }
    }
}
