//! Reaching real servers: their URLs, TLS, and errors that give no password away.

mod address;
mod mysql_url;
mod postgres_hosts;
mod postgres_url;
mod redis_server;
mod stream;
pub mod tls;

pub use address::{Address, PATIENCE};
pub use mysql_url::{Encryption, MysqlUrl};
pub use postgres_url::PostgresUrl;
pub use redis_server::RedisServer;
pub use stream::{Stream, tcp, unix};
