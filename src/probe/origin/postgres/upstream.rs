//! A connection to the real server, encrypted as `--postgres` says, before anyone has logged in on it.

use super::wire::Opening;
use crate::connect::{PostgresUrl, tcp};
use std::{io, sync::Arc};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_postgres::config::{Host, SslMode};
use tokio_rustls::TlsConnector;

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// To the first of the URL's hosts that is there.
pub async fn connect(server: &PostgresUrl) -> io::Result<Box<dyn Stream>> {
    let mut result = Err(io::ErrorKind::NotFound.into());
    for (host, port) in server.hosts() {
        result = match host {
            Host::Tcp(name) => over_tcp(server, name, port).await,
            #[cfg(unix)]
            Host::Unix(folder) => {
                let stream = tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await;
                stream.map(|stream| Box::new(stream) as _)
            }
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
    stream.write_all(&Opening::tls_request().0).await?;
    match stream.read_u8().await? {
        b'S' => {
            let name = host.to_string().try_into().map_err(io::Error::other)?;
            Ok(Box::new(TlsConnector::from(Arc::new(server.tls.clone())).connect(name, stream).await?))
        }
        b'N' if mode == SslMode::Prefer => Ok(Box::new(stream)),
        b'N' => Err(io::Error::other("the server does not support TLS")),
        _ => Err(io::Error::other("it does not answer as PostgreSQL does")),
    }
}
