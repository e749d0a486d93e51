//! Serves SOCKS5 to a command.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    CONNECT, IPV4, NO_LOGIN, NO_METHOD, NOT_ALLOWED, PASSWORD, SUCCEEDED, UNREACHABLE, UNSUPPORTED,
    VERSION, field, message,
};
use crate::net::bound::binding::Caller;
use crate::net::gate::Why;
use crate::net::route::Manner;
use crate::net::routes::Routes;
use crate::net::streams::Client;

pub async fn serve(mut client: Client, routes: &Routes, is_known: bool) -> io::Result<()> {
    client.read_u8().await?;
    let methods = field(&mut client).await?;
    if methods.contains(&PASSWORD) {
        client.write_all(&[VERSION, PASSWORD]).await?;
        client.read_u8().await?;
        let _user = field(&mut client).await?;
        let password = field(&mut client).await?;
        if !(is_known || routes.is_password(&password)) {
            return client.write_all(&[1, 1]).await;
        }
        client.write_all(&[1, SUCCEEDED]).await?;
    } else if is_known {
        client.write_all(&[VERSION, NO_LOGIN]).await?;
    } else {
        return client.write_all(&[VERSION, NO_METHOD]).await;
    }
    let reply = |code| [VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0];
    let (CONNECT, Some(host)) = message(&mut client).await? else {
        return client.write_all(&reply(UNSUPPORTED)).await;
    };
    match routes.reach(&host, Manner::Tunnel, client.get_ref()).await {
        Ok((server, _)) => {
            client.write_all(&reply(SUCCEEDED)).await?;
            routes.join(client, server, &host, Caller::Other).await
        }
        Err(trouble) => {
            let code =
                if matches!(trouble.why, Why::Failed(_)) { UNREACHABLE } else { NOT_ALLOWED };
            client.write_all(&reply(code)).await
        }
    }
}
