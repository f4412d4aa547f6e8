//! A connection, whatever it runs over.

use std::{io, path::Path};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::client::TlsStream;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {
    /// The error that the system has for its socket, and that no read or write has reported.
    fn pending_error(&self) -> Option<io::Error>;
}

impl Stream for TcpStream {
    fn pending_error(&self) -> Option<io::Error> {
        self.take_error().ok()?
    }
}

#[cfg(unix)]
impl Stream for tokio::net::UnixStream {
    fn pending_error(&self) -> Option<io::Error> {
        self.take_error().ok()?
    }
}

impl<S: Stream> Stream for TlsStream<S> {
    fn pending_error(&self) -> Option<io::Error> {
        self.get_ref().0.pending_error()
    }
}

impl Stream for Box<dyn Stream> {
    fn pending_error(&self) -> Option<io::Error> {
        (**self).pending_error()
    }
}

/// A connection on which small writes are not held back.
pub async fn tcp(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true).map(|()| stream)
}

pub async fn unix(path: &Path) -> io::Result<Box<dyn Stream>> {
    #[cfg(unix)]
    return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
    #[cfg(not(unix))]
    Err(io::Error::new(io::ErrorKind::Unsupported, path.display().to_string()))
}
