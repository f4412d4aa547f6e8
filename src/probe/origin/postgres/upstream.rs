//! A connection to the real server, encrypted as `--postgres` says, before anyone has logged in on it.

use super::wire::Opening;
use crate::connect::{PostgresUrl, Stream, tcp, tls, unix};
use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::config::{Host, SslMode, SslNegotiation};

/// To the first of the URL's hosts that is there.
pub async fn connect(server: &PostgresUrl) -> io::Result<Box<dyn Stream>> {
    let mut result = Err(io::ErrorKind::NotFound.into());
    for (host, port) in server.hosts() {
        result = match host {
            Host::Tcp(name) => over_tcp(server, name, port).await,
            #[cfg(unix)]
            Host::Unix(folder) => unix(&folder.join(format!(".s.PGSQL.{port}"))).await,
        };
        if result.is_ok() {
            break;
        }
    }
    result
}

async fn over_tcp(server: &PostgresUrl, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
    let (mut stream, mode) = (tcp((host, port)).await?, server.config.get_ssl_mode());
    if mode == SslMode::Disable {
        return Ok(Box::new(stream));
    }
    if server.config.get_ssl_negotiation() == SslNegotiation::Direct {
        return tls::encrypt(&server.tls, host, stream).await;
    }
    stream.write_all(&Opening::tls_request().0).await?;
    match stream.read_u8().await? {
        b'S' => tls::encrypt(&server.tls, host, stream).await,
        b'N' if mode == SslMode::Prefer => Ok(Box::new(stream)),
        b'N' => Err(io::Error::other("the server does not support TLS")),
        _ => Err(io::Error::other("it does not answer as PostgreSQL does")),
    }
}
