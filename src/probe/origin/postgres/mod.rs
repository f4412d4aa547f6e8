//! Stands between a service and its real PostgreSQL, and holds up the statements that contain `--match`.
//!
//! A connection runs one statement at a time, as it does on the server, so those behind a held one wait for it.

mod link;
mod progress;
mod refusals;
mod session;
mod upstream;
mod wire;

use super::Origin;
use super::frames::Frames;
use crate::connect::PostgresUrl;
use crate::failure::Failure;
use link::Link;
use std::{io, rc::Rc};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};
use tokio::net::TcpStream;
use wire::Opening;

/// The URL with the hosts that will do, of which one is there.
pub async fn reach(url: &PostgresUrl) -> Result<PostgresUrl, Failure> {
    let url = url.choose_host().await?;
    url.address.reach(upstream::connect(&url)).await.map(|_| url)
}

/// An error on either socket only ends this connection, as it would without herdsim between.
pub async fn serve(origin: Rc<Origin>, url: Rc<PostgresUrl>, mut service: TcpStream) -> io::Result<()> {
    let opening = read_opening(&origin, &mut service).await?;
    if opening.cancel_secret().is_none() && origin.refuses_login().await {
        return service.write_all(&refusals::no_login()).await;
    }
    let Some(mut server) = origin.connect(&url.address, upstream::connect(&url)).await else { return Ok(()) };
    server.write_all(&opening.0).await?;
    server.flush().await?;
    if let Some(secret) = opening.cancel_secret() {
        // The server goes first, lest it cancel whatever the client sends next.
        let _ = server.read_u8().await;
        origin.cancel(secret);
        return Ok(());
    }
    let ((from_service, to_service), (from_server, to_server)) = (service.split(), tokio::io::split(server));
    let (link, mut to_service) = (Link::new(&origin), BufWriter::new(to_service));
    // After the service's last message, the server's answers still come until it closes.
    let sending = async {
        let _ = link.send(Frames::new(from_service, wire::length), BufWriter::new(to_server)).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = origin.until_stopped() => to_service.write_all(&refusals::shutdown()).await.and(to_service.flush().await),
        () = sending => Ok(()),
        result = link.answer(Frames::new(from_server, wire::length), &mut to_service) => result,
    }
}

/// Declines encryption, under which it could not see the statements.
async fn read_opening(origin: &Origin, service: &mut TcpStream) -> io::Result<Opening> {
    let mut was_declined = false;
    loop {
        let opening = Opening::read(service).await.inspect_err(|cause| {
            if was_declined || cause.kind() == io::ErrorKind::Unsupported {
                origin.was_tls_missed.set(true);
            }
        })?;
        if !opening.asks_to_encrypt() {
            return Ok(opening);
        }
        was_declined = true;
        service.write_all(b"N").await?;
    }
}
