//! Reaching real servers: their URLs, TLS, and errors that give no password away.

mod address;
mod postgres_url;
pub mod tls;

pub use address::{Address, PATIENCE, option_in, refuse_unescaped, unknown_option};
pub use postgres_url::PostgresUrl;

use tokio::net::{TcpStream, ToSocketAddrs};

/// A connection on which small writes are not held back.
pub async fn tcp(address: impl ToSocketAddrs) -> std::io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true).map(|()| stream)
}
