//! `--redis`: where the server is, and how to connect to it.

use super::address::{option_in, refuse_unescaped, unknown_option};
use super::stream::unix;
use super::tls::{self, NoCertificate, Trust};
use super::{Address, PATIENCE, Stream, tcp};
use crate::failure::Failure;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, InfoDict, IntoConnectionInfo, RedisResult, cmd};
use rustls::ClientConfig;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

#[derive(Clone)]
pub struct RedisServer {
    info: ConnectionInfo,
    tls: ClientConfig,
    certificate: Arc<NoCertificate>,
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
        let info = url.into_connection_info().map_err(refusal)?;
        let trust = matches!(info.addr(), ConnectionAddr::TcpTls { .. }).then(|| Trust::read(None));
        let (mut tls, certificate) = (tls::config(trust.transpose().map_err(Failure::Run)?), Arc::default());
        tls.client_auth_cert_resolver = Arc::<NoCertificate>::clone(&certificate);
        Ok(Self { address: Address { name: format!("Redis at {}", info.addr()) }, info, tls, certificate })
    }

    /// A connection on which nobody has logged in.
    pub async fn stream(&self) -> io::Result<Box<dyn Stream>> {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, port) => Ok(Box::new(tcp((host.as_str(), *port)).await?)),
            ConnectionAddr::TcpTls { host, port, .. } => {
                tls::encrypt(&self.tls, host, tcp((host.as_str(), *port)).await?).await
            }
            ConnectionAddr::Unix(path) => unix(path).await,
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Logs in, and refuses a server that herdsim cannot work with.
    pub async fn connect(&self) -> Result<MultiplexedConnection, Failure> {
        let mut connection = self.address.reach(self.log_in()).await.map_err(|failure| {
            match self.certificate.was_asked.load(Ordering::Relaxed) {
                true => Failure::Run(format!(
                    "{failure}. It asked for a client certificate, and herdsim has none: if it requires one, start it \
                     with `tls-auth-clients no`, or use a port without TLS"
                )),
                false => failure,
            }
        })?;
        let info = cmd("INFO").arg("cluster").query_async::<InfoDict>(&mut connection).await;
        if info.is_ok_and(|info| info.get("cluster_enabled") == Some(1)) {
            return Err(Failure::Run(format!(
                "{} is a node of a Redis Cluster, whose keys are spread over servers that herdsim would not reach. Use \
                 one server with `cluster-enabled no`",
                self.address.name
            )));
        }
        Ok(connection)
    }

    /// The length of its `AUTH` command.
    pub fn login_bytes(&self) -> u64 {
        let settings = self.info.redis_settings();
        cmd("AUTH").arg(settings.username()).arg(settings.password()).get_packed_command().len() as u64
    }

    async fn log_in(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(Some(PATIENCE));
        let (mut connection, socket) =
            MultiplexedConnection::new_with_config(self.info.redis_settings(), self.stream().await?, config).await?;
        tokio::task::spawn_local(socket);
        cmd("PING").exec_async(&mut connection).await.map(|()| connection)
    }
}
