//! `--redis`: where the server is, and how to connect to it.

use crate::connect::tls::{self, Trust};
use crate::connect::{Address, PATIENCE, option_in, refuse_unescaped, tcp, unknown_option};
use crate::failure::Failure;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisResult, cmd};
use std::{io, sync::Arc};
use tokio_rustls::TlsConnector;

pub struct RedisServer {
    client: Client,
    pub address: Address,
}

impl RedisServer {
    pub fn parse(url: &str) -> Result<Self, Failure> {
        refuse_unescaped("--redis", url)?;
        // The redis crate ignores the options that it does not know, even `ssl=true`.
        let known: &[&str] = if url.contains("unix:") { &["protocol", "db", "user", "pass"] } else { &["protocol"] };
        for pair in url.split_once('?').into_iter().flat_map(|(_, query)| query.split_terminator('&')) {
            let (name, _) = option_in("--redis", pair)?;
            if !known.contains(&name) {
                return Err(unknown_option("--redis", name));
            }
        }
        if url.ends_with("#insecure") {
            return Err(unknown_option("--redis", "#insecure"));
        }
        let refusal = |_| {
            Failure::Input(
                "--redis: write the URL as redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS".into(),
            )
        };
        let info =
            url.into_connection_info().map_err(refusal)?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let address = Address { name: format!("Redis at {}", info.addr()) };
        Ok(Self { client: Client::open(info).map_err(refusal)?, address })
    }

    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(Some(PATIENCE));
        let info = self.client.get_connection_info();
        let mut connection = match info.addr() {
            // The redis crate has no way to take our rules for certificates.
            ConnectionAddr::TcpTls { host, port, .. } => {
                let tls = TlsConnector::from(Arc::new(tls::config(Some(Trust::read(None).map_err(io::Error::other)?))));
                let name = host.clone().try_into().map_err(io::Error::other)?;
                let stream = tls.connect(name, tcp((host.as_str(), *port)).await?).await?;
                let (connection, socket) =
                    MultiplexedConnection::new_with_config(info.redis_settings(), stream, config).await?;
                tokio::task::spawn_local(socket);
                connection
            }
            _ => self.client.get_multiplexed_async_connection_with_config(&config).await?,
        };
        cmd("PING").exec_async(&mut connection).await.map(|()| connection)
    }
}
