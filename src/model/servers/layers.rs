//! Runs the strategy's layers. A job has a small task in each layer that it is inside, and only the innermost is
//! ever resumed, so a layer costs nothing while the job waits below it.
//!
//! The tasks use the servers, so they are kept outside them, and run only while nothing else has borrowed them.

use super::Servers;
use super::host::Server;
use super::loading::Wakeup;
use crate::executor::{Tasks, tasks};
use crate::model::job::Route;
use crate::model::{Engine, JobId, Store};
use crate::strategy::{Answer, Layer, LayerList};
use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;

pub struct Layers<'a, C, E> {
    servers: &'a RefCell<Servers<C, E>>,
    /// The outermost first.
    layers: Vec<Box<dyn Tasks<JobId, Answer> + 'a>>,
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
            let Some(wakeup) = servers.run_queue.pop_front() else { return };
            let ticket = match wakeup {
                Wakeup::Enter(ticket) | Wakeup::Resume(ticket) if servers.world.jobs.is_valid(ticket) => ticket,
                Wakeup::Enter(_) | Wakeup::Resume(_) => continue,
                Wakeup::Cancel(route) => {
                    drop(servers);
                    self.cancel(route);
                    continue;
                }
            };
            let job = &servers.world.jobs[ticket.job()];
            let (tasks, task) = (&mut self.layers[job.route.innermost() as usize], job.route.task as usize);
            drop(servers);
            let progress =
                if let Wakeup::Enter(_) = wakeup { tasks.start(task, ticket.job()) } else { tasks.resume(task) };
            if let Poll::Ready(answer) = progress {
                self.servers.borrow_mut().leave_layer(ticket.job(), answer);
            }
        }
    }

    #[inline(never)]
    fn cancel(&mut self, Route { inside, task, .. }: Route) {
        for (_, tasks) in self.layers.iter_mut().enumerate().rev().filter(|(layer, _)| inside & 1 << layer != 0) {
            tasks.cancel(task as usize);
        }
    }
}

impl<'a, C: Store, E: Engine> LayerList<'a, Server<'a, C, E>> for Layers<'a, C, E> {
    fn add<L: Layer<Server<'a, C, E>> + 'a>(&mut self, layer: Option<L>) {
        let Some(layer) = layer.map(Rc::new) else { return };
        let bit = 1u8.checked_shl(self.layers.len() as u32).expect("a strategy has at most eight layers");
        let routes = &mut self.servers.borrow_mut().routes;
        for &purpose in layer.purposes() {
            routes.by_purpose[purpose as usize] |= bit;
        }
        routes.guards |= if L::IS_GUARD { bit } else { 0 };
        routes.around_query |= if L::WRAPS_ONLY_QUERY { bit } else { 0 };
        let servers = self.servers;
        self.layers.push(Box::new(tasks(move |job| {
            let layer = layer.clone();
            async move { layer.run(&Server::new(servers, job)).await }
        })));
    }
}
