//! A small service that caches rows from PostgreSQL, for the guide to `herdsim probe`. It knows nothing of herdsim.
//!
//! `items PORT DATABASE_URL [--fixed]` serves `/items/ID`. Without `--fixed` it stampedes.

use deadpool_postgres::{Manager, Pool};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use moka::future::Cache;
use std::{error::Error, sync::Arc, time::Duration};

type Failure = Box<dyn Error + Send + Sync>;

struct Shop {
    pool: Pool,
    names: Cache<i32, String>,
    is_fixed: bool,
}

impl Shop {
    async fn load(&self, id: i32) -> Result<String, Failure> {
        Ok(self.pool.get().await?.query_one("SELECT name FROM items WHERE id = $1", &[&id]).await?.get(0))
    }

    async fn name(&self, id: i32) -> Result<String, Arc<Failure>> {
        if self.is_fixed {
            // One caller loads, and the others wait for it.
            return self.names.try_get_with(id, self.load(id)).await;
        }
        if let Some(name) = self.names.get(&id).await {
            return Ok(name);
        }
        // The bug: all who miss at once get here.
        let name = self.load(id).await?;
        self.names.insert(id, name.clone()).await;
        Ok(name)
    }

    async fn answer(&self, path: String) -> hyper::http::Result<Response<String>> {
        let (status, body) = match path.strip_prefix("/items/").and_then(|id| id.parse().ok()) {
            None => (StatusCode::NOT_FOUND, String::new()),
            Some(id) => match self.name(id).await {
                Ok(name) => (StatusCode::OK, name),
                Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()),
            },
        };
        Response::builder().status(status).body(body)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, port, database, rest @ ..] = &arguments[..] else {
        return Err("usage: items PORT DATABASE_URL [--fixed]".into());
    };
    let shop = Arc::new(Shop {
        pool: Pool::builder(Manager::new(database.parse()?, tokio_postgres::NoTls)).max_size(20).build()?,
        names: Cache::builder().time_to_live(Duration::from_secs(2)).build(),
        is_fixed: rest == ["--fixed"],
    });
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    loop {
        let (stream, shop) = (hyper_util::rt::TokioIo::new(listener.accept().await?.0), shop.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| shop.answer(request.uri().path().into()));
            http1::Builder::new().serve_connection(stream, service).await
        });
    }
}
