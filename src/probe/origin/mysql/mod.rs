//! Stands between a service and its real MySQL or MariaDB, and holds up the statements that contain `--match`.
//!
//! Like the server, it takes one command at a time.

mod answers;
mod login;
mod session;
mod wire;

use super::frames::Frames;
use super::{Origin, Refusal};
use crate::connect::{MysqlUrl, Stream};
use crate::failure::Failure;
use crate::probe::news::Ending;
use answers::Awaited;
use session::{Meaning, Session};
use std::{io, rc::Rc};
use tokio::io::{AsyncWriteExt, BufWriter, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Notify;
use wire::HEAD;

const SERVER_SHUTDOWN: u16 = 1053;

/// Fails unless the real server is there.
pub async fn reach(url: &MysqlUrl) -> Result<(), Failure> {
    url.address.reach(login::connect(url)).await.map(drop)
}

/// An error on either socket only ends this connection, as it would without herdsim between.
pub async fn serve(origin: Rc<Origin>, url: Rc<MysqlUrl>, mut service: TcpStream) -> io::Result<()> {
    if origin.is_stopped() && origin.refuses_login().await {
        let error = [&[wire::ERROR][..], &SERVER_SHUTDOWN.to_le_bytes(), Refusal::Down.text().as_bytes()].concat();
        return service.write_all(&wire::packet(0, &error)).await;
    }
    let Some((server, greeting)) = origin.connect(&url.address, login::connect(&url)).await else { return Ok(()) };
    service.write_all(&greeting.packet).await?;
    let Some(id) = greeting.connection_id else { return Ok(()) };
    let Some(login) = login::read_packet(&mut service).await.ok().filter(|packet| login::is_login(packet)) else {
        origin.was_tls_missed.set(true);
        return Ok(());
    };
    origin.had_login.set(true);
    let passing = login::pass_on(login, server, &url, greeting.is_encrypted);
    let Some(server) = origin.connect(&url.address, passing).await else { return Ok(()) };

    let ((from_service, to_service), (from_server, to_server)) = (service.into_split(), tokio::io::split(server));
    let mut link = Link {
        origin: &origin,
        session: Session::new(&origin),
        cancel: Rc::default(),
        from_service: Frames::new(from_service, wire::length),
        to_service: BufWriter::new(to_service),
        from_server: Frames::new(from_server, wire::length),
        to_server,
    };
    let _cancellable = origin.allow_cancel(id.to_string().as_bytes(), &link.cancel);
    tokio::select! {
        biased;
        () = origin.until_stopped() => Ok(()),
        result = link.run(u8::from(greeting.is_encrypted)) => result,
    }
}

struct Link<'a> {
    origin: &'a Origin,
    session: Session<'a>,
    cancel: Rc<Notify>,
    from_service: Frames<OwnedReadHalf>,
    to_service: BufWriter<OwnedWriteHalf>,
    from_server: Frames<ReadHalf<Box<dyn Stream>>>,
    to_server: WriteHalf<Box<dyn Stream>>,
}

impl Link<'_> {
    /// During the login, the server's sequence numbers are `ahead` of the service's.
    async fn run(&mut self, ahead: u8) -> io::Result<()> {
        self.finish_login(ahead).await?;
        loop {
            tokio::select! {
                biased;
                command = self.from_service.next() => {
                    let command = command?.to_vec();
                    self.carry_out(&command).await?;
                }
                // It speaks unasked only to say why it closes.
                notice = self.from_server.next() => self.to_service.write_all(notice?).await?,
            }
            self.to_service.flush().await?;
        }
    }

    async fn finish_login(&mut self, ahead: u8) -> io::Result<()> {
        let renumbered = |packet: &[u8], by: u8| wire::packet(packet[HEAD - 1].wrapping_add(by), wire::payload(packet));
        let mut awaited = Awaited::Login;
        while awaited != Awaited::Nothing {
            tokio::select! {
                packet = self.from_server.next() => {
                    let packet = packet?;
                    awaited = awaited.after(wire::payload(packet));
                    self.to_service.write_all(&renumbered(packet, ahead.wrapping_neg())).await?;
                    self.to_service.flush().await?;
                }
                packet = self.from_service.next() => {
                    let packet = renumbered(packet?, ahead);
                    self.send(&packet).await?;
                }
            }
        }
        Ok(())
    }

    async fn send(&mut self, packet: &[u8]) -> io::Result<()> {
        self.to_server.write_all(packet).await?;
        self.to_server.flush().await
    }

    async fn carry_out(&mut self, packet: &[u8]) -> io::Result<()> {
        let command = wire::payload(packet);
        let Meaning { queries, kills } = self.session.read(command).unwrap_or_default();
        let held = self.origin.hold_each(queries, &self.cancel).await;
        let changed = match held {
            Ok(_) => self.session.with_owed_types(command),
            Err((start, refusal)) => {
                self.session.note_refused(command);
                Some(in_place_of(command, start, refusal))
            }
        };
        self.send(changed.map(|command| wire::packet(0, &command)).as_deref().unwrap_or(packet)).await?;
        let has_succeeded = self.pass_answer(command).await?;
        if let Ok(Some(open)) = held {
            open.end(if has_succeeded { Ending::Answered } else { Ending::Failed });
        }
        kills.filter(|_| has_succeeded).inspect(|id| self.origin.cancel(id));
        Ok(())
    }

    /// Says whether it was no error.
    async fn pass_answer(&mut self, command: &[u8]) -> io::Result<bool> {
        let (mut awaited, mut has_succeeded) = (Awaited::of(command.first().copied().unwrap_or(0)), true);
        loop {
            match awaited {
                Awaited::Nothing => return Ok(has_succeeded),
                Awaited::Login => return self.finish_login(0).await.map(|()| true),
                Awaited::File => {
                    let packet = self.from_service.next().await?.to_vec();
                    self.send(&packet).await?;
                    awaited = if packet.len() == HEAD { Awaited::Result } else { awaited };
                }
                _ => {
                    let packet = self.from_server.next().await?;
                    let payload = wire::payload(packet);
                    if awaited == Awaited::Prepared {
                        self.session.note_prepared(command, payload);
                    }
                    (awaited, has_succeeded) = (awaited.after(payload), payload.first() != Some(&wire::ERROR));
                    self.to_service.write_all(packet).await?;
                    if !self.from_server.has_more() {
                        self.to_service.flush().await?;
                    }
                }
            }
        }
    }
}

/// The statements before `start`, which must still run, and then one that has the server raise the error. The codes
/// for a server that is down or full would make a client drop its connection.
fn in_place_of(command: &[u8], start: usize, refusal: Refusal) -> Vec<u8> {
    let (state, number) = match refusal {
        Refusal::Down | Refusal::Full => ("HY000", 1105),
        Refusal::Cancelled => ("70100", 1317),
    };
    let signal = format!("SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {number}, MESSAGE_TEXT = '{}'", refusal.text());
    [&[wire::QUERY], &command[1..1 + start], signal.as_bytes()].concat()
}
