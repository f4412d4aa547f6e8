//! Runs the strategy's layers. A job has a small task in each layer that it is inside, and only the innermost is
//! ever resumed, so a layer costs nothing while the job waits below it.
//!
//! The tasks use the servers, so they are kept outside them, and run only while nothing else has borrowed them.

use super::Servers;
use super::host::Server;
use super::loading::{Action, Turn};
use crate::executor::{Tasks, tasks};
use crate::model::{Engine, JobId, Store};
use crate::strategy::{Answer, Layer, LayerList};
use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;

type LayerTasks<'a, C, E> = Box<dyn Tasks<Server<'a, C, E>, Answer> + 'a>;

pub struct Layers<'a, C, E> {
    servers: &'a RefCell<Servers<C, E>>,
    /// The outermost first.
    layers: Vec<LayerTasks<'a, C, E>>,
}

impl<'a, C: Store, E: Engine> Layers<'a, C, E> {
    pub fn new(servers: &'a RefCell<Servers<C, E>>) -> Self {
        let setup = servers.borrow().world.setup.clone();
        let mut layers = Self { servers, layers: Vec::new() };
        setup.strategy.techniques.list_layers(&mut layers);
        layers
    }

    /// Runs every task that has something to do.
    #[inline]
    pub fn run(&mut self) {
        loop {
            let mut servers = self.servers.borrow_mut();
            let Some(Turn { ticket, action }) = servers.turns.pop_front() else { return };
            let job = ticket.job;
            let (layer, progress) = match action {
                Action::Cancel { layers } => {
                    drop(servers);
                    self.cancel(job, layers);
                    continue;
                }
                _ if !servers.world.jobs.is_valid(ticket) => continue,
                Action::Enter { layer } => {
                    let host = Server::new(self.servers, job, &servers.world.jobs[job]);
                    drop(servers);
                    (layer, self.layers[usize::from(layer)].start(job.number(), host))
                }
                Action::Resume { layer, with } => {
                    servers.answer = with;
                    drop(servers);
                    (layer, self.layers[usize::from(layer)].resume(job.number()))
                }
            };
            if let Poll::Ready(answer) = progress {
                self.servers.borrow_mut().leave_layer(job, layer, answer);
            }
        }
    }

    #[inline(never)]
    fn cancel(&mut self, job: JobId, inside: u8) {
        for (_, tasks) in self.layers.iter_mut().enumerate().rev().filter(|(layer, _)| inside & 1 << layer != 0) {
            tasks.cancel(job.number());
        }
    }
}

impl<'a, C: Store, E: Engine> LayerList<'a, Server<'a, C, E>> for Layers<'a, C, E> {
    fn add<L: Layer<Server<'a, C, E>> + 'a>(&mut self, layer: Option<L>) {
        let Some(layer) = layer.map(Rc::new) else { return };
        let bit = 1u8.checked_shl(self.layers.len() as u32).expect("a strategy has at most eight layers");
        let routes = &mut self.servers.borrow_mut().routes;
        for &purpose in L::PURPOSES {
            routes.by_purpose[purpose as usize] |= bit;
        }
        routes.guards |= if L::IS_GUARD { bit } else { 0 };
        self.layers.push(Box::new(tasks(move |host: Server<'a, C, E>| {
            let layer = layer.clone();
            async move { layer.run(&host).await }
        })));
    }
}
