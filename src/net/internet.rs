//! Name lookups and dialling, behind a trait so that tests can make up a network.

use std::io;
use std::net::{IpAddr, SocketAddr};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::net::TcpStream;

use super::streams::Server;

pub trait Internet: Send + Sync {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Server>>;
}

pub struct Real;

impl Internet for Real {
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect()) }
            .boxed()
    }

    fn dial(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Server>> {
        async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Server::Left(stream))
        }
        .boxed()
    }
}
