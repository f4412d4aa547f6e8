//! The start of a connection. Both sides are kept from the options that would hide or reshape what follows.

use super::wire::{self, HEAD};
use crate::connect::{Encryption, MysqlUrl, Stream};
use std::io;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const TLS: u32 = 1 << 11;
/// TLS, both compressions, and results without EOF packets or without metadata, and query attributes.
const WITHHELD: u32 = TLS | 1 << 5 | 1 << 26 | 1 << 24 | 1 << 25 | 1 << 27;
/// Of MariaDB's own: progress reports, several commands in a packet, and results without metadata.
const WITHHELD_MARIADB: u8 = 1 | 1 << 1 | 1 << 4;
/// The part of a login that asks for TLS, if it is sent alone.
const LOGIN_HEAD: usize = 32;

/// The server's first packet.
pub struct Greeting {
    /// As the service gets it.
    pub packet: Vec<u8>,
    /// `None` if it is an error, such as that there are too many connections.
    pub connection_id: Option<u32>,
    pub is_encrypted: bool,
}

pub async fn read_packet(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let head = from.read_u32_le().await?;
    let mut packet = head.to_le_bytes().to_vec();
    packet.resize(HEAD + (head & 0xff_ffff) as usize, 0);
    from.read_exact(&mut packet[HEAD..]).await.map(|_| packet)
}

pub async fn connect(url: &MysqlUrl) -> io::Result<(Box<dyn Stream>, Greeting)> {
    let mut server = url.stream().await?;
    let mut packet = read_packet(&mut server).await?;
    if packet.get(HEAD) == Some(&wire::ERROR) {
        return Ok((server, Greeting { packet, connection_id: None, is_encrypted: false }));
    }
    let (connection_id, has_tls) =
        withhold(&mut packet[HEAD..]).ok_or(io::Error::other("it does not greet as MySQL does"))?;
    if url.encryption == Encryption::Required && !has_tls {
        return Err(io::Error::other("the server does not support TLS"));
    }
    let is_encrypted = has_tls && url.encryption != Encryption::Disabled;
    Ok((server, Greeting { packet, connection_id: Some(connection_id), is_encrypted }))
}

/// Gives the connection's id, and whether TLS was on offer.
fn withhold(greeting: &mut [u8]) -> Option<(u32, bool)> {
    let after_version = memchr::memchr(0, greeting.strip_prefix(&[10])?)? + 2;
    let rest: &mut [u8; 31] = greeting.get_mut(after_version..)?.first_chunk_mut()?;
    let offered = u32::from_le_bytes([rest[13], rest[14], rest[18], rest[19]]);
    [rest[13], rest[14], rest[18], rest[19]] = (offered & !WITHHELD).to_le_bytes();
    rest[27] &= !WITHHELD_MARIADB;
    Some((u32::from_le_bytes(*rest.first_chunk()?), offered & TLS != 0))
}

/// Whether a client's first packet is a login, and not a request for TLS.
pub fn is_login(packet: &[u8]) -> bool {
    packet.len() > HEAD + LOGIN_HEAD
}

/// Passes the service's login on, and gives the connection as it is from then on.
pub async fn pass_on(
    mut login: Vec<u8>,
    mut server: Box<dyn Stream>,
    url: &MysqlUrl,
    is_encrypted: bool,
) -> io::Result<Box<dyn Stream>> {
    let asked = login[HEAD..].first_chunk_mut().expect("it is a login");
    *asked = (u32::from_le_bytes(*asked) & !WITHHELD | if is_encrypted { TLS } else { 0 }).to_le_bytes();
    login[HEAD + 28] &= !WITHHELD_MARIADB;
    if is_encrypted {
        server.write_all(&wire::packet(1, &login[HEAD..HEAD + LOGIN_HEAD])).await?;
        server = url.encrypt(server).await?;
        login[HEAD - 1] = 2;
    }
    server.write_all(&login).await?;
    server.flush().await.map(|()| server)
}
